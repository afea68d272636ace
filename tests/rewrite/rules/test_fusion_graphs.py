"""What fuses and what must not, on graphs that are written out."""

import numpy as np
import onnx
import pytest
from fusion_support import assert_fuses, node_of, noise, setting
from rewrite_support import all_nodes, assert_equal_outputs, ours, parse, random_feeds, run_ours, run_stock

import ortops
from ortops.rewrite import optimize_with_report

BASE = np.stack(np.meshgrid(np.linspace(-1, 1, 7), np.linspace(-1, 1, 5)), axis=-1)[None].astype(np.float32)
IMAGE = "float[1,2,5,7] image"
FLOW = f"{IMAGE}, float[1,5,7,2] flow"
ADD_FLOW = "small = Mul(flow, tenth)  grid = Add(base, small)"
SAMPLE = "y = GridSample<align_corners = 1>(image, grid)"


def graph(inputs, body, outputs="float[1,2,5,7] y", functions="", **constants):
    model = parse(f"g ({inputs}) => ({outputs}) {{ {body} }} {functions}")
    for name, data in {"base": BASE, "tenth": np.float32(0.1), **constants}.items():
        if any(name in node.input for node in all_nodes(model.graph)):
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(data), name))
    return model


def reason(report):
    (entry,) = report.having("not fused")
    return entry.detail


def test_a_regular_base_grid_is_dropped_and_the_fusion_reported():
    optimized, report = assert_fuses(graph(FLOW, f"{ADD_FLOW} {SAMPLE}"), ["FieldWarp"], gone=["Add", "Mul"])
    assert not optimized.graph.initializer
    assert "fused GridSample 'y' -> FieldWarp (displacements)" in str(report)


def test_fusing_can_be_turned_off():
    assert ours(ortops.optimize(graph(FLOW, f"{ADD_FLOW} {SAMPLE}"), fuse=False)) == ["GridSample"]


@pytest.mark.parametrize("where", [(0, 0, 0, 0), (0, 2, 3, 1), (0, 4, 6, 0), (0, 3, 0, 1)])
@pytest.mark.parametrize("error", [2e-6, 1e-2, np.nan])
def test_a_base_grid_that_is_nearly_regular_stays(where, error):
    base = BASE.copy()
    base[where] += error
    model = graph(FLOW, f"{ADD_FLOW} {SAMPLE}", base=base)
    optimized = ortops.optimize(model)
    assert "base" in {each.name for each in optimized.graph.initializer}
    feeds = random_feeds(model)
    assert_equal_outputs(run_ours(optimized, feeds), run_ours(ortops.optimize(model, fuse=False), feeds), 1e-5)


def test_a_base_grid_that_callers_can_override_is_read_at_run_time():
    model = graph(f"{FLOW}, float[1,5,7,2] base", f"{ADD_FLOW} {SAMPLE}")
    feeds = random_feeds(model)
    assert_fuses(model, ["GridSample"], feeds, {name: feeds[name] for name in ("image", "flow")})


def test_a_scale_that_callers_can_override_is_read_at_run_time():
    model = graph(f"{FLOW}, float tenth", f"{ADD_FLOW} {SAMPLE}")
    feeds = random_feeds(model, tenth=np.array(0.3, np.float32))
    assert_fuses(model, ["FieldWarp"], feeds, {name: feeds[name] for name in ("image", "flow")})


@pytest.mark.parametrize(
    ("more", "output", "words"),
    [("", "grid", "its grid is also an output"), ("z = Neg(grid)", "z", "its grid is also read by Neg 'z'")],
)
def test_a_grid_with_another_reader_stays(more, output, words):
    model = graph(FLOW, f"{ADD_FLOW} {SAMPLE} {more}", f"float[1,2,5,7] y, float[1,5,7,2] {output}")
    assert reason(assert_fuses(model, ["GridSample"])[1]) == words


def test_a_grid_that_two_samplers_share_goes():
    body = f'{ADD_FLOW} {SAMPLE} z = GridSample<padding_mode = "border">(image, grid)'
    assert_fuses(graph(FLOW, body, "float[1,2,5,7] y, float[1,2,5,7] z"), ["FieldWarp"] * 2, gone=["Add"])


def test_a_part_of_the_grid_that_has_another_reader_stays_for_it():
    assert_fuses(graph(FLOW, f"{ADD_FLOW} {SAMPLE}", "float[1,2,5,7] y, float[1,5,7,2] small"), ["FieldWarp"])


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("grid = Tanh(flow)", "stopped at Tanh 'grid': it is neither affine arithmetic nor a rearrangement"),
        ("grid = Identity(flow)", "stopped at 'flow': it is an input"),
        ("grid = Mul(flow, flow)", "stopped at Mul 'grid': it is not one field"),
        ("half = Cast<to = 10>(flow)  grid = Cast<to = 1>(half)", "stopped at Cast 'grid': which float16 values"),
    ],
)
def test_the_report_says_where_the_analysis_stopped(body, words):
    _, report = optimize_with_report(graph(FLOW, f"{body} {SAMPLE}"))
    assert words in reason(report)


