"""Types and shapes for a model that is being rewritten."""

from __future__ import annotations

import onnx
import onnx_ir as ir

from ortops._inference import annotate
from ortops._inference.constants import stored_tensor
from ortops._operators import DOMAIN
from ortops.rewrite._graph.nodes import nodes_of, root_graphs, values_of

_DECLARED = "ortops.declared"


def _was_corrected(value: ir.Value) -> bool:
    """Tells whether inference dropped a declared length, as it does where onnx rounds a Resize wrongly."""
    _, declared = value.meta.get(_DECLARED, (None, None))
    if declared is None:
        return False
    if value.shape is None or len(value.shape) != len(declared):
        return True
    return any(isinstance(old, int) and 0 <= old != new for old, new in zip(declared, value.shape, strict=True))


def _declare(value: ir.Value) -> None:
    # In `meta`, so that it passes to whichever value takes this one's place.
    value.meta[_DECLARED] = (value.type, value.shape)


def remember(model: ir.Model) -> None:
    """Takes the present types and shapes as the ones that the model declares."""
    for value in values_of(*root_graphs(model)):
        _declare(value)


def forget(model: ir.Model) -> None:
    """Goes back to what the model declares."""
    for value in values_of(*root_graphs(model)):
        if _DECLARED in value.meta or value.producer() is not None:
            value.type, value.shape = value.meta.get(_DECLARED, (None, None))


def infer(model: ir.Model) -> None:
    """Starts afresh, because a rewrite can change what inference says, as for Resize by a scale."""
    forget(model)
    try:
        annotate(model)
    except onnx.shape_inference.InferenceError as error:
        raise ValueError(f"the model is not valid: {error}") from None
    for value in values_of(*root_graphs(model)):
        if (tensor := stored_tensor(value)) is not None:
            value.type, value.shape = ir.TensorType(tensor.dtype), ir.Shape(tensor.shape.numpy())


def declare_our_outputs(model: ir.Model) -> None:
    """Keeps what was inferred for our nodes, since ONNX Runtime cannot work it out from constants."""
    for node in nodes_of(model.graph):
        for value in node.outputs:
            ours = node.domain == DOMAIN and not value.is_graph_output()
            if value.type is not None and (ours or _was_corrected(value)):
                _declare(value)
