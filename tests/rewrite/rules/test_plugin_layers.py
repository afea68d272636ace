"""MMCV's and MMDeploy's RoiAlign and deformable convolutions, beside loops that follow their definitions."""

import itertools
import math

import numpy as np
import onnx
import pytest
from fusion_support import noise
from rewrite_support import assert_equal_outputs, ours, parse, run_ours, run_stock

import ortops
from ortops.rewrite import optimize_with_report


def tent(planes, y, x):
    """Linear interpolation, with zeros around the planes."""
    rows, columns = (
        np.maximum(1 - np.abs(np.arange(n) - at), 0) for n, at in zip(planes.shape[1:], (y, x), strict=True)
    )
    return planes @ columns @ rows


def convolved(x, offset, mask, w, stride, padding, dilation, groups, deform_groups):
    result = np.zeros((len(x), len(w), *offset.shape[2:]))
    for n, i, j, ky, kx in np.ndindex(len(x), *offset.shape[2:], *w.shape[2:]):
        samples = []
        for group, planes in enumerate(np.split(x[n], deform_groups)):
            tap = (group * w.shape[2] + ky) * w.shape[3] + kx
            place = np.multiply((i, j), stride) - padding + np.multiply((ky, kx), dilation)
            samples += list(tent(planes, *place + offset[n, 2 * tap : 2 * tap + 2, i, j]) * mask[n, tap, i, j])
        parts = zip(np.split(w[:, :, ky, kx], groups), np.split(np.array(samples), groups), strict=True)
        result[n, :, i, j] += np.concatenate([filters @ values for filters, values in parts])
    return np.float32(result)


def pooled(x, rois, size, scale, ratio, aligned):
    result = np.zeros((len(rois), x.shape[1], *size))
    for region, (image, left, top, right, bottom) in enumerate(rois):
        start = np.array([top, left]) * scale - 0.5 * aligned
        bins = np.maximum(np.array([bottom - top, right - left]) * scale, -math.inf if aligned else 1) / size
        counts = [ratio or math.ceil(length) for length in bins]
        for cell, sample in itertools.product(np.ndindex(*size), np.ndindex(*counts)):
            place = start + bins * (cell + (np.array(sample) + 0.5) / counts)
            if (place >= -1).all() and (place <= x.shape[2:]).all():
                inside = np.clip(place, 0, np.subtract(x.shape[2:], 1))
                result[(region, slice(None), *cell)] += tent(x[int(image)], *inside) / math.prod(counts)
    return np.float32(result)


def model_of(body, feeds):
    inputs = ", ".join(f"float[{', '.join('?' * array.ndim)}] {name}" for name, array in feeds.items())
    return parse(f"g ({inputs}) => (float[?, ?, ?, ?] y) {{ {body} }}", 11)


def assert_runs_everywhere(model, feeds, expected, operators):
    optimized, for_cuda = ortops.optimize(model), ortops.optimize(model, device="cuda")
    assert ours(optimized) == operators and "DeformConv" not in ours(for_cuda)
    results = [ortops.InferenceSession(model).run(None, feeds), run_ours(optimized, feeds), run_ours(for_cuda, feeds)]
    for standard in (ortops.restore(model), ortops.optimize(model, portable=True)):
        onnx.checker.check_model(standard)
        results.append(run_stock(standard, feeds))
    for result in results:
        assert_equal_outputs(result, [expected])


CONVOLUTION = "stride = [2, 1], dilation = [1, 2], groups = 2, deform_groups = 3"


