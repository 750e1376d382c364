"""GPT-2's architecture: training, decoding, and as an encoder."""

from collections.abc import Callable
from typing import Any

import torch
import wootz
from torch import nn
from torch.nn import functional

from .attend import by_token, peers_for
from .program import Call, Machine, Program, copy, our_training_step, owners, weights

# From a layer's number, and its queries, keys and values, to its attention. Each is [tokens, heads, width].
Attend = Callable[[int, Any, Any, Any], Any]
HEADS = 12


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.qkv, self.out = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.second, self.up, self.down = nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.Linear(4 * width, width)


class Transformer(nn.Module):
    def __init__(self, layers: int, width: int, vocabulary: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(1024, width)
        self.blocks, self.last = nn.ModuleList(Block(width) for _ in range(layers)), nn.LayerNorm(width)
        self.tokens.weight.data *= 0.02

    def forward(self, tokens: Any, positions: Any, attend: Attend) -> Any:
        x = self.tokens(tokens) + self.positions(positions)
        for layer, block in enumerate(self.blocks):
            qkv = block.qkv(block.first(x)).view(len(x), 3, HEADS, -1)
            x = x + block.out(attend(layer, *qkv.unbind(1)).reshape(x.shape))
            x = x + block.down(functional.gelu(block.up(block.second(x)), approximate="tanh"))
        return self.last(x)


def forward(model: dict[str, Any], tokens: Any, positions: Any, attend: Attend, dtype: str) -> Any:
    """The same in wootz, with its products in `dtype`."""

    def apply(function: Any, name: str, x: Any) -> Any:
        return wootz.astype(function(x, model[f"{name}.weight"], model[f"{name}.bias"]), dtype, copy=False)

    norm, linear = wootz.nn.layer_norm, wootz.nn.linear
    x = wootz.take(model["tokens.weight"], tokens, axis=0) + wootz.take(model["positions.weight"], positions, axis=0)
    for layer in range(sum(name.endswith("qkv.weight") for name in model)):
        block = f"blocks.{layer}"
        qkv = wootz.reshape(apply(linear, f"{block}.qkv", apply(norm, f"{block}.first", x)), (len(x), 3, HEADS, -1))
        x = x + apply(linear, f"{block}.out", wootz.reshape(attend(layer, *wootz.unstack(qkv, axis=1)), x.shape))
        wide = apply(linear, f"{block}.up", apply(norm, f"{block}.second", x))
        x = x + apply(linear, f"{block}.down", wootz.nn.gelu(wide, approximate="tanh"))
    return apply(norm, "last", x)


def documents(machine: Machine, sizes: list[int], vocabulary: int) -> tuple[Any, Any]:
    """Tokens, and their positions."""
    return machine.integers(vocabulary, sum(sizes)), torch.cat(list(map(torch.arange, sizes))).to(machine.device)


def within(machine: Machine, sizes: list[int], causal: bool) -> Attend:
    bounds = wootz.sequence_bounds(owners(machine, sizes))
    return lambda _, q, k, v: by_token(q, k, v, bounds=bounds, causal=causal)


def train(machine: Machine, sizes: list[int]) -> Program:
    """A step of GPT-2 small, with its vocabulary padded to 50,304: float32 weights, and AdamW."""
    model, inputs = Transformer(12, 768, 50304).to(machine.device), documents(machine, sizes, 50257)
    own, own_inputs, labels = weights(model), [copy(x) for x in inputs], inputs[0].roll(-1)
    own_labels, attend = copy(labels), within(machine, sizes, True)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-4, fused=True, capturable=machine.is_gpu)

    def our_loss(model: dict[str, Any]) -> Any:
        hidden = forward(model, own_inputs[0], own_inputs[1], attend, machine.our_dtype)
        return wootz.nn.cross_entropy(wootz.nn.linear(hidden, model["tokens.weight"]), own_labels)

    def build(wrap: Any, *preferred: str) -> Call:
        ways = peers_for(machine, sizes, True)
        attend = next(ways[name] for name in (*preferred, "PyTorch") if name in ways)

        def find_loss() -> Any:
            return functional.cross_entropy(
                model(*inputs, lambda _, *qkv: attend(*qkv)) @ model.tokens.weight.T, labels
            )

        return machine.training_step(wrap, find_loss, optimiser)

    eager = build(lambda function: function, "cuDNN", "FlashAttention-2")
    peers = {"PyTorch": lambda: machine.replayed(eager)}
    if machine.is_gpu:
        peers["torch.compile"] = lambda: machine.replayed(build(torch.compile, "cuDNN", "FlexAttention"))
    return Program(
        our_training_step(our_loss, own, wootz.optim.AdamW(own), 1e-4), eager, peers, machine.pick(2e-3, 1e-4)
    )


