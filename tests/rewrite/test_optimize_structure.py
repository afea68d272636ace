"""Control flow, local functions, and everything in a model that a rewrite must keep."""

import numpy as np
import onnx
import pytest
from rewrite_support import (
    all_nodes,
    assert_equal_outputs,
    assert_keeps_results,
    ours,
    parse,
    random_feeds,
    run_ours,
    run_stock,
)

import ortops

UPSAMPLE = """g (float[n, 2, 3, 4, 5] x) => (float[n, 2, 6, 8, 10] y) <float[5] s = {1, 1, 2, 2, 2}, float spare = {7}>
    { idle = Neg (x) [up] r = Resize <mode = "linear"> (x, , s) [after] y = Tanh (r) }"""

CONTROL_FLOW = """g (float[1, 2, 3, 3, 3] x, float[1, 3, 3, 3, 3] grid, bool flag) => (float[?, ?, ?, ?, ?] y)
    <float[5] s = {1, 1, 2, 2, 2}, int64 trips = {2}, bool go = {1}>
    {
        val_0 = Loop (trips, go, x) <body = step (int64 i, bool on, float[1, 2, 3, 3, 3] a) => (bool still, b)
            { still = Identity (on) b = GridSample (a, grid) }>
        y = If (flag) <
            then_branch = up () => (float[?, ?, ?, ?, ?] c) { c = Resize <mode = "linear"> (val_0, , s) },
            else_branch = near () => (float[?, ?, ?, ?, ?] d) { d = Resize (val_0, , s) }>
    }"""

FUNCTIONS = """g (float[1, 2, 3, 3, 3] x, float[1, 3, 3, 3, 3] grid) => (float[1, 2, 12, 12, 12] y)
    { a = local.Outer (x, grid) y = local.Double (a) }
    @function Outer (x, grid) => (y) { a = GridSample (x, grid) y = local.Double (a) }
    @function Double (x) => (y)
    { s = Constant <value_floats = [1.0, 1.0, 2.0, 2.0, 2.0]> () y = Resize <mode = "linear"> (x, , s) }"""

PARAMETRISED_FUNCTIONS = """g (float[1, 2, 3, 3, 3] x) => (float[?, ?, ?, ?, ?] y)
    <float[5] spatial = {1, 1, 2, 2, 2}, float[5] channels = {1, 2, 1, 1, 1}>
    { a = local.Outer <how = "linear"> (x, spatial) b = local.Scale <how = "nearest"> (a, channels)
      y = local.Plain (b) }
    @function Outer <how> (x, s) => (y) { y = local.Scale <how: string = @how> (x, s) }
    @function Scale <how> (x, s) => (y) { y = Resize <mode: string = @how> (x, , s) }
    @function Plain (x) => (y) { y = Neg (x) }"""


@pytest.mark.parametrize("flag", [True, False])
def test_inside_if_and_loop(flag):
    operators = ["GridSample", "Resize", "Resize"]
    optimized = assert_keeps_results(parse(CONTROL_FLOW), operators, flag=np.array(flag))
    assert [tensor.name for tensor in optimized.graph.initializer] == ["trips", "go"]


def test_inside_nested_local_functions():
    assert_keeps_results(parse(FUNCTIONS), ["GridSample", "Resize", "Resize"])


def test_functions_with_nothing_to_replace_are_kept():
    model = parse(FUNCTIONS.replace("GridSample (x, grid)", "Neg (x)").replace('"linear"', '"area"'))
    assert [function.name for function in ortops.optimize(model).functions] == ["Outer", "Double"]


def test_each_call_of_a_function_is_judged_by_its_own_arguments():
    optimized = assert_keeps_results(parse(PARAMETRISED_FUNCTIONS), ["ResizeTrilinear"], "cuda")
    assert [function.name for function in optimized.functions] == ["Plain"]


@pytest.mark.parametrize("text", [CONTROL_FLOW, FUNCTIONS, PARAMETRISED_FUNCTIONS], ids=["flow", "plain", "passed"])
def test_nested_nodes_are_restored_and_made_portable(text):
    model = parse(text)
    feeds = random_feeds(model)
    expected = run_stock(model, feeds)
    restored, portable = ortops.restore(ortops.optimize(model)), ortops.optimize(model, portable=True)
    assert ours(restored) == []
    for result in (restored, portable):
        onnx.checker.check_model(result, full_check=True)
        assert_equal_outputs(run_stock(result, feeds), expected)
    assert_equal_outputs(run_ours(portable, feeds), expected)


