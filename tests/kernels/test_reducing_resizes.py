"""ResizeArgMax and ResizeSoftmaxSum equal a resize and then the reduction."""

import kernel_reference as reference
import numpy as np
import torch
from kernel_inputs import FLOAT_TYPES, each, random_image
from op_runner import run_op
from resize_reference import TRANSFORMATIONS, as_target, resize, run_standard, standard_resize

# Input size, then int64 sizes or scales. An image takes the last two of each.
CASES = [
    ((3, 5, 6), (12, 20, 24)),
    ((2, 9, 37), (3, 35, 290)),
    ((9, 11, 70), (4, 3, 17)),
    ((3, 4, 33), (3, 9, 33)),
    ((3, 4, 5), (3, 4, 5)),
    ((3, 4, 5), (7, 4, 5)),
    ((1, 1, 1), (2, 3, 35)),
    ((5, 4, 2), (1, 1, 1)),
    ((2, 2, 900), (3, 3, 7)),
    ((2, 2, 1400), (1, 3, 333)),
    ((6, 9, 41), (0.5, 0.7, 1.3)),
    ((3, 5, 7), (1.1, 1.7, 1.05)),
]
each_reduction = each("reduction", [{"r": 2, "axis": 1}, {"r": 3, "axis": 1}, {"r": 3, "axis": 2}])


def check_both(rng, image, target, resized, provider, **attributes):
    """`resized` is what the operators must not store."""
    axis, resized = attributes["axis"], resized.astype(np.float64)
    rounding = reference.tolerance(image.dtype, 1, reference.largest(image))
    labels = run_op("ResizeArgMax", image, target, provider=provider, **attributes)
    assert (labels.dtype, labels.shape) == (np.int64, resized.max(axis).shape)
    assert labels.min() >= 0
    chosen = np.take_along_axis(resized, np.expand_dims(labels, axis), axis).squeeze(axis)
    assert (resized.max(axis) - chosen).max() <= rounding

    weights = rng.uniform(-1, 1, resized.shape[axis]).astype(image.dtype)
    actual = run_op("ResizeSoftmaxSum", image, target, weights, provider=provider, **attributes)
    shares = np.moveaxis(torch.from_numpy(resized).softmax(axis).numpy(), axis, -1)
    assert actual.dtype == image.dtype
    reference.assert_equal_within(actual, shares @ weights.astype(np.float64), rounding)


@each_reduction
@each("transformation", TRANSFORMATIONS)
def test_equal_the_runtimes_resize_reduced(provider, rng, reduction, transformation):
    r, attributes = reduction["r"], {"coordinate_transformation_mode": transformation}
    for spatial, target in CASES:
        image, target = random_image(rng, (2, 3, *spatial[-r:])), as_target(target[-r:])
        resized = standard_resize(image, target, **attributes)
        check_both(rng, image, target, resized, provider, axis=reduction["axis"], **attributes)


@each_reduction
@each("dtype", FLOAT_TYPES)
def test_types_and_channels(provider, rng, reduction, dtype):
    r = reduction["r"]
    for channels, spatial, size in [
        (1, (3, 5, 21), (7, 11, 70)),
        (300, (2, 3, 4), (3, 5, 9)),
        (2, (2, 2, 90), (3, 3, 2)),
    ]:
        image, size = random_image(rng, (2, channels, *spatial[-r:]), dtype), np.array(size[-r:])
        check_both(rng, image, size, resize(image, size), provider, axis=reduction["axis"])


@each_reduction
@each("select_last_index", (0, 1))
def test_exact_ties_and_non_finite_values_choose_as_the_runtime_does(provider, rng, reduction, select_last_index):
    r, attributes = reduction["r"], {"axis": reduction["axis"], "select_last_index": select_last_index}
    # Whole numbers and quarters are mixed exactly.
    image = rng.integers(-2, 1, (2, 5, *(4, 5, 21)[-r:])).astype(np.float32)
    spoilt = np.where(
        rng.random(image.shape) < 0.05, rng.choice(np.float32([np.nan, np.inf, -np.inf]), image.shape), image
    )
    spoilt[0, 0, ..., 5] = np.nan
    for scores, scale in [(image, 2), (spoilt, 1), (np.full_like(image, -np.inf), 1)]:
        scales = np.float32([scale] * r)
        expected = run_standard("ArgMax", standard_resize(scores, scales), keepdims=0, **attributes)
        np.testing.assert_array_equal(run_op("ResizeArgMax", scores, scales, provider=provider, **attributes), expected)


@each_reduction
@each("dtype", FLOAT_TYPES[:2])
def test_softmax_of_huge_and_non_finite_scores(provider, rng, reduction, dtype):
    r, axis = reduction.values()
    image = (rng.integers(-2, 3, (1, 4, *(5, 5, 21)[-r:])) + rng.choice([-4096, 0, 4096], 21)).astype(dtype)
    image[0, 1, ..., 3, 10] *= 64
    image[(0, *[2] * r, [4, 12, 17])] = np.nan, np.inf, -np.inf
    scales = np.float32([2] * r)
    resized = resize(image, scales)
    weights = rng.uniform(-1, 1, resized.shape[axis]).astype(dtype)
    expected = np.moveaxis(torch.from_numpy(resized).softmax(axis).numpy(), axis, -1) @ weights
    actual = run_op("ResizeSoftmaxSum", image, scales, weights, axis=axis, provider=provider)
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
    reference.assert_equal_within(actual, expected, reference.tolerance(dtype, 1, 1), np.isfinite(expected))


@each("r", (2, 3))
@each("old, new", CASES)
def test_channels_last_scores_give_the_same(provider, rng, old, new, r):
    image, target = random_image(rng, (2, 5, *old[-r:]), np.float32), as_target(new[-r:])
    resized, last = resize(image, target), np.ascontiguousarray(np.moveaxis(image, 1, -1))
    labels = run_op("ResizeArgMax", last, target, provider=provider, channels_last=1)
    assert (resized.max(1) - np.take_along_axis(resized, labels[:, None], 1)[:, 0]).max() <= 1e-6
    weights = np.arange(5, dtype=np.float32)
    expected = np.moveaxis(torch.from_numpy(resized).softmax(1).numpy(), 1, -1) @ weights
    actual = run_op("ResizeSoftmaxSum", last, target, weights, provider=provider, channels_last=1)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
