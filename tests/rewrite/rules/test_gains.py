"""A fusion reads its inputs where they lie, at any size, and adds few nodes."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from fusion_support import assert_fuses, noise
from rewrite_support import assert_equal_outputs, is_guarded, ours, parse, run_ours, run_stock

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
@pytest.mark.parametrize("side", [6, 40])
def test_a_correlation_reads_a_planar_image_where_it_lies(side, is_dynamic, tmp_path):
    model = parse(CORRELATION.format(h="h", w="w", p="p") if is_dynamic else CORRELATION.format(h=side, w=side, p=4))
    feeds = {"x": noise(1, 8, side, side), "at": noise(1, 4, 9, 2), "q": noise(1, 8, 4, 1)}
    assert operators_run(model, feeds, tmp_path) & {"LocalCorrelation", "Transpose"} == {"LocalCorrelation"}
    assert_equal_outputs(run_stock(ortops.restore(ortops.optimize(model)), feeds), run_stock(model, feeds))


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("side", [6, 40])
def test_a_head_reads_channels_last_scores_where_they_lie(side, is_dynamic, tmp_path):
    model = parse(LABELS.format(h="h", w="w") if is_dynamic else LABELS.format(h=side, w=side))
    feeds = {"x": noise(1, side, side, 5)}
    assert operators_run(model, feeds, tmp_path) & {"ResizeArgMax", "Transpose", "If"} == {"ResizeArgMax"}
    assert_equal_outputs(run_stock(ortops.restore(ortops.optimize(model)), feeds), run_stock(model, feeds))


def test_a_weighted_sum_of_one_channel_stays_a_plain_sampler():
    text = """g (float[1, {0}, 4, 4] x, float[1, 9, 4, 2] at, float[1, 1, 9, 4] w) => (float[1, {0}, 9] y)
        <int64[1] last = {{3}}> {{ s = GridSample(x, at)  t = Mul(s, w)  y = ReduceSum<keepdims = 0>(t, last) }}"""
    assert [ours(ortops.optimize(parse(text.format(c)))) for c in (1, 2)] == [["GridSample"], ["DeformableAttention"]]


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_a_correlation_need_not_test_its_points_or_features(mode, padding):
    sampler = f'GridSample<mode = "{mode}", padding_mode = "{padding}">'
    model = parse(CORRELATION.format(h=6, w=6, p=4).replace("GridSample", sampler))
    feeds = {"x": noise(1, 8, 6, 6), "at": noise(1, 4, 9, 2), "q": noise(1, 8, 4, 1)}
    feeds["at"][0, :2, :4, 0] = feeds["at"][0, 1:3, 2:6, 1] = np.nan, np.inf, -np.inf, 1e30
    feeds["q"][0, 3, 1], feeds["q"][0, 5, 2] = np.nan, np.inf
    fused = ortops.optimize(model)
    assert not is_guarded(fused)
    np.testing.assert_allclose(run_ours(fused, feeds), run_ours(ortops.optimize(model, fuse=False), feeds), atol=2e-5)


@pytest.mark.parametrize("axes", ["h, w", "d, h, w"])
def test_the_lengths_in_a_matrix_take_as_few_nodes_for_any_rank(axes):
    rank = axes.count(",") + 1
    model = parse(f"""g (float[n, 1, {axes}] x, float[n, {rank}, {rank + 1}] theta, int64[{rank + 2}] size) => (y) {{
        grid = AffineGrid(theta, size)  y = GridSample<align_corners = 1>(x, grid) }}""")
    size = np.array([2, 1, *range(5, 5 + rank)])
    feeds = {"x": noise(2, 1, *[4] * rank), "theta": noise(2, rank, rank + 1, scale=0.5), "size": size}
    fused = ortops.optimize(model)
    assert sum(node.op_type != "Constant" for node in fused.graph.node) <= 12
    assert_equal_outputs(run_ours(fused, feeds), run_stock(model, feeds))


def test_a_warp_reads_its_size_from_its_image():
    model = parse("""g (float[n, 2, h, w] x, float[n, 2, 3] theta) => (float[n, 2, ?, ?] y) {
        small = MaxPool<kernel_shape = [3, 3], strides = [2, 2]>(x)  size = Shape(small)
        grid = AffineGrid(theta, size)  y = GridSample(small, grid) }""")
    optimized, _ = assert_fuses(model, ["MatrixWarp"], {"x": noise(2, 2, 9, 12), "theta": noise(2, 2, 3, scale=0.5)})
    assert [node.op_type for node in optimized.graph.node] == ["MaxPool", "Shape", "MatrixWarp"]


def test_guards_with_the_same_assumptions_share_their_test():
    step = "f{j} = Tanh(f{i})  grid{i} = Add(plain, f{j})  y{i} = GridSample(x, grid{i})"
    model = parse(f"""g (float[1, 2, h, w] x, float[1, h, w, 2] f0) => (float[1, 2, ?, ?] y0, float[1, 2, ?, ?] y1)
        <float[1, 2, 3] identity = {{1, 0, 0, 0, 1, 0}}> {{ size = Shape(x)  plain = AffineGrid(identity, size)
        {step.format(i=0, j=1)}  {step.format(i=1, j=2)} }}""")
    all_feeds = [{"x": noise(1, 2, 5, 7), "f0": noise(1, *size, 2, scale=0.2)} for size in ((5, 7), (1, 7))]
    optimized, _ = assert_fuses(model, ["FieldWarp"] * 2, *all_feeds)
    first, second = (node.input for node in optimized.graph.node if node.op_type == "If")
    assert first == second


@pytest.mark.parametrize(("channels", "operator"), [(1, "WindowSample"), (16, "MatrixWarp")])
def test_deep_windows_are_not_copied_into_an_output(channels, operator):
    model = parse(f"""g (float[n, {channels}, 6, 6] x, float[n, 1, 1, 2] at) => (float[n, {channels}, 2, 2] y)
        <float[2, 2, 2] window = {{0, 0, 0.25, 0, 0, 0.25, 0.25, 0.25}}> {{
        grid = Add(at, window)  y = GridSample(x, grid) }}""")
    assert_fuses(model, [operator], {"x": noise(3, channels, 6, 6), "at": noise(3, 1, 1, 2, scale=0.5)})


@pytest.mark.parametrize("batch", [0, 3])
def test_a_perspective_matrix_takes_few_nodes_and_keeps_each_infinity_to_itself(batch):
    model = parse("""g (float[n, 2, h, w] x, float[n, 1, 3, 3] matrix) => (float[n, 2, 2, 2] y)
        <float[2, 2, 3] base = {-1, -1, 1, 1, -1, 1, -1, 1, 1, 1, 1, 1}, int64[2] parts = {2, 1}, float k = {0.125}> {
        moved = MatMul(base, matrix)  plane, depth = Split<axis = 3>(moved, parts)  ratio = Div(plane, depth)
        grid = Add(ratio, k)  y = GridSample<padding_mode = "border">(x, grid) }""")
    feeds = {"x": noise(batch, 2, 5, 7), "matrix": np.eye(3, dtype="f") / 2 + noise(batch, 1, 3, 3, scale=0.1)}
    feeds["matrix"][:1, 0, 2, 0] = np.inf
    fused = ortops.optimize(model)
    assert ours(fused) == ["MatrixWarp"] and sum(node.op_type != "Constant" for node in fused.graph.node) <= 8
    assert_equal_outputs(run_ours(fused, feeds), run_ours(ortops.optimize(model, fuse=False), feeds))
