import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from op_examples import declared_shape, each_operator, example_inputs, example_node
from op_runner import run_model

import ortops
from ortops import builders

HEADER = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.contrib" : 1, "local" : 1]>'


def parse(text):
    """`$` stands for our domain. Outputs that are declared as `float[]` have no known shape."""
    return onnx.parser.parse_model(HEADER + text.replace("$", "ai.onnx.contrib."))


def shapes(graph):
    return {each.name: declared_shape(each) for each in (*graph.value_info, *graph.output)}


def inferred(text):
    return shapes(ortops.infer_shapes(parse(text)).graph)


def test_a_length_of_minus_one_is_dynamic():
    model = parse("g (float[n,2,h,6] X) => (float[] Y) { flat = Flatten <axis = 3> (X)  Y = Abs (flat) }")
    for dim in model.graph.input[0].type.tensor_type.shape.dim[::2]:
        dim.dim_value = -1
    assert {name: list(shape) for name, shape in shapes(ortops.infer_shapes(model).graph).items()} == {
        "flat": [None, 6],
        "Y": [None, 6],
    }


@each_operator
def test_a_symbolic_batch_is_kept(op_type):
    inputs = example_inputs(op_type)
    batched = [name for name, array in inputs.items() if array.ndim > 2 and name != "W"]
    batched = ["rois", "batch_indices"] if op_type == "RoiAlign" else batched
    declared = {
        name: (array.dtype, ["N", *array.shape[1:]]) if name in batched else array for name, array in inputs.items()
    }
    constants = (
        {"scales": inputs.pop("scales")} if declared.pop("scales", None) is not None else {}
    )  # they scale it too
    model = builders.make_model(example_node(op_type, inputs | constants), declared, constants)
    for output, result in zip(model.graph.output, run_model(model, inputs), strict=True):
        batch, *rest = declared_shape(output)
        assert batch == "N"
        assert all(dim in (None, length) for dim, length in zip(rest, result.shape[1:], strict=True))


@pytest.mark.parametrize(
    ("image", "coordinates", "batch"),
    [("1", "M", "M"), ("N", "1", "N"), ("N", "4", 4), ("4", "M", 4), ("1", "1", 1), ("N", "M", None)],
)
def test_a_batch_of_one_serves_any_other(image, coordinates, batch):
    found = inferred(
        """g (float[@,4,6,3] X, float[#,5,7,2] grid, float[#,2,3] matrix, float[#,5,2] centers, float[9,2] offsets,
            float[#,5,3] features, float[@,24,2,3] value, float[#,5,2,4,2] locations, float[#,5,2,4] weights)
        => (float[] A, float[] B, float[] C, float[] D, float[] E, float[] F)
        <int64[2] size = {5, 7}, int64[2,2] levels = {4, 5, 2, 2}, int64[2] counts = {1, 3}> {
            A = $GridSample <channels_last = 1> (X, grid)
            B = $FieldWarp <channels_last = 1> (X, grid)
            C = $MatrixWarp <channels_last = 1> (X, matrix, size)
            D = $WindowSample <channels_last = 1> (X, centers, offsets)
            E = $LocalCorrelation (X, features, centers, offsets)
            F = $DeformableAttention (value, levels, locations, weights, counts)
        }""".replace("@", image).replace("#", coordinates)
    )
    rest = {"A": (5, 7, 3), "B": (5, 7, 3), "C": (5, 7, 3), "D": (5, 9, 3), "E": (5, 9), "F": (5, 2, 3)}
    assert found == {name: (batch, *shape) for name, shape in rest.items()}


@pytest.mark.parametrize(
    ("node", "shape"),
    [
        ("$Resize2D (image, two)", ("N", "C", 63, "W")),
        ("$Resize2D <channels_last = 1> (image, sizes)", ("N", 5, 7, "W")),
        ("$ResizeArgMax (image, two)", ("N", 63, "W")),
        ("$ResizeArgMax (volume, three)", ("N", 8, None, 3)),
        ("$ResizeArgMax <axis = 2> (volume, three)", ("N", "C", None, 3)),
        ("$ResizeArgMax <axis = 2, keepdims = 1> (volume, three)", ("N", "C", 1, None, 3)),
        ("$ResizeArgMax <channels_last = 1, keepdims = 1> (image, sizes)", ("N", 5, 7, 1)),
        ("$ResizeArgMax (anything, sizes)", (None, 5, 7)),
        ("$ResizeSoftmaxSum <axis = 2> (volume, three, weights)", ("N", "C", None, 3)),
        ("$RoiAlign <output_height = 2, output_width = 5> (image, rois, indices)", ("R", "C", 2, 5)),
    ],
)
def test_resizes_and_regions_keep_what_they_can(node, shape):
    text = f"""g (float[N,C,90,W] image, float[N,C,4,H,6] volume, float[] anything, float[8] weights, float[R,4] rois,
            int64[R] indices) => ({"int64" if "ArgMax" in node else "float"}[] Y)
        <float[2] two = {{0.7, 1}}, float[3] three = {{2, 2, 0.5}}, int64[2] sizes = {{5, 7}}> {{Y = {node}}}"""
    assert inferred(text)["Y"] == shape


