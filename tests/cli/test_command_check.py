"""`ortops optimize --check` passes right rewrites, fails wrong ones, and says what it did not see."""

from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from command_support import SAMPLER, check, cli_fixture  # noqa: F401
from rewrite_support import parse

from ortops._cli import commands
from ortops._cli.check import taps
from ortops._cli.session import Session

IMAGE = "float[1, 3, 24, 32]"
WARP = "size = Shape (x)  grid = AffineGrid (theta, size)  y = GridSample (x, grid)"
ALIGNED = {"align_corners": 1}


def warp_then(tail, output="float[?, ?, ?, ?]", constants="", warp=WARP, image=IMAGE, inputs=""):
    declared = f"<{constants}>" if constants else ""
    return f"g ({image} x, float[1, 2, 3] theta {inputs}) => ({output} o) {declared} {{ {warp}  {tail} }}"


def tamper(monkeypatch, change):
    """Stands in for a wrong rewrite."""
    optimize = commands.optimize_in_place

    def faulty(model, **options):
        report = optimize(model, **options)
        change(model.graph)
        return report

    monkeypatch.setattr(commands, "optimize_in_place", faulty)


def spoil(monkeypatch, attributes):
    """Gives the last of our nodes these attributes."""

    def change(graph):
        *_, node = (node for node in graph.all_nodes() if node.domain == "ai.onnx.contrib")
        for attribute in ir.convenience.convert_attributes(attributes):
            node.attributes.add(attribute)

    tamper(monkeypatch, change)


def assert_tells_apart(cli, monkeypatch, text, wrong, *arguments):
    """The right rewrite passes without a doubt, and the wrong one fails in its region."""
    printed = check(cli, text, *arguments)
    assert "proved little" not in printed
    spoil(monkeypatch, wrong)
    failure = check(cli, text, *arguments, status=1)
    assert any(line.startswith("region") and "too far apart" in line for line in failure.splitlines())
    return printed


def test_a_wrong_rewrite_fails_the_check_and_writes_nothing(cli, monkeypatch):
    spoil(monkeypatch, ALIGNED)
    Path("out.onnx").write_text("earlier")
    assert "check failed" in check(cli, SAMPLER, status=1)
    assert Path("out.onnx").read_text() == "earlier"
    assert "check passed" in check(cli, SAMPLER, "--tolerance", "10")


HIDING = {
    "empty": warp_then("m = Greater (y, k)  o = NonZero (m)", "int64[4, ?]", "float k = {9}"),
    "constant": warp_then("o = Max (y, k)", constants="float k = {9}"),
    "not finite": warp_then("d = Sub (y, k)  o = Log (d)", constants="float k = {9}"),
    "huge": warp_then("o = Add (y, k)", constants="float k = {1e9}"),
    "averaged": warp_then("o = GlobalAveragePool (y)"),
    "image with a fill value": warp_then(
        "m = Less (x, k)  filled = Where (m, fill, x)  o = GridSample (filled, grid)",
        constants="float k = {-1.2}, float fill = {-1e9}",
        warp="size = Shape (x)  grid = AffineGrid (theta, size)",
    ),
    "image with an offset": warp_then(
        'high = Add (x, k)  o = GridSample <padding_mode = "border"> (high, grid)',
        constants="float k = {5000}",
        warp="size = Shape (x)  grid = AffineGrid (theta, size)",
    ),
    "blank image": warp_then(
        "blank = Mul (x, k)  o = GridSample (blank, grid)",
        constants="float k = {0}",
        warp="size = Shape (x)  grid = AffineGrid (theta, size)",
    ),
}


@pytest.mark.parametrize("name", HIDING)
def test_nothing_hides_a_wrong_region(cli, monkeypatch, name):
    assert_tells_apart(cli, monkeypatch, HIDING[name], ALIGNED)


@pytest.mark.parametrize("arguments", [[], ["--tolerance", "0.001"]])
def test_wrong_padding_shows_beside_huge_pixels(cli, monkeypatch, rng, arguments):
    x = rng.random((1, 3, 24, 32), np.float32)
    x[..., 8:16, 8:24] = 1e9
    np.savez("in.npz", x=x, theta=np.float32([[[1.3, 0.1, 0], [0, 1.3, 0]]]))
    text = warp_then("o = Identity (y)")
    assert_tells_apart(cli, monkeypatch, text, {"padding_mode": "border"}, "--inputs", "in.npz", *arguments)


REFLECTING = 'o = GridSample <padding_mode = "reflection"> (x, grid)'
# Whatever the inputs, this matrix stays within a hair of the identity.
TIMID = "t = Mul (theta, tiny)  near = Add (t, eye)  size = Shape (x)  grid = AffineGrid (near, size)"
TIMID_CONSTANTS = "float tiny = {1e-9}, float[1, 2, 3] eye = {1, 0, 0, 0, 1, 0}"


