"""`matrix_warp`, `field_warp` and `resize` on NumPy arrays."""

import inspect
import itertools

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from op_runner import run_op
from PIL import Image

import ortops
from ortops._schema.operators import OPERATORS

each_rank = pytest.mark.parametrize("rank", [2, 3])
each_function = pytest.mark.parametrize("name", ["matrix_warp", "field_warp", "resize"])
SPATIAL, SIZE = (5, 6, 7), (4, 9, 5)


def second_argument(name, rank, batch=()):
    random = np.random.default_rng(1)
    if name == "matrix_warp":
        return np.eye(rank, rank + 1) + random.uniform(-0.3, 0.3, (*batch, rank, rank + 1)), SIZE[-rank:]
    if name == "field_warp":
        return (random.uniform(-2, 2, (*batch, *SIZE[-rank:], rank)).astype(np.float32),)
    return (SIZE[-rank:],)


def call(name, image, rank, **keywords):
    return getattr(ortops, name)(image, *second_argument(name, rank), threads=1, **keywords)


@pytest.mark.parametrize(
    ("function", "operators"),
    [
        (ortops.matrix_warp, ["MatrixWarp"]),
        (ortops.field_warp, ["FieldWarp"]),
        (ortops.resize, ["Resize2D", "ResizeTrilinear", "ResizeNearest"]),
    ],
)
def test_keywords_and_defaults_are_the_operators(function, operators):
    parameters = inspect.signature(function).parameters.values()
    keywords = {each.name: each.default for each in parameters if each.default is not each.empty}
    expected = {each.name: each.default for name in operators for each in OPERATORS[name].attributes}
    expected |= {"antialias": False} if function is ortops.resize else {"border_value": 0}
    open_ones = {"channels_last", "planar_grid", "cubic_coeff_a", "exclude_outside"}
    expected |= dict.fromkeys(expected.keys() & open_ones)  # None stands for "not given"
    assert {key: keywords[key] for key in keywords.keys() - {"device", "threads", "coefficients"}} == expected


@each_rank
def test_the_warps_pass_their_keywords_on(rank, rng):
    image = rng.random((2, *SPATIAL[-rank:], 3), np.float32)
    shared = {"mode": "cubic", "padding_mode": "reflection", "align_corners": True, "channels_last": True}
    matrix = np.eye(rank + 1) + rng.uniform(-0.3, 0.3, (2, rank + 1, rank + 1))
    given = {**shared, "units": "fraction", "divisor_guard": 0.9}
    expected = run_op("MatrixWarp", image, matrix, np.array(SIZE[-rank:]), **given)
    np.testing.assert_array_equal(ortops.matrix_warp(image, matrix.tolist(), list(SIZE[-rank:]), **given), expected)

    field, coefficients = rng.random((2, rank, *SIZE[-rank:]), np.float32), [[2, 1, -1]] * rank
    given = {**shared, "units": "normalized", "displacement": False, "reverse_components": True, "planar_grid": True}
    expected = run_op("FieldWarp", image, field, np.array(coefficients, np.float64), **given)
    np.testing.assert_array_equal(ortops.field_warp(image, field, coefficients=coefficients, **given), expected)
    np.testing.assert_array_equal(
        ortops.field_warp(image[0], field[0], coefficients=coefficients, **given), expected[0]
    )


