"""In quantized and float16 networks, ONNX Runtime runs a Resize's neighbours as it did."""

import collections

import numpy as np
import onnx
import onnxruntime
import pytest
from fusion_support import noise
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from rewrite_support import ours, parse, run_plain

import ortops

FEEDS = {"x": noise(1, 32, 10, 12)}
RESIZES = {
    "linear": 'r = Resize <mode = "linear"> (a, , s)',
    "nearest": 'r = Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"> (a, , s)',
}
NETWORKS = {
    "head": "a = Conv <pads = [1, 1, 1, 1]> (x, w)  @  y = Neg (r)",
    "decoder": "c = Conv (x, w)  a = Relu (c)  @  y = Conv (r, w)",
    "pyramid": """c = Conv <pads = [1, 1, 1, 1]> (x, w)  a = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (c, w)  @
        t = Add (r, c)  y = Conv (t, w)""",
}
FORMS = {
    "uint8": {"activation_type": quantization.QuantType.QUInt8},
    "int8": {"activation_type": quantization.QuantType.QInt8},
    "operators": {"activation_type": quantization.QuantType.QUInt8, "quant_format": quantization.QuantFormat.QOperator},
}


def network(name, mode, opset=17):
    body = NETWORKS[name].replace("@", RESIZES[mode])
    model = parse(
        f"g (float[1, 32, h, w] x) => (float[1, 32, ?, ?] y) <float[4] s = {{1, 1, 2, 2}}> {{ {body} }}", opset
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(noise(32, 32, 3, 3, scale=0.1), "w"))
    return model


def loaded(model, folder):
    """Returns the result, and how many nodes of each kind ran."""
    options = ortops.session_options()
    options.optimized_model_filepath, options.log_severity_level = str(folder / "loaded.onnx"), 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    nodes = onnx.load(folder / "loaded.onnx").graph.node
    return session.run(None, FEEDS)[0], collections.Counter(node.op_type for node in nodes)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = [FEEDS]

    def get_next(self):
        return self.batches.pop() if self.batches else None


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("mode", RESIZES)
@pytest.mark.parametrize("name", NETWORKS)
def test_quantized(name, mode, form, tmp_path):
    source, result = tmp_path / "in.onnx", tmp_path / "out.onnx"
    onnx.save(network(name, mode), source)
    quantization.quantize_static(source, result, Calibration(), reduce_range=True, **FORMS[form])
    model = onnx.load(result)
    optimized = ortops.optimize(model)
    assert ours(optimized) == ["Resize"]
    (expected, before), (actual, after) = loaded(model, tmp_path), loaded(optimized, tmp_path)
    assert before["QLinearConv"] or (name, form) == ("pyramid", "int8")
    assert [after[kind] for kind in ("QLinearConv", "QLinearAdd")] == [before[x] for x in ("QLinearConv", "QLinearAdd")]
    assert all(after[kind] <= before[kind] for kind in ("Transpose", "QuantizeLinear", "DequantizeLinear"))
    # Stock's own channels-last Resize of integers rounds otherwise than its planar one.
    level = np.diff(np.unique(expected)).min()
    assert np.abs(actual - expected).max() < 2.5 * level and abs(np.mean(actual - expected)) < 0.1 * level
    np.testing.assert_array_equal(run_plain(ortops.restore(optimized), FEEDS)[0], run_plain(model, FEEDS)[0])


@pytest.mark.parametrize(
    ("name", "opset", "is_taken"), [("head", 17, True), ("decoder", 17, False), ("decoder", 18, True)]
)
def test_float16_is_not_rounded_where_stock_keeps_float32(name, opset, is_taken, tmp_path):
    model = convert_float_to_float16(network(name, "linear", opset), keep_io_types=True)
    optimized = ortops.optimize(model)
    assert ours(optimized) == ["Resize"] * is_taken
    actual, after = loaded(optimized, tmp_path)
    np.testing.assert_allclose(actual, run_plain(model, FEEDS)[0], atol=1e-5)
    assert after["Cast"] <= loaded(model, tmp_path)[1]["Cast"]