def test_a_base_grid_with_x_and_y_swapped_is_no_displacement():
    body = f"{ADD_FLOW.replace('grid', 'sum')}  grid = Mul(sum, scale) {SAMPLE}"
    model = graph(FLOW, body, base=BASE[..., ::-1].copy(), scale=np.float32(0.9))
    optimized, _ = assert_fuses(model, ["FieldWarp"])
    assert setting(node_of(optimized, "FieldWarp"), "displacement") == 0


def test_integer_division_in_a_base_grid_is_not_taken_for_a_scale():
    columns = np.broadcast_to(np.arange(7)[:, None], (1, 5, 7, 2))
    body = f"halves = Div(columns, two)  steps = Cast<to = 1>(halves)  grid = Mul(steps, tenth) {SAMPLE}"
    optimized, _ = assert_fuses(graph(IMAGE, body, columns=columns, two=np.int64(2)), None)
    assert "MatrixWarp" not in ours(optimized)


def test_a_base_grid_from_an_operator_without_a_rule_is_evaluated():
    body = f"counts = CumSum(ones, axis)  ramp = Mul(counts, tenth)  grid = Mul(ramp, shift) {SAMPLE}"
    model = graph(f"{IMAGE}, float[1,1,1,2] shift", body, ones=np.ones_like(BASE), axis=np.int64(2))
    assert_fuses(model, ["MatrixWarp"], gone=["CumSum"])


def test_a_random_base_grid_is_not_evaluated():
    optimized = ortops.optimize(graph(IMAGE, f"noise = RandomUniformLike(base)  grid = Add(base, noise) {SAMPLE}"))
    assert "RandomUniformLike" in {node.op_type for node in optimized.graph.node}


@pytest.mark.parametrize("size", [(5, 7), (1, 7), (4, 1), (3, 4, 5)])
@pytest.mark.parametrize(("grid_corners", "corners"), [(0, 0), (1, 1), (0, 1), (1, 0)])
def test_affine_grid(size, grid_corners, corners):
    rank, axes = len(size), ",".join("dhw"[: len(size)])
    model = graph(
        f"float[n,2,{axes}] image, float[n,{rank},{rank + 1}] theta, int64[{rank + 2}] size",
        f"""grid = AffineGrid<align_corners = {grid_corners}>(theta, size)
            y = GridSample<align_corners = {corners}, padding_mode = "border">(image, grid)""",
        f"float[n,2,{','.join('?' * rank)}] y",
    )
    feeds = random_feeds(model, size=np.array([3, 2, *size]))
    optimized = ortops.optimize(model)
    assert ours(optimized) == ["MatrixWarp"]
    assert (node_of(optimized, "MatrixWarp").input[1] == "theta") == (grid_corners == corners)
    # Stock ONNX Runtime has another base coordinate for an axis of length 1.
    assert_equal_outputs(run_ours(optimized, feeds), run_ours(ortops.optimize(model, fuse=False), feeds))


def test_an_empty_batch_stays_empty():
    body = f"grid = AffineGrid(theta, size) {SAMPLE}"
    model = graph("float[n,2,5,7] image, float[n,2,3] theta, int64[4] size", body, "float[n,2,?,?] y")
    feeds = {"image": noise(0, 2, 5, 7), "theta": noise(0, 2, 3), "size": np.array([0, 2, 3, 4])}
    assert run_ours(ortops.optimize(model), feeds)[0].shape == (0, 2, 3, 4)


@pytest.mark.parametrize(("last", "fuses"), [("Identity(points)", True), ("Add(points, tenth)", False)])
def test_a_guarded_divisor_counts_as_one(last, fuses):
    body = f"""moved = MatMul(base, matrix)  top, divisor = Split<axis = -1>(moved, parts)
        size = Abs(divisor)  safe = Greater(size, guard)  ratio = Div(top, divisor)
        points = Where(safe, ratio, top)  grid = {last} {SAMPLE}"""
    base = np.concatenate([BASE, np.ones((1, 5, 7, 1), np.float32)], axis=-1)
    model = graph(f"{IMAGE}, float[3,3] matrix", body, base=base, parts=[2, 1], guard=np.float32(0.25))
    feeds = random_feeds(model, matrix=np.float32([[0.3, 0, 0.6], [0, 0.3, 0], [0.1, 0, 0]]))
    optimized, _ = assert_fuses(model, None, feeds)
    assert ("MatrixWarp" in ours(optimized)) == fuses


