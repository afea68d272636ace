"""Runs models and single operators, for tests in any folder."""

import functools
import subprocess
import sys
import textwrap

import numpy as np
import onnxruntime

import ortops
from ortops import builders
from ortops._numpy.bfloat16 import BFLOAT16, run_with_bfloat16
from ortops._schema.operators import OPERATORS

CPU = "CPUExecutionProvider"


def make_session(model, provider=CPU, threads=1, options=None):
    options = ortops.session_options(options)
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=[provider])
    assert provider in session.get_providers()
    session.disable_fallback()  # or a run that fails on CUDA is repeated on the CPU
    return session


def run_session(session, feeds):
    feeds = {name: np.asarray(array, order="C") for name, array in feeds.items()}
    if any(array.dtype == BFLOAT16 for array in feeds.values()):
        return run_with_bfloat16(session, feeds)
    return session.run(None, feeds)


def run_model(model, feeds, provider=CPU, threads=1):
    return run_session(make_session(model, provider, threads), feeds)


def feeds_of(op_type, inputs):
    return {parameter.name: array for parameter, array in zip(OPERATORS[op_type].inputs, inputs, strict=False)}


@functools.lru_cache(maxsize=64)
def _op_session(op_type, dtypes, outputs, attributes, provider, threads):
    # Shapes are left open, so that it is the kernel that checks them.
    inputs = feeds_of(op_type, [(dtype, None) for dtype in dtypes])
    node = builders.make_node(op_type, list(inputs), outputs, **dict(attributes))
    return make_session(builders.make_model(node, inputs), provider, threads)


def run_op(op_type, *inputs, provider=CPU, threads=1, outputs=None, **attributes):
    """Returns the operator's output, or a list if there are several. Equal calls share a session."""
    outputs = tuple(outputs or (each.name for each in OPERATORS[op_type].outputs))
    dtypes = tuple(array.dtype for array in inputs)
    session = _op_session(op_type, dtypes, outputs, tuple(attributes.items()), provider, threads)
    results = run_session(session, feeds_of(op_type, inputs))
    return results[0] if len(results) == 1 else results


def run_python(code, cwd, env=None, timeout=300):
    """Runs `code` in a new interpreter, which must exit cleanly, and returns the finished process."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    process = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=timeout)
    assert process.returncode == 0, process.stdout + process.stderr
    process.stderr = process.stderr.replace("Failed to create DXGI factory.\n", "")  # ONNX Runtime's, under Wine
    return process
