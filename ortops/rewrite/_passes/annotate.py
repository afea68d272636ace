"""Types and shapes for a model that is being rewritten."""

from __future__ import annotations

import onnx
import onnx_ir as ir

from ortops._inference import annotate
from ortops._inference.constants import stored_tensor
from ortops.rewrite._analysis.algebra import Expr, Length
from ortops.rewrite._analysis.shapes import Shapes
from ortops.rewrite._expansions import is_ours
from ortops.rewrite._graph.equal_axes import axis_name
from ortops.rewrite._graph.nodes import nodes_of, root_graphs, values_of

_DECLARED = "ortops.declared"


def remember(model: ir.Model) -> None:
    """Takes the present types and shapes as the ones that the model declares."""
    for value in values_of(*root_graphs(model)):
        value.meta[_DECLARED] = (value.type, value.shape)


def forget(model: ir.Model) -> None:
    """Goes back to what the model declares."""
    for value in values_of(*root_graphs(model)):
        if _DECLARED in value.meta or value.producer() is not None:
            value.type, value.shape = value.meta.get(_DECLARED, (None, None))


def infer(model: ir.Model) -> None:
    """Gives each value its type, and the shape that ONNX Runtime will believe it to have."""
    forget(model)
    try:
        annotate(model)
    except onnx.shape_inference.InferenceError as error:
        raise ValueError(f"the model is not valid: {error}") from None
    for value in values_of(*root_graphs(model)):
        if (tensor := stored_tensor(value)) is not None:
            value.type, value.shape = ir.TensorType(tensor.dtype), ir.Shape(tensor.shape.numpy())


def _proved_dim(length: Expr) -> int | str | None:
    if length.number is not None:
        return int(length.number)
    return axis_name(length.atom.value, length.atom.axis) if isinstance(length.atom, Length) else None


def declare_our_outputs(model: ir.Model, shapes: Shapes) -> None:
    """Declares what is proved of our nodes' outputs, since ONNX Runtime cannot work it out from constants.

    Declared lengths after them that are proved wrong are put right, as where ONNX's inference rounds a Resize.
    """
    after_ours: set[ir.Value | None] = set()
    for node in nodes_of(model.graph):
        if not is_ours(node) and after_ours.isdisjoint(node.inputs):
            continue
        after_ours.update(node.outputs)
        for value in node.outputs:
            dims, (_, declared) = shapes.get(value), value.meta.get(_DECLARED, (None, None))
            # A Shape node keeps the answer that it has in the original.
            if value.type is None or (shapes.is_misjudged(value) and shapes.is_measured(value)):
                continue
            proved = None if dims is None else list(map(_proved_dim, dims))
            if is_ours(node) and not value.is_graph_output():
                value.meta[_DECLARED] = (value.type, None if proved is None else ir.Shape(proved))
            elif proved is not None and declared is not None and len(declared) == len(proved):
                pairs = zip(declared, proved, strict=True)
                corrected = [
                    new if isinstance(new, int) and isinstance(old, int) and old >= 0 else old for old, new in pairs
                ]
                value.meta[_DECLARED] = (value.type, ir.Shape(corrected))
