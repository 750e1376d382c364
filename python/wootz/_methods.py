"""The methods of `Array` that need not be in the extension. `_native.pyi` declares them."""

import operator
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from . import _creation, _dlpack, _manipulation, _native, _reduction
from . import _types as types
from ._native import Array


def _to_numpy(self: Array, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
    """Its elements in NumPy. On the CPU that shares their memory, unless `copy` is true."""
    if not copy and self.device.kind == "cpu" and self.dtype is not types.bfloat16 and not _native.is_tracing():
        return np.asarray(np.from_dlpack(self), dtype=dtype, copy=copy)
    if copy is False:
        raise ValueError(f"NumPy cannot share {self.dtype.name} on {self.device}")
    return np.asarray(_read(self), dtype=dtype)


def _read(x: Array) -> np.ndarray:
    host = np.empty(x.size, types.as_numpy(x.dtype))
    _native.read_into(x, host.view(np.uint8))
    return host.reshape(x.shape)


def _item(self: Array) -> Any:
    """Waits for its only element, and gives that as a Python number."""
    if self.size != 1:
        raise ValueError(f"an array of shape {self.shape} is not one number; use `any`, `all` or `tolist`")
    return _read(self).item()


def _tolist(self: Array) -> Any:
    """Waits for its elements, and gives them in nested lists."""
    return _read(self).tolist()


def _index(self: Array) -> int:
    if self.ndim > 0 or not types.isdtype(self.dtype, "integral"):
        raise TypeError("only an array of integers with no axes can be an index")
    return operator.index(_item(self))


def _iter(self: Array) -> Iterator[Array]:
    return map(self.__getitem__, range(len(self)))


def _repr(self: Array) -> str:
    elements = str(self).replace("\n ", "\n       ")
    shape = f", shape={self.shape}" if "..." in elements or self.size == 0 else ""
    return f"Array({elements}{shape}, dtype={self.dtype.name}, device='{self.device}')"


def _format(self: Array, spec: str) -> str:
    return format(_item(self), spec) if spec else str(self)


def _reduce(self: Array) -> tuple[Callable[..., Array], tuple[Any, ...]]:
    return _restore, (self.tobytes(), self.dtype.name, self.shape, str(self.device))


def _restore(data: bytes, dtype: str, shape: tuple[int, ...], device: str) -> Array:
    return _native.from_buffer(data, dtype, shape, device)


def _namespace(self: Array, /, *, api_version: str | None = None) -> ModuleType:
    """The module `wootz`."""
    return sys.modules["wootz"]


def _transposed(self: Array) -> Array:
    """A view of a matrix's transpose."""
    if self.ndim != 2:
        raise ValueError(f"`T` is for matrices, but the array has {self.ndim} axes; use `mT` or `permute_dims`")
    return self.mT


def _reshape(self: Array, /, *shape: Any) -> Array:
    """`wootz.reshape`, with the shape as one argument or several."""
    return _manipulation.reshape(self, shape[0] if len(shape) == 1 else shape)


def _as_method(function: Callable[..., Array]) -> Callable[..., Array]:
    def method(self: Array, /, axis: Any = None, **options: Any) -> Array:
        # `numpy.sum` and its like call these methods, with their own options.
        given = {"correction" if name == "ddof" else name: each for name, each in options.items() if each is not None}
        return function(self, axis=axis, **given)

    method.__doc__ = function.__doc__
    return method


_REDUCTIONS = "sum", "prod", "max", "min", "mean", "var", "std", "any", "all", "argmax", "argmin"
_METHODS = {
    "__array__": _to_numpy,
    # NumPy's operators leave it to ours.
    "__array_priority__": 100,
    "__array_namespace__": _namespace,
    "__dlpack__": _dlpack.dlpack,
    "__dlpack_device__": _dlpack.dlpack_device,
    "__bool__": lambda self: bool(_item(self)),
    "__int__": lambda self: int(_item(self)),
    "__float__": lambda self: float(_item(self)),
    "__complex__": lambda self: complex(_item(self)),
    "__index__": _index,
    "__iter__": _iter,
    "__contains__": lambda self, value: bool(_reduction.any(self == value)),
    "__repr__": _repr,
    "__format__": _format,
    "__reduce__": _reduce,
    "__copy__": lambda self: self.copy(),
    "__deepcopy__": lambda self, memo: self.copy(),
    "T": property(_transposed),
    "item": _item,
    "tolist": _tolist,
    "astype": _creation.astype,
    "reshape": _reshape,
    **{name: _as_method(getattr(_reduction, name)) for name in _REDUCTIONS},
}

for _name, _method in _METHODS.items():
    setattr(Array, _name, _method)
