"""Functions of functions: compiling, and gradients."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any, Generic, ParamSpec, Self, TypeVar

from . import _edits, _native
from ._creation import asarray
from ._native import Array, Symbol
from ._number import Number, value_of
from ._tree import Tree, map_leaves, tree_map
from ._types import integers

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class KernelSummary:
    """One kernel of a compiled function."""

    name: str
    """Its sort, such as `map`, `rows`, `matmul` or `copy`."""
    fused: list[str]
    """The operations that it does the work of, each with its line."""
    reads: list[str]
    writes: list[str]


class Explanation(list[KernelSummary]):
    """The kernels that a compiled function launches, in order. It prints as a table."""

    graphviz: str
    """The same as a graph."""
    arena_bytes: int
    """The memory that the temporaries share."""
    _text: str

    @classmethod
    def of(cls, kernels: list[Any], text: str, graphviz: str, arena_bytes: int) -> Self:
        """From what the extension gives."""
        result = cls(KernelSummary(*kernel) for kernel in kernels)
        result._text, result.graphviz, result.arena_bytes = text, graphviz, arena_bytes
        return result

    def __str__(self) -> str:
        return self._text


class Profile(list[tuple[KernelSummary, float]]):
    """Each kernel of one call, in order, with its seconds on the device. It prints as a table, the costliest first."""

    chrome_trace: str
    """The same as JSON, for Perfetto or Chrome."""
    _text: str

    def __str__(self) -> str:
        return self._text


class _Retrace(Exception):
    """Drops a trace that took for granted the value of a number which was not part of its key."""


class _Tracing:
    """What the extension calls to trace a function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.fixed: set[int] = set()

    def number(self, symbol: Symbol, position: int, value: float) -> Number:
        return Number(symbol, value, frozenset({position}), self.fixed)

    def run(self, arguments: tuple[tuple[Any, ...], dict[str, Any]]) -> Any:
        before = _edits.snapshot(arguments)
        result = self.function(*arguments[0], **arguments[1])
        outcome = map_leaves(value_of, (result, _edits.since(before)))
        if self.fixed:
            raise _Retrace
        return outcome


class Compiled(Generic[P, R]):
    """A function from `compile`. Threads may share it."""

    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._traces = function, _native.Traces()
        # The positions, among the numbers in its arguments, of those whose values it needs.
        self._fixed: set[int] = set()

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if _native.is_tracing():
            return self._function(*args, **kwargs)
        result, edits = self._traced(self._traces.call, (args, kwargs))
        if edits:
            _edits.apply(edits, (args, kwargs))
        return result

    def explain(self, *args: P.args, **kwargs: P.kwargs) -> Explanation:
        """The kernels that a call would launch. Nothing runs."""
        return Explanation.of(*self._traced(self._traces.explain, (args, kwargs)))

    def profile(self, *args: P.args, **kwargs: P.kwargs) -> tuple[R, Profile]:
        """Calls the function with its kernels launched one by one, waits, and gives their times too."""
        (result, edits), (kernels, text, trace) = self._traced(self._traces.profile, (args, kwargs))
        _edits.apply(edits, (args, kwargs))
        profile = Profile((KernelSummary(*kernel), seconds) for kernel, seconds in kernels)
        profile._text, profile.chrome_trace = text, trace
        return result, profile

    def _traced(self, method: Callable[[Any, Any, set[int]], Any], arguments: Any) -> Any:
        while True:
            tracing = _Tracing(self._function)
            try:
                return method(tracing, arguments, self._fixed)
            except _Retrace:
                self._fixed = self._fixed | tracing.fixed

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        # As a decorator it has taken its function's name.
        name = getattr(self, "__qualname__", "")
        is_named = getattr(self._function, "__globals__", {}).get(name) is self
        return name if is_named else (compile, (self._function,))

    def __repr__(self) -> str:
        return f"compile({self._function!r})"


