"""Describes a launch of one of MLX's kernels, runs it through `wootz lib run`, and compares the result."""

import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
bf16 = ml_dtypes.bfloat16

# Of the largest expected magnitude: float32 rounding over long sums, and one unit in the last place otherwise.
TOLERANCE = {np.dtype(np.float32): 1e-5, np.dtype(np.float16): 2.0**-10, np.dtype(bf16): 2.0**-7}


@dataclass
class Out:
    """A buffer that the kernel should fill with `expected`, which is computed in higher precision."""

    expected: Array
    dtype: DTypeLike = np.float32
    # A multiple of the type's tolerance, for kernels that round their intermediate results to it. 0 is exact.
    slack: float = 1


# An input array, an output, or the text of a `--value`.
Binding = Array | Out | str


@dataclass
class Case:
    kernel: str
    grid: str
    group: str
    bindings: list[Binding | None] | Mapping[int | str, Binding]
    constants: Mapping[Any, object] = field(default_factory=dict)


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
    if actual.dtype not in TOLERANCE:
        wrong = actual != expected
    else:
        allowed = TOLERANCE[actual.dtype] * out.slack * np.abs(np.nan_to_num(wide(expected))).max()
        wrong = ~np.isclose(wide(actual), wide(expected), rtol=0, atol=allowed, equal_nan=True)
    if not wrong.any():
        return None
    first = int(wrong.argmax())
    return f"{wrong.sum()} of {wrong.size} differ; element {first} is {actual[first]}, not {expected[first]}"


def run(binary: str, library: Path, device: str, folder: Path, launch: Case) -> str | None:
    """Says what went wrong, if anything did."""
    folder.mkdir()
    command = [binary, "lib", "run", str(library), launch.kernel, "--device", device]
    command += ["--grid", launch.grid, "--group", launch.group]
    for constant, value in launch.constants.items():
        command += ["--constant", f"{constant}={str(value).lower()}"]
    outputs = []
    slots = launch.bindings.items() if isinstance(launch.bindings, Mapping) else enumerate(launch.bindings)
    for slot, binding in slots:
        path = folder / f"{slot}.npy"
        if isinstance(binding, str):
            command += ["--value", f"{slot}={binding}"]
        elif isinstance(binding, Out):
            # Bytes of 0xFF are NaN in every type, so an element that is not written cannot pass.
            np.save(path, np.full(binding.expected.size * np.dtype(binding.dtype).itemsize, 0xFF, np.uint8))
            command += ["--buffer", f"{slot}={path}", "--save", f"{slot}={path}"]
            outputs.append((slot, path, binding))
        elif binding is not None:
            np.save(path, np.frombuffer(binding.tobytes(), np.uint8))
            command += ["--buffer", f"{slot}={path}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)
    if done.returncode != 0:
        return f"status {done.returncode}: {done.stderr.strip()}"
    for slot, path, out in outputs:
        if problem := mismatch(out, np.load(path).view(out.dtype)):
            return f"buffer {slot}: {problem}"
    return None
