import itertools

import kernel_reference as reference
import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_inputs import FLOAT_TYPES, LABEL_TYPES, each, each_layout, random_image, run_in_layout
from op_runner import make_session, run_op
from resize_reference import TRANSFORMATIONS

from ortops import builders

NEAREST_MODES = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
# Input size, then int64 sizes or scales.
CASES = [
    ((4, 5, 6), (8, 10, 12)),
    ((9, 11, 70), (4, 3, 17)),
    ((3, 7, 19), (7, 2, 19)),
    ((3, 4, 5), (3, 4, 5)),
    ((1, 1, 1), (2, 3, 35)),
    ((5, 4, 2), (1, 1, 1)),
    ((2, 3, 3), (2, 9, 131)),
    ((2, 2, 300), (3, 1, 7)),
    ((9, 21, 37), (19, 40, 75)),
    ((4, 5, 18), (2.0, 2.0, 2.0)),
    ((6, 9, 41), (0.5, 0.7, 1.3)),
    ((3, 5, 7), (1.1, 1.7, 1.05)),
    ((3, 5, 7), (1.1, 1.1, 1.1)),
    ((3, 4, 9), (0.4, 1.0, 0.12)),
    ((2, 90, 90), (1.0, 0.7, 1.3)),
]
each_torch_mode = each("mode", TRANSFORMATIONS[:2])


def torch_resize(volume, target, mode):
    argument = "size" if target.dtype == np.int64 else "scale_factor"
    return F.interpolate(volume, **{argument: target.tolist()}, mode="trilinear", align_corners=mode == "align_corners")


def standard_resize(**attributes):
    """Returns a function that runs ONNX Runtime's own Resize."""
    sessions = {}
    for dtype, names in [(np.int64, ["X", "", "", "target"]), (np.float32, ["X", "", "target"])]:
        node = onnx.helper.make_node("Resize", names, ["Y"], **attributes)
        model = builders.make_model(node, {"X": (np.float32, [None] * 5), "target": (dtype, [5])})
        sessions[np.dtype(dtype)] = make_session(model)

    def run(volume, target):
        leading = volume.shape[:2] if target.dtype == np.int64 else (1, 1)
        return sessions[target.dtype].run(None, {"X": volume, "target": np.array([*leading, *target], target.dtype)})[0]

    return run


def runtime_tolerates_near_ties():
    """From 7 to 2, output 1 lies at 3.5, which float32 computes as just under it."""
    standard = standard_resize(coordinate_transformation_mode="asymmetric", nearest_mode="round_prefer_ceil")
    return standard(np.arange(7, dtype=np.float32).reshape(1, 1, 1, 1, 7), np.array([1, 1, 2])).max() == 4


def as_standard_target(target):
    return np.array(target, np.int64 if isinstance(target[0], int) else np.float32)


def resize(op_type, *inputs, mode, **arguments):
    return run_in_layout(op_type, *inputs, coordinate_transformation_mode=mode, **arguments)


def check_against_pytorch(volume, target, mode, **arguments):
    actual = resize("ResizeTrilinear", volume, target, mode=mode, **arguments)
    reference.assert_interpolates(actual, torch_resize(reference.as_torch(volume), target, mode).numpy(), volume)


@each_layout
@each_torch_mode
@each("dtype", (*FLOAT_TYPES, np.uint8))
def test_sizes_and_double_scales_follow_pytorch(provider, rng, channels_last, mode, dtype):
    for (spatial, target), channels in zip(CASES, itertools.cycle((3, 1, 17, 2)), strict=False):
        volume = random_image(rng, (2, channels, *spatial), dtype)
        check_against_pytorch(volume, np.array(target), mode, provider=provider, channels_last=channels_last)


@each("mode", TRANSFORMATIONS)
def test_sizes_and_float_scales_follow_onnx_runtime(provider, rng, mode):
    standard = standard_resize(mode="linear", coordinate_transformation_mode=mode)
    for spatial, target in CASES:
        volume, target = random_image(rng, (1, 2, *spatial)), as_standard_target(target)
        actual = resize("ResizeTrilinear", volume, target, mode=mode, provider=provider)
        reference.assert_interpolates(actual, standard(volume, target), volume)


@each("known", [(np.float64, (62, 117)), (np.float32, (63, 116))])
def test_output_length_depends_on_the_type_of_the_scales(provider, known):
    dtype, lengths = known
    volume, scales = np.zeros((1, 1, 1, 90, 90), np.float32), np.array([1, 0.7, 1.3], dtype)
    assert run_op("ResizeTrilinear", volume, scales, provider=provider).shape[3:] == lengths


