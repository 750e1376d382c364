"""Views, and copies that rearrange elements."""

import math
from collections.abc import Sequence

import numpy as np

from . import _native
from ._creation import astype, full, result_type
from ._native import Array
from ._types import Axes, Shape, axis_of, extents, integers


def reshape(x: Array, /, shape: Shape, *, copy: bool | None = None) -> Array:
    """The same elements under `shape`, in which one extent may be -1. It is a view where strides allow."""
    new = list(integers(shape))
    if new.count(-1) == 1:
        known = -math.prod(new)
        if known <= 0 or x.size % known:
            raise ValueError(f"reshape: the shape {x.shape} cannot become {tuple(new)}")
        new[new.index(-1)] = x.size // known
    return _native.reshape(x.copy() if copy else x, extents(new), copy is not False)


def permute_dims(x: Array, /, axes: Sequence[int]) -> Array:
    """A view whose axis `i` is axis `axes[i]` of `x`."""
    return _native.permute(x, axes)


def matrix_transpose(x: Array, /) -> Array:
    """A view with the last two axes exchanged."""
    return x.mT


def _distinct(axes: Shape, rank: int) -> list[int]:
    result = [axis_of(axis, rank) for axis in integers(axes)]
    if len(set(result)) < len(result):
        raise ValueError(f"an axis comes twice in {axes}")
    return result


def moveaxis(x: Array, source: Shape, destination: Shape, /) -> Array:
    """A view with the axes `source` at `destination`, and the others in their order."""
    sources = _distinct(source, x.ndim)
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(_distinct(destination, x.ndim), sources, strict=True)):
        order.insert(place, axis)
    return permute_dims(x, order)


def expand_dims(x: Array, /, axis: Shape = 0) -> Array:
    """A view with new axes of extent 1, which are at `axis` in the result."""
    shape = list(x.shape)
    for place in sorted(_distinct(axis, x.ndim + len(integers(axis)))):
        shape.insert(place, 1)
    return reshape(x, shape)


def squeeze(x: Array, /, axis: Shape) -> Array:
    """A view without the axes `axis`, which have extent 1."""
    axes = _distinct(axis, x.ndim)
    if any(x.shape[each] != 1 for each in axes):
        raise ValueError(f"squeeze: axis {axis} of the shape {x.shape} does not have extent 1")
    return reshape(x, [extent for each, extent in enumerate(x.shape) if each not in axes])


def broadcast_to(x: Array, /, shape: Shape) -> Array:
    """A view that repeats `x` to `shape`. It cannot be written."""
    return _native.broadcast(x, extents(shape))


def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    """Views of all the arrays in the shape to which they broadcast."""
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    return tuple(broadcast_to(array, shape) for array in arrays)


def concat(arrays: Sequence[Array], /, *, axis: int | None = 0) -> Array:
    """The arrays joined along `axis`, in the type to which they promote. With no axis they are flattened first."""
    dtype = result_type(*arrays)
    parts = [astype(reshape(part, -1) if axis is None else part, dtype, copy=False) for part in arrays]
    return _native.concatenate(parts, axis or 0)


def stack(arrays: Sequence[Array], /, *, axis: int = 0) -> Array:
    """The arrays, which have one shape, joined along a new `axis`."""
    return concat([expand_dims(part, axis) for part in arrays], axis=axis)


def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    """A view for each position along `axis`."""
    return tuple(moveaxis(x, axis, 0))


def along(x: Array, axis: int, start: int | None, stop: int | None) -> Array:
    """A slice along `axis`."""
    return x[(slice(None),) * axis_of(axis, x.ndim) + (slice(start, stop),)]


def split(x: Array, parts: Shape, /, *, axis: int = 0) -> tuple[Array, ...]:
    """Views of so many equal `parts` along `axis`; or, for a list, of the parts between those positions."""
    extent = x.shape[axis_of(axis, x.ndim)]
    if isinstance(parts, int):
        if parts < 1 or extent % parts:
            raise ValueError(f"split: an extent of {extent} does not make {parts} equal parts")
        parts = [extent // parts * part for part in range(1, parts)]
    return tuple(along(x, axis, start, stop) for start, stop in zip([0, *parts], [*parts, extent], strict=True))


def flip(x: Array, /, *, axis: Axes = None) -> Array:
    """A copy with the order reversed along `axis`, or along all."""
    axes = range(x.ndim) if axis is None else _distinct(axis, x.ndim)
    for each in axes:
        x = _native.flip(x, each)
    return x if axes else x.copy()


def roll(x: Array, /, shift: Shape, *, axis: Axes = None) -> Array:
    """A copy with the elements moved on by `shift` along `axis`. Those that fall off come back at the start."""
    if axis is None:
        return reshape(roll(reshape(x, -1), shift, axis=0), x.shape)
    axes, shifts = integers(axis), integers(shift)
    for each, by in zip(axes, shifts * len(axes) if len(shifts) == 1 else shifts, strict=True):
        cut = -by % max(x.shape[axis_of(each, x.ndim)], 1)
        x = concat([along(x, each, cut, None), along(x, each, None, cut)], axis=each)
    return x


def _repeated(x: Array, axis: int, times: int, is_inner: bool) -> Array:
    spread = expand_dims(x, axis + is_inner)
    shape = list(spread.shape)
    shape[axis + is_inner] = times
    return reshape(broadcast_to(spread, shape).copy(), (*x.shape[:axis], x.shape[axis] * times, *x.shape[axis + 1 :]))


def repeat(x: Array, repeats: int | Array, /, *, axis: int | None = None) -> Array:
    """A copy with each element along `axis` there `repeats` times. An array of counts is read on the host."""
    if axis is None:
        x, axis = reshape(x, -1), 0
    axis = axis_of(axis, x.ndim)
    if not isinstance(repeats, Array):
        return _repeated(x, axis, repeats, True)
    return x[(slice(None),) * axis + (np.repeat(np.arange(x.shape[axis]), np.asarray(repeats)),)]


def tile(x: Array, repetitions: Sequence[int], /) -> Array:
    """A copy with the whole of `x` there so many times along each of the last axes."""
    counts = extents(repetitions)
    x = reshape(x, (1,) * (len(counts) - x.ndim) + x.shape)
    for axis, times in enumerate(counts, x.ndim - len(counts)):
        x = _repeated(x, axis, times, False)
    return x


def pad(x: Array, widths: Sequence[tuple[int, int]], /, *, value: float = 0) -> Array:
    """A copy with `value` before and after the elements along each of the last axes, `widths` times."""
    shape, first = list(x.shape), x.ndim - len(widths)
    if first < 0:
        raise ValueError(f"pad: there are {len(widths)} pairs of widths, but the array has {x.ndim} axes")
    inner = []
    for axis, (before, after) in enumerate(map(extents, widths), first):
        inner.append(slice(before, before + shape[axis]))
        shape[axis] += before + after
    result = full(shape, value, dtype=x.dtype, device=x.device)
    result[(..., *inner)] = x
    return result
