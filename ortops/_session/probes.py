"""Learns what session options hold, which they do not tell, by loading tiny models with them."""

from __future__ import annotations

import threading
from typing import Any

import onnx
import onnx_ir as ir
from onnx import helper

from ortops import _runtime
from ortops._schema.operators import DOMAIN, DOMAIN_VERSION

_IR_VERSION, _OPSET = 10, 21
_lock = threading.RLock()


def _load(graph: onnx.GraphProto, options: Any) -> Any:
    opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid(DOMAIN, DOMAIN_VERSION)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION).SerializeToString()
    # Not `onnxruntime.InferenceSession`, which a caller may have replaced by ours.
    stock_session = _runtime.import_onnxruntime().capi.onnxruntime_inference_collection.InferenceSession
    with _lock:
        # A probe must write no file.
        settings = options.enable_profiling, options.optimized_model_filepath
        options.enable_profiling, options.optimized_model_filepath = False, ""
        try:
            return stock_session(model, options, enable_fallback=False)
        finally:
            options.enable_profiling, options.optimized_model_filepath = settings


def replaces_weights(options: Any) -> bool:
    """Options that went through `add_external_initializers` refuse a model that lacks those initializers."""
    try:
        _load(onnx.parser.parse_graph("probe (float x) => (float x) {}"), options)
    except Exception as error:  # ONNX Runtime's errors share no other base
        return "initializer" in str(error)
    return False


def fix_overridden_lengths(graph: ir.Graph, options: Any) -> bool:
    """Gives the inputs the lengths that the options set for their free dimensions. Tells whether there are any."""
    dynamic = [
        value
        for value in graph.inputs
        if isinstance(value.type, ir.TensorType) and value.shape is not None and value.shape.is_dynamic()
    ]
    if not dynamic:
        return False
    declared = [ir.serde.serialize_value(value) for value in dynamic]
    try:
        seen = _load(helper.make_graph([], "probe", declared, declared), options).get_inputs()
    except Exception:  # these options serve only the model that they were made for, which still gets its lengths
        return False
    is_fixed = False
    for value, argument in zip(dynamic, seen, strict=True):
        assert value.shape is not None
        value.shape = value.shape.copy()
        for axis, (dim, length) in enumerate(zip(value.shape.dims, argument.shape, strict=True)):
            if isinstance(length, int) and not isinstance(dim, int):
                value.shape[axis], is_fixed = length, True
    return is_fixed
