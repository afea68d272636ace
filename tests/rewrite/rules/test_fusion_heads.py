"""Heads that reduce what they resize, and what only looks like one."""

import numpy as np
import onnx
import pytest
import torch
from fusion_support import IMAGE_AXES, assert_fuses, export, noise
from rewrite_support import assert_equal_outputs, ours, parse, random_feeds, run_ours, run_stock
from torch.nn import functional

import ortops
from ortops._cli import main
from ortops.rewrite import optimize_with_report

ARG_MAX, SOFTMAX_SUM = ["ResizeArgMax"], ["ResizeSoftmaxSum"]
LARGE = ("Resize", "Upsample", "Softmax", "LogSoftmax", "ArgMax", "ArgMin", "ReduceSum", "MatMul", "Einsum", "Tile")
IMAGE, VOLUME = "float[n, 5, h, w] x", "float[n, 1, 3, h, w] x"
CONSTANTS = """float[4] s4 = {1, 1, 2, 2.5}, float[5] s5 = {1, 1, 2, 2, 1.5}, int64[1] one = {1}, int64[1] two = {2},
    int64[1] last = {-1}, int64[1] end = {99}, int64[1] start = {-99}, int64 zero = {0}, float k = {-3},
    float[5] v = {3, -1, 4, 1, 5}, float[1, 5, 1, 1] w5 = {3, -1, 4, 1, 5}, float[6, 1, 1] w6 = {0, 1, 2, 3, 4, 5},
    int64[3] rows = {0, 0, -1}"""
UP = 'r = Resize <mode = "linear"> (x, , s4)'
UP_3D = 'r = Resize <mode = "linear", coordinate_transformation_mode = "align_corners"> (x, , s5)'
SOFTMAX = "p = Softmax <axis = 1> (r)"
SUM = "m = Mul (p, w5) y = ReduceSum (m, one)"


def model_of(body, inputs=IMAGE, opset=20, more=""):
    """Declares the result as ONNX infers it."""
    model = parse(f"g ({inputs}) => (y {more}) <{CONSTANTS}> {{ {body} }}", opset)
    for info, array in zip(model.graph.output, run_stock(model, random_feeds(model)), strict=True):
        info.type.tensor_type.elem_type = 1 if array.dtype == np.float32 else 7
        info.type.tensor_type.shape.dim.extend([type(info.type.tensor_type.shape).Dimension()] * array.ndim)
    return model


@pytest.mark.parametrize(
    ("inputs", "body", "operators"),
    [
        (IMAGE, f"{UP} y = ArgMax <axis = 1> (r)", ARG_MAX),
        (IMAGE, f"{UP} y = ArgMin <axis = -3, keepdims = 0> (r)", ARG_MAX),
        (IMAGE, f"{UP} {SOFTMAX} y = ArgMax <axis = 1> (p)", ARG_MAX),
        (IMAGE, f"{UP} t = Div (r, k) p = LogSoftmax <axis = 1> (t) y = ArgMax <axis = 1> (p)", ARG_MAX),
        (IMAGE, f"{UP} t = Transpose <perm = [0, 3, 2, 1]> (r) y = ArgMax <axis = 3, keepdims = 0> (t)", ARG_MAX),
        (IMAGE, f"{UP} t = Gather (r, zero) y = ArgMax <keepdims = 0> (t)", ARG_MAX),
        (IMAGE, f"{UP} t = Slice (r, one, end, two) y = ArgMax <axis = 1> (t)", None),
        ("float[2, 5, 3, 4] x", f"{UP} t = Reshape (r, rows) y = ArgMax <axis = 1> (t)", ARG_MAX),
        (
            "float[n, 4, 3, 5] x",
            's = Constant <value_floats = [1.0, 2.0, 3.0, 1.0]> () r = Resize <mode = "linear"> (x, , s) '
            "y = ArgMax <axis = 3> (r)",
            ARG_MAX,
        ),
        ("float[n, 4, d, h, w] x", f"{UP_3D} y = ArgMax <axis = 1> (r)", ARG_MAX),
        (VOLUME, f"{UP_3D} t = Squeeze (r, one) y = ArgMax <axis = 1, keepdims = 0> (t)", ARG_MAX),
        (IMAGE, f"{UP} {SOFTMAX} {SUM}", SOFTMAX_SUM),
        (f"{IMAGE}, float t", f"{UP} u = Mul (t, r) p = Softmax <axis = 1> (u) {SUM}", SOFTMAX_SUM),
        (f"{IMAGE}, float[5] u", f'{UP} {SOFTMAX} y = Einsum <equation = "nchw,c->nwh"> (p, u)', SOFTMAX_SUM),
        (IMAGE, f"{UP} t = Transpose <perm = [0, 2, 3, 1]> (r) p = Softmax (t) y = MatMul (p, v)", SOFTMAX_SUM),
        (IMAGE, f"{UP} {SOFTMAX} y = Conv (p, w5)", SOFTMAX_SUM),
        (
            VOLUME,
            f"{UP_3D} t = Gather <axis = 1> (r, zero) u = Neg (t) p = Softmax <axis = 1> (u) m = Mul (w6, p) "
            "y = ReduceSum <keepdims = 0> (m, one)",
            SOFTMAX_SUM,
        ),
        (
            "float[2, 3, 3, 4, 4] x",
            f"{UP_3D} p = Softmax <axis = 2> (r) m = Mul (p, w6) y = ReduceSum (m, two)",
            SOFTMAX_SUM,
        ),
    ],
)
def test_heads_are_found_by_what_they_compute(inputs, body, operators):
    optimized, _ = assert_fuses(model_of(body, inputs), operators, gone=LARGE)
    assert {*ARG_MAX, *SOFTMAX_SUM} & set(ours(optimized))


