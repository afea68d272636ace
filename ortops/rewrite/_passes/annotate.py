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
from ortops.rewrite._graph.nodes import nodes_of, root_graphs, upstream, values_of

_DECLARED = "ortops.declared"

Dim = int | str | ir.SymbolicDim | None


def declare(value: ir.Value) -> None:
    value.meta[_DECLARED] = (value.type, value.shape)


def remember(model: ir.Model) -> None:
    """Takes the present types and shapes as the ones that the model declares."""
    for value in values_of(*root_graphs(model)):
        declare(value)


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


def _proved_dim(length: Expr) -> int | str | None:
    if length.number is not None:
        return int(length.number)
    return axis_name(length.atom.value, length.atom.axis) if isinstance(length.atom, Length) else None


def declare_proved_shapes(model: ir.Model, shapes: Shapes) -> None:
    """Declares what is proved of our nodes' outputs, since ONNX Runtime cannot work it out from constants.

    Other declared lengths go unless they are proved: a stale one that the original gets away with can break the
    rewritten model. Those of the model's outputs, and those after other libraries' operators, go only if proved wrong.
    """
    after_ours: set[ir.Value | None] = set()
    for each in nodes_of(model.graph):
        if is_ours(each) or not after_ours.isdisjoint(each.inputs):
            after_ours.update(each.outputs)
    trusted = {*model.graph.outputs, *filter(shapes.follows_foreign, values_of(model.graph))}
    # A Shape node keeps the answer that it has in the original, and so what that answer follows from.
    folded = {x for x in values_of(model.graph) if shapes.is_misjudged(x) and shapes.is_measured(x)}
    kept = upstream(folded)
    for value in values_of(model.graph):
        dims, (declared_type, declared) = shapes.get(value), value.meta.get(_DECLARED, (None, None))
        node, proved = value.producer(), None if dims is None else list(map(_proved_dim, dims))
        is_new = node is not None and is_ours(node) and value.type is not None
        if (node is None and value.graph is model.graph) or value in folded or (value in kept and not is_new):
            continue
        if is_new and not value.is_graph_output():
            value.meta[_DECLARED] = (value.type, None if proved is None else ir.Shape(proved))
        elif declared is not None and proved is not None and len(declared) == len(proved):
            dims_now = [
                _settled(*pair, value in after_ours, value in trusted) for pair in zip(declared, proved, strict=True)
            ]
            value.meta[_DECLARED] = (declared_type, declared if dims_now == list(declared) else ir.Shape(dims_now))
        elif value not in trusted:
            value.meta[_DECLARED] = (declared_type, None)


def _settled(declared: Dim, proved: Dim, is_after_ours: bool, is_trusted: bool) -> Dim:
    if not isinstance(declared, int) or declared < 0 or declared == proved:
        return declared
    if isinstance(proved, int):
        return proved if is_after_ours else None  # ONNX's inference may contradict it after a standard Resize.
    return declared if is_trusted else None
