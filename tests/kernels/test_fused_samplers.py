"""Each fused sampler equals sampling at the coordinates that its definition gives in float64."""

import itertools

import kernel_reference as reference
import numpy as np
import pytest
from kernel_inputs import (
    FLOAT_TYPES,
    LABEL_TYPES,
    MODES,
    PADDINGS,
    each,
    each_rank,
    make_grid,
    off_the_kinks,
    random_image,
    run_in_layout,
    samplings,
    type_pairs,
)
from op_runner import run_op

UNITS = ("normalized", "pixels", "fraction")
SPATIAL, SIZE = (5, 9, 21), (2, 5, 19)
FLOAT32 = (np.float32, np.float32)


def in_units(normalized, spatial, units):
    return reference.from_pixels(reference.to_pixels(normalized, spatial, "normalized", 0), spatial, units, 0)


def check(actual, image, coordinates, units, sampling):
    pixels = reference.to_pixels(coordinates, image.shape[2:], units, sampling["align_corners"])
    if sampling["mode"] != "nearest":
        reference.assert_interpolates(actual, reference.sample_pixels(image, pixels, **sampling), image)
        return
    numbers = np.arange(1, image.size + 1).reshape(image.shape)
    slack = reference.tolerance(np.float32, max(image.shape[2:]), 1)
    allowed = np.zeros(actual.shape, bool)
    for shift in itertools.product((-slack, slack), repeat=pixels.shape[-1]):  # either neighbour at a tie
        taken = reference.sample_pixels(numbers, pixels + shift, **sampling).astype(np.int64)
        allowed |= actual == np.concatenate([np.zeros(1, image.dtype), image.ravel()])[taken]
    assert actual.dtype == image.dtype
    assert allowed.all()


def project(matrix, size, units, align_corners, guard=0):
    base = reference.base_coordinates(size, units, align_corners)
    points = np.einsum("nij,...j->n...i", matrix.astype(np.float64), np.insert(base, len(size), 1, -1))
    if matrix.shape[1] == len(size):
        return points
    divisor = points[..., -1:]
    with np.errstate(divide="ignore", invalid="ignore"):
        return points[..., :-1] / (np.where(np.abs(divisor) > guard, divisor, 1) if guard else divisor)


def matrix_warp(rng, image, size, dtype, units, sampling, **arguments):
    r = len(size)
    for batch, rows in [(len(image), r), (1, r + 1)]:
        matrix = np.eye(rows, r + 1) + rng.uniform(-0.25, 0.25, (batch, rows, r + 1))
        matrix[:, r:, :r] /= 2 * max(size) if units == "pixels" else 2  # keeps the divisor away from 0
        matrix = matrix.astype(dtype)
        actual = run_in_layout("MatrixWarp", image, matrix, np.array(size), units=units, **sampling, **arguments)
        points = project(matrix, size, units, sampling["align_corners"])
        check(actual, image, np.broadcast_to(points, (len(image), *size, r)), units, sampling)


def field_warp(rng, image, size, dtype, units, sampling, **arguments):
    r, base = len(size), reference.base_coordinates(size, units, sampling["align_corners"])
    positions = in_units(make_grid(rng, "smooth", len(image), size), image.shape[2:], units)
    for displacement, scaled in itertools.product((0, 1), repeat=2):
        reverse, planar = rng.integers(0, 2, 2).tolist()
        coefficients = np.array([1, 1, 0]) + scaled * rng.uniform(-0.3, 0.3, (r, 3))
        field = (positions - displacement * base).astype(dtype)
        inputs = [field[..., ::-1] if reverse else field] + [coefficients] * scaled
        attributes = {"displacement": displacement, "reverse_components": reverse, "planar_grid": planar}
        actual = run_in_layout("FieldWarp", image, *inputs, units=units, **attributes, **sampling, **arguments)
        a, b, c = coefficients.T
        check(actual, image, a * field.astype(np.float64) + displacement * b * base + c, units, sampling)


