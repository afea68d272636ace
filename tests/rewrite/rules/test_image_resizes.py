"""Which Resize nodes of images, and which Upsample nodes, `optimize` replaces."""

import numpy as np
import onnx
import onnxruntime
import pytest
from fusion_support import assert_fuses, node_of, noise, setting
from rewrite_support import (
    assert_equal_outputs,
    assert_keeps_results,
    assert_resizes,
    ours,
    parse,
    random_feeds,
    run_ours,
    run_stock,
)

import ortops
from ortops.rewrite import optimize_with_report

IMAGE = "float[n, 2, 5, 7] x"
DOUBLING = "float[4] s = {1, 1, 2, 2}"
LINEAR = 'Resize <mode = "linear"'
TRANSFORMATIONS = ["half_pixel", "align_corners", "pytorch_half_pixel", "asymmetric", "half_pixel_symmetric"]


def model_of(constants, body, inputs=IMAGE, opset=20):
    return parse(f"g ({inputs}) => (float[?, ?, ?, ?] y) <{constants}> {{ {body} }}", opset)


@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
@pytest.mark.parametrize("mode", ['"linear"', '"cubic"', '"cubic", cubic_coeff_a = -0.5, exclude_outside = 1'])
@pytest.mark.parametrize("target", ["float[4] t = {1, 1, 1.1, 2.5}", "int64[4] t = {1, 2, 1, 10}"])
def test_modes(transformation, mode, target):
    attributes = f'mode = {mode}, coordinate_transformation_mode = "{transformation}"'
    body = f"y = Resize <{attributes}> (x, , {'t' if 'float' in target else ', t'})"
    assert_resizes(model_of(target, body, "float[1, 2, 5, 7] x"), "Resize2D")


@pytest.mark.parametrize(
    ("constants", "body", "opset"),
    [
        ("float[4] s = {1, 1, 0.6, 2}", f"y = {LINEAR}> (x, s)", 10),
        (f"float[0] e = {{}}, {DOUBLING}", f"y = {LINEAR}> (x, e, s)", 11),
        ("int64[2] s = {9, 2}", f"y = {LINEAR}, axes = [3, 2]> (x, , , s)", 18),
        ("int64[1] s = {9}", f"y = {LINEAR}, axes = [3]> (x, , , s)", 18),
        ("int64[2] s = {9, 4}", f"a = Shape <end = 2> (x) c = Concat <axis = 0> (a, s) y = {LINEAR}> (x, , , c)", 20),
    ],
)
def test_targets(constants, body, opset):
    assert_resizes(model_of(constants, body, opset=opset), "Resize2D")


@pytest.mark.parametrize("opset", [7, 8, 9])
@pytest.mark.parametrize(
    ("mode", "scales", "operator"),
    [
        ("linear", "2.0, 1.5", "Resize2D"),
        ("linear", "2.0, 1.0, 2.5", "ResizeTrilinear"),
        ("nearest", "2.0, 2.0, 2.0", "ResizeNearest"),
        ("nearest", "1.25, 3.0, 1.7", "ResizeNearest"),
    ],
)
def test_upsample(opset, mode, scales, operator):
    rank = scales.count(",") + 3
    given = f", scales = [1.0, 1.0, {scales}]> (x)" if opset < 9 else "> (x, s)"
    model = parse(
        f"""g (float[n, 2{", 5" * (rank - 2)}] x) => (float[?{", ?" * (rank - 1)}] y)
        <float[{rank}] s = {{1, 1, {scales}}}> {{ y = Upsample <mode = "{mode}"{given} }}""",
        opset,
    )
    feeds = random_feeds(model)
    for standard in (*map(ortops.restore, assert_resizes(model, operator)), ortops.optimize(model, portable=True)):
        assert_equal_outputs(run_stock(standard, feeds), run_stock(model, feeds))


@pytest.mark.parametrize(
    "body",
    [
        f"y = {LINEAR}> (x, , last)",
        f"a = Transpose <perm = [0, 3, 1, 2]> (x) b = {LINEAR}> (a, , s) y = Transpose <perm = [0, 2, 3, 1]> (b)",
    ],
)
def test_channels_last(body):
    model = model_of(f"{DOUBLING}, float[4] last = {{1, 2, 1.5, 1}}", body, "float[n, 5, 6, 3] x")
    assert_fuses(model, ["Resize"], gone=["Transpose"])
    optimized, _ = assert_fuses(model, ["Resize2D"], gone=["Transpose"], device="cuda")
    assert setting(node_of(optimized, "Resize2D"), "channels_last") == 1


