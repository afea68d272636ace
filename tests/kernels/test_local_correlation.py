"""LocalCorrelation equals sampling in float64, and then a product with the features."""

import itertools

import kernel_reference as reference
import numpy as np
from kernel_inputs import FLOAT_TYPES, MODES, PADDINGS, each, each_rank, random_image, samplings, type_pairs
from op_runner import run_op

SPATIAL = (5, 9, 21)


def check(rng, image, inputs, provider, units="pixels", **sampling):
    """`image` is [N, C, *spatial], and `inputs` are the points, or the centres and the offsets."""
    channels, spatial = image.shape[1], image.shape[2:]
    features = (rng.uniform(-1, 1, (*inputs[0].shape[:2], channels)) / channels).astype(image.dtype)
    points, *offsets = (each.astype(np.float64) for each in inputs)
    points = points[:, :, None] + offsets[0] if offsets else points
    pixels = reference.to_pixels(points, spatial, units, sampling.get("align_corners", 0))
    with np.errstate(invalid="ignore"):
        expected = np.einsum(
            "ncpk,npc->npk", reference.sample_pixels(image, pixels, **sampling), features.astype(float)
        )
    for planar_image, planar_features in itertools.product((0, 1), repeat=2):
        actual = run_op(
            "LocalCorrelation",
            image if planar_image else np.moveaxis(image, 1, -1),
            np.moveaxis(features, 2, 1) if planar_features else features,
            *inputs,
            **sampling | {"planar_image": planar_image, "planar_features": planar_features},
            units=units,
            provider=provider,
        )
        np.testing.assert_array_equal(np.isfinite(actual), np.isfinite(expected))
        reference.assert_interpolates(actual, expected, image, np.isfinite(expected))


def random_pixels(rng, spatial, *shape):
    """In and around the image, and never at a tie."""
    whole = rng.integers(-3, np.array(spatial[::-1]) + 3, (*shape, len(spatial)))
    return whole + rng.choice([-1, 1], whole.shape) * rng.uniform(0.05, 0.45, whole.shape)


def square(r, radius):
    return reference.base_coordinates((2 * radius + 1,) * r, "pixels", 0).reshape(-1, r) - radius


@each_rank
@each("sampling", samplings())
def test_modes_and_units(provider, rng, r, sampling):
    spatial, units = (
        SPATIAL[-r:],
        ("pixels", "normalized", "fraction")[(r + PADDINGS.index(sampling["padding_mode"])) % 3],
    )

    def in_units(pixels):
        return reference.from_pixels(pixels, spatial, units, sampling["align_corners"])

    image = random_image(rng, (2, 5, *spatial))
    check(rng, image, [np.float32(in_units(random_pixels(rng, spatial, 2, 11, 7)))], provider, units, **sampling)
    window = in_units(random_pixels(rng, spatial, 2, 11)), in_units(square(r, 1)) - in_units(np.zeros(r))
    check(rng, image, [np.float32(each) for each in window], provider, units, **sampling)


@each("types", type_pairs(FLOAT_TYPES))
def test_types_and_channels(provider, rng, types):
    for channels in (1, 16, 37, 130):
        image = random_image(rng, (2, channels, 9, 21), types[0])
        check(
            rng, image, [each.astype(types[1]) for each in (random_pixels(rng, (9, 21), 2, 5), square(2, 2))], provider
        )


@each_rank
@each("mode", MODES)
def test_many_points_and_narrow_images(provider, rng, r, mode):
    cases = [((7, 40, 50), 2, 1100), (SPATIAL, 700, 1), (SPATIAL, 13, 81), ((4, 9, 1), 5, 9), ((1, 1, 2), 5, 9)]
    for spatial, queries, window in cases:
        points = np.float32(random_pixels(rng, spatial[-r:], 1, queries, window))
        check(rng, random_image(rng, (1, 2, *spatial[-r:])), [points], provider, mode=mode)


@each("mode", MODES)
@each("padding_mode", PADDINGS)
def test_non_finite_points_and_pixels(provider, rng, mode, padding_mode):
    image, points = random_image(rng, (1, 3, 9, 21)), np.float32(random_pixels(rng, (9, 21), 1, 30, 9))
    spoilt = points.copy()
    spoilt.flat[::7] = rng.choice([np.nan, np.inf, -np.inf], spoilt.flat[::7].size)
    check(rng, image, [spoilt], provider, mode=mode, padding_mode=padding_mode)
    image.flat[[0, 100, 300, -1]] = np.nan, np.inf, np.nan, -np.inf
    check(rng, image, [points], provider, mode=mode, padding_mode=padding_mode)


@each("mode", MODES)
def test_a_point_without_taps_gives_zero_whatever_the_features_hold(provider, mode):
    features, points = np.full((1, 1, 3), np.nan), np.array([[[[-9.0, 2], [2.25, 2.25], [2, 90]]]])
    actual = run_op("LocalCorrelation", np.ones((1, 5, 5, 3)), features, points, mode=mode, provider=provider)
    np.testing.assert_array_equal(actual, [[[0, np.nan, 0]]])


@each("mode", MODES)
@each("planar_image", [0, 1])
def test_padding_can_be_multiplied_too(provider, mode, planar_image):
    features = np.float32([[[1, np.inf, 1], [1, 2, 3]]])
    points = np.tile(np.float32([[-9, 1], [1.25, 1.25]]), (1, 2, 8, 1))
    settings = {"mode": mode, "padding_mode": "zeros", "planar_image": planar_image, "multiply_padding": 1}
    image = np.ones((1, 3, 5, 5) if planar_image else (1, 5, 5, 3), np.float32)
    actual = run_op("LocalCorrelation", image, features, points, provider=provider, **settings)
    np.testing.assert_allclose(actual, [[[np.nan, np.inf] * 8, [0, 6] * 8]], rtol=1e-6)
