"""NaN, infinite and huge coordinates and pixels, in vector bodies and in tails."""

import kernel_reference as reference
import numpy as np
import pytest
from kernel_inputs import (
    FLOAT_TYPES,
    MODES,
    each,
    each_layout,
    each_rank,
    make_grid,
    off_the_kinks,
    random_image,
    run_in_layout,
    samplings,
)
from op_runner import run_op

ROW = [10, 20, 40, 80]
NON_FINITE = (np.nan, np.inf, -np.inf)
KNOWN_ANSWERS = {
    "zeros": [(x, 0) for x in (1e30, -1e30, 3e38, *NON_FINITE)],
    "border": [(x, 80) for x in (1e7, 1e8, 3e9, 1e30, 3e38, np.inf)] + [(x, 10) for x in (-1e30, -np.inf, np.nan)],
    "reflection": [(x, 10) for x in NON_FINITE],
}


def scatter(rng, array, values, share):
    chosen = rng.random(array.shape) < share
    array[chosen] = rng.choice(values, chosen.sum())
    return chosen


def sample_row(provider, r, axis, dtype, coordinates, **sampling):
    """Lays ROW along the axis that coordinate number `axis` moves on."""
    image = np.array(ROW, dtype).reshape(1, 1, *[4 if each == axis else 1 for each in reversed(range(r))])
    grid = np.zeros((*[1] * r, len(coordinates), r), dtype)
    grid[..., axis] = coordinates
    return run_op("GridSample", image, grid, provider=provider, **sampling).ravel()


@each_rank
@each("dtype", (np.float32, np.float64))
@each("mode", MODES)
@each("padding_mode", KNOWN_ANSWERS)
def test_known_answers_far_outside(provider, r, dtype, mode, padding_mode):
    for axis in range(r):
        for coordinate, answer in KNOWN_ANSWERS[padding_mode]:
            for positions in (slice(None), [3], [36]):
                coordinates, expected = np.full(37, -0.25), np.full(37, 20)
                coordinates[positions], expected[positions] = coordinate, answer
                actual = sample_row(provider, r, axis, dtype, coordinates, mode=mode, padding_mode=padding_mode)
                np.testing.assert_array_equal(actual, expected, err_msg=f"{coordinate} on axis {axis}")


@each_rank
def test_cubic_pads_taps_and_not_the_coordinate(provider, r):
    for axis in range(r):
        actual = sample_row(provider, r, axis, np.float32, [1.1] * 37, mode="cubic", padding_mode="border")
        assert actual == pytest.approx(81.89, abs=1e-4)


@each("grid_type", (np.float16, np.float32))
def test_wide_float16_image_is_sampled_in_float32(provider, rng, grid_type):
    image, grid = random_image(rng, (1, 2, 3, 1000), np.float16), make_grid(rng, "random", 1, (9, 301), grid_type)
    actual = run_op("GridSample", image, grid, provider=provider)
    assert np.abs(actual - reference.grid_sample(image, grid)).max() < 3e-3


@each_rank
@each_layout
@each("sampling", samplings())
def test_non_finite_coordinates_among_ordinary_ones(provider, rng, r, channels_last, sampling):
    spatial = (4, 6, 23)[-r:]
    values = NON_FINITE if sampling["padding_mode"] == "reflection" else (*NON_FINITE, 1e30, -1e30, 5e9, -3e38)
    image = random_image(rng, (2, 9, *spatial))
    grid = off_the_kinks(make_grid(rng, "smooth", 2, (2, 5, 37)[-r:]), spatial, sampling["align_corners"])
    scatter(rng, grid, values, 0.03)
    actual = run_in_layout("GridSample", image, grid, provider=provider, channels_last=channels_last, **sampling)
    reference.assert_interpolates(actual, reference.sample_by_taps(image, grid, **sampling), image)


@each_rank
@each("dtype", FLOAT_TYPES)
@each("sampling", samplings())
def test_any_coordinate_bits_give_values_of_the_image(provider, rng, r, dtype, sampling):
    shape = (1, *(2, 7, 37)[-r:], r)
    grid = np.frombuffer(rng.bytes(np.prod(shape) * np.dtype(dtype).itemsize), dtype).reshape(shape)
    image = np.ones((1, 2, *(3, 1, 5)[-r:]), dtype)
    actual = run_op("GridSample", image, grid, provider=provider, **sampling)
    if sampling["padding_mode"] == "zeros":
        assert np.abs(actual.astype(np.float64)).max() < 1.5
    else:
        reference.assert_interpolates(actual, np.ones(actual.shape), image)