def test_a_double_field_with_a_float_image():
    body = f"{ADD_FLOW.replace('grid', 'wide')}  grid = Cast<to = 1>(wide) {SAMPLE}"
    base = np.stack(np.meshgrid(np.linspace(-1, 1, 7), np.linspace(-1, 1, 5)), axis=-1)[None]
    model = graph(f"{IMAGE}, double[1,5,7,2] flow", body, base=base, tenth=0.1)
    assert_fuses(model, ["FieldWarp"], gone=["Cast", "Add"])


def test_inside_a_branch_with_the_grid_outside():
    body = f"""{ADD_FLOW}  y = If(flag) <
        then_branch = a () => (float[1,2,5,7] warped) {{ warped = GridSample(image, grid) }},
        else_branch = b () => (float[1,2,5,7] kept) {{ kept = Neg(image) }}>"""
    model = graph(f"{FLOW}, bool flag", body)
    assert_fuses(model, ["FieldWarp"], *(random_feeds(model, flag=np.array(x)) for x in (True, False)), gone=["Add"])


def test_inside_a_loop_whose_flow_changes():
    body = """y, last = Loop(turns, "", image, flow) <body = turn (
            int64 i, bool go, float[1,2,5,7] picture, float[1,5,7,2] motion
        ) => (bool on, float[1,2,5,7] next, float[1,5,7,2] slower) {
            on = Identity(go)  slower = Mul(motion, tenth)  grid = Add(base, slower)
            next = GridSample<align_corners = 1>(picture, grid)
        }>"""
    assert_fuses(graph(FLOW, body, turns=np.int64(3)), ["FieldWarp"], gone=["Add"])


def test_inside_a_function():
    function = f"@function Warp (image, flow, base, tenth) => (y) {{ {ADD_FLOW} {SAMPLE} }}"
    body = "once = local.Warp(image, flow, base, tenth)  y = local.Warp(once, flow, base, tenth)"
    assert_fuses(graph(FLOW, body, functions=function), ["FieldWarp"] * 2)


def test_a_shape_that_is_read_from_the_grid_does_not_keep_it():
    body = f"{ADD_FLOW} {SAMPLE} size = Shape(grid)"
    model = graph("float[n,2,5,7] image, float[n,5,7,2] flow", body, "float[n,2,5,7] y, int64[4] size")
    assert_fuses(model, ["FieldWarp"], gone=["Add"])


def test_a_long_chain_neither_overflows_the_stack_nor_explodes():
    steps = "".join(f"a{i} = Mul(g{i}, g{i})  g{i + 1} = Sub(a{i}, tenth) " for i in range(400))
    model = graph(f"{IMAGE}, float[1,1,1,2] shift", f"g0 = Mul(base, shift) {steps} grid = Mul(g400, tenth) {SAMPLE}")
    assert_fuses(model, None)


def test_a_transposed_grid_becomes_planar():
    model = graph(f"{IMAGE}, float[1,2,5,7] planes", f"grid = Transpose<perm = [0, 2, 3, 1]>(planes) {SAMPLE}")
    optimized, _ = assert_fuses(model, ["GridSample"], gone=["Transpose"])
    assert setting(node_of(optimized, "GridSample"), "planar_grid") == 1


@pytest.mark.parametrize(("grid", "operator"), [("grid = Tanh(flow)", "GridSample"), (ADD_FLOW, "FieldWarp")])
def test_transposes_around_a_sampler_become_channels_last(grid, operator):
    body = f"image = Transpose<perm = [0, 3, 1, 2]>(x) {grid} {SAMPLE} z = Transpose<perm = [0, 2, 3, 1]>(y)"
    model = graph("float[1,4,6,3] x, float[1,5,7,2] flow", body, "float[1,5,7,3] z")
    optimized, report = assert_fuses(model, [operator], gone=["Transpose"])
    assert setting(node_of(optimized, operator), "channels_last") == 1
    assert "channels_last" in str(report)


@pytest.mark.parametrize(("mode", "operator"), [("linear", "ResizeTrilinear"), ("nearest", "ResizeNearest")])
def test_transposes_around_a_resize_become_channels_last(mode, operator):
    body = f"""first = Transpose<perm = [0, 4, 1, 2, 3]>(x)  y = Resize<mode = "{mode}">(first, "", scales)
        z = Transpose<perm = [0, 2, 3, 4, 1]>(y)"""
    model = graph("float[1,2,3,4,5] x", body, "float[1,4,6,8,5] z", scales=np.float32([1, 1, 2, 2, 2]))
    assert_fuses(model, ["Resize"], gone=["Transpose"])
    assert_fuses(model, [operator], gone=["Transpose"], device="cuda")


