"""Indexing with arrays. Basic indexing is in the extension."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from . import _native
from . import _types as types
from ._creation import asarray, full
from ._manipulation import broadcast_arrays, broadcast_to, moveaxis, reshape
from ._native import Array
from ._types import Operand, axis_of


def take(x: Array, indices: Array, /, *, axis: int | None = None) -> Array:
    """The elements at `indices` along `axis`, which only a vector may leave out. One out of range is a `DataError`."""
    if axis is None and x.ndim != 1:
        raise ValueError(f"take: the array has {x.ndim} axes, so `axis` is needed")
    axis = axis_of(axis or 0, x.ndim)
    picked = _native.gather(x, reshape(_native.positions(indices, x.shape[axis]), indices.size), axis)
    return reshape(picked, x.shape[:axis] + indices.shape + x.shape[axis + 1 :])


def _lined_up(x: Array, indices: Array, axis: int) -> Array:
    if indices.ndim != x.ndim:
        raise ValueError(f"the indices have {indices.ndim} axes, but the array has {x.ndim}")
    return _native.positions(indices, x.shape[axis_of(axis, x.ndim)])


def take_along_axis(x: Array, indices: Array, /, *, axis: int = -1) -> Array:
    """From each line along `axis`, the elements that the same line of `indices` names. The other axes broadcast."""
    positions = _lined_up(x, indices, axis)
    shape = [wanted if own == 1 else own for own, wanted in zip(x.shape, indices.shape, strict=True)]
    shape[axis] = x.shape[axis]
    return _native.gather(broadcast_to(x, shape), positions, axis)


def put_along_axis(x: Array, indices: Array, values: Operand, /, *, axis: int = -1, add: bool = False) -> None:
    """Writes `values` where `take_along_axis` would read. Of repeated indices the last wins, unless they `add`."""
    positions, shape = _lined_up(x, indices, axis), list(x.shape)
    shape[axis] = indices.shape[axis]
    _native.scatter(x, positions, _values(x, values, tuple(shape)), axis, add)


def nonzero(x: Array, /) -> tuple[Array, ...]:
    """For each axis, the positions of the elements that are true or not zero. It reads `x` on the host."""
    return tuple(asarray(positions, device=x.device) for positions in np.nonzero(np.asarray(x != 0)))


def _values(x: Array, value: Any, shape: tuple[int, ...]) -> Array:
    """`value` in the type of `x`, by the rules of assignment, and repeated to `shape`."""
    if isinstance(value, list | tuple):
        value = asarray(value, dtype=x.dtype, device=x.device)
    if not isinstance(value, Array) or value.dtype is not x.dtype:
        value = full(getattr(value, "shape", ()), value, dtype=x.dtype, device=x.device)
    return broadcast_to(value, shape)


class _Picking(NamedTuple):
    """A key, as basic indices followed by arrays of positions."""

    basic: tuple[Any, ...]
    """Keeps whole the axes that arrays index."""
    axes: list[int]
    """Those axes, in what `basic` gives."""
    indices: list[Array]
    place: int
    """Where the result has the axes of the indices."""

    def moved(self, view: Array) -> Array:
        return moveaxis(view, self.axes, range(self.place, self.place + len(self.axes)))

    def merged(self, view: Array) -> Array:
        """`view` with one axis, at `place`, for those that are indexed."""
        shape, end = self.moved(view).shape, self.place + len(self.axes)
        return reshape(self.moved(view), (*shape[: self.place], math.prod(shape[self.place : end]), *shape[end:]))

    def positions(self, view: Array) -> Array:
        """Positions along that axis, which are negative where an index is out of range."""
        extents = [view.shape[axis] for axis in self.axes]
        first, *others = map(_native.positions, broadcast_arrays(*self.indices), extents)
        if others:
            first = _native.select(first < extents[0], first, -1)
        for position, extent in zip(others, extents[1:], strict=True):
            first = _native.select((first >= 0) & (position >= 0) & (position < extent), first * extent + position, -1)
        return first


def _item(x: Array, item: Any) -> Any:
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if not isinstance(item, Array | int | np.integer | list | tuple | np.ndarray) or isinstance(item, bool):
        raise IndexError(f"an index must be an integer, a slice, `...`, None or an array, but is {type(item).__name__}")
    is_empty = isinstance(item, list | tuple) and not item
    array = item if isinstance(item, Array) else asarray(item, dtype="int64" if is_empty else None, device=x.device)
    if not types.isdtype(array.dtype, ("integral", "bool")):
        raise IndexError(f"an array of indices must hold integers or truth values, but holds {array.dtype.name}")
    return array


def _parse(x: Array, key: Any) -> _Picking:
    """Follows NumPy: beside an array, an integer counts as one too."""
    items = [_item(x, item) for item in (key if isinstance(key, tuple) else (key,))]
    masks = [item for item in items if isinstance(item, Array) and item.dtype is types.bool]
    named = sum(item is not None and item is not Ellipsis for item in items) + sum(mask.ndim - 1 for mask in masks)
    basic, axes, indices, places = [], [], [], []
    axis = own_axis = 0
    for place, item in enumerate(items):
        if not isinstance(item, Array):
            basic.append(item)
            width = x.ndim - named if item is Ellipsis else 1
            axis, own_axis = axis + width, own_axis + (0 if item is None else width)
            continue
        places.append(place)
        if item.dtype is types.bool and (item.ndim == 0 or item.shape != x.shape[own_axis : own_axis + item.ndim]):
            raise IndexError(f"a mask of shape {item.shape} does not fit the shape {x.shape} at axis {own_axis}")
        for positions in nonzero(item) if item.dtype is types.bool else (item,):
            basic.append(slice(None))
            axes.append(axis)
            indices.append(positions)
            axis, own_axis = axis + 1, own_axis + 1
    are_together = all(map(operator.eq, places, range(places[0], len(items))))
    return _Picking(tuple(basic), axes, indices, axes[0] if are_together else 0)


def read(x: Array, key: Any) -> Array:
    picking = _parse(x, key)
    view, place = x[picking.basic], picking.place
    merged, positions = picking.merged(view), picking.positions(view)
    picked = _native.gather(merged, reshape(positions, positions.size), place)
    return reshape(picked, merged.shape[:place] + positions.shape + merged.shape[place + 1 :])


def write(x: Array, key: Any, value: Any) -> None:
    items = key if isinstance(key, tuple) else (key,)
    if all(item is None or item is Ellipsis or isinstance(item, slice | int | np.integer) for item in items):
        if any(isinstance(item, bool) for item in items) or not isinstance(value, list | tuple):
            raise TypeError(f"cannot assign {type(value).__name__} to the elements {key}")
        x[key] = asarray(value, dtype=x.dtype, device=x.device)
        return
    is_mask = isinstance(key, Array) and key.dtype is types.bool and key.shape == x.shape[: key.ndim]
    if is_mask and not isinstance(value, list | tuple) and getattr(value, "ndim", 0) == 0:
        # No shape depends on the mask, so this needs no read on the host.
        x[...] = _native.select(reshape(key, key.shape + (1,) * (x.ndim - key.ndim)), _values(x, value, ()), x)
        return
    picking = _parse(x, key)
    view, place = x[picking.basic], picking.place
    merged, positions = picking.merged(view), picking.positions(view)
    before, after = merged.shape[:place], merged.shape[place + 1 :]
    values = reshape(_values(x, value, before + positions.shape + after), (*before, positions.size, *after))
    _native.scatter(merged, reshape(positions, positions.size), values, place, False)
    # Either of these may have been a copy. Assigning a view to itself costs nothing.
    picking.moved(view)[...] = reshape(merged, picking.moved(view).shape)
    x[picking.basic] = view
