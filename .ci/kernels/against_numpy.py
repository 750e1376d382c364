"""Runs MLX's kernels and compares them with NumPy, and then sees that a reduction with no barriers is caught.

Usage: against_numpy.py BINARY MLX_METALLIB [DEVICE]
"""

import sys
import tempfile
from pathlib import Path

import elementwise  # noqa: F401
import numpy as np
import products  # noqa: F401
import rows
from launches import CASES, keep_only, run, run_all


def finds_races(binary: str, library: str) -> bool:
    cases = [make(np.random.default_rng(0)) for make in (rows.block_softmax, rows.rms, rows.layer_norm)]
    with tempfile.TemporaryDirectory() as scratch:
        slim = keep_only(binary, library, cases, Path(scratch))
        # The two names are equally long, so this needs no assembler.
        slim.write_bytes(slim.read_bytes().replace(b"air.wg.barrier", b"llvm.donothing"))
        problems = [run(binary, slim, "cpu", Path(scratch, case.kernel), case) for case in cases]
    for problem in problems:
        print(f"air: without barriers, {problem}")
    return all("which is a data race" in (problem or "") for problem in problems)


def main(binary: str, library: str, device: str = "cpu") -> int:
    cases = [make(np.random.default_rng(seed)) for seed, make in enumerate(CASES)]
    return run_all(binary, library, device, cases, "NumPy") or int(not finds_races(binary, library))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
