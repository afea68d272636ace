"""A session keeps one of each constant and of each read of a shape."""

import numpy as np
import onnx
import onnxruntime
import pytest
from rewrite_support import assert_equal_outputs, parse, random_feeds

import ortops
from ortops._inference.skeleton import graphs_in
from ortops._session.loading import Loading
from ortops._session.sharing import without_repeats

MODEL = """g (float[n, 2, h, w] x, float[n, h, w, 2] at, bool flag) => (float[n, 2, h, w] y, int64[4] size, float z) {
    a = Constant<value = float {0.5}>()  b = Constant<value = float {0.5}>()  c = Constant<value = float {0.25}>()
    inside = Constant<value = float {0.5}>()  minus_a = Neg(a)  minus_b = Neg(b)  minus_c = Neg(c)
    first = Shape(x)  second = Shape(x)  size = Shape(x)  other = Shape(at)
    p = Expand(minus_a, first)  q = Expand(minus_b, second)  r = Expand(minus_c, other)
    grid = Mul(at, r)  s = GridSample(x, grid)  t = Mul(s, p)  u = Mul(s, q)  y = Add(t, u)
    z = If(flag) <then_branch = e () => (k) { k = Abs(inside) }, else_branch = f () => (m) { m = Neg(inside) }> }"""


def dropped(replaced):
    model = parse(MODEL)
    shared = without_repeats(model, list(graphs_in(model.graph)), replaced)
    assert model == parse(MODEL)
    return {node.output[0] for node in model.graph.node} - {node.output[0] for node in shared.graph.node}


def test_only_repeats_go_that_no_output_or_body_names():
    assert dropped(replaced=()) == {"b", "minus_b", "second", "q"}
    assert dropped(replaced={"a"}) == dropped(replaced={"b"}) == {"second"}


def test_the_options_replace_one_of_two_equal_constants():
    model, value = parse(MODEL), onnxruntime.OrtValue.ortvalue_from_numpy(np.array(3, np.float32))
    feeds, results = random_feeds(model, flag=np.array(True)), []
    for kind in (onnxruntime.InferenceSession, ortops.InferenceSession):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_initializer("b", value)
        results.append((session := kind(model.SerializeToString(), options)).run(None, feeds))
    assert session.report.has_changes
    assert_equal_outputs(*results)


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_weight_of_a_body_has_an_outer_name(tmp_path, is_replaced):
    model = parse("""g (float[1, 2, 5, 7] x, float[1, 5, 7, 2] flow) => (float[1, 2, 5, 7] y)
        <float[1, 2, 3] eye = {1, 0, 0, 0, 1, 0}, int64[4] size = {1, 2, 5, 7}, int64 turns = {2}, bool go = {1}> {
        base = AffineGrid(eye, size)  grid = Add(base, flow)
        y = Loop(turns, go, x) <body = turn (int64 i, bool on, float[1, 2, 5, 7] a) => (bool still, z) {
            b = Mul(a, flow)  z = GridSample(b, grid)  still = Identity(on) }> }""")
    weight = np.linspace(1, 2, 70, dtype=np.float32).reshape(1, 2, 5, 7)
    model.graph.node[-1].attribute[0].g.initializer.append(onnx.numpy_helper.from_array(weight, "flow"))
    feeds, results = random_feeds(model), []
    onnx.save(model, path := tmp_path / "model.onnx", save_as_external_data=True, size_threshold=200)
    value = onnxruntime.OrtValue.ortvalue_from_numpy(weight * 3)
    for kind in (onnxruntime.InferenceSession, ortops.InferenceSession):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if is_replaced:
            options.add_initializer("flow", value)
        results.append((session := kind(path, options)).run(None, feeds))
    assert session.report.has_changes != is_replaced
    assert_equal_outputs(*results)


def test_a_saved_model_keeps_the_notes_that_a_session_drops(tmp_path, monkeypatch):
    model, forms, written = parse(MODEL), Loading.forms, []
    monkeypatch.setattr(Loading, "forms", lambda self: (written.append(x.source) or x for x in forms(self)))
    for node in model.graph.node:
        node.metadata_props.add(key="trace", value="in forward")
    options = onnxruntime.SessionOptions()
    for path in ("", str(tmp_path / "saved.onnx")):
        options.optimized_model_filepath = path
        assert ortops.InferenceSession(model, options).report.has_changes
    assert [b"in forward" in each for each in written] == [False, True]
