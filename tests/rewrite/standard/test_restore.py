"""`restore` and `portable`: stock ONNX Runtime must compute what our kernels do."""

import itertools

import ml_dtypes
import numpy as np
import onnx
import pytest
from rewrite_support import all_nodes, assert_equal_outputs, opset_of, ours, parse, random_feeds, run_ours, run_stock

import ortops
from ortops import builders

MODES = ["linear", "nearest", "cubic"]
PADDINGS = ["zeros", "border", "reflection"]
UNITS = ["normalized", "pixels", "fraction"]
TRANSFORMATIONS = ["half_pixel", "align_corners", "pytorch_half_pixel", "asymmetric", "half_pixel_symmetric"]
SAMPLERS = ["GridSample", "MatrixWarp", "FieldWarp", "WindowSample", "DeformableAttention", "LocalCorrelation"]
SUMMING = SAMPLERS[-2:]
IMAGE_TYPES = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16, np.uint8]
LABEL_TYPES = [np.int16, np.int32, np.int64]
# For values of magnitude 1 to 4: the arithmetic's error, or else one step of the output type.
TOLERANCES = {np.float32: 5e-5, np.float64: 1e-12, np.float16: 2**-9, ml_dtypes.bfloat16: 2**-6, np.uint8: 1}


class Calls:
    """Collects nodes of our operators, side by side in one model."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.has_offsets = False
        self.nodes, self.feeds, self.constants, self.outputs, self.tolerances = [], {}, {}, [], []

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def values(self, shape, dtype, spread=1.0):
        if np.issubdtype(dtype, np.integer):
            return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
        return self.random.uniform(-spread, spread, shape).astype(dtype)

    def image(self, r, dtype, channels_last, batch=2):
        spatial = self.random.integers(1, 6, r).tolist()
        return self.values([batch, *spatial, 3] if channels_last else [batch, 3, *spatial], dtype)

    def add(self, op_type, *arrays, constant=(), **attributes):
        """NumPy cannot pass bfloat16 to ONNX Runtime, so it travels as float32."""
        names = [f"n{len(self.outputs)}_{index}" for index in range(len(arrays))]
        for index, (name, array) in enumerate(zip(names, arrays, strict=True)):
            if array.dtype == ml_dtypes.bfloat16:
                self.feeds[f"{name}_wide"] = array.astype(np.float32)
                self.nodes.append(onnx.helper.make_node("Cast", [f"{name}_wide"], [name], to=onnx.TensorProto.BFLOAT16))
            else:
                (self.constants if index in constant else self.feeds)[name] = array
        output = f"y{len(self.outputs)}"
        self.nodes.append(builders.make_node(op_type, names, [output], **attributes))
        if arrays[0].dtype == ml_dtypes.bfloat16 and op_type != "ResizeArgMax":
            self.nodes.append(onnx.helper.make_node("Cast", [output], [output := f"{output}_wide"], to=1))
        self.outputs.append(output)
        copies = attributes.get("mode") == "nearest" and op_type not in SUMMING
        exact = copies or op_type in ("ResizeNearest", "ResizeArgMax")
        tolerance = 0 if exact else TOLERANCES[arrays[0].dtype.type]
        self.tolerances.append((tolerance, f"{op_type} {attributes} {[(a.dtype, a.shape) for a in arrays]}"))

    def add_sampler(self, op_type, r, dtype, coordinates, batches=None, **attributes):
        images, n = batches or self.pick([(2, 2), (1, 2), (2, 1)])
        attributes = {"padding_mode": self.pick(PADDINGS), "align_corners": self.pick([0, 1]), **attributes}
        if op_type != "GridSample":
            attributes["units"] = self.pick(UNITS)
        spread = 7.0 if attributes.get("units") == "pixels" else 2.0
        if op_type == "DeformableAttention":
            sizes = np.array([[2, 3, 1], [1, 2, 4]])[:, :r]
            value = self.values([images, sizes.prod(axis=1).sum(), 2, 3], dtype)
            points, counts = self.pick([((2, 3), ()), ((5,), (np.array([1, 4]),))])
            locations = self.values([n, 5, 2, *points, r], coordinates, spread)
            weights = self.values([n, 5, 2, *points], dtype, 0.3)
            constant = self.pick([(), (1, 4)])
            return self.add(op_type, value, sizes, locations, weights, *counts, constant=constant, **attributes)
        if op_type == "LocalCorrelation":
            shapes = [(n, 4, r), (3, r)] if self.has_offsets else [(n, 4, 3, r)]
            points = [self.values(shape, coordinates, spread / len(shapes)) for shape in shapes]
            attributes.update(planar_image=self.pick([0, 1]), planar_features=self.pick([0, 1]))
            features = self.values([n, 3, 4] if attributes["planar_features"] else [n, 4, 3], dtype, 0.5)
            image = self.image(r, dtype, 1 - attributes["planar_image"], images)
            return self.add(op_type, image, features, *points, **attributes)
        attributes["channels_last"] = self.pick([0, 1])
        image, size = self.image(r, dtype, attributes["channels_last"], images), self.random.integers(1, 5, r)
        if op_type == "WindowSample":
            rest = [self.values([n, 4, r], coordinates, spread), self.values([3, r], coordinates)]
        elif op_type == "MatrixWarp":
            matrix = self.values([n, r + self.pick([0, 1]), r + 1], coordinates)
            matrix[:, r:] = matrix[:, r:] / 16 + np.eye(r + 1)[r]
            attributes["divisor_guard"] = self.pick([0.0, 1.01])
            rest = [matrix, size]
        else:
            attributes["planar_grid"] = self.pick([0, 1])
            rest = [self.values([n, r, *size] if attributes["planar_grid"] else [n, *size, r], coordinates, spread)]
        if op_type == "FieldWarp":
            attributes.update(displacement=self.pick([0, 1]), reverse_components=self.pick([0, 1]))
            rest += [self.values([r, 3], np.float64)] * self.pick([0, 1])
        return self.add(op_type, image, *rest, **attributes)

    def target(self, r, dtype):
        values = self.random.integers(1, 8, r) if dtype == np.int64 else self.random.choice([1, 1.1, 1.7, 2], r)
        return values.astype(dtype)

    def add_resize(self, op_type, dtype, target_type, *extra, **attributes):
        attributes["channels_last"] = self.pick([0, 1])
        r = 2 if op_type == "Resize2D" else 3
        target, image = self.target(r, target_type), self.image(r, dtype, attributes["channels_last"])
        self.add(op_type, image, target, *extra, constant=self.pick([(), (1,)]), **attributes)

    def model(self, declared=None):
        return builders.make_model(self.nodes, declared or self.feeds, self.constants, self.outputs)

    def assert_standard_forms_agree(self, declared=None, kernel_tolerance=0):
        model = self.model(declared)
        expected = run_ours(model, self.feeds)
        restored, portable = ortops.restore(model), ortops.optimize(model, fuse=False, portable=True)
        assert {node.domain for node in all_nodes(restored)} == {""}
        assert ours(portable) == ours(model)
        for standard in (restored, portable):
            onnx.checker.check_model(standard, full_check=True)
            for got, wanted, (tolerance, call) in zip(
                run_stock(standard, self.feeds), expected, self.tolerances, strict=True
            ):
                assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), call
                if tolerance:
                    np.testing.assert_allclose(got.astype(float), wanted, rtol=0, atol=tolerance, err_msg=call)
                else:
                    np.testing.assert_array_equal(got, wanted, err_msg=call)
        # With the library loaded, the very same kernels run.
        assert_equal_outputs(run_ours(portable, self.feeds), expected, kernel_tolerance)


@pytest.mark.parametrize("op_type", SAMPLERS)
@pytest.mark.parametrize("r", [2, 3])
@pytest.mark.parametrize("mode", MODES)
def test_samplers_in_every_mode_and_padding(op_type, r, mode):
    calls = Calls([SAMPLERS.index(op_type), r, MODES.index(mode)])
    for padding in PADDINGS:
        # 3-D cubic is hundreds of nodes.
        for corners in [calls.pick([0, 1])] if (r, mode) == (3, "cubic") else [0, 1]:
            calls.add_sampler(
                op_type, r, np.float32, np.float32, mode=mode, padding_mode=padding, align_corners=corners
            )
    calls.assert_standard_forms_agree()


@pytest.mark.parametrize("op_type", SAMPLERS)
def test_samplers_of_every_type(op_type):
    calls = Calls(SAMPLERS.index(op_type))
    for dtype in IMAGE_TYPES[:4] if op_type in SUMMING else IMAGE_TYPES + LABEL_TYPES:
        for coordinates in dict.fromkeys([np.float32, np.float64, *[dtype] * (dtype in IMAGE_TYPES[:4])]):
            mode = "nearest" if dtype in LABEL_TYPES else "linear"
            calls.add_sampler(op_type, calls.pick([2, 3]), dtype, coordinates, mode=mode)
    calls.assert_standard_forms_agree()


@pytest.mark.parametrize("op_type", SAMPLERS)
@pytest.mark.parametrize(("mode", "padding"), [("linear", "zeros"), ("nearest", "reflection")])
def test_batches_that_are_known_only_at_run_time(op_type, mode, padding):
    for batches in [(1, 3), (3, 1), (3, 3)]:
        calls = Calls()
        calls.add_sampler(op_type, 2, np.float32, np.float32, batches, mode=mode, padding_mode=padding)
        declared = {
            name: (array.dtype, (None, *array.shape[1:])) if array.ndim > 2 else array
            for name, array in calls.feeds.items()
        }
        calls.assert_standard_forms_agree(declared)


def test_one_image_of_unknown_rank_for_many_grids(rng):
    model = parse("g (float[] x, float[] grid) => (float[] y) { y = ai.onnx.contrib.GridSample (x, grid) }")
    feeds = {"x": rng.random((1, 2, 3, 4), np.float32), "grid": rng.random((3, 2, 2, 2), np.float32)}
    assert_equal_outputs(run_stock(ortops.restore(model), feeds), run_ours(model, feeds))


@pytest.mark.parametrize("r", [2, 3])
def test_correlations_with_offsets(r):
    calls = Calls(r)
    calls.has_offsets = True
    for mode in MODES[:2]:
        calls.add_sampler("LocalCorrelation", r, np.float32, np.float32, mode=mode)
    calls.assert_standard_forms_agree()
    # One function cannot take both forms, so the offsets are added beforehand, which rounds once more.
    calls.has_offsets = False
    calls.add_sampler("LocalCorrelation", r, np.float32, np.float32)
    calls.assert_standard_forms_agree(kernel_tolerance=TOLERANCES[np.float32])


def test_a_field_of_bytes():
    calls = Calls()
    for r in (2, 3):
        image, field = calls.image(r, np.float32, 0, batch=1), calls.values([2, *[3] * r, r], np.uint8)
        calls.add("FieldWarp", image, field, np.array([[1 / 255, 0, 0]] * r), units="fraction", displacement=0)
    calls.assert_standard_forms_agree()


def test_roi_align():
    calls = Calls()
    transformations = ["half_pixel", "output_half_pixel"]
    for dtype, transformation, ratio in itertools.product(IMAGE_TYPES[:4], transformations, [0, 2]):
        rois = calls.random.uniform(-2, 6, (12, 4)).astype(dtype)  # most end before they start on some axis
        attributes = {"sampling_ratio": ratio, "spatial_scale": calls.pick([1.0, 0.75, -0.5])}
        attributes.update(output_height=2, output_width=3, coordinate_transformation_mode=transformation)
        calls.add("RoiAlign", calls.image(2, dtype, 0), rois, np.arange(12) % 2, **attributes)
    calls.assert_standard_forms_agree()


@pytest.mark.parametrize("counts", [(3,), (4, 3), (5, 4, 3)])
def test_deform_conv(counts):
    calls = Calls()
    attributes = {"group": 2, "offset_group": 3, "dilations": (2, 1), "strides": (2, 1), "pads": (0, 1, 1, 2)}
    for dtype, count in itertools.product(IMAGE_TYPES[:4], counts):
        offsets = calls.values([2, 36, 2, 7], dtype, 3)
        offsets[0, :3, 0, 0] = [np.nan, np.inf, -np.inf]
        others = calls.values([4], dtype), calls.values([2, 18, 2, 7], dtype)
        inputs = calls.values([2, 6, 5, 6], dtype), calls.values([4, 3, 2, 3], dtype, 0.5), offsets, *others
        calls.add("DeformConv", *inputs[:count], **attributes)
    calls.assert_standard_forms_agree()


@pytest.mark.parametrize("r", [2, 3])
@pytest.mark.parametrize("mode", MODES)
def test_huge_coordinates_and_exact_ties(r, mode):
    calls = Calls()
    grid = np.zeros((1, *[1] * (r - 1), 38, r), np.float32)
    for padding, corners in itertools.product(PADDINGS, [0, 1]):
        # Reflection of a huge coordinate is all rounding error, in any implementation.
        far = [0.0] * 5 if padding == "reflection" else [1e7, 1e8, 1e30, -1e30, 3e38]
        grid[..., 0] = [*far, *np.linspace(-4, 4, 33)]
        image = calls.values([1, 1, *[1] * (r - 1), 4 + corners], np.float32)
        calls.add("GridSample", image, grid.copy(), mode=mode, padding_mode=padding, align_corners=corners)
    calls.assert_standard_forms_agree()


def test_a_perspective_divisor_of_zero():
    calls = Calls()
    for padding, units in itertools.product(PADDINGS, UNITS):
        matrix = np.array([[[0, 0, 1], [0, 0, 0], [0, 0, 0]]], np.float32)
        image = calls.values([1, 1, 3, 4], np.float32)
        calls.add("MatrixWarp", image, matrix, np.array([2, 2]), padding_mode=padding, units=units, mode="cubic")
    calls.assert_standard_forms_agree()


def test_affine_grid_with_axes_of_length_one():
    calls = Calls()
    for dtype, corners, size in itertools.product(IMAGE_TYPES[:4], [0, 1], [(2, 1, 1, 3), (2, 1, 4, 1, 2)]):
        theta = calls.values([2, len(size) - 2, len(size) - 1], dtype, 0.5)
        calls.add("AffineGrid", theta, np.array(size), constant=calls.pick([(), (1,)]), align_corners=corners)
    calls.assert_standard_forms_agree()


@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
def test_trilinear_resize(transformation):
    calls = Calls(TRANSFORMATIONS.index(transformation))
    for dtype, target_type in itertools.product(IMAGE_TYPES, [np.int64, np.float32, np.float64]):
        calls.add_resize("ResizeTrilinear", dtype, target_type, coordinate_transformation_mode=transformation)
    calls.assert_standard_forms_agree()

    calls = Calls()
    for extra in [(), *[(np.array([1.3, 0, 0.8]),)] * 3]:
        calls.add_resize("ResizeTrilinear", np.float32, np.int64, *extra, coordinate_transformation_mode=transformation)
    calls.assert_standard_forms_agree()


@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
def test_nearest_resize(transformation):
    calls = Calls(TRANSFORMATIONS.index(transformation))
    for dtype, target_type in itertools.product(IMAGE_TYPES + LABEL_TYPES, [np.int64, np.float32]):
        rounding = calls.pick(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
        calls.add_resize(
            "ResizeNearest", dtype, target_type, coordinate_transformation_mode=transformation, nearest_mode=rounding
        )
    calls.assert_standard_forms_agree()


@pytest.mark.parametrize(("transformation", "image_type"), list(zip(TRANSFORMATIONS, IMAGE_TYPES, strict=True)))
def test_resize_in_2d(transformation, image_type):
    calls = Calls(TRANSFORMATIONS.index(transformation))
    for dtype, mode in itertools.product(dict.fromkeys([np.float64, image_type]), ["linear", "cubic"]):
        attributes = {"cubic_coeff_a": calls.pick([-0.75, -0.5]), "exclude_outside": calls.pick([0, 1])}
        attributes.update(mode=mode, coordinate_transformation_mode=transformation)
        calls.add_resize("Resize2D", dtype, calls.pick([np.int64, np.float32]), **attributes)
    calls.assert_standard_forms_agree()


def test_a_channels_last_cubic_resize_that_shrinks():
    calls = Calls()
    calls.add("Resize2D", calls.values([1, 7, 9, 3], np.float32), np.array([3, 4]), mode="cubic", channels_last=1)
    calls.assert_standard_forms_agree()


@pytest.mark.parametrize(("r", "axis"), [(2, 1), (3, 1), (3, 2)])
def test_resizes_that_reduce(r, axis):
    calls = Calls([r, axis])
    for dtype in IMAGE_TYPES[:4]:
        attributes = {"axis": axis, "coordinate_transformation_mode": calls.pick(TRANSFORMATIONS)}
        attributes["keepdims"] = IMAGE_TYPES.index(dtype) % 2
        image, sizes = calls.image(r, dtype, 0), calls.target(r, np.int64)
        weights = calls.values([3 if axis == 1 else sizes[0]], dtype)
        calls.add("ResizeSoftmaxSum", image, sizes, weights, constant=calls.pick([(), (1, 2)]), **attributes)
        # Whole numbers and halves make every tie exact.
        attributes.update(coordinate_transformation_mode="asymmetric", select_last_index=calls.pick([0, 1]))
        image = np.round(image.astype(float) * 2).astype(dtype)
        calls.add("ResizeArgMax", image, np.float32([2] * r), constant=calls.pick([(), (1,)]), **attributes)
    calls.assert_standard_forms_agree()


def test_lengths_that_depend_on_the_type_of_the_scales():
    calls = Calls()
    image, scales = calls.values([1, 1, 1, 90, 90], np.float32), np.array([1, 0.7, 1.3])
    calls.add("ResizeTrilinear", image, scales, constant=(1,))
    calls.add("ResizeTrilinear", image, scales.astype(np.float32), constant=(1,))
    calls.add("ResizeNearest", image, scales.astype(np.float32), constant=(1,))
    calls.add("Resize2D", image[0], scales[1:].astype(np.float32), constant=(1,), mode="cubic")
    calls.add("ResizeArgMax", image[0], scales[1:].astype(np.float32), constant=(1,))
    calls.assert_standard_forms_agree()
    outputs = run_stock(ortops.restore(calls.model()), calls.feeds)
    assert [output.shape[-2:] for output in outputs] == [(62, 117), *[(63, 116)] * 4]


def test_an_empty_batch_and_a_matrix_of_unknown_height():
    model = parse(
        """g (float[n, 2, 4, 4] x, float[?, ?, ?] m) => (float[n, 2, 3, 3] y) <int64[2] size = {3, 3}>
        { y = ai.onnx.contrib.MatrixWarp (x, m, size) }"""
    )
    restored = ortops.restore(model)
    for batch, rows in [(2, 2), (2, 3), (0, 2)]:
        feeds = {"x": np.ones((batch, 2, 4, 4), np.float32), "m": np.diag(np.float32([2, 1, 1.5]))[None, :rows]}
        assert_equal_outputs(run_stock(restored, feeds), run_ours(model, feeds))


def test_sizes_of_unknown_length():
    model = parse(
        """g (float[1, 1, 2, 2, 2] x, int64[k] sizes) => (float[1, 1, ?, ?, ?] y)
        { y = ai.onnx.contrib.ResizeTrilinear (x, sizes) }"""
    )
    feeds = random_feeds(model, sizes=np.array([3, 4, 5]))
    assert_equal_outputs(run_stock(ortops.restore(model), feeds), run_ours(model, feeds))


OLD_OPSET = """g (float[1, 2, 4, 4] x, float[1, 2, 3] theta) => (float[1, 1, 4] y, float[1, 1, 4, 4] z)
    {{
        size = Shape (x)
        grid = ai.onnx.contrib.AffineGrid (theta, size)
        a = ai.onnx.contrib.GridSample (x, grid)
        soft = Softmax <axis = 1> (a)
        b, z = Split <axis = 1> (soft)
        c = local.Mean <over = [2]> (b)
        [last] y = ReduceMax <axes = [2], keepdims = 0> (c)
    }}
    @function Mean <over> (x) => (y) {{ {mean} }}"""


@pytest.mark.parametrize("opset", [11, 13, 17])
@pytest.mark.parametrize("axes", ["axes = [2]", "axes: ints = @over"])
@pytest.mark.parametrize("portable", [False, True])
def test_the_rest_of_the_model_follows_a_raised_opset(opset, axes, portable):
    model = parse(OLD_OPSET.format(mean=f"y = ReduceMean <{axes}> (x)"), opset)
    result = ortops.optimize(model, fuse=False, portable=True) if portable else ortops.restore(model)
    assert opset_of(result) == 20
    assert result.graph.node[-1].name == "last"
    onnx.checker.check_model(result, full_check=True)
    feeds = random_feeds(model)
    assert_equal_outputs(run_stock(result, feeds), run_ours(model, feeds))


def test_the_opset_stays_when_it_is_enough():
    model = parse(
        """g (float[1, 2, 4, 4] x, float[1, 3, 3, 2] grid) => (float[1, 2, 3, 3] y)
        { y = ai.onnx.contrib.GridSample <mode = "cubic"> (x, grid) }""",
        17,
    )
    restored = ortops.restore(model)
    assert opset_of(restored) == 17
    assert restored.graph.node[-1].op_type == "GridSample"
    feeds = random_feeds(model)
    assert_equal_outputs(run_stock(restored, feeds), run_ours(model, feeds))


def test_a_portable_model_can_be_rewritten_again():
    calls = Calls()
    for r in (2, 3):
        calls.add_sampler("GridSample", r, np.float32, np.float32)
    model = calls.model()
    portable = ortops.optimize(model, portable=True)
    assert list(ortops.optimize(portable).graph.node) == list(ortops.optimize(model).graph.node)
    restored = ortops.restore(portable)
    assert not restored.functions
    assert_equal_outputs(run_stock(restored, calls.feeds), run_ours(model, calls.feeds))


@pytest.mark.parametrize("rewrite", [ortops.restore, lambda model: ortops.optimize(model, portable=True)])
@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("[culprit] y = ai.onnx.contrib.AffineGridGrad (x)", "no gradient operators"),
        ("u = unknown.Op (x) [culprit] y = ai.onnx.contrib.GridSample (x, u)", "type of 'u' is unknown"),
        ('[culprit] y = ai.onnx.contrib.GridSample <mode = "area"> (x, x)', "area"),
    ],
)
def test_a_node_without_a_standard_form_is_named(rewrite, body, reason):
    with pytest.raises(ValueError, match=f"'culprit' has no standard form: .*{reason}"):
        rewrite(parse(f"g (float[1, 2, 2, 2] x) => (float[] y) {{ {body} }}"))
