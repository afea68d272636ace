"""Shape inference inside ONNX Runtime, and the rules of its custom-operator API that the library relies on."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from op_examples import declared_shape, each_operator, example_inputs, example_model, example_node
from op_runner import make_session, run_model, run_op, run_session

import ortops
from ortops import builders
from ortops._schema.operators import OPERATORS, SIZE_INPUTS

RUNTIME_VERSION = tuple(int(part) for part in onnxruntime.__version__.split(".")[:2])
VARIANTS = [
    {"r": r, "channels_last": layout, "planar_grid": layout, "dtype": dtype}
    for (r, layout), dtype in zip(
        itertools.product((2, 3), (0, 1)), [np.float32, np.float64, np.float16, np.float32], strict=True
    )
]


def undeclared(model):
    """Leaves ONNX Runtime to find the shapes by itself."""
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    return model


def variant_inputs(op_type, variant):
    has_planar_grid = any(each.name == "planar_grid" for each in OPERATORS[op_type].attributes)
    return example_inputs(op_type, **{**variant, "planar_grid": variant["planar_grid"] and has_planar_grid})


@each_operator
def test_inferred_shapes_and_types_are_the_real_ones(provider, op_type):
    for variant in VARIANTS:
        model, feeds = example_model(op_type, variant_inputs(op_type, variant), **variant)
        by_ortops, by_onnx = (
            model,
            onnx.shape_inference.infer_shapes(undeclared(ortops.infer_shapes(model)), strict_mode=True),
        )
        onnx.checker.check_model(model, full_check=True)
        results = run_model(undeclared(ortops.infer_shapes(model)), feeds, provider)
        for inferred in (by_ortops, by_onnx):
            for declared, result in zip(inferred.graph.output, results, strict=True):
                assert declared_shape(declared) == result.shape
                assert declared.type.tensor_type.elem_type == helper.np_dtype_to_tensor_dtype(result.dtype)


@each_operator
def test_the_runtime_infers_shapes_for_every_overload(provider, op_type):
    """Overloads share one schema, and only the first one's shape function."""
    if any(each.optional for each in OPERATORS[op_type].inputs) and RUNTIME_VERSION < (1, 32):
        pytest.skip("older runtimes crash before the shape function of an operator with an optional input")
    for variant in VARIANTS:
        inputs = variant_inputs(op_type, variant)
        model, feeds = example_model(op_type, inputs, **variant)
        session = make_session(undeclared(model), provider)
        inferred, real = session.get_outputs()[0].shape, run_session(session, feeds)[0].shape
        # A shape function cannot read constants, and it gives the whole shape or none.
        assert inferred == ([] if any(name in SIZE_INPUTS for name in inputs) else list(real))


@each_operator
def test_a_length_that_is_unknown_has_no_name(provider, op_type):
    inputs = example_inputs(op_type)
    declared = {
        name: (array.dtype, array.shape if name in SIZE_INPUTS else [None] * array.ndim)
        for name, array in inputs.items()
    }
    session = make_session(builders.make_model(example_node(op_type, inputs), declared), provider)
    for output, result in zip(session.get_outputs(), run_session(session, inputs), strict=True):
        assert all(dim in (None, length) for dim, length in zip(output.shape, result.shape, strict=True))
        assert None in output.shape


def test_a_model_that_carries_noted_lengths_still_loads(provider):
    model, feeds = example_model("Resize2D", example_inputs("Resize2D"))
    model.graph.node[0].attribute.append(helper.make_attribute("__lengths", [0.0, 1.0, 1.0, 1.0, 2.0, 9.0, 3.0, 9.0]))
    assert run_model(model, feeds, provider)[0].shape == (2, 3, 5, 7)


def test_the_runtime_keeps_symbolic_dimensions(provider):
    inputs = {"X": (np.float32, ["N", "C", "H", "W"]), "grid": (np.float32, ["N", "rows", 7, 2])}
    session = make_session(undeclared(builders.make_model(builders.grid_sample(), inputs)), provider)
    assert session.get_outputs()[0].shape == ["N", "C", "rows", 7]


