"""RoiAlign and DeformConv."""

import numpy as np
import onnx
import onnxruntime
import pytest
from fusion_support import assert_fuses, noise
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
    assert_fuses(model, ["DeformConv"], feeds, tolerance=1e-5)


def test_deform_conv_with_dynamic_axes_and_its_standard_forms():
    attributes = "strides = [2, 1], pads = [1, 1, 1, 1], group = 2, offset_group = 2"
    model = deform_conv(attributes, ["b", "m"], ["n", 4, "h", "w"], [2, 2, 3, 3], ["i", "j"], 2)
    calls = [
        random_feeds(model, x=noise(n, 4, h, w), o=noise(n, 36, i, w, scale=2), m=noise(n, 18, i, w))
        for n, h, w, i in ((1, 6, 4, 3), (3, 1, 5, 1), (0, 3, 3, 2))
    ]
    optimized, _ = assert_fuses(model, ["DeformConv"], *calls[:2])
    assert_equal_outputs(run_ours(optimized, calls[2]), run_stock(model, calls[2]))
    for standard in (ortops.restore(optimized), ortops.optimize(model, portable=True)):
        assert_equal_outputs(run_stock(standard, calls[0]), run_stock(model, calls[0]))
        assert "DeformConv" not in {node.op_type for node in all_nodes(standard) if not node.domain}
    for name, wrong in (("offset", {"x": noise(1, 4, 8, 4)}), ("mask", {"m": noise(1, 18, 4, 3)})):
        with pytest.raises(Exception, match=f"DeformConv: {name} has shape"):
            run_ours(optimized, {**calls[0], **wrong})


def test_a_portable_model_whose_nodes_differ_in_their_optional_inputs():
    model = parse("""g (float[1, 2, 3, 3] x, float[2, 2, 1, 1] w, float[1, 2, 3, 3] o, float[2] b, float[1, 1, 3, 3] m)
        => (float[1, 2, 3, 3] y) { masked = DeformConv (x, w, o, "", m)  y = DeformConv (masked, w, o, b) }""")
    portable, feeds = ortops.optimize(model, portable=True), random_feeds(model)
    for run in (run_stock, run_ours):
        assert_equal_outputs(run(portable, feeds), run_stock(model, feeds))


@pytest.mark.parametrize(
    ("runtime", "is_optimized", "stays_one_node"),
    [("1.25.0", False, True), ("1.24.4", False, False), ("1.25.0", True, False)],
)
def test_deform_conv_for_cuda(runtime, is_optimized, stays_one_node, monkeypatch):
    model = deform_conv("pads = [1, 1, 1, 1]", ["b", "m"], [2, 4, 5, 6], [3, 4, 3, 3], [5, 6])
    with monkeypatch.context() as patch:
        patch.setattr(onnxruntime, "__version__", runtime)
        for_cuda = ortops.optimize(ortops.optimize(model) if is_optimized else model, device="cuda")
    assert "DeformConv" not in ours(for_cuda)
    assert ("DeformConv" in {node.op_type for node in for_cuda.graph.node}) == stays_one_node
    feeds = random_feeds(model)
    assert_equal_outputs(run_ours(for_cuda, feeds), run_stock(model, feeds))


@pytest.mark.parametrize(("dtype", "tolerance"), [("double", 1e-12), ("float16", 2e-3)])
def test_deform_conv_keeps_its_precision_far_from_the_origin(dtype, tolerance):
    model = deform_conv("group = 1", ["b", "m"], [1, 1, 1, 1500], [1, 1, 1, 2], [1, 1499], dtype=dtype)
    assert_fuses(model, ["DeformConv"], tolerance=tolerance)


@pytest.mark.parametrize(
    ("attributes", "changes", "reason"),
    [
        ("pads = [0, -1, 0, 1]", {}, "pads must be"),
        ("strides = [0, 1]", {}, "strides must be"),
        ("group = 2", {}, "axis 1 of X"),
        ("kernel_shape = [2, 2]", {}, "axis 2 of W"),
        ("strides = [2, 2]", {}, "axis 2 of offset"),
        ("offset_group = 3", {"offset_groups": 3}, "must divide"),
        ("dilations = [3, 3]", {}, "must hold the dilated kernel"),
        ('auto_pad = "VALID"', {}, "not understood"),
        ("group = 1", {"opset": 18}, "opset 19"),
    ],
)
def test_deform_conv_that_is_left(attributes, changes, reason):
    assert_is_left(deform_conv(attributes, [], [1, 4, 5, 6], [2, 4, 3, 3], [3, 4], **changes), reason)
