"""The NumPy functions take arrays as callers hold them, and refuse what they might misread."""

import ml_dtypes
import numpy as np
import pytest
import torch
from PIL import Image

import ortops

SIZE = (9, 10, 11)
FUNCTIONS = {
    "resize": lambda image, rank=2, **keywords: ortops.resize(image, SIZE[-rank:], **keywords),
    "matrix_warp": lambda image, rank=2, **keywords: ortops.matrix_warp(
        image, np.eye(rank, rank + 1), SIZE[-rank:], **keywords
    ),
    "field_warp": lambda image, rank=2, **keywords: ortops.field_warp(
        image, np.full((*SIZE[-rank:], rank), 0.25), **keywords
    ),
}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


@each_function
@pytest.mark.parametrize(
    ("shape", "rank", "dtype"),
    [
        *(((48, 64, channels), 2, np.float32) for channels in (1, 2, 3, 4, 6)),
        *((shape, 2, np.float32) for shape in [(2, 48, 64, 3), (1, 64, 3), (2, 2, 3), (3, 64, 3), (3, 3, 3)]),
        ((48, 3, 3), 2, np.uint8),
        ((8, 16, 16, 3), 3, np.float32),
        ((2, 8, 16, 16, 1), 3, np.float32),
    ],
)
def test_channels_that_may_come_last_need_the_keyword(function, shape, rank, dtype):
    image = np.zeros(shape, dtype)
    for held in (image, torch.from_numpy(image), list(image)):
        with pytest.raises(ValueError, match="channels_last=True"):
            function(held, rank)
    assert function(image, rank, channels_last=True).shape[-rank - 1 :] == (*SIZE[-rank:], shape[-1])
    assert function(image, rank, channels_last=False).shape == (*shape[:-rank], *SIZE[-rank:])


@each_function
@pytest.mark.parametrize(
    ("shape", "rank"),
    [
        *((shape, 2) for shape in [(48, 3), (3, 48, 64), (2, 3, 48, 5), (64, 16, 8), (1, 512, 4, 4), (1, 1, 2, 2)]),
        *((shape, 3) for shape in [(48, 64, 3), (1, 48, 64, 6), (1, 32, 2, 2, 2)]),
    ],
)
def test_other_shapes_need_no_keyword(function, shape, rank, rng):
    image = rng.random(shape, np.float32)
    assert_same(function(image, rank), function(image, rank, channels_last=False))


def test_a_result_of_the_images_own_size_tells_its_layout(rng):
    narrow = rng.random((3, 20, 3), np.float32)
    assert_same(ortops.field_warp(narrow, np.zeros((20, 3, 2))), narrow)


def test_pytorchs_names_have_pytorchs_layout():
    assert ortops.grid_sample(np.zeros((1, 48, 64, 3)), np.zeros((1, 5, 6, 2))).shape == (1, 48, 5, 6)


@pytest.mark.parametrize(
    ("image", "channels_last", "result"),
    [
        ((6, 7), None, (3, 6, 7)),
        ((3, 4, 6, 7), None, (3, 4, 6, 7)),
        ((6, 7, 4), True, (3, 6, 7, 4)),
        ((3, 6, 7, 4), True, (3, 6, 7, 4)),
        ((5, 2, 6, 7), None, (5, 2, 6, 7)),
        ((2, 6, 7, 4), True, (2, 6, 7, 4)),
        ((1, 3, 2, 6, 7), None, (1, 3, 2, 6, 7)),
    ],
)
def test_the_image_tells_three_planar_fields_from_one_of_depth_2(image, channels_last, result, rng):
    image = rng.random(image)
    warped = ortops.field_warp(image, np.zeros((3, 2, 6, 7)), planar_grid=True, channels_last=channels_last)
    assert_same(warped, np.broadcast_to(image, result))


