"""Element types, and the kinds of argument that functions share."""

import builtins
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ._native import Array, Device, DType

DTypeLike: TypeAlias = DType | str | type | np.dtype[Any]
DeviceLike: TypeAlias = Device | str
Operand: TypeAlias = Array | complex
Shape: TypeAlias = int | Sequence[int]
Axes: TypeAlias = int | Sequence[int] | None

bool = DType("bool")
int8, int16, int32, int64 = DType("int8"), DType("int16"), DType("int32"), DType("int64")
uint8, uint16, uint32, uint64 = DType("uint8"), DType("uint16"), DType("uint32"), DType("uint64")
float16, bfloat16, float32, float64 = DType("float16"), DType("bfloat16"), DType("float32"), DType("float64")
complex32, complex64 = DType("complex32"), DType("complex64")

_SIGNED, _UNSIGNED = (int8, int16, int32, int64), (uint8, uint16, uint32, uint64)
_REAL, _COMPLEX = (float16, bfloat16, float32, float64), (complex32, complex64)
_KINDS = {
    "bool": (bool,),
    "signed integer": _SIGNED,
    "unsigned integer": _UNSIGNED,
    "integral": _SIGNED + _UNSIGNED,
    "real floating": _REAL,
    "complex floating": _COMPLEX,
    "numeric": _SIGNED + _UNSIGNED + _REAL + _COMPLEX,
}


def integers(value: Shape) -> tuple[int, ...]:
    """One integer or several, as a tuple."""
    if type(value) is int:
        return (value,)
    return tuple(map(operator.index, value)) if isinstance(value, tuple | list | range) else (operator.index(value),)  # type: ignore[arg-type]


def extents(shape: Shape) -> tuple[int, ...]:
    """A checked shape."""
    result = integers(shape)
    if result and min(result) < 0:
        raise ValueError(f"the shape {result} has a negative extent")
    return result


def axis_of(axis: int, rank: int) -> int:
    """A checked axis, counted from the start."""
    if not -rank <= axis < rank:
        raise np.exceptions.AxisError(operator.index(axis), rank)
    return operator.index(axis) % rank


def as_numpy(dtype: DType) -> np.dtype[Any]:
    if dtype is bfloat16:
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    if dtype is complex32:
        raise TypeError("NumPy has no complex32")
    return np.dtype(dtype.name)


def dtype_of(value: Array | DTypeLike) -> DType:
    return value.dtype if isinstance(value, Array) else DType(value)


def isdtype(dtype: DType, kind: DType | str | tuple[DType | str, ...]) -> builtins.bool:
    """Whether `dtype` is `kind`, or is of it: "bool", "integral", "real floating", "numeric" and so on."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if isinstance(kind, str) and kind not in _KINDS:
        raise ValueError(f"{kind!r} is not a kind of type; use one of {list(_KINDS)}")
    return dtype in _KINDS[kind] if isinstance(kind, str) else dtype is kind


@dataclass(frozen=True)
class FloatInfo:
    """The limits of a floating-point type."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


@dataclass(frozen=True)
class IntegerInfo:
    """The limits of an integer type."""

    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: Array | DTypeLike, /) -> FloatInfo:
    """The limits of a floating-point type."""
    import ml_dtypes

    info = ml_dtypes.finfo(as_numpy(dtype_of(type)))
    numbers = map(float, (info.eps, info.max, info.min, info.smallest_normal))
    return FloatInfo(info.bits, next(numbers), next(numbers), next(numbers), next(numbers), DType(info.dtype))


def iinfo(type: Array | DTypeLike, /) -> IntegerInfo:
    """The limits of an integer type."""
    info = np.iinfo(as_numpy(dtype_of(type)))
    return IntegerInfo(info.bits, info.max, info.min, dtype_of(type))