@pytest.mark.parametrize("batch", ["1", "n"])
@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize(
    ("axes", "end"),
    [
        ("2, 3", "y = ArgMax <axis = 1, keepdims = {}> (r)"),
        ("1, 2", "y = ArgMax <axis = 3, keepdims = {}> (r)"),
        ("2, 3", SOFTMAX + " m = Mul (p, w5) y = ReduceSum <keepdims = {}> (m, one)"),
        ("1, 2", "p = Softmax (r) m = Mul (p, v) y = ReduceSum <keepdims = {}> (m, last)"),
    ],
)
def test_no_node_copies_the_result(batch, keepdims, axes, end):
    resize = f's = Constant <value_ints = [7, 9]> () r = Resize <mode = "linear", axes = [{axes}]> (x, , , s) '
    optimized, _ = assert_fuses(model_of(resize + end.format(keepdims), f"float[{batch}, 5, 4, 5] x"), None, gone=LARGE)
    assert optimized.graph.node[-1].op_type in (*ARG_MAX, *SOFTMAX_SUM)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("y = ArgMax <axis = 2> (r)", "neither the channels"),
        ("t = Slice (r, one, end, one) y = ArgMax <axis = 1> (t)", "whole axis"),
        ("t = Slice (r, last, start, one, last) y = ArgMax <axis = 1> (t)", "plain multiple"),
        ("t = Mul (r, w5) y = ArgMax <axis = 1> (t)", "scaled alike"),
        ("t = Mul (r, r) y = ArgMax <axis = 1> (t)", "plain multiple"),
        ("t = Div (k, r) y = ArgMax <axis = 1> (t)", "plain multiple"),
        ("t = Sigmoid (r) y = ArgMax <axis = 1> (t)", None),
        ("p = Softmax (r) y = ArgMax <axis = 1> (p)", "softmax does not run along"),
        (f"{SOFTMAX} y = ArgMin <axis = 1> (p)", "largest probability"),
        (f"{SOFTMAX} m = Mul (p, k) y = ArgMax <axis = 1> (m)", "largest probability"),
        (f"{SOFTMAX} m = Mul (p, w5) y = ArgMax <axis = 1> (m)", "largest probability"),
        (f"p = Softmax <axis = 2> (r) {SUM}", "softmax does not run along"),
        (f"p = LogSoftmax <axis = 1> (r) {SUM}", None),
        (f"{SOFTMAX} t = Abs (r) m = Mul (p, t) y = ReduceSum (m, one)", "weights differ"),
        (f"{SOFTMAX} m = Mul (p, w5) y = ReduceSum (m)", "one axis"),
        (f"{SOFTMAX} y = Conv <strides = [2, 2]> (p, w5)", "more than a weighted sum"),
    ],
)
def test_look_alikes_keep_their_results(body, reason):
    _, report = assert_fuses(model_of(f"{UP} {body}", "float[2, 5, 3, 4] x"), ["Resize2D" if reason else "Resize"])
    assert [reason in entry.detail for entry in report.having("not fused")] == [True] * bool(reason), report


