"""Empty spatial axes give what ONNX Runtime's operators give, in whichever of its versions takes them."""

import numpy as np
import pytest
from kernel_inputs import each, each_layout, each_rank, run_in_layout
from kernel_reference import assert_same_bits
from op_examples import declared_shape, example_inputs, example_model
from op_runner import feeds_of, run_model, run_op
from resize_reference import as_target, standard_resize

# The input's size, then int64 sizes or scales. An image takes the last two of each.
EMPTY_RESIZES = [
    ((3, 0, 4), (2.0, 2.0, 2.0)),
    ((3, 4, 0), (1.0, 1.0, 1e30)),
    ((3, 3, 4), (2.0, 0.25, 2.0)),
    ((1, 0, 4), (1.0, 1.0, 1e15)),
    ((3, 0, 4), (5, 0, 8)),
    ((0, 0, 0), (0, 0, 0)),
]


def run_declared(provider, op_type, *inputs, **attributes):
    """Also checks the shape that Python infers."""
    model, feeds = example_model(op_type, feeds_of(op_type, inputs), **attributes)
    results = run_model(model, feeds, provider)
    assert [each.shape for each in results] == [declared_shape(each) for each in model.graph.output]
    return results[0]


def empty_resizes(r):
    return [(np.ones((2, 3, *spatial[-r:]), np.float32), as_target(target[-r:])) for spatial, target in EMPTY_RESIZES]


@each(
    ("op_type", "r", "mode"),
    [
        ("Resize2D", 2, "linear"),
        ("Resize2D", 2, "cubic"),
        ("ResizeTrilinear", 3, "linear"),
        ("ResizeNearest", 3, "nearest"),
    ],
)
def test_resizes(provider, op_type, r, mode):
    for image, target in empty_resizes(r):
        actual = run_declared(provider, op_type, image, target, **({"mode": mode} if r == 2 else {}))
        assert actual.shape == standard_resize(image, target, mode).shape


@each(("r", "axis"), [(2, 1), (3, 1), (3, 2)])
def test_heads(provider, r, axis):
    for image, target in empty_resizes(r):
        shape = list(standard_resize(image, target).shape)
        weights = np.ones(shape.pop(axis), np.float32)
        assert run_declared(provider, "ResizeArgMax", image, target, axis=axis).shape == tuple(shape)
        assert run_declared(provider, "ResizeSoftmaxSum", image, target, weights, axis=axis).shape == tuple(shape)


def test_a_depth_that_shrinks_to_nothing_has_a_sum_and_no_largest_value(provider):
    volume, scales = np.ones((2, 3, 3, 4, 5), np.float32), np.float32([0.25, 1, 2])
    actual = run_declared(provider, "ResizeSoftmaxSum", volume, scales, np.ones(0, np.float32), axis=2)
    assert_same_bits(actual, np.zeros((2, 3, 4, 10), np.float32))
    with pytest.raises(Exception, match=r"ResizeArgMax: .*must have values to choose from"):
        run_op("ResizeArgMax", volume, scales, axis=2, provider=provider)


def test_the_gradient_of_an_empty_resize_is_zero(provider):
    inputs = np.ones((2, 3, 0, 4, 5), np.float32), np.array([3, 4, 5]), np.array([0.25, 1, 1])
    assert_same_bits(run_declared(provider, "ResizeTrilinearGrad", *inputs), np.zeros((2, 3, 3, 4, 5), np.float32))


@each_rank
@each("op_type", ("GridSample", "MatrixWarp", "FieldWarp", "WindowSample", "LocalCorrelation", "GridSampleGrad"))
def test_an_image_without_pixels_is_all_padding(provider, op_type, r):
    inputs = example_inputs(op_type, r=r)
    outputs = run_model(*example_model(op_type, inputs), provider)
    inputs["X"] = inputs["X"][:, :, :0]
    run_declared(provider, op_type, *inputs.values())
    assert_same_bits(run_model(*example_model(op_type, inputs), provider)[-1], np.zeros_like(outputs[-1]))
    for padding_mode in ("border", "reflection"):
        with pytest.raises(Exception, match=f"{op_type}: X .*must have pixels"):
            run_op(op_type, *inputs.values(), padding_mode=padding_mode, provider=provider)


@each_layout
@each("padding_mode", ("zeros", "border", "reflection"))
def test_no_points_in_no_pixels(provider, padding_mode, channels_last):
    image, grid = np.ones((2, 3, 0, 4), np.float32), np.ones((2, 0, 5, 2), np.float32)
    attributes = {"padding_mode": padding_mode, "channels_last": channels_last}
    assert run_in_layout("GridSample", image, grid, provider=provider, **attributes).shape == (2, 3, 0, 5)


def test_sizes_of_zero(provider):
    image, matrix = np.ones((2, 3, 4, 6), np.float32), np.ones((2, 2, 3), np.float32)
    assert run_declared(provider, "AffineGrid", matrix, np.array([2, 3, 0, 7])).shape == (2, 0, 7, 2)
    assert run_declared(provider, "MatrixWarp", image, matrix, np.array([5, 0])).shape == (2, 3, 5, 0)


def test_affine_grid_never_reads_the_channel_count(provider):
    theta = np.ones((2, 2, 3), np.float32)
    grids = [run_declared(provider, "AffineGrid", theta, np.array([2, channels, 5, 7])) for channels in (3, -1)]
    assert_same_bits(*grids)


def test_regions_of_no_pixels_or_no_bins(provider):
    regions = np.float32([[0, 0, 2, 2]]), np.array([1])
    actual = run_declared(provider, "RoiAlign", np.ones((2, 3, 0, 6), np.float32), *regions, output_width=2)
    assert_same_bits(actual, np.zeros((1, 3, 1, 2), np.float32))
    actual = run_declared(provider, "RoiAlign", np.ones((2, 3, 4, 6), np.float32), *regions, output_height=0)
    assert actual.shape == (1, 3, 0, 1)


@each("channels", (3, 8))
@each("mode", ("linear", "nearest", "cubic"))
@each("empty", (0, 1))
def test_a_level_without_pixels_adds_nothing(provider, empty, mode, channels):
    value, levels, locations, weights = example_inputs("DeformableAttention", channels=channels).values()
    kept = slice(1 - empty, 2 - empty)
    value = value[:, : levels[kept].prod()]
    alone = (levels[kept], locations[:, :, :, kept], weights[:, :, :, kept])
    levels[empty] = 2**62, 0
    actual = run_declared(provider, "DeformableAttention", value, levels, locations, weights, mode=mode)
    np.testing.assert_allclose(actual, run_op("DeformableAttention", value, *alone, mode=mode), atol=1e-5)
    with pytest.raises(Exception, match=r"DeformableAttention: a level .*must have pixels"):
        run_op("DeformableAttention", value, levels, locations, weights, padding_mode="border", provider=provider)
