"""Which single nodes `optimize` replaces, and which it leaves."""

import numpy as np
import onnx
import pytest
import torch
from rewrite_support import (
    assert_equal_outputs,
    assert_keeps_results,
    assert_resizes,
    ours,
    parse,
    random_feeds,
    run_ours,
    run_stock,
)

import ortops
from ortops.rewrite import optimize_with_report

VOLUME = "float[n, 2, 3, 4, 5] x"
ANY_VOLUME = "float[?, ?, ?, ?, ?] y"
TRANSFORMATIONS = ["half_pixel", "align_corners", "pytorch_half_pixel", "asymmetric", "half_pixel_symmetric"]


def resize_model(constants, body, inputs=VOLUME, opset=20):
    return parse(f"g ({inputs}) => ({ANY_VOLUME}) <{constants}> {{ {body} }}", opset)


@pytest.mark.parametrize(
    ("opset", "mode"), [(16, "bilinear"), (17, "bicubic"), (19, "nearest"), (20, "linear"), (21, "cubic")]
)
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample_of_each_opset(opset, mode, padding):
    model = parse(
        f"""g (float[n, 2, 5, 6] x, float[n, 4, 3, 2] grid) => (float[n, 2, 4, 3] y)
        {{ y = GridSample <mode = "{mode}", padding_mode = "{padding}", align_corners = {opset % 2}> (x, grid) }}""",
        opset,
    )
    assert_keeps_results(model, ["GridSample"])


