"""Reductions, scans and sorts."""

import math
from typing import Literal

from . import _native
from ._creation import astype, full
from ._manipulation import along, concat, squeeze
from ._native import Array
from ._types import Axes, DTypeLike, axis_of, integers, isdtype


def _reduce(name: str, x: Array, axis: Axes, keepdims: bool, dtype: DTypeLike | None = None) -> Array:
    return _native.reduce(name, x, None if axis is None else integers(axis), keepdims, dtype)


def sum(x: Array, /, *, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False) -> Array:
    """The sums along `axis`, or of all. Integers and truth values are summed in 64 bits."""
    return _reduce("sum", x, axis, keepdims, dtype)


def prod(x: Array, /, *, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False) -> Array:
    """The products along `axis`, or of all. Integers and truth values are multiplied in 64 bits."""
    return _reduce("prod", x, axis, keepdims, dtype)


def max(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """The greatest elements along `axis`, or of all. NaN propagates."""
    return _reduce("max", x, axis, keepdims)


def min(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """The least elements along `axis`, or of all. NaN propagates."""
    return _reduce("min", x, axis, keepdims)


def any(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """Whether any element along `axis` is true or not zero."""
    return _reduce("any", x, axis, keepdims)


def all(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """Whether all elements along `axis` are true or not zero."""
    return _reduce("all", x, axis, keepdims)


def count_nonzero(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """How many elements along `axis` are true or not zero."""
    return sum(x != 0, axis=axis, keepdims=keepdims)


def mean(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """The means along `axis`, or of all. Integers and truth values give `float32`."""
    return _reduce("mean", x, axis, keepdims)


def var(x: Array, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False) -> Array:
    """The variances along `axis`: the sums of squared deviations, divided by their number less `correction`."""
    result = _reduce("var", x, axis, keepdims)
    if correction == 0 or result.size == 0:
        return result
    count = x.size // result.size
    return result * (count / (count - correction) if count > correction else math.nan)


def std(x: Array, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False) -> Array:
    """The square root of `var`."""
    # The variance may be out of a half-precision type's range where its root is not.
    is_half = isdtype(x.dtype, "real floating") and x.dtype.itemsize == 2
    wide = astype(x, "float32") if is_half else x
    result = _native.unary("sqrt", var(wide, axis=axis, correction=correction, keepdims=keepdims))
    return astype(result, x.dtype) if is_half else result


def logsumexp(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """`log(sum(exp(x)))` along `axis`, with no overflow on the way."""
    is_half = isdtype(x.dtype, "real floating") and x.dtype.itemsize == 2
    wide = astype(x, "float32") if is_half else x
    peak = _native.stop_gradient(max(wide, axis=axis, keepdims=True))
    peak = _native.select(_native.unary("isfinite", peak), peak, 0)
    result = _native.unary("log", sum(_native.unary("exp", wide - peak), axis=axis, keepdims=True)) + peak
    result = astype(result, x.dtype) if is_half else result
    return result if keepdims else squeeze(result, range(x.ndim) if axis is None else axis)


def argmax(x: Array, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """The position of the first greatest element, or of the first NaN: along `axis`, or in row-major order."""
    return _native.arg_reduce(x, axis, keepdims, False)


def argmin(x: Array, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """The position of the first least element, or of the first NaN: along `axis`, or in row-major order."""
    return _native.arg_reduce(x, axis, keepdims, True)


def scan(
    x: Array,
    combine: Literal["sum", "prod", "max", "min"],
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    reverse: bool = False,
    exclusive: bool = False,
) -> Array:
    """The running `combine` along `axis`: from the end if `reverse`, and without its own element if `exclusive`."""
    return _native.scan(combine, x, axis, dtype, reverse, exclusive)


def _after(initial: int, x: Array, axis: int | None) -> Array:
    shape = list(x.shape)
    shape[axis or 0] = 1
    return concat([full(shape, initial, dtype=x.dtype, device=x.device), x], axis=axis or 0)


def cumulative_sum(
    x: Array, /, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Array:
    """The running sums along `axis`, which only a vector may leave out. Integers are summed in 64 bits."""
    result = scan(x, "sum", axis=axis, dtype=dtype)
    return _after(0, result, axis) if include_initial else result


def cumulative_prod(
    x: Array, /, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Array:
    """The running products along `axis`, which only a vector may leave out. Integers are multiplied in 64 bits."""
    result = scan(x, "prod", axis=axis, dtype=dtype)
    return _after(1, result, axis) if include_initial else result


def diff(
    x: Array, /, *, axis: int = -1, n: int = 1, prepend: Array | None = None, append: Array | None = None
) -> Array:
    """The differences between neighbours along `axis`, taken `n` times."""
    if n < 0:
        raise ValueError(f"`n` is {n}, expected at least 0")
    x = concat([part for part in (prepend, x, append) if part is not None], axis=axis_of(axis, x.ndim))
    for _ in range(n):
        x = along(x, axis, 1, None) - along(x, axis, None, -1)
    return x


def sort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """A sorted copy. NaN counts as greatest."""
    return _native.sort(x, axis, descending, False)


def argsort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """The positions along `axis` that sort `x`. Equal elements always keep their order."""
    return _native.sort(x, axis, descending, True)


def top_k(x: Array, k: int, /, *, axis: int = -1, largest: bool = True) -> tuple[Array, Array]:
    """The `k` greatest elements along `axis`, or the least, in order, and their positions."""
    if k < 0:
        raise ValueError(f"`k` is {k}, expected at least 0")
    return _native.top_k(x, k, axis, not largest)
