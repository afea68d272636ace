import kernel_reference as reference
import numpy as np
from kernel_inputs import (
    FLOAT_TYPES,
    MODES,
    PADDINGS,
    each,
    each_layout,
    each_rank,
    make_grid,
    off_the_kinks,
    random_image,
    run_in_layout,
    samplings,
    type_pairs,
)
from op_runner import run_op

TORCH_SAMPLINGS = [{"r": r, **each} for r in (2, 3) for each in samplings(MODES[: 5 - r])]


def make_inputs(rng, shape, size, kind, align_corners=0, types=(np.float32, np.float32)):
    grid = off_the_kinks(make_grid(rng, kind, shape[0], size, np.float64), shape[2:], align_corners)
    return random_image(rng, (*shape[:2], *size), types[0]), random_image(rng, shape, types[0]), grid.astype(types[1])


def check(gradient, image, grid, sampling, provider, **layout):
    dx, dgrid = run_in_layout("GridSampleGrad", gradient, image, grid, provider=provider, **sampling, **layout)
    assert (dx.dtype, dgrid.dtype) == (image.dtype, grid.dtype)
    expected_dx, expected_dgrid = reference.grid_sample_grad(gradient, image, grid, **sampling)
    # The contract's bound, with the size of what is summed in the place of max|X|.
    longest, magnitudes = max(image.shape[2:]), np.abs(gradient.astype(np.float64))
    mass = reference.grid_sample_grad(magnitudes, image, grid, **{**sampling, "mode": "linear"})[0].max()
    reference.assert_equal_within(
        dx, expected_dx, reference.tolerance(image.dtype, longest, max(mass, magnitudes.max()))
    )
    slope = magnitudes.sum(1).max() * reference.largest(image) * longest / 2
    reference.assert_equal_within(dgrid, expected_dgrid, reference.tolerance(image.dtype, longest, slope))


@each("dtype", (np.float32, np.float64))
@each("settings", TORCH_SAMPLINGS)
def test_autograd(provider, rng, dtype, settings):
    sampling = dict(settings)
    r = sampling.pop("r")
    cases = [((5, 6, 7), "far"), ((4, 9, 1), "random"), ((1, 8, 2), "random"), ((6, 1, 3), "smooth")]
    for spatial, kind in cases:
        inputs = make_inputs(rng, (2, 3, *spatial[-r:]), (2, 3, 19)[-r:], kind, sampling["align_corners"], [dtype] * 2)
        check(*inputs, sampling, provider)


@each_rank
@each_layout
@each("kind", ("random", "smooth", "rotated"))
def test_many_tiles_and_channels(provider, rng, r, channels_last, kind):
    large = {2: ((61, 83), (67, 91)), 3: ((11, 14, 45), (9, 13, 47))}[r]
    small = ((3, 6, 9)[-r:], (2, 7, 23)[-r:])
    for index, (channels, (spatial, size)) in enumerate([(1, large), (3, large), (8, small), (17, small), (70, small)]):
        for mode in MODES[: 5 - r]:
            sampling = {"mode": mode, "padding_mode": PADDINGS[index % 3], "align_corners": 0}
            inputs = make_inputs(rng, (1, channels, *spatial), size, kind)
            check(*inputs, sampling, provider, channels_last=channels_last)


@each_rank
@each("types", type_pairs(FLOAT_TYPES))
def test_types_and_layouts(provider, rng, r, types):
    for mode in MODES[: 5 - r]:
        for index, (channels_last, planar_grid) in enumerate([(0, 0), (1, 0), (0, 1), (1, 1)]):
            sampling = {"mode": mode, "padding_mode": PADDINGS[index % 3], "align_corners": index // 2}
            inputs = make_inputs(rng, (2, 5, *(3, 6, 7)[-r:]), (2, 3, 21)[-r:], "random", index // 2, types)
            check(*inputs, sampling, provider, channels_last=channels_last, planar_grid=planar_grid)


@each("settings", TORCH_SAMPLINGS)
def test_points_on_pixel_centres_and_edges(provider, rng, settings):
    """An identity grid, where every registration starts, lies on the kinks."""
    sampling = dict(settings)
    r, corners = sampling.pop("r"), sampling["align_corners"]
    spatial = tuple(length + corners for length in (2, 4, 8)[-r:])  # so that the coordinates are exact
    gradient, image, grid = make_inputs(rng, (1, 2, *spatial), (2, 5, 19)[-r:], "random")
    halves = rng.integers(-1, 2 * np.array(spatial[::-1]), grid.shape)
    grid = reference.from_pixels(halves / 2, spatial, "normalized", corners).astype(np.float32)
    check(gradient, image, grid, sampling, provider)


@each_rank
@each("sampling", samplings())
def test_finite_differences_and_adjoint(provider, rng, r, sampling):
    shape, size = (2, 2, *(4, 5, 6)[-r:]), (2, 3, 11)[-r:]
    gradient, image, grid = make_inputs(rng, shape, size, "far", sampling["align_corners"], [np.float64] * 2)
    dx, dgrid = run_op("GridSampleGrad", gradient, image, grid, provider=provider, **sampling)

    def loss_per_point(image, grid):
        return (run_op("GridSample", image, grid, provider=provider, **sampling) * gradient).sum(1)

    for axis, step in enumerate(1e-6 * np.eye(r)):
        difference = (loss_per_point(image, grid + step) - loss_per_point(image, grid - step)) / 2e-6
        np.testing.assert_allclose(dgrid[..., axis], difference, atol=1e-7)
    for probe in rng.standard_normal((3, *shape)):
        assert abs(loss_per_point(probe, grid).sum() - (probe * dx).sum()) < 1e-12


@each_rank
@each("mode", MODES)
def test_either_output_can_be_switched_off(provider, rng, r, mode):
    inputs = make_inputs(rng, (2, 3, *(4, 5, 6)[-r:]), (2, 3, 21)[-r:], "random")
    arguments = {"provider": provider, "mode": mode, "deterministic": 1}
    dx, dgrid = run_op("GridSampleGrad", *inputs, **arguments)
    reference.assert_same_bits(run_op("GridSampleGrad", *inputs, outputs=["dX", ""], **arguments), dx)
    reference.assert_same_bits(run_op("GridSampleGrad", *inputs, outputs=["", "dgrid"], **arguments), dgrid)


@each("dtype", FLOAT_TYPES[2:])
def test_16_bit_gradients_accumulate_in_float32(provider, dtype):
    """A 16-bit sum of ones stops growing at 2048, or at 256."""
    gradient, grid = np.ones((1, 1, 64, 128), dtype), np.zeros((1, 64, 128, 2), dtype)
    dx = run_op("GridSampleGrad", gradient, np.ones((1, 1, 1, 1), dtype), grid, provider=provider, outputs=["dX", ""])
    assert dx.item() == 8192
    assert run_op("AffineGridGrad", grid + dtype(1), provider=provider)[0, 0, 2] == 8192
    sizes = np.array([1, 1, 1]), np.array([1, 64, 128])
    assert run_op("ResizeTrilinearGrad", gradient[None], *sizes, provider=provider).item() == 8192
