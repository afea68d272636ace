"""The ways to get the operators into a session."""

import gc

import numpy as np
import onnx
import onnxruntime
import onnxruntime_extensions
import pytest
from op_examples import example_inputs, example_model
from op_runner import CPU, run_model, run_python

import ortops
from ortops import builders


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


def test_registering_both_ways_fails_as_documented(example):
    options = ortops.session_options()
    with pytest.raises(Exception, match=r"ai\.onnx\.contrib"):
        options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
        assert_runs(options, example)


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
