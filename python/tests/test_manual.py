"""Runs the examples in the manual."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {
    f"{page.name}-{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M), 1)
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, request: pytest.FixtureRequest) -> None:
    code = EXAMPLES[name]
    for module in set(re.findall(r"\b(?:import (torch|onnx)\b)", code)):
        pytest.importorskip(module)
    if "CudaKernel" in code:
        request.getfixturevalue("cuda")
    shutil.copy(ROOT / "crates/wootz/examples/metal_kernel/row_sums.metallib", tmp_path)
    monkeypatch.chdir(tmp_path)
    exec(compile(code, name, "exec"), {"__name__": "__main__"})