@pytest.mark.parametrize(
    ("inputs", "constants", "body", "opset", "reason"),
    [
        (IMAGE, "float[4] s = {1, 1, 0.5, 0.5}", f"y = {LINEAR}, antialias = 1> (x, , s)", 18, "antialias"),
        (IMAGE, DOUBLING, 'y = Resize <mode = "cubic", antialias = 1> (x, , s)', 18, "antialias"),
        (
            IMAGE,
            DOUBLING,
            f'y = {LINEAR}, coordinate_transformation_mode = "tf_half_pixel_for_nn"> (x, s, s)',
            11,
            "tf_",
        ),
        (IMAGE, "float[4] s = {1, 2, 2, 2}", f"y = {LINEAR}> (x, , s)", 18, "resizes the channel axis"),
        (IMAGE, DOUBLING, 'y = Resize <mode = "cubic"> (x, s)', 10, "no cubic mode"),
        (IMAGE, DOUBLING, 'y = Upsample <mode = "linear"> (x, s)', 10, "opsets 7 to 9"),
        (IMAGE, "float[4] s = {1, 1, 0.5, 2}", 'y = Upsample <mode = "linear"> (x, s)', 9, "below 1"),
        (IMAGE, "float[4] s = {1, 1, 1, 1}", f"y = {LINEAR}> (x, , s)", 18, "only copies"),
        ("uint8[1, 2, 4, 5] x", DOUBLING, f"r = {LINEAR}> (x, , s) y = Cast <to = 1> (r)", 18, "integers"),
    ],
)
def test_what_has_no_cuda_kernel_is_left_with_the_reason(inputs, constants, body, opset, reason):
    model = model_of(constants, body, inputs, opset)
    optimized, report = optimize_with_report(model, device="cuda")
    assert list(map(onnx.printer.to_text, optimized.graph.node)) == list(map(onnx.printer.to_text, model.graph.node))
    assert [(entry.outcome, reason in entry.detail) for entry in report.entries] == [("left", True)]


@pytest.mark.parametrize(
    ("body", "opset", "reason"),
    [
        ('y = Resize <mode = "cubic"> (x, s)', 10, "no cubic mode"),
        ('y = Resize <mode = "area"> (x, , s)', 18, "no area mode"),
        ('y = Upsample <mode = "linear"> (x, s)', 9, "below 1"),
        ("y = Resize (x)", 18, "neither scales nor sizes"),
        (f'y = {LINEAR}, antialias = 1, coordinate_transformation_mode = "tf_crop_and_resize"> (x, s, s)', 18, "wrong"),
    ],
)
def test_what_the_runtime_refuses_or_gets_wrong_is_left_to_it(body, opset, reason):
    optimized, report = optimize_with_report(model_of("float[4] s = {1, 0.5, 2, 1}", body, opset=opset))
    assert ours(optimized) == [] and reason in report.having("left")[0].detail


@pytest.mark.parametrize("scales", ["1, 1, 0.6, 2.3", "1, 1, 2, 2"])
def test_nearest_of_opset_10(scales):
    model = model_of(f"float[4] s = {{{scales}}}", "y = Resize (x, s)", opset=10)
    restored, feeds = ortops.restore(assert_keeps_results(model, ["Resize"])), random_feeds(model)
    assert_equal_outputs(run_stock(restored, feeds), run_stock(model, feeds))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("height", ["h", "3"])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_a_scale_may_leave_no_rows(mode, height, device):
    model = parse(f"""g (float[1, 3, {height}, 40] x) => (float[1, 3, a, b] y) <float[4] s = {{1, 1, 0.25, 2}}>
        {{ y = Resize <mode = "{mode}"> (x, , s) }}""")
    optimized = ortops.optimize(model, device=device)
    assert len(ours(optimized)) == 1
    for rows in (3, 0) if height == "h" else (3,):
        feeds = {"x": np.ones((1, 3, rows, 40), np.float32)}
        for result in (
            run_stock(model, feeds),
            run_ours(optimized, feeds),
            run_stock(ortops.restore(optimized), feeds),
        ):
            assert result[0].shape == (1, 3, 0, 80)


