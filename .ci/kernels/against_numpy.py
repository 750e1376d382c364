"""Runs MLX's kernels and compares them with NumPy.

Usage: against_numpy.py BINARY MLX_METALLIB [DEVICE [SLIM_COPY]]
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import elementwise  # noqa: F401
import numpy as np
import products  # noqa: F401
import rows  # noqa: F401
from launches import CASES, run


def main(binary: str, library: str, device: str = "cpu", slim_copy: str | None = None) -> int:
    cases = [make(np.random.default_rng(seed)) for seed, make in enumerate(CASES)]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(min(os.cpu_count() or 1, 6)) as pool:
        # Each launch reads its library afresh, so it gets one with only these kernels.
        slim = Path(slim_copy or f"{scratch}/slim.metallib")
        keep = [word for case in cases for word in ("--keep", case.kernel)]
        subprocess.run([binary, "lib", "edit", library, "-o", slim, *keep], check=True)
        jobs = [pool.submit(run, binary, slim, device, Path(scratch, str(n)), case) for n, case in enumerate(cases)]
        failures = [(case.kernel, problem) for case, job in zip(cases, jobs, strict=True) if (problem := job.result())]
    for kernel, problem in failures:
        print(f"FAILED {kernel}: {problem}")
    kernels = len({case.kernel for case in cases})
    print(f"air: {len(cases) - len(failures)} of {len(cases)} launches of {kernels} kernels match NumPy on {device}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
