"""The Array API's functions, against NumPy's of the same names."""

import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import wootz
from reference import assert_same, normal

FLOATS = np.array([-np.inf, -1e30, -7.5, -2, -1, -0.5, -0.0, 0, 1e-6, 0.5, 1, 2.5, 3, 90, np.inf, np.nan], np.float32)
INTEGERS = np.array([-100, -7, -2, -1, 0, 1, 2, 3, 7, 100], np.int32)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize(
    "name",
    """abs acos acosh asin asinh atan atanh ceil cos cosh exp exp2 expm1 floor isfinite isinf isnan log log10 log1p log2
    logical_not negative positive reciprocal round sign sin sinh sqrt square tan tanh trunc""".split(),  # noqa: SIM905
)
def test_unary_functions(name: str) -> None:
    assert_same(getattr(wootz, name)(wootz.asarray(FLOATS)), getattr(np, name)(FLOATS))


COMMON = "add subtract multiply floor_divide remainder maximum minimum equal not_equal less less_equal greater "
COMMON += "greater_equal logical_and logical_or logical_xor"


@pytest.mark.parametrize(
    ("name", "values"),
    [(name, FLOATS) for name in f"{COMMON} divide pow atan2 hypot logaddexp".split()]
    + [(name, INTEGERS) for name in f"{COMMON} bitwise_and bitwise_or bitwise_xor".split()],
)
def test_binary_functions(name: str, values: np.ndarray) -> None:
    x = wootz.asarray(values)
    assert_same(getattr(wootz, name)(x[:, None], x), getattr(np, name)(values[:, None], values))


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]
)
def test_operators_take_numbers_on_either_side_and_work_in_place(name: str) -> None:
    host, apply, update = np.int32([1, 2, 5]), getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    x = wootz.asarray(host)
    assert_same([apply(x, 3), apply(3, x), apply(host, x)], [apply(host, 3), apply(3, host), apply(host, host)])
    view = x[:]
    assert update(x, 2) is x
    assert_same(view, apply(host, 2))


def test_a_repeated_call_depends_on_everything_that_the_first_did(device: wootz.Device) -> None:
    """Each call is like an earlier one, whose plan is kept, but for a layout, an alias, a type or a number."""
    first, second = normal(4, 4), normal(4, 4, seed=1)

    def calls(xp: Any, x: Any, y: Any) -> list[Any]:
        results = [x - x, x - y, y - x, x - x.T, x[:2] - x[2:], x[:2] - y[2:], x[1:3] - y[2:], x @ x, x @ y, x.T @ y]
        results += [x - 2, 2 - x, x - 3, x + 3, xp.sum(x, axis=0), xp.sum(x, axis=1), xp.max(x, axis=1)]
        results += [1 / (x * 0.0) > 0, 1 / (x * -0.0) > 0, xp.astype(x, xp.int32) - 3, (x > 0) + True, (x > 0) + 1]
        for source in y[:3], x[:3], x[1:], y[1:]:
            x[1:] -= source
        return [*results, x.copy()]

    x, y = wootz.asarray(first), wootz.asarray(second)
    for _ in range(2):
        assert_same(calls(wootz, x, y), calls(np, first, second))


def test_promotion_follows_the_standard() -> None:
    for first, second in itertools.product(["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"], repeat=2):
        assert wootz.result_type(first, second).name == np.result_type(first, second).name
    small = wootz.asarray([1, 2], dtype="int8")
    assert (small / 2).tolist() == [0.5, 1.0]
    assert [(small + 1).dtype, (small * 0.5).dtype, small.sum().dtype] == [wootz.int8, wootz.float32, wootz.int64]
    assert wootz.can_cast(wootz.int8, wootz.int32) and not wootz.can_cast(wootz.float64, wootz.float32)


