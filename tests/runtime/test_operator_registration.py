"""The ways to get the operators into a session."""

import gc
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import onnxruntime_extensions
import pytest
from op_examples import example_inputs, example_model
from op_runner import CPU, run_model, run_python

import ortops
from ortops import _runtime, builders


@pytest.fixture(scope="module")
def example():
    model, feeds = example_model("GridSample", example_inputs("GridSample"))
    return model, feeds, ortops.grid_sample(*feeds.values())


def assert_runs(options, example):
    model, feeds, expected = example
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=[CPU])
    np.testing.assert_array_equal(session.run(None, feeds)[0], expected)


def test_one_session_mixes_our_operators_with_those_of_extensions(example):
    _, feeds, expected = example
    theirs = onnx.helper.make_node("NegPos", ["Y"], ["negative", "positive"], domain=builders.DOMAIN)
    model = builders.make_model([builders.grid_sample(), theirs], feeds)
    negative, positive = run_model(model, feeds)
    np.testing.assert_array_equal(negative, np.minimum(expected, 0))
    np.testing.assert_array_equal(positive, np.maximum(expected, 0))


def test_code_that_registers_extensions_itself_needs_only_the_import(example):
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
    assert_runs(options, example)


def test_ort_py_function(example):
    model, feeds, expected = example
    np.testing.assert_array_equal(onnxruntime_extensions.OrtPyFunction.from_model(model)(*feeds.values()), expected)


def test_session_options_keeps_the_callers_options_and_may_be_repeated(example):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 3
    assert ortops.session_options(ortops.session_options(options)) is options
    assert options.intra_op_num_threads == 3
    assert_runs(options, example)


WAYS = {
    "session_options": ortops.session_options,
    "ours": lambda options: options.register_custom_ops_library(ortops.get_library_path()),
    "theirs": lambda options: options.register_custom_ops_library(onnxruntime_extensions.get_library_path()),
    "session": lambda options: ortops.InferenceSession(NEGATION, options),
}
HEADER = '<ir_version: 10, opset_import: ["": 20, "ai.onnx.contrib": 1]> g (float[2] x) => (float[2] y)'
NEGATION = onnx.parser.parse_model(HEADER + "{ y = Neg(x) }").SerializeToString()


@pytest.mark.parametrize("ways", list(itertools.product(WAYS, repeat=2)), ids="-".join)
def test_options_may_be_registered_in_any_two_ways(example, ways):
    options = onnxruntime.SessionOptions()
    for way in ways:
        WAYS[way](options)
    assert_runs(options, example)
    theirs = onnx.parser.parse_model(HEADER + "{ y, positive = ai.onnx.contrib.NegPos(x) }").SerializeToString()
    session = onnxruntime.InferenceSession(theirs, options, providers=[CPU])
    assert session.run(None, {"x": np.array([-1, 2], np.float32)})[0].tolist() == [-1, 0]


def test_other_libraries_go_to_the_runtime(tmp_path):
    with pytest.raises(Exception, match="absent"):
        onnxruntime.SessionOptions().register_custom_ops_library(str(tmp_path / "absent.so"))
    with pytest.raises(TypeError, match="SessionOptions"):
        ortops.session_options(onnxruntime.RunOptions())


def test_registering_leaves_no_trace(tmp_path, capfd):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "saved.onnx"), 0
    options.intra_op_num_threads = 3
    options.add_session_config_entry("session.load_model_format", "ORT")
    options.add_session_config_entry("session.intra_op_thread_affinities", "1;1")
    weight = onnxruntime.OrtValue.ortvalue_from_numpy(np.ones(2, np.float32))
    options.add_external_initializers(["absent"], [weight])

    assert _runtime.ensure_registered(options)
    assert (options.enable_profiling, options.log_severity_level, options.intra_op_num_threads) == (True, 0, 3)
    assert options.optimized_model_filepath == str(tmp_path / "saved.onnx")
    assert list(tmp_path.iterdir()) == [] and capfd.readouterr() == ("", "")


def test_threads_may_register_the_same_options(example):
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            options = onnxruntime.SessionOptions()
            assert all(pool.map(_runtime.ensure_registered, [options] * 4))
            assert_runs(options, example)