def layout_changes(model, folder):
    """How often the session goes from one layout to another."""
    options = ortops.session_options()
    options.optimized_model_filepath, options.log_severity_level = str(folder / "loaded.onnx"), 3
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return sum(
        node.op_type.startswith(("Reorder", "Transpose")) for node in onnx.load(folder / "loaded.onnx").graph.node
    )


UP, CONV = f"r = {LINEAR}> (a, , s)", "a = Conv (x, w)"
PYTORCH = 'coordinate_transformation_mode = "pytorch_half_pixel"'


@pytest.mark.parametrize(
    ("body", "is_taken"),
    [
        (f"{CONV} {UP} y = Conv (r, w)", False),
        (f"c = Conv (x, w) a = LeakyRelu (c) {UP} t = Tanh (r) y = Conv (t, w)", False),
        (f"{CONV} r = {LINEAR}> (a, , , doubled) y = Conv (r, w)", False),
        (f"{CONV} {UP} b = Conv (z, w) t = Add (r, b) y = Conv (t, w)", False),
        (f"{CONV} {UP} b = Conv (z, w) t = Concat <axis = 1> (r, b) y = MaxPool <kernel_shape = [2, 2]> (t)", False),
        (f"{CONV} b = Resize <nearest_mode = \"floor\", coordinate_transformation_mode = \"asymmetric\"> (a, , s) "
         f"r = {LINEAR}> (b, , s) y = Conv (r, w)", False),
        (f"{CONV} t = Transpose <perm = [0, 2, 3, 1]> (a) u = {LINEAR}> (t, , last) "
         "r = Transpose <perm = [0, 3, 1, 2]> (u) y = Conv (r, w)", False),
        (f"{CONV} r = Resize (a, , s) y = Conv (r, w)", True),
        (f"{CONV} {UP} y = Relu (r)", True),
        (f"{CONV} {UP} t = Add (r, z) y = Conv (t, w)", True),
        (f"a = Relu (x) {UP} y = Conv (r, w)", True),
        (f"c = Conv (x, w) a = Softplus (c) {UP} y = Conv (r, w)", True),
        (f"{CONV} r = {LINEAR}> (a, , , uneven) y = Conv (r, w)", True),
        (f"{CONV} r = {LINEAR}, {PYTORCH}> (a, , s) y = Conv (r, w)", True),
        (f'{CONV} r = Resize <mode = "cubic"> (a, , s) y = Conv (r, w)', True),
    ],
)  # fmt: skip
def test_it_stays_where_the_runtime_keeps_a_blocked_layout(body, is_taken, tmp_path):
    constants = f"{DOUBLING}, int64[4] doubled = {{1, 16, 8, 8}}, int64[4] uneven = {{1, 16, 8, 6}}"
    constants += ", float[4] last = {1, 2, 2, 1}"
    model = model_of(constants, body, "float[1, 16, 4, 4] x, float[1, 16, 8, 8] z")
    model.graph.initializer.append(onnx.numpy_helper.from_array(noise(16, 16, 1, 1, scale=0.3), "w"))
    optimized, report = assert_fuses(model, ["Resize"] * is_taken)
    assert ("blocked layout" in str(report)) != is_taken
    assert layout_changes(optimized, tmp_path) <= layout_changes(model, tmp_path)


def test_it_stays_where_the_runtime_cancels_transposes(tmp_path):
    body = f"a = Transpose <perm = [0, 3, 1, 2]> (x) {UP} t = Tanh (r) y = Transpose <perm = [0, 2, 3, 1]> (t)"
    optimized, report = assert_fuses(model_of(DOUBLING, body), [])
    assert "between Transposes" in str(report)
    assert layout_changes(optimized, tmp_path) == 0


def test_half_precision():
    model = parse(f"g (float16[1, 2, 5, 7] x) => (float16[1, 2, 10, 14] y) <{DOUBLING}> {{ y = {LINEAR}> (x, , s) }}")
    assert ours(assert_fuses(model, None, tolerance=1e-3)[0]) == ["Resize"]
    assert ours(assert_fuses(model, None, tolerance=1e-3, device="cuda")[0]) == ["Resize2D"]
