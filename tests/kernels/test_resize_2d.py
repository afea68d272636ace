"""Resize2D has ONNX Runtime's coordinates, so its error does not grow with the length of an axis."""

import itertools

import kernel_reference as reference
import numpy as np
import pytest
import torch.nn.functional as F
from kernel_inputs import FLOAT_TYPES, each, each_layout, random_image, run_in_layout
from op_runner import run_model
from resize_reference import TRANSFORMATIONS, as_target, resize, standard_resize

from ortops import builders

# Input size, then int64 sizes or scales.
CASES = [
    ((5, 6), (10, 12)),
    ((11, 70), (3, 17)),
    ((7, 19), (2, 40)),
    ((4, 33), (9, 33)),
    ((4, 5), (4, 5)),
    ((1, 1), (3, 35)),
    ((4, 2), (1, 1)),
    ((2, 3), (9, 131)),
    ((2, 900), (3, 7)),
    ((3, 2999), (4, 5003)),
    ((3, 5003), (2, 2999)),
    ((701, 3), (1103, 2)),
    ((5, 18), (2.0, 2.0)),
    ((9, 41), (0.7, 1.3)),
    ((5, 7), (1.7, 1.05)),
    ((5, 7), (1.1, 1.1)),
    ((4, 9), (1.0, 0.12)),
    ((90, 90), (0.7, 1.3)),
]
each_mode = each("mode", ("linear", "cubic"))


def assert_close(actual, expected, image, where=True):
    assert actual.dtype == image.dtype
    reference.assert_equal_within(
        actual, expected, reference.tolerance(image.dtype, 2, reference.largest(image)), where
    )


@each("transformation", TRANSFORMATIONS)
@each(
    "filtering", [{"mode": "linear"}, {"mode": "cubic"}, {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1}]
)
def test_equals_the_runtimes_resize(provider, rng, transformation, filtering):
    attributes = {"coordinate_transformation_mode": transformation, **filtering}
    for spatial, target in CASES:
        image, target = random_image(rng, (2, 2, *spatial)), as_target(target)
        expected = resize(image, target, **attributes)
        # Just short of a pixel past the edge, the weights that are left sum to almost 0, and the runtime loses digits.
        if not (transformation == "asymmetric" and "exclude_outside" in filtering and target[1] > 8 * spatial[1]):
            assert_close(standard_resize(image, target, **attributes), expected, image)
        for channels_last in (0, 1):
            actual = run_in_layout(
                "Resize2D", image, target, channels_last=channels_last, provider=provider, **attributes
            )
            assert_close(actual, expected, image)


@each_mode
@each("transformation", ("pytorch_half_pixel", "align_corners"))
def test_equals_pytorch(provider, rng, mode, transformation):
    for spatial, size in [((5, 6), (10, 12)), ((11, 70), (3, 17)), ((7, 19), (2, 41))]:
        image, aligned = random_image(rng, (2, 2, *spatial)), transformation == "align_corners"
        expected = F.interpolate(reference.as_torch(image), size, mode=f"bi{mode}", align_corners=aligned).numpy()
        attributes = {"mode": mode, "coordinate_transformation_mode": transformation}
        actual = run_in_layout("Resize2D", image, np.array(size), provider=provider, **attributes)
        reference.assert_interpolates(actual, expected, image)


@each_mode
@each_layout
@each("dtype", (*FLOAT_TYPES, np.uint8))
def test_types_and_channels(provider, rng, mode, channels_last, dtype):
    shapes = [((5, 21), (11, 50)), ((13, 70), (5, 19)), ((3, 40), (7, 9))]
    cases = [*itertools.product((1, 3, 17), shapes), (300, ((3, 20), (4, 45))), (2100, ((2, 3), (3, 4)))]
    for channels, (spatial, size) in cases:
        image, size = random_image(rng, (2, channels, *spatial), dtype), np.array(size)
        actual = run_in_layout("Resize2D", image, size, mode=mode, channels_last=channels_last, provider=provider)
        assert_close(actual, resize(image, size, mode), image)


@each_mode
@each_layout
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_pixel_reaches_only_the_outputs_that_tap_it(provider, rng, mode, channels_last, value):
    for size in map(np.array, [(20, 75), (4, 17)]):
        image = random_image(rng, (1, 3, 9, 37))
        image.flat[[0, 36, 150, 333, 500, -1]] = value
        actual = run_in_layout("Resize2D", image, size, mode=mode, channels_last=channels_last, provider=provider)
        expected = resize(image, size, mode)
        np.testing.assert_array_equal(np.isfinite(actual), np.isfinite(expected))
        assert_close(actual, expected, image, np.isfinite(expected))


@each_mode
def test_unchanged_lengths_copy_every_bit(provider, rng, mode):
    image = random_image(rng, (1, 2, 5, 7))
    image.flat[:3] = np.nan, np.inf, -0.0
    for target in (np.array([5, 7]), np.float32([1.1, 1.1])):
        reference.assert_same_bits(run_in_layout("Resize2D", image, target, mode=mode, provider=provider), image)


@each("shape", [(1, 40, 130, 160), (1, 3, 540, 541)])
def test_doubling_to_an_output_that_skips_the_cache(rng, shape):
    image, sizes = random_image(rng, shape), np.array([*shape[:2], 2 * shape[2], 2 * shape[3]])
    node = builders.resize(sizes="sizes")
    (actual,) = run_model(builders.make_model(node, {"X": image}, {"sizes": sizes}), {"X": image})
    np.testing.assert_array_equal(actual, image.repeat(2, 2).repeat(2, 3))
