"""Kernels whose threads work together, through threadgroup memory, barriers, simd operations and atomics."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from launches import Binding, Case, Out, normal
from numpy.random import Generator
from torch.nn import functional

from . import TYPES, padded, reference


def rows(rng: Generator, metal: str) -> Iterator[Case]:
    dtype = TYPES[metal]
    x, (weight, bias) = normal(rng, 5, 1000, dtype=dtype), normal(rng, 2, 1000, dtype=dtype)

    for name in ("softmax", "log_softmax"):
        out = Out(reference(partial(getattr(torch, name), dim=1), x), dtype)
        parameters = f"u32:1000,5,1,1000,1,2,1,{padded(x.shape, 16)},{padded((1000, 1), 16)}"
        yield Case(f"{name}_row_{metal}_u32", "1280", "256", [x, x, out, parameters])

    out = Out(reference(lambda x, w, b: functional.layer_norm(x, [1000], w, b), x, weight, bias), dtype, slack=2)
    statistics = np.zeros(20, np.uint8)
    for form in ("single_row", "looped"):
        bindings: list[Binding] = [x, out, statistics, statistics, "u32:1000", "f32:1e-5", weight, bias]
        yield Case(f"layer_norm_{form}_i32_{metal}", "1280", "256", bindings)
    out = Out(reference(lambda x, w: functional.rms_norm(x, [1000], w, 1e-5), x, weight), dtype, slack=2)
    for name in ("rms_norm", "rms_norm_looped"):
        yield Case(f"{name}_{metal}", "1280", "256", [x, weight, out, "f32:1e-5", "u32:1000", "u32:1"])

    for name in ("cumsum", "logcumsumexp"):
        out = Out(reference(partial(getattr(torch, name), dim=1), x), dtype, slack=2)
        yield Case(f"{name}_innermost_{metal}", "128,5", "128", [x, out, "u64:1000"])
    out = Out(reference(lambda x: x.cumsum(0), x.T), dtype, slack=2)
    yield Case(f"cumsum_outer_{metal}", "256", "256", [x.T, out, "u64:1000", "u64:5", "u64:1"])
    values, indices = (reference(lambda x, part=part: x.cummax(1)[part], x) for part in (0, 1))
    yield Case(f"cummax_innermost_{metal}", "256,5", "256", [x, Out(values, dtype), Out(indices, np.int64), "u64:1000"])

    values, indices = (reference(lambda x, part=part: x.sort(dim=1, stable=True)[part], x) for part in (0, 1))
    outputs = [Out(values, dtype, slack=0), Out(indices, np.int64)]
    bindings = [x, *outputs, "i32:1000", "i64:1,1000", "bool:false"]
    yield Case(f"sort_block_{metal}_tptg256_stable", "256,5", "256", bindings)

    a, b = normal(rng, 40, 50, dtype=dtype), normal(rng, 50, 30, dtype=dtype)
    out = Out(reference(torch.matmul, a, b), dtype, slack=2)
    yield Case(f"matmul_{metal}", "32,48", "16,16", [a, b, out, "u64:50,1,30,1,30,1", "u32:40,50,30"])


def across_groups(rng: Generator) -> Iterator[Case]:
    x = normal(rng, 2, 5000)
    flags = [np.zeros(1, np.uint32), *np.full((2, 10), 0xFFFFFFFF, np.uint32)]
    out = Out(reference(lambda x: x.cumsum(1), x))
    yield Case("cumsum_contig_decoupled_float", "640", "64", [x, out, *flags, "u32:5000", "u32:5"])

    for name, of in [("sum", torch.sum), ("max", torch.amax)]:
        out = Out(reference(partial(of, dim=1), x.reshape(4, -1)))
        yield Case(f"{name}_reduction_flat_float_float", "1024", "256", [x, out, "u32:4,2500"])

    x = rng.integers(0, 160, 5000).astype(np.float32) + 0.5
    counts = Out(reference(lambda x: x.histc(16, 0, 160), x), np.uint32, initial=np.zeros(16, np.uint32))
    edges = np.linspace(0, 160, 17, dtype=np.float32)
    bindings: list[Binding] = [x, counts, "i64:1", "u32:5000", "i64:16", edges, "u32:512"]
    yield Case("histc_atomic_threadgroup_float", "512", "128", bindings, threadgroup_memory={0: 64})


def racing(rng: Generator) -> Case:
    """A real race, in rows that take a threadgroup several rounds: each round ends by reading `simdgroup_sums[0]`,
    and the next writes it before any barrier. `cumsum` has a barrier there, and `cummax` and `cummin` do not."""
    x = normal(rng, 1000)
    return Case("cummax_innermost_float", "128", "128", [x, x, x.astype(np.int64), "u64:1000"])


def cases(rng: Generator) -> Iterator[Case]:
    for metal in ("float", "half"):
        yield from rows(rng, metal)
    yield from across_groups(rng)
