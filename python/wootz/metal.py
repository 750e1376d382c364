"""Reading, editing and reflecting Metal libraries, and running their kernels on the CPU and CUDA, with no Mac."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._dlpack import from_dlpack
from ._native import Array, DType
from ._types import DeviceLike, Shape, as_numpy
from .io import Path
from .kernel import three_axes

__all__ = ["Argument", "Constant", "Kernel", "Library", "Member", "Signature"]

Slot: TypeAlias = int | str


@dataclass(frozen=True)
class Member:
    """A member of a struct."""

    name: str
    type_name: str
    offset: int
    size: int
    array_length: int | None
    members: list[Member]


@dataclass(frozen=True)
class Argument:
    """An argument of a function."""

    name: str
    type_name: str
    kind: str
    """`DeviceBuffer`, `ConstantBuffer`, `ThreadgroupMemory`, `Texture`, `Sampler`, `BuiltIn` or `Other`."""
    attribute: str
    """Such as `buffer` or `thread_position_in_grid`."""
    index: int | None
    access: str | None
    """`Read`, `Write`, `ReadWrite` or `Sample`."""
    size: int | None
    alignment: int | None
    is_used: bool
    members: list[Member]


@dataclass(frozen=True)
class Constant:
    """A function constant."""

    name: str
    type_name: str
    index: int
    required: bool


@dataclass(frozen=True)
class Signature:
    """What a function takes."""

    name: str
    function_type: str
    arguments: list[Argument]
    constants: list[Constant]
    max_threads_per_threadgroup: int | None


class Library:
    """A `.metallib` file, an AIR module, or the library in a Mach-O file: its `section`, if it has several.

    Iterating gives the names of its functions. Where a method takes patterns, `*` and `?` are as in a shell.
    """

    def __init__(self, source: Path | bytes, section: str | None = None) -> None:
        if not isinstance(source, bytes):
            self._library = _native.MetalLibrary.open(source, section)
        elif section is None:
            self._library = _native.MetalLibrary.from_bytes(source)
        else:
            raise ValueError("a `section` can be taken only from a file")

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._library.functions())

    def __len__(self) -> int:
        return len(self._library.functions())

    def __repr__(self) -> str:
        return f"Library({len(self)} functions)"

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return Library, (self.to_bytes(),)

    @property
    def kernel_names(self) -> list[str]:
        """The names of those functions that are compute kernels."""
        return [name for name, function_type in self._library.functions() if function_type == "kernel"]

    def reflect(self, name: str) -> Signature:
        """A function's signature, from its reflection data or else from its module."""
        signature = self._library.signature(name)
        if signature is None:
            raise ValueError(f"{name!r} is not an entry point, so it has no signature")
        return signature

    def module(self, name: str) -> bytes:
        """A function's AIR bitcode."""
        return self._library.module(name)

    def kernel(self, name: str, constants: Mapping[Slot, float | Sequence[float]] | None = None) -> Kernel:
        """A kernel, with its function constants set. Keep it between runs: it holds the translated code."""
        texts = [
            (slot, ",".join(map(str, np.ravel(value).tolist())).lower()) for slot, value in (constants or {}).items()
        ]
        return Kernel(self._library.kernel(name, texts))

    def verify(self) -> list[str]:
        """Checks the hashes and decodes everything. It raises for damage, and gives the warnings."""
        return self._library.verify()

    def _matching(self, patterns: Sequence[str]) -> set[str]:
        names, found = list(self), set()
        for pattern in patterns:
            matches = [name for name in names if name == pattern or fnmatch.fnmatchcase(name, pattern)]
            if not matches:
                raise KeyError(f"no function of the library matches {pattern!r}")
            found.update(matches)
        return found

    def keep(self, *patterns: str) -> None:
        """Removes the functions that match none of `patterns`."""
        self._library.retain(self._matching(patterns))

    def remove(self, *patterns: str) -> None:
        """Removes the functions that match any of `patterns`."""
        self._library.retain(set(self) - self._matching(patterns))

    def add_from(self, other: Library, *patterns: str) -> None:
        """Adds the functions of `other` that match any of `patterns`, or all of them."""
        self._library.add_from(other._library, other._matching(patterns) if patterns else set(other))

    def strip(self, *, sources: bool = False, debug_info: bool = False, reflection: bool = False) -> None:
        """Removes the parts that are named."""
        self._library.strip(sources, debug_info, reflection)

    def derive_reflection(self) -> None:
        """Works out each function's reflection data from its module, and stores it."""
        self._library.derive_reflection()

    def to_bytes(self) -> bytes:
        """The library as a file's bytes. One that is unchanged comes back exactly."""
        return self._library.to_bytes()

    def save(self, path: Path) -> None:
        """Writes it to a file, which is replaced whole or left as it was."""
        self._library.save(path)


class Kernel:
    """A compute kernel, from `Library.kernel`."""

    def __init__(self, kernel: _native.MetalKernel) -> None:
        self._kernel = kernel

    def check(self) -> None:
        """Raises `NotImplementedError`, naming the feature, if its code cannot run."""
        self._kernel.check()

    def run(
        self,
        args: Mapping[Slot, Any],
        *,
        grid: Shape,
        group: Shape,
        threadgroup_memory: Mapping[Slot, int] | None = None,
        step_limit: int | None = None,
        allow_races: bool = False,
        device: DeviceLike = "cpu",
    ) -> None:
        """Runs it on `grid` threads, in threadgroups of `group`. On the CPU it waits, and raises for a fault.

        `args` binds each buffer, by its name or its index. An array, wootz's or any library's, is used in place, and
        must have the type that the kernel declares, or `uint8`. A number or a list of them takes that type, and a
        NumPy scalar or bytes stay as they are.

        The CPU checks every access and barrier, and finds data races. CUDA checks nothing, so run it on the CPU first.
        """
        bindings = [(slot, self._binding(slot, value)) for slot, value in args.items()]
        bindings += (threadgroup_memory or {}).items()
        self._kernel.run((three_axes(grid), three_axes(group)), bindings, step_limit, allow_races, device)
        if (where := _native.Device(device)).kind == "cpu":
            where.queue.synchronize()

    def _binding(self, slot: Slot, value: Any) -> Any:
        if isinstance(value, bytes):
            return value, DType("uint8")
        if isinstance(value, np.generic):
            return value.tobytes(), DType("uint8" if isinstance(value, np.void) else value.dtype)
        if isinstance(value, Array) or hasattr(value, "__dlpack__"):
            return from_dlpack(value, copy=False), not isinstance(value, np.ndarray) or value.flags.writeable
        dtype = self._kernel.dtype(slot)
        if dtype is None:
            raise TypeError(f"argument {slot!r} has no one type; give it a NumPy scalar, or bytes")
        typed = np.asarray(value, as_numpy(dtype))
        if typed.dtype.kind in "biu" and not np.array_equal(typed, value):
            raise ValueError(f"argument {slot!r} holds {dtype.name}, which cannot hold {value}")
        return typed.tobytes(), dtype