def compile(function: Callable[P, R], /) -> Compiled[P, R]:
    """Makes `function` run as a graph: fused, with its temporaries in one arena, and as one launch.

    A call gives what `function` would, within rounding, or raises. But `function` itself runs only to be traced, once
    for each set of shapes, types and settings in its arguments.

    - The arrays that it captures are read afresh at each call, and it may assign to them and to its arguments.
    - Anything else that it captures keeps the value that it had. A number that changes must be an argument, and then
      changing it compiles nothing, unless the function needs its value, as for a shape or a branch.
    - It cannot read an array on the host, use a second device, or hand work to another thread.
    """
    return Compiled(function)


def _as_variables(tree: Any, beside: Any) -> Any:
    """`tree`, with arrays for its floats, except those that are an object's settings."""
    found: list[Array] = []
    map_leaves(lambda leaf: found.append(leaf) if isinstance(leaf, Array) else None, beside, enters_objects=False)
    device = found[0].device if found else None
    return map_leaves(lambda leaf: asarray(leaf, device=device) if isinstance(leaf, float) else leaf, tree, False)


def value_and_grad(
    function: Callable[..., R], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., tuple[R, Any]]:
    """A function that gives the result of `function`, and its gradient as `grad` does.

    With `has_aux`, that result is a pair, whose first part is differentiated.
    """

    @functools.wraps(function, updated=())
    def with_gradient(*args: Any, **kwargs: Any) -> tuple[R, Any]:
        positions = integers(argnums)
        if not all(-len(args) <= each < len(args) for each in positions):
            raise TypeError(f"`argnums` is {argnums}, but there are {len(args)} positional arguments")
        if len({each % len(args) for each in positions}) < len(positions):
            raise ValueError(f"`argnums` is {argnums}, which names an argument twice")

        def of_variables(variables: tuple[Any, ...]) -> R:
            given = list(args)
            for position, variable in zip(positions, variables, strict=True):
                given[position] = variable
            result = function(*given, **kwargs)
            is_sequence = isinstance(result, tuple | list) and len(result) > 0
            if has_aux and not is_sequence or not isinstance(result[0] if is_sequence else result, Array):  # type: ignore[index]
                expected = "a pair that starts with an array" if has_aux else "an array"
                raise TypeError(f"the function gives {type(result).__name__}, expected {expected}")
            return result

        variables = _as_variables(tuple(args[position] for position in positions), args)
        result, gradients = _native.value_and_grad(of_variables, variables)
        return result, gradients[0] if isinstance(argnums, int) else gradients

    return with_gradient


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the gradient of `function`, whose result is one float, for its arguments at `argnums`.

    A gradient has the structure, shapes and types of its argument, with zeros for integer and frozen arrays. With
    `has_aux`, `function` gives a pair, and its second part comes after the gradient. Gradients can be nested.
    """
    with_value = value_and_grad(function, argnums, has_aux=has_aux)

    @functools.wraps(function, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        result, gradients = with_value(*args, **kwargs)
        if not has_aux and not isinstance(result, Array):
            raise TypeError(f"the function gives {type(result).__name__}, expected an array; or set `has_aux`")
        return (gradients, result[1]) if has_aux else gradients

    return gradient


def vjp(function: Callable[..., R], primals: Sequence[Any], cotangent: Any, /) -> tuple[R, tuple[Any, ...]]:
    """`function(*primals)`, and the gradient for each of `primals`, given `cotangent` as that for the result."""
    return _native.vjp(lambda variables: function(*variables), _as_variables(tuple(primals), primals), cotangent)


def custom_vjp(
    forward: Callable[..., R], backward: Callable[[tuple[Any, ...], R, R], Sequence[Any]], /
) -> Callable[..., R]:
    """`forward`, with gradients that pass through `backward` in place of the operations inside it.

    `backward(arguments, result, gradient)` gives a gradient for each argument.
    """

    @functools.wraps(forward, updated=())
    def with_rule(*args: Any) -> R:
        return _native.custom_vjp(lambda given: forward(*given), lambda given: tuple(backward(*given)), args)

    return with_rule


def stop_gradient(x: Tree, /) -> Tree:
    """A copy of an array, or of a structure of them, through which no gradient passes. Traced, it costs nothing."""
    return tree_map(_native.stop_gradient, x)