def test_a_cubic_resize_is_no_head():
    assert_fuses(model_of('r = Resize <mode = "cubic"> (x, , s4) y = ArgMax <axis = 1> (r)'), ["Resize"])


@pytest.mark.parametrize(
    ("softmax", "operators"),
    [
        ("p = Softmax <axis = 1> (r)", ["Resize2D"]),
        (
            "t = Transpose <perm = [0, 3, 2, 1]> (r) u = Softmax <axis = 3> (t) "
            "p = Transpose <perm = [0, 3, 2, 1]> (u)",
            SOFTMAX_SUM,
        ),
    ],
)
def test_before_opset_13_a_softmax_covers_all_later_axes(softmax, operators):
    body = f'r = Resize <mode = "linear"> (x, v, s4) {softmax} m = Mul (p, w5) y = ReduceSum <axes = [1]> (m)'
    assert_fuses(model_of(body, opset=11), operators)


def test_a_factor_at_run_time_in_opset_7():
    body = 'r = Upsample <mode = "linear", scales = [1.0, 1.0, 2.0, 3.0]> (x) u = Div (r, t) y = ArgMin <axis = 1> (u)'
    assert_fuses(model_of(body, f"{IMAGE}, float[1] t", opset=7), ARG_MAX, gone=LARGE)


def test_upsample_of_opset_7():
    body = 'r = Upsample <mode = "linear", scales = [1.0, 1.0, 2.0, 3.0]> (x) y = ArgMax <axis = 1> (r)'
    assert_fuses(model_of(body, opset=7), ARG_MAX, gone=LARGE)


@pytest.mark.parametrize(("last", "winner"), [(0, 1), (1, 3)])
def test_exact_ties(last, winner):
    model = model_of(f"{UP} y = ArgMax <axis = 1, select_last_index = {last}> (r)")
    scores = np.float32([0, 1, 0, 1, 0])[:, None, None] + noise(1, 1, 3, 3)
    assert_fuses(model, ARG_MAX, {"x": scores})
    assert (run_stock(model, {"x": scores})[0] == winner).all()


LEAST = np.finfo(np.float32).min
SCALINGS = [
    "u = Mul (r, t)",
    "u = Div (r, t)",
    "a = Mul (k, r) u = Neg (a)",
    "a = Mul (t, r) b = Div (a, t) u = Div (b, t)",
    "a = Div (r, t) b = Mul (a, k) u = Mul (b, k)",
]
ENDS = {
    "y = ArgMax <axis = 1> (u)": ARG_MAX,
    "y = ArgMin <axis = 1, select_last_index = 1> (u)": ARG_MAX,
    "p = Softmax <axis = 1> (u) y = ArgMax <axis = 1, select_last_index = 1> (p)": ARG_MAX,
    "p = LogSoftmax <axis = 1> (u) y = ArgMax <axis = 1> (p)": ARG_MAX,
    f"p = Softmax <axis = 1> (u) {SUM}": SOFTMAX_SUM,
}


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize("scaling", SCALINGS)
def test_factors_overflow_and_nans_spread_where_they_do_in_the_original(scaling, end, rng):
    # Doubling has weights of a few bits, so masked scores that tie in the original tie here too.
    double = 's = Constant <value_floats = [1.0, 1.0, 2.0, 2.0]> () r = Resize <mode = "linear"> (x, , s)'
    model = model_of(f"{double} {scaling} {end}", f"{IMAGE}, float t")
    optimized = ortops.optimize(model)
    assert ours(optimized) == ENDS[end]
    restored, scores = ortops.restore(optimized), noise(2, 5, 9, 11, scale=3)
    for special, share in [(LEAST, 0.3), (-LEAST, 0.3), (np.nan, 0.03), (-np.inf, 0.1), (np.inf, 0.03)]:
        for t in (10, 0.09, -7, 0, np.inf, np.nan):
            feeds = {
                "x": np.where(rng.random(scores.shape) < share, np.float32(special), scores),
                "t": np.array(t, "f"),
            }
            (expected,) = run_stock(model, feeds)
            np.testing.assert_allclose(run_ours(optimized, feeds)[0], expected, atol=1e-3, err_msg=f"{special}, {t}")
        np.testing.assert_allclose(run_stock(restored, feeds)[0], expected, atol=1e-3)


