"""Random numbers, as functions of a seed and each element's position.

A seed always gives the same numbers, on every device, so each use needs its own. It is an integer, or an array of one.
"""

from . import _native
from ._devices import or_default
from ._native import Array
from ._types import DeviceLike, DTypeLike, Shape, extents

__all__ = ["bits", "normal", "uniform"]


def _draw(name: str, shape: Shape, seed: int | Array, dtype: DTypeLike, device: DeviceLike | None) -> Array:
    device = seed.device if device is None and isinstance(seed, Array) else or_default(device)
    return _native.random(name, extents(shape), seed, dtype, device)


def uniform(
    shape: Shape, *, seed: int | Array, dtype: DTypeLike = "float32", device: DeviceLike | None = None
) -> Array:
    """Numbers from 0 up to but not including 1, with 24 random bits."""
    return _draw("uniform", shape, seed, dtype, device)


def normal(shape: Shape, *, seed: int | Array, dtype: DTypeLike = "float32", device: DeviceLike | None = None) -> Array:
    """Standard normal numbers."""
    return _draw("normal", shape, seed, dtype, device)


def bits(shape: Shape, *, seed: int | Array, device: DeviceLike | None = None) -> Array:
    """`uint64` of 64 random bits."""
    return _draw("bits", shape, seed, "uint64", device)
