"""Launches of the kernels in PyTorch 2.16's Metal library. Each module's `cases` yields those of one family."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from launches import Array

# Metal's name for each element type.
TYPES: dict[str, Any] = {"float": np.float32, "half": np.float16, "int": np.int32, "long": np.int64}


def reference(function: Callable[..., Any], *arrays: Array) -> Array:
    """What PyTorch makes of copies of the arrays, with floats in double precision."""
    tensors = [torch.tensor(array, dtype=torch.float64 if array.dtype.kind == "f" else None) for array in arrays]
    result: Array = function(*tensors).numpy()
    return result


def padded(values: tuple[int, ...] | list[int], length: int) -> str:
    """The text of an array member of `length` numbers."""
    return ",".join(str(value) for value in [*values, *[0] * (length - len(values))])