def test_a_portable_model_with_and_without_factors():
    body = f"""{UP} y = ArgMax <axis = 1> (r) z = ArgMin <axis = 1> (r) {SOFTMAX} m = Mul (p, w5) a = ReduceSum (m, one)
        u = Div (r, k) q = Softmax <axis = 1> (u) o = Mul (q, w5) b = ReduceSum (o, one)"""
    model = model_of(body, more=", z, a, b")
    portable, feeds = ortops.optimize(model, portable=True), random_feeds(model)
    assert ours(portable) == 2 * ARG_MAX + 2 * SOFTMAX_SUM
    for run in (run_stock, run_ours):
        assert_equal_outputs(run(portable, feeds), run_stock(model, feeds))


@pytest.mark.parametrize("end", ENDS)
def test_an_image_without_rows(end):
    model, feeds = model_of(f"{UP} u = Mul (r, k) {end}"), {"x": noise(2, 5, 0, 4)}
    assert_equal_outputs(run_ours(ortops.optimize(model), feeds), run_stock(model, feeds))


@pytest.mark.parametrize(
    ("body", "more", "operators"),
    [
        ("y = ArgMax <axis = 1> (r)", ", r", ["Resize2D", *ARG_MAX]),
        (f"{SOFTMAX} {SUM}", ", p", ["Resize2D"]),
        (f"{SOFTMAX} {SUM} z = ArgMax <axis = 1> (p)", ", z", ARG_MAX + SOFTMAX_SUM),
        ("y = ArgMax <axis = 1> (r) z = Shape (r)", ", z", ARG_MAX),
    ],
)
def test_other_readers(body, more, operators):
    assert_fuses(model_of(f"{UP} {body}", "float[n, 5, 3, 4] x", more=more), operators)


@pytest.mark.parametrize(("channels", "operators"), [("1", ARG_MAX), ("c", ["Resize"])])
def test_a_squeeze_under_a_condition_is_followed_only_if_that_is_proved(channels, operators):
    body = f"""{UP_3D} size = Shape (r) count = Gather (size, one) single = Equal (count, one)
        t = If <then_branch = a () => (u) {{ u = Squeeze (r, one) }},
            else_branch = b () => (z) {{ z = Identity (r) }}> (single)
        labels = ArgMax <axis = 1> (t) y = Flatten <axis = 0> (labels)"""
    model = model_of(body, f"float[2, {channels}, 3, 4, 4] x")
    assert_fuses(model, operators, random_feeds(model), {"x": noise(2, 1, 3, 4, 4)})


@pytest.mark.parametrize("exporter", ["ts", "dynamo"])
def test_a_second_resize_to_the_same_size(exporter, tmp_path):
    def rescaled(x):
        """As MMSegmentation writes it."""
        size = [x.shape[2] * 2, x.shape[3] * 3]
        scores = functional.interpolate(x, size, mode="bilinear")
        return functional.interpolate(scores, size, mode="bilinear").softmax(1).argmax(1)

    model = export(rescaled, {"x": noise(2, 4, 5, 6)}, exporter, {"x": IMAGE_AXES})
    _, report = assert_fuses(model, ARG_MAX, {"x": noise(3, 4, 7, 3)}, gone=LARGE)
    assert not report.having("left")
    onnx.save(model, tmp_path / "in.onnx")
    assert main(["optimize", str(tmp_path / "in.onnx"), "-o", str(tmp_path / "out.onnx"), "--check"]) == 0


