"""What the `ortops` command reads, writes and leaves alone."""

import _thread
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from command_support import MODELS, SAMPLER, cli_fixture  # noqa: F401
from rewrite_support import assert_equal_outputs, ours, parse, random_feeds, run_ours, run_stock

from ortops._cli.signals import interruptibly

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0123' * 16}\nsize 4000\n"
WRITERS = [["optimize", "--check", "--inputs", "in.npz"], ["restore"], ["run", "--inputs", "in.npz"]]
symlinks = pytest.mark.posix  # Windows asks for a privilege, and Wine makes none


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def save_with_external_weights(path, scale=500):
    model = parse(
        SAMPLER.replace("y = GridSample (x, grid)", "s = GridSample (x, grid) m = ReduceMax (w) y = Mul (s, m)")
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(1000, dtype=np.float32) / scale, "w"))
    feeds = random_feeds(model)
    expected = run_stock(model, feeds)
    onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.data", size_threshold=0)
    np.savez("in.npz", **feeds)
    return feeds, expected


@pytest.mark.parametrize("command", ["optimize", "restore", "run"])
def test_files_that_are_no_model(cli, command):
    assert "absent.onnx: No such file" in cli(command, "absent.onnx", "-o", "out", status=2)
    whole = (MODELS / "spatial_transformer.onnx").read_bytes()
    for content in (b"", b"plain text\n", whole[:2], whole[: len(whole) // 2], whole[:-6]):
        Path("bad.onnx").write_bytes(content)
        assert "bad.onnx is not an ONNX model, or is truncated" in cli(command, "bad.onnx", "-o", "out", status=2)
    assert not Path("out").exists()


def test_outputs_that_cannot_be_written(cli):
    assert "does not exist" in cli("optimize", "in.onnx", "-o", "absent/out.onnx", status=2)
    assert "not a regular file" in cli("optimize", "in.onnx", "-o", ".", status=2)
    np.savez("in.npz", **random_feeds(parse(SAMPLER)))
    assert "overwrite the model" in cli("run", "in.onnx", "--inputs", "in.npz", "-o", "in.onnx", status=2)
    assert "not an .npz file" in cli("run", "in.onnx", "--inputs", "in.onnx", "-o", "out.npz", status=2)


def test_external_weights_follow_to_a_path_with_spaces_and_accents(cli):
    source, target = Path("mes modèles/entrée 1.onnx"), Path("résultat final/sortie é.onnx")
    for path in (source, target):
        path.parent.mkdir()
    feeds, expected = save_with_external_weights(source)
    cli("optimize", source, "-o", target, "--check")
    source.parent.rename("gone")
    assert sorted(os.listdir(target.parent)) == [target.name, f"{target.name}.data"]
    assert_equal_outputs(run_ours(target, feeds), expected)


def test_missing_and_truncated_weights(cli):
    save_with_external_weights(Path("in.onnx"))
    os.truncate("in.onnx.data", 100)
    assert "in.onnx.data, which is truncated" in cli("optimize", "in.onnx", "-o", "out.onnx", status=2)
    os.remove("in.onnx.data")
    assert "in.onnx.data, which is missing" in cli("optimize", "in.onnx", "-o", "out.onnx", status=2)


@pytest.mark.heavy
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


@pytest.mark.parametrize("link", [None, pytest.param(os.symlink, marks=symlinks), os.link])
@pytest.mark.parametrize("command", WRITERS, ids=lambda words: words[0])
def test_no_output_replaces_an_input(cli, command, link):
    save_with_external_weights(Path("in.onnx"))
    inputs = {"restore": [], "optimize": ["in.npz"], "run": ["in.npz", "in.onnx"]}[command[0]]
    for name in ("in.onnx.data", *inputs):
        output = f"link-to-{name}" if link else name
        if link:
            link(name, output)
        before = contents()
        assert output in cli(*command, "in.onnx", "-o", output, status=2)
        assert contents() == before


@symlinks
def test_the_weights_beside_the_output_replace_no_input(cli):
    feeds, expected = save_with_external_weights(Path("in.onnx"))
    os.rename("in.npz", "out.onnx.data")
    os.symlink("in.onnx.data", "out.onnx.1.data")
    os.link("in.onnx", "out.onnx.2.data")
    before = contents()
    assert "out.onnx.3.data" in cli("optimize", "in.onnx", "-o", "out.onnx", "--check", "--inputs", "out.onnx.data")
    assert contents().items() >= before.items()
    assert_equal_outputs(run_ours("out.onnx", feeds), expected)


def test_rewriting_in_place_keeps_the_one_file_of_weights(cli):
    feeds, expected = save_with_external_weights(Path("in.onnx"))
    weights = Path("in.onnx.data").read_bytes()
    for command in (["optimize", "--check"], ["restore"], ["optimize"], ["optimize", "--portable"]):
        cli(*command, "in.onnx", "-o", "in.onnx")
        assert sorted(os.listdir()) == ["in.npz", "in.onnx", "in.onnx.data"]
        assert_equal_outputs(run_ours("in.onnx", feeds), expected)
    assert ours(onnx.load("in.onnx")) == ["GridSample"]
    assert Path("in.onnx.data").read_bytes() == weights


def test_only_our_own_copy_for_the_replaced_output_is_replaced(cli):
    save_with_external_weights(Path("out.onnx"))
    theirs = Path("out.onnx.data").read_bytes()
    for scale in (300, 400):
        Path("in.onnx.data").unlink(missing_ok=True)
        feeds, expected = save_with_external_weights(Path("in.onnx"), scale)
        assert "its weights, out.onnx.1.data" in cli("optimize", "in.onnx", "-o", "out.onnx")
        assert_equal_outputs(run_ours("out.onnx", feeds), expected)
    assert Path("out.onnx.data").read_bytes() == theirs
    assert ours(onnx.load("out.onnx")) == ["GridSample"]

    os.rename("out.onnx", "kept.onnx")
    assert "its weights, out.onnx.2.data" in cli("optimize", "in.onnx", "-o", "out.onnx")


@symlinks
@pytest.mark.parametrize("command", WRITERS, ids=lambda words: words[0])
def test_ort_format_is_neither_written_nor_read(cli, command):
    np.savez("in.npz", **random_feeds(parse(SAMPLER)))
    os.symlink("target.ort", "link.onnx")
    for name in ("out.ort", "OUT.ORT", "link.onnx"):
        assert "ORT format" in cli(*command, "in.onnx", "-o", name, status=2)

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = "converted.ort", 3
    onnxruntime.InferenceSession("in.onnx", options, providers=["CPUExecutionProvider"])
    os.rename("converted.ort", "converted.onnx")
    assert "converted.onnx is in ORT format" in cli(*command, "converted.onnx", "-o", "out", status=2)
    os.rename("in.onnx", "misnamed.ort")
    cli(*command, "misnamed.ort", "-o", "out")


@pytest.mark.parametrize("name", ["in.onnx", "in.onnx.data", "in.npz"])
def test_a_git_lfs_pointer_is_named(cli, name):
    save_with_external_weights(Path("in.onnx"))
    Path(name).write_text(LFS_POINTER)
    for command in (each for each in WRITERS if name != "in.npz" or name in each):
        printed = cli(*command, "in.onnx", "-o", "out", status=2)
        assert name in printed
        assert "Git LFS pointer" in printed


def lay_out(model_link, weights_link):
    """Puts the model and its weights in blobs/, and makes them appear in snapshot/ by these functions."""
    for folder in ("blobs", "snapshot"):
        os.mkdir(folder)
    feeds, expected = save_with_external_weights(Path("snapshot/m.onnx"))
    for name, blob, link in (("m.onnx", "1a", model_link), ("m.onnx.data", "2b", weights_link)):
        os.rename(f"snapshot/{name}", f"blobs/{blob}")
        link(Path("blobs", blob).resolve(), f"snapshot/{name}")
    return feeds, expected


@pytest.mark.parametrize(
    "links",
    [(os.link, os.link), *(pytest.param((os.symlink, each), marks=symlinks) for each in (os.symlink, os.rename))],
)
def test_linked_weights_are_read_where_onnx_runtime_reads_them(cli, links):
    feeds, expected = lay_out(*links)
    assert_equal_outputs(run_stock("snapshot/m.onnx", feeds), expected)
    blobs = contents("blobs")
    cli("run", "snapshot/m.onnx", "--inputs", "in.npz", "-o", "out.npz")
    for output in ("out.onnx", "snapshot/m.onnx", "snapshot/m.onnx"):
        cli("optimize", "snapshot/m.onnx", "-o", output, "--check")
        assert_equal_outputs(run_ours(output, feeds), expected)
    assert contents("blobs") == blobs
    assert len(os.listdir("snapshot")) == 2 + (links[1] is os.symlink)


@symlinks
def test_weights_outside_the_folder_are_refused_as_onnx_runtime_does(cli):
    feeds, _ = lay_out(os.rename, os.symlink)
    assert "cp -L" in cli("optimize", "snapshot/m.onnx", "-o", "out.onnx", status=2)
    with pytest.raises(Exception, match="escapes"):
        run_stock("snapshot/m.onnx", feeds)

    model = onnx.load("snapshot/m.onnx", load_external_data=False)
    for location, reason in (("../blobs/2b", "leads out"), (os.path.abspath("blobs/2b"), "absolute path")):
        model.graph.initializer[0].external_data[0].value = location
        Path("snapshot/m.onnx").write_bytes(model.SerializeToString())
        assert reason in cli("restore", "snapshot/m.onnx", "-o", "out.onnx", status=2)


@symlinks
def test_an_output_that_is_a_link(cli):
    os.mkdir("elsewhere")
    os.symlink("elsewhere/target.onnx", "out.onnx")
    cli("optimize", "in.onnx", "-o", "out.onnx")
    assert ours(onnx.load("elsewhere/target.onnx")) == ["GridSample"]
    feeds, expected = save_with_external_weights(Path("in.onnx"))
    cli("optimize", "in.onnx", "-o", "out.onnx")
    assert_equal_outputs(run_ours("out.onnx", feeds), expected)


def test_external_constants_and_sparse_initializers_follow_the_model(cli):
    body = "c = Constant <value = float[1] {0}> () s = GridSample (x, grid) t = Add (s, c) y = Add (t, sparse)"
    model = parse(SAMPLER.replace("[sampler] y = GridSample (x, grid)", body))
    sparse = model.graph.sparse_initializer.add(dims=[4], indices=onnx.numpy_helper.from_array(np.array([2])))
    for offset, (name, tensor) in enumerate([("c", model.graph.node[0].attribute[0].t), ("sparse", sparse.values)]):
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.zeros(1, np.float32), name))
        onnx.external_data_helper.set_external_data(tensor, "numbers", 4 * offset, 4)
        tensor.ClearField("raw_data")
    np.float32([3, 5]).tofile("numbers")
    Path("in.onnx").write_bytes(model.SerializeToString())
    assert "holds the weights" in cli("optimize", "in.onnx", "-o", "numbers", status=2)
    cli("optimize", "in.onnx", "-o", "out.onnx")
    os.remove("numbers")
    feeds = random_feeds(model)
    assert_equal_outputs(run_ours("out.onnx", feeds), [run_stock(parse(SAMPLER), feeds)[0] + np.float32([3, 3, 8, 3])])


