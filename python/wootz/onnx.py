"""ONNX models, as functions on arrays that can be compiled, differentiated and trained."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from . import _native
from ._creation import asarray
from ._devices import or_default
from ._native import Array, Device, DType
from ._transforms import Explanation
from ._tree import NativeModule
from ._types import DeviceLike
from .io import Path

__all__ = ["Model", "Port", "Summary", "inspect", "load"]


@dataclass(frozen=True)
class Port:
    """An input or an output of a model. What the model leaves open is None, or for an extent a name."""

    name: str
    dtype: DType | None
    shape: tuple[int | str, ...] | None


@dataclass(frozen=True)
class Summary:
    """What a model's file says of it."""

    opset: int
    inputs: list[Port]
    outputs: list[Port]
    operators: dict[str, int]
    """How many nodes there are of each."""
    stored_bytes: int
    unsupported: list[str]
    """Each operator, attribute and type that keeps it from loading."""


class Model(NativeModule):
    """A model from `load`. It is compiled once for each set of shapes, and its parameters are its weights."""

    _: _native.OnnxModel

    @property
    def summary(self) -> Summary:
        """Its inputs, outputs and operators."""
        return self._.summary()

    @property
    def device(self) -> Device:
        """Where it runs."""
        return self._.device()

    def _input(self, x: Any) -> Array:
        return x if isinstance(x, Array) else asarray(x, device=self.device)

    def forward(self, *inputs: Any) -> list[Array]:
        """Its outputs for `inputs`, both in the order of `summary`. Other libraries' arrays go to its device."""
        return self._.call(list(map(self._input, inputs)))

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """The same as a call, with the inputs and outputs by name."""
        return self._.run({name: self._input(x) for name, x in inputs.items()})

    def explain(self, *inputs: Any) -> Explanation:
        """The kernels that a call would launch. Nothing runs."""
        return Explanation.of(*self._.explain(list(map(self._input, inputs))))

    def __repr__(self) -> str:
        inputs, outputs = ([port.name for port in ports] for ports in (self.summary.inputs, self.summary.outputs))
        return f"Model(inputs={inputs}, outputs={outputs}, device='{self.device}')"


def _open(source: str | bytes, device: DeviceLike) -> _native.OnnxModel:
    if isinstance(source, bytes):
        return _native.OnnxModel.from_bytes(source, device)
    return _native.OnnxModel.load(source, device)


def load(source: Path | bytes, *, device: DeviceLike | None = None) -> Model:
    """The model in a file, or in its bytes. `NotImplementedError` names all in it that is unsupported."""
    kept = source if isinstance(source, bytes) else os.path.abspath(source)
    make = functools.partial(_open, kept, or_default(device))
    return Model(make(), make)


def inspect(path: Path) -> Summary:
    """What a model takes, gives and needs. No device is touched."""
    return _native.inspect_onnx(path)