def window_sample(rng, image, size, dtype, units, sampling, **arguments):
    r, spatial = len(size), image.shape[2:]
    centers = in_units(rng.uniform(-1.2, 1.2, (len(image), np.prod(size) // 16 + 1, r)), spatial, units).astype(dtype)
    step = 1 if units == "pixels" else 1 / max(spatial)
    square = reference.base_coordinates((5, 5) if r == 2 else (3, 3, 3), "pixels", 0).reshape(-1, r) - 4 + r
    for offsets in (square, square[:, ::-1], rng.uniform(-3, 3, (7, r)), np.zeros((1, r))):
        offsets = (offsets * step).astype(dtype)
        actual = run_in_layout("WindowSample", image, centers, offsets, units=units, **sampling, **arguments)
        check(actual, image, centers.astype(np.float64)[:, :, None] + offsets.astype(np.float64), units, sampling)


each_warp = pytest.mark.parametrize("warp", [matrix_warp, field_warp, window_sample])


@each_warp
@each_rank
@each("sampling", samplings())
def test_modes_and_units(provider, rng, warp, r, sampling):
    for units in UNITS:
        warp(rng, random_image(rng, (2, 2, *SPATIAL[-r:])), SIZE[-r:], np.float32, units, sampling, provider=provider)


@each_warp
@each("types", type_pairs((*FLOAT_TYPES, np.uint8, *LABEL_TYPES)))
def test_types_and_layouts(provider, rng, warp, types):
    for r, channels_last in [(2, 1), (3, 0)]:
        mode = "nearest" if types[0] in LABEL_TYPES else "linear"
        sampling = {"mode": mode, "padding_mode": "zeros", "align_corners": 0}
        image = random_image(rng, (2, 3, *SPATIAL[-r:]), types[0])
        warp(rng, image, SIZE[-r:], types[1], UNITS[r % 2], sampling, provider=provider, channels_last=channels_last)


@each_warp
@each_rank
@each("channels_last", (0, 1))
def test_large_narrow_and_deep_images(provider, rng, warp, r, channels_last):
    large = {2: ((61, 83), (67, 91)), 3: ((11, 14, 45), (9, 13, 47))}[r]
    cases = [(1, *large), (33, SPATIAL, SIZE), (2, (4, 9, 1), (3, 1, 2)), (3, (2, 1, 8), (1, 7, 1))]
    for index, (channels, spatial, size) in enumerate(cases):
        sampling = {"mode": "linear", "padding_mode": PADDINGS[index % 3], "align_corners": index % 2}
        image, arguments = random_image(rng, (2, channels, *spatial[-r:])), {"channels_last": channels_last}
        for units in UNITS[:2]:
            warp(rng, image, size[-r:], np.float32, units, sampling, provider=provider, **arguments)


@each("guard", (0.0, 1.0))
@each("padding_mode", PADDINGS)
def test_a_divisor_that_passes_through_zero(provider, rng, guard, padding_mode):
    image, size = random_image(rng, (1, 2, 9, 21)), (4, 37)
    matrix = np.float32([[[1, 0, 1], [0, 1, -2], [0.5, 0, -4]]])
    sampling = {"mode": "linear", "padding_mode": padding_mode, "align_corners": 1}
    arguments = {"units": "pixels", "divisor_guard": guard, "provider": provider}
    actual = run_op("MatrixWarp", image, matrix, np.array(size), **arguments, **sampling)
    check(actual, image, project(matrix, size, "pixels", 1, guard), "pixels", sampling)


@each("mode", MODES)
@each("padding_mode", PADDINGS)
def test_non_finite_fields_and_centres(provider, rng, mode, padding_mode):
    sampling = {"mode": mode, "padding_mode": padding_mode, "align_corners": 0}
    image, field = random_image(rng, (1, 2, 9, 21)), rng.uniform(-2, 9, (1, 5, 37, 2)).astype(np.float32)
    field.flat[::7] = rng.choice([np.nan, np.inf, -np.inf], field.flat[::7].size)
    actual = run_op("FieldWarp", image, field, provider=provider, **sampling)
    check(actual, image, field + reference.base_coordinates((5, 37), "pixels", 0), "pixels", sampling)
    centers, offsets = field[:, 0], np.float32(list(itertools.product((-1, 0, 1), repeat=2)))
    actual = run_op("WindowSample", image, centers, offsets, provider=provider, **sampling)
    check(actual, image, centers.astype(np.float64)[:, :, None] + offsets, "pixels", sampling)


@each_rank
@each("mode", MODES)
def test_a_field_of_bytes(provider, rng, r, mode):
    sampling = {"mode": mode, "padding_mode": "border", "align_corners": 1}
    coefficients = np.array([[1 / 255, 0, 0], [1 / 230, 0.1, -0.05], [-1 / 255, 0, 1]])[:r]
    for channels, size, flag in [(3, (1, 23, 67), 0), (3, (2, 5, 19), 1), (1, (1, 1, 1), 0), (20, (2, 5, 19), 0)]:
        table, field = random_image(rng, (1, channels, *SPATIAL[-r:])), random_image(rng, (2, *size[-r:], r), np.uint8)
        base = reference.base_coordinates(size[-r:], "fraction", 1)
        points = coefficients[:, 0] * field + flag * coefficients[:, 1] * base + coefficients[:, 2]
        for channels_last, planar_grid in itertools.product((0, 1), repeat=2):
            attributes = {"channels_last": channels_last, "planar_grid": planar_grid, **sampling}
            attributes.update(units="fraction", displacement=flag, reverse_components=flag, provider=provider)
            actual = run_in_layout("FieldWarp", table, field[..., :: 1 - 2 * flag], coefficients, **attributes)
            for index in range(2):
                check(actual[index : index + 1], table, points[index : index + 1], "fraction", sampling)


def check_attention(rng, levels, channels, queries, types, units, sampling, provider, level_points=None):
    """With `level_points`, each level keeps only that many of its points."""
    batch, heads, points, r = 2, 3, 4, len(levels[0])
    starts = np.cumsum([0, *map(np.prod, levels)])
    value = random_image(rng, (batch, starts[-1], heads, channels), types[0])
    weights = rng.random((batch, queries, heads, len(levels), points))
    weights = (weights / weights.sum((3, 4), keepdims=True)).astype(types[0])
    kept = np.arange(points) < np.array(level_points or [points] * len(levels))[:, None]
    weights[..., ~kept] = 0
    locations, expected = np.zeros((*weights.shape, r), types[1]), 0
    for index, spatial in enumerate(levels):
        grid = off_the_kinks(rng.uniform(-1.3, 1.3, locations[:, :, :, 0].shape), spatial, sampling["align_corners"])
        pixels = reference.to_pixels(grid, spatial, "normalized", sampling["align_corners"])
        locations[:, :, :, index] = reference.from_pixels(pixels, spatial, units, sampling["align_corners"])
        pixels = reference.to_pixels(locations[:, :, :, index], spatial, units, sampling["align_corners"])
        image = value[:, starts[index] : starts[index + 1]].transpose(0, 2, 3, 1).reshape(-1, channels, *spatial)
        samples = reference.sample_pixels(image, pixels.swapaxes(1, 2).reshape(-1, queries, points, r), **sampling)
        samples = samples.reshape(batch, heads, channels, queries, points)
        expected += np.einsum("nhcqp,nqhp->nqhc", samples, weights[:, :, :, index].astype(np.float64))
    inputs = (value, np.array(levels), locations, weights)
    if level_points:
        inputs = (*inputs[:2], locations[:, :, :, kept], weights[..., kept], np.array(level_points))
    actual = run_op("DeformableAttention", *inputs, units=units, provider=provider, **sampling)
    assert actual.dtype == value.dtype
    reference.assert_equal_within(
        actual, expected, reference.tolerance(types[0], np.max(levels), reference.largest(value))
    )


@each_rank
@each("sampling", samplings())
def test_attention_modes_and_units(provider, rng, r, sampling):
    levels = [(3, 6, 11)[-r:], (2, 3, 5)[-r:], (1, 2, 1)[-r:]]
    for units in UNITS:
        check_attention(rng, levels, 5, 7, FLOAT32, units, sampling, provider)


@each("types", type_pairs(FLOAT_TYPES))
def test_attention_types_and_channels(provider, rng, types):
    for channels, queries in [(1, 301), (8, 1), (32, 45), (70, 5)]:
        check_attention(rng, [(12, 17), (6, 9)], channels, queries, types, "fraction", samplings()[0], provider)


@each_rank
@each("mode", MODES)
def test_attention_with_unequal_points(provider, rng, r, mode):
    levels, sampling = [(3, 6, 11)[-r:], (2, 3, 5)[-r:], (1, 2, 1)[-r:]], samplings([mode])[0]
    for counts, channels, queries, dtype in zip(
        [(1, 4, 2), (4, 1, 1), (3, 3, 3), (2, 3, 4)], (5, 32, 1, 70), (7, 45, 301, 1), FLOAT_TYPES, strict=True
    ):
        check_attention(rng, levels, channels, queries, (dtype, np.float64), "fraction", sampling, provider, counts)
