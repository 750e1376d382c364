"""Users' kernels, and the Metal tools."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import wootz
from wootz import kernel, metal

ROW_SUMS = Path(__file__).parents[2] / "crates/wootz/examples/metal_kernel/row_sums.metallib"


def test_a_cuda_kernel(cuda: wootz.Device) -> None:
    source = 'extern "C" __global__ void scale(float* x, float by) { x[threadIdx.x] *= by; }'
    x = wootz.arange(4.0)
    kernel.CudaKernel(source, "scale").launch([kernel.read_write(x), np.float32(2)], blocks=1, threads=4)
    assert (x + 1).tolist() == [1, 3, 5, 7]
    with pytest.raises(RuntimeError, match="undefined"):
        kernel.CudaKernel(source.replace("by;", "what;"), "scale")


def test_a_wgsl_kernel(wgpu: wootz.Device) -> None:
    source = """
        @group(0) @binding(0) var<storage, read_write> x: array<f32>;
        @group(0) @binding(1) var<uniform> by: f32;
        @compute @workgroup_size(4) fn scale(@builtin(local_invocation_index) i: u32) { x[i] *= by; }"""
    x, scale = wootz.arange(4.0), kernel.WgslKernel(source, "scale")
    scale.launch([kernel.read_write(x), np.float32(2)], workgroups=1)
    assert (x + 1).tolist() == [1, 3, 5, 7]
    with pytest.raises(TypeError, match="read_write"):
        scale.launch([x, 2.0], workgroups=1)


def test_reflection() -> None:
    signature = metal.Library(ROW_SUMS).reflect("row_sums")
    buffers = [(each.name, each.index, each.type_name) for each in signature.arguments if each.attribute == "buffer"]
    assert buffers == [("x", 0, "float"), ("sums", 1, "float"), ("width", 2, "uint")]
    assert [each.name for each in signature.constants] == ["squared"]


def test_editing(tmp_path: Path) -> None:
    library = metal.Library(ROW_SUMS)
    assert pickle.loads(pickle.dumps(library)).to_bytes() == ROW_SUMS.read_bytes()
    library.remove("row_*")
    assert len(library) == 0
    library.add_from(metal.Library(ROW_SUMS))
    library.strip(sources=True, debug_info=True)
    library.save(tmp_path / "edited.metallib")
    assert metal.Library(tmp_path / "edited.metallib").kernel_names == ["row_sums"]
    with pytest.raises(KeyError):
        library.keep("absent")
    with pytest.raises(ValueError):
        metal.Library(ROW_SUMS.read_bytes()[:100])


def test_a_metal_kernel_runs_on_numpy_arrays_and_its_mistakes_are_caught() -> None:
    row_sums = metal.Library(ROW_SUMS).kernel("row_sums", {"squared": True})
    x, sums = np.arange(300, dtype=np.float32).reshape(3, 100), np.zeros(3, np.float32)
    row_sums.run({"x": x, "sums": sums, "width": 100}, grid=96, group=32)
    np.testing.assert_allclose(sums, (x**2).sum(1))
    with pytest.raises(RuntimeError, match=r"thread \(\d+, 0, 0\)"):
        row_sums.run({"x": x, "sums": sums, "width": 101}, grid=96, group=32)
    row_sums.run({"x": x, "sums": sums, 2: np.uint32(1)}, grid=96, group=32)
    assert sums.tolist() == [0, 1, 4]
    with pytest.raises(ValueError, match="float"):
        row_sums.run({"x": x.astype(np.float64), "sums": sums, "width": 100}, grid=96, group=32)


def test_a_metal_kernel_runs_on_cuda(cuda: wootz.Device) -> None:
    row_sums, sums = metal.Library(ROW_SUMS).kernel("row_sums", {"squared": False}), wootz.zeros(2)
    row_sums.run({"x": wootz.ones((2, 50)), "sums": sums, "width": 50}, grid=64, group=32, device=cuda)
    assert sums.tolist() == [50, 50]