@pytest.mark.parametrize(
    ("rank", "theirs", "ours"),
    [
        (2, {"mode": "bilinear"}, {}),
        (
            2,
            {"mode": "bicubic", "align_corners": True},
            {"mode": "cubic", "coordinate_transformation_mode": "align_corners"},
        ),
        (3, {"mode": "trilinear"}, {}),
        *(
            (
                rank,
                {"mode": "nearest"},
                {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
            )
            for rank in (2, 3)
        ),
    ],
)
def test_resize_is_pytorchs(rank, theirs, ours, rng):
    image = rng.random((2, 3, *SPATIAL[-rank:]), np.float32)
    expected = F.interpolate(torch.from_numpy(image), SIZE[-rank:], **theirs)
    np.testing.assert_allclose(call("resize", image, rank, **ours), expected, atol=1e-5)


@each_function
@each_rank
@pytest.mark.parametrize("mode", ["linear", "nearest"])
def test_layouts_and_images_without_a_batch_or_channels(name, rank, mode, rng):
    image = rng.random((2, 3, *SPATIAL[-rank:]), np.float32)
    last = np.ascontiguousarray(np.moveaxis(image, 1, -1))
    expected = call(name, image, rank, mode=mode)
    assert expected.shape == (2, 3, *SIZE[-rank:])
    for given, channels_last, wanted in [
        (image[1], False, expected[1]),
        (image[1, 2], False, expected[1, 2]),
        (image.astype(">f4"), False, expected),
        (np.moveaxis(last, -1, 1), False, expected),
        (last, True, np.moveaxis(expected, 1, -1)),
        (last[1], True, np.moveaxis(expected[1], 0, -1)),
        (last[1, ..., 2], True, expected[1, 2]),
    ]:
        result = call(name, given, rank, mode=mode, channels_last=channels_last)
        np.testing.assert_allclose(result, wanted, atol=1e-6, strict=True)


@pytest.mark.parametrize("name", ["matrix_warp", "field_warp"])
@each_rank
def test_batches_broadcast(name, rank, rng):
    function, images = getattr(ortops, name), rng.random((3, 2, *SPATIAL[-rank:]), np.float32)
    coordinates, *size = second_argument(name, rank, batch=(3,))
    for image in (images[:1], images[0], images[0, 0]):
        expected = np.stack([function(image, each, *size) for each in coordinates])
        result = function(image, coordinates, *size)
        np.testing.assert_allclose(
            result, expected[:, 0] if image.ndim == rank + 2 else expected, atol=1e-6, strict=True
        )
    expected = np.stack([function(each, coordinates[0], *size) for each in images])
    np.testing.assert_allclose(function(images, coordinates[:1], *size), expected, atol=1e-6, strict=True)
    with pytest.raises(ValueError, match=r"batch|shape"):
        function(images[:2], coordinates, *size)


@each_function
@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.int8])
@pytest.mark.parametrize(("rank", "mode"), [(2, "cubic"), (3, "linear")])
def test_small_integers_interpolate_round_and_saturate(name, dtype, rank, mode, rng):
    limits = np.iinfo(dtype)
    image = rng.choice(np.array([limits.min, limits.max], dtype), SPATIAL[-rank:])
    exact = call(name, image.astype(np.float64), rank, mode=mode)
    assert (exact.max() > limits.max + 1) == (mode == "cubic")
    result = call(name, image, rank, mode=mode)
    assert result.dtype == dtype
    rounding = 8 * np.finfo(np.float32).eps * max(SPATIAL) * limits.max
    np.testing.assert_allclose(result, exact.clip(limits.min, limits.max), rtol=0, atol=0.5 + rounding)


@each_function
@each_rank
@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint16, np.int16, np.uint32, np.uint64])
def test_nearest_copies_masks_and_labels(name, rank, dtype, rng):
    choices = np.array([0, 1] if dtype == np.bool_ else [0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    indices = rng.integers(0, len(choices), SPATIAL[-rank:], np.int32)
    expected = choices[call(name, indices, rank, mode="nearest")]
    np.testing.assert_array_equal(call(name, choices[indices], rank, mode="nearest"), expected, strict=True)


@pytest.mark.parametrize("name", ["matrix_warp", "field_warp"])
@each_rank
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_the_border_value_takes_the_place_of_the_zeros(name, rank, mode, rng):
    image, value = rng.random((2, *SPATIAL[-rank:], 3)), np.array([5, -1, 0.5])
    for units, corners in itertools.product(("pixels", "normalized", "fraction"), (False, True)):
        given = {"mode": mode, "units": units, "align_corners": corners}
        expected = call(name, image - value, rank, channels_last=True, **given) + value
        last = call(name, image, rank, channels_last=True, border_value=value, **given)
        first = call(name, np.moveaxis(image, -1, 1).copy(), rank, channels_last=False, border_value=value, **given)
        np.testing.assert_allclose([last, np.moveaxis(first, 1, -1)], [expected] * 2, atol=2e-4)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint64, np.bool_])
def test_a_border_of_labels_under_a_perspective(dtype):
    image, value = np.zeros((1, 2), dtype), 1 if dtype == np.bool_ else np.iinfo(dtype).max
    matrix = [[2, 0, -2], [0, 2, 0], [0, 0, 2]]
    result = ortops.matrix_warp(image, matrix, (1, 4), mode="nearest", units="pixels", border_value=value)
    assert result.tolist() == [[value, 0, 0, value]]


SIZES = [(13, 17), (30, 90), (61, 40), (1, 2), (15, 25), (90, 120), (100, 9)]


@pytest.mark.parametrize(("mode", "theirs"), [("linear", "bilinear"), ("cubic", "bicubic")])
@pytest.mark.parametrize("size", SIZES)
def test_antialiasing_is_pillows_and_pytorchs(mode, theirs, size, rng):
    photo = rng.integers(0, 256, (60, 75, 3), np.uint8)
    ours = ortops.resize(photo, size, mode=mode, antialias=True, channels_last=True).astype(int)
    pillow, kind = Image.fromarray(photo), Image.Resampling[theirs.upper()]
    # Where mostly the height shrinks, Pillow 13 starts with it, and then clips a cubic's overshoot unlike PyTorch.
    pillow = pillow.resize((size[1], 60), kind) if (mode, size) == ("cubic", (30, 90)) else pillow
    assert np.abs(ours - pillow.resize(size[::-1], kind)).max() <= 1
    planes = torch.from_numpy(photo).permute(2, 0, 1)[None]
    for tensor, tolerance in ((planes, 1), (planes.contiguous(), 1), (planes.float(), 2e-3), (planes.double(), 2e-3)):
        result = ortops.resize(tensor, size, mode=mode, antialias=True, channels_last=False).astype(float)
        expected = F.interpolate(tensor, size, mode=theirs, antialias=True).numpy()
        np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.float32, np.float64])
