"""What the operators must compute, in float64: PyTorch where it has an answer, and the contract spelled out."""

import itertools

import ml_dtypes
import numpy as np

TORCH_MODES = {"linear": "bilinear", "nearest": "nearest", "cubic": "bicubic"}
_CUBIC_A = -0.75


def _torch():
    """Imports it late, so that the tests which do not ask PyTorch run where it is missing."""
    import torch

    torch.set_num_threads(1)
    return torch


def as_torch(array, requires_grad=False):
    return _torch().from_numpy(np.array(array, np.float64)).requires_grad_(requires_grad)


def to_pixels(coordinates, spatial, units, align_corners):
    """Converts (x, y, z) coordinates on an image of shape `spatial`."""
    coordinates, lengths = np.asarray(coordinates, np.float64), np.array(spatial[::-1])
    if units == "pixels":
        return coordinates
    fraction = (coordinates + 1) / 2 if units == "normalized" else coordinates
    with np.errstate(invalid="ignore"):
        pixels = fraction * (lengths - 1) if align_corners else fraction * lengths - 0.5
    return np.where(np.isfinite(coordinates), pixels, coordinates)


def from_pixels(pixels, spatial, units, align_corners):
    if units == "pixels":
        return pixels
    lengths = np.array(spatial[::-1])
    fraction = pixels / np.maximum(lengths - 1, 1) if align_corners else (pixels + 0.5) / lengths
    return 2 * fraction - 1 if units == "normalized" else fraction


def base_coordinates(size, units, align_corners):
    """Returns the (x, y, z) base coordinates of an output of spatial shape `size`, as [*size, r]."""
    pixels = np.stack(np.meshgrid(*map(np.arange, size), indexing="ij")[::-1], -1).astype(np.float64)
    centre = {"normalized": 0, "fraction": 0.5, "pixels": 0}[units]
    return np.where(np.array(size[::-1]) == 1, centre, from_pixels(pixels, size, units, align_corners))


def _pad(position, length, padding_mode, align_corners):
    if padding_mode == "reflection":
        low, span = (0, length - 1) if align_corners else (-0.5, length)
        phase = np.abs(position - low) % (2 * span) if span else np.zeros_like(position)
        position = low + np.minimum(phase, 2 * span - phase)
    return position if padding_mode == "zeros" else np.clip(position, 0, length - 1)


def _cubic_weight(distance):
    near = (_CUBIC_A + 2) * distance**3 - (_CUBIC_A + 3) * distance**2 + 1
    return np.where(distance <= 1, near, _CUBIC_A * (distance - 1) * (distance - 2) ** 2)


def _taps(position, length, mode, padding_mode, align_corners):
    """Returns one axis's (index, weight) pairs."""
    position = np.where(np.isnan(position), -np.inf, position)
    if padding_mode == "reflection":
        position = np.where(np.isfinite(position), position, 0)
    else:
        position = np.clip(position, -10, length + 10)
    if mode == "cubic":
        indices = [np.floor(position) + step for step in (-1, 0, 1, 2)]
        return [
            (_pad(each, length, padding_mode, align_corners), _cubic_weight(abs(each - position))) for each in indices
        ]
    position = _pad(position, length, padding_mode, align_corners)
    if mode == "nearest":
        return [(np.rint(position), np.ones_like(position))]
    first = np.floor(position)
    return [(first, 1 - (position - first)), (first + 1, position - first)]


def sample_pixels(image, pixels, mode="linear", padding_mode="zeros", align_corners=0):
    """Samples [N, C, *spatial] at [N, *points, r] pixel coordinates, tap by tap."""
    batch, channels, *spatial = image.shape
    flat = np.moveaxis(np.asarray(image, np.float64), 1, -1).reshape(-1, channels)
    starts = np.arange(batch).reshape(-1, *[1] * (pixels.ndim - 2))
    axes = [_taps(pixels[..., -1 - axis], n, mode, padding_mode, align_corners) for axis, n in enumerate(spatial)]
    total = np.zeros((*pixels.shape[:-1], channels))
    for taps in itertools.product(*axes):
        offset, weight, inside = starts, 1, True
        for (index, axis_weight), length in zip(taps, spatial, strict=True):
            offset = offset * length + np.clip(index, 0, length - 1).astype(np.int64)
            weight, inside = weight * axis_weight, inside & (index >= 0) & (index < length)
        with np.errstate(invalid="ignore"):
            total += np.where(inside[..., None], flat[offset] * weight[..., None], 0)
    return np.moveaxis(total, -1, 1)