@pytest.mark.parametrize(
    ("text", "wrong"),
    [
        (f"g ({IMAGE} x, float[1, 9, 9, 2] grid) => (float[1, 3, 9, 9] o) {{ {REFLECTING} }}", "padding_mode"),
        (warp_then(REFLECTING, warp="size = Shape (x)  grid = AffineGrid (theta, size)"), "padding_mode"),
        (warp_then(REFLECTING, constants=TIMID_CONSTANTS, warp=TIMID), "padding_mode"),
        (warp_then(REFLECTING, constants=TIMID_CONSTANTS, warp=TIMID), "mode"),
    ],
    ids=["grid", "matrix", "identity", "identity's mode"],
)
def test_the_points_reach_the_padding_and_leave_the_pixel_centres(cli, monkeypatch, text, wrong):
    assert_tells_apart(cli, monkeypatch, text, {wrong: {"padding_mode": "border", "mode": "cubic"}[wrong]})


def test_a_wrong_resize_fails(cli, monkeypatch):
    text = """g (float[1, 2, 5, 6, 700] x) => (float[1, 2, ?, ?, ?] o) <float[5] scales = {1, 1, 1.5, 2, 1.3}>
        { e = Exp (x)  o = Resize <mode = "linear"> (e, , scales) }"""
    assert_tells_apart(cli, monkeypatch, text, {"coordinate_transformation_mode": "align_corners"})


def test_a_change_outside_our_nodes_fails(cli, monkeypatch):
    def change(graph):
        graph.initializers["k"].const_value = ir.tensor(np.float32(0.6), name="k")

    tamper(monkeypatch, change)
    text = warp_then("o = Greater (y, k)", "bool[?, ?, ?, ?]", "float k = {0.5}")
    assert "region 'o' (standard operators)" in check(cli, text, status=1)


def test_outputs_that_differ_without_a_cause_fail_though_the_regions_agree(cli, monkeypatch):
    run = Session.run

    def shifted(session, feeds):
        shift = np.float32(0.1 if session.title == "the optimized model" else 0)
        return {
            name: array + shift if array.dtype.kind == "f" else array for name, array in run(session, feeds).items()
        }

    monkeypatch.setattr(Session, "run", shifted)
    assert "output 'o': largest difference 0.1;" in check(cli, warp_then("o = Tanh (y)"), status=1)
    assert "input 'y' of Floor 'o': largest difference 0.1;" in check(cli, warp_then("o = Floor (y)"), status=1)


# The image is constant up to rounding, so whatever compares its samples meets ties.
TIES = {
    "ArgMax": ("o = ArgMax <axis = 3> (y)", "int64[?, ?, ?, ?]"),
    "TopK": ("flat = Flatten (y)  best, o = TopK (flat, count)", "int64[1, 50]"),
    "Greater": ("m = Greater (y, level)  o = NonZero (m)", "int64[4, ?]"),
    "Floor": ("f = Floor (y)  o = Mul (f, level)", "float[?, ?, ?, ?]"),
    "Cast": ("o = Cast <to = 2> (y)", "uint8[?, ?, ?, ?]"),
    "Sign": ("d = Sub (y, level)  o = Sign (d)", "float[?, ?, ?, ?]"),
    "QuantizeLinear": ("o = QuantizeLinear (y, twice)", "uint8[?, ?, ?, ?]"),
}


@pytest.mark.parametrize("step", TIES)
def test_ties_behind_a_step_are_explained(cli, rng, step):
    np.savez(
        "in.npz",
        x=np.float32(rng.normal(7, 1e-6, (1, 3, 24, 32))),
        theta=np.float32([[[0.71, 0.13, 0], [-0.1, 0.77, 0]]]),
    )
    constants = "int64[1] count = {50}, float level = {7}, float twice = {14}"
    printed = check(cli, warp_then(*TIES[step], constants), "--inputs", "in.npz")
    assert f"accepted because {step} '" in printed
    assert f"of {step} '" in printed
    assert "equal" not in printed


def test_magnified_rounding_is_explained_unless_a_tolerance_forbids_it(cli):
    text = warp_then("big = Mul (y, k)  o = Sin (big)", constants="float k = {1e4}")
    assert "later nodes magnify rounding" in check(cli, text)
    assert "check failed" in check(cli, text, "--tolerance", "0.001", status=1)


