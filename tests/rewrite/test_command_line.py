"""The `ortops` command, as users call it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest
from rewrite_support import assert_equal_outputs, ours, parse, random_feeds, run_ours, run_stock

import ortops
from ortops._cli import commands, main

MODELS = Path(__file__).parents[2] / "models"
SAMPLER = """g (float[n, 2, h, 6] x, float[n, 4, 4, 2] grid) => (float[n, 2, 4, 4] y)
    { [sampler] y = GridSample (x, grid) }"""


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs the command in an empty folder. Returns what it printed, once the status is as expected."""
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(SAMPLER), "in.onnx")

    def run(*arguments, status=0):
        assert main([str(each) for each in arguments]) == status, capfd.readouterr()
        printed = capfd.readouterr()
        assert not list(tmp_path.rglob(".ortops-*"))
        if status == 2:
            assert printed.err.count("\n") == 1
            return printed.err
        return printed.out

    return run


def check(cli, text, *arguments, status=0, opset=20):
    onnx.save(parse(text, opset), "in.onnx")
    return cli("optimize", "in.onnx", "-o", "out.onnx", "--check", *arguments, status=status)


def tamper(monkeypatch, change):
    """Stands in for a wrong rewrite."""
    optimize = commands.optimize_in_place

    def faulty(model, **options):
        report = optimize(model, **options)
        change(next(node for node in model.graph if node.domain))
        return report

    monkeypatch.setattr(commands, "optimize_in_place", faulty)


@pytest.mark.parametrize("name", ["spatial_transformer", "registration_step", "volume_upsampler"])
def test_the_examples_pass_the_check(cli, name):
    printed = cli("optimize", MODELS / f"{name}.onnx", "-o", "out.onnx", "--check", "--threads", "1")
    for part in ("replaced", "largest difference", "ms before", "check passed", ortops.build_info()["cpu_target"]):
        assert part in printed
    assert "proved little" not in printed
    assert ours(onnx.load("out.onnx"))


def test_the_script_builds_the_committed_examples(tmp_path):
    subprocess.run([sys.executable, MODELS / "build_examples.py", tmp_path], check=True)
    built = list(tmp_path.iterdir())
    assert len(built) == 3
    for path in built:
        assert onnx.load(path) == onnx.load(MODELS / path.name)


