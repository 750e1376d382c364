"""Runs MLX's kernels and compares them with NumPy, and then sees that a reduction with no barriers is caught.

Usage: against_numpy.py BINARY MLX_METALLIB [DEVICE]
"""

import sys

import elementwise  # noqa: F401
import numpy as np
import products  # noqa: F401
import rows
from launches import CASES, all_race, run_all


def main(binary: str, library: str, device: str = "cpu") -> int:
    cases = [make(np.random.default_rng(seed)) for seed, make in enumerate(CASES)]
    reductions = [make(np.random.default_rng(0)) for make in (rows.block_softmax, rows.rms, rows.layer_norm)]
    return run_all(binary, library, device, cases, "NumPy") or all_race(binary, library, reductions, barriers=False)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