@pytest.mark.parametrize("shape", [(2, 6, 7), (5, 6, 7), (1, 2, 6, 7), (3, 2, 6, 7)])
def test_where_it_does_not_the_error_names_two_ways_out(shape):
    image, field = np.zeros(shape), np.zeros((3, 2, 6, 7))
    with pytest.raises(ValueError, match=r"planar_grid.*ambiguous"):
        ortops.field_warp(image, field, planar_grid=True)
    assert ortops.field_warp(image, field[None], planar_grid=True).shape == (1, *shape[:-3], 2, 6, 7)
    assert ortops.field_warp(image, np.moveaxis(field, 1, -1), planar_grid=False).shape == (3, *shape[-3:])


def test_a_field_whose_components_may_come_first_needs_the_keyword():
    image, field = np.zeros((6, 2)), np.zeros((2, 6, 2))
    with pytest.raises(ValueError, match="planar_grid=True"):
        ortops.field_warp(image, field)
    assert ortops.field_warp(image, field, planar_grid=True).shape == (6, 2)
    assert ortops.field_warp(image, field, planar_grid=False).shape == (2, 6)
    assert ortops.field_warp(image.T, field).shape == (2, 6)


IMAGE, GRID, THETA = np.ones((1, 2, 5, 6)), np.zeros((1, 5, 6, 2)), np.eye(2, 3)[None]


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (ortops.resize, (IMAGE, np.array([3, 4]))),
        (ortops.matrix_warp, (IMAGE, THETA, np.array([3, 4]))),
        (lambda *given: ortops.field_warp(*given[:2], coefficients=given[2]), (IMAGE, GRID, THETA[0])),
        (ortops.grid_sample, (IMAGE, GRID)),
        (ortops.grid_sample_grad, (IMAGE, IMAGE, GRID)),
        (ortops.affine_grid, (THETA, np.array(IMAGE.shape))),
        (ortops.affine_grid_grad, (GRID,)),
        (ortops.resize_trilinear, (IMAGE[None], np.array([2, 3, 4]))),
        (ortops.resize_trilinear_grad, (IMAGE[None], np.array([2, 5, 6]), np.ones(3))),
    ],
)
def test_masked_values_are_refused_in_every_argument(function, arguments):
    for index, array in enumerate(arguments):
        masked = np.ma.array(array, mask=False)
        given = [*arguments[:index], masked, *arguments[index + 1 :]]
        np.testing.assert_equal(function(*given), function(*arguments))
        masked.mask.flat[1] = True
        for given[index] in (masked, list(masked)):
            with pytest.raises(ValueError, match="masked"):
                function(*given)


def pil_image(mode, rng):
    blank = Image.new(mode, (7, 5))
    return Image.frombytes(mode, blank.size, rng.integers(0, 64, len(blank.tobytes()), np.uint8).tobytes())


@each_function
@pytest.mark.parametrize("mode", Image.MODES)
def test_pil_images_need_no_keyword(function, mode, rng):
    image = pil_image(mode, rng)
    array = np.asarray(image)
    assert_same(function(image, mode="nearest"), function(array, mode="nearest", channels_last=True))
    if mode in ("P", "PA", "LAB"):
        for held in (image, [image, image]):
            with pytest.raises(ValueError, match=f"mode {mode} .*convert"):
                function(held, channels_last=True)
    elif mode in ("1", "I"):
        with pytest.raises(TypeError, match="nearest"):
            function(image)
    else:
        assert_same(function(image), function(array, channels_last=True))


def test_the_channels_of_a_pil_image_cannot_come_first(rng):
    with pytest.raises(ValueError, match="channels_last"):
        ortops.resize(pil_image("RGB", rng), (4, 4), channels_last=False)


def test_a_bfloat16_tensor_is_read():
    image = torch.rand(1, 2, 6, 7).bfloat16().transpose(2, 3)
    assert_same(ortops.resize(image, (5, 5)), ortops.resize(image.float().numpy().astype(ml_dtypes.bfloat16), (5, 5)))