def test_names_metadata_and_dynamic_axes_survive():
    model = parse(UPSAMPLE)
    model.doc_string, model.producer_name, model.model_version, model.graph.doc_string = "doc", "maker", 3, "graph"
    onnx.helper.set_model_props(model, {"licence": "MIT"})
    model.graph.node[1].doc_string = "node"
    model.graph.node[1].metadata_props.add(key="source", value="line 1")
    optimized = ortops.optimize(model)

    for field in ("doc_string", "producer_name", "model_version", "metadata_props", "ir_version"):
        assert getattr(optimized, field) == getattr(model, field)
    for field in ("name", "doc_string", "input", "output"):
        assert getattr(optimized.graph, field) == getattr(model.graph, field)
    (node,) = (node for node in optimized.graph.node if node.domain)
    assert (node.name, node.output, node.doc_string, node.metadata_props[0].value) == ("up", ["r"], "node", "line 1")
    (info,) = (info for info in optimized.graph.value_info if info.name == "r")
    assert [dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim] == ["n", 2, 6, 8, 10]


def test_only_what_the_rewrite_made_dead_is_removed():
    optimized = ortops.optimize(parse(UPSAMPLE))
    assert [tensor.name for tensor in optimized.graph.initializer] == ["spare"]
    assert [node.op_type for node in optimized.graph.node] == ["Neg", "Constant", "Resize", "Tanh"]


@pytest.mark.parametrize("text", [UPSAMPLE, CONTROL_FLOW, PARAMETRISED_FUNCTIONS], ids=["plain", "flow", "inlined"])
def test_the_argument_is_unchanged_and_a_second_pass_changes_nothing(text):
    model = parse(text)
    before = model.SerializeToString()
    ortops.optimize(model, portable=True)
    optimized = ortops.optimize(model)
    assert model.SerializeToString() == before
    before = optimized.SerializeToString()
    ortops.restore(optimized)
    assert optimized.SerializeToString() == before
    assert all_nodes(ortops.optimize(optimized)) == all_nodes(optimized)


def test_an_overridable_size_stays_overridable():
    model = parse(
        """g (float[1, 2, 3] theta, int64[4] size) => (int64[4] shape) <int64[4] size = {1, 1, 2, 2}>
        { grid = AffineGrid (theta, size) shape = Shape (grid) }"""
    )
    feeds = random_feeds(model, size=np.array([1, 1, 5, 7]))
    assert run_ours(ortops.optimize(model), feeds)[0].tolist() == [1, 5, 7, 2]


def test_external_weights_that_are_not_loaded_keep_their_place(tmp_path):
    model = parse(UPSAMPLE.replace("Relu (r)", "Mul (r, w)"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((6, 8, 10), np.float32), "w"))
    feeds = random_feeds(model)
    expected = run_stock(model, feeds)
    onnx.save(model, tmp_path / "in.onnx", save_as_external_data=True, location="weights")
    onnx.save(ortops.optimize(onnx.load(tmp_path / "in.onnx", load_external_data=False)), tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").stat().st_size < (tmp_path / "weights").stat().st_size
    assert_equal_outputs(run_ours(tmp_path / "out.onnx", feeds), expected)


def test_sparse_initializers_survive():
    model = parse(UPSAMPLE.replace("Relu (r)", "Add (r, w)"))
    values, indices = onnx.numpy_helper.from_array(np.float32([5]), "w"), onnx.numpy_helper.from_array(np.int64([3]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [10]))
    optimized = ortops.optimize(model)
    assert ours(optimized) == ["Resize"]
    feeds = random_feeds(model)
    assert_equal_outputs(run_ours(optimized, feeds), run_stock(model, feeds))


def test_a_path_is_refused_with_the_remedy():
    with pytest.raises(TypeError, match=r"onnx\.load"):
        ortops.optimize("model.onnx")
