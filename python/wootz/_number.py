"""The numbers that a compiled function is given."""

import math
import operator
from collections.abc import Callable
from typing import Any

from ._native import Symbol


class Number:
    """Stands for an `int` or a `float` while a compiled function is traced.

    Arithmetic on it, and its use with arrays, is repeated at each call with that call's value. Any other use needs the
    value now. That *fixes* the arguments which it comes from: the function is traced for each of their values.
    """

    __slots__ = ("_fixed", "_origins", "_value", "symbol")
    # NumPy's scalars leave their operators to ours.
    __array_priority__ = 50

    def __init__(self, symbol: Symbol, value: float, origins: frozenset[int], fixed: set[int]) -> None:
        self.symbol, self._value, self._origins, self._fixed = symbol, value, origins, fixed

    def fix(self) -> float:
        """Its value, on which the trace then depends."""
        self._fixed |= self._origins
        return self._value

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        """`isinstance` answers as it does when the function is called directly."""
        return type(self._value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._value, name):
            raise AttributeError(f"{type(self._value).__name__!r} object has no attribute {name!r}")
        return getattr(self.fix(), name)

    def __neg__(self: Any) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(self._value), (self.fix(),)


def value_of(obj: Any) -> Any:
    """`obj`, with its value in place of a `Number`."""
    return obj.fix() if type(obj) is Number else obj


def _fixing(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments: function(*map(value_of, arguments))


def _define(name: str, function: Callable[[Any, Any], Any], traced_as: str | None = None) -> None:
    """Gives `Number` a binary operator in both directions. With `traced_as`, it fixes nothing."""

    def apply(left: Any, right: Any) -> Any:
        # An array's own operator takes the number as it is.
        if any(type(side).__module__ == "wootz" for side in (left, right)):
            return NotImplemented
        sides = [side for side in (left, right) if type(side) is Number]
        values = [side._value if type(side) is Number else side for side in (left, right)]
        is_plain = all(type(value) is float or type(value) is int and abs(value) < 2**63 for value in values)
        result = function(*values) if traced_as and is_plain else None
        # Whether a power of integers is an integer depends on their values.
        is_whole_power = traced_as == "pow" and float not in map(type, values)
        if traced_as is None or type(result) not in (int, float) or is_whole_power:
            return function(value_of(left), value_of(right))
        origins = frozenset[int]().union(*(side._origins for side in sides))
        symbol = Symbol.combine(traced_as, left, right, type(result) is float)
        return Number(symbol, result, origins, sides[0]._fixed)  # type: ignore[arg-type]

    setattr(Number, f"__{name}__", apply)
    if name not in ("eq", "ne", "lt", "le", "gt", "ge"):
        setattr(Number, f"__r{name}__", lambda self, other: apply(other, self))


for _name, _traced in ("add", "add"), ("sub", "subtract"), ("mul", "multiply"), ("truediv", "divide"), ("pow", "pow"):
    _define(_name, getattr(operator, _name), _traced)
for _name in ("floordiv", "mod", "and", "or", "xor", "lshift", "rshift", "eq", "ne", "lt", "le", "gt", "ge"):
    _define(_name, getattr(operator, f"__{_name}__"))
_define("divmod", divmod)
for _function in (bool, int, float, complex, hash, abs, round, repr, str, format):
    setattr(Number, f"__{_function.__name__}__", _fixing(_function))
for _function in (math.floor, math.ceil, math.trunc, operator.index, operator.invert):  # type: ignore[assignment]
    setattr(Number, f"__{_function.__name__}__", _fixing(_function))