@pytest.mark.parametrize(
    ("operator", "attributes", "inputs"),
    [
        ("mmcv.MMCVDeformConv2d", "padding = [1, 2], bias = 0, im2col_step = 32", "x, offset, w"),
        ("mmdeploy.MMCVDeformConv2d", "padding = [1, 1, 2, 2]", "x, offset, w"),
        ("mmcv.MMCVModulatedDeformConv2d", "padding = [1, 2]", "x, offset, mask, w"),
        ("mmdeploy.MMCVModulatedDeformConv2d", "padding = [1, 2]", "x, offset, mask, w, b"),
    ],
)
def test_convolutions(operator, attributes, inputs):
    shapes = {"x": (2, 6, 5, 4), "offset": (2, 36, 3, 6), "mask": (2, 18, 3, 6), "w": (4, 3, 3, 2), "b": (4,)}
    feeds = {name: noise(*shapes[name], scale=2 if name == "offset" else 1) for name in inputs.split(", ")}
    mask = feeds.get("mask", np.ones(shapes["mask"]))
    expected = convolved(feeds["x"], feeds["offset"], mask, feeds["w"], (2, 1), (1, 2), (1, 2), 2, 3)
    expected += feeds.get("b", np.float32([0]))[:, None, None]
    model = model_of(f"y = {operator} <{CONVOLUTION}, {attributes}> ({inputs})", feeds)
    assert_runs_everywhere(model, feeds, expected, ["DeformConv"])


ROIS = np.float32([[0, 2, 2, 12, 10], [1, -6, -4, 24, 18], [1, 4.4, 6.2, 4.8, 6.4], [0, 60, 60, 80, 80]])
BINS = "output_height = 3, output_width = 2, spatial_scale = 0.5"


@pytest.mark.parametrize(("domain", "aligned", "ratio"), [("mmcv", 1, 0), ("mmcv", 0, 0), ("mmdeploy", 1, 2)])
def test_roi_align(domain, aligned, ratio):
    feeds = {"x": noise(2, 3, 7, 9), "rois": ROIS}
    call = f'y = {domain}.MMCVRoiAlign <{BINS}, mode = "avg", aligned = {aligned}, sampling_ratio = {ratio}> (x, rois)'
    expected = pooled(feeds["x"], ROIS, (3, 2), 0.5, ratio, aligned)
    assert_runs_everywhere(model_of(call, feeds), feeds, expected, ["RoiAlign"])


def test_a_detector_whose_inner_values_are_not_declared():
    feeds = {"x": noise(2, 2, 7, 9), "offset": noise(2, 2, 7, 9), "w": noise(2, 2, 1, 1), "rois": ROIS}
    body = f"""a = mmcv.MMCVDeformConv2d <stride = 1, padding = 0> (x, offset, w)  b = Relu (a)
        c = mmcv.MMCVDeformConv2d (b, a, w)  y = mmcv.MMCVRoiAlign <{BINS}> (c, rois)"""
    plain = (np.ones((2, 1, 7, 9)), feeds["w"], 1, 0, 1, 1, 1)
    first = convolved(feeds["x"], feeds["offset"], *plain)
    expected = pooled(convolved(np.maximum(first, 0), first, *plain), ROIS, (3, 2), 0.5, 0, 1)
    assert_runs_everywhere(model_of(body, feeds), feeds, expected, ["DeformConv", "DeformConv", "RoiAlign"])


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ('MMCVRoiAlign <mode = "max"> (x, x)', "mode is max"),
        ("MMCVRoiAlign <clockwise = 1> (x, x)", "clockwise is not understood"),
        ("MMCVDeformConv2d <padding = [1, 2, 1, 2]> (x, x, x)", "one number for each axis"),
        ("MMCVDeformConv2d <stride = [0, 1]> (x, x, x)", "strides must be"),
        ("MMCVDeformConv2d <bias = 1> (x, x, x)", "bias"),
        ("MMCVModulatedDeformConv2d (x, x, x)", "input 3 is missing"),
    ],
)
def test_what_is_left(call, reason):
    optimized, report = optimize_with_report(model_of(f"y = mmcv.{call}", {"x": noise(1, 1, 1, 1)}))
    assert ours(optimized) == [] and reason in report.having("left")[0].detail
