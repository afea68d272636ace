"""Other tools before and after `optimize`, in the orders that docs/other-tools.md gives."""

import numpy as np
import onnx
import onnxruntime
import onnxsim
import onnxslim
import pytest
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from op_runner import make_session, run_python
from rewrite_support import assert_equal_outputs, ours, parse, random_feeds, run_ours, run_stock

import ortops

# In float16, 1.3 rounds down far enough to turn a length of 10 * 1.3 into 12, and 1.1 to move the samples.
NETWORK = """g (float[n, 2, 10, 10, 10] x, float[n, 3, 4] theta) => (float[n, 2, 13, 11, 20] y)
    <float[5] scales = {1, 1, 1.3000001, 1.1, 2}, float[2, 2, 1, 1, 1] first = {0.5, -0.25, 0.125, 0.75},
     float[2, 2, 1, 1, 1] last = {0.75, 0.25, -0.5, 0.5}> {
    [a] features = Conv (x, first)  [b] size = Shape (features)  [c] grid = AffineGrid (theta, size)
    [d] warped = GridSample (features, grid)  [e] large = Resize <mode = "linear"> (warped, , scales)
    [f] y = Conv (large, last) }"""
OURS = ["MatrixWarp", "Resize"]
FEEDS = random_feeds(parse(NETWORK), theta=np.float32([np.eye(3, 4) * 0.875] * 3))

each_order = pytest.mark.parametrize("order", ["before", "after", "between"])


def combined(tool, order, model=None, **options):
    model = model or parse(NETWORK)
    if order == "before":
        return ortops.optimize(tool(model))
    changed = tool(ortops.optimize(model, **options))
    return changed if order == "after" else ortops.optimize(changed)


def assert_keeps_results(model, tolerance=2e-5):
    expected = run_stock(parse(NETWORK), FEEDS)
    assert_equal_outputs(run_ours(model, FEEDS), expected, tolerance)
    assert_equal_outputs(run_stock(ortops.restore(model), FEEDS), expected, tolerance)


@each_order
@pytest.mark.parametrize("tool", [onnxslim.slim, lambda model: onnxsim.simplify(model)[0]], ids=["slim", "sim"])
def test_simplifiers(tool, order):
    model = combined(tool, order)
    assert ours(model) == OURS
    assert_keeps_results(model)


@each_order
@pytest.mark.parametrize("keep_io_types", [False, True])
def test_the_float16_converter(order, keep_io_types):
    model = combined(lambda model: convert_float_to_float16(model, keep_io_types=keep_io_types), order)
    assert "Resize" in ours(model)
    dtype = np.float32 if keep_io_types else np.float16
    feeds = {name: array.astype(dtype) for name, array in FEEDS.items()}
    expected = [each.astype(dtype) for each in run_stock(parse(NETWORK), FEEDS)]
    assert_equal_outputs(run_ours(model, feeds), expected, 8 * np.finfo(np.float16).eps)
    assert_equal_outputs(run_stock(ortops.restore(model), feeds), expected, 8 * np.finfo(np.float16).eps)


def test_nodes_in_the_order_that_the_float16_converter_leaves_are_understood():
    model = parse("""g (float[1, 2, 9, 9] x) => (int64[1, 1, 20, 20] y) <int64[4] size = {1, 2, 20, 20}>
        { scores = Abs (x)  large = Resize <mode = "linear"> (scores, , , size)  y = ArgMax <axis = 1> (large) }""")
    narrowed = convert_float_to_float16(model, keep_io_types=True)
    assert narrowed.graph.node[-1].op_type == "Cast"
    optimized = ortops.optimize(narrowed)
    onnx.checker.check_model(optimized, full_check=True)
    assert ours(optimized) == ["ResizeArgMax"]


