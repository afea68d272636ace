"""Bad input is refused with the operator, the value and the rule; empty input is not bad."""

import itertools
import re

import numpy as np
import onnx
import pytest
from kernel_reference import assert_same_bits
from op_examples import attributes_of, declared_shape, each_operator, example_inputs, example_model, example_node
from op_runner import CPU, make_session, run_model, run_op, run_session

from ortops import builders
from ortops._schema.operators import OPERATORS
from ortops._schema.signature import OpenAttribute

NAN, INF = float("nan"), float("inf")
NEED_CHANNELS = ("ResizeArgMax", "DeformConv")
# The operator, the input to replace, a shape (tuple) or the elements (list), and what the message must quote.
BAD_INPUTS = [
    ("GridSample", "X", (2, 3, 4), "rank 3"),
    ("GridSample", "X", (2, 3, 4, 4, 4, 4), "rank 6"),
    ("GridSample", "grid", (2, 2, 5, 7, 3), "rank 5"),
    ("GridSample", "grid", (9, 5, 7, 2), "9"),
    ("GridSample", "grid", (2, 5, 7, 3), "[2, 5, 7, 3]"),
    ("AffineGrid", "theta", (2, 3, 3), "[2, 3, 3]"),
    ("AffineGrid", "theta", (2, 3), "[2, 3]"),
    ("AffineGrid", "size", [9, 3, 5, 7], "9"),
    ("AffineGrid", "size", [2, 3, 2, 5, 7], "[5]"),
    ("AffineGrid", "size", [2, 3, 5, -7], "-7"),
    ("AffineGrid", "size", [2, 3, 2**31, 2**31], "2^48"),
    ("AffineGrid", "size", [2, 3, 2**62, 2**62], "2^48"),
    ("Resize", "X", (2, 3, 4), "[4]"),
    ("Resize", "scales", [1, 1, 0.0, 2], "0"),
    ("Resize", "scales", [1, 1, -1.5, 2], "-1.5"),
    ("Resize", "scales", [1, 1, NAN, 2], "nan"),
    ("Resize", "scales", [1, 1, INF, 2], "inf"),
    ("Resize", "scales", [1, 1, 1e30, 2], "2^48"),
    ("Resize", "scales", [1e6, 1e6, 1e6, 1], "2^48"),
    ("Resize", "scales", (0,), "scales and sizes"),
    ("ResizeTrilinear", "X", (2, 3, 4, 6), "rank 4"),
    ("ResizeTrilinear", "target", [2.0, 2.0], "[2]"),
    ("ResizeTrilinear", "target", [2, 0.0, 2], "0"),
    ("ResizeTrilinear", "target", [2, -1.5, 2], "-1.5"),
    ("ResizeTrilinear", "target", [2, NAN, 2], "nan"),
    ("ResizeTrilinear", "target", [2, INF, 2], "inf"),
    ("ResizeTrilinear", "target", [2, 1e300, 2], "2^48"),
    ("ResizeTrilinear", "target", [1e6, 1e6, 1e6], "2^48"),
    ("ResizeNearest", "X", (2, 3, 4, 6), "rank 4"),
    ("ResizeNearest", "target", [2, -5, 7], "-5"),
    ("ResizeNearest", "target", [2**21] * 3, "2^48"),
    ("Resize2D", "X", (2, 3, 3, 4, 6), "rank 5"),
    ("Resize2D", "X", (2, 3, 4, 0), "[4, 0]"),
    ("Resize2D", "target", [2, 5, 7], "[3]"),
    ("Resize2D", "target", [5, 0], "[5, 0]"),
    ("Resize2D", "target", [2**62, 2**62], "2^48"),
    ("ResizeArgMax", "X", (2, 3, 4), "rank 3"),
    ("ResizeArgMax", "X", (2, 0, 4, 6), "[2, 0, 4, 6]"),
    ("ResizeArgMax", "X", (2, 3, 0, 6), "[0, 6]"),
    ("ResizeArgMax", "target", [2, 5, 7], "[3]"),
    ("ResizeArgMax", "target", [-5, 7], "-5"),
    ("ResizeArgMax", "target", [2**62, 2**62], "2^48"),
    ("ResizeSoftmaxSum", "weights", (9,), "[9]"),
    ("ResizeSoftmaxSum", "weights", (3, 1), "[3, 1]"),
    ("ResizeSoftmaxSum", "target", [2**24, 2**24], "2^48"),
    ("RoiAlign", "X", (2, 3, 3, 4, 6), "rank 5"),
    ("RoiAlign", "rois", (6, 5), "[6, 5]"),
    ("RoiAlign", "rois", (24,), "[24]"),
    ("RoiAlign", "batch_indices", (9,), "[9]"),
    ("MatrixWarp", "matrix", (2, 4, 3), "[2, 4, 3]"),
    ("MatrixWarp", "matrix", (2, 3, 4), "[2, 3, 4]"),
    ("MatrixWarp", "matrix", (9, 2, 3), "9"),
    ("MatrixWarp", "size", [2, 5, 7], "[3]"),
    ("MatrixWarp", "size", [-1, 7], "[-1, 7]"),
    ("MatrixWarp", "size", [2**40, 2**40], "2^48"),
    ("FieldWarp", "field", (2, 5, 7, 3), "[2, 5, 7, 3]"),
    ("FieldWarp", "field", (9, 5, 7, 2), "9"),
    ("WindowSample", "centers", (2, 5, 3), "[2, 5, 3]"),
    ("WindowSample", "centers", (9, 5, 2), "9"),
    ("WindowSample", "offsets", (9, 3), "[9, 3]"),
    ("DeformableAttention", "value", (2, 58, 2, 3), "58"),
    ("DeformableAttention", "value", (2, 60, 2, 3), "60"),
    ("DeformableAttention", "level_sizes", [[4, 6], [-5, -7]], "-5"),
    ("DeformableAttention", "level_sizes", [[2**32, 2**32], [1, 59]], "59"),
    ("DeformableAttention", "locations", (2, 5, 2, 9, 4, 2), "9"),
    ("DeformableAttention", "weights", (2, 5, 2, 2, 9), "9"),
    ("DeformableAttention", "value", (9, 59, 2, 3), "9"),
    ("DeformableAttention", "weights", (1, 5, 2, 2, 4), "[1, 5, 2, 2, 4]"),
    ("DeformConv", "X", (2, 3, 4), "rank 3"),
    ("DeformConv", "X", (2, 9, 4, 6), "9"),
    ("DeformConv", "X", (2, 3, 4, 1), "[2, 3, 4, 1]"),
    ("DeformConv", "W", (4, 3, 2), "rank 3"),
    ("DeformConv", "W", (0, 3, 2, 3), "[0, 3, 2, 3]"),
    ("DeformConv", "offset", (1, 12, 3, 4), "[1, 12, 3, 4]"),
    ("DeformConv", "offset", (2, 24, 3, 4), "[2, 24, 3, 4]"),
    ("DeformConv", "offset", (2, 12, 4, 3), "[2, 12, 4, 3]"),
    ("LocalCorrelation", "X", (9, 4, 6, 3), "9"),
    ("LocalCorrelation", "features", (2, 5, 9), "[2, 5, 9]"),
    ("LocalCorrelation", "features", (2, 9, 3), "[2, 9, 3]"),
    ("LocalCorrelation", "features", (1, 5, 3), "[1, 5, 3]"),
    ("LocalCorrelation", "points", (2, 5, 2), "[2, 5, 2]"),
    ("LocalCorrelation", "points", (2, 5, 9, 3), "[2, 5, 9, 3]"),
    ("GridSampleGrad", "X", (1, 3, 4, 6), "1"),
    ("GridSampleGrad", "dY", (2, 3, 7, 5), "[2, 3, 7, 5]"),
    ("GridSampleGrad", "dY", (2, 9, 5, 7), "[2, 9, 5, 7]"),
    ("GridSampleGrad", "dY", (2, 3, 35), "[2, 3, 35]"),
    ("GridSampleGrad", "grid", (9, 5, 7, 2), "9"),
    ("AffineGridGrad", "dgrid", (2, 5, 7, 3), "[2, 5, 7, 3]"),
    ("AffineGridGrad", "dgrid", (2, 5, 2), "rank 3"),
    ("ResizeTrilinearGrad", "dY", (2, 3, 2, 7, 5), "[2, 3, 2, 7, 5]"),
    ("ResizeTrilinearGrad", "input_size", [3, 0, 6], "[3, 0, 6]"),
    ("ResizeTrilinearGrad", "input_size", [2**21] * 3, "2^48"),
]