CASES: dict[str, Callable[[Any, Any], Any]] = {
    "sum": lambda xp, x: (xp.sum(x), xp.sum(x, axis=(0, -1), keepdims=True), xp.sum(x, axis=()), x.sum(1)),
    "sum of integers": lambda xp, x: (xp.sum(xp.astype(x * 40, xp.int8), axis=1), xp.sum(x > 0)),
    "prod": lambda xp, x: xp.prod(x, axis=1),
    "extremes": lambda xp, x: (xp.max(x, axis=0), xp.min(x), xp.argmax(x, axis=1), xp.argmin(x)),
    "moments": lambda xp, x: (xp.mean(x, axis=2), xp.var(x, axis=1, correction=1), xp.std(x)),
    "truth": lambda xp, x: (xp.any(x > 1, axis=0), xp.all(x > -1, axis=-1), xp.count_nonzero(x > 0, axis=1)),
    "scans": lambda xp, x: (xp.cumulative_sum(x, axis=1, include_initial=True), xp.cumulative_prod(x[0, 0])),
    "diff": lambda xp, x: xp.diff(x, axis=1, n=2),
    "sorts": lambda xp, x: (xp.sort(x, axis=1), xp.argsort(xp.floor(x), axis=0, stable=True)),
    "products": lambda xp, x: (x @ x.mT, x @ x[0, 0], x[0, :, 0] @ x, xp.vecdot(x, x), xp.tensordot(x, x[0], axes=2)),
    "integer products": lambda xp, x: xp.astype(x * 9, xp.int32) @ xp.astype(x[0].mT * 9, xp.int32),
    "take": lambda xp, x: xp.take(x, xp.asarray([3, -1, 0]), axis=1),
    "take_along_axis": lambda xp, x: xp.take_along_axis(x, xp.argsort(x, axis=1)[:, :2], axis=1),
    "where": lambda xp, x: (xp.where(x > 0, x, 0.0), xp.clip(x, -0.5, 0.5), xp.nonzero(x > 1)),
    "views": lambda xp, x: (xp.reshape(x.mT, (-1, 6)), xp.permute_dims(x, (2, 0, 1)), xp.moveaxis(x, 0, -1)),
    "axes": lambda xp, x: (xp.expand_dims(x, axis=-2), xp.squeeze(x[:1], axis=0), xp.broadcast_to(x[:1], (2, 4, 5))),
    "joins": lambda xp, x: (xp.concat([x, x[:, :2]], axis=1), xp.stack([x, -x], axis=-1), xp.unstack(x, axis=1)),
    "moves": lambda xp, x: (xp.flip(x, axis=1), xp.roll(x, 7), xp.roll(x, (1, -2), axis=(0, 2))),
    "repeats": lambda xp, x: (xp.repeat(x, 2, axis=1), xp.repeat(x, xp.asarray([2, 0, 1]), axis=0), xp.tile(x, (2, 3))),
    "triangles": lambda xp, x: (xp.tril(x), xp.triu(x, k=1), xp.eye(3, 4, k=1, dtype=xp.float32)),
    "ranges": lambda xp, x: (
        xp.arange(9, 1, -3),
        xp.linspace(0, 1, 7, dtype=xp.float32),
        xp.meshgrid(x[0, 0], x[1, 1]),
    ),
    "fills": lambda xp, x: (xp.full((2, 3), 7), xp.ones_like(x), xp.zeros((0, 2), dtype=xp.bool), xp.full(2, True)),
}


@pytest.mark.parametrize("name", CASES)
def test_functions(device: wootz.Device, name: str) -> None:
    host = normal(3, 4, 5)
    assert_same(CASES[name](wootz, wootz.asarray(host)), CASES[name](np, host))


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"where", "repeats"}))
def test_compiled_functions_give_the_same(name: str) -> None:
    host = normal(3, 4, 5)
    assert_same(wootz.compile(lambda x: CASES[name](wootz, x))(wootz.asarray(host)), CASES[name](np, host))


S, MASK = np.s_, normal(3, 4, 5) > 0
KEYS = [
    *(1, -1, (), ..., None, S[1, 2, 3], S[..., 1], S[:, None, 1:3], S[::2, ::-1], S[3:1], S[-9:9, 3:0:-2], S[-9::-1]),
    *([2, 0], S[:, [1, -1]], S[[0, 1], :, [2, 3]], S[1, :, [2, 3]], S[::-1, [[0], [1]], [2, 3]], S[..., None, [1]], []),
    *(MASK, MASK[:, :, 0], S[:, MASK[0]], np.int64(1), S[:, : 2**70], S[:: 2**62], S[:: -(2**62)]),
]


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_indexing(key: Any) -> None:
    host = normal(3, 4, 5)
    x = wootz.asarray(host)
    assert_same(x[key], host[key])
    for value in 2.5, normal(*host[key].shape, seed=1):
        x[key], host[key] = value, value
        assert_same(x, host)


def test_an_assignment_reads_before_it_writes() -> None:
    x = wootz.arange(6)
    x[1:] = x[:-1]
    x[::-1] += x
    x[:3] += x[2:5]
    assert x.tolist() == [7, 6, 6, 3, 3, 4]


@pytest.mark.parametrize("key", [3, -4, (0, 0), (..., ...), 1.5, "a", np.ones(2, bool), 2**70])
def test_a_bad_index_raises(key: Any) -> None:
    with pytest.raises(IndexError):
        wootz.arange(3)[key]


@pytest.mark.parametrize("name", "bool int8 uint16 int32 uint64 float16 bfloat16 float32 float64 complex64".split())  # noqa: SIM905
def test_each_type_goes_through_numpy(name: str) -> None:
    x = wootz.asarray([[1, 0], [1, 1]], dtype=name)
    host = np.asarray(x.mT)
    assert host.dtype.name == name and host.tolist() == [[1, 1], [0, 1]]
    assert wootz.asarray(host).dtype is x.dtype is getattr(wootz, name)


def test_numpys_reductions_take_our_arrays() -> None:
    x = wootz.asarray([1.0, 3.0])
    assert [float(each) for each in (np.sum(x), np.mean(x), np.max(x), np.var(x, ddof=1), np.all(x))] == [4, 2, 3, 2, 1]


def test_asarray_copies_host_data_unless_told_not_to() -> None:
    host = np.arange(4.0)
    copied, shared = wootz.asarray(host), wootz.asarray(host, copy=False)
    host[0] = 9
    assert (copied.tolist(), shared.tolist()) == ([0, 1, 2, 3], [9, 1, 2, 3])
    assert wootz.asarray(host.astype(">f8")[::-1]).tolist() == [3, 2, 1, 9]
    assert [wootz.asarray(each).dtype.name for each in (1.0, [1], True, 1j)] == [
        "float32",
        "int64",
        "bool",
        "complex64",
    ]
    with pytest.raises(ValueError):
        wootz.asarray([1.0], copy=False)
