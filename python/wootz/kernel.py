"""Your own kernels, on the same queue as the built-in operations.

Each array that a kernel is given says how it is used, and the queue orders the launch by that. Arrays must be packed.
A value is a NumPy scalar or array, which has the type that the kernel expects, or bytes. The CPU needs no kernel:
`numpy.asarray(x)` is a view that any code may write.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._native import Array
from ._types import DeviceLike, Shape, extents

__all__ = ["CudaKernel", "Use", "WgslKernel", "read", "read_write", "write"]


class Use(NamedTuple):
    """An array, and what a kernel does to it."""

    array: Array
    reads: bool
    writes: bool


def read(x: Array, /) -> Use:
    """An array that the kernel only reads."""
    return Use(x, True, False)


def write(x: Array, /) -> Use:
    """An array whose every element the kernel writes, without using the old contents."""
    return Use(x, False, True)


def read_write(x: Array, /) -> Use:
    """An array that the kernel updates, or writes in part."""
    return Use(x, True, True)


def three_axes(sizes: Shape) -> tuple[int, ...]:
    given = extents(sizes)
    if not 1 <= len(given) <= 3:
        raise ValueError(f"{given} does not give sizes along one to three axes")
    return (*given, 1, 1)[:3]


def _argument(given: Any) -> Use | bytes:
    if isinstance(given, np.generic | np.ndarray):
        return given.tobytes()
    if not isinstance(given, Use | bytes):
        kinds = "read(x), write(x), read_write(x), or a value with a type, such as numpy.float32(2)"
        raise TypeError(f"a kernel's argument must be {kinds}, but is {type(given).__name__}")
    return given


class CudaKernel:
    """The `extern "C" __global__` function `entry` of CUDA C++ source, compiled with NVRTC and cached."""

    def __init__(self, source: str, entry: str, *, device: DeviceLike = "cuda") -> None:
        self._kernel = _native.CudaKernel(source, entry, device)

    def launch(self, args: Sequence[Any], *, blocks: Shape, threads: Shape, shared_bytes: int = 0) -> None:
        """Queues it. Nothing checks that it stays inside its arrays, and a fault loses the device for good."""
        self._kernel.launch(list(map(_argument, args)), three_axes(blocks), three_axes(threads), shared_bytes)


class WgslKernel:
    """The `@compute` function `entry` of WGSL source. Argument `i` is `@group(0) @binding(i)`."""

    def __init__(self, source: str, entry: str, *, device: DeviceLike = "wgpu") -> None:
        self._kernel = _native.WgslKernel(source, entry, device)

    def launch(self, args: Sequence[Any], *, workgroups: Shape) -> None:
        """Queues it."""
        self._kernel.launch(list(map(_argument, args)), three_axes(workgroups))