@pytest.mark.parametrize(("size", "folded"), [("20,30", 1), ("2,3", 0)])
def test_one_transpose_moves_to_the_smaller_side(size, folded):
    model = graph(f"float[1,{size},2] x, float[1,5,7,2] grid", f"image = Transpose<perm = [0, 3, 1, 2]>(x) {SAMPLE}")
    assert setting(node_of(assert_fuses(model, ["GridSample"])[0], "GridSample"), "channels_last") == folded


@pytest.mark.parametrize(("size", "folded"), [("20,30", 0), ("2,3", 1)])
def test_a_transpose_of_the_result_moves_to_a_smaller_image(size, folded):
    body = f"{SAMPLE} z = Transpose<perm = [0, 2, 3, 1]>(y)"
    model = graph(f"float[1,2,{size}] image, float[1,5,7,2] grid", body, "float[1,5,7,2] z")
    assert setting(node_of(assert_fuses(model, ["GridSample"])[0], "GridSample"), "channels_last") == folded


@pytest.mark.parametrize(("before", "after"), [("0, 3, 2, 1", "0, 2, 3, 1"), ("0, 3, 1, 2", "0, 3, 2, 1")])
def test_other_transposes_stay(before, after):
    body = f"image = Transpose<perm = [{before}]>(x) {SAMPLE} z = Transpose<perm = [{after}]>(y)"
    model = graph("float[1,4,4,4] x, float[1,4,4,2] grid", body, "float[1,4,4,4] z")
    assert setting(node_of(assert_fuses(model, ["GridSample"])[0], "GridSample"), "channels_last") == 0


def test_a_sampler_that_already_has_both_layouts():
    body = """small = Mul(flow, tenth)  grid = Add(base, small)
        y = ai.onnx.contrib.GridSample<channels_last = 1, planar_grid = 1>(image, grid)"""
    model = graph(
        "float[1,4,6,3] image, float[1,2,5,7] flow", body, "float[1,5,7,3] y", base=BASE.transpose(0, 3, 1, 2)
    )
    optimized, feeds = ortops.optimize(model), random_feeds(model)
    assert ours(optimized) == ["FieldWarp"]
    assert_equal_outputs(run_ours(optimized, feeds), run_stock(ortops.restore(model), feeds))


DYNAMIC_WARP = """g (float[n, 2, h, w] x, float[n, 2, h, w] flow) => (float[n, 2, h, w] y)
    <float[1, 2, 3] eye = {1, 0, 0, 0, 1, 0}, float tenth = {0.1}, int64[1] one = {1}, int64[1] four = {4}> {
    whole = Shape(x)  tail = Slice(whole, one, four)  size = Concat<axis = 0>(one, tail)  base = AffineGrid(eye, size)
    field = Transpose<perm = [0, 2, 3, 1]>(flow)  small = Mul(field, tenth)  grid = Add(base, small)"""


def assert_warps_any_flow(model):
    feeds = random_feeds(model)
    assert_fuses(model, ["FieldWarp"], feeds, feeds | {"flow": noise(3, 2, 1, 3)})


def test_a_new_node_does_not_declare_a_name_that_several_inputs_share():
    model = parse(DYNAMIC_WARP + " a = GridSample(x, grid)  b = ReduceMax(grid)  y = Add(a, b) }")
    assert_fuses(model, None, random_feeds(model) | {"flow": noise(3, 2, 1, 3)})


def test_a_fallback_does_not_declare_the_names_that_have_failed_its_test():
    assert_warps_any_flow(parse(DYNAMIC_WARP + " y = GridSample(x, grid) }"))


@pytest.mark.parametrize("name", ["flow", "small"], ids=["read by the fusion", "moved to the fallback"])
@pytest.mark.parametrize(
    "body",
    [
        "(int64 i, bool on, float[n, 2, h, w] NAME) => (bool still, float[n, 2, h, w] z) { z = GridSample(NAME, grid)",
        """(int64 i, bool on, float[n, 2, h, w] a) => (bool still, float[n, 2, h, w] z) <float NAME = {2}> {
            b = Mul(a, NAME)  z = GridSample(b, grid)""",
    ],
    ids=["input", "initializer"],
)
def test_a_body_has_its_own_value_of_an_outer_name(name, body):
    loop = f"""turns = Constant<value = int64 {{2}}>()  go = Constant<value = bool {{1}}>()
        y = Loop(turns, go, x) <body = turn {body.replace("NAME", name)}  still = Identity(on) }}> }}"""
    assert_warps_any_flow(parse(f"{DYNAMIC_WARP} {loop}"))
