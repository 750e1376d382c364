"""Runs the `onnx` package's operator tests that have plain numeric tensors through `wootz model run`.

Each must give the expected outputs, or be declined with exit status 3.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from safetensors.numpy import load_file, save_file

PLAIN = {
    getattr(TensorProto, name)
    for name in ["BOOL", "FLOAT16", "BFLOAT16", "FLOAT", "DOUBLE"]
    + [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
}

# The expected halves were rounded after every step, and ours only at the end.
LEAST_RTOL = {np.dtype(np.float16): 2**-9, np.dtype(ml_dtypes.bfloat16): 2**-6}


def write_cases(root: Path) -> None:
    """Gives each case a folder. The package computes them afresh, which takes longer than running them."""
    warnings.simplefilter("ignore")  # They overflow and divide by zero on purpose.
    for case in load_model_tests(kind="node"):
        assert case.model and case.data_sets
        graph, folder = case.model.graph, root / case.name
        if any(port.type.tensor_type.elem_type not in PLAIN for port in [*graph.input, *graph.output]):
            continue
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(case.model, folder / "model.onnx")
        for kind, ports, values in zip(["in", "out"], [graph.input, graph.output], case.data_sets[0], strict=True):
            arrays = [
                numpy_helper.to_array(v) if isinstance(v, TensorProto) else np.array(v, order="C") for v in values
            ]
            save_file(
                {port.name: array for port, array in zip(ports, arrays, strict=True)}, folder / f"{kind}.safetensors"
            )
        about = {"inputs": [port.name for port in graph.input], "rtol": case.rtol, "atol": case.atol}
        (folder / "case.json").write_text(json.dumps(about))
    (root / "complete").touch()


def compare(folder: Path, outputs: Path) -> None:
    about = json.loads((folder / "case.json").read_text())
    found, expected = load_file(outputs), load_file(folder / "out.safetensors")
    assert found.keys() == expected.keys(), f"the outputs are {list(found)}"
    for name, want in expected.items():
        got = found[name]
        assert (got.dtype, got.shape) == (want.dtype, want.shape), f"{name} is {got.dtype}{got.shape}"
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want, name)
        else:
            rtol = max(about["rtol"], LEAST_RTOL.get(want.dtype, 0))
            np.testing.assert_allclose(got.astype(float), want.astype(float), rtol, about["atol"], err_msg=name)


def run(wootz: str, device: str, folder: Path) -> tuple[str, str]:
    """The verdict on one case, and its reason."""
    with tempfile.TemporaryDirectory() as scratch:
        outputs = Path(scratch, "out.safetensors")
        command = [wootz, "model", "run", str(folder / "model.onnx"), "--device", device, "-o", str(outputs)]
        for name in json.loads((folder / "case.json").read_text())["inputs"]:
            command += ["--input", f"{name}={folder / 'in.safetensors'}:{name}"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        if done.returncode:
            return "declined" if done.returncode == 3 else "FAILED", done.stderr.strip()
        try:
            compare(folder, outputs)
        except AssertionError as error:
            return "FAILED", str(error)
    return "passed", ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wootz")
    parser.add_argument("--cases", type=Path, required=True, help="where the cases are kept")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--every", type=int, default=1, help="run one case in this many")
    parser.add_argument("--least", type=int, default=1, help="how many must pass")
    parser.add_argument("--declined", action="store_true", help="list those that are declined, with the reasons")
    args = parser.parse_args()

    if not (args.cases / "complete").exists():
        write_cases(args.cases)
    folders = sorted(path for path in args.cases.glob("test_*") if re.search(args.only, path.name))[:: args.every]
    counts: Counter[str] = Counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = pool.map(lambda folder: run(args.wootz, args.device, folder), folders)
        for folder, (verdict, reason) in zip(folders, verdicts, strict=True):
            counts[verdict] += 1
            if verdict == "FAILED" or verdict == "declined" and args.declined:
                print(f"{verdict} {folder.name}: {reason}", flush=True)
    print(f"on {args.device}: {counts['passed']} passed, {counts['declined']} declined, {counts['FAILED']} failed")
    sys.exit(counts["FAILED"] > 0 or counts["passed"] < args.least)


if __name__ == "__main__":
    main()
