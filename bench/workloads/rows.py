"""Small programs that memory bounds."""

from functools import partial
from typing import Any

import spellings
import torch
import wootz
from torch.nn import functional

from .program import Call, Machine, Program, copy


def layer_norm(machine: Machine, gradient: bool) -> Program:
    """The norm of a sum, over rows of 1,024. With `gradient`, those for the input, the weight and the bias too."""
    x, residual, dy = (machine.normal(machine.pick(65536, 4096), 1024) for _ in range(3))
    inputs = [each.requires_grad_(gradient) for each in (x, machine.normal(1024), machine.normal(1024))]
    own, own_residual, own_dy = [copy(each) for each in inputs], copy(residual), copy(dy) if gradient else None

    def norm(x: Any, weight: Any, bias: Any) -> Any:
        return wootz.nn.layer_norm(x + own_residual, weight, bias)

    def with_gradients() -> Any:
        y, gradients = wootz.vjp(norm, own, own_dy)
        return [y, *gradients]

    def build(wrap: Any) -> Call:
        forward = wrap(lambda x, weight, bias: functional.layer_norm(x + residual, [1024], weight, bias))
        return lambda: [y := forward(*inputs), *(torch.autograd.grad(y, inputs, dy) if gradient else [])]

    ours = wootz.compile(with_gradients if gradient else lambda: [norm(*own)])
    return Program(ours, build(lambda function: function), machine.eager_and_compiled(build))


def cross_entropy(machine: Machine) -> Program:
    """The mean loss over rows of 50,257 logits, and its gradient."""
    rows = machine.pick(8192, 256)
    logits, labels = machine.normal(rows, 50257).requires_grad_(), machine.integers(50257, rows)
    own = copy(logits), copy(labels)

    def build(wrap: Any) -> Call:
        forward = wrap(lambda logits: functional.cross_entropy(logits.float(), labels))
        return lambda: [loss := forward(logits), *torch.autograd.grad(loss, logits)]

    ours = wootz.compile(lambda: wootz.value_and_grad(wootz.nn.cross_entropy)(*own))
    return Program(ours, build(lambda function: function), machine.eager_and_compiled(build))


def adamw(machine: Machine) -> Program:
    """A step on 124 million float32 parameters, or 8 million on the CPU."""
    # They are as small as a step, so that the check sees one.
    parameter = (machine.normal(machine.pick(124_000_000, 8_000_000), dtype=torch.float32) * 1e-3).requires_grad_()
    parameter.grad = torch.randn_like(parameter)
    own, gradient = copy(parameter), copy(parameter.grad)
    our_optimiser, optimiser = wootz.optim.AdamW(own), torch.optim.AdamW([parameter], fused=True)

    def ours() -> Any:
        our_optimiser.update(own, gradient, 1e-3)
        return [own[:1024]]

    def reference() -> Any:
        optimiser.step()
        return [parameter[:1024]]

    return Program(wootz.compile(ours), reference, {"PyTorch": lambda: optimiser.step}, 1e-4)


def top_k(machine: Machine) -> Program:
    """The 50 greatest of each row of 128,256 float32 logits, in order, with their positions."""
    logits = machine.normal(machine.pick(128, 8), 128256, dtype=torch.float32)
    own, peers = copy(logits), {"PyTorch": lambda: machine.replayed(lambda: logits.topk(50))}
    if machine.is_gpu and (jax := spellings.installed("jax")):
        peers["JAX"] = lambda: partial(jax.jit(partial(jax.lax.top_k, k=50)), jax.numpy.from_dlpack(logits))

    def reference() -> Any:
        return [each[:, :50] for each in logits.sort(descending=True, stable=True)]

    return Program(wootz.compile(lambda: wootz.top_k(own, 50)), reference, peers, 1e-9)
