"""The operations that the standard does not have."""

import numpy as np
import pytest
import wootz
from numpy.lib.stride_tricks import sliding_window_view
from reference import assert_same, normal


def softmax(x: np.ndarray, axis: int = -1) -> np.ndarray:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def test_softmax(device: wootz.Device) -> None:
    host = normal(3, 7)
    x = wootz.asarray(host)
    assert_same([wootz.softmax(x), wootz.log_softmax(x, 0)], [softmax(host), np.log(softmax(host, 0))])
    assert_same(wootz.logsumexp(x + 100, axis=1), np.log(np.exp(host).sum(1)) + 100)


def test_top_k_and_scans(device: wootz.Device) -> None:
    x = wootz.asarray([[3, 9, 1, 9]], dtype="int32")
    assert [each.tolist() for each in wootz.top_k(x, 3)] == [[[9, 9, 3]], [[1, 3, 0]]]
    assert wootz.top_k(x, 1, largest=False)[1].tolist() == [[2]]
    assert wootz.argsort(x, descending=True).tolist() == [[1, 3, 0, 2]]
    assert wootz.scan(x, "sum", axis=1, reverse=True, exclusive=True).tolist() == [[19, 10, 9, 0]]
    assert wootz.scan(x[0], "min").tolist() == [3, 3, 1, 1]


def test_convolution_is_a_cross_correlation(device: wootz.Device) -> None:
    x, w, bias = normal(2, 3, 6, 7), normal(4, 3, 3, 2, seed=1), normal(4, seed=2)
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)]), (3, 2), (2, 3))[:, :, ::2]
    expected = np.einsum("ncyxij,ocij->noyx", windows, w) + bias[:, None, None]
    assert_same(wootz.conv2d(*map(wootz.asarray, (x, w, bias)), stride=(2, 1), padding=(1, 0)), expected)


def test_the_transposed_convolution_is_the_adjoint() -> None:
    x, w, y = (wootz.asarray(normal(*shape)) for shape in [(1, 2, 6, 6), (3, 2, 3, 3), (1, 3, 2, 2)])
    back = wootz.conv_transpose2d(y, w, x.shape, stride=2)
    assert float((wootz.conv2d(x, w, stride=2) * y).sum()) == pytest.approx(float((x * back).sum()), rel=1e-5)


def test_pools(device: wootz.Device) -> None:
    host = normal(2, 3, 4, 6)
    x, blocks = wootz.asarray(host), host.reshape(2, 3, 2, 2, 3, 2)
    assert_same([wootz.max_pool2d(x, 2), wootz.avg_pool2d(x, 2)], [blocks.max((3, 5)), blocks.mean((3, 5))])
    assert_same(wootz.avg_pool2d(x, 2, padding=1, count_include_pad=False)[..., 0, 0], host[..., 0, 0])


def test_packed_sequences(device: wootz.Device) -> None:
    ids = wootz.asarray([4, 4, 0, 7, 0], dtype="int32")
    bounds = wootz.sequence_bounds(ids)
    assert bounds.tolist() == [[0, 0, 5, 3, 5], [2, 2, -1, 4, -1]]
    assert wootz.segment_softmax(wootz.zeros((5, 5)), bounds)[:3, :2].tolist() == [[0.5, 0.5], [0.5, 0.5], [0, 0]]
    assert wootz.segment_ids(wootz.cumulative_lengths(ids, 2), 4).tolist() == [1, 1, 2, 0]


def test_attention(device: wootz.Device) -> None:
    q, k, v, bias = normal(4, 6, 8), normal(2, 6, 8, seed=1), normal(2, 6, 8, seed=2), normal(6, 6, seed=3)
    ids, at = np.int32([1, 1, 1, 1, 2, 2]), np.arange(6)
    sees = (ids[:, None] == ids) & (at <= at[:, None]) & (at > at[:, None] - 3)
    expected = softmax(np.where(sees, 0.25 * q @ k.repeat(2, 0).mT + bias, -np.inf)) @ v.repeat(2, 0)
    options = {"bounds": wootz.sequence_bounds(wootz.asarray(ids)), "bias": wootz.asarray(bias)}
    assert_same(wootz.attention(*map(wootz.asarray, (q, k, v)), causal=True, window=3, scale=0.25, **options), expected)


def test_put_along_axis_and_pad() -> None:
    x = wootz.zeros((2, 3))
    wootz.put_along_axis(x, wootz.asarray([[0, 0], [2, 1]]), 1.5, add=True)
    assert wootz.pad(x, [(1, 0)], value=-1).tolist() == [[-1, 3, 0, 0], [-1, 0, 1.5, 1.5]]


def test_random_numbers_depend_only_on_the_seed(device: wootz.Device) -> None:
    drawn = np.asarray(wootz.random.uniform(4096, seed=1))
    assert_same(wootz.random.uniform(4096, seed=wootz.asarray(1, device="cpu")), drawn, tolerance=0)
    assert abs(drawn.mean() - 0.5) < 0.02 and abs(float(wootz.random.normal(4096, seed=2).std()) - 1) < 0.05


def test_supports_runs_nothing(device: wootz.Device) -> None:
    x = wootz.ones((2, 3))
    launches = device.counters()["launches"]
    assert wootz.supports(wootz.softmax, x, axis=0)
    assert not wootz.supports(wootz.matmul, x, x)
    assert wootz.supports(wootz.astype, x, wootz.float64) == (device.kind != "wgpu")
    assert device.counters()["launches"] == launches


def test_bad_data_spoils_only_what_follows_from_it(device: wootz.Device) -> None:
    x = wootz.arange(3.0)
    spoiled = wootz.take(x, wootz.asarray([5])) + 1
    for read in spoiled.wait, spoiled.tolist, lambda: np.asarray(spoiled):
        with pytest.raises(wootz.DataError):
            read()
    assert x.tolist() == [0, 1, 2]
