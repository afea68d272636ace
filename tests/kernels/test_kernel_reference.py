"""The tap-by-tap reference stands in where PyTorch has no answer, so it must agree wherever others have one."""

import kernel_reference as reference
import numpy as np
import onnx
import pytest
from kernel_inputs import each, each_rank, make_grid, samplings
from onnx.reference import ReferenceEvaluator


@each_rank
def test_taps_agree_with_pytorch(rng, r):
    for sampling in samplings(("linear", "nearest", "cubic")[: 5 - r]):
        for spatial in [(4, 5, 6)[-r:], (3, 1, 2)[-r:]]:
            image, grid = rng.standard_normal((2, 2, *spatial)), make_grid(rng, "far", 2, (3, 9, 8)[-r:], np.float64)
            expected = reference.grid_sample(image, grid, **sampling)
            np.testing.assert_allclose(reference.sample_by_taps(image, grid, **sampling), expected, atol=1e-13)


@each("align_corners", (0, 1))
def test_cubic_taps_in_3d_agree_with_onnx(rng, align_corners):
    image, grid = rng.standard_normal((1, 1, 4, 5, 6)), make_grid(rng, "random", 1, (2, 3, 4), np.float64)
    node = onnx.helper.make_node("GridSample", ["X", "grid"], ["Y"], mode="cubic", align_corners=align_corners)
    (expected,) = ReferenceEvaluator(node).run(None, {"X": image, "grid": grid})
    # onnx.reference rounds its coordinates to float32.
    actual = reference.sample_by_taps(image, grid, "cubic", "zeros", align_corners)
    reference.assert_equal_within(actual, expected, reference.tolerance(np.float32, 6, reference.largest(image)))


@each("wrong", (1.001, np.nan, np.inf))
def test_the_comparison_can_fail(wrong):
    image = np.ones((1, 1, 4, 4), np.float32)
    with pytest.raises(AssertionError):
        reference.assert_interpolates(np.float32([1, wrong]), np.ones(2), image)