def test_the_float16_converter_after_a_colour_table(rng):
    model = parse("""g (float[1, 3, 5, 5, 5] table, uint8[1, 1, 6, 7, 3] frame) => (float[1, 3, 1, 6, 7] y)
        <float half = {127.5}, float one = {1}> { wide = Cast <to = 1> (frame)  scaled = Div (wide, half)
        grid = Sub (scaled, one)  y = GridSample <align_corners = 1> (table, grid) }""")
    optimized = ortops.optimize(model)
    assert (ours(optimized), count(optimized, "Cast")) == (["FieldWarp"], 0)
    feeds = random_feeds(model, frame=rng.integers(0, 256, (1, 1, 6, 7, 3), np.uint8))
    narrowed, expected = convert_float_to_float16(optimized, keep_io_types=True), run_stock(model, feeds)
    assert_equal_outputs(run_ours(narrowed, feeds), expected, np.finfo(np.float16).eps)
    assert_equal_outputs(run_stock(ortops.restore(narrowed), feeds), expected, np.finfo(np.float16).eps)


def test_narrowed_scales_pass_the_checker():
    onnx.checker.check_model(convert_float_to_float16(ortops.optimize(parse(NETWORK))), full_check=True)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = [FEEDS]

    def get_next(self):
        return self.batches.pop() if self.batches else None


def quantize_static(source, result):
    # With weights of eight bits, ONNX Runtime's QLinearConv saturates on x86 processors without VNNI.
    quantization.quantize_static(source, result, Calibration(), reduce_range=True)


@pytest.fixture
def quantized(tmp_path):
    def run(function, model, **options):
        onnx.save(model, tmp_path / "in.onnx")
        function(tmp_path / "in.onnx", tmp_path / "out.onnx", **options)
        return onnx.load(tmp_path / "out.onnx")

    return run


def count(model, op_type):
    return sum(node.op_type == op_type for node in model.graph.node)


@each_order
def test_quantize_dynamic(order, quantized):
    def tool(model):
        return quantized(quantization.quantize_dynamic, model, weight_type=quantization.QuantType.QUInt8)

    model = combined(tool, order)
    assert (ours(model), count(model, "ConvInteger")) == (OURS, 2)
    assert_keeps_results(model, 4 / 255)


@each_order
def test_quantize_static(order, quantized):
    model = combined(lambda model: quantized(quantize_static, model), order, portable=True)
    assert "MatrixWarp" in ours(model) and count(model, "QuantizeLinear") >= 4
    assert_keeps_results(model, 8 / 255)


def test_quantize_static_cannot_calibrate_a_model_that_needs_the_library(quantized):
    with pytest.raises(Exception, match="not a registered function/op"):
        quantized(quantize_static, ortops.optimize(parse(NETWORK)))


