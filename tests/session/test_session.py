"""`ortops.InferenceSession`."""

import gc
import json
import logging
import os
import tempfile
import threading

import numpy as np
import onnx
import onnxruntime
import onnxruntime_extensions
import pytest
from op_runner import CPU, run_python
from rewrite_support import assert_equal_outputs, parse, random_feeds, run_stock

import ortops
from ortops import _runtime
from ortops._session import loading

WARP = """g (float[n, 2, h, 6] x, float[n, 2, 3] theta) => (float[n, 2, h, 6] y) {
    size = Shape (x)  grid = AffineGrid (theta, size)  sampled = GridSample (x, grid)
    gain = ReduceMean <keepdims = 0> (w)  y = Mul (sampled, gain) }"""
CUDA = "CUDAExecutionProvider"


def warp(weight=2):
    model = parse(WARP)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(2000, weight, np.float32), "w"))
    return model


def saved(model, folder, external=True):
    folder.mkdir()
    onnx.save(model, folder / "model.onnx", save_as_external_data=external, location="model.data")
    return folder / "model.onnx"


def assert_computes(session, weight=2):
    feeds = random_feeds(warp())
    assert_equal_outputs(session.run(None, feeds), run_stock(warp(weight), feeds))


@pytest.fixture
def options(tmp_path):
    made = onnxruntime.SessionOptions()
    made.intra_op_num_threads = 1
    made.optimized_model_filepath = str(tmp_path / "loaded.onnx")
    made.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    return made


def runs_ours(options):
    nodes = onnx.load(options.optimized_model_filepath, load_external_data=False).graph.node
    return [node.op_type for node in nodes if node.domain == ortops.builders.DOMAIN] == ["MatrixWarp"]


@pytest.fixture(autouse=True)
def nothing_is_left_behind(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    yield
    assert not list((tmp_path / "temporary").iterdir())


@pytest.mark.parametrize("form", ["proto", "bytes", "str", "path", "external"])
@pytest.mark.parametrize("state", ["standard", "optimized", "portable"])
def test_every_form_of_a_model_runs_on_our_kernels(form, state, options, tmp_path):
    model = warp() if state == "standard" else ortops.optimize(warp(), portable=state == "portable")
    content = model.SerializeToString()
    path = saved(onnx.load_from_string(content), tmp_path / "model", external=form == "external")
    listing = {each: each.read_bytes() for each in path.parent.iterdir()}
    session = ortops.InferenceSession({"proto": model, "bytes": content, "str": str(path)}.get(form, path), options)
    assert isinstance(session, onnxruntime.InferenceSession)
    assert runs_ours(options)
    assert len(session.report.having("fused")) == (state == "standard")
    assert_computes(session)
    session.set_providers([CPU])
    assert_computes(session)
    assert model.SerializeToString() == content
    assert {each: each.read_bytes() for each in path.parent.iterdir()} == listing


def test_a_model_that_fits_no_protobuf_goes_through_a_file(monkeypatch, options, tmp_path):
    monkeypatch.setattr(ortops._session, "LARGEST_PROTOBUF_BYTES", 2000)
    for model in (warp(), ortops.optimize(warp())):
        session = ortops.InferenceSession(model, options)
        assert list((tmp_path / "temporary").rglob("*.onnx")) and runs_ours(options)
        assert_computes(session)
        del session
        gc.collect()


@pytest.mark.parametrize("has_room", [False, True])
def test_large_weights_go_through_a_file_where_there_is_room(has_room, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "_MOST_BYTES_IN_MEMORY", 2000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / ("temporary" if has_room else "absent")))
    session = ortops.InferenceSession(saved(warp(), tmp_path / "model", external=False))
    assert session.report.having("fused")
    assert_computes(session)


@pytest.mark.skipif(not _runtime.is_at_least((1, 21)), reason="older runtimes take no folder of weights")
def test_external_weights_are_read_where_they_lie(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    session = ortops.InferenceSession(saved(warp(), tmp_path / "model"))
    assert session.report.having("fused")
    assert_computes(session)
    assert_computes(onnxruntime.InferenceSession(saved(warp(3), tmp_path / "other"), session.get_session_options()), 3)


@pytest.mark.parametrize("location", ["model.data", "../model/parts/model.data"])
def test_where_the_options_cannot_be_copied_the_weights_are(location, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "_BUILT_IN_DOMAINS", set())
    path = with_weights_at(location, tmp_path)
    session = ortops.InferenceSession(path)
    assert session.report.having("fused")
    assert_computes(session)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    session = ortops.InferenceSession(path)
    assert "absent" in session.report.note and not session.report.entries
    assert_computes(session)


@pytest.mark.posix
def test_a_model_from_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[warp().SerializeToString()]).start()
    assert_computes(ortops.InferenceSession(pipe))


