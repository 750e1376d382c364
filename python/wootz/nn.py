"""Layers, activations and losses.

Layers have PyTorch's names, shapes and starting values for their arrays, so its checkpoints load as they are.
A layer's result has the type of its input, and weights of another type are converted. Norms and losses work in at
least `float32`.
"""

import itertools
from collections.abc import Callable
from typing import Any, Literal

from . import _native
from ._devices import or_default
from ._native import IGNORED_LABEL, Array
from ._operations import Pair, conv2d, pair
from ._tree import Module
from ._types import DeviceLike, DTypeLike

__all__ = [
    "IGNORED_LABEL",
    "BatchNorm",
    "Conv2d",
    "Embedding",
    "GroupNorm",
    "LayerNorm",
    "Linear",
    "Module",
    "RMSNorm",
    "Sequential",
    "cross_entropy",
    "dropout",
    "gelu",
    "layer_norm",
    "linear",
    "relu",
    "rms_norm",
    "rotary",
    "seed",
    "silu",
]

_seeds = itertools.count()


def seed(value: int, /) -> None:
    """Sets where the starting weights of the layers that are made from now on come from. At first it is 0."""
    global _seeds
    # Each layer takes the next, so different values must start far apart.
    _seeds = itertools.count(value * 0x9E3779B1)


def _init(dtype: DTypeLike, device: DeviceLike | None) -> _native.Init:
    return _native.Init(next(_seeds) % 2**32, dtype, or_default(device))


def relu(x: Array, /) -> Array:
    """`x` where it is positive, and 0 elsewhere. NaN stays."""
    return _native.unary("relu", x)


def gelu(x: Array, /, *, approximate: Literal["none", "tanh"] = "none") -> Array:
    """`x` times the normal distribution's share below `x`. "tanh" is the approximation that GPT-2 uses."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"`approximate` is {approximate!r}, expected 'none' or 'tanh'")
    return _native.unary("gelu" if approximate == "none" else "gelu_tanh", x)


def silu(x: Array, /) -> Array:
    """`x` times its sigmoid."""
    return _native.unary("silu", x)


def dropout(x: Array, /, p: float, *, seed: int | Array) -> Array:
    """`x` with each element dropped with probability `p`, and the rest scaled up. Each use needs its own seed."""
    return _native.dropout(x, p, seed)


def linear(x: Array, weight: Array, bias: Array | None = None) -> Array:
    """`x @ weight.T + bias`."""
    return _native.linear(x, weight, bias)


def layer_norm(x: Array, weight: Array, bias: Array | None = None, eps: float = 1e-5) -> Array:
    """Each row of `x`, which has the shape of `weight`, with mean 0 and variance 1, and then scaled and shifted."""
    return _native.layer_norm(x, weight, bias, eps)


def rms_norm(x: Array, weight: Array, eps: float = 1e-5) -> Array:
    """Each row of `x`, which has the shape of `weight`, divided by its root mean square, and then scaled."""
    return _native.rms_norm(x, weight, eps)


def rotary(x: Array, positions: Array, *, base: float = 10_000.0, interleaved: bool = False) -> Array:
    """`x` with pairs along its last axis rotated by `positions`: neighbours if `interleaved`, else its halves."""
    return _native.rotary(x, positions, base, interleaved)


def cross_entropy(logits: Array, labels: Array, *, reduction: Literal["mean", "none"] = "mean") -> Array:
    """Minus the log of the softmax of `[…, classes]` at the integer `labels`. `IGNORED_LABEL` does not count."""
    if reduction not in ("mean", "none"):
        raise ValueError(f"`reduction` is {reduction!r}, expected 'mean' or 'none'")
    return _native.cross_entropy(logits, labels, reduction == "mean")


class Sequential(Module):
    """Layers or functions, one after another. Their paths are their positions."""

    def __init__(self, *layers: Callable[[Any], Any]) -> None:
        self._ = list(layers)

    def __getitem__(self, position: int) -> Any:
        return self._[position]

    def __len__(self) -> int:
        return len(self._)

    def __repr__(self) -> str:
        return f"Sequential({', '.join(map(repr, self._))})"

    def forward(self, x: Any) -> Any:
        for layer in self._:
            x = layer(x)
        return x


class Linear(Module):
    """`linear`, from `[…, inputs]` to `[…, outputs]`."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        bias: bool = True,
        *,
        dtype: DTypeLike = "float32",
        device: DeviceLike | None = None,
    ) -> None:
        arrays = dict(_init(dtype, device).linear(inputs, outputs))
        self.weight, self.bias = arrays["weight"], arrays["bias"] if bias else None

    def forward(self, x: Array) -> Array:
        return linear(x, self.weight, self.bias)


