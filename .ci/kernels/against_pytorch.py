"""Runs PyTorch's Metal kernels, and compares them with PyTorch's own results on the CPU.

Usage: against_pytorch.py BINARY LIBTORCH_CPU_DYLIB:metal_basic [DEVICE [STEP]], where STEP takes every STEP-th case.
"""

import sys
import warnings

import numpy as np
from launches import all_race, run_all
from pytorch import cooperative, functions, indexing


def main(binary: str, library: str, device: str = "cpu", step: str = "1") -> int:
    warnings.filterwarnings("ignore", ".* is in beta")
    rng = np.random.default_rng(0)
    cases = [case for family in (functions, indexing, cooperative) for case in family.cases(rng)]
    status = run_all(binary, library, device, cases[:: int(step)], "PyTorch")
    return status or all_race(binary, library, [cooperative.racing(rng)], barriers=True)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
