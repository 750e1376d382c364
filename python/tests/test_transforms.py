"""Compiling, gradients, layers and optimisers."""

import copy
import gc
import pickle
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import wootz
from reference import assert_same, normal
from wootz import Array, nn, optim


def test_a_norm_is_one_kernel_that_names_its_lines(device: wootz.Device) -> None:
    def norm(x: Array) -> Array:
        centred = x - x.mean(-1, keepdims=True)
        return centred * wootz.rsqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)

    x = wootz.asarray(normal(4, 32))
    assert_same(wootz.compile(norm)(x), np.asarray(norm(x)))
    (kernel,) = wootz.compile(norm).explain(x)
    assert Path(__file__).name in kernel.fused[0]


def test_numbers_are_traced_again_only_if_their_values_are_needed() -> None:
    traces = []

    @wootz.compile
    def scaled(x: Array, rate: float, count: int) -> Array:
        traces.append(None)
        return x[:count] * (1 - rate / 2)

    x = wootz.ones(3)
    assert scaled(x, 1.0, 2).tolist() == [0.5, 0.5]
    traces.clear()
    assert scaled(x, 4.0, 2).tolist() == [-1, -1] and not traces
    assert scaled(x, 4.0, 1).tolist() == [-1]


def test_a_compiled_function_has_the_effects_of_the_plain_one() -> None:
    total, state = wootz.zeros(2), {"last": wootz.zeros(2)}

    @wootz.compile
    def step(state: dict[str, Array], x: Array) -> Array:
        total[...] += x
        state["last"] = x * 2
        return total + 0

    results = [step(state, wootz.full(2, value)) for value in (1.0, 2.0)]
    assert [each.tolist() for each in (*results, state["last"])] == [[1, 1], [3, 3], [4, 4]]


def test_reading_a_traced_array_names_the_line() -> None:
    with pytest.raises(ValueError, match=r"test_transforms\.py:\d+"):
        wootz.compile(lambda x: x if x.sum() > 0 else -x)(wootz.ones(2))


@pytest.mark.parametrize("transform", [wootz.compile, wootz.grad])
def test_the_functions_own_exception_comes_through(transform: Any) -> None:
    with pytest.raises(ZeroDivisionError):
        transform(lambda x: x * (1 / 0))(wootz.ones(2))
    assert (wootz.ones(1) + 1).tolist() == [2]


def test_a_compiled_function_is_collected_with_its_owner() -> None:
    class Owner:
        def __init__(self) -> None:
            self.step = wootz.compile(lambda x: x + len(vars(self)))

    owner = Owner()
    owner.step(wootz.ones(1))
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None


def test_gradients_have_their_arguments_structure(device: wootz.Device) -> None:
    @dataclass
    class Pair:
        left: Array
        rest: dict[str, list[Array]]

    def loss(pair: Pair, scale: Array) -> Array:
        return (pair.left**2 * wootz.stop_gradient(pair.left) * scale).sum() + pair.rest["a"][0][1]

    x = wootz.asarray([1.0, 2.0])
    value, (pair, scale) = wootz.value_and_grad(loss, (0, 1))(Pair(x, {"a": [x + 1]}), wootz.asarray(3.0))
    assert (float(value), pair.left.tolist(), pair.rest["a"][0].tolist(), float(scale)) == (30, [6, 24], [0, 1], 9)


def test_gradients_nest_and_take_rules() -> None:
    assert float(wootz.grad(wootz.grad(lambda x: x**3))(2.0)) == 12
    straight = wootz.custom_vjp(wootz.round, lambda arguments, result, gradient: [gradient])
    gradient, rounded = wootz.grad(lambda x: (straight(x) * 3, straight(x)), has_aux=True)(wootz.asarray(0.75))
    assert (float(gradient), float(rounded)) == (3, 1)
    assert wootz.vjp(wootz.cumulative_sum, [wootz.ones(3)], wootz.ones(3))[1][0].tolist() == [3, 2, 1]


def test_gradients_agree_with_differences() -> None:
    def loss(x: Array) -> Array:
        picked = wootz.concat([x[::-1], x[[0, 0]]]) @ x.T
        return wootz.logsumexp(wootz.hypot(picked, 2.0) + wootz.sort(picked)) + wootz.std(wootz.roll(x, 1) * x)

    x, direction = (wootz.asarray(normal(3, 4, seed=seed), dtype="float64") for seed in (0, 1))
    difference = (loss(x + 1e-6 * direction) - loss(x - 1e-6 * direction)) / 2e-6
    assert float((wootz.grad(loss)(x) * direction).sum()) == pytest.approx(float(difference), rel=1e-6)


