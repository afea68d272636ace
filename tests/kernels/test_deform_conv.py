"""DeformConv, against ONNX Runtime's own kernel."""

import numpy as np
import onnx
import pytest
from op_examples import example_inputs
from op_runner import feeds_of, run_model, run_op

from ortops import _runtime

needs_stock = pytest.mark.skipif(not _runtime.is_at_least((1, 25)), reason="older runtimes have no DeformConv")


def run_stock(*inputs, **attributes):
    feeds, elem_type = feeds_of("DeformConv", inputs), onnx.helper.np_dtype_to_tensor_dtype(inputs[0].dtype)
    *declared, output = (onnx.helper.make_tensor_value_info(name, elem_type, None) for name in (*feeds, "Y"))
    node = onnx.helper.make_node("DeformConv", list(feeds), ["Y"], **attributes)
    graph = onnx.helper.make_graph([node], "stock", declared, [output])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 19)], ir_version=10)
    return run_model(model, feeds)[0]


def draw(rng, dtype):
    """The kernel may overhang the padded image, by less than two strides."""
    groups, offset_groups, batch = rng.choice([1, 1, 2, 3], 3).tolist()
    channels, features = groups * offset_groups * rng.choice([1, 2, 8, 9]), groups * rng.integers(1, 20)
    kernel, strides, dilations, pads = *rng.integers(1, 4, (3, 2)), rng.integers(0, 3, 4)
    spans = dilations * (kernel - 1) + 1 - pads[:2] - pads[2:]
    pixels = np.maximum(spans + rng.integers(1 - 2 * strides, 20), 1)
    size, moved = np.trunc((pixels - spans) / strides).astype(int) + 1, offset_groups * kernel.prod()
    shapes = (batch, channels, *pixels), (features, channels // groups, *kernel), (batch, 2 * moved, *size)
    inputs = [rng.uniform(-1, 1, shape) for shape in (*shapes, features, (batch, moved, *size))]
    inputs[2] = np.round(inputs[2] * 6) / 2 if rng.random() < 0.5 else inputs[2] * 3
    windows = {"strides": strides, "dilations": dilations, "pads": pads, "kernel_shape": kernel}
    attributes = {name: tuple(each.tolist()) for name, each in windows.items()}
    return [each.astype(dtype) for each in inputs], {"group": groups, "offset_group": offset_groups, **attributes}


@needs_stock
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-13), (np.float16, 2**-8)])
def test_seeded_layers_with_wild_offsets_and_masks(dtype, tolerance, rng):
    for _ in range(40):
        inputs, attributes = draw(rng, dtype)
        for wild, share in ((inputs[2], 0.02), (inputs[4], 0.002)):
            spoiled = rng.random(wild.shape) < share
            wild[spoiled] = rng.choice([np.nan, np.inf, -np.inf, 0, 60000 * (wild is inputs[2])], spoiled.sum())
        inputs = inputs[: rng.integers(3, 6)]
        actual, expected = run_op("DeformConv", *inputs, **attributes), run_stock(*inputs, **attributes)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, strict=True, err_msg=str(attributes))


@needs_stock
def test_pixels_that_are_not_finite(rng):
    """ONNX Runtime reads a channel's first pixel for every tap outside the image, so that one stays finite."""
    for _ in range(40):
        inputs, attributes = draw(rng, np.float32)
        others = inputs[0].reshape(*inputs[0].shape[:2], -1)[..., 1:]
        spoiled = rng.random(others.shape) < 0.002
        others[spoiled] = rng.choice([np.nan, np.inf, -np.inf], spoiled.sum())
        actual, expected = run_op("DeformConv", *inputs, **attributes), run_stock(*inputs, **attributes)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5, err_msg=str(attributes))


def test_a_tap_outside_the_image_reads_no_pixel():
    image, offsets = np.float32([[[[np.nan, 2, 4]]]]), np.float32([[[[0, 0, 0]], [[-1, 0.5, 0.5]]]])
    assert run_op("DeformConv", image, np.ones((1, 1, 1, 1), np.float32), offsets).tolist() == [[[[0, 3, 2]]]]


@pytest.mark.parametrize(
    ("extra", "attributes", "message"),
    [
        ([(3,)], {}, r"B has shape \[3\], but must have shape \[4\]"),
        ([(4,), (2, 6, 4, 3)], {}, r"mask has shape \[2, 6, 4, 3\], but must have shape \[2, 6, 3, 4\]"),
        ([], {"group": 3}, "W has shape .* group is 3"),
        ([], {"offset_group": 2}, "offset_group is 2, but must divide the 3 channels"),
        ([], {"kernel_shape": (3, 2)}, "W has shape .* kernel_shape"),
        ([], {"dilations": (2**31 - 1, 1)}, "X has shape .* must hold the dilated kernel"),
    ],
)
def test_inputs_that_do_not_fit(extra, attributes, message):
    inputs = [*example_inputs("DeformConv").values(), *(np.ones(shape, np.float32) for shape in extra)]
    with pytest.raises(Exception, match=f"DeformConv: {message}"):
        run_op("DeformConv", *inputs, **attributes)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_an_image_without_pixels_is_all_padding(dtype):
    image, filters, bias = np.ones((2, 32, 0, 9), dtype), np.ones((2, 32, 1, 1), dtype), np.array([3, 4], dtype)
    assert run_op("DeformConv", image, filters, np.ones((2, 2, 0, 9), dtype)).shape == (2, 2, 0, 9)
    result = run_op("DeformConv", image, filters, np.ones((2, 2, 5, 9), dtype), bias, pads=(2, 0, 3, 0))
    np.testing.assert_array_equal(result, np.broadcast_to(bias[:, None, None], (2, 2, 5, 9)))
