"""Types and shapes for a model that is being rewritten."""

from __future__ import annotations

import onnx
import onnx_ir as ir

from ortops._graph.nodes import nodes_of, root_graphs, values_of
from ortops._inference import annotate
from ortops._inference.constants import stored_tensor

_DECLARED = "ortops.declared"


def declared_shape(value: ir.Value) -> ir.Shape | None:
    return value.meta.get(_DECLARED, (None, None))[1]


def declare(value: ir.Value, shape: ir.Shape | None) -> None:
    value.meta[_DECLARED] = (value.type, shape)


def remember(model: ir.Model) -> None:
    """Takes the present types and shapes as the ones that the model declares."""
    for value in values_of(*root_graphs(model)):
        declare(value, value.shape)


def forget(model: ir.Model) -> None:
    """Goes back to what the model declares."""
    for value in values_of(*root_graphs(model)):
        if _DECLARED in value.meta or value.producer() is not None:
            value.type, value.shape = value.meta.get(_DECLARED, (None, None))


def _annotate(model: ir.Model) -> None:
    try:
        annotate(model)
    except onnx.shape_inference.InferenceError as error:
        raise ValueError(f"the model is not valid: {error}") from None


def overruling_declarations(model: ir.Model) -> set[ir.Value]:
    """The values of an inferred model that are declared with other lengths than ONNX would infer by itself."""
    believed = {value: value.shape for node in nodes_of(model.graph) if node.domain == "" for value in node.outputs}
    for value in believed:
        value.shape = None
    _annotate(model)
    found = set()
    for value, shape in believed.items():
        pairs = zip(value.shape or (), declared_shape(value) or (), strict=False)
        if any(isinstance(x, int) and isinstance(y, int) and x != y for x, y in pairs):
            found.add(value)
        value.shape = shape
    return found


def infer(model: ir.Model) -> None:
    """Gives each value its type, and the shape that ONNX Runtime will believe it to have."""
    forget(model)
    _annotate(model)
    computed = [value for node in nodes_of(model.graph) if node.domain == "" for value in node.outputs]
    if any(value.type is None and value.name for value in computed):
        # ONNX's inference gives up at a node whose operands' declarations do not fit together.
        believed = {value: value.shape for value in computed}
        for value in computed:
            value.shape = None
        _annotate(model)
        for value, shape in believed.items():
            value.shape = value.shape if shape is None else shape
    for value in values_of(*root_graphs(model)):
        if (tensor := stored_tensor(value)) is not None:
            value.type, value.shape = ir.TensorType(tensor.dtype), ir.Shape(tensor.shape.numpy())
