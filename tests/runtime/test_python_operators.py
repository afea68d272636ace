"""Options share their domains, and still get the Python operators of onnxruntime-extensions as they are by then."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from fresh_process import call_in_child
from op_runner import run_python

import ortops

NEGATION = onnx.parser.parse_model(
    '<ir_version: 10, opset_import: ["": 20]> g (float x) => (float y) { y = Neg(x) }'
).SerializeToString()


def apply_to_samples(operator):
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 20, "ai.onnx.contrib": 1, "own": 1]>
        g (float[1, 1, 1, 1] x) => (float[1, 1, 1, 1] y) <float[1, 1, 1, 2] centre = {{0, 0}}>
        {{ sampled = ai.onnx.contrib.GridSample (x, centre)  y = {operator} (sampled) }}""")
    options = ortops.session_options()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return session.run(None, {"x": np.full((1, 1, 1, 1), 3, np.float32)})[0].item()


def add_operators_between_sessions():
    results = [apply_to_samples("Neg")]
    from onnxruntime_extensions import PyOp, enable_py_op, onnx_op

    for name, factor in (("Twice", 2), ("own::Thrice", 3), ("Tenfold", 10)):
        onnx_op(op_type=name, inputs=[PyOp.dt_float], outputs=[PyOp.dt_float])(lambda x, factor=factor: factor * x)
        results.append(apply_to_samples(name.replace("::", ".") if "::" in name else f"ai.onnx.contrib.{name}"))
    enable_py_op(False)
    with pytest.raises(Exception, match="Twice"):
        apply_to_samples("ai.onnx.contrib.Twice")
    enable_py_op(True)
    return [*results, apply_to_samples("ai.onnx.contrib.Twice")]


def test_python_operators_may_be_added_and_switched_off_between_sessions():
    assert call_in_child(add_operators_between_sessions) == [-3, 6, 9, 30, 6]


def define_a_namesake():
    sys.modules["torch"] = sys.modules["transformers"] = None  # they take seconds to import
    from onnxruntime_extensions import PyOp, enable_py_op, onnx_op

    onnx_op(op_type="own::GridSample", inputs=[PyOp.dt_float], outputs=[PyOp.dt_float])(lambda x: 2 * x)
    results = [apply_to_samples("own.GridSample")]
    onnx_op(op_type="FieldWarp", inputs=[PyOp.dt_float], outputs=[PyOp.dt_float])(lambda x: x)
    options = onnxruntime.SessionOptions()
    for _ in range(2):
        with pytest.raises(Exception, match="has a Python operator called FieldWarp"):
            ortops.session_options(options)
    enable_py_op(False)
    ortops.InferenceSession(NEGATION, options)
    return [*results, apply_to_samples("Neg")]


def test_a_python_operator_with_one_of_our_names_is_an_error():
    assert call_in_child(define_a_namesake) == [6, -3]


@pytest.mark.parametrize("first", ["", "import ortops"], ids=["before the import", "after it"])
def test_no_way_to_register_hangs_on_a_namesake(first, tmp_path):
    code = f"""
        import sys
        sys.modules["torch"] = sys.modules["transformers"] = None  # they take seconds to import
        {first}
        import onnx, onnxruntime, onnxruntime_extensions as extensions, pytest
        extensions.onnx_op(op_type="GridSample")(lambda x: x)
        import ortops
        for attempt in (
            lambda: onnxruntime.SessionOptions().register_custom_ops_library(extensions.get_library_path()),
            lambda: extensions.OrtPyFunction.from_model(onnx.load_from_string({NEGATION!r}))(1.0),
            lambda: ortops.InferenceSession({NEGATION!r}),
        ):
            with pytest.raises(Exception, match="has a Python operator called GridSample"):
                attempt()
        print(ortops.grid_sample([[[[3.0]]]], [[[[0.0, 0.0]]]]).item())
    """
    assert run_python(code, tmp_path).stdout == "3.0\n"


def define_operators_too_late():
    sys.modules["torch"] = sys.modules["transformers"] = None  # they take seconds to import
    without = ortops.session_options()
    from onnxruntime_extensions import get_library_path, onnx_op

    without.register_custom_ops_library(get_library_path())
    onnx_op(op_type="First")(lambda x: x)
    with_first = ortops.session_options()
    for index in range(20):
        onnx_op(op_type=f"Later{index}")(lambda x: x)

    ortops.InferenceSession(NEGATION, without)
    with pytest.raises(RuntimeError, match="make new options"):
        without.register_custom_ops_library(get_library_path())
    with pytest.raises(RuntimeError, match="make new options"):
        ortops.InferenceSession(NEGATION, with_first)
    return apply_to_samples("ai.onnx.contrib.Later19")


def test_options_refuse_python_operators_that_come_too_late():
    assert call_in_child(define_operators_too_late) == 3
