"""Inputs, and comparison with NumPy."""

from typing import Any

import numpy as np
import wootz


def normal(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def assert_same(found: Any, expected: Any, tolerance: float = 1e-5) -> None:
    """Compares shapes, types and values, through tuples and lists."""
    if isinstance(expected, tuple | list):
        for each, other in zip(found, expected, strict=True):
            assert_same(each, other, tolerance)
        return
    assert isinstance(found, wootz.Array)
    expected = np.asarray(expected)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(np.asarray(found), expected, strict=True)
    else:
        np.testing.assert_allclose(np.asarray(found), expected, rtol=tolerance, atol=tolerance, strict=True)
