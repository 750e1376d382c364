"""Structures of arrays: nested lists, tuples, dicts, dataclasses and modules."""

import dataclasses
import enum
import functools
import inspect
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np

from . import _native
from ._creation import asarray
from ._native import Array, Device, DType
from ._number import Number

Tree = TypeVar("Tree")
_Split: TypeAlias = tuple[Callable[[list[Any]], Any], str, list[tuple[str, bool]], Sequence[Any]]

_BY_VALUE = frozenset({type(None), bool, int, float, complex, str, bytes, range, DType, Device})


class Module:
    """The base of layers and models: an object whose attributes are a structure of arrays.

    An array's path, such as `blocks.0.up.weight`, names it in files. Calling a module calls its `forward`.
    """

    frozen: ClassVar[tuple[str, ...]] = ()
    """The attributes whose arrays get no gradient, and that optimisers leave alone."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What the module computes."""
        raise NotImplementedError(f"{type(self).__name__} has no `forward`")

    def parameters(self) -> dict[str, Array]:
        """Its floating-point arrays that are not frozen, by their paths."""
        return parameters(self)

    def __repr__(self) -> str:
        def show(value: Any) -> str:
            return f"{value.dtype.name}{list(value.shape)}" if isinstance(value, Array) else repr(value)

        fields = ", ".join(f"{name}={show(value)}" for name, value in vars(self).items() if not name.startswith("_"))
        return f"{type(self).__name__}({fields})"


class NativeModule(Module):
    """A module whose arrays are kept by an object of the extension. `remake` gives another with the same paths."""

    def __init__(self, native: Any, remake: Callable[[], Any]) -> None:
        self._, self._remake = native, remake

    def __getstate__(self) -> tuple[Callable[[], Any], dict[str, Array]]:
        return self._remake, named_arrays(self)

    def __setstate__(self, state: tuple[Callable[[], Any], dict[str, Array]]) -> None:
        self._, self._remake = state[0](), state[0]
        for path, array in named_arrays(self).items():
            array[...] = state[1][path]


def attributes(obj: Any) -> dict[str, Any] | None:
    """Those of a module or a dataclass."""
    if isinstance(obj, Module):
        return dict(vars(obj))
    if dataclasses.is_dataclass(obj) and not isinstance(obj, type):
        fields = {field.name: getattr(obj, field.name) for field in dataclasses.fields(obj)}
        return fields | getattr(obj, "__dict__", {})
    return None


def _key(setting: Any) -> str:
    """Text that differs between settings which a function could tell apart."""
    if type(setting) in _BY_VALUE or isinstance(setting, np.generic | np.dtype):
        return f"{type(setting).__name__} {setting!r}"
    if type(setting) is tuple:
        return f"({', '.join(map(_key, setting))})"
    if inspect.ismethod(setting):
        return f"method {id(setting.__self__)} {id(setting.__func__)}"
    if isinstance(setting, type | enum.Enum | functools.partial) or callable(setting) or setting is Ellipsis:
        return f"object {id(setting)}"
    raise TypeError(
        f"wootz cannot look inside {type(setting).__name__}; pass arrays, numbers, strings and functions in lists, "
        "tuples, dicts, dataclasses or subclasses of nn.Module"
    )


def split(obj: Any) -> _Split | Array:
    """For the extension: how to rebuild `obj` from its parts, a key for the rest of it, and the named parts."""
    kind: Any = type(obj)
    if kind is Number:
        return lambda _: obj, f"number {id(obj)}", [], ()
    if kind in _BY_VALUE:
        return lambda _: obj, _key(obj), [], ()
    if kind in (dict, OrderedDict, defaultdict):
        keys, factory = tuple(obj), (obj.default_factory,) if kind is defaultdict else ()
        return (
            lambda parts: kind(*factory, zip(keys, parts, strict=True)),
            _key((kind, factory, keys)),
            [(str(key), False) for key in keys],
            list(obj.values()),
        )
    if isinstance(obj, tuple) and hasattr(kind, "_fields"):
        return kind._make, _key(kind), [(name, False) for name in kind._fields], obj
    if kind is slice:
        return lambda parts: slice(*parts), "slice", [("", False)] * 3, (obj.start, obj.stop, obj.step)
    if (fields := attributes(obj)) is not None:
        names, frozen = tuple(fields), obj.frozen if isinstance(obj, Module) else ()
        # A name that is only an underscore adds nothing to the path.
        paths = [("" if name == "_" else name, name in frozen) for name in names]
        return functools.partial(_instance, kind, names), _key((kind, names)), paths, list(fields.values())
    if isinstance(obj, np.ndarray) or hasattr(obj, "__dlpack__") and not isinstance(obj, type | np.generic):
        return asarray(obj)
    return lambda _: obj, _key(obj), [], ()


def _instance(kind: type, names: tuple[str, ...], parts: list[Any]) -> Any:
    instance: Any = object.__new__(kind)
    for name, part in zip(names, parts, strict=True):
        object.__setattr__(instance, name, part)
    return instance


def map_leaves(function: Callable[[Any], Any], tree: Any, enters_objects: bool = True) -> Any:
    """`tree`, with what `function` gives for everything that has no parts."""
    if type(tree) in (list, tuple):
        return type(tree)(map_leaves(function, part, enters_objects) for part in tree)
    if isinstance(tree, dict | tuple | slice) or enters_objects and attributes(tree) is not None:
        join, _, _, parts = split(tree)
        return join([map_leaves(function, part, enters_objects) for part in parts])  # type: ignore[operator]
    return function(tree)


def named_arrays(tree: Any, /) -> dict[str, Array]:
    """The arrays of a structure, by their paths."""
    return _by_path(_native.named_arrays(tree, False))


def parameters(tree: Any, /) -> dict[str, Array]:
    """The arrays of a structure that are trained, by their paths: the floating-point ones that are not frozen."""
    return _by_path(_native.named_arrays(tree, True))


def _by_path(named: list[tuple[str, Array]]) -> dict[str, Array]:
    result = dict(named)
    if len(result) < len(named):
        raise ValueError("two arrays of the structure have the same path")
    return result


def tree_map(function: Callable[..., Array], tree: Tree, /, *others: Any) -> Tree:
    """The structure of `tree`, with `function` of each array and of those with the same path in `others`."""
    paths = [path for path, _ in _native.named_arrays(tree, False)] if others else []
    named = list(map(named_arrays, others))
    if any(arrays.keys() != set(paths) for arrays in named):
        raise ValueError("the structures do not have the same arrays")
    rest = iter([arrays[path] for arrays in named] for path in paths)
    return _native.map_arrays(lambda array: function(array, *next(rest, ())), tree)
