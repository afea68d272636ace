"""`--check` on 2-D resizes, on heads that reduce what they resize, and on regions."""

import numpy as np
import onnx_ir as ir
import pytest
from command_support import check, cli_fixture  # noqa: F401
from test_command_check import assert_tells_apart, spoil, tamper

from ortops._cli.session import Session

SHIFTED = {"coordinate_transformation_mode": "asymmetric"}
TIED = "the original's scores for the two labels are within rounding of each other"
CONSTANTS = "float[4] scales = {1, 1, 5.3, 4.7}, float heat = {0.37}"


def head(tail, outputs="int64[?, ?, ?] o", resize='r = Resize <mode = "linear"> (x, , scales)', inputs=""):
    return f"g (float[1, 6, 12, 16] x {inputs}) => ({outputs}) <{CONSTANTS}> {{ {resize}  {tail} }}"


PICK = "o = ArgMax <axis = 1, keepdims = 0>"
HEADS = {
    "plain": head(f"{PICK} (r)"),
    "softmax": head("h = Div (r, heat)  p = Softmax <axis = 1> (h)  o = ArgMax <axis = 1> (p)", "int64[?, ?, ?, ?] o"),
    "transposed": head("t = Transpose <perm = [0, 3, 2, 1]> (r)  o = ArgMin <axis = -1, keepdims = 0> (t)"),
    "stored too": head(f"p = Softmax <axis = 1> (r)  {PICK} (p)", "int64[?, ?, ?] o, float[?, ?, ?, ?] p"),
}


def nearly_tied(rng):
    """The channels differ by a few units in the last place, and large values of both signs cancel between pixels."""
    return np.float32(rng.normal(0, 30, (12, 16)) * rng.normal(1, 2e-7, (1, 6, 12, 16)))


@pytest.mark.parametrize("name", HEADS)
def test_labels_may_differ_at_ties(cli, monkeypatch, rng, name):
    np.savez("in.npz", x=nearly_tied(rng))
    printed = assert_tells_apart(cli, monkeypatch, HEADS[name], SHIFTED, "--inputs", "in.npz")
    assert "ResizeArgMax): " in printed
    assert TIED in printed
    assert "follows from the ties in the region 'o'" in printed


@pytest.mark.parametrize(("name", "label"), [("plain", 1), ("softmax", 1), ("plain", -6)])
def test_one_wrong_label_fails_however_close_its_score(cli, monkeypatch, rng, name, label):
    x = np.float32(rng.uniform(-3, -2, (1, 6, 12, 16)))
    x[0, 0], x[0, 1], x[0, 5, -1, -1] = 1.00002, 1, -1e9
    np.savez("in.npz", x=x)
    run = Session.run

    def with_one_label_changed(session, feeds):
        arrays = run(session, feeds)
        if session.title.endswith("the optimized model"):
            next(iter(arrays.values())).flat[100] = label
        return arrays

    monkeypatch.setattr(Session, "run", with_one_label_changed)
    printed = check(cli, HEADS[name], "--inputs", "in.npz", status=1)
    assert "(ResizeArgMax): 1 of 4725 labels differ; 1 of 4725 elements are too far apart" in printed


def test_scores_that_the_rewrite_flattened_are_no_ties(cli, monkeypatch):
    def change(graph):
        (node,) = (node for node in graph if node.op_type == "ResizeArgMax")
        flat = ir.node("Sub", [node.inputs[0]] * 2)
        flat.outputs[0].name = "flat"
        node.prepend(flat)
        node.replace_input_with(0, flat.outputs[0])

    tamper(monkeypatch, change)
    assert "too far apart" in check(cli, HEADS["plain"], status=1)


def test_a_head_behind_another_region_meets_ties_too(cli, rng):
    np.savez("in.npz", x=nearly_tied(rng), grid=np.float32(rng.uniform(-0.9, 0.9, (1, 9, 9, 2))))
    resize = 'y = GridSample (x, grid)  r = Resize <mode = "linear"> (y, , scales)'
    text = head(f"{PICK} (r)", resize=resize, inputs=", float[1, 9, 9, 2] grid")
    assert "input 'y' of ResizeArgMax" in check(cli, text, "--inputs", "in.npz")