def test_info_as_a_module(tmp_path):
    result = subprocess.run([sys.executable, "-m", "ortops", "info"], capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0
    assert f"cpu_target: {ortops.build_info()['cpu_target']}\n" in result.stdout


def test_no_fuse_portable_and_restore(cli):
    source = MODELS / "spatial_transformer.onnx"
    assert "fused" in cli("optimize", source, "-o", "fused.onnx", "--portable")
    assert "fused" not in cli("optimize", source, "-o", "plain.onnx", "--no-fuse")
    assert ours(onnx.load("plain.onnx")) == ["AffineGrid", "GridSample"]
    assert "standard operators" in cli("restore", "fused.onnx", "-o", "back.onnx")
    assert ours(onnx.load("back.onnx")) == []
    feeds = random_feeds(onnx.load(source))
    for name in ("fused.onnx", "back.onnx"):
        assert_equal_outputs(run_stock(name, feeds), run_stock(source, feeds))


def test_a_wrong_rewrite_fails_the_check_and_writes_nothing(cli, monkeypatch):
    tamper(monkeypatch, lambda node: node.attributes.pop("align_corners"))
    text = SAMPLER.replace("GridSample", "GridSample <align_corners = 1>")
    Path("out.onnx").write_text("earlier")
    assert "check failed" in check(cli, text, status=1)
    assert Path("out.onnx").read_text() == "earlier"
    assert "check passed" in check(cli, text, "--tolerance", "10")


# Each point is a few float32 steps beyond a tie in x. The last one is nowhere near a tie.
NEAR_TIES = {
    "x": np.arange(8, dtype=np.float32).reshape(1, 1, 1, 8),
    "grid": np.float32([[[[0.5 + 3e-7, 0], [0.1, 0], [0.35, 0], [0.9, 0]]]]),
}
NEAREST = """g (float[1, 1, 1, 8] x, float[1, 1, 4, 2] grid) => (float[1, 1, 1, 4] y) <float shift = {0}>
    { moved = Add (grid, shift) y = GridSample <mode = "nearest"> (x, moved) }"""


@pytest.mark.parametrize(("shift", "status"), [(-6e-7, 0), (-0.2, 1)])
def test_nearest_ties_are_counted_apart_but_excuse_nothing_else(cli, monkeypatch, shift, status):
    def move_grid(node):
        value = node.graph.initializers["shift"]
        value.const_value = type(value.const_value)(onnx.numpy_helper.from_array(np.array(shift, np.float32)))

    tamper(monkeypatch, move_grid)
    np.savez("in.npz", **NEAR_TIES)
    printed = check(cli, NEAREST, "--inputs", "in.npz", "--no-fuse", status=status)
    assert "1 of 4 elements differ at nearest ties" in printed


def test_sampling_outside_the_image_proves_little(cli):
    text = SAMPLER.replace("{ [", "<float far = {50}> { away = Add (grid, far) [").replace("(x, grid)", "(x, away)")
    assert "proved little: 1 of 1 samplers read mostly outside" in check(cli, text)


def test_generated_inputs_adapt_to_positions_in_fractions(cli):
    text = """g (float[1, 1, 8, 8] x, float[1, 8, 8, 2] f) => (float[1, 1, 8, 8] y) <float one = {1}>
        { twice = Add (f, f) grid = Sub (twice, one) y = GridSample (x, grid) }"""
    assert "100% of the sampled points lie inside" in check(cli, text)


def test_an_original_that_does_not_load_is_compared_in_its_standard_form(cli):
    printed = check(cli, SAMPLER.replace("float[n, 4, 4, 2]", "double[n, 4, 4, 2]"), opset=17)
    for part in ("the original does not load", "standard form", "check passed"):
        assert part in printed


def test_bfloat16_inputs_and_outputs(cli):
    assert "check passed" in check(cli, SAMPLER.replace("float", "bfloat16"))
    np.savez("in.npz", x=np.full((1, 2, 3, 6), 1.5), grid=np.zeros((1, 4, 4, 2)))
    cli("run", "out.onnx", "--inputs", "in.npz", "-o", "out.npz")
    with np.load("out.npz") as outputs:
        assert_equal_outputs([outputs["y"]], [np.full((1, 2, 4, 4), 1.5, np.float32)])


def test_shapes_by_input_and_by_axis(cli):
    assert "x [2, 2, 9, 6], grid [2, 4, 4, 2]" in check(cli, SAMPLER, "--shape", "x=2,2,9,6")
    assert "x [5, 2, 7, 6], grid [5, 4, 4, 2]" in check(cli, SAMPLER, "--shape", "n=5", "--shape", "h=7")
    assert "neither an input (x, grid)" in check(cli, SAMPLER, "--shape", "image=1,2", status=2)
    assert "--shape gives [1, 3, 9, 6]" in check(cli, SAMPLER, "--shape", "x=1,3,9,6", status=2)


def test_run_converts_other_float_types(cli):
    feeds = random_feeds(parse(SAMPLER))
    np.savez("in.npz", **{name: array.astype(np.float64) for name, array in feeds.items()})
    cli("optimize", "in.onnx", "-o", "out.onnx")
    assert "from float64 to float32" in cli("run", "out.onnx", "--inputs", "in.npz", "-o", "out.npz")
    with np.load("out.npz") as outputs:
        assert_equal_outputs([outputs["y"]], run_stock("in.onnx", feeds))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda feeds: feeds.update(image=feeds.pop("x")), "'image' that is no input and lacks the input 'x'"),
        (lambda feeds: feeds.update(x=feeds["x"][0]), "gives [2, 3, 6]"),
        (lambda feeds: feeds.update(x=feeds["x"][:1]), "batch"),
        (lambda feeds: feeds.update(x=feeds["x"].astype(np.float64) * 1e300), "cannot hold the float64 values"),
        (lambda feeds: feeds.update(x=feeds["x"].astype(object)), "cannot be read"),
    ],
)
def test_bad_inputs_are_named(cli, change, message):
    feeds = random_feeds(parse(SAMPLER))
    change(feeds)
    np.savez("in.npz", **feeds)
    cli("optimize", "in.onnx", "-o", "in.onnx")
    assert message in cli("run", "in.onnx", "--inputs", "in.npz", "-o", "out.npz", status=2)
    assert message in cli("optimize", "in.onnx", "--check", "--inputs", "in.npz", "-o", "out.onnx", status=2)
    assert sorted(os.listdir()) == ["in.npz", "in.onnx"]