def with_bad_input(op_type, name, bad):
    inputs = example_inputs(op_type)
    return {**inputs, name: (np.zeros if isinstance(bad, tuple) else np.array)(bad, inputs[name].dtype)}


def unchecked_model(op_type, types, attributes=(), inputs=None):
    """A model that the builders would refuse to make."""
    operator = OPERATORS[op_type]
    names, outputs = [each.name for each in operator.inputs[: len(types)]], [each.name for each in operator.outputs]
    node = onnx.helper.make_node(op_type, inputs or names, outputs, domain=builders.DOMAIN, **dict(attributes))
    declared = [onnx.helper.make_tensor_value_info(name, each, None) for name, each in zip(names, types, strict=True)]
    graph = onnx.helper.make_graph([node], "unchecked", declared, [onnx.ValueInfoProto(name=each) for each in outputs])
    opsets = [onnx.helper.make_opsetid("", 21), builders.opset_import()]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)


def example_types(op_type):
    return [onnx.helper.np_dtype_to_tensor_dtype(each.dtype) for each in example_inputs(op_type).values()]


@pytest.mark.parametrize(("op_type", "name", "bad", "quoted"), BAD_INPUTS, ids=str)
def test_bad_input_is_named_and_the_session_goes_on(provider, op_type, name, bad, quoted):
    good = example_inputs(op_type)
    session = make_session(unchecked_model(op_type, example_types(op_type)), provider)
    before = run_session(session, good)[-1]
    with pytest.raises(Exception, match=f"Status Message: {op_type}: .*{re.escape(quoted)}") as caught:
        run_session(session, with_bad_input(op_type, name, bad))
    assert "must" in str(caught.value)
    assert_same_bits(run_session(session, good)[-1], before)


