"""The workloads of programs.py, by name."""

from collections.abc import Callable
from functools import partial

from . import attend, resnet, rows, transformer
from .program import Machine, Program, lengths


def short(machine: Machine) -> list[int]:
    return lengths(machine.pick(65536, 4096), 64, 512)


def mixed(machine: Machine) -> list[int]:
    return lengths(*machine.pick((32768, 1024, 8192), (4096, 256, 2048)))


def dense(machine: Machine) -> list[int]:
    return machine.pick([8192] * 4, [2048])


WORKLOADS: dict[str, Callable[[Machine], Program]] = {
    "attention-short": lambda m: attend.packed(m, short(m), 64, causal=False, gradient=False),
    "attention-short-grad": lambda m: attend.packed(m, short(m), 64, causal=False, gradient=True),
    "attention-mixed": lambda m: attend.packed(m, mixed(m), 128, causal=True, gradient=False),
    "attention-mixed-grad": lambda m: attend.packed(m, mixed(m), 128, causal=True, gradient=True),
    "attention-dense": lambda m: attend.packed(m, dense(m), 128, causal=True, gradient=False),
    "attention-dense-grad": lambda m: attend.packed(m, dense(m), 128, causal=True, gradient=True),
    "attention-decode": attend.decode,
    "layer-norm": partial(rows.layer_norm, gradient=False),
    "layer-norm-grad": partial(rows.layer_norm, gradient=True),
    "cross-entropy-grad": rows.cross_entropy,
    "adamw": rows.adamw,
    "top-k": rows.top_k,
    "gpt2-train-packed": lambda m: transformer.train(m, lengths(*m.pick((16384, 256), (512, 64)), 1024)),
    "gpt2-train-dense": lambda m: transformer.train(m, m.pick([1024] * 16, [256] * 2)),
    "gpt2-decode": transformer.decode,
    "encoder-packed": lambda m: transformer.encode(m, short(m)),
    "resnet-infer-1": lambda m: resnet.infer(m, 1),
    "resnet-infer-64": lambda m: resnet.infer(m, m.pick(64, 8)),
    "resnet-train": resnet.train,
}
