"""The operator Resize against the standard nodes that it stands for, in stock ONNX Runtime."""

import itertools

import numpy as np
import onnxruntime
import pytest
from kernel_inputs import each
from kernel_reference import assert_same_bits
from op_examples import declared_shape
from op_runner import make_session, run_model
from resize_chains import Chain, draw_chain, draw_resize
from test_extreme_pixels import assert_no_worse, extreme_images

import ortops
from ortops._runtime import is_at_least
from ortops._schema.steps import Step

CASES_PER_SEED = 40


def run_stock(chain, model=None):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return make_session(model or chain.stock(), options=options).run(None, {"X": chain.image})[0]


def run_ours(chain, threads=1):
    return run_model(chain.ours(), {"X": chain.image}, threads=threads)[0]


def assert_agrees(chain, ours, stock):
    assert (ours.dtype, ours.shape) == (stock.dtype, stock.shape), str(chain)
    if chain.attributes["mode"] == "nearest" and len(chain.steps) == 1:
        return np.testing.assert_array_equal(ours, stock, err_msg=str(chain))
    difference = ours.astype(np.float64) - stock
    rounds = chain.image.dtype.kind != "f" or any(step.op.startswith(("Greater", "Less")) for step in chain.steps)
    if ours.dtype.kind != "f":
        assert np.abs(difference).max(initial=0) <= 1, str(chain)
        assert np.count_nonzero(difference) <= max(0.02 * ours.size, 1), str(chain)
        assert abs(difference.sum()) <= max(0.005 * ours.size, 1), str(chain)
        return None
    tolerance = (2e-3 if ours.dtype == np.float16 else 2e-5) * max(np.abs(stock).max(initial=0), 1)
    # An integer on the way may be one level off.
    assert np.count_nonzero(~(np.abs(difference) <= tolerance)) <= 0.02 * ours.size * rounds, str(chain)
    return None


@each("seed", range(10))
def test_resize_alone(seed):
    rng = np.random.default_rng(seed)
    for _ in range(CASES_PER_SEED):
        chain = draw_resize(rng, 20_000)
        assert_agrees(chain, run_ours(chain), run_stock(chain))


@each("seed", range(10))
def test_resize_with_steps(seed):
    rng = np.random.default_rng(100 + seed)
    for _ in range(CASES_PER_SEED):
        chain = draw_chain(rng, 20_000, lambda bare: run_stock(bare).shape)
        assert_agrees(chain, run_ours(chain), run_stock(chain))


@each("seed", range(3))
def test_standard_form_and_shape_rule(seed):
    rng = np.random.default_rng(200 + seed)
    for _ in range(10):
        chain = draw_chain(rng, 2000, lambda bare: run_stock(bare).shape)
        model, ours = chain.ours(chain.image.shape), run_ours(chain)
        assert declared_shape(ortops.infer_shapes(model).graph.output[0]) == ours.shape, str(chain)
        assert_agrees(chain, ours, run_stock(chain, ortops.restore(model)))
        chain.attributes["shape_only"], chain.dtype = 1, "int64"
        assert tuple(run_ours(chain)) == ours.shape, str(chain)


@each("seed", range(3))
def test_same_bits_at_any_thread_count(seed):
    rng = np.random.default_rng(300 + seed)
    for _ in range(4):
        chain = draw_chain(rng, 1_500_000, lambda bare: run_ours(bare).shape)
        assert_same_bits(run_ours(chain, threads=3), run_ours(chain))


@each("size", [(41, 77), (7, 9), (40, 60), (20, 11)])
@each(
    "attributes",
    [{"mode": mode} for mode in ("nearest", "linear", "cubic")]
    + [{"mode": mode, "antialias": 1} for mode in ("linear", "cubic")],
)
def test_extreme_pixels(rng, attributes, size):
    for channels_last, image in itertools.product((0, 1), extreme_images(rng, (1, 3, 20, 30))):
        if channels_last and attributes == {"mode": "cubic"} and (size[1] < 30 or not is_at_least((1, 32))):
            continue  # ONNX Runtime refuses it
        stored = np.ascontiguousarray(image.transpose(0, 2, 3, 1)) if channels_last else image
        chain = Chain(stored, {"sizes": np.int64(size)}, attributes | {"axes": [1, 2] if channels_last else [2, 3]})
        ours, stock = run_ours(chain), run_stock(chain)
        assert_no_worse(ours, stock, image, overflows_by_rounding=attributes != {"mode": "linear"})
        chain.image = np.isnan(stored).astype(np.float32)
        assert np.isnan(ours[run_stock(chain) > 1e-4]).all()


@each("dtype", ("float32", "uint8"))
@each("kernel", [(4, 4), (2, 3), (1, 5), (30, 2)])
def test_average_pool(rng, kernel, dtype):
    steps = [Step("Cast", to="float32"), Step("Div", (255,)), Step("AveragePool")]
    attributes = {"mode": "linear", "kernel_shape": kernel, "input_axes": [0, 3, 1, 2]}
    chain = Chain(rng.integers(0, 256, (2, 30, 83, 3)).astype(dtype), {}, attributes, steps, "float32")
    assert_agrees(chain, run_ours(chain), run_stock(chain))


