"""Making arrays."""

import math
from typing import Any, cast

import numpy as np

from . import _native
from . import _types as types
from ._devices import or_default
from ._dlpack import ON_HOST, from_dlpack
from ._native import Array, Device, DType, Symbol
from ._number import Number
from ._types import DeviceLike, DTypeLike, Operand, Shape, extents


def asarray(
    obj: Any, /, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None, copy: bool | None = None
) -> Array:
    """An array with the values of `obj`: a number, nested sequences, a buffer, or any library's array.

    Python's floats become `float32`, and its integers `int64`. Data on the host is copied, to `device` or the default
    one, unless `copy` is false. An array on a GPU, or one of wootz's, stays where it is and is shared.
    """
    wanted = None if dtype is None else DType(dtype)
    if type(obj) is Number:
        return full((), cast(float, obj), dtype=wanted, device=device)
    if not isinstance(obj, Array | np.ndarray) and hasattr(obj, "__dlpack_device__"):
        if obj.__dlpack_device__()[0] in ON_HOST and copy is not False:
            device, copy = or_default(device), True
    elif isinstance(obj, list | tuple) and _holds_arrays(obj):
        from ._manipulation import stack

        obj = stack([asarray(part, dtype=wanted, device=device) for part in obj])
    elif copy is False and not isinstance(obj, Array):
        obj = np.asarray(obj, copy=False)
    elif not isinstance(obj, Array):
        return _upload(obj, wanted, or_default(device))
    try:
        result = from_dlpack(obj, device=device, copy=copy)
    except BufferError as error:
        raise ValueError(str(error)) from None
    return result if wanted is None else _converted(result, wanted, copy)


def _converted(x: Array, dtype: DType, copy: bool | None) -> Array:
    if x.dtype is dtype:
        return x
    if copy is False:
        raise ValueError(f"the array holds {x.dtype.name}, so it takes a copy to have {dtype.name}")
    return _native.astype(x, dtype)


def _holds_arrays(parts: list[Any] | tuple[Any, ...]) -> bool:
    first = parts[0] if parts else None
    return _holds_arrays(first) if isinstance(first, list | tuple) else isinstance(first, Array)


def _upload(obj: Any, dtype: DType | None, device: DeviceLike) -> Array:
    if dtype is None:
        host = np.asarray(obj)
        if isinstance(obj, list | tuple | float | complex) and not isinstance(obj, np.generic):
            host = host.astype({"float64": "float32", "complex128": "complex64"}.get(host.dtype.name, host.dtype))
    else:
        host = np.asarray(obj, dtype=types.as_numpy(dtype))
    dtype = DType(host.dtype)
    packed = np.asarray(host, dtype=host.dtype.newbyteorder("=") if not host.dtype.isnative else None, order="C")
    return _native.from_buffer(packed.reshape(-1).view(np.uint8), dtype, host.shape, device)


def as_operand(obj: Any, device: Device | None) -> Operand | Symbol | None:
    """What an operator takes `obj` for, if it is neither an array of ours nor one of Python's own numbers."""
    if type(obj) is Number:
        return obj.symbol
    if isinstance(obj, np.generic):
        number = obj.item()
        return number if isinstance(number, int | float | complex) else None
    return asarray(obj, device=device) if isinstance(obj, np.ndarray) else None


def astype(x: Array, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike | None = None) -> Array:
    """`x` converted to `dtype`. Integers wrap, and a float saturates into an integer, with NaN giving 0."""
    converted = x if not copy and x.dtype is DType(dtype) else _native.astype(x, dtype)
    return converted if device is None else converted.to_device(device)


def _usual_type(*values: Operand) -> DType:
    for kind, dtype in (complex, types.complex64), (float | np.floating, types.float32):
        if any(isinstance(value, kind) for value in values):
            return dtype
    if isinstance(values[0], Array):
        return values[0].dtype
    return types.bool if all(isinstance(value, bool | np.bool) for value in values) else types.int64


