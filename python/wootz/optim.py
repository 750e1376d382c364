"""Optimisers, which update a model's parameters in place.

An optimiser is made for one model, and keeps its state in at least `float32`, under the parameters' paths. It is itself
a structure of arrays, so it is saved and loaded as the model is. The learning rate is given at each update.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

from . import _native
from ._creation import zeros
from ._native import Array
from ._tree import NativeModule, Tree, parameters

__all__ = ["SGD", "AdamW", "Optimiser", "clip_by_global_norm"]

WeightDecay: TypeAlias = float | Callable[[str, Array], float]


def _remake(method: str, forms: dict[str, Any], *settings: Any) -> _native.Optimiser:
    model = {path: zeros(shape, dtype=dtype, device=device) for path, (shape, dtype, device) in forms.items()}
    return getattr(_native.Optimiser, method)(model, *settings)


class Optimiser(NativeModule):
    """What the optimisers share."""

    def __init__(self, method: str, model: Any, weight_decay: WeightDecay, *settings: Any) -> None:
        arrays = parameters(model)
        decays = {path: weight_decay(path, x) if callable(weight_decay) else weight_decay for path, x in arrays.items()}
        forms = {path: (x.shape, x.dtype, x.device) for path, x in arrays.items()}
        remake = functools.partial(_remake, method, forms, decays, *settings)
        super().__init__(getattr(_native.Optimiser, method)(model, decays, *settings), remake)

    def update(self, model: Any, gradients: Any, rate: float | Array) -> None:
        """Queues one step. `gradients` has the structure of `model`, as `wootz.grad` gives it."""
        self._.update(model, gradients, rate)


class SGD(Optimiser):
    """Gradient descent with momentum, as PyTorch has it. `weight_decay` may be a function of a path and its array."""

    def __init__(
        self, model: Any, *, momentum: float = 0.0, nesterov: bool = False, weight_decay: WeightDecay = 0.0
    ) -> None:
        super().__init__("sgd", model, weight_decay, momentum, nesterov)


class AdamW(Optimiser):
    """Adam with decoupled weight decay, as PyTorch has it. `weight_decay` may be a function of a path and its array."""

    def __init__(
        self,
        model: Any,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: WeightDecay = 0.01,
    ) -> None:
        super().__init__("adamw", model, weight_decay, tuple(betas), eps)


def clip_by_global_norm(gradients: Tree, limit: float, /) -> tuple[Tree, Array]:
    """The gradients, all scaled by one factor so that together their norm is at most `limit`, and the norm they had."""
    return _native.clip_by_global_norm(gradients, limit)