@each_operator
@pytest.mark.parametrize(
    "declare", [lambda shape: None, lambda shape: [None] * len(shape), list], ids=["rank", "dims", "nothing"]
)
def test_a_later_shape_node_is_right_whatever_is_unknown(provider, op_type, declare):
    inputs = example_inputs(op_type)
    node = example_node(op_type, inputs)
    shapes = [helper.make_node("Shape", [name], [f"{name}_shape"]) for name in node.output]
    declared = {name: (array.dtype, declare(array.shape)) for name, array in inputs.items()}
    model = builders.make_model([node, *shapes], declared, outputs=[each.output[0] for each in shapes])
    expected = run_model(*example_model(op_type, inputs), provider)
    assert [tuple(each) for each in run_model(undeclared(model), inputs, provider)] == [each.shape for each in expected]


def test_results_of_unknown_size_do_not_share_a_buffer(provider):
    volume = example_inputs("ResizeTrilinear")["X"]
    nodes, sizes = [], {f"size{index}": np.array([2 + index, 9 - index, 3 + 2 * index]) for index in range(4)}
    source, expected = "X", volume
    for name, size in sizes.items():
        nodes += [
            builders.resize_trilinear(source, name, f"{name}_y"),
            helper.make_node("Neg", [f"{name}_y"], [f"{name}_z"]),
        ]
        source, expected = f"{name}_z", -run_op("ResizeTrilinear", expected, size, provider=provider)
    feeds = {"X": volume, **sizes}
    np.testing.assert_array_equal(
        run_model(undeclared(builders.make_model(nodes, feeds)), feeds, provider)[0], expected
    )


def test_value_info_lets_the_runtime_fold_what_follows(tmp_path):
    nodes = [builders.resize_trilinear(), helper.make_node("Shape", ["Y"], ["shape"])]
    inputs = example_inputs("ResizeTrilinear")
    model = builders.make_model(nodes, {"X": inputs["X"]}, {"target": inputs["target"]}, ["Y", "shape"])
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "folded.onnx")
    output, shape = make_session(model, options=options).run(None, {"X": inputs["X"]})
    assert tuple(shape) == output.shape
    assert [node.op_type for node in onnx.load(tmp_path / "folded.onnx").graph.node] == ["ResizeTrilinear"]


def test_shapes_that_are_wrong_from_the_start_are_still_refused(provider):
    """The runtime drops a shape function's status, so the kernel must check again."""
    model, feeds = example_model("GridSample", example_inputs("GridSample"))
    model.graph.input[1].type.tensor_type.shape.dim[3].dim_value = 3
    with pytest.raises(Exception, match="GridSample: grid has shape"):
        run_model(undeclared(model), {**feeds, "grid": np.zeros((2, 5, 7, 3), np.float32)}, provider)


@pytest.mark.parametrize("outputs", [["dX"], ["dX", ""], ["", "dgrid"]])
def test_each_way_to_omit_an_output(provider, outputs):
    inputs = example_inputs("GridSampleGrad")
    node = helper.make_node("GridSampleGrad", list(inputs), outputs, domain=builders.DOMAIN)
    (result,) = run_model(undeclared(builders.make_model(node, inputs)), inputs, provider)
    assert result.shape == inputs["X" if outputs[0] else "grid"].shape


def test_float16_between_other_float16_nodes(provider):
    """The CPU provider may put Casts around such nodes, and call the float32 kernel."""
    inputs = example_inputs("GridSample", dtype=np.float16)
    nodes = [helper.make_node("Abs", [name], [f"{name}_abs"]) for name in inputs]
    nodes += [builders.grid_sample("X_abs", "grid_abs"), helper.make_node("Abs", ["Y"], ["result"])]
    (result,) = run_model(builders.make_model(nodes, inputs), inputs, provider)
    expected = run_op("GridSample", *map(np.abs, inputs.values()), provider=provider)
    np.testing.assert_array_equal(result, expected, strict=True)
