"""The DLPack protocol, in both directions."""

from typing import Any

from . import _native
from ._native import Array, Device
from ._types import DeviceLike

# DLPack's device types: plain and pinned host memory, and a card's.
ON_HOST = (1, 3)
_CUDA = 2
_DEFAULT_STREAM = 1


def from_dlpack(x: Any, /, *, device: DeviceLike | None = None, copy: bool | None = None) -> Array:
    """An array in the memory of `x`, which is any library's array on the CPU or CUDA.

    It is a copy if `copy` is true, if `device` is another than that of `x`, or if `x` has a negative stride or a
    misaligned address. `copy=False` raises `BufferError` in place of copying.
    """
    if isinstance(x, Array):
        shared, is_copy = x, False
    else:
        try:
            shared, is_copy = _share(x), False
        except BufferError:
            if copy is False:
                raise
            shared, is_copy = _share(x, copy=True), True
    if device is None or Device(device) == shared.device:
        return shared.copy() if copy and not is_copy else shared
    if copy is False:
        raise BufferError(f"the array is on {shared.device}, so it takes a copy to have it on {device}")
    return shared.to_device(device)


def _share(x: Any, **options: bool) -> Array:
    if type(x).__name__ == "PyCapsule":
        if options:
            raise BufferError("the capsule's memory cannot be shared, and a capsule cannot be asked for a copy")
        return _native.import_capsule(x)
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"{type(x).__name__} does not support DLPack; use `asarray`")
    stream = _DEFAULT_STREAM if x.__dlpack_device__()[0] == _CUDA else None
    try:
        capsule = x.__dlpack__(stream=stream, max_version=(1, 0), **options)
    except TypeError:
        # The standard's way to find that a producer is from before DLPack 1.
        if options:
            raise BufferError("the memory cannot be shared, and its library cannot be asked for a copy") from None
        capsule = x.__dlpack__(stream=stream)
    return _native.import_capsule(capsule)


def dlpack_device(self: Array) -> tuple[int, int]:
    """DLPack's type and number for its device."""
    return _native.dlpack_code(self.device)


def dlpack(
    self: Array,
    /,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A DLPack capsule that shares its memory, ready for work on `stream`. A spoiled array raises its failure."""
    if dl_device is not None and tuple(dl_device) != dlpack_device(self):
        self = from_dlpack(self, device=_native.dlpack_device((dl_device[0], dl_device[1])), copy=copy)
    elif copy:
        self = self.copy()
    if stream is not None and stream < -1:
        raise ValueError(f"`stream` is {stream}, which is no stream's handle")
    handle = _DEFAULT_STREAM if stream is None or stream == -1 else stream
    if max_version is not None and max_version[0] >= 1:
        return _native.export_capsule(self, handle, True)
    try:
        return _native.export_capsule(self, handle, False)
    except BufferError:
        # This consumer cannot be told that the array is read-only.
        if copy is False:
            raise
        return _native.export_capsule(self.copy(), handle, False)