ENDLESS = """g (float[1, 1, 4, 4] x, float[1, 4, 4, 2] grid) => (float[1, 1, 4, 4] y) <int64 trips = {1000000000000}> {
    s = GridSample (x, grid)
    y = Loop (trips, , s) <body = b (int64 i, bool on, float[1, 1, 4, 4] v) => (bool still, float[1, 1, 4, 4] w) {
        still = Identity (on)  w = Neg (v) }> }"""


@pytest.fixture
def default_signals():
    """A test run in the background or under `nohup` ignores these, and so would the command."""
    defaults = {"SIGINT": signal.default_int_handler, "SIGHUP": signal.SIG_DFL}
    before = {each: signal.signal(each, defaults[each.name]) for each in signal.Signals if each.name in defaults}
    yield
    for each, handler in before.items():
        signal.signal(each, handler)


@pytest.mark.usefixtures("default_signals")
@pytest.mark.posix
@pytest.mark.parametrize(
    ("command", "sent", "ignored"),
    [(WRITERS[0], "SIGTERM", None), (WRITERS[2], "SIGHUP", None), (WRITERS[2], "SIGTERM", "SIGHUP")],
)
def test_a_signal_ends_a_run_at_once_and_leaves_nothing(cli, command, sent, ignored):
    onnx.save(parse(ENDLESS), "in.onnx")
    np.savez("in.npz", **random_feeds(parse(ENDLESS)))
    Path("out").write_text("earlier")
    before = contents()
    words = [*["nohup"] * bool(ignored), sys.executable, "-m", "ortops", *command, "in.onnx", "-o", "out"]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as child:
        try:
            while child.poll() is None and not list(Path().glob(".ortops-*")):
                time.sleep(0.01)
            for name in filter(None, (ignored, sent)):
                time.sleep(0.5)  # to get into the loop
                child.send_signal(signal.Signals[name])
            assert child.wait(60) == -signal.Signals[sent]
        finally:
            child.kill()
    assert sorted(map(Path, os.listdir())) == sorted(before)
    assert contents() == before