def test_layers_compute_their_formulas() -> None:
    host = normal(2, 4, 3, 6)
    x = wootz.asarray(host)

    def standardised(values: np.ndarray, axes: Any) -> np.ndarray:
        return (values - values.mean(axes, keepdims=True)) / np.sqrt(values.var(axes, keepdims=True) + 1e-5)

    assert_same(nn.LayerNorm(6)(x), standardised(host, -1))
    assert_same(nn.RMSNorm(6)(x), host / np.sqrt((host**2).mean(-1, keepdims=True) + 1e-5))
    assert_same(nn.GroupNorm(2, 4)(x), standardised(host.reshape(2, 2, -1), -1).reshape(host.shape))
    norm = nn.BatchNorm(4)
    assert_same([norm(x, training=True), norm.running_mean], [standardised(host, (0, 2, 3)), host.mean((0, 2, 3)) / 10])
    assert list(norm.parameters()) == ["weight", "bias"]
    table = nn.Embedding(5, 2)
    assert_same(table(wootz.asarray([[4, 0]])), np.asarray(table.weight)[[[4, 0]]])
    assert nn.Conv2d(4, 2, 3, padding=1, groups=2)(x).shape == (2, 2, 3, 6)
    assert set(nn.dropout(wootz.ones(64), 0.5, seed=1).tolist()) == {0, 2}
    assert_same(nn.rotary(wootz.asarray([[1.0, 0.0]]), wootz.asarray([1])), np.float32([[np.cos(1), np.sin(1)]]))


@pytest.mark.parametrize("method", [optim.AdamW, lambda model: optim.SGD(model, momentum=0.9)])
def test_a_model_learns_and_resumes(sharing: wootz.Device, method: Any, tmp_path: Path) -> None:
    def make() -> tuple[nn.Module, optim.Optimiser]:
        model = nn.Sequential(nn.Linear(2, 16), nn.relu, nn.Linear(16, 2))
        return model, method(model)

    x = wootz.asarray(normal(64, 2))
    labels = wootz.astype(x[:, 0] * x[:, 1] > 0, "int64")

    @wootz.compile
    def step(model: nn.Module, optimiser: optim.Optimiser, rate: float) -> Array:
        loss, gradients = wootz.value_and_grad(lambda model: nn.cross_entropy(model(x), labels))(model)
        optimiser.update(model, optim.clip_by_global_norm(gradients, 1.0)[0], rate)
        return loss

    state = make()
    losses = [float(step(*state, 0.05 - count / 4000)) for count in range(100)]
    assert losses[-1] < losses[0] / 3
    assert list(state[0].parameters()) == ["0.weight", "0.bias", "2.weight", "2.bias"]

    wootz.io.save_all(tmp_path / "state.safetensors", state)
    wootz.io.load_into(tmp_path / "state.safetensors", loaded := make())
    copies = [state, loaded, pickle.loads(pickle.dumps(state)), copy.deepcopy(state)]
    assert len({tuple(float(step(*each, 0.01)) for _ in range(2)) for each in copies}) == 1


def test_structures_that_cannot_be_walked_are_refused() -> None:
    cycle: list[Any] = []
    cycle.append(cycle)
    with pytest.raises(RecursionError):
        wootz.named_arrays(cycle)
    with pytest.raises(TypeError, match="cannot look inside"):
        wootz.compile(lambda x: x)({1})
    doubled = wootz.tree_map(wootz.add, {"a": wootz.ones(1)}, {"a": wootz.ones(1)})
    assert doubled["a"].tolist() == [2]


def test_a_profile_times_each_kernel_of_a_call() -> None:
    x = wootz.asarray(normal(4, 32))
    function = wootz.compile(lambda x: wootz.sort(x @ x.mT))
    y, profile = function.profile(x)
    assert_same(y, np.asarray(function(x)))
    assert [kernel.name for kernel, _ in profile] == ["matmul", "sort"]
    assert "sort f32[4, 4]" in str(profile) and '"traceEvents"' in profile.chrome_trace