@each("mode", ("nearest", "linear", "cubic"))
@each(("shape", "scales"), [((0, 3, 4, 5), (2, 2)), ((1, 3, 0, 5), (2, 2)), ((1, 3, 4, 5), (0.1, 2))])
def test_empty_tensors_can_be_padded(mode, shape, scales):
    inputs = {"scales": np.float64([1, 1, *scales]), "pads": np.int64([1, 0, 1, 0] * 2)}
    steps = [Step("Resize"), Step("Pad", (3,)), Step("Mul", (1, 2, 3))]
    chain = Chain(np.ones(shape, np.float32), inputs, {"mode": mode}, steps)
    np.testing.assert_array_equal(run_ours(chain), run_stock(chain), strict=True)


@each("dtype", ("float32", "float64", "uint16"))
@each("mode", ("linear", "cubic", "area"))
def test_many_axes_give_what_one_after_another_does(rng, mode, dtype):
    image = rng.uniform(100, 200, (5, 2, 3, 2, 4, 1, 3, 2, 2, 1, 1, 2, 3)).astype(dtype)
    sizes = np.minimum(image.shape, 2) if mode == "area" else np.int64([2, 3, 2, 1, 5, 2, 2, 3, 1, 2, 2, 3, 2])
    expected = image.astype(np.float64)
    for axis, size in enumerate(sizes):
        expected = run_ours(Chain(expected, {"sizes": np.int64([size])}, {"mode": mode, "axes": [axis]}))
    result = run_ours(Chain(image, {"sizes": sizes}, {"mode": mode}))
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-3 + 0.5 * (dtype == "uint16"))


def test_a_crop_of_an_absurd_size_costs_only_what_it_keeps():
    inputs = {"sizes": np.int64([2**40, 2**40]), "starts": np.int64([0, -2]), "ends": np.int64([2, 2**62])}
    chain = Chain(np.float32([[1, 2], [3, 4]]), inputs, {"mode": "linear"}, [Step("Resize"), Step("Slice")])
    np.testing.assert_array_equal(run_ours(chain), np.full((2, 2), 2))


@pytest.mark.parametrize(
    ("inputs", "attributes", "steps", "message"),
    [
        ({"sizes": [1, 3, -2, 4]}, {}, [], "must not be negative"),
        ({"sizes": [1, 3, 2**62, 2**62]}, {}, [], "2\\^48"),
        ({"scales": [1.0] * 4}, {}, [], "not both"),
        ({"sizes": [2, 2]}, {"axes": [2, -2]}, [], "twice"),
        ({"sizes": [2]}, {"axes": [4]}, [], "the rank is 4"),
        ({"roi": [0.0] * 3}, {"coordinate_transformation_mode": "tf_crop_and_resize"}, [], "roi has shape"),
        ({}, {"input_axes": [0, 1, 2]}, [], "only axes of length 1"),
        ({}, {"output_axes": [0, 1, 2, 2]}, [], "once each"),
        ({}, {}, [Step("Add", (1, 2))], "has 2 constants"),
        ({}, {}, [Step("Gather", (3,))], "there are 3 channels"),
        ({}, {}, [Step("Slice")], "starts is missing"),
        ({"pads": [0, 0, -9, 0] * 2}, {}, [Step("Pad", (0,))], "does not fit"),
        ({"pads": [2**62] * 8}, {}, [Step("Pad", (0,))], "does not fit"),
        ({"crop_shape": [1, 3, -1, 2]}, {}, [Step("CenterCropPad")], "must not be negative"),
        ({}, {}, [Step("Exp")], "no step"),
        ({}, {}, [Step("Resize")], "one Resize"),
        ({}, {}, [Step("Cast", to="uint8"), Step("Sigmoid")], "cannot take values of type uint8"),
    ],
)
def test_bad_calls_are_refused(inputs, attributes, steps, message):
    arrays = {name: np.array(values) for name, values in ({"sizes": [1, 3, 8, 8]} | inputs).items()}
    with pytest.raises(Exception, match=f"Resize: .*{message}"):
        run_ours(Chain(np.ones((1, 3, 4, 5), np.float32), arrays, attributes, [Step("Resize"), *steps]))


@each("mode", ("nearest", "linear", "cubic"))
@each("end", (np.nan, np.inf, -np.inf, 1e30, -1e30))
def test_a_wild_roi_gives_pixels_or_the_extrapolation_value(mode, end):
    attributes = {"mode": mode, "coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
    inputs = {"roi": np.float64([0, end, end, 1]), "sizes": np.int64([9, 40])}
    for antialias in (0, 1):
        result = run_ours(Chain(np.ones((20, 30), np.float32), inputs, attributes | {"antialias": antialias}))
        assert set(result.round(4).ravel()) <= {1, 7}