@pytest.mark.parametrize(("op_type", "name", "bad"), [each[:3] for each in BAD_INPUTS if each[3] != "2^48"], ids=str)
def test_the_builders_refuse_the_same_inputs(op_type, name, bad):
    with pytest.raises(ValueError, match=f"{op_type}: .*must"):
        example_model(op_type, with_bad_input(op_type, name, bad))


@pytest.mark.parametrize(
    ("op_type", "extra", "quoted"),
    [
        ("FieldWarp", np.ones((3, 3)), r"coefficients.*\[3, 3\]"),
        ("DeformableAttention", np.array([4, 4]), "locations.*beside level_points must have rank 5"),
        ("LocalCorrelation", np.ones((9, 2), np.float32), r"points.*\[2, 5, 9, 2\]"),
        ("ResizeArgMax", np.ones(2, np.float32), r"factors.*\[2\]"),
        ("ResizeSoftmaxSum", np.ones((2, 1), np.float32), r"factors.*\[2, 1\]"),
        ("ResizeTrilinear", np.ones(3), "coordinate_scales.*int64 sizes"),
        ("ResizeTrilinearGrad", np.ones(2), r"coordinate_scales.*\[2\]"),
        ("ResizeTrilinearGrad", np.array([1, -2.0, 1]), "coordinate_scales.*-2"),
    ],
)
def test_bad_optional_input(provider, op_type, extra, quoted):
    with pytest.raises(Exception, match=f"{op_type}: {quoted}"):
        run_op(op_type, *example_inputs(op_type).values(), extra, provider=provider)


@pytest.mark.parametrize("counts", [[3, 4], [4, 5], [0, 8], [-1, 9], [8], [4, 3, 1], [2**63 - 1, 2**63 - 1]], ids=str)
def test_level_points_that_do_not_fit(provider, counts):
    inputs = example_inputs("DeformableAttention")
    inputs.update(locations=inputs["locations"].reshape(2, 5, 2, 8, 2), weights=inputs["weights"].reshape(2, 5, 2, 8))
    inputs["level_points"] = np.array(counts)
    with pytest.raises(Exception, match=r"DeformableAttention: level_points .*must"):
        run_op("DeformableAttention", *inputs.values(), provider=provider)
    with pytest.raises(ValueError, match=r"DeformableAttention: .*level_points.*must"):
        example_model("DeformableAttention", inputs)


@pytest.mark.parametrize("index", [-1, 2, 2**40])
def test_a_batch_index_outside_the_image(provider, index):
    inputs = with_bad_input("RoiAlign", "batch_indices", [0, 0, 0, 1, 1, index])
    if provider != CPU:
        expected = run_op("RoiAlign", *example_inputs("RoiAlign").values())
        expected[-1] = 0
        np.testing.assert_allclose(run_op("RoiAlign", *inputs.values(), provider=provider), expected, atol=1e-5)
        return
    with pytest.raises(Exception, match=f"RoiAlign: batch_indices holds {index}, .*must"):
        run_op("RoiAlign", *inputs.values(), provider=provider)