@pytest.mark.parametrize("command", ["optimize", "restore", "run"])
def test_files_that_are_no_model(cli, command):
    assert "absent.onnx: No such file" in cli(command, "absent.onnx", "-o", "out", status=2)
    whole = (MODELS / "spatial_transformer.onnx").read_bytes()
    for content in (b"", b"plain text\n", whole[:2], whole[: len(whole) // 2], whole[:-6]):
        Path("bad.onnx").write_bytes(content)
        assert "bad.onnx is not an ONNX model, or is truncated" in cli(command, "bad.onnx", "-o", "out", status=2)
    assert not Path("out").exists()


def test_models_that_parse_but_are_damaged(cli):
    model = parse(
        SAMPLER.replace("GridSample (x, grid)", "GridSample (x, moved)").replace("{ [", "{ moved = unknown.Op (grid) [")
    )
    del model.opset_import[1]
    onnx.save(model, "in.onnx")
    assert "the model is not valid" in cli("optimize", "in.onnx", "-o", "out.onnx", status=2)
    model = onnx.load(MODELS / "registration_step.onnx")
    model.graph.initializer[0].data_type = onnx.TensorProto.FLOAT
    onnx.save(model, "in.onnx")
    assert "damaged" in cli("optimize", "in.onnx", "-o", "out.onnx", status=2)


def test_outputs_that_cannot_be_written(cli):
    assert "does not exist" in cli("optimize", "in.onnx", "-o", "absent/out.onnx", status=2)
    assert "not a regular file" in cli("optimize", "in.onnx", "-o", ".", status=2)
    np.savez("in.npz", **random_feeds(parse(SAMPLER)))
    assert "overwrite the model" in cli("run", "in.onnx", "--inputs", "in.npz", "-o", "in.onnx", status=2)
    assert "not an .npz file" in cli("run", "in.onnx", "--inputs", "in.onnx", "-o", "out.npz", status=2)


def save_with_external_weights(path):
    model = parse(
        SAMPLER.replace("y = GridSample (x, grid)", "s = GridSample (x, grid) m = ReduceMax (w) y = Mul (s, m)")
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(1000, dtype=np.float32) / 500, "w"))
    feeds = random_feeds(model)
    expected = run_stock(model, feeds)
    onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.data", size_threshold=0)
    return feeds, expected


def test_external_weights_follow_to_a_path_with_spaces_and_accents(cli):
    source, target = Path("mes modèles/entrée 1.onnx"), Path("résultat final/sortie é.onnx")
    for path in (source, target):
        path.parent.mkdir()
    feeds, expected = save_with_external_weights(source)
    cli("optimize", source, "-o", target, "--check")
    source.parent.rename("gone")
    assert sorted(os.listdir(target.parent)) == [target.name, f"{target.name}.data"]
    assert_equal_outputs(run_ours(target, feeds), expected)


def test_output_over_input_never_touches_the_weights_in_use(cli):
    feeds, expected = save_with_external_weights(Path("in.onnx"))
    weights = Path("in.onnx.data").read_bytes()
    assert "holds the weights" in cli("optimize", "in.onnx", "-o", "in.onnx.data", status=2)
    cli("optimize", "in.onnx", "-o", "in.onnx", "--check")
    assert ours(onnx.load("in.onnx")) == ["GridSample"]
    assert_equal_outputs(run_ours("in.onnx", feeds), expected)
    assert Path("in.onnx.data").read_bytes() == weights


def test_missing_and_truncated_weights(cli):
    save_with_external_weights(Path("in.onnx"))
    os.truncate("in.onnx.data", 100)
    assert "in.onnx.data, which is truncated" in cli("optimize", "in.onnx", "-o", "out.onnx", status=2)
    os.remove("in.onnx.data")
    assert "in.onnx.data, which is missing" in cli("optimize", "in.onnx", "-o", "out.onnx", status=2)


def test_weights_over_two_gigabytes(cli):
    length = 2**29 + 16
    model = parse(
        SAMPLER.replace("{ [", "<int64 last = {-1}> { m = Gather (w, last) [").replace(
            "y = GridSample (x, grid)", "s = GridSample (x, grid) y = Add (s, m)"
        )
    )
    weights = model.graph.initializer.add(name="w", data_type=1, dims=[length], data_location=onnx.TensorProto.EXTERNAL)
    weights.external_data.add(key="location", value="weights")
    onnx.save(model, "in.onnx")
    with open("weights", "wb") as file:
        file.seek(4 * (length - 1))
        file.write(np.float32(7).tobytes())
    try:
        cli("optimize", "in.onnx", "-o", "out.onnx")
        feeds = random_feeds(model)
        assert_equal_outputs(run_ours("out.onnx", feeds), [run_stock(parse(SAMPLER), feeds)[0] + 7])
    finally:
        Path("out.onnx.data").unlink(missing_ok=True)


@pytest.mark.parametrize(("built", "message"), [(False, "no CUDA kernels"), (True, "pip install onnxruntime-gpu")])
def test_cuda_is_refused_plainly_where_it_would_not_be_used(cli, monkeypatch, built, message):
    monkeypatch.setattr(ortops._runtime, "build_info", lambda: {"cuda": built})
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    assert message in cli("run", "in.onnx", "-o", "out.npz", "--provider", "cuda", status=2)
    assert message in cli("optimize", "in.onnx", "-o", "out.onnx", "--check", "--provider", "cuda", status=2)


LABELS = """g (float[1, 8, 256, 256] x, float[1, 2, 3] theta)
    => (int64[1, 1, 256, 256] labels, bool[1, 8, 256, 256] mask)
    <int64[4] size = {1, 8, 256, 256}, float half = {0.5}>
    { grid = AffineGrid (theta, size)  y = GridSample (x, grid)
      labels = ArgMax <axis = 1> (y)  mask = Greater (y, half) }"""


def test_labels_and_masks_are_compared_by_how_many_differ(cli, monkeypatch):
    assert "of 65536 labels differ, allowed 65" in check(cli, LABELS)
    tamper(monkeypatch, lambda node: node.attributes.add(ir.AttrInt64("align_corners", 1)))
    assert "check failed" in check(cli, LABELS, status=1)


def test_a_failed_check_names_harmless_causes(cli, monkeypatch):
    tamper(monkeypatch, lambda node: node.attributes.add(ir.AttrInt64("align_corners", 1)))
    text = """g (float16[1, 1, 8, 8] x, float16[1, 8, 8, 2] t) => (float16[1, 1, 8, 8] y, float16[1, 1, 8, 8] noise)
        { grid = Tanh (t)  y = GridSample (x, grid)  noise = RandomNormalLike (x) }"""
    printed = check(cli, text, status=1)
    assert "computes a float16 grid" in printed
    assert "RandomNormalLike 'noise' has no seed" in printed


def test_the_default_domain_by_its_other_name(cli):
    model = onnx.load(MODELS / "registration_step.onnx")
    model.opset_import[0].domain = "ai.onnx"
    onnx.save(model, "in.onnx")
    assert "check passed" in cli("optimize", "in.onnx", "-o", "out.onnx", "--check")
    assert ours(onnx.load("out.onnx")) == ours(ortops.optimize(onnx.load(MODELS / "registration_step.onnx")))


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_linked_weights_get_a_remedy(cli, tmp_path, link):
    model = onnx.load(MODELS / "spatial_transformer.onnx")
    onnx.save(model, "in.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    os.mkdir("cache")
    os.rename("in.onnx", "cache/in.onnx")
    link(tmp_path / "weights", "cache/weights")
    assert "cp -L" in cli("optimize", "cache/in.onnx", "-o", "out.onnx", status=2)
