"""The `ortops` command, as users call it."""

import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from command_support import MODELS, SAMPLER, check, cli_fixture  # noqa: F401
from rewrite_support import assert_equal_outputs, ours, parse, random_feeds, run_stock

import ortops


@pytest.mark.parametrize("name", ["spatial_transformer", "registration_step", "volume_upsampler"])
def test_the_examples_pass_the_check(cli, name):
    printed = cli("optimize", MODELS / f"{name}.onnx", "-o", "out.onnx", "--check", "--threads", "1")
    for part in ("region", "largest difference", "ms before", "check passed", ortops.build_info()["cpu_target"]):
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
        (lambda feeds: feeds.update(x=feeds["x"][:2]), "batch"),
        (lambda feeds: feeds.update(x=feeds["x"].astype(np.float64) * 1e300), "cannot hold the float64 values"),
        (lambda feeds: feeds.update(x=feeds["x"].astype(object)), "cannot be read"),
    ],
)
def test_bad_inputs_are_named(cli, change, message):
    feeds = random_feeds(parse(SAMPLER))
    change(feeds)
    np.savez("in.npz", **feeds)
    assert message in cli("optimize", "in.onnx", "--check", "--inputs", "in.npz", "-o", "out.onnx", status=2)
    cli("optimize", "in.onnx", "-o", "in.onnx")
    assert message in cli("run", "in.onnx", "--inputs", "in.npz", "-o", "out.npz", status=2)
    assert sorted(os.listdir()) == ["in.npz", "in.onnx"]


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


@pytest.mark.parametrize(("built", "message"), [(False, "no CUDA kernels"), (True, "pip install onnxruntime-gpu")])
def test_cuda_is_refused_plainly_where_it_would_not_be_used(cli, monkeypatch, built, message):
    monkeypatch.setattr(ortops._runtime, "build_info", lambda: {"cuda": built})
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    assert message in cli("run", "in.onnx", "-o", "out.npz", "--provider", "cuda", status=2)
    assert message in cli("optimize", "in.onnx", "-o", "out.onnx", "--check", "--provider", "cuda", status=2)


def test_the_default_domain_by_its_other_name(cli):
    model = onnx.load(MODELS / "registration_step.onnx")
    model.opset_import[0].domain = "ai.onnx"
    onnx.save(model, "in.onnx")
    assert "check passed" in cli("optimize", "in.onnx", "-o", "out.onnx", "--check")
    assert ours(onnx.load("out.onnx")) == ours(ortops.optimize(onnx.load(MODELS / "registration_step.onnx")))
