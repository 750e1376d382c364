"""Attention alone."""

from functools import partial
from itertools import accumulate
from typing import Any

import torch
import wootz
from attention import Attend, for_batches, for_documents

from .program import Machine, Program, copy, owners


def peers_for(machine: Machine, sizes: list[int], causal: bool) -> dict[str, Attend]:
    return dict(for_documents([0, *accumulate(sizes)], causal, machine.is_gpu))


def by_token(q: Any, k: Any, v: Any, **options: Any) -> Any:
    """wootz's attention on arrays of [tokens, heads, width]."""
    return wootz.moveaxis(wootz.attention(*(wootz.moveaxis(x, 0, 1) for x in (q, k, v)), **options), 0, 1)


def packed(machine: Machine, sizes: list[int], width: int, causal: bool, gradient: bool) -> Program:
    """16 heads within each document. With `gradient`, the forward pass and all three gradients."""
    *inputs, dy = (machine.normal(sum(sizes), 16, width).requires_grad_(gradient) for _ in range(4))
    own, own_dy = [copy(x) for x in inputs], copy(dy) if gradient else None
    attend = partial(by_token, bounds=wootz.sequence_bounds(owners(machine, sizes)), causal=causal)

    def theirs(attend: Attend) -> Any:
        return torch.autograd.grad(attend(*inputs), inputs, dy) if gradient else [attend(*inputs)]

    calls = {name: partial(theirs, attend) for name, attend in peers_for(machine, sizes, causal).items()}
    return Program(
        wootz.compile(lambda: wootz.vjp(attend, own, own_dy)[1] if gradient else [attend(*own)]),
        next(iter(calls.values())),
        {name: partial((lambda call: call) if gradient else machine.replayed, call) for name, call in calls.items()},
    )


def decode(machine: Machine) -> Program:
    """A new token for each of 32 sequences (2 on the CPU) with 4,096 cached, and four heads to each head of keys."""
    batch = machine.pick(32, 2)
    inputs = [machine.normal(batch, heads, tokens, 128) for heads, tokens in [(32, 1), (8, 4096), (8, 4096)]]
    own = [copy(x) for x in inputs]
    calls = {name: partial(attend, *inputs) for name, attend in for_batches(False, machine.is_gpu)}
    return Program(
        wootz.compile(lambda: [wootz.attention(*own)]),
        lambda: [next(iter(calls.values()))()],
        {name: partial(machine.replayed, call) for name, call in calls.items()},
    )
