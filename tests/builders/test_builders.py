import pickle
import re
import typing

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx import TensorProto, helper
from op_examples import declared_shape, each_operator, example_inputs
from op_runner import run_model

import ortops
from ortops import builders
from ortops._schema.operators import OPERATORS

FEEDS = example_inputs("GridSample")


def builder_of(op_type):
    return getattr(builders, re.sub(r"(?<=[a-z])(?=[A-Z0-9])", "_", op_type).lower())


def test_a_builder_describes_itself():
    hints = typing.get_type_hints(builders.matrix_warp)
    assert (hints["X"], hints["align_corners"], hints["divisor_guard"]) == (str, bool, float)
    assert typing.get_args(hints["padding_mode"]) == ("zeros", "border", "reflection")
    assert "perspective" in builders.matrix_warp.__doc__
    assert pickle.loads(pickle.dumps(builders.resize_2d)) is builders.resize_2d


def other_value(attribute):
    if isinstance(attribute.default, tuple):
        return tuple(range(2, 2 + (len(attribute.default) or 3)))
    if attribute.name == "steps":
        return "Resize Add:3"
    return attribute.values[1] if attribute.values[1:] else attribute.default + 2


@each_operator
def test_every_argument_reaches_the_node(op_type):
    operator = OPERATORS[op_type]
    names = {each.name: f"my_{each.name}" for each in operator.inputs + operator.outputs}
    attributes = {each.name: other_value(each) for each in operator.attributes}
    node = builder_of(op_type)(**names, **attributes, name="mine")
    assert (node.domain, node.op_type, node.name) == ("ai.onnx.contrib", op_type, "mine")
    assert [*node.input, *node.output] == list(names.values())
    assert {name: each.value for name, each in ir.serde.deserialize_node(node).attributes.items()} == attributes


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: builders.grid_sample(mode="area"), ValueError, "GridSample: mode must be one of linear.*'area'"),
        (lambda: builders.grid_sample(align_corners=2), ValueError, "align_corners must be one of 0, 1"),
        (lambda: builders.grid_sample(align_corners="1"), ValueError, "align_corners"),
        (lambda: builders.matrix_warp(divisor_guard=float("nan")), ValueError, "divisor_guard"),
        (lambda: builders.grid_sample("X", ""), ValueError, r"inputs must be \(X, grid\)"),
        (lambda: builders.grid_sample(FEEDS["X"]), TypeError, "tensor names"),
        (lambda: builders.grid_sample_grad(dX=None, dgrid=None), ValueError, "outputs must be"),
        (lambda: builders.make_node("Warp", ["X"], ["Y"]), ValueError, "no operator 'Warp'"),
        (lambda: builders.make_node("GridSample", ["X", "g", "h"], ["Y"]), ValueError, "inputs must be"),
        (lambda: builders.make_node("GridSample", ["X", "g"], ["Y"], padding="zeros"), ValueError, "no attribute"),
        (lambda: builders.make_ir_node("GridSample", ["X", "grid"]), TypeError, "onnx_ir.Value"),
        (lambda: builders.make_model([], FEEDS), ValueError, "at least one node"),
        (lambda: builders.make_model(builders.grid_sample(grid="flow"), FEEDS), ValueError, "'flow' is not an input"),
        (lambda: builders.make_model(builders.grid_sample(Y="X"), FEEDS), ValueError, "'X' is defined twice"),
        (lambda: builders.make_model(builders.grid_sample(), FEEDS, outputs=["Z"]), ValueError, "output 'Z'"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("image", "error", "message"),
    [
        ((np.int32, None), ValueError, "X of type int32.*except with mode nearest"),
        ((np.float32, [-1, 3, 4, 6]), ValueError, "dynamic axis"),
        ([2, 3, 4, 6], TypeError, r"\(dtype, shape\) pair"),
    ],
)
def test_bad_model_inputs(image, error, message):
    with pytest.raises(error, match=message):
        builders.make_model(builders.grid_sample(), {**FEEDS, "X": image})


def test_a_model_with_dynamic_axes_loads_in_the_oldest_runtime_and_runs():
    nodes = [helper.make_node("Shape", ["X"], ["size"]), builders.affine_grid(), builders.grid_sample()]
    inputs = {"X": (np.float32, ["N", 3, "H", None]), "theta": (TensorProto.FLOAT, ["N", 2, 3])}
    model = builders.make_model(nodes, inputs)
    onnx.checker.check_model(model, full_check=True)
    assert model.ir_version <= 10 and max(each.version for each in model.opset_import) <= 21
    shapes = {each.name: declared_shape(each) for each in (*model.graph.value_info, *model.graph.output)}
    assert shapes == {"size": (4,), "grid": ("N", "H", None, 2), "Y": ("N", 3, "H", None)}
    mirror = np.float32([[[-1, 0, 0], [0, 1, 0]]] * 2)
    np.testing.assert_allclose(
        run_model(model, {"X": FEEDS["X"], "theta": mirror})[0], FEEDS["X"][..., ::-1], atol=1e-5
    )


def test_nodes_fit_into_a_helper_graph():
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape) for name, array in FEEDS.items()]
    output = helper.make_tensor_value_info("Y", TensorProto.FLOAT, [2, 3, 5, 7])
    graph = helper.make_graph([builders.grid_sample(mode="bicubic")], "mine", inputs, [output])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17), builders.opset_import()], ir_version=8)
    onnx.checker.check_model(model, full_check=True)
    np.testing.assert_array_equal(run_model(model, FEEDS)[0], ortops.grid_sample(*FEEDS.values(), "bicubic"))


def test_nodes_fit_into_an_ir_graph():
    image, theta = ir.val("X", ir.DataType.FLOAT, ["N", 3, "H", "W"]), ir.val("theta", ir.DataType.FLOAT, ["N", 2, 3])
    size = ir.val("size", const_value=ir.tensor(np.array([2, 3, 5, 7]), name="size"))
    grid = builders.make_ir_node("AffineGrid", [theta, size])
    sample = builders.make_ir_node("GridSample", [image, *grid.outputs], padding_mode="border")
    gradient = builders.make_ir_node("GridSampleGrad", [*sample.outputs, image, *grid.outputs], [None, "dgrid"])
    assert (sample.outputs[0].dtype, sample.outputs[0].shape) == (ir.DataType.FLOAT, ir.Shape([2, 3, 5, 7]))
    graph = ir.Graph(
        [image, theta],
        [sample.outputs[0], gradient.outputs[1]],
        nodes=[grid, sample, gradient],
        initializers=[size],
        opset_imports={"": 21, builders.DOMAIN: 1},
        name="mine",
    )
    feeds = {"X": FEEDS["X"], "theta": example_inputs("AffineGrid")["theta"]}
    output, dgrid = run_model(ir.to_proto(ir.Model(graph, ir_version=10)), feeds)
    points = ortops.affine_grid(feeds["theta"], (2, 3, 5, 7))
    np.testing.assert_array_equal(output, ortops.grid_sample(FEEDS["X"], points, padding_mode="border"))
    np.testing.assert_array_equal(dgrid, ortops.grid_sample_grad(output, FEEDS["X"], points)[1])