@each_rank
@each_layout
@each("sampling", samplings())
def test_a_non_finite_pixel_reaches_only_its_own_outputs(provider, rng, r, channels_last, sampling):
    for spatial, kind, dtype in [((7, 12, 37), "smooth", np.float32), ((9, 20, 3), "random", np.float16)]:
        spatial = spatial[-r:]
        image = random_image(rng, (1, 9, *spatial), dtype)
        scatter(rng, image, NON_FINITE, 0.004)
        # Masked-off and clamped loads land on the corners.
        image[(0, 0, *[0] * r)] = image[(0, 1, *[-1] * r)] = image[(0, 2, *[0] * (r - 1), -2)] = np.nan
        image[(0, 3, *[0] * (r - 1), 1)] = np.inf
        grid = off_the_kinks(make_grid(rng, kind, 1, (3, 11, 41)[-r:]), spatial, sampling["align_corners"])
        actual = run_in_layout("GridSample", image, grid, provider=provider, channels_last=channels_last, **sampling)
        expected = reference.sample_by_taps(image, grid, **sampling)
        reference.assert_interpolates(actual, expected, image, where=np.isfinite(expected))
        weighted = np.abs(reference.sample_by_taps(~np.isfinite(image), grid, **sampling)) > 1e-6
        assert weighted.any() and not np.isfinite(actual[weighted]).any()


@each_layout
@each("size", [(7, 19, 45), (2, 4, 9), (5, 9, 20)])
def test_a_non_finite_voxel_reaches_only_its_own_resized_outputs(provider, rng, channels_last, size):
    volume = random_image(rng, (1, 3, 5, 9, 20))
    scatter(rng, volume, NON_FINITE, 0.01)
    actual = run_in_layout("ResizeTrilinear", volume, np.array(size), provider=provider, channels_last=channels_last)
    pixels = reference.to_pixels(reference.base_coordinates(size, "fraction", 0), (5, 9, 20), "fraction", 0)[None]
    # At a pixel's very centre, rounding decides which neighbour is the second tap.
    expected, below, above = (reference.sample_pixels(volume, pixels + e, "linear", "border") for e in (0, -1e-5, 1e-5))
    reference.assert_interpolates(actual, expected, volume, where=np.isfinite(expected + below + above))
    assert not np.isfinite(actual).all()


@each_rank
@each_layout
@each("sampling", samplings())
def test_gradients_at_non_finite_coordinates(provider, rng, r, channels_last, sampling):
    spatial, size = (4, 6, 11)[-r:], (2, 3, 37)[-r:]
    image, gradient = random_image(rng, (1, 3, *spatial)), random_image(rng, (1, 3, *size))
    grid = off_the_kinks(make_grid(rng, "random", 1, size), spatial, sampling["align_corners"])
    chosen = scatter(rng, grid, NON_FINITE, 0.1)
    arguments = {"provider": provider, "channels_last": channels_last, **sampling}
    dx, dgrid = run_in_layout("GridSampleGrad", gradient, image, grid, **arguments)
    assert np.isfinite(dx).all() and np.isfinite(dgrid).all()
    assert not dgrid[chosen].any()
    products = reference.sample_by_taps(image, grid, **sampling) * gradient
    bound = reference.tolerance(np.float32, max(spatial), np.abs(products).sum())
    assert abs((dx.astype(np.float64) * image).sum() - products.sum()) <= bound


@each("dtype", FLOAT_TYPES[2:])
def test_every_16_bit_value_survives_the_conversions(provider, dtype):
    """Instruction sets without a float16 conversion emulate it, and emulations tend to skip Inf and NaN."""
    image = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(64, -1, 1, 1)
    grid = np.zeros((64, 1, 1, 2), np.float32)
    with np.errstate(invalid="ignore"):
        expected = image.astype(np.float32)
        for channels_last in (0, 1):
            actual = run_in_layout("GridSample", image, grid, provider=provider, channels_last=channels_last)
            np.testing.assert_array_equal(actual.astype(np.float32), expected)


def test_float16_results_overflow_to_infinity(provider):
    image = np.float16([[[[0, 65504, 65504, 0]]]])
    actual = run_op("GridSample", image, np.zeros((1, 1, 37, 2), np.float32), provider=provider, mode="cubic")
    assert (actual == np.inf).all()


@each("padding_mode", KNOWN_ANSWERS)
def test_non_finite_float16_coordinates(provider, padding_mode):
    actual = sample_row(provider, 2, 0, np.float16, NON_FINITE * 13, padding_mode=padding_mode)
    expected = {"zeros": [0, 0, 0], "border": [10, 80, 10], "reflection": [10, 10, 10]}[padding_mode]
    np.testing.assert_array_equal(actual, expected * 13)