@pytest.mark.posix  # Windows asks for a privilege to link, and Wine makes no links
def test_weights_behind_links_as_in_a_download_cache(tmp_path):
    blob = saved(warp(), tmp_path / "blobs")
    (blob.parent / "model.data").rename(blob.parent / "hash")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/model.onnx").symlink_to(blob)
    (tmp_path / "snapshot/model.data").symlink_to(blob.parent / "hash")
    session = ortops.InferenceSession(tmp_path / "snapshot/model.onnx")
    assert session.report.having("fused")
    assert_computes(session)


def with_weights_at(location, tmp_path):
    path = saved(warp(), tmp_path / "model")
    (path.parent / "parts").mkdir()
    (path.parent / "model.data").rename(path.parent / location)
    model = onnx.load(path, load_external_data=False)
    next(entry for entry in model.graph.initializer[0].external_data if entry.key == "location").value = location
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("location", ["parts/model.data", "../model/parts/model.data"])
def test_weights_in_another_folder(location, tmp_path):
    session = ortops.InferenceSession(with_weights_at(location, tmp_path))
    assert session.report.having("fused")
    assert_computes(session)


def test_a_model_that_the_options_save_finds_the_original_weights(options, tmp_path):
    path = saved(warp(), tmp_path / "model")
    options.optimized_model_filepath = str(path.with_name("saved.onnx"))
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # keeps `w`
    ortops.InferenceSession(path, options)
    assert runs_ours(options)
    assert_computes(ortops.InferenceSession(options.optimized_model_filepath))


@pytest.mark.parametrize("name", ["saved.onnx", "saved.ort"])
@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_ALL"])
def test_a_model_that_the_options_save_runs_in_stock(name, level, options, tmp_path):
    options.optimized_model_filepath = str(tmp_path / name)
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    assert ortops.InferenceSession(warp(), options).report.has_changes == (name == "saved.onnx")
    assert_computes(onnxruntime.InferenceSession(options.optimized_model_filepath))


