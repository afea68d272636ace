"""Weights pass through a session's rewrite unparsed, wherever a model keeps them."""

import io

import numpy as np
import onnx
import onnxruntime
import pytest
from rewrite_support import assert_equal_outputs, parse, random_feeds

import ortops
from ortops._session.outline import Outline

PLACES = ["initializer", "Constant", "initializer in a body", "Constant in a body"]


def with_weight(place):
    model = parse("""g (float[n, 2, h, 1024] x, bool flag) => (float[?, ?, ?, ?] y) <float[4] s = {1, 1, 2, 1}> {
        big = Resize<mode = "linear">(x, , s)
        y = If(flag) <then_branch = a () => (p) { p = Mul(big, w) }, else_branch = b () => (q) { q = Neg(big) }> }""")
    graph = model.graph.node[1].attribute[0].g if "body" in place else model.graph
    weight = onnx.numpy_helper.from_array(np.arange(1024, dtype=np.float32), "w")
    if "Constant" in place:
        graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=weight))
    else:
        graph.initializer.append(weight)
    return model


@pytest.mark.parametrize("place", PLACES)
def test_a_weight_is_left_out_and_comes_back(place):
    model = with_weight(place)
    outline = Outline(io.BytesIO(model.SerializeToString()), "the model")
    assert outline.model.ByteSize() < 1000
    assert onnx.load_from_string(b"".join(outline.pieces(outline.model))) == model


@pytest.mark.parametrize("place", PLACES)
def test_the_session_computes_and_describes_what_stock_does(place):
    model = with_weight(place)
    ours, stock = (kind(model.SerializeToString()) for kind in (ortops.InferenceSession, onnxruntime.InferenceSession))
    feeds = random_feeds(model, flag=np.array(True))
    assert ours.report.has_changes
    assert_equal_outputs(ours.run(None, feeds), stock.run(None, feeds), 1e-4)
    assert ours.get_outputs()[0].shape == stock.get_outputs()[0].shape


def test_a_long_list_is_parsed_as_it_is():
    model = with_weight("initializer")
    model.graph.initializer[1].CopyFrom(onnx.numpy_helper.from_array(np.array(["word"] * 2000, object), "w"))
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("list", list(range(3000))))
    assert Outline(io.BytesIO(model.SerializeToString()), "the model").model == model


@pytest.mark.parametrize("is_raw", [False, True])
def test_a_raw_weight_is_read_without_parsing(is_raw):
    model, numbers = with_weight("initializer"), np.arange(1024, dtype=np.float32).reshape(2, 512)
    model.graph.initializer[1].CopyFrom(onnx.helper.make_tensor("w", 1, numbers.shape, numbers, raw=is_raw))
    outline = Outline(io.BytesIO(model.SerializeToString()), "the model")
    found = outline.elements(outline.model.graph.initializer[1])
    assert np.array_equal(found, numbers) if is_raw else found is None
