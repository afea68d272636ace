import warnings

import kernel_reference as reference
import numpy as np
import torch
import torch.nn.functional as F
from kernel_inputs import FLOAT_TYPES, each, each_rank, random_image
from op_runner import run_op

SIZES = [(3, 4, 5), (2, 1, 7), (1, 5, 1), (1, 1, 1), (2, 3, 2), (3, 2, 3), (5, 3, 33), (4, 67, 131)]

pytestmark = [each_rank, each("dtype", FLOAT_TYPES), each("align_corners", (0, 1))]


def torch_grid(theta, size, align_corners):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about axes of length 1
        return F.affine_grid(theta, [len(theta), 1, *size], bool(align_corners))


def test_grid(provider, rng, r, dtype, align_corners):
    for size in SIZES:
        theta = random_image(rng, (3, r, r + 1), dtype)
        full_size = np.array([3, 2, *size[-r:]])
        actual = run_op("AffineGrid", theta, full_size, provider=provider, align_corners=align_corners)
        expected = torch_grid(reference.as_torch(theta), size[-r:], align_corners).numpy()
        assert actual.dtype == dtype
        reference.assert_equal_within(actual, expected, reference.tolerance(dtype, r + 1, reference.largest(theta)))


def test_an_axis_of_length_one_lies_at_zero(provider, r, dtype, align_corners):
    identity = np.eye(r, r + 1, dtype=dtype)[None]
    for axis in range(r):
        size = np.array([1, 1, *[1 if each == axis else 3 for each in reversed(range(r))]])
        grid = run_op("AffineGrid", identity, size, provider=provider, align_corners=align_corners)
        assert grid.any() and not grid[..., axis].any()


def test_gradient(provider, rng, r, dtype, align_corners):
    for size in SIZES:
        gradient = random_image(rng, (2, *size[-r:], r), dtype)
        # Summed in long double: over a large grid, autograd's own rounding exceeds the bound for float64.
        base = torch_grid(torch.eye(r, r + 1, dtype=torch.float64)[None], size[-r:], align_corners).numpy()
        points = np.insert(base.reshape(-1, r), r, 1, axis=1).astype(np.longdouble)
        expected = gradient.astype(np.float64).reshape(2, -1, r).swapaxes(1, 2) @ points
        actual = run_op("AffineGridGrad", gradient, provider=provider, align_corners=align_corners)
        assert actual.dtype == dtype
        bound = reference.tolerance(dtype, max(size[-r:]), reference.largest(gradient))
        reference.assert_equal_within(actual, expected, bound)