@pytest.mark.parametrize("dtype", ["float", "int32"])
def test_nearest_ties_are_explained_but_excuse_nothing_else(cli, monkeypatch, rng, dtype):
    x = rng.integers(100, size=(1, 3, 24, 30))
    np.savez("in.npz", x=x, theta=np.float32([[[1, 0, 1 / 30], [0, 1, 0]]]))  # half a pixel
    warp = WARP.replace("GridSample", 'GridSample <mode = "nearest">')
    text = warp_then("o = Neg (y)", f"{dtype}[?, ?, ?, ?]", warp=warp, image=f"{dtype}[1, 3, 24, 30]")
    printed = assert_tells_apart(cli, monkeypatch, text, {"padding_mode": "border"}, "--inputs", "in.npz")
    assert "as at a tie" in printed
    assert "follows from the ties in the region 'y'" in printed


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_a_horizon_in_the_image_is_no_failure(cli, monkeypatch, rng, padding):
    model = parse(f"""g (float[1, 1, 128, 128] x, float[3, 3] m) => (float[1, 1, 129, 129] o)
        <int64[2] parts = {{2, 1}}> {{ p = MatMul (base, m)  xy, w = Split <axis = 3> (p, parts)  grid = Div (xy, w)
        o = GridSample <padding_mode = "{padding}"> (x, grid) }}""")
    base = np.stack([*np.meshgrid(*[np.linspace(-1, 1, 129)] * 2), np.ones((129, 129))], -1)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([base]), "base"))
    onnx.save(model, "in.onnx")
    matrix = np.float32([[0.3, 0.02, 0.01], [0.01, 0.3, 0], [0.3, 0.9, 0.3]]).T
    np.savez("in.npz", x=rng.random((1, 1, 128, 128), np.float32), m=matrix)
    words = ("optimize", "in.onnx", "-o", "out.onnx", "--check", "--inputs", "in.npz")
    assert "region 'o' (MatrixWarp)" in cli(*words)
    spoil(monkeypatch, {"padding_mode": "border" if padding != "border" else "reflection"})
    cli(*words, status=1)


def test_points_that_are_not_finite_are_explained(cli, rng):
    grid = rng.uniform(-1.5, 1.5, (1, 4, 4, 2))
    grid[0, 0, :3, 0] = np.nan, np.inf, 1e30
    np.savez("in.npz", x=rng.random((1, 2, 5, 6)), grid=grid)
    assert "check passed" in check(cli, SAMPLER, "--inputs", "in.npz")


def test_a_grid_computed_in_float16(cli, monkeypatch):
    text = """g (float16[1, 1, 256, 256] x, float16[1, 32, 32, 2] t) => (float16[1, 1, 32, 32] y)
        { grid = Sinh (t)  y = GridSample (x, grid) }"""
    assert "16-bit floats" not in assert_tells_apart(cli, monkeypatch, text, ALIGNED)


def test_noise_without_a_seed(cli, monkeypatch):
    text = warp_then("noise = RandomNormalLike (x)  o = Add (y, noise)")
    assert "RandomNormalLike 'noise' has no seed" in assert_tells_apart(cli, monkeypatch, text, ALIGNED)


STEP = WARP.replace("(x", "(a")
BRANCHES = f"""<then_branch = t () => ({IMAGE} kept) {{ kept = Neg (a) }},
    else_branch = e () => ({IMAGE} y) {{ {STEP} }}>"""
LOOP = "body = b (int64 i, bool on, {0} a) => (bool still, {0} {1}, int64 j) {{ still = Identity (on)  j = Identity (i)"
NESTED = {
    "If": f"a = Neg (x)  r = If (flag) {BRANCHES}",
    "Loop": f"r, all = Loop (three, , x) <{LOOP.format(IMAGE, 'y')} {STEP} }}>",
    "If in Loop": f"""r, all = Loop (three, , x) <{LOOP.format(IMAGE, "z")}
        late = Greater (i, zero)  z = If (late) {BRANCHES} }}>""",
    "Scan": f"""frames = Unsqueeze (x, first)  stack = Scan (frames)
        <num_scan_inputs = 1, scan_output_axes = [0], body = b ({IMAGE} a) => ({IMAGE} y) {{ {STEP} }}>
        r = Squeeze (stack, first)""",
    "SequenceMap": f"""both = SequenceConstruct (x, x)
        moved = SequenceMap (both) <body = b ({IMAGE} a) => ({IMAGE} y) {{ {STEP} }}>  r = SequenceAt (moved, zero)""",
    "functions": "one = local.Outer (x, theta)  r = local.Warp (one, theta)",
}
FUNCTIONS = f"""@function Warp (a, theta) => (out) {{ {STEP}  out = Neg (y) }}
    @function Outer (a, theta) => (out) {{ y = local.Warp (a, theta)  out = Tanh (y) }}"""


