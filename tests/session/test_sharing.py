"""A session keeps one of each constant and of each read of a shape."""

import numpy as np
import onnxruntime
from rewrite_support import assert_equal_outputs, parse, random_feeds

import ortops
from ortops._inference.skeleton import graphs_in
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
