"""Pixels near the ends of float32 and past them spoil no output that ONNX Runtime's own operators get right."""

import numpy as np
from kernel_inputs import each, each_layout, run_in_layout
from op_runner import run_op
from resize_reference import run_standard, standard_resize

LARGEST = np.finfo(np.float32).max


def extreme_images(rng, shape):
    noise, chance = rng.standard_normal(shape), rng.random(shape)
    images = [
        np.full(shape, -LARGEST),
        np.where(chance < 0.3, -LARGEST, noise),
        np.where(chance < 0.5, -LARGEST, LARGEST),
        (2 * chance - 1) * LARGEST,
        np.where(chance < 0.03, rng.choice([np.inf, -np.inf], shape), noise),
        np.where(chance < 0.03, np.nan, noise),
    ]
    return [image.astype(np.float32) for image in images]


def assert_no_worse(actual, stock, image, overflows_by_rounding=False):
    """With `overflows_by_rounding`, a result within rounding of the range's end may land past it."""
    tolerance = 1e-4 * float(np.abs(image[np.isfinite(image)]).max())
    finite = np.isfinite(stock)
    actual = np.where(finite, np.clip(actual, -LARGEST, LARGEST), actual) if overflows_by_rounding else actual
    np.testing.assert_allclose(actual[finite].astype(np.float64), stock[finite], rtol=0, atol=tolerance)
    assert not np.isnan(actual[np.isinf(stock)]).any()


def assert_keeps_nans(actual, image, interpolate):
    """A NaN reaches each output in which it has a weight."""
    assert np.isnan(actual[np.abs(interpolate(np.isnan(image).astype(np.float32))) > 1e-4]).all()


@each_layout
@each("channels", (1, 3, 16))
@each("padding_mode", ("zeros", "border", "reflection"))
@each(("r", "mode"), [(2, "linear"), (3, "linear"), (2, "cubic")])
def test_grid_sample(provider, rng, r, mode, padding_mode, channels, channels_last):
    # Odd multiples of 1/64 are exact, and no weight of theirs is so small that rounding decides its sign.
    grid = np.float32(2 * rng.integers(-40, 40, (1, *(2, 16, 50)[-r:], r)) + 1) / 64
    sampling = {"mode": mode, "padding_mode": padding_mode}
    for image in extreme_images(rng, (1, channels, *(4, 8, 16)[-r:])):
        actual = run_in_layout("GridSample", image, grid, provider=provider, channels_last=channels_last, **sampling)
        assert_no_worse(actual, run_standard("GridSample", image, grid, **sampling), image, mode == "cubic")
        assert_keeps_nans(actual, image, lambda marks: run_standard("GridSample", marks, grid, **sampling))


@each("size", [(41, 77), (13, 11), (40, 60)])
def test_linear_resize_of_an_image(provider, rng, size):
    for image in extreme_images(rng, (1, 3, 20, 30)):
        actual = run_op("Resize2D", image, np.array(size), provider=provider)
        assert_no_worse(actual, standard_resize(image, np.array(size)), image)
        assert_keeps_nans(actual, image, lambda marks: standard_resize(marks, np.array(size)))


@each("sampling_ratio", (0, 1, 2))
def test_roi_align(provider, rng, sampling_ratio):
    regions = np.sort(rng.uniform(-3, 25, (30, 2, 2)), 1).reshape(30, 4).astype(np.float32), np.zeros(30, np.int64)
    attributes = {"output_height": 7, "output_width": 7, "sampling_ratio": sampling_ratio}
    for image in extreme_images(rng, (1, 3, 20, 30)):
        actual = run_op("RoiAlign", image, *regions, provider=provider, **attributes)
        # A sum of samples that lands within rounding of the range's end may pass it in either.
        stock = run_standard("RoiAlign", image, *regions, **attributes)
        with np.errstate(over="ignore"):
            has_room = np.isfinite(run_standard("RoiAlign", image * np.float32(1 - 1e-5), *regions, **attributes))
        assert_no_worse(actual[has_room], stock[has_room], image)
        assert_keeps_nans(actual, image, lambda marks: run_standard("RoiAlign", marks, *regions, **attributes))


@each("channels", (3, 8))
@each("weight", (0, 0.25, 1e38, np.inf, -np.inf, np.nan))
def test_attention_weights_whole_samples(provider, rng, weight, channels):
    points = np.float32(2 * rng.integers(-40, 40, (1, 50, 2, 2)) + 1) / 64
    weights = np.broadcast_to(np.float32([weight, 0.5]), (1, 50, 2))
    for image in [*extreme_images(rng, (1, channels, 8, 16)), rng.standard_normal((1, channels, 8, 16), np.float32)]:
        with np.errstate(all="ignore"):
            stock = (run_standard("GridSample", image, points) * weights).sum(-1)[0].T
        inputs = image.reshape(1, channels, -1, 1).transpose(0, 2, 3, 1), np.array([[8, 16]])
        inputs += points[:, :, None, None], weights[:, :, None, None]
        actual = run_op("DeformableAttention", *inputs, units="normalized", provider=provider)[0, :, 0]
        np.testing.assert_array_equal(actual[~np.isfinite(stock)], stock[~np.isfinite(stock)])
        assert np.isfinite(actual[np.isfinite(stock)]).all()