class Conv2d(Module):
    """`wootz.conv2d`, from `[batch, inputs, height, width]` to `[batch, outputs, height, width]`."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Pair = 0,
        dilation: Pair = 1,
        groups: int = 1,
        bias: bool = True,
        *,
        dtype: DTypeLike = "float32",
        device: DeviceLike | None = None,
    ) -> None:
        if groups < 1 or inputs % groups or outputs % groups:
            raise ValueError(f"`groups` is {groups}, which does not divide {inputs} inputs and {outputs} outputs")
        arrays = dict(_init(dtype, device).conv2d((outputs, inputs // groups, *pair("kernel_size", kernel_size))))
        self.weight, self.bias = arrays["weight"], arrays["bias"] if bias else None
        self.stride, self.padding, self.dilation, self.groups = stride, padding, dilation, groups

    def forward(self, x: Array) -> Array:
        return conv2d(x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)


class Embedding(Module):
    """A table of `count` vectors, from integer ids of any shape to `[…, width]`."""

    def __init__(
        self, count: int, width: int, *, dtype: DTypeLike = "float32", device: DeviceLike | None = None
    ) -> None:
        self.weight = dict(_init(dtype, device).embedding(count, width))["weight"]

    def forward(self, ids: Array) -> Array:
        return _native.embedding(ids, self.weight)


class LayerNorm(Module):
    """`layer_norm` along the last axis."""

    def __init__(
        self,
        width: int,
        eps: float = 1e-5,
        bias: bool = True,
        *,
        dtype: DTypeLike = "float32",
        device: DeviceLike | None = None,
    ) -> None:
        arrays = dict(_init(dtype, device).layer_norm(width))
        self.weight, self.bias, self.eps = arrays["weight"], arrays["bias"] if bias else None, eps

    def forward(self, x: Array) -> Array:
        return layer_norm(x, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """`rms_norm` along the last axis."""

    def __init__(
        self, width: int, eps: float = 1e-5, *, dtype: DTypeLike = "float32", device: DeviceLike | None = None
    ) -> None:
        self.weight, self.eps = dict(_init(dtype, device).layer_norm(width))["weight"], eps

    def forward(self, x: Array) -> Array:
        return rms_norm(x, self.weight, self.eps)


class GroupNorm(Module):
    """Brings each group of a sample's channels to mean 0 and variance 1, and then scales and shifts each channel."""

    def __init__(
        self,
        groups: int,
        channels: int,
        eps: float = 1e-5,
        *,
        dtype: DTypeLike = "float32",
        device: DeviceLike | None = None,
    ) -> None:
        arrays = dict(_init(dtype, device).layer_norm(channels))
        self.weight, self.bias, self.groups, self.eps = arrays["weight"], arrays["bias"], groups, eps

    def forward(self, x: Array) -> Array:
        return _native.group_norm(x, self.weight, self.bias, self.groups, self.eps)


class BatchNorm(Module):
    """Brings each channel of `[batch, channels, …]` to mean 0 and variance 1, and then scales and shifts it."""

    frozen = ("running_mean", "running_var")

    def __init__(
        self,
        channels: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        *,
        dtype: DTypeLike = "float32",
        device: DeviceLike | None = None,
    ) -> None:
        arrays = dict(_init(dtype, device).batch_norm(channels))
        self.weight, self.bias = arrays["weight"], arrays["bias"]
        self.running_mean, self.running_var = arrays["running_mean"], arrays["running_var"]
        self.num_batches_tracked, self.eps, self.momentum = arrays["num_batches_tracked"], eps, momentum

    def forward(self, x: Array, *, training: bool) -> Array:
        """If `training`, it uses the batch's statistics and updates the running ones. If not, it uses those."""
        arrays = self.weight, self.bias, self.running_mean, self.running_var, self.num_batches_tracked
        return _native.batch_norm(x, arrays, self.momentum, self.eps, training)
