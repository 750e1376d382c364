"""Describes a launch of a kernel, runs it through `wootz lib run`, and compares the result."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

# Of the largest expected magnitude: float32 rounding over long sums, and one unit in the last place otherwise.
TOLERANCE = {"float32": 1e-5, "float16": 2.0**-10, "bfloat16": 2.0**-7}


@dataclass
class Out:
    """A buffer that the kernel should fill with `expected`, which is computed in higher precision."""

    expected: Array
    dtype: DTypeLike = np.float32
    # A multiple of the type's tolerance, for kernels that round their intermediate results to it. 0 is exact.
    slack: float = 1
    # Holds each element against its own magnitude, or 1 if that is less, for results that span many magnitudes.
    each: bool = False
    # What it holds at the start, if the kernel reads it.
    initial: Array | None = None
    # Whether the kernel declares it as another type.
    is_raw: bool = False


@dataclass
class Raw:
    """An input that the kernel declares as another type."""

    array: Array


# An input array, an output, or the text of a `--value`.
Binding = Array | Raw | Out | str


@dataclass
class Case:
    kernel: str
    grid: str
    group: str
    bindings: Sequence[Binding | None] | Mapping[int | str, Binding]
    constants: Mapping[Any, object] = field(default_factory=dict)
    threadgroup_memory: Mapping[int, int] = field(default_factory=dict)


CASES: list[Callable[[np.random.Generator], Case]] = []


def case(make: Callable[[np.random.Generator], Case]) -> Callable[[np.random.Generator], Case]:
    CASES.append(make)
    return make


def normal(rng: np.random.Generator, *shape: int, dtype: DTypeLike = np.float32) -> Array:
    return rng.standard_normal(shape).astype(dtype)


def wide(array: Array) -> Array:
    return array.astype(np.float64)


def softmax(x: Array) -> Array:
    exp: Array = np.exp(x - x.max(-1, keepdims=True))
    result: Array = exp / exp.sum(-1, keepdims=True)
    return result


def mismatch(out: Out, actual: Array) -> str | None:
    expected = np.asarray(out.expected).ravel()
    if actual.dtype.name not in TOLERANCE:
        wrong = actual != expected
    else:
        magnitudes = np.abs(np.nan_to_num(wide(expected), posinf=0, neginf=0))
        scale = np.maximum(magnitudes, 1) if out.each else magnitudes.max()
        allowed = TOLERANCE[actual.dtype.name] * out.slack * scale
        wrong = ~np.isclose(wide(actual), wide(expected), rtol=0, atol=allowed, equal_nan=True)
    if not wrong.any():
        return None
    first = int(wrong.argmax())
    return f"{wrong.sum()} of {wrong.size} differ; element {first} is {actual[first]}, not {expected[first]}"


def save(path: Path, array: Array) -> None:
    """With its type, which the command holds against the argument's, unless .npy has no name for that."""
    flat = np.ascontiguousarray(array).ravel()
    np.save(path, flat.view(np.uint8) if flat.dtype.name == "bfloat16" else flat)


def run(binary: str, library: Path, device: str, folder: Path, launch: Case) -> str | None:
    """Says what went wrong, if anything did."""
    folder.mkdir()
    command = [binary, "lib", "run", str(library), launch.kernel, "--device", device]
    command += ["--grid", launch.grid, "--group", launch.group]
    for constant, value in launch.constants.items():
        command += ["--constant", f"{constant}={str(value).lower()}"]
    for index, length in launch.threadgroup_memory.items():
        command += ["--threadgroup-memory", f"{index}={length}"]
    outputs = []
    slots = launch.bindings.items() if isinstance(launch.bindings, Mapping) else enumerate(launch.bindings)
    for number, (slot, binding) in enumerate(slots):
        path = folder / f"{number}.npy"
        if isinstance(binding, str):
            command += ["--value", f"{slot}={binding}"]
        elif isinstance(binding, Out):
            # Bytes of 0xFF are NaN in every type, so an element that is not written cannot pass.
            blank = np.full(binding.expected.size * np.dtype(binding.dtype).itemsize, 0xFF, np.uint8)
            save(path, blank if binding.initial is None else binding.initial)
            command += ["--bytes" if binding.is_raw else "--buffer", f"{slot}={path}", "--save", f"{slot}={path}"]
            outputs.append((slot, path, binding))
        elif binding is not None:
            save(path, binding.array if isinstance(binding, Raw) else binding)
            command += ["--bytes" if isinstance(binding, Raw) else "--buffer", f"{slot}={path}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)
    if done.returncode != 0:
        return f"status {done.returncode}: {done.stderr.strip()}"
    for slot, path, out in outputs:
        if problem := mismatch(out, np.load(path).ravel().view(out.dtype)):
            return f"buffer {slot}: {problem}"
    return None


def run_all(binary: str, library: str, device: str, cases: list[Case], peer: str) -> int:
    """Runs the cases, says how they went, and gives the exit status."""
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        slim = keep_only(binary, library, cases, Path(scratch))
        jobs = [pool.submit(run, binary, slim, device, Path(scratch, str(n)), case) for n, case in enumerate(cases)]
        failures = [(case.kernel, problem) for case, job in zip(cases, jobs, strict=True) if (problem := job.result())]
    for kernel, problem in failures:
        print(f"FAILED {kernel}: {problem}")
    kernels = len({case.kernel for case in cases})
    print(f"air: {len(cases) - len(failures)} of {len(cases)} launches of {kernels} kernels match {peer} on {device}")
    return 1 if failures else 0


def all_race(binary: str, library: str, cases: list[Case], barriers: bool) -> int:
    """Sees that the CPU finds a data race in each case, with or without its barriers, and gives the exit status."""
    with tempfile.TemporaryDirectory() as scratch:
        slim = keep_only(binary, library, cases, Path(scratch))
        if not barriers:
            # The two names are equally long, so this needs no assembler.
            slim.write_bytes(slim.read_bytes().replace(b"air.wg.barrier", b"llvm.donothing"))
        problems = [run(binary, slim, "cpu", Path(scratch, case.kernel), case) or "no fault" for case in cases]
    for problem in problems:
        print(f"air: expecting a race{'' if barriers else ' without barriers'}, {problem}")
    return 0 if all("which is a data race" in problem for problem in problems) else 1


def keep_only(binary: str, library: str, cases: list[Case], folder: Path) -> Path:
    """Each launch reads its library afresh, so it gets one with only these kernels."""
    slim, keep = folder / "slim.metallib", [word for case in cases for word in ("--keep", case.kernel)]
    subprocess.run([binary, "lib", "edit", library, "-o", slim, *keep], check=True)
    return slim