@pytest.mark.parametrize("size", SIZES)
def test_the_area_filter_is_opencvs(dtype, size, rng):
    photo = rng.uniform(0, 256, (60, 75, 3)).astype(dtype)
    expected = cv2.resize(photo, size[::-1], interpolation=cv2.INTER_AREA)
    result = ortops.resize(photo, size, mode="area", channels_last=True)
    assert result.dtype == dtype
    np.testing.assert_allclose(result.astype(float), expected, rtol=0, atol=2e-3 if photo.dtype.kind == "f" else 1)


def test_whole_numbers_serve_as_coordinates():
    image = np.array([[1, 2, 3]], np.uint16)
    assert ortops.matrix_warp(image, [[1, 0, 1], [0, 1, 0]], [1, 3], units="pixels").tolist() == [[2, 3, 0]]
    assert ortops.field_warp(image, [[[1, 0], [-1, 0], [0, 0]]]).tolist() == [[2, 1, 3]]
    assert ortops.field_warp(image, np.array([[[0.75, 0]]], np.float16)).tolist() == [[2]]


@each_function
def test_pytorch_tensors_are_read_as_arrays(name):
    image = torch.rand(1, 2, 6, 7)
    result = call(name, image, 2)
    assert type(result) is np.ndarray
    np.testing.assert_array_equal(result, call(name, image.numpy(), 2))
    with pytest.raises(RuntimeError, match="detach"):
        call(name, image.requires_grad_(), 2)
    with pytest.raises(TypeError, match="cpu"):
        call(name, image.detach().to("meta"), 2)


IMAGE = np.zeros((4, 5), np.float32)


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: ortops.resize(IMAGE, 8), ValueError, r"size must be \(height, width\)"),
        (lambda: ortops.resize(IMAGE, (0.5, 0.5)), TypeError, "integers"),
        (lambda: ortops.resize(IMAGE, (0, 2)), ValueError, "positive"),
        (lambda: ortops.resize(IMAGE, (2, 2, 2)), ValueError, "3 spatial axes"),
        (lambda: ortops.resize(IMAGE[None], (2, 2, 2), mode="cubic"), ValueError, "nearest, area in 3-D"),
        (lambda: ortops.resize(IMAGE, (0, 2), mode="area"), ValueError, "positive"),
        (lambda: ortops.resize(IMAGE, (-1, 2), antialias=True), ValueError, "negative"),
        (lambda: ortops.resize(IMAGE, (2, 2), mode="nearest", antialias=True), ValueError, "linear and cubic"),
        (lambda: ortops.resize(IMAGE, (2, 2), antialias=True, device="cuda"), ValueError, 'device="cpu"'),
        (lambda: ortops.field_warp(IMAGE, np.zeros((4, 5, 2)), border_value=(1, 2)), ValueError, "1 channels"),
        (lambda: ortops.field_warp(IMAGE.astype("B"), np.zeros((4, 5, 2)), border_value=-1), ValueError, "hold"),
        (lambda: ortops.matrix_warp(IMAGE, np.eye(4), (2, 2), border_value=1), ValueError, "matrix"),
        (
            lambda: ortops.matrix_warp(IMAGE, np.eye(3), (2, 2), border_value=1, padding_mode="border"),
            ValueError,
            "zeros",
        ),
        (lambda: ortops.resize(IMAGE > 0, (2, 2)), TypeError, 'bool needs mode="nearest"'),
        (lambda: ortops.resize(IMAGE.astype(np.complex64), (2, 2)), TypeError, "no kernel"),
        (lambda: ortops.resize(IMAGE, (2, 2), channels_last="no"), ValueError, "False or True"),
        (lambda: ortops.matrix_warp(IMAGE, np.eye(4), (2, 2)), ValueError, "matrix"),
        (lambda: ortops.matrix_warp(IMAGE, np.eye(3), (2, 2), units="mm"), ValueError, "units must be"),
        (lambda: ortops.field_warp(IMAGE, np.zeros((2, 4, 5))), ValueError, "field must have shape"),
    ],
)
def test_bad_arguments_are_named(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()


@pytest.mark.parametrize("mode", ["nearest", "linear", "area"])
@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", ">f4", "float32"])
def test_a_repeated_resize_follows_its_arguments(rng, mode, dtype):
    def fresh(image, size):  # a size in an array is never looked up
        return ortops.resize(image, np.array(size), mode=mode, channels_last=True)

    for _ in range(2):
        image = rng.integers(0, 100, (6, 8, 3)).astype(dtype)
        for view, size in itertools.product((image, image[::-1], np.asfortranarray(image)), ((4, 5), [5, 4])):
            np.testing.assert_array_equal(
                ortops.resize(view, size, mode=mode, channels_last=True), fresh(view, size), strict=True
            )
    with pytest.raises(TypeError, match="must hold 64-bit integers"):
        ortops.resize(image, (4.0, 5), mode=mode, channels_last=True)