@pytest.mark.usefixtures("default_signals")
def test_an_interrupt_does_not_part_the_model_from_its_weights(cli, monkeypatch):
    feeds, expected = save_with_external_weights(Path("in.onnx"))
    replace = os.replace

    def interrupted(source, target):
        replace(source, target)
        if Path(target).resolve().parent == Path.cwd():
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(os, "replace", interrupted)
    cli("optimize", "in.onnx", "-o", "out.onnx", status=130)
    assert_equal_outputs(run_ours("out.onnx", feeds), expected)


def test_a_refused_model_gets_its_earlier_weights_back(cli, monkeypatch):
    save_with_external_weights(Path("in.onnx"))
    cli("optimize", "in.onnx", "-o", "out.onnx")
    os.remove("in.onnx.data")
    save_with_external_weights(Path("in.onnx"), scale=7)
    before, replace = contents(), os.replace

    def refusing(source, target):
        if Path(target).name == "out.onnx":
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", refusing)
    assert "cannot write out.onnx: Access is denied" in cli("optimize", "in.onnx", "-o", "out.onnx", status=2)
    assert contents() == before


@pytest.mark.windows
@pytest.mark.parametrize("name", ["out.onnx", "out.onnx.data"])
def test_an_output_that_is_open_stays_as_it_was(cli, name):
    save_with_external_weights(Path("in.onnx"))
    cli("optimize", "in.onnx", "-o", "out.onnx")
    os.remove("in.onnx.data")
    save_with_external_weights(Path("in.onnx"), scale=7)
    before = contents()
    with open(name, "rb"):
        assert "cannot write out.onnx" in cli("optimize", "in.onnx", "-o", "out.onnx", status=2)
    assert contents() == before


def test_a_name_that_the_code_page_lacks_is_escaped(cli):
    command = [sys.executable, "-m", "ortops", "optimize", "in.onnx", "-o", "模型 é.onnx"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, encoding="cp1252")
    assert r"wrote \u6a21\u578b é.onnx" in printed
    assert ours(onnx.load("模型 é.onnx")) == ["GridSample"]


@pytest.mark.usefixtures("default_signals")
def test_an_interrupt_that_wakes_no_thread_is_noticed():
    """That is how Ctrl-C arrives on Windows."""
    released, finished = threading.Event(), threading.Event()

    def work():
        time.sleep(0.2)  # for the main thread to start waiting
        _thread.interrupt_main()
        released.wait(120)
        finished.set()

    with pytest.raises(KeyboardInterrupt):
        interruptibly(work)
    assert not finished.is_set()
    released.set()
