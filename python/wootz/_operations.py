"""Products, softmax, convolution, pooling, packed sequences and attention."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from . import _native
from ._manipulation import moveaxis, reshape
from ._native import Array
from ._types import DTypeLike, axis_of, extents

Pair: TypeAlias = int | Sequence[int]
Window: TypeAlias = tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]


def matmul(x1: Array, x2: Array, /, *, tf32: bool = False) -> Array:
    """`x1 @ x2`. With `tf32`, tensor cores may round `float32` factors to 11 bits, for speed."""
    return _native.matmul(x1, x2, tf32)


def vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """The dot products along `axis`. The other axes broadcast."""
    return (moveaxis(x1, axis, -1)[..., None, :] @ moveaxis(x2, axis, -1)[..., None])[..., 0, 0]


def tensordot(x1: Array, x2: Array, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2) -> Array:
    """The sums of products over pairs of axes: those listed, or the last `axes` of `x1` and the first of `x2`."""
    first, second = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    summed = [x1.shape[axis_of(axis, x1.ndim)] for axis in first]
    if summed != [x2.shape[axis_of(axis, x2.ndim)] for axis in second]:
        raise ValueError(f"tensordot: the shapes {x1.shape} and {x2.shape} differ along the axes {axes}")
    count, terms = len(summed), math.prod(summed)
    left, right = moveaxis(x1, first, range(-count, 0)), moveaxis(x2, second, range(count))
    rows, columns = left.shape[: left.ndim - count], right.shape[count:]
    product = reshape(left, (math.prod(rows), terms)) @ reshape(right, (terms, math.prod(columns)))
    return reshape(product, rows + columns)


def softmax(x: Array, axis: int = -1) -> Array:
    """`exp(x) / sum(exp(x))` along `axis`, with no overflow on the way."""
    return _native.softmax(x, axis, False)


def log_softmax(x: Array, axis: int = -1) -> Array:
    """`x - log(sum(exp(x)))` along `axis`, with no overflow on the way."""
    return _native.softmax(x, axis, True)


def pair(name: str, value: Pair) -> tuple[int, ...]:
    """A height and a width, from one number or two."""
    if type(value) is int and value >= 0:
        return value, value
    numbers = extents(value)
    if len(numbers) not in (1, 2):
        raise ValueError(f"`{name}` is {value}, expected one number or two")
    return numbers[0], numbers[-1]


def window(stride: Pair, padding: Pair, dilation: Pair) -> Window:
    """The padding may also be four numbers: top, bottom, left and right."""
    sides = extents(padding)
    if len(sides) != 4:
        height, width = pair("padding", sides)
        sides = height, height, width, width
    return pair("stride", stride), sides, pair("dilation", dilation)


def pooling(kernel_size: Pair, stride: Pair | None, padding: Pair, dilation: Pair) -> tuple[tuple[int, ...], Window]:
    """A pool's kernel and window. By default the windows do not overlap."""
    return pair("kernel_size", kernel_size), window(kernel_size if stride is None else stride, padding, dilation)


def conv2d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    groups: int = 1,
    *,
    tf32: bool = False,
) -> Array:
    """The cross-correlation of `[batch, channels, height, width]` with `[outputs, channels / groups, height, width]`.

    `padding` is one number, two, or four: top, bottom, left and right.
    """
    return _native.conv(x, weight, bias, window(stride, padding, dilation), groups, tf32)


def conv_transpose2d(
    x: Array,
    weight: Array,
    shape: Sequence[int],
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Array:
    """The transpose of the `conv2d` that takes images of `shape` to the shape of `x`."""
    return _native.conv_grad(x, weight, extents(shape), window(stride, padding, dilation), groups)


def max_pool2d(x: Array, kernel_size: Pair, stride: Pair | None = None, padding: Pair = 0, dilation: Pair = 1) -> Array:
    """The maximum of each window of `[batch, channels, height, width]`. By default the windows do not overlap."""
    return _native.pool(x, None, True, *pooling(kernel_size, stride, padding, dilation), False)


def avg_pool2d(
    x: Array,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    dilation: Pair = 1,
    *,
    count_include_pad: bool = True,
) -> Array:
    """The mean of each window of `[batch, channels, height, width]`. By default the windows do not overlap."""
    return _native.pool(x, None, False, *pooling(kernel_size, stride, padding, dilation), not count_include_pad)


def sequence_bounds(ids: Array, /, *, dtype: DTypeLike | None = None) -> Array:
    """For segment ids `[…, n]`, where each position's run of equal ids starts and ends: `[…, 2, n]`.

    Id 0 is padding, which gets the start `n` and the end -1. A negative id is a `DataError`.
    """
    return _native.sequence_bounds(ids, dtype)


def segment_softmax(x: Array, bounds: Array, /, *, causal: bool = False) -> Array:
    """The softmax of each row of scores `[…, n, n]` over its own segment, from `int32` bounds. The rest is 0."""
    return _native.segment_softmax(x, bounds, causal)


def cumulative_lengths(ids: Array, segments: int, /) -> Array:
    """Where each of so many `segments` starts among the tokens that are not padding, and then their total."""
    return _native.cumulative_lengths(ids, segments)


def segment_ids(lengths: Array, length: int, /) -> Array:
    """The segment ids of `length` positions: the inverse of `cumulative_lengths`."""
    return _native.segment_ids(lengths, length)


def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    bounds: Array | None = None,
    causal: bool = False,
    window: int | None = None,
    scale: float | None = None,
    bias: Array | None = None,
) -> Array:
    """`softmax(scale * q @ k.mT + bias) @ v`, in memory that is linear in the tokens.

    `q` is `[…, heads, n, width]`, and `k` and `v` are `[…, kv_heads, m, width]`, where `kv_heads` divides `heads`.
    A query that sees no key gives zeros.

    Args:
        bounds: `[…, 2, n]`, as from `sequence_bounds`. Query `i` sees keys from `bounds[0, i]` up to `bounds[1, i]`.
        causal: Query `i` stands at position `i + m - n`, and sees no key after that.
        window: With `causal`, it sees only the last `window` positions, its own among them.
        scale: By default `1 / sqrt(width)`.
        bias: Broadcast to `[…, heads, n, m]` and added to the scores, or a mask of the keys that each query may see.
    """
    return _native.attention(q, k, v, (bounds, causal, window, scale, bias), False)[0]


class _Checked(Exception):
    """Ends a trace that has served its purpose, so that it is not run."""


def supports(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> bool:
    """Whether `function(*args, **kwargs)` would be accepted by its arrays' device. Nothing is compiled or run."""

    def trace() -> None:
        function(*args, **kwargs)
        raise _Checked

    if _native.is_tracing():
        raise RuntimeError("`supports` cannot be asked inside a traced function")
    try:
        _native.fuse(trace)
    except _Checked:
        return True
    except (ValueError, NotImplementedError):
        pass
    return False
