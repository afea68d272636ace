"""A fusion that rearranges an input runs only where that pays. If the lengths are dynamic, each run decides."""

import json
from pathlib import Path

import onnxruntime
import pytest
from fusion_support import noise
from rewrite_support import assert_equal_outputs, is_guarded, parse, run_stock

import ortops

CORRELATION = """g (float[1, 8, {h}, {w}] x, float[1, {p}, 9, 2] at, float[1, 8, {p}, 1] q) => (float[1, {p}, 9] y)
    <int64[1] channels = {{1}}> {{
    samples = GridSample(x, at)  products = Mul(samples, q)  y = ReduceSum<keepdims = 0>(products, channels) }}"""
LABELS = """g (float[1, {h}, {w}, 5] x) => (int64[1, 16, 16] y) <int64[4] size = {{1, 16, 16, 5}}> {{
    scores = Resize<mode = "linear">(x, , , size)  y = ArgMax<axis = 3, keepdims = 0>(scores) }}"""


def operators_run(model, feeds, tmp_path):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = ortops.InferenceSession(model, options)
    assert_equal_outputs(session.run(None, feeds), run_stock(model, feeds))
    return {event["args"].get("op_name") for event in json.loads(Path(session.end_profiling()).read_text())}


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize(("side", "pays"), [(6, True), (40, False)])
def test_a_large_image_is_not_rearranged_for_a_small_result(side, pays, is_dynamic, tmp_path):
    model = parse(CORRELATION.format(h="h", w="w", p="p") if is_dynamic else CORRELATION.format(h=side, w=side, p=4))
    feeds = {"x": noise(1, 8, side, side), "at": noise(1, 4, 9, 2), "q": noise(1, 8, 4, 1)}
    ran = operators_run(model, feeds, tmp_path)
    assert ("LocalCorrelation" in ran, "Transpose" in ran) == (pays, pays)
    assert is_guarded(ortops.optimize(model)) or not is_dynamic


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("side", [6, 40])
def test_a_head_reads_channels_last_scores_where_they_lie(side, is_dynamic, tmp_path):
    model = parse(LABELS.format(h="h", w="w") if is_dynamic else LABELS.format(h=side, w=side))
    feeds = {"x": noise(1, side, side, 5)}
    assert operators_run(model, feeds, tmp_path) & {"ResizeArgMax", "Transpose", "If"} == {"ResizeArgMax"}
    assert_equal_outputs(run_stock(ortops.restore(ortops.optimize(model)), feeds), run_stock(model, feeds))
