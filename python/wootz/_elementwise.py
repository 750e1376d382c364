"""The elementwise functions."""

from collections.abc import Callable
from typing import Any, TypeVar

from . import _native
from ._native import Array
from ._types import Operand

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _named(function: _Function, name: str, doc: str) -> _Function:
    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    return function


def _unary(name: str, doc: str) -> Callable[[Array], Array]:
    def function(x: Array, /) -> Array:
        return _native.unary(name, x)

    return _named(function, name, doc)


def _binary(name: str, doc: str) -> Callable[[Operand, Operand], Array]:
    def function(x1: Operand, x2: Operand, /) -> Array:
        return _native.binary(name, x1, x2)

    return _named(function, name, doc)


def where(condition: Array, x1: Operand, x2: Operand, /) -> Array:
    """`x1` where `condition` is true, and `x2` elsewhere. A NaN in the branch not taken stays out of the gradient."""
    return _native.select(condition, x1, x2)


def clip(x: Array, /, min: Operand | None = None, max: Operand | None = None) -> Array:
    """`x`, brought within `min` and `max`."""
    return _native.clip(x, min, max)


abs = _unary("abs", "The absolute value.")
acos = _unary("acos", "The inverse cosine.")
acosh = _unary("acosh", "The inverse hyperbolic cosine.")
asin = _unary("asin", "The inverse sine.")
asinh = _unary("asinh", "The inverse hyperbolic sine.")
atan = _unary("atan", "The inverse tangent.")
atanh = _unary("atanh", "The inverse hyperbolic tangent.")
bitwise_invert = _unary("bitwise_invert", "`~x`.")
ceil = _unary("ceil", "The nearest whole number that is not less.")
cos = _unary("cos", "The cosine, of radians.")
cosh = _unary("cosh", "The hyperbolic cosine.")
erf = _unary("erf", "The error function.")
exp = _unary("exp", "`e ** x`.")
exp2 = _unary("exp2", "`2 ** x`.")
expm1 = _unary("expm1", "`exp(x) - 1`, accurate near 0.")
floor = _unary("floor", "The nearest whole number that is not greater.")
isfinite = _unary("isfinite", "Whether it is neither infinite nor NaN.")
isinf = _unary("isinf", "Whether it is infinite.")
isnan = _unary("isnan", "Whether it is NaN.")
log = _unary("log", "The natural logarithm.")
log10 = _unary("log10", "The logarithm to base 10.")
log1p = _unary("log1p", "`log(1 + x)`, accurate near 0.")
log2 = _unary("log2", "The logarithm to base 2.")
logical_not = _unary("logical_not", "Whether it is false or zero.")
negative = _unary("negative", "`-x`.")
positive = _unary("positive", "`+x`.")
reciprocal = _unary("reciprocal", "`1 / x`.")
round = _unary("round", "The nearest whole number, with ties going to the even one.")
rsqrt = _unary("rsqrt", "`1 / sqrt(x)`.")
sigmoid = _unary("sigmoid", "`1 / (1 + exp(-x))`.")
sign = _unary("sign", "-1, 0 or 1. NaN stays.")
sin = _unary("sin", "The sine, of radians.")
sinh = _unary("sinh", "The hyperbolic sine.")
sqrt = _unary("sqrt", "The square root.")
square = _unary("square", "`x * x`.")
tan = _unary("tan", "The tangent, of radians.")
tanh = _unary("tanh", "The hyperbolic tangent.")
trunc = _unary("trunc", "The nearest whole number that is no further from 0.")

add = _binary("add", "`x1 + x2`.")
atan2 = _binary("atan2", "The angle of the point (`x2`, `x1`), from -pi to pi.")
bitwise_and = _binary("bitwise_and", "`x1 & x2`.")
bitwise_left_shift = _binary("bitwise_left_shift", "`x1 << x2`.")
bitwise_or = _binary("bitwise_or", "`x1 | x2`.")
bitwise_right_shift = _binary("bitwise_right_shift", "`x1 >> x2`.")
bitwise_xor = _binary("bitwise_xor", "`x1 ^ x2`.")
divide = _binary("divide", "`x1 / x2`. Integers give `float32`.")
equal = _binary("equal", "`x1 == x2`.")
floor_divide = _binary("floor_divide", "`x1 // x2`. An integer divided by 0 gives 0.")
greater = _binary("greater", "`x1 > x2`.")
greater_equal = _binary("greater_equal", "`x1 >= x2`.")
hypot = _binary("hypot", "`sqrt(x1 ** 2 + x2 ** 2)`, with no overflow on the way.")
less = _binary("less", "`x1 < x2`.")
less_equal = _binary("less_equal", "`x1 <= x2`.")
logaddexp = _binary("logaddexp", "`log(exp(x1) + exp(x2))`, with no overflow on the way.")
logical_and = _binary("logical_and", "Whether both are true or not zero.")
logical_or = _binary("logical_or", "Whether either is true or not zero.")
logical_xor = _binary("logical_xor", "Whether exactly one is true or not zero.")
maximum = _binary("maximum", "The greater. NaN propagates.")
minimum = _binary("minimum", "The lesser. NaN propagates.")
multiply = _binary("multiply", "`x1 * x2`.")
not_equal = _binary("not_equal", "`x1 != x2`.")
pow = _binary("pow", "`x1 ** x2`. That of integers is exact, in at least 32 bits, or is a `DataError`.")
remainder = _binary("remainder", "`x1 % x2`, which has the sign of `x2`.")
subtract = _binary("subtract", "`x1 - x2`.")