def test_a_crop_at_the_same_size_stays():
    body = f"""{UP} size = Shape (r) box = Constant <value_floats = [0.0, 0.0, 0.2, 0.3, 1.0, 1.0, 0.7, 0.9]> ()
        t = Resize <mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize"> (r, box, , size)
        y = ArgMax <axis = 1> (t)"""
    assert_fuses(model_of(body), ["Resize", "Resize"])


@pytest.mark.parametrize(("end", "operators"), [("y = ArgMax <axis = 1> (p)", ARG_MAX), (SUM, SOFTMAX_SUM)])
def test_scores_that_are_widened_after_the_resize(end, operators):
    body = f"{UP} t = Cast <to = 1> (r) u = Div (t, k) p = Softmax <axis = 1> (u) {end}"
    assert_fuses(model_of(body, "float16[n, 5, h, w] x"), operators, gone=LARGE)


def test_a_head_that_reads_the_lengths_of_what_it_scales():
    def regress_by_scales(x):
        shares = functional.interpolate(x, scale_factor=(4, 0.7, 1.3), mode="trilinear")[:, 0].softmax(1)
        n, depth, h, w = shares.shape
        return (shares * torch.arange(depth).float().view(1, depth, 1, 1)).sum(1).view(n, 1, h, w)

    model = export(regress_by_scales, {"x": noise(2, 1, 3, 5, 6)}, "ts", {"x": {0: "n", 2: "d", 3: "h", 4: "w"}})
    assert_fuses(model, SOFTMAX_SUM, {"x": noise(1, 1, 2, 90, 90)}, {"x": noise(2, 1, 5, 10, 3)}, gone=LARGE)


@pytest.mark.parametrize(("version", "operators"), [(3, ARG_MAX), (4, ["Resize"])])
def test_scales_that_are_also_an_input_are_constant_only_in_old_models(version, operators):
    body = 'r = Upsample <mode = "linear"> (x, s) y = ArgMax <axis = 1> (r)'
    model = parse(f"g ({IMAGE}, float[4] s) => (int64[n, 1, ?, ?] y) <float[4] s = {{1, 1, 2, 3}}> {{ {body} }}", 9)
    model.ir_version = version
    optimized, _ = assert_fuses(model, operators, {"x": noise(2, 5, 3, 4)})
    assert optimized.graph.input == model.graph.input


def test_no_fuse_keeps_the_head():
    assert ours(ortops.optimize(model_of(f"{UP} y = ArgMax <axis = 1> (r)"), fuse=False)) == ["Resize"]


def test_the_report_names_the_head_alone():
    model = model_of(f"{UP} {SOFTMAX} {SUM}")
    assert list(map(str, optimize_with_report(model)[1].entries)) == ["fused ReduceSum 'y' -> ResizeSoftmaxSum"]


def segment(x):
    return functional.interpolate(x, scale_factor=2, mode="bilinear").softmax(1).argmax(1)


def regress(x):
    """As PSMNet writes it."""
    size = [12, x.shape[2] * 2, x.shape[3] * 2]
    shares = torch.squeeze(functional.interpolate(x[:, None], size, mode="trilinear"), 1).softmax(1)
    disparities = torch.arange(12.0).view(1, -1, 1, 1).repeat(shares.shape[0], 1, shares.shape[2], shares.shape[3])
    return torch.sum(shares * disparities, 1)


@pytest.mark.parametrize("exporter", ["ts", "dynamo"])
@pytest.mark.parametrize(("function", "operators"), [(segment, ARG_MAX), (regress, SOFTMAX_SUM)])
def test_both_exporters_with_dynamic_axes(function, operators, exporter):
    model = export(function, {"x": noise(2, 4, 5, 6)}, exporter, {"x": IMAGE_AXES})
    feeds = {"x": noise(3, 4, 7, 3, scale=4)}
    optimized, _ = assert_fuses(model, operators, feeds, gone=LARGE)
    assert_equal_outputs(run_stock(ortops.restore(optimized), feeds), run_ours(optimized, feeds), 1e-4)