def full(
    shape: Shape, fill_value: Operand, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Array:
    """An array with `fill_value` everywhere."""
    dtype = _usual_type(fill_value) if dtype is None else dtype
    return _native.full(extents(shape), fill_value, dtype, or_default(device))


def zeros(shape: Shape, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Array:
    """An array of zeros, by default `float32`."""
    return full(shape, 0.0 if dtype is None else 0, dtype=dtype, device=device)


def ones(shape: Shape, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Array:
    """An array of ones, by default `float32`."""
    return full(shape, 1.0 if dtype is None else 1, dtype=dtype, device=device)


def empty(shape: Shape, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Array:
    """The same as `zeros`: wootz never shows what memory held before."""
    return zeros(shape, dtype=dtype, device=device)


def full_like(
    x: Array, /, fill_value: Operand, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Array:
    """`full`, with the shape of `x`, and by default its type and device."""
    return full(x.shape, fill_value, dtype=x.dtype if dtype is None else dtype, device=device or x.device)


def zeros_like(x: Array, /, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Array:
    """`zeros`, with the shape of `x`, and by default its type and device."""
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(x: Array, /, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Array:
    """`ones`, with the shape of `x`, and by default its type and device."""
    return full_like(x, 1, dtype=dtype, device=device)


def empty_like(x: Array, /, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Array:
    """The same as `zeros_like`."""
    return zeros_like(x, dtype=dtype, device=device)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Array:
    """The numbers from `start` up to but not including `stop`, `step` apart. With one number, from 0 up to that."""
    if stop is None:
        start, stop = 0, start
    if step == 0:
        raise ValueError("`step` is 0")
    usual = _usual_type(start, stop, step)
    count = math.ceil((stop - start) / step) if usual is types.float32 else int(-((start - stop) // step))
    dtype = usual if dtype is None else DType(dtype)
    if count > 0 and types.isdtype(dtype, "integral"):
        limits = types.iinfo(dtype)
        if not all(limits.min <= end <= limits.max for end in (start, start + (count - 1) * step)):
            raise OverflowError(f"{dtype.name} cannot hold the numbers from {start} to {stop}")
    return _native.ramp(max(count, 0), start, step, dtype, or_default(device))


def linspace(
    start: float,
    stop: float,
    /,
    num: int,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    endpoint: bool = True,
) -> Array:
    """`num` evenly spaced numbers from `start` to `stop`."""
    (count,) = extents(num)
    step = (stop - start) / max(count - endpoint, 1)
    result = _native.ramp(count, start, step, types.float32 if dtype is None else dtype, or_default(device))
    if endpoint and count > 1:
        result[-1] = stop
    return result


def _diagonals(rows: int, columns: int, device: DeviceLike | None) -> Array:
    """How far each position of a matrix lies above the main diagonal."""
    return arange(columns, device=device) - arange(rows, device=device)[:, None]


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Array:
    """A matrix with ones on its `k`-th diagonal, and zeros elsewhere."""
    rows, columns = extents((n_rows, n_rows if n_cols is None else n_cols))
    return astype(_diagonals(rows, columns, device) == k, types.float32 if dtype is None else dtype)


def tril(x: Array, /, *, k: int = 0) -> Array:
    """Each matrix of `x`, with zeros above its `k`-th diagonal."""
    columns, rows = x.mT.shape[-2:]
    return _native.select(_diagonals(rows, columns, x.device) <= k, x, False)


def triu(x: Array, /, *, k: int = 0) -> Array:
    """Each matrix of `x`, with zeros below its `k`-th diagonal."""
    columns, rows = x.mT.shape[-2:]
    return _native.select(_diagonals(rows, columns, x.device) >= k, x, False)


def meshgrid(*arrays: Array, indexing: str = "xy") -> tuple[Array, ...]:
    """For each vector, a view that repeats it along the other vectors' axes. "xy" exchanges the first two axes."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"`indexing` is {indexing!r}, expected 'xy' or 'ij'")
    axes = list(range(len(arrays)))
    if indexing == "xy" and len(axes) > 1:
        axes[:2] = 1, 0
    shape = [arrays[axis].size for axis in axes]
    lines = (
        _native.reshape(array, [array.size if other == axis else 1 for other in range(len(axes))], True)
        for array, axis in zip(arrays, axes, strict=True)
    )
    return tuple(_native.broadcast(line, shape) for line in lines)


def result_type(*arrays_and_dtypes: Operand | DTypeLike) -> DType:
    """The type in which an operator would combine these arrays, types and numbers."""
    numbers = [each for each in arrays_and_dtypes if isinstance(each, int | float | complex)]
    others = [each for each in arrays_and_dtypes if not isinstance(each, int | float | complex)]
    dtypes = list(dict.fromkeys(map(types.dtype_of, others)))
    if not dtypes:
        raise ValueError("there must be at least one array or type")
    if len(dtypes) == 1 and not numbers:
        return dtypes[0]
    # An empty array runs nothing, and the rules stay in one place.
    device = next((each.device for each in others if isinstance(each, Array)), Device("cpu"))
    result = zeros(0, dtype=dtypes[0], device=device)
    factors: list[Operand] = [*(zeros(0, dtype=dtype, device=device) for dtype in dtypes[1:]), *numbers]
    for other in factors:
        result = result * other
    return result.dtype


def can_cast(from_: Array | DTypeLike, to: DTypeLike, /) -> bool:
    """Whether promotion takes `from_` to `to`."""
    try:
        return result_type(from_, to) is DType(to)
    except ValueError:
        return False
