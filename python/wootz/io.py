"""Arrays in `.npy`, `.npz` and safetensors files, and models in shards.

Loading recognises a file by its contents. Saving goes by the extension, and replaces the file whole or not at all.
"""

import os
from typing import Any, TypeAlias

from . import _native
from ._devices import or_default
from ._native import Array
from ._types import DeviceLike

__all__ = ["load", "load_all", "load_into", "save", "save_all"]

Path: TypeAlias = str | os.PathLike[str]


def load(path: Path, name: str | None = None, *, device: DeviceLike | None = None) -> Array:
    """A file's only array, or the one called `name`, without reading the others."""
    return _native.load(path, name, or_default(device))


def load_all(path: Path, *, device: DeviceLike | None = None) -> dict[str, Array]:
    """All of a file's arrays, by name."""
    return _native.load_all(path, or_default(device))


def load_into(path: Path, tree: Any, *, partly: bool = False) -> None:
    """Overwrites each array of a structure with the file's array of that path. With `partly`, it may hold more."""
    _native.load_into(path, tree, partly)


def save(path: Path, x: Array, name: str | None = None) -> None:
    """Saves `x` as a file's only array; or under `name`, leaving the file's others as they are."""
    _native.save(path, x, name)


def save_all(path: Path, tree: Any) -> None:
    """Saves the arrays of a structure under their paths, as the whole of a `.npz` or safetensors file."""
    _native.save_all(path, tree)
