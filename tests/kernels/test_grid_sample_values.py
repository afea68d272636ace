import kernel_reference as reference
import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_inputs import (
    FLOAT_TYPES,
    LABEL_TYPES,
    MODES,
    PADDINGS,
    each,
    each_layout,
    each_rank,
    make_grid,
    random_image,
    run_in_layout,
    samplings,
    type_pairs,
)
from op_runner import run_model, run_op

from ortops import builders


def check(image, grid, sampling, provider, **layout):
    actual = run_in_layout("GridSample", image, grid, provider=provider, **sampling, **layout)
    expected = reference.grid_sample(image, grid, **sampling)
    if sampling["mode"] == "nearest":
        assert actual.dtype == image.dtype
        np.testing.assert_array_equal(actual, expected, err_msg=str(image.shape))
    else:
        reference.assert_interpolates(actual, expected, image)


@each_rank
@each("dtype", (np.float32, np.float64))
@each("sampling", samplings())
def test_narrow_and_odd_images(provider, rng, r, dtype, sampling):
    for spatial in [(5, 6, 7), (4, 9, 1), (3, 8, 2), (2, 7, 3), (6, 1, 17), (1, 2, 33), (1, 1, 1)]:
        image = random_image(rng, (2, 3, *spatial[-r:]), dtype)
        for kind in ("random", "smooth", "far"):
            check(image, make_grid(rng, kind, 2, (2, 3, 19)[-r:], dtype), sampling, provider)


@each_rank
@each("kind", ("random", "inside", "smooth", "mirrored", "tilted", "rotated", "quarter_turn"))
@each("mode", MODES)
def test_grids_that_span_many_tiles(provider, rng, r, kind, mode):
    spatial, sizes = {2: ((61, 83), [(67, 91), (19, 35), (23, 260)]), 3: ((11, 14, 45), [(9, 13, 47)])}[r]
    image = random_image(rng, (1, 2, *spatial))
    for index, padding_mode in enumerate(PADDINGS):
        sampling = {"mode": mode, "padding_mode": padding_mode, "align_corners": index % 2}
        for size in sizes:
            check(image, make_grid(rng, kind, 1, size), sampling, provider)


@each_rank
@each_layout
@each("mode", MODES)
def test_channel_counts(provider, rng, r, channels_last, mode):
    sampling = {"mode": mode, "padding_mode": "zeros", "align_corners": 0}
    # Many points in a small image, and few in a larger one, since kernels may transpose in the first case.
    cases = [((3, 6, 9), (2, 17, 23) if r == 2 else (3, 5, 13), "random"), ((4, 12, 19), (1, 2, 5), "tilted")]
    for channels in (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 70):
        for spatial, size, kind in cases:
            image = random_image(rng, (2, channels, *spatial[-r:]))
            check(image, make_grid(rng, kind, 2, size[-r:]), sampling, provider, channels_last=channels_last)


@each_rank
@each("types", type_pairs((*FLOAT_TYPES, np.uint8, *LABEL_TYPES)))
def test_types_and_layouts(provider, rng, r, types):
    image_type, grid_type = types
    for mode in ("nearest",) if image_type in LABEL_TYPES else MODES:
        for index, (channels_last, planar_grid) in enumerate([(0, 0), (1, 0), (0, 1), (1, 1)]):
            sampling = {"mode": mode, "padding_mode": PADDINGS[index % 3], "align_corners": index // 2}
            for channels, kind in [(3, "smooth"), (19, "random")]:
                image = random_image(rng, (2, channels, *(3, 7, 37)[-r:]), image_type)
                grid = make_grid(rng, kind, 2, (2, 3, 35)[-r:], grid_type)
                check(image, grid, sampling, provider, channels_last=channels_last, planar_grid=planar_grid)


@each_rank
@each("dtype", (np.float32, np.float64))
@each("sampling", samplings(["nearest"]))
def test_nearest_breaks_ties_as_pytorch_does(provider, rng, r, dtype, sampling):
    for spatial in [(4, 8, 16), (5, 9, 17), (3, 7, 10), (6, 11, 100)]:
        spatial = spatial[-r:]
        lengths = np.array(spatial[::-1])
        ties = rng.integers(-2 * lengths, 3 * lengths, (1, *(2, 5, 41)[-r:], r)) + 0.5
        grid = reference.from_pixels(ties, spatial, "normalized", sampling["align_corners"]).astype(dtype)
        check(random_image(rng, (1, 1, *spatial), dtype), grid, sampling, provider)


@each("spellings", [("bilinear", "linear"), ("bicubic", "cubic")])
def test_other_spellings_of_the_modes(provider, rng, spellings):
    feeds = {"X": random_image(rng, (1, 2, 5, 6)), "grid": make_grid(rng, "random", 1, (4, 7))}
    model = builders.make_model(
        onnx.helper.make_node("GridSample", list(feeds), ["Y"], domain=builders.DOMAIN, mode=spellings[0]), feeds
    )
    expected = run_op("GridSample", *feeds.values(), provider=provider, mode=spellings[1])
    reference.assert_same_bits(run_model(model, feeds, provider)[0], expected)


def test_uint8_saturates_where_cubic_overshoots(provider):
    image = np.tile(np.uint8([0, 0, 255, 255]), (1, 1, 3, 8))
    grid = make_grid(np.random.default_rng(0), "inside", 1, (4, 50))
    expected = reference.grid_sample(image, grid, "cubic")
    assert expected.min() < -10 and expected.max() > 265
    reference.assert_interpolates(run_op("GridSample", image, grid, provider=provider, mode="cubic"), expected, image)


@pytest.mark.heavy  # Hypothesis would shrink the lack of PyTorch
@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_arbitrary_shapes_and_settings(provider, data):
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    r, batch, channels = (data.draw(st.integers(*limits)) for limits in [(2, 3), (1, 3), (1, 20)])
    shapes = st.tuples(*[st.integers(1, limit) for limit in (4, 9, 40)[-r:]])
    image_type, grid_type = data.draw(st.sampled_from(type_pairs((*FLOAT_TYPES, np.uint8))))
    image = random_image(rng, (batch, channels, *data.draw(shapes)), image_type)
    kind = data.draw(st.sampled_from(["random", "smooth", "tilted", "rotated", "mirrored"]))
    grid = make_grid(rng, kind, batch, data.draw(shapes), grid_type)
    layout = {"channels_last": data.draw(st.booleans()), "planar_grid": data.draw(st.booleans())}
    check(image, grid, data.draw(st.sampled_from(samplings())), provider, **layout)