@pytest.mark.parametrize(("scale_type", "lengths"), [("double", (62, 117)), ("float", (63, 116))])
def test_scales_round_as_the_kernel_does(scale_type, lengths):
    text = (
        f"g (float[N,C,D,90,90] X) => (float[] Y) <{scale_type}[3] s = {{1, 0.7, 1.3}}> {{Y = $ResizeTrilinear(X, s)}}"
    )
    assert inferred(text)["Y"] == ("N", "C", "D", *lengths)


def test_computed_scales_and_sizes_are_resolved():
    found = inferred("""
        g (float[N,C,4,6,8] X) => (float[] Z) <float[1] a = {0.5}, int64[1] two = {2}> {
            b = Constant <value_floats = [2.0, 3.0]> ()
            scales = Concat <axis = 0> (a, b)
            Y = $ResizeTrilinear(X, scales)
            spatial = Shape <start = 2> (Y)
            halved = Div(spatial, two)
            Z = $ResizeNearest(Y, halved)
        }""")
    assert (found["Y"], found["Z"]) == (("N", "C", 2, 12, 24), ("N", "C", 1, 6, 12))


def test_sizes_taken_from_another_tensor_keep_their_names():
    model = parse("""
        g (float[N,C,4,6,8] X, float[N,1,D,H,W] like) => (float[] Y) {
            spatial = Shape <start = 2> (like)
            Y = $ResizeTrilinear(X, spatial)
        }""")
    for result in (ortops.infer_shapes(model), onnx.shape_inference.infer_shapes(model, data_prop=True)):
        assert shapes(result.graph)["Y"] == ("N", "C", "D", "H", "W")


def test_an_initializer_that_callers_can_override_is_no_constant():
    text = "g (float[1,2,4,6,8] X, int64[3] s) => (float[] Y) <int64[3] s = {5, 5, 5}> {Y = $ResizeTrilinear(X, s)}"
    assert inferred(text)["Y"] == (1, 2, None, None, None)


def test_subgraphs_see_outer_constants():
    model = ortops.infer_shapes(
        parse("""
        g (float[N,2,4,6,8] X, bool c, int64 n) => (float[] Y, float[] stack) <double[3] s = {2, 2, 0.5}> {
            Y = If (c) <
                then_branch = t () => (float[] A) { inner = $ResizeTrilinear(X, s)  A = Relu(inner) },
                else_branch = e () => (float[] B) <int64[3] z = {8, 12, 4}> { B = $ResizeNearest(X, z) }
            >
            stack = Loop (n, c) <body = b (int64 i, bool go) => (bool on, float[] step) {
                on = Identity(go)
                step = $ResizeTrilinear(Y, s)
            }>
        }""")
    )
    assert shapes(model.graph) == {"Y": ("N", 2, 8, 12, 4), "stack": (None, "N", 2, 16, 24, 2)}
    assert shapes(helper.get_node_attr_value(model.graph.node[0], "then_branch"))["inner"] == ("N", 2, 8, 12, 4)


def test_each_call_of_a_function_has_its_own_shapes():
    found = inferred(
        """
        g (float[N,2,4,6,8] X) => (float[] A, float[] B) <int64[3] small = {1, 2, 3}, int64[3] large = {7, 8, 9}> {
            A = local.twice <layout = 0> (X, small)
            B = local.twice <layout = 1> (X, large)
        }
        <domain: "local", opset_import: ["" : 21, "ai.onnx.contrib" : 1]>
        twice <layout> (x, size) => (z) {
            y = $ResizeNearest <channels_last: int = @layout> (x, size)
            scales = Constant <value_floats = [2.0, 1.0, 1.0]> ()
            z = $ResizeTrilinear <channels_last: int = @layout> (y, scales)
        }"""
    )
    assert found == {"A": ("N", 2, 2, 2, 3), "B": ("N", 14, 8, 9, 8)}