@pytest.mark.parametrize("spread", [1e-4, 1e3])
def test_a_regression_whatever_the_spread_of_its_scores(cli, monkeypatch, rng, spread):
    """Over equal shares, the weights cancel."""
    np.savez("in.npz", x=np.float32(rng.normal(0, spread, (1, 1, 48, 8, 16))))
    depths = ", ".join(map(str, np.arange(192) - 95.5))
    text = f"""g (float[1, 1, 48, 8, 16] x) => (float[1, 1, 32, 64] o)
        <float[5] scales = {{1, 1, 4, 4, 4}}, float[192, 1, 1] depths = {{{depths}}}, int64[1] two = {{2}}> {{
        r = Resize <mode = "linear"> (x, , scales)  p = Softmax <axis = 2> (r)
        w = Mul (p, depths)  o = ReduceSum <keepdims = 0> (w, two) }}"""
    assert "(ResizeSoftmaxSum)" in assert_tells_apart(cli, monkeypatch, text, SHIFTED, "--inputs", "in.npz")


def test_a_wrong_cubic_resize_fails(cli, monkeypatch):
    text = head("o = Neg (r)", "float[?, ?, ?, ?] o").replace("linear", "cubic")
    assert "(Resize)" in assert_tells_apart(cli, monkeypatch, text, {"cubic_coeff_a": -0.5})


@pytest.mark.parametrize(
    ("inputs", "prelude"),
    [
        ("float[4, 4] rois, int64[4] images", ""),
        ("float[20, 5] boxes", "c = Gather <axis = 1> (boxes, zero)  images = Cast <to = 7> (c)"),
    ],
)
def test_generated_regions_are_valid(cli, monkeypatch, inputs, prelude):
    prelude += "  rois = Gather <axis = 1> (boxes, corners)" * bool(prelude)
    text = f"""g (float[1, 16, 12, 16] x, {inputs}) => (float[?, 16, 3, 3] o)
        <int64 zero = {{0}}, int64[4] corners = {{1, 2, 3, 4}}>
        {{ {prelude}  o = RoiAlign <output_height = 3, output_width = 3> (x, rois, images) }}"""
    assert "(RoiAlign)" in assert_tells_apart(cli, monkeypatch, text, {"sampling_ratio": 1})


@pytest.mark.parametrize(
    ("dtype", "tail", "result"),
    [
        ("float", "m = Greater (r, half)  o = Cast <to = 2> (m)", "uint8"),
        ("float", "p = Softmax <axis = 1> (r)  o = Less (p, half)", "bool"),
        ("float", "o = QuantizeLinear (r, half, zero)", "int8"),
        ("uint8", "f = Cast <to = 1> (r)  o = Mul (f, half)", "float"),
        ("int8", "o = Identity (r)", "int8"),
    ],
)
def test_a_resize_with_steps(cli, monkeypatch, dtype, tail, result):
    text = f"""g ({dtype}[1, 2, 12, 16] x) => ({result}[?, ?, ?, ?] o) <float[4] s = {{1, 1, 3.1, 2.7}},
        float half = {{0.45}}, int8 zero = {{1}}> {{ r = Resize <mode = "linear"> (x, , s)  {tail} }}"""
    assert_tells_apart(cli, monkeypatch, text, {"coordinate_transformation_mode": "align_corners"})


def test_a_threshold_that_rounding_decides_is_accepted(cli, monkeypatch):
    np.savez("even.npz", x=np.full((1, 1, 12, 16), 0.45, np.float32))
    text = """g (float[1, 1, 12, 16] x) => (bool[?, ?, ?, ?] o) <float[4] s = {1, 1, 3.1, 2.7}, float half = {0.45}>
        { r = Resize <mode = "linear"> (x, , s)  o = Greater (r, half) }"""
    spoil(monkeypatch, {"constants": [float(np.nextafter(np.float32(0.45), 0))]})
    assert "rounded another way" in check(cli, text, "--inputs", "even.npz")