def decode(machine: Machine) -> Program:
    """A greedy token of GPT-2 small, at position 512 of a cache of 1,024."""
    model = Transformer(12, 768, 50257).to(machine.device, machine.dtype).requires_grad_(False)
    caches = [[machine.normal(HEADS, 1024, 64) for _ in "kv"] for _ in model.blocks]
    token, position = (torch.tensor([number], device=machine.device) for number in (7, 512))
    own, own_caches = weights(model), [[copy(cache) for cache in both] for both in caches]
    own_token, own_position = copy(token), copy(position)
    next_token, own_next = token.clone(), copy(token)
    columns = torch.arange(1024, device=machine.device)

    def ours() -> Any:
        bounds = wootz.astype(wootz.arange(2)[:, None] * (own_position + 1), "int32")

        def attend(layer: int, q: Any, *new: Any) -> Any:
            for cache, row in zip(own_caches[layer], new, strict=True):
                wootz.put_along_axis(cache, own_position[None, None], wootz.moveaxis(row, 0, 1), axis=1)
            return wootz.attention(wootz.moveaxis(q, 0, 1), *own_caches[layer], bounds=bounds)

        logits = wootz.nn.linear(forward(own, own_token, own_position, attend, machine.our_dtype), own["tokens.weight"])
        own_next[...] = wootz.argmax(logits, axis=1)
        return [logits]

    def attend(layer: int, q: Any, *new: Any) -> Any:
        for cache, row in zip(caches[layer], new, strict=True):
            cache[:, position] = row.transpose(0, 1)
        # Without a graph to replay, the peer may take the position as known.
        k, v = (cache[None, :, : machine.pick(1024, 513)] for cache in caches[layer])
        mask = (columns <= position)[None] if machine.is_gpu else None
        return functional.scaled_dot_product_attention(q.transpose(0, 1)[None], k, v, mask)

    def step() -> Any:
        logits = model(token, position, attend) @ model.tokens.weight.T
        next_token.copy_(logits.argmax(1))
        return [logits]

    peers = {"PyTorch": lambda: machine.replayed(step)}
    if machine.is_gpu:
        # With this option Inductor writes fused kernels for the products.
        tuned = {"coordinate_descent_tuning": True}
        peers["torch.compile"] = lambda: machine.replayed(torch.compile(step, options=tuned))
    return Program(wootz.compile(ours), step, peers, machine.pick(4e-2, 1e-3))


def encode(machine: Machine, sizes: list[int]) -> Program:
    """The hidden states of an encoder of MiniLM's size, over packed sentences."""
    model = Transformer(6, 384, 30522).to(machine.device, machine.dtype).requires_grad_(False)
    inputs, attend = documents(machine, sizes, 30522), next(iter(peers_for(machine, sizes, False).values()))
    own, tokens, positions, our_attend = weights(model), copy(inputs[0]), copy(inputs[1]), within(machine, sizes, False)

    def theirs() -> Any:
        return [model(*inputs, lambda _, *qkv: attend(*qkv))]

    peers = machine.eager_and_compiled(lambda wrap: wrap(theirs))
    return Program(
        wootz.compile(lambda: [forward(own, tokens, positions, our_attend, machine.our_dtype)]),
        theirs,
        peers if machine.is_gpu else {"PyTorch": peers["PyTorch"]},
    )
