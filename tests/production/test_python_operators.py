"""Options share their domains, and still get the Python operators of onnxruntime-extensions as they are by then."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from fresh_process import call_in_child

import ortops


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
    for _ in range(2):
        with pytest.raises(Exception, match="has a Python operator called FieldWarp"):
            ortops.session_options()
    enable_py_op(False)
    return [*results, apply_to_samples("Neg")]


def test_a_python_operator_with_one_of_our_names_is_an_error():
    assert call_in_child(define_a_namesake) == [6, -3]