def test_a_model_with_a_map_among_its_outputs(caplog):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 20, "ai.onnx.ml": 3]>
        g (float[1, 2, 4, 4] x, float[1, 1, 1, 2] grid) => (seq(map(int64, float)) y) {
        point = GridSample(x, grid)  scores = Flatten(point)
        y = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 7]>(scores) }""")
    model.graph.output[0].type.sequence_type.elem_type.map_type.value_type.tensor_type.ClearField("shape")
    feeds = {"x": np.ones((1, 2, 4, 4), "f"), "grid": np.zeros((1, 1, 1, 2), "f")}
    session = ortops.InferenceSession(model)
    assert session.report.has_changes and not caplog.text
    assert session.run(None, feeds) == [[{3: 1, 7: 1}]]
    assert ortops.optimize(model).graph.output == model.graph.output


def test_the_options_are_kept_and_serve_other_models(options, tmp_path, capfd):
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    first, second = saved(warp(2), tmp_path / "first"), saved(warp(3), tmp_path / "second")
    session = ortops.InferenceSession(first, options)
    assert session.get_session_options().intra_op_num_threads == 1
    assert session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert_computes(ortops.InferenceSession(second, sess_options=options), 3)
    assert_computes(onnxruntime.InferenceSession(second, options), 3)
    assert_computes(session, 2)
    assert capfd.readouterr() == ("", "")


def test_the_options_that_a_session_returns_serve_again(options):
    assert_computes(ortops.InferenceSession(warp(), ortops.InferenceSession(warp(), options).get_session_options()))
    copied = ortops.session_options(ortops.InferenceSession(warp(), options).get_session_options())
    assert_computes(onnxruntime.InferenceSession(ortops.optimize(warp()).SerializeToString(), copied))


def test_profiling_writes_one_file(options, tmp_path):
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = ortops.InferenceSession(warp(), options)
    assert_computes(session)
    session.end_profiling()
    (profile,) = tmp_path.glob("profile*")
    assert "MatrixWarp" in {event["args"].get("op_name") for event in json.loads(profile.read_text())}


def test_options_that_have_extensions_already(options):
    options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
    assert_computes(ortops.InferenceSession(warp(), options))
    assert runs_ours(options)


def test_options_that_got_extensions_before_the_import_keep_the_model_standard(tmp_path):
    onnx.save(warp(), tmp_path / "model.onnx")
    code = """
        import sys
        sys.modules["torch"] = sys.modules["transformers"] = None  # they take seconds to import
        import onnxruntime, onnxruntime_extensions
        options = onnxruntime.SessionOptions()
        options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
        import ortops
        assert not ortops.InferenceSession("model.onnx", options).report.entries
    """
    assert "before ortops was imported" in run_python(code, tmp_path).stderr


@pytest.fixture
def pretend(monkeypatch):
    """Makes providers look available, while the CPU runs the model."""
    create = onnxruntime.InferenceSession._create_inference_session
    monkeypatch.setattr(
        onnxruntime.InferenceSession, "_create_inference_session", lambda self, *_: create(self, [CPU], None)
    )
    return lambda *names: monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [*names, CPU])


@pytest.mark.parametrize("name", ["Tensorrt", "OpenVINO", "Dml", "CoreML"])
def test_another_provider_in_front_keeps_the_model_standard(name, pretend, options, caplog):
    provider = f"{name}ExecutionProvider"
    pretend(provider)
    for model, listed in ((warp(), provider), (ortops.optimize(warp()), (provider, {}))):
        session = ortops.InferenceSession(model, options, [listed, CPU])
        assert not runs_ours(options)
        assert f"{provider} comes first" in str(session.report)
        assert_computes(session)
    assert caplog.text.count("would cut its graph") == 2
    session.set_providers([CPU, provider])
    assert runs_ours(options) and not session.report.note


@pytest.mark.parametrize("has_cuda", [False, True])
def test_cuda_in_front_needs_a_build_with_cuda(has_cuda, pretend, options, monkeypatch):
    pretend(CUDA)
    monkeypatch.setattr(_runtime, "build_info", lambda: {"cuda": has_cuda})
    session = ortops.InferenceSession(warp(), options, [CUDA, CPU])
    assert runs_ours(options) == has_cuda
    assert ("without CUDA" in session.report.note) != has_cuda


@pytest.mark.parametrize("first", ["AzureExecutionProvider", "TensorrtExecutionProvider"])
def test_a_provider_that_will_run_nothing_does_not_count(first, pretend, options):
    pretend("AzureExecutionProvider")
    ortops.InferenceSession(warp(), options, [first, CPU])
    assert runs_ours(options)


def test_a_model_in_ort_format_is_loaded_as_it_is(options, tmp_path):
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    onnxruntime.InferenceSession(warp().SerializeToString(), options)
    session = ortops.InferenceSession(tmp_path / "model.ort")
    assert "ORT format" in str(session.report)
    assert_computes(session)


def test_it_can_take_the_place_of_the_runtimes_class(options, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(onnxruntime, "InferenceSession", ortops.InferenceSession)
        session = onnxruntime.InferenceSession(warp().SerializeToString(), options)
    assert runs_ours(options)
    assert_computes(session)


def test_bytes_are_kept_where_wrappers_look_for_them():
    content = warp().SerializeToString()
    assert ortops.InferenceSession(content)._model_bytes is onnxruntime.InferenceSession(content)._model_bytes


def test_bad_models_raise_what_the_runtime_raises(tmp_path):
    lacking = saved(warp(), tmp_path / "model")
    (lacking.parent / "model.data").unlink()
    untyped = parse("g (float[1, 1, 2, 2] x) => (float[1, 1, 1, 2] y) { a = GridSample (x, x)  y = Elu (a) }")
    untyped.graph.node[1].attribute.add(name="alpha")
    for source in (tmp_path / "absent.onnx", b"no model", lacking, untyped.SerializeToString()):
        with pytest.raises(Exception) as stock:
            onnxruntime.InferenceSession(source)
        with pytest.raises(stock.type):
            ortops.InferenceSession(source)


@pytest.mark.parametrize(("value", "rewrites"), [("1", False), ("true", False), ("0", True), ("", True)])
def test_the_environment_switches_rewriting_off(value, rewrites, options, monkeypatch, caplog):
    monkeypatch.setenv("ORTOPS_DISABLE", value)
    session = ortops.InferenceSession(warp(), options)
    assert runs_ours(options) == rewrites and ("ORTOPS_DISABLE" in session.report.note) != rewrites
    assert not caplog.records
    assert_computes(ortops.InferenceSession(ortops.optimize(warp())))


def test_the_report_is_logged(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "ortops"):
        session = ortops.InferenceSession(path := saved(warp(), tmp_path / "100% model"))
    (record,) = caplog.records
    assert record.levelno == logging.INFO and str(path) in record.message and str(session.report) in record.message


def test_a_rewritten_model_that_does_not_load_gives_way_to_the_original(monkeypatch, caplog):
    monkeypatch.setattr(loading.Loading, "_written", lambda self: b"broken")
    session = ortops.InferenceSession(warp())
    assert "refuses the rewritten one" in caplog.text and not session.report.entries
    assert_computes(session)


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="a path, bytes or a ModelProto, not GraphProto"):
        ortops.InferenceSession(warp().graph)
    with pytest.raises(TypeError, match="sess_options must be"):
        ortops.InferenceSession(warp(), [CPU])