def nested(name):
    """The output is constant, so only the region can tell."""
    constants = "float k = {9}, int64 three = {3}, int64 zero = {0}, int64[1] first = {0}"
    text = warp_then("o = Max (r, k)", constants=constants, warp=NESTED[name], inputs=", bool flag")
    return text + FUNCTIONS * (name == "functions")


@pytest.mark.parametrize("name", NESTED)
def test_regions_in_control_flow_and_functions(cli, monkeypatch, name):
    assert_tells_apart(cli, monkeypatch, nested(name), ALIGNED)


def test_a_branch_that_never_ran_is_named(cli):
    np.savez("in.npz", x=np.ones((1, 3, 24, 32)), theta=np.ones((1, 2, 3)), flag=True)
    printed = check(cli, nested("If"), "--inputs", "in.npz")
    assert "proved little: the region 'y' (MatrixWarp) was not seen, because its branch or loop never ran" in printed


def test_values_are_read_in_batches(cli, monkeypatch):
    monkeypatch.setattr(taps, "_BATCH_ELEMENTS", 5000)
    run, held = Session.run, []

    def counted(session, feeds):
        arrays = run(session, feeds)
        held.append(sum(array.size for array in arrays.values()))
        return arrays

    monkeypatch.setattr(Session, "run", counted)
    chain = " ".join(f"y{index + 1} = GridSample (y{index}, grid)" for index in range(6))
    text = warp_then(f"y0 = Neg (y)  {chain}  o = Neg (y6)")
    assert assert_tells_apart(cli, monkeypatch, text, ALIGNED).count("\nregion ") == 7
    assert max(held) <= 5000


def test_portable_and_already_optimized_models(cli, monkeypatch):
    text = warp_then("o = ReduceMax <axes = [1]> (y)", warp="y = com.microsoft.GridSample (x, grid)")
    text = text.replace("float[1, 2, 3] theta", "float[1, 9, 9, 2] grid")
    assert "region 'y' (GridSample)" in check(cli, text, "--portable", opset=12)

    check(cli, warp_then("o = Neg (y)"), "--no-fuse", "--portable")
    assert "region 'y' (MatrixWarp)" in cli("optimize", "out.onnx", "-o", "again.onnx", "--check")
    spoil(monkeypatch, ALIGNED)
    cli("optimize", "out.onnx", "-o", "again.onnx", "--check", status=1)


def test_with_nothing_rewritten_nothing_is_run(cli, monkeypatch):
    cli("optimize", "in.onnx", "-o", "fast.onnx")
    monkeypatch.delattr(Session, "run_in_this_thread")
    for printed in (
        cli("optimize", "fast.onnx", "-o", "out.onnx", "--check"),
        check(cli, "g (string[2] x) => (string[2] y) { y = Identity (x) }"),
    ):
        assert "nothing was rewritten" in printed
        assert "wrote out.onnx" in printed
        assert not any(word in printed for word in ("equal", "time"))


def test_equal_is_said_only_of_equal_results(cli):
    assert "the results are equal" in check(cli, SAMPLER.replace("GridSample", 'GridSample <mode = "nearest">'))
    printed = check(cli, warp_then("o = Neg (y)"))
    assert "equal" not in printed
    assert "accepted because it is within the tolerance" in printed
    assert "check failed" in check(cli, warp_then("o = Neg (y)"), "--tolerance", "0", status=1)


def test_sampling_outside_the_image_proves_little(cli):
    text = SAMPLER.replace("{ [", "<float far = {50}> { away = Add (grid, far) [").replace("(x, grid)", "(x, away)")
    assert "read mostly outside" in check(cli, text)


def test_an_empty_region_proves_little(cli):
    assert "gave only empty" in check(cli, SAMPLER.replace("[n, 2,", "[n, 0,"))


@pytest.mark.parametrize("factor", ["0.01", "20"])
def test_generated_inputs_adapt_to_the_scale_of_the_points(cli, monkeypatch, factor):
    text = f"""g ({IMAGE} x, float[1, 9, 9, 2] f) => (float[1, 3, 9, 9] o) <float k = {{{factor}}}>
        {{ grid = Mul (f, k)  {REFLECTING} }}"""
    assert_tells_apart(cli, monkeypatch, text, {"padding_mode": "border"})


def test_an_original_that_does_not_load_is_compared_in_its_standard_form(cli):
    printed = check(cli, SAMPLER.replace("float[n, 4, 4, 2]", "double[n, 4, 4, 2]"), opset=17)
    for part in ("the original does not load", "standard form", "check passed"):
        assert part in printed
