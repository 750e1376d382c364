"""`wootz.onnx`. The operators have tests of their own, in Rust and in `.ci/onnx`."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import wootz
from reference import assert_same

parser = pytest.importorskip("onnx.parser")

TEXT = """<ir_version: 9, opset_import: ["": 18]>
    layer (float[batch, 2] x) => (float[batch, 2] y) <float[2, 2] w = {1, 2, 3, -4}> {
        product = MatMul(x, w)
        y = Relu(product)
    }"""
LAYER = parser.parse_model(TEXT).SerializeToString()


def test_a_model_runs_by_position_and_by_name(device: wootz.Device) -> None:
    model, x = wootz.onnx.load(LAYER), np.float32([[1, 1], [2, 0]])
    assert_same([*model(x), model.run({"x": wootz.asarray(x)})["y"]], [np.float32([[4, 0], [2, 4]])] * 2)
    assert model.summary.inputs == [wootz.onnx.Port("x", wootz.float32, ("batch", 2))]
    assert model.explain(x)[0].name == "matmul"
    with pytest.raises(ValueError, match="the inputs are x"):
        model.run({"z": x})


def test_a_model_is_trained_and_pickled() -> None:
    model, x = wootz.onnx.load(LAYER), wootz.ones((1, 2))
    optimiser = wootz.optim.SGD(model)
    wootz.compile(lambda: optimiser.update(model, wootz.grad(lambda model: model(x)[0].sum())(model), 0.5))()
    assert model(x)[0].tolist() == pickle.loads(pickle.dumps(model))(x)[0].tolist() == [[3, 0]]


def test_what_is_unsupported_is_named(tmp_path: Path) -> None:
    path = tmp_path / "model.onnx"
    path.write_bytes(parser.parse_model(TEXT.replace("Relu", "Det")).SerializeToString())
    summary = wootz.onnx.inspect(path)
    assert summary.operators == {"Det": 1, "MatMul": 1} and "Det" in summary.unsupported[0]
    with pytest.raises(NotImplementedError, match="Det"):
        wootz.onnx.load(path)
    with pytest.raises(ValueError):
        wootz.onnx.load(LAYER[:-9])
