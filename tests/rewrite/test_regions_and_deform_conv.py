"""RoiAlign and DeformConv."""

import numpy as np
import onnx
import pytest
from fusion_support import assert_fuses, noise
from rewrite_support import assert_equal_outputs, assert_keeps_results, parse, random_feeds, run_ours, run_stock

import ortops
from ortops.rewrite import optimize_with_report

# Inside, across the edges, smaller than a pixel, inverted, and outside.
REGIONS = np.float32([[1, 1, 6, 5], [-3, -2, 12, 9], [2.2, 3.1, 2.4, 3.2], [6, 5, 2, 1], [30, 30, 40, 40]])
REGION_FEEDS = {"rois": REGIONS, "batch": np.int64([0, 1, 1, 0, 1])}
BINS = "output_height = 3, output_width = 2"


def roi_align(attributes, opset, dtype="float"):
    return parse(
        f"""g ({dtype}[2, 3, 7, 9] x, {dtype}[r, 4] rois, int64[r] batch) => ({dtype}[?, ?, ?, ?] y)
        {{ y = RoiAlign <{attributes}> (x, rois, batch) }}""",
        opset,
    )


def assert_is_left(model, reason):
    optimized, report = optimize_with_report(model)
    assert list(map(onnx.printer.to_text, optimized.graph.node)) == list(map(onnx.printer.to_text, model.graph.node))
    assert [(entry.outcome, reason in entry.detail) for entry in report.entries] == [("left", True)], report


@pytest.mark.parametrize("opset", [10, 15, 16, 21])
@pytest.mark.parametrize("attributes", ['mode = "avg"', BINS, f"{BINS}, sampling_ratio = 2, spatial_scale = 0.6"])
def test_roi_align_of_each_opset(opset, attributes):
    assert_keeps_results(roi_align(attributes, opset), ["RoiAlign"], **REGION_FEEDS)


@pytest.mark.parametrize("transformation", ["half_pixel", "output_half_pixel"])
def test_roi_align_in_double_and_without_regions(transformation):
    model = roi_align(f'{BINS}, coordinate_transformation_mode = "{transformation}"', 16, "double")
    for count in (5, 0):
        feeds = {"rois": REGIONS[:count].astype(float), "batch": REGION_FEEDS["batch"][:count]}
        assert_keeps_results(model, ["RoiAlign"], **feeds)


@pytest.mark.parametrize(
    ("attributes", "opset", "reason"),
    [
        ('mode = "max"', 16, "mode is max"),
        ("sampling_ratio = 2000", 16, "sampling_ratio"),
        ("aligned = 1", 16, "aligned is not understood"),
        ('coordinate_transformation_mode = "half_pixel"', 13, "not understood"),
    ],
)
def test_roi_align_that_is_left(attributes, opset, reason):
    assert_is_left(roi_align(attributes, opset), reason)


def deform_conv(attributes, optional, x, w, size, offset_groups=1, dtype="float", opset=19):
    taps = offset_groups * w[2] * w[3]
    shapes = {"x": x, "w": w, "o": [x[0], 2 * taps, *size], "b": [w[0]], "m": [x[0], taps, *size]}
    names = ["x", "w", "o", *optional]
    inputs = ", ".join(f"{dtype}[{', '.join(map(str, shapes[name]))}] {name}" for name in names if name)
    return parse(
        f"g ({inputs}) => ({dtype}[?, ?, ?, ?] y) {{ y = DeformConv <{attributes}> ({', '.join(names)}) }}", opset
    )


@pytest.mark.parametrize("optional", [[], ["b"], ["", "m"], ["b", "m"]])
@pytest.mark.parametrize(
    ("attributes", "x", "w", "size", "offset_groups"),
    [
        ("group = 1", [1, 3, 5, 6], [4, 3, 1, 1], [5, 6], 1),
        ("kernel_shape = [3, 3], pads = [1, 1, 1, 1], offset_group = 2", [1, 4, 5, 6], [3, 4, 3, 3], [5, 6], 2),
        ("group = 2, offset_group = 3", [2, 6, 5, 6], [4, 3, 2, 3], [4, 4], 3),
        ("group = 4, strides = [2, 3], dilations = [2, 1], pads = [0, 2, 1, 0]", [2, 4, 8, 9], [4, 1, 3, 2], [3, 4], 1),
    ],
)
def test_deform_conv(attributes, optional, x, w, size, offset_groups):
    model = deform_conv(attributes, optional, x, w, size, offset_groups)
    feeds = random_feeds(model)
    feeds["o"] *= 3
    assert_fuses(model, ["FieldWarp"], feeds, gone=["DeformConv"], tolerance=1e-5)


def test_deform_conv_with_dynamic_axes_and_its_standard_forms():
    attributes = "strides = [2, 1], pads = [1, 1, 1, 1], group = 2, offset_group = 2"
    model = deform_conv(attributes, ["b", "m"], ["n", 4, "h", "w"], [2, 2, 3, 3], ["i", "j"], 2)
    calls = [
        random_feeds(model, x=noise(n, 4, h, w), o=noise(n, 36, i, w, scale=2), m=noise(n, 18, i, w))
        for n, h, w, i in ((1, 6, 4, 3), (3, 1, 5, 1), (0, 3, 3, 2))
    ]
    optimized, _ = assert_fuses(model, ["FieldWarp"], *calls[:2], gone=["DeformConv"])
    assert_equal_outputs(run_ours(optimized, calls[2]), run_stock(model, calls[2]))
    for standard in (ortops.restore(optimized), ortops.optimize(model, portable=True)):
        assert_equal_outputs(run_stock(standard, calls[0]), run_stock(model, calls[0]))
    with pytest.raises(Exception, match="Reshape"):
        run_ours(optimized, {**calls[0], "x": noise(1, 4, 8, 4)})


@pytest.mark.parametrize(("dtype", "tolerance"), [("double", 1e-12), ("float16", 2e-3)])
def test_deform_conv_keeps_its_precision_far_from_the_origin(dtype, tolerance):
    model = deform_conv("group = 1", ["b", "m"], [1, 1, 1, 1500], [1, 1, 1, 2], [1, 1499], dtype=dtype)
    assert_fuses(model, ["FieldWarp"], tolerance=tolerance)


@pytest.mark.parametrize(
    ("attributes", "changes", "reason"),
    [
        ("pads = [0, -1, 0, 1]", {}, "pads cannot be"),
        ("strides = [0, 1]", {}, "strides cannot be"),
        ("group = 2", {}, "shape of 'x'"),
        ("kernel_shape = [2, 2]", {}, "shape of 'w'"),
        ("strides = [2, 2]", {}, "shape of 'o'"),
        ("offset_group = 3", {"offset_groups": 3}, "does not divide"),
        ("dilations = [3, 3]", {}, "larger than the padded image"),
        ('auto_pad = "VALID"', {}, "not understood"),
        ("group = 1", {"opset": 18}, "opset 19"),
        ("group = 1", {"opset": 22, "dtype": "bfloat16"}, "no MatMul"),
    ],
)
def test_deform_conv_that_is_left(attributes, changes, reason):
    assert_is_left(deform_conv(attributes, [], [1, 4, 5, 6], [2, 4, 3, 3], [3, 4], **changes), reason)
