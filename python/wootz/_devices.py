"""The default device."""

from . import _native
from ._native import Device
from ._types import DeviceLike

_default: Device | None = None


def default_device() -> Device:
    """Where new arrays go: the device that was set, the one that `WOOTZ_DEVICE` names, or else the best that works."""
    global _default
    if _default is None:
        _default = _native.best_device()
    return _default


def set_default_device(device: DeviceLike) -> None:
    """Sets where new arrays go, for all threads."""
    global _default
    _default = Device(device)


def or_default(device: DeviceLike | None) -> DeviceLike:
    return default_device() if device is None else device


def synchronize(device: DeviceLike | None = None) -> None:
    """Waits for all work on a device, and raises the oldest failure that has not been raised."""
    Device(or_default(device)).synchronize()