def test_options_that_were_registered_before_the_import(tmp_path):
    code = f"""
        import sys
        sys.modules["torch"] = sys.modules["transformers"] = None  # they take seconds to import
        import onnxruntime, onnxruntime_extensions, pytest
        ours, theirs = onnxruntime.SessionOptions(), onnxruntime.SessionOptions()
        ours.register_custom_ops_library({ortops.get_library_path()!r})
        for name in ("a::Op", "ai.onnx.contrib.more::Op"):  # their domains come first
            onnxruntime_extensions.onnx_op(op_type=name)(lambda x: x)
        theirs.register_custom_ops_library(onnxruntime_extensions.get_library_path())
        ours.enable_profiling = theirs.enable_profiling = True
        import ortops
        assert ortops.session_options(ours) is ours
        assert not ortops._runtime.ensure_registered(theirs)
        with pytest.raises(RuntimeError, match="onnxruntime-extensions .* before ortops was imported"):
            ortops.session_options(theirs)
        for options in (ours, theirs):
            options.enable_profiling = False
            onnxruntime.InferenceSession({NEGATION!r}, options)
    """
    assert not run_python(code, tmp_path).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_session_outlives_its_options_and_other_sessions(example):
    model, feeds, expected = example
    session = onnxruntime.InferenceSession(model.SerializeToString(), ortops.session_options(), providers=[CPU])
    assert_runs(ortops.session_options(), example)
    gc.collect()
    np.testing.assert_array_equal(session.run(None, feeds)[0], expected)


def test_register_custom_ops_without_the_package(example, tmp_path):
    model, feeds, expected = example
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "feeds.npz", **feeds)
    code = f"""
        import sys, numpy, onnxruntime
        for _ in range(2):  # the second time, the library may have been unloaded in between
            options = onnxruntime.SessionOptions()
            options.register_custom_ops_library({ortops.get_library_path()!r})
            session = onnxruntime.InferenceSession("model.onnx", options, providers=[{CPU!r}])
            numpy.save("result.npy", session.run(None, dict(numpy.load("feeds.npz")))[0])
            del session, options
        assert "ortops" not in sys.modules and "onnxruntime_extensions" not in sys.modules
    """
    run_python(code, tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "result.npy"), expected)


def test_the_library_outlives_its_last_options(tmp_path):
    """Its domain does, and would leak again with each load."""
    code = f"""
        import ctypes, os, onnxruntime
        path = {ortops.get_library_path()!r}
        onnxruntime.SessionOptions().register_custom_ops_library(path)
        assert ctypes.windll.kernel32.GetModuleHandleW(path) if os.name == "nt" else ctypes.CDLL(path, os.RTLD_NOLOAD)
    """
    run_python(code, tmp_path)


def test_extensions_may_be_in_use_before_the_import(example, tmp_path):
    onnx.save(example[0], tmp_path / "model.onnx")
    code = f"""
        import numpy, onnxruntime, onnxruntime_extensions

        def options():
            made = onnxruntime.SessionOptions()
            made.register_custom_ops_library(onnxruntime_extensions.get_library_path())
            return made

        earlier = options()
        import ortops
        import onnx.reference  # refuses to load after our schemas, unless ortops saw to it
        session = onnxruntime.InferenceSession("model.onnx", options(), providers=[{CPU!r}])
        print(session.run(None, {{each.name: numpy.zeros(each.shape, "f") for each in session.get_inputs()}})[0].shape)
    """
    process = run_python(code, tmp_path)
    assert process.stdout.strip() == str(example[2].shape)
    assert not process.stderr


def test_without_extensions_the_library_registers_itself(example, tmp_path):
    model, feeds, expected = example
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "feeds.npz", **feeds)
    code = """
        import sys
        sys.modules["onnxruntime_extensions"] = None  # makes it unimportable
        import numpy, onnxruntime, ortops
        feeds = dict(numpy.load("feeds.npz"))
        by_hand = onnxruntime.SessionOptions()
        by_hand.register_custom_ops_library(ortops.get_library_path())
        sessions = [
            onnxruntime.InferenceSession("model.onnx", ortops.session_options(ortops.session_options())),
            ortops.InferenceSession("model.onnx", by_hand),
            ortops.InferenceSession("model.onnx"),
        ]
        numpy.save("results.npy", [ortops.grid_sample(*feeds.values()), *(s.run(None, feeds)[0] for s in sessions)])
    """
    run_python(code, tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "results.npy"), [expected] * 4)


def test_without_a_runtime_graphs_work_and_running_says_what_to_install(tmp_path):
    code = """
        import sys
        sys.modules["onnxruntime"] = None  # makes it unimportable
        import numpy, ortops
        feeds = {"X": numpy.zeros((1, 1, 2, 2)), "grid": numpy.zeros((1, 2, 2, 2))}
        ortops.builders.make_model(ortops.builders.grid_sample(), feeds)
        calls = (lambda: ortops.InferenceSession(b""), lambda: ortops.grid_sample(*feeds.values()))
        for call in (ortops.session_options, *calls):
            try:
                call()
            except ImportError as error:
                print(error)
    """
    assert run_python(code, tmp_path).stdout.count("pip install onnxruntime`") == 3