def test_a_declared_length_that_the_operator_contradicts_is_corrected():
    found = inferred("""
        g (float[1,1,1,1,90] X) => (float[1,1,1,1,62] Z) <float[3] s = {1, 1, 0.7}, float[1,1,1,1,62] Y> {
            Y = $ResizeTrilinear(X, s)
            Z = Relu(Y)
        }""")
    assert found["Y"] == found["Z"] == (1, 1, 1, 1, 63)


def test_nothing_but_annotations_changes():
    model = parse("g (float[2,3,?,6] X, float[2,5,?,2] grid) => (float[batch,3,?,?] Y) {Y = $GridSample(X, grid)}")
    helper.set_model_props(model, {"author": "someone"})
    before = model.SerializeToString()
    result = ortops.infer_shapes(model)
    assert model.SerializeToString() == before
    assert shapes(result.graph) == {"Y": ("batch", 3, 5, None)}
    result.graph.output[0].CopyFrom(model.graph.output[0])
    assert result == model


def test_a_node_that_cannot_work_is_skipped_or_reported():
    model = parse("""
        g (float[2,3,4,6] X, float[9,5,7,2] bad, float[2,5,7,2] good) => (float[1] A, float[] B) {
            A = $GridSample(X, bad)
            B = $GridSample(X, good)
        }""")
    assert shapes(ortops.infer_shapes(model).graph)["B"] == (2, 3, 5, 7)
    with pytest.raises(ValueError, match=r"GridSample: the batch sizes .* 2 and 9"):
        ortops.infer_shapes(model, strict=True)
    model.graph.output.pop()
    with pytest.raises(onnx.shape_inference.InferenceError, match="2 and 9"):
        onnx.checker.check_model(model, full_check=True)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("$GridSample <padding = 1> (X, grid)", "padding"),
        ("$GridSample (X)", "input size"),
        ("$GridSample <mode = 1> (X, grid)", "mode"),
    ],
)
def test_the_checker_knows_the_signatures(node, message):
    with pytest.raises(onnx.checker.ValidationError, match=message):
        onnx.checker.check_model(
            parse(f"g (float[2,3,4,6] X, float[2,5,7,2] grid) => (float[2,3,5,7] Y) {{Y = {node}}}")
        )


def test_weights_are_not_needed():
    model = parse("g (float[1,5,7,2] grid) => (float[] Z) {Y = $GridSample(table, grid)  Z = Add(Y, bias)}")
    for name, dims in [("table", [1, 64, 8192, 8192]), ("bias", [64, 1, 1])]:
        tensor = model.graph.initializer.add(name=name, dims=dims, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="absent.bin")
    result = ortops.infer_shapes(model)
    assert shapes(result.graph)["Z"] == (1, 64, 5, 7)
    assert result.graph.initializer == model.graph.initializer


def test_onnx_is_never_handed_the_weights(monkeypatch):
    """That is what keeps models over 2 GB working."""
    sizes, original = [], onnx.shape_inference.infer_shapes

    def measure(model, **options):
        sizes.append(model.ByteSize())
        return original(model, **options)

    monkeypatch.setattr(onnx.shape_inference, "infer_shapes", measure)
    weights = np.zeros((1, 4, 256, 256), np.float32)
    nodes = [helper.make_node("Constant", [], ["other"], value=onnx.numpy_helper.from_array(weights))]
    nodes += [helper.make_node("Add", ["table", "other"], ["X"]), builders.grid_sample()]
    model = builders.make_model(nodes, {"grid": (np.float32, [1, 5, 7, 2])}, {"table": weights})
    assert shapes(model.graph)["Y"] == (1, 4, 5, 7)
    assert max(sizes) < 2000


def test_a_long_chain_of_size_arithmetic():
    steps = "\n".join(f"s{index + 1} = Identity(s{index})" for index in range(1200))
    text = f"g (float[1,1,2,2,2] X) => (float[] Y) <float[3] s0 = {{2, 3, 4}}> {{{steps} Y = $ResizeNearest(X, s1200)}}"
    assert inferred(text)["Y"] == (1, 1, 4, 6, 8)


def test_a_path_is_refused():
    with pytest.raises(TypeError, match=r"onnx\.load"):
        ortops.infer_shapes("model.onnx")