def test_quantize_static_calibrates_in_our_session(quantized, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(onnxruntime, "InferenceSession", ortops.InferenceSession)
        model = quantized(quantize_static, ortops.optimize(parse(NETWORK)))
    assert ours(model) == OURS and count(model, "QuantizeLinear") >= 4
    assert_keeps_results(model, 8 / 255)


def with_lengths(**lengths):
    options = onnxruntime.SessionOptions()
    for name, length in lengths.items():
        options.add_free_dimension_override_by_name(name, length)
    return options


VOLUME = "g (float[n, 2, d, h, w] x, float[n, 3, 4] theta, float[n, 1, p, q, r] other) => (float[n, 2, a, b, c] y)"
LENGTHS = {"n": 3, "d": 90, "h": 5, "w": 6, "p": 7, "q": 8, "r": 9}
FOLLOWING_THE_IMAGE = {
    "warp": "{ size = Shape (x)  grid = AffineGrid (theta, size)  y = GridSample (x, grid) }",
    "scales": '<float[5] s = {1, 1, 0.7, 1.5, 2}> { y = Resize <mode = "linear"> (x, , s) }',
    "sizes": """<int64[5] k = {1, 1, 1, 3, 2}> { old = Shape (x)  new = Mul (old, k)
        large = Resize <mode = "nearest"> (x, , , new)  y = Neg (large) }""",
}
FOLLOWING_ANOTHER_TENSOR = """{ front = Shape <end = 2> (x)  back = Shape <start = 2> (other)
    size = Concat <axis = 0> (front, back)  y = Resize <mode = "linear"> (x, , , size) }"""
OVERRIDDEN_FEEDS = random_feeds(
    parse(VOLUME + "{}"), x=np.ones((3, 2, 90, 5, 6), np.float32), other=np.ones((3, 1, 7, 8, 9), np.float32)
)


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("body", FOLLOWING_THE_IMAGE)
def test_a_saved_model_runs_with_overridden_lengths(body, portable):
    model = parse(VOLUME + FOLLOWING_THE_IMAGE[body])
    optimized = ortops.optimize(ortops.optimize(model), portable=portable)
    assert len(ours(optimized)) == 1
    onnx.checker.check_model(optimized, full_check=True)
    session = make_session(optimized, options=with_lengths(**LENGTHS))
    assert_equal_outputs(session.run(None, OVERRIDDEN_FEEDS), run_stock(model, OVERRIDDEN_FEEDS), 1e-4)


@pytest.mark.parametrize("is_optimized", [False, True])
@pytest.mark.parametrize("body", [*FOLLOWING_THE_IMAGE.values(), FOLLOWING_ANOTHER_TENSOR], ids=range(4))
def test_all_overridden_lengths_pass_through_our_session(body, is_optimized):
    model = parse(VOLUME + body)
    session = ortops.InferenceSession(ortops.optimize(model) if is_optimized else model, with_lengths(**LENGTHS))
    assert session.report.has_changes != is_optimized
    expected = run_stock(model, OVERRIDDEN_FEEDS)
    assert session.get_outputs()[0].shape == list(expected[0].shape)
    assert_equal_outputs(session.run(None, OVERRIDDEN_FEEDS), expected, 1e-4)


HEADS = {
    "Resize": 'float[n, 2, a, b] y) <@> { r = Resize <mode = "linear"> (x, , s)  y = Sigmoid (r) }',
    "Resize2D": 'float[n, 2, a, b] y) <@> { y = Resize <mode = "cubic"> (x, , s) }',
    "ResizeArgMax": """int64[n, a, b] y) <@>
        { r = Resize <mode = "linear"> (x, , s)  y = ArgMax <axis = 1, keepdims = 0> (r) }""",
    "ResizeSoftmaxSum": """float[n, a, b] y) <@, float[1, 2, 1, 1] k = {0, 1}, int64[1] axes = {1}>
        { r = Resize <mode = "linear"> (x, , s)  p = Softmax <axis = 1> (r)  q = Mul (p, k)
          y = ReduceSum <keepdims = 0> (q, axes) }""",
}


@pytest.mark.parametrize("operator", HEADS)
def test_the_resizes_of_images_keep_their_scales(operator):
    model = parse("g (float[n, 2, h, w] x) => (" + HEADS[operator].replace("@", "float[4] s = {1, 1, 1.3000001, 4}"))
    optimized = ortops.optimize(model, device="cuda" if operator == "Resize2D" else "cpu")
    feeds = {"x": np.arange(240, dtype=np.float32).reshape(1, 2, 10, 12) % 7 / 8}
    assert ours(optimized) == [operator]
    expected = run_stock(model, feeds)
    narrowed = convert_float_to_float16(optimized, keep_io_types=True)
    assert_equal_outputs(run_ours(narrowed, feeds), expected, 8 * np.finfo(np.float16).eps)


def test_openvino_runs_a_restored_model(tmp_path):
    model = parse("""g (float[1, 2, 6, 6] x, float[1, 6, 6, 2] flow) => (float[1, 2, 6, 6] y)
        <float[2] gain = {0.5, 1.25}> { grid = Mul (flow, gain)  y = GridSample (x, grid) }""")
    portable, feeds = ortops.optimize(model, portable=True), random_feeds(model)
    assert ours(portable) == ["FieldWarp"]
    onnx.save(ortops.restore(portable), tmp_path / "standard.onnx")
    np.savez(tmp_path / "feeds.npz", **feeds)
    code = """
        import sys
        sys.modules["openvino.tools.ovc"] = None  # the converter, which is where its telemetry is
        import numpy, openvino
        compiled = openvino.Core().compile_model("standard.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        numpy.save("y.npy", compiled(dict(numpy.load("feeds.npz")))[0])
    """
    run_python(code, tmp_path)
    assert_equal_outputs([np.load(tmp_path / "y.npy")], run_stock(model, feeds))