@each_torch_mode
@each("scales", [(1.7, 1.3, 0.6), (None, 1.3, None), (None, None, None)])
def test_coordinate_scales_follow_aten(provider, rng, mode, scales):
    volume, size = random_image(rng, (1, 2, 4, 6, 21)), np.array([6, 7, 12])
    tracked = reference.as_torch(volume, True)
    expected = torch.ops.aten.upsample_trilinear3d(tracked, size.tolist(), mode == "align_corners", *scales)
    given_scales = np.array([scale or 0.0 for scale in scales])
    actual = resize("ResizeTrilinear", volume, size, given_scales, mode=mode, provider=provider)
    reference.assert_interpolates(actual, expected.detach().numpy(), volume)
    inputs = (actual, np.array(volume.shape[2:]), size, given_scales)
    (expected_dx,) = torch.autograd.grad(expected, tracked, reference.as_torch(actual))
    dx = resize("ResizeTrilinearGrad", *inputs, mode=mode, provider=provider)
    reference.assert_equal_within(
        dx, expected_dx.numpy(), reference.tolerance(np.float32, 21, reference.largest(actual))
    )


@each("mode", TRANSFORMATIONS)
@each("nearest_mode", NEAREST_MODES)
def test_nearest_equals_onnx_runtime(provider, rng, mode, nearest_mode):
    if nearest_mode.startswith("round") and not runtime_tolerates_near_ties():
        pytest.skip("this ONNX Runtime predates the rule for ties that ResizeNearest follows")
    standard = standard_resize(mode="nearest", coordinate_transformation_mode=mode, nearest_mode=nearest_mode)
    random_cases = [(tuple(rng.integers(1, 30, 3)), rng.integers(1, 40, 3).tolist()) for _ in range(15)]
    for spatial, target in CASES + random_cases:
        volume, target = random_image(rng, (1, 2, *spatial)), as_standard_target(target)
        actual = resize("ResizeNearest", volume, target, mode=mode, nearest_mode=nearest_mode, provider=provider)
        np.testing.assert_array_equal(actual, standard(volume, target), err_msg=f"{spatial} to {target}")


@each_layout
@each("dtype", (*FLOAT_TYPES, np.uint8, *LABEL_TYPES))
def test_nearest_copies_every_type_exactly(provider, rng, channels_last, dtype):
    standard = standard_resize(mode="nearest", nearest_mode="floor")
    for spatial, target in CASES:
        volume, target = random_image(rng, (2, 3, *spatial), dtype), as_standard_target(target)
        taken = standard(np.arange(volume.size, dtype=np.float32).reshape(volume.shape), target).astype(np.int64)
        arguments = {"nearest_mode": "floor", "channels_last": channels_last}
        actual = run_in_layout("ResizeNearest", volume, target, provider=provider, **arguments)
        reference.assert_same_bits(actual, volume.ravel()[taken])


@each_layout
@each_torch_mode
@each("dtype", FLOAT_TYPES)
def test_gradient_follows_autograd(provider, rng, channels_last, mode, dtype):
    for (spatial, target), channels in zip(CASES, itertools.cycle((3, 1, 17, 2)), strict=False):
        volume, target = torch.zeros(1, channels, *spatial, dtype=torch.float64, requires_grad=True), np.array(target)
        output = torch_resize(volume, target, mode)
        gradient = random_image(rng, output.shape, dtype)
        expected, mass = (
            torch.autograd.grad(output, volume, each, retain_graph=True)[0].numpy()
            for each in (reference.as_torch(gradient), reference.as_torch(gradient).abs())
        )
        arguments = {"mode": mode, "provider": provider, "channels_last": channels_last}
        actual = resize("ResizeTrilinearGrad", gradient, np.array(spatial), target, **arguments)
        assert actual.dtype == dtype
        reference.assert_equal_within(actual, expected, reference.tolerance(dtype, max(spatial), mass.max()))


@each("mode", TRANSFORMATIONS)
@each("scale_type", (np.float32, np.float64))
def test_gradient_is_the_adjoint(provider, rng, mode, scale_type):
    for spatial, target in CASES:
        volume = rng.standard_normal((1, 2, *spatial))
        target = np.array(target, np.int64 if isinstance(target[0], int) else scale_type)
        output = resize("ResizeTrilinear", volume, target, mode=mode, provider=provider)
        gradient = rng.standard_normal(output.shape)
        dx = resize("ResizeTrilinearGrad", gradient, np.array(spatial), target, mode=mode, provider=provider)
        bound = reference.tolerance(np.float64, max(spatial), np.abs(output * gradient).sum())
        assert abs((output * gradient).sum() - (volume * dx).sum()) <= bound


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    shape=st.tuples(*[st.integers(1, limit) for limit in (2, 20, 5, 9, 70)]),
    size=st.tuples(*[st.integers(1, limit) for limit in (7, 12, 90)]),
    mode=st.sampled_from(TRANSFORMATIONS[:2]),
    channels_last=st.booleans(),
)
def test_arbitrary_sizes(provider, shape, size, mode, channels_last):
    volume = random_image(np.random.default_rng(shape), shape)
    check_against_pytorch(volume, np.array(size), mode, provider=provider, channels_last=channels_last)