@pytest.mark.parametrize("op_type", ["Resize2D", "ResizeArgMax", "ResizeSoftmaxSum"])
@pytest.mark.parametrize("scale", [0, -2, NAN, INF, 1e30])
def test_bad_float_scales(provider, op_type, scale):
    inputs = {**example_inputs(op_type), "target": np.float32([2, scale])}
    with pytest.raises(Exception, match=f"{op_type}: .*scale .*must"):
        run_op(op_type, *inputs.values(), provider=provider)


@pytest.mark.parametrize("op_type", ["ResizeArgMax", "ResizeSoftmaxSum"])
def test_a_depth_that_is_missing_or_absurd(provider, op_type):
    with pytest.raises(Exception, match=f"{op_type}: .*axis 2 must have rank 5"):
        run_op(op_type, *example_inputs(op_type).values(), axis=2, provider=provider)
    with pytest.raises(ValueError, match=f"{op_type}: axis 2"):
        example_model(op_type, example_inputs(op_type), axis=2)
    inputs = {**example_inputs(op_type, r=3), "target": np.array([2**46, 1, 1])}
    with pytest.raises(Exception, match=f"{op_type}: the resized tensor .*{2**46}.*too large"):
        run_op(op_type, *inputs.values(), axis=2, provider=provider)


def bad_values(attribute):
    if isinstance(attribute, OpenAttribute):
        return (1,)
    if attribute.bounds is None:
        return ("wrap", 1) if isinstance(attribute.default, str) else (max(attribute.values) + 1, -1, "1")
    low, high = attribute.bounds
    if isinstance(attribute.default, tuple):
        rest = attribute.default[1:]
        return [(*rest, low - 1), (high + 1, *rest), rest, (1, 1, *rest), 1, (1.5, *rest)]
    outside = [type(attribute.default)(each) for each in (low - 1, high + 1) if abs(each) < INF]
    return [*outside, "1", *((NAN, INF) if isinstance(attribute.default, float) else (1.5,))]


@each_operator
def test_attributes_are_checked_when_the_session_is_created(provider, op_type):
    types = example_types(op_type)
    for attribute in OPERATORS[op_type].attributes:
        # ONNX cannot spell an empty list, and shape_only needs another output type.
        for value in (
            ()
            if attribute.default == () or attribute.name == "shape_only"
            else (*attribute.values, *attribute.spellings)
        ):
            make_session(unchecked_model(op_type, types, {attribute.name: value}), provider)
        for value in bad_values(attribute):
            with pytest.raises(Exception, match=f"{op_type}: .*{attribute.name}"):
                make_session(unchecked_model(op_type, types, {attribute.name: value}), provider)


@each_operator
def test_the_kernels_have_the_defaults_of_the_table(provider, op_type):
    inputs = example_inputs(op_type)
    implicit = run_model(unchecked_model(op_type, example_types(op_type)), inputs, provider)
    model, feeds = example_model(op_type, inputs)
    assert len(model.graph.node[0].attribute) == sum(each.default != () for each in OPERATORS[op_type].attributes)
    assert_same_bits(implicit[-1], run_model(model, feeds, provider)[-1])


@each_operator
def test_sessions_accept_exactly_the_types_of_the_table(provider, op_type):
    operator, types = OPERATORS[op_type], onnx.TensorProto
    parameters = [each for each in operator.inputs if not each.optional]
    candidates = {
        "T": (types.FLOAT, types.DOUBLE, types.FLOAT16, types.BFLOAT16, types.UINT8, types.INT8, types.INT32),
        "G": (types.FLOAT, types.DOUBLE, types.BFLOAT16, types.INT64, types.UINT8),
        "S": (types.INT64, types.FLOAT, types.DOUBLE, types.INT32),
        "I": (types.INT64,),
    }
    variables = sorted({each.type_variable for each in parameters})
    for choice in itertools.product(*(candidates[each] for each in variables)):
        input_types = [choice[variables.index(each.type_variable)] for each in parameters]
        for mode in ("linear", "nearest") if types.INT32 in choice else ("linear",):
            attributes = attributes_of(op_type, mode=mode) if op_type != "Resize2D" else {}
            model = unchecked_model(op_type, input_types, attributes)
            if operator.accepts(input_types, attributes):
                make_session(model, provider)
            else:
                with pytest.raises(Exception, match=op_type):
                    make_session(model, provider)


