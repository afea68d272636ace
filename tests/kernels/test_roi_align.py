import kernel_reference as reference
import numpy as np
from kernel_inputs import FLOAT_TYPES, each, random_image
from op_runner import run_op
from resize_reference import roi_align, run_standard

each_transformation = each("transformation", ("half_pixel", "output_half_pixel"))
each_ratio = each("sampling_ratio", (0, 1, 3))
BINS = {"output_height": 3, "output_width": 5}


def random_regions(rng, image, count, scale=1):
    """From slivers to more than the image, and across its edges."""
    lengths = np.array(image.shape[:1:-1])
    centres, radii = rng.uniform(-0.1, 1.1, (count, 2)) * lengths, rng.random((count, 2)) ** 3 * lengths
    rois = np.concatenate([centres - radii, centres + radii], 1) / scale
    return rois.astype(image.dtype), rng.integers(len(image), size=count)


@each_transformation
@each_ratio
def test_equals_the_runtimes_roi_align(provider, rng, transformation, sampling_ratio):
    attributes = {"coordinate_transformation_mode": transformation, "sampling_ratio": sampling_ratio, **BINS}
    for spatial, scale in [((13, 29), 1.0), ((1, 1), 1.0), ((2, 700), 0.3), ((40, 1), 0.3)]:
        image = random_image(rng, (2, 3, *spatial))
        inputs = (image, *random_regions(rng, image, 40, scale))
        inputs[1][:20] = np.round(inputs[1][:20] * 2) / 2  # samples on the edges, and bins of whole lengths
        actual = run_op("RoiAlign", *inputs, spatial_scale=scale, provider=provider, **attributes)
        # The positions are the runtime's own, so the error does not grow with the length of an axis.
        bound = reference.tolerance(np.float32, 1, reference.largest(image))
        reference.assert_equal_within(
            actual, run_standard("RoiAlign", *inputs, spatial_scale=scale, **attributes), bound
        )


@each("dtype", FLOAT_TYPES)
@each("sampling_ratio", (0, 2))
def test_types_channels_and_bins(provider, rng, dtype, sampling_ratio):
    for channels, height, width in [(1, 1, 1), (17, 7, 7), (70, 7, 7), (2, 2, 300)]:
        image = random_image(rng, (3, channels, 9, 21), dtype)
        inputs = (image, *random_regions(rng, image, 9))
        attributes = {"output_height": height, "output_width": width, "sampling_ratio": sampling_ratio}
        actual = run_op("RoiAlign", *inputs, provider=provider, **attributes)
        reference.assert_interpolates(actual, roi_align(*inputs, **attributes), image)


@each_transformation
@each_ratio
def test_regions_that_are_reversed_empty_or_far_larger_than_the_image(provider, rng, transformation, sampling_ratio):
    image = random_image(rng, (1, 2, 9, 21), np.float64)
    rois = np.array(
        [[15, 1, 3, 7], [15, 7, 3, 1], [4, 4, 4, 4], [-3e4, -2e4, 3e4, 2e4], [2, 2, 9e3, 7], [50, 1, 60, 5]]
    )
    attributes = {"coordinate_transformation_mode": transformation, "sampling_ratio": sampling_ratio, **BINS}
    inputs = (image, rois + 0.01, np.zeros(len(rois), np.int64))
    actual = run_op("RoiAlign", *inputs, provider=provider, **attributes)
    np.testing.assert_allclose(actual, roi_align(*inputs, **attributes), rtol=1e-8, atol=1e-16)


@each_transformation
@each_ratio
def test_regions_that_are_not_finite_or_absurd_give_zeros(provider, transformation, sampling_ratio):
    rois = [
        [np.nan, 1, 5, 5],
        [1, 1, 5, np.nan],
        [1, 1, np.inf, 5],
        [-np.inf, 1, 5, 5],
        [1, 1, 1e30, 1e30],
        [1, 1, 5, 5],
    ]
    inputs = (np.ones((1, 2, 9, 21), np.float32), np.float32(rois), np.zeros(len(rois), np.int64))
    attributes = {"coordinate_transformation_mode": transformation, "sampling_ratio": sampling_ratio, **BINS}
    actual = run_op("RoiAlign", *inputs, provider=provider, **attributes)
    assert not actual[:-1].any()
    np.testing.assert_allclose(actual[-1], 1, rtol=1e-6)


def test_a_bad_pixel_reaches_only_the_bins_that_tap_it(provider, rng):
    image = random_image(rng, (2, 3, 9, 21))
    regions, is_bad = random_regions(rng, image, 40), rng.random(image.shape) < 0.02
    is_bad[..., 0, 0] = True
    clean = roi_align(is_bad, *regions, **BINS) == 0
    actual = run_op("RoiAlign", np.where(is_bad, np.float32(np.nan), image), *regions, provider=provider, **BINS)
    inside = (regions[0][:, :2] > 0.5).all(1)  # before the first pixel's centre, the second is a tap of weight 0
    np.testing.assert_array_equal(np.isfinite(actual)[inside], clean[inside])
    assert not actual[roi_align(np.ones(image.shape), *regions, **BINS) == 0].any()
    reference.assert_interpolates(actual, roi_align(image, *regions, **BINS), image, np.isfinite(actual))