@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
@pytest.mark.parametrize(
    ("mode", "rounding"),
    [
        ("linear", "floor"),
        *(("nearest", each) for each in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
    ],
)
@pytest.mark.parametrize("target", ["float[5] t = {1, 1, 1.2, 0.3, 2.5}", "int64[5] t = {1, 2, 7, 1, 10}"])
def test_resize_modes(transformation, mode, rounding, target):
    attributes = f'mode = "{mode}", nearest_mode = "{rounding}", coordinate_transformation_mode = "{transformation}"'
    body = f"y = Resize <{attributes}> (x, , {'t' if 'float' in target else ', t'})"
    model = resize_model(target, body, inputs="float[1, 2, 3, 4, 5] x")
    assert_resizes(model, "ResizeTrilinear" if mode == "linear" else "ResizeNearest")


LINEAR = 'Resize <mode = "linear"'
SLICE_BOUNDS = "int64[1] zero = {0}, int64[1] two = {2}"


@pytest.mark.parametrize(
    ("constants", "body", "opset"),
    [
        ("float[5] s = {1, 1, 2, 2, 2}", f"y = {LINEAR}> (x, s)", 10),
        ("float[0] e = {}, float[5] s = {1, 1, 2, 0.5, 1}", f"y = {LINEAR}> (x, e, s)", 11),
        (
            f"float[0] e = {{}}, {SLICE_BOUNDS}, int64[3] s = {{4, 5, 6}}",
            f"a = Shape (x) b = Slice (a, zero, two) c = Concat <axis = 0> (b, s) y = {LINEAR}> (x, e, e, c)",
            11,
        ),
        ("int64[3] s = {6, 5, 4}", f"y = {LINEAR}, axes = [2, 3, 4]> (x, , , s)", 18),
        ("int64[2] s = {9, 2}", f"y = {LINEAR}, axes = [4, 2]> (x, , , s)", 18),
        ("float[2] s = {1, 1.5}", f"y = {LINEAR}, axes = [1, 3]> (x, , s)", 18),
        ("float[1] s = {1.5}", f"t = Abs (s) y = {LINEAR}, axes = [3]> (x, , t)", 18),
        (
            "float[2] ones = {1, 1}, float[3] s = {2, 3, 0.5}",
            f"t = Abs (s) c = Concat <axis = 0> (ones, t) y = {LINEAR}> (x, , c)",
            13,
        ),
        (
            "int64 first = {0}, int64[1] zero = {0}, int64[4] s = {2, 4, 5, 6}",
            f"""r = Relu (x) a = Shape (r) b = Gather (a, first) u = Unsqueeze (b, zero) c = Concat <axis = 0> (u, s)
            w = Cast <to = 7> (c) y = {LINEAR}> (x, , , w)""",
            13,
        ),
    ],
)
def test_resize_targets_constant_computed_and_by_axes(constants, body, opset):
    assert_resizes(resize_model(constants, body, opset=opset), "ResizeTrilinear")


def test_resize_to_the_size_of_another_tensor():
    body = f"a = Shape <end = 2> (x) b = Shape <start = 2> (z) c = Concat <axis = 0> (a, b) y = {LINEAR}> (x, , , c)"
    model = parse(f"g (float[?, ?, 2, 2, 2] x, float[1, 1, d, h, w] z) => ({ANY_VOLUME}) {{ {body} }}")
    assert_resizes(model, "ResizeTrilinear")


def test_float_scales_keep_the_lengths_that_onnx_runtime_makes():
    model = parse(
        f"""g (float[1, 1, 2, 90, 90] x) => (float[1, 1, 2, 62, 116] y)
        <float[5] s = {{1, 1, 1, 0.7, 1.3}}, float[1, 1, 2, 62, 116] r>
        {{ r = {LINEAR}> (x, , s) y = Neg (r) }}"""
    )
    optimized = ortops.optimize(model)
    assert [dim.dim_value for dim in optimized.graph.output[0].type.tensor_type.shape.dim] == [1, 1, 2, 63, 116]
    feeds = random_feeds(model)
    assert_equal_outputs(run_ours(optimized, feeds), run_stock(model, feeds), tolerance=1e-4)


DOUBLING = "float[5] s = {1, 1, 2, 2, 2}"
QUANTISED = f"d = DequantizeLinear (x, k) r = {LINEAR}> (d, , s) q = QuantizeLinear (r, k) y = DequantizeLinear (q, k)"


@pytest.mark.parametrize(
    ("inputs", "constants", "body", "reason"),
    [
        (VOLUME, DOUBLING, f"y = {LINEAR}, antialias = 1> (x, , s)", "antialias"),
        (VOLUME, DOUBLING, 'y = Resize <mode = "cubic"> (x, , s)', "cubic"),
        (VOLUME, DOUBLING, f'y = {LINEAR}, coordinate_transformation_mode = "tf_crop_and_resize"> (x, , s)', "tf_crop"),
        (VOLUME, "float[5] s = {1, 2, 2, 2, 2}", f"y = {LINEAR}> (x, , s)", "resizes the channel axis"),
        (VOLUME, "float[5] s = {2, 1, 2, 2, 2}", "y = Resize (x, , s)", "resizes the batch axis"),
        (VOLUME, "int64[5] s = {1, 2, 6, 6, 6}", f"y = {LINEAR}> (x, , , s)", "may resize the batch axis"),
        (f"{VOLUME}, float[5] s", DOUBLING, f"y = {LINEAR}> (x, , s)", "may resize the batch axis"),
        (
            f"{VOLUME}, float[m, 2, 6, 6, 6] z",
            DOUBLING,
            f"t = Shape (z) y = {LINEAR}> (x, , , t)",
            "may resize the batch axis",
        ),
        (
            VOLUME,
            "int64[3] s = {6, 6, 6}",
            f'y = {LINEAR}, axes = [2, 3, 4], keep_aspect_ratio_policy = "not_larger"> (x, , , s)',
            "not_larger",
        ),
        ("uint8[1, 2, 3, 4, 5] x", DOUBLING, f"r = {LINEAR}> (x, , s) y = Cast <to = 1> (r)", "integers"),
        ("int8[1, 2, 3, 4, 5] x", DOUBLING, "r = Resize (x, , s) y = Cast <to = 1> (r)", "no kernel"),
        ("uint8[1, 2, 3, 4, 5] x", f"{DOUBLING}, float k = {{0.1}}", QUANTISED, "quantised"),
        (VOLUME, DOUBLING, f"u = unknown.Op (x) r = {LINEAR}> (u, , s) y = unknown.Op (r)", "type of 'u' is unknown"),
        ("float[1, 2, 3] x, float[1, 4, 1] z", DOUBLING, "r = GridSample (x, z) y = unknown.Op (r)", "rank 3"),
        (
            "uint8[1, 1, 3, 3, 3] x, float[1, 2, 2, 2, 3] z",
            DOUBLING,
            "r = GridSample (x, z) y = Cast <to = 1> (r)",
            "integers",
        ),
        (f"{VOLUME}, float16[n, 2, 2, 2, 3] z", DOUBLING, "y = GridSample (x, z)", "no kernel"),
        (f"{VOLUME}, float[n, 2, 2, 2, 3] z", DOUBLING, 'y = GridSample <mode = "area"> (x, z)', "area"),
    ],
)
def test_what_is_not_proved_equal_is_left_with_the_reason(inputs, constants, body, reason):
    model = resize_model(constants, body, inputs)
    optimized, report = optimize_with_report(model, device="cuda" if "Resize" in body else "cpu")
    assert list(map(onnx.printer.to_text, optimized.graph.node)) == list(map(onnx.printer.to_text, model.graph.node))
    (entry,) = report.entries
    assert entry.outcome == "left"
    assert reason in entry.detail


def test_resizing_an_image_by_nearest_is_not_reported_for_cuda():
    model = parse(
        "g (float[1, 1, 2, 2] x) => (float[1, 1, 4, 4] y) <float[4] s = {1, 1, 2, 2}> { y = Resize (x, , s) }"
    )
    assert optimize_with_report(model, device="cuda")[1].entries == []


NUMBERS = "<interpolation_mode = 2, padding_mode = 1, align_corners = 1>"
CUBIC_BORDER = {"mode": "bicubic", "padding_mode": "border", "align_corners": True}
DEFAULTS = {"align_corners": False}


@pytest.mark.parametrize(
    ("call", "r", "grid_type", "settings"),
    [
        (
            'com.microsoft.GridSample <mode = "bicubic", padding_mode = "border", align_corners = 1> (x, grid)',
            2,
            "float",
            CUBIC_BORDER,
        ),
        (f"mmdeploy.grid_sampler {NUMBERS} (x, grid)", 2, "float", CUBIC_BORDER),
        (f"mmcv.grid_sampler {NUMBERS} (x, grid)", 2, "float", CUBIC_BORDER),
        ("GridSample3D (x, grid)", 3, "float", DEFAULTS),
        (
            "GridSample3D <interpolation_mode = 1, padding_mode = 2> (x, grid)",
            3,
            "float",
            {**DEFAULTS, "mode": "nearest", "padding_mode": "reflection"},
        ),
        ('org.pytorch.aten.ATen <operator = "grid_sampler"> (x, grid, two, one, one)', 2, "float", CUBIC_BORDER),
        ("org.pytorch.aten.grid_sampler (x, grid, two, one, one)", 2, "float", CUBIC_BORDER),
        ('GridSample <mode = "bilinear"> (x, grid)', 3, "float", DEFAULTS),
        ('GridSample <mode = "bilinear"> (x, grid)', 2, "double", DEFAULTS),
    ],
)
def test_other_spellings_run_and_have_a_standard_form(call, r, grid_type, settings):
    lengths = ", 4" * r
    model = parse(
        f"""g (float[1, 2{lengths}] x, {grid_type}[1{lengths}, {r}] grid) => (float[1, 2{lengths}] y)
        <int64 one = {{1}}, int64 two = {{2}}> {{ y = {call} }}""",
        17,
    )
    feeds = random_feeds(model)
    feeds["grid"] *= 1.5
    expected = torch.nn.functional.grid_sample(
        *(torch.tensor(feeds[name]).double() for name in ("x", "grid")), **settings
    )
    optimized = ortops.optimize(model, fuse=False)
    assert ours(optimized) == ["GridSample"]
    assert {entry.domain for entry in optimized.opset_import} == {"", "ai.onnx.contrib"}
    assert_equal_outputs(run_ours(optimized, feeds), [expected.float().numpy()])
    restored = ortops.restore(optimized if call.startswith("GridSample ") else model)
    assert [entry.domain for entry in restored.opset_import] == [""]
    assert_equal_outputs(run_stock(restored, feeds), [expected.float().numpy()])


@pytest.mark.parametrize("call", ["affine_grid_generator", 'ATen <operator = "affine_grid_generator">'])
def test_aten_affine_grid_feeds_a_standard_sampler(call):
    model = parse(
        f"""g (float[1, 2, 4, 5] x, float[1, 2, 3] theta) => (float[1, 2, 4, 5] y) <bool corners = {{1}}>
        {{ size = Shape (x) grid = org.pytorch.aten.{call} (theta, size, corners) y = GridSample (x, grid) }}""",
        17,
    )
    feeds = random_feeds(model)
    grid = torch.nn.functional.affine_grid(torch.tensor(feeds["theta"]), [1, 2, 4, 5], align_corners=True)
    expected = [torch.nn.functional.grid_sample(torch.tensor(feeds["x"]), grid, align_corners=False).numpy()]
    optimized = ortops.optimize(model, fuse=False)
    assert ours(optimized) == ["AffineGrid", "GridSample"]
    assert_equal_outputs(run_ours(optimized, feeds), expected)
    assert_equal_outputs(run_stock(ortops.restore(model), feeds), expected)


def test_aten_with_a_computed_mode_is_left_and_cannot_be_restored():
    model = parse(
        """g (float[1, 1, 2, 2] x, float[1, 2, 2, 2] grid, int64 m) => (float[1, 1, 2, 2] y)
        { [sampler] y = org.pytorch.aten.grid_sampler (x, grid, m, m, m) }"""
    )
    assert "'m' is not a constant" in str(optimize_with_report(model)[1])
    with pytest.raises(ValueError, match="'sampler' has no standard form"):
        ortops.restore(model)


def test_label_maps_are_replaced_under_nearest():
    model = parse(
        """g (int64[1, 1, 1, 2] x, float[1, 1, 1, 2] grid) => (int64[1, 1, 1, 1] y)
        { y = GridSample <mode = "nearest"> (x, grid) }"""
    )
    feeds = {"x": np.array([[[[1, 2**60 + 1]]]]), "grid": np.array([[[[0.5, 0]]]], np.float32)}
    assert run_ours(ortops.optimize(model), feeds)[0].item() == 2**60 + 1


@pytest.mark.parametrize(
    ("rounding", "length", "size", "index", "source"),
    [("round_prefer_floor", 20, 26, 19, 14), ("round_prefer_ceil", 20, 6, 4, 15)],
)
def test_nearest_resize_near_a_tie(rounding, length, size, index, source):
    """The source position is 14.5, which float32 misses by one step."""
    body = f'y = Resize <axes = [4], nearest_mode = "{rounding}"> (x, , , s)'
    model = resize_model(f"int64[1] s = {{{size}}}", body, inputs=f"float[1, 1, 1, 1, {length}] x")
    feeds = {"x": np.arange(length, dtype=np.float32).reshape(1, 1, 1, 1, -1)}
    assert run_ours(ortops.optimize(model), feeds)[0].ravel()[index] == source