@each_operator
def test_an_omitted_required_input_is_refused(provider, op_type):
    names = list(example_inputs(op_type))
    for index in range(sum(not each.optional for each in OPERATORS[op_type].inputs)):
        inputs = [*names[:index], "", *names[index + 1 :]]
        with pytest.raises(Exception, match=op_type):
            make_session(unchecked_model(op_type, example_types(op_type), inputs=inputs), provider)


def test_an_optional_input_may_have_an_empty_name(provider):
    inputs = example_inputs("ResizeTrilinear")
    model = unchecked_model("ResizeTrilinear", example_types("ResizeTrilinear"), inputs=[*inputs, ""])
    assert_same_bits(
        run_model(model, inputs, provider)[0], run_op("ResizeTrilinear", *inputs.values(), provider=provider)
    )


def test_the_output_limit_is_read_when_the_session_is_created(provider, monkeypatch):
    inputs = example_inputs("AffineGrid")
    model = builders.make_model(example_node("AffineGrid", inputs), inputs)
    monkeypatch.setenv("ORTOPS_MAX_OUTPUT_BYTES", str(2 * 5 * 7 * 2 * 4))
    session = make_session(model, provider)
    monkeypatch.delenv("ORTOPS_MAX_OUTPUT_BYTES")
    larger = {**inputs, "size": np.array([2, 3, 5, 8])}
    with pytest.raises(Exception, match=r"AffineGrid: .*ORTOPS_MAX_OUTPUT_BYTES"):
        run_session(session, larger)
    assert run_session(session, inputs)[0].shape == (2, 5, 7, 2)
    assert run_model(model, larger, provider)[0].shape == (2, 5, 8, 2)


@pytest.mark.parametrize(
    ("op_type", "axis"),
    [(name, "batch") for name in OPERATORS] + [(name, "channels") for name in OPERATORS if name not in NEED_CHANNELS],
)
def test_empty_batches_and_channels(provider, op_type, axis):
    for r, channels_last in itertools.product((2, 3), (0, 1)):
        inputs = example_inputs(op_type, r=r, channels_last=channels_last, **{axis: 0})
        model, feeds = example_model(op_type, inputs, channels_last=channels_last)
        results = run_model(model, feeds, provider)
        assert [each.shape for each in results] == [declared_shape(each) for each in model.graph.output]
        if not op_type.startswith("AffineGrid"):
            assert not results[-1].any()  # a sum over no channels is 0


@pytest.mark.parametrize("size", [(0, 7), (5, 0)])
def test_empty_grids(provider, size):
    image, grid = np.ones((2, 3, 4, 6), np.float32), np.zeros((2, *size, 2), np.float32)
    for op_type in ("GridSample", "FieldWarp"):
        output = run_op(op_type, image, grid, provider=provider)
        assert output.shape == (2, 3, *size)
    assert (
        run_op("WindowSample", image, np.zeros((2, size[0], 2)), np.zeros((size[1], 2)), provider=provider).shape
        == output.shape
    )
    dx, dgrid = run_op("GridSampleGrad", output, image, grid, provider=provider)
    assert_same_bits(dx, np.zeros_like(image))
    assert dgrid.shape == grid.shape
    assert_same_bits(run_op("AffineGridGrad", grid, provider=provider), np.zeros((2, 2, 3), np.float32))


@pytest.mark.parametrize(("images", "queries", "window"), [(2, 0, 3), (2, 5, 0), (0, 5, 3)])
def test_correlation_over_nothing(provider, images, queries, window):
    image, features = np.ones((images, 4, 6, 3)), np.ones((1, queries, 3))
    for shapes in ([(1, queries, window, 2)], [(1, queries, 2), (window, 2)]):
        output = run_op("LocalCorrelation", image, features, *map(np.ones, shapes), provider=provider)
        assert output.shape == (images, queries, window)


def test_no_regions_in_an_image(provider):
    output = run_op("RoiAlign", np.ones((2, 3, 4, 6)), np.ones((0, 4)), np.ones(0, np.int64), provider=provider)
    assert output.shape == (0, 3, 1, 1)


@pytest.mark.parametrize(("queries", "points"), [(0, 4), (5, 0)])
def test_attention_over_nothing(provider, queries, points):
    value, weights = np.ones((1, 6, 2, 3), np.float32), np.ones((1, queries, 2, 1, points), np.float32)
    output = run_op(
        "DeformableAttention", value, np.array([[2, 3]]), np.stack([weights] * 2, -1), weights, provider=provider
    )
    assert_same_bits(output, np.zeros((1, queries, 2, 3), np.float32))