def sample_by_taps(image, grid, mode="linear", padding_mode="zeros", align_corners=0):
    pixels = to_pixels(grid, image.shape[2:], "normalized", align_corners)
    return sample_pixels(image, pixels, mode, padding_mode, align_corners)


def grid_sample(image, grid, mode="linear", padding_mode="zeros", align_corners=0):
    """Nearest keeps the image's type, since it is exact."""
    # PyTorch has no 3-D cubic, and on a single pixel its own rounding exceeds the contract's bound.
    if mode == "cubic" and (image.ndim == 5 or image.shape[2:] == (1, 1)):
        return sample_by_taps(image, grid, mode, padding_mode, align_corners)
    torch, settings = _torch(), (TORCH_MODES[mode], padding_mode, bool(align_corners))
    if mode != "nearest":
        return torch.nn.functional.grid_sample(as_torch(image), as_torch(grid), *settings).numpy()
    # Ask PyTorch, at the grid's precision, which pixel it takes. 0 is the padding.
    points = as_torch(grid) if grid.dtype == np.float64 else as_torch(grid).float()
    batch, channels, *spatial = image.shape
    numbers = torch.arange(1, np.prod(spatial) + 1, dtype=points.dtype).reshape(spatial).expand(batch, 1, *spatial)
    taken = torch.nn.functional.grid_sample(numbers, points, *settings).long().numpy().reshape(batch, 1, -1)
    padded = np.concatenate([np.zeros((batch, channels, 1), image.dtype), image.reshape(batch, channels, -1)], 2)
    return np.take_along_axis(padded, taken, 2).reshape(batch, channels, *grid.shape[1:-1])


def grid_sample_grad(gradient, image, grid, mode="linear", padding_mode="zeros", align_corners=0):
    inputs = as_torch(image, True), as_torch(grid, True)
    output = _torch().nn.functional.grid_sample(*inputs, TORCH_MODES[mode], padding_mode, bool(align_corners))
    return [each.numpy() for each in _torch().autograd.grad(output, inputs, as_torch(gradient))]


def tolerance(dtype, longest_axis, magnitude):
    """The contract's bound on the arithmetic's error."""
    return 8 * np.finfo(np.float64 if dtype == np.float64 else np.float32).eps * longest_axis * float(magnitude)


def largest(array):
    values = np.abs(np.asarray(array, np.float64))
    return values[np.isfinite(values)].max(initial=0)


def assert_equal_within(actual, expected, bound, where=True):
    """Checks `actual` against the float64 `expected`, allowing `bound` and one rounding to its own type."""
    assert actual.shape == expected.shape
    expected = np.asarray(expected, np.float64)
    if actual.dtype == np.uint8:
        expected, rounding = np.clip(expected, 0, 255), 0.5
    else:
        info = ml_dtypes.finfo(actual.dtype)
        rounding = (np.abs(expected) + bound) * float(info.eps) / 2 + float(info.smallest_subnormal)
    with np.errstate(invalid="ignore"):
        wrong = ~(np.abs(actual.astype(np.float64) - expected) <= bound + rounding) & where
    if wrong.any():
        first = tuple(np.argwhere(wrong)[0].tolist())
        raise AssertionError(
            f"{wrong.sum()} of {wrong.size} elements are off by more than {bound:.3g}; "
            f"at {first}: {float(actual[first])!r} instead of {float(expected[first])!r}"
        )


def assert_interpolates(actual, expected, image, where=True):
    """Checks a forward result on `image`, which is [N, C, *spatial]."""
    assert actual.dtype == image.dtype
    assert_equal_within(actual, expected, tolerance(image.dtype, max(image.shape[2:]), largest(image)), where)


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(
        *(np.ascontiguousarray(each).view(f"u{each.itemsize}") for each in (actual, expected))
    )
