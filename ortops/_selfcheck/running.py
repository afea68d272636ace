"""Runs many cases in one session, because starting one on a GPU takes longer than they do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from ortops import _runtime, builders
from ortops._cuda import CUDA_PROVIDER, record_placement, require_cuda
from ortops._numpy.bfloat16 import BFLOAT16, run_with_bfloat16
from ortops._schema.operators import OPERATORS
from ortops._selfcheck.cases import Case, Kernel, Outcome, Results
from ortops._selfcheck.examples import Inputs

_LOG_FATAL_ONLY = 4  # errors reach the caller as exceptions


class NoProvider(RuntimeError):
    """ONNX Runtime cannot start its CUDA provider, whatever the model."""


def _session(nodes: list[onnx.NodeProto], feeds: Inputs, device_id: int | None) -> Any:
    # Not `onnxruntime.InferenceSession`, which callers may have replaced with ours.
    from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession

    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for node in nodes for name in node.output]
    opsets = [helper.make_opsetid("", 21), builders.opset_import()]
    model = helper.make_model(helper.make_graph(nodes, "check", inputs, outputs), opset_imports=opsets, ir_version=10)
    options = _runtime.own_options()
    options.intra_op_num_threads, options.log_severity_level = 1, _LOG_FATAL_ONLY
    options.graph_optimization_level = _runtime.import_onnxruntime().GraphOptimizationLevel.ORT_DISABLE_ALL
    record_placement(options)
    providers = ["CPUExecutionProvider"] if device_id is None else [(CUDA_PROVIDER, {"device_id": device_id})]
    session = InferenceSession(model.SerializeToString(), options, providers, enable_fallback=0)
    session.disable_fallback()
    return session


def _cuda_session(nodes: list[onnx.NodeProto], feeds: Inputs, device_id: int) -> Any:
    try:
        session = _session(nodes, feeds, device_id)
    except Exception:  # ONNX Runtime's errors share no other base
        try:
            _session([helper.make_node("Identity", ["x"], ["y"])], {"x": np.ones(1, np.float32)}, device_id)
        except Exception as error:
            raise NoProvider(str(error)) from None
        raise
    if CUDA_PROVIDER not in session.get_providers():
        raise NoProvider("check the driver, CUDA and cuDNN")
    require_cuda(session)
    return session


def _run(cases: Sequence[Case], device_id: int | None = None) -> list[Results]:
    nodes, feeds = [], dict[str, np.ndarray]()
    for index, case in enumerate(cases):
        inputs = {f"{name}{index}": array for name, array in case.inputs.items()}
        outputs = [f"{each.name}{index}" for each in OPERATORS[case.kernel.op_type].outputs]
        settings: dict[str, Any] = case.attributes
        nodes.append(helper.make_node(case.kernel.op_type, list(inputs), outputs, domain=builders.DOMAIN, **settings))
        feeds |= inputs
    session = _session(nodes, feeds, None) if device_id is None else _cuda_session(nodes, feeds, device_id)
    has_bfloat16 = any(array.dtype == BFLOAT16 for array in feeds.values())
    results = iter(run_with_bfloat16(session, feeds) if has_bfloat16 else session.run(None, feeds))
    return [[next(results) for _ in node.output] for node in nodes]


def run_by_kernel(cases: dict[Kernel, list[Case]], device_id: int | None = None) -> dict[Kernel, Outcome]:
    """Runs them on the CPU, or on that GPU. Only NoProvider is raised."""
    try:
        results = iter(_run([case for group in cases.values() for case in group], device_id))
        return {kernel: [next(results) for _ in group] for kernel, group in cases.items()}
    except NoProvider:
        raise
    except Exception as error:
        if len(cases) == 1:
            return dict.fromkeys(cases, " ".join(str(error).split()))
    return {kernel: run_by_kernel({kernel: group}, device_id)[kernel] for kernel, group in cases.items()}
