"""Which shapes a rewritten model declares.

ONNX Runtime plans its buffers by declared shapes, and answers Shape nodes from them. A stale or careless one that the
original gets away with can break the rewritten model, so those that are not proved go before anything else changes.
"""

from __future__ import annotations

from collections.abc import Callable

import onnx_ir as ir

from ortops._graph.builder import Builder
from ortops._graph.facts import is_ours, kind, required_input
from ortops._graph.nodes import nodes_from, nodes_of, replace_node, upstream, values_of
from ortops.rewrite._passes.annotate import declare, declared_shape
from ortops.rewrite.analysis.algebra import Dims, Expr
from ortops.rewrite.analysis.shapes import Shapes

Dim = int | ir.SymbolicDim | None


def _is_contradicted(declared: ir.Shape | None, dims: Dims | None) -> bool:
    if declared is None or dims is None:
        return False
    pairs = zip(declared, dims, strict=False)
    return len(declared) != len(dims) or any(_is_number(x) and y.number not in (None, x) for x, y in pairs)


def _is_number(dim: Dim) -> bool:
    return isinstance(dim, int) and dim >= 0


def answering_shape_nodes(model: ir.Model, shapes: Shapes, may_change: Callable[[ir.Node], bool]) -> set[ir.Value]:
    """The declarations from which stock surely answers a Shape node, and will answer it alike after the rewrite."""

    def is_unsure(node: ir.Node) -> bool:
        is_stale = any(_is_contradicted(value.shape, shapes.get(value)) for value in node.outputs)
        return is_stale or may_change(node) or node.op_identifier() in model.functions

    unsure = {value for node in nodes_from(model.graph, is_unsure) for value in node.outputs}
    reads = (node.inputs[0] for node in model.graph if node.op_type in ("Shape", "Size"))
    return upstream(value for value in reads if value and value not in unsure and shapes.is_misjudged(value))


def drop_unproved(model: ir.Model, shapes: Shapes, kept: set[ir.Value]) -> dict[ir.Value, ir.Shape]:
    """Returns the declarations that it changed, as they were."""
    changed = {}
    named: dict[object, Expr] = {}

    def settled(dim: Dim, length: Expr, is_trusted: bool, is_output: bool) -> Dim:
        if _is_number(dim):
            return dim if length == dim or (is_trusted and length.number is None) else None
        name = getattr(dim, "value", None)
        is_right = name is None or shapes.name_of(length.atom) == name or named.setdefault(name, length) == length
        return dim if is_right or is_trusted or is_output else None

    for value in values_of(model.graph):
        declared, dims = declared_shape(value), shapes.get(value)
        if value.producer() is None and value.graph is model.graph:
            named.update({shapes.name_of(length.atom): length for length in dims or ()})
        elif declared is not None and value not in kept:
            # The model's outputs are its interface. After another library's operator, declarations are all there is.
            is_output = value.is_graph_output() and value.graph is model.graph
            is_trusted = shapes.follows_foreign(value) or (is_output and not value.uses())
            shape = declared if is_trusted or is_output else None
            if dims is not None and len(dims) == len(declared):
                shape = ir.Shape([settled(*pair, is_trusted, is_output) for pair in zip(declared, dims, strict=True)])
            if shape is None or list(map(str, shape)) != list(map(str, declared)):
                changed[value] = declared
                declare(value, shape)
    return changed


def declare_proved(model: ir.Model, shapes: Shapes, dropped: dict[ir.Value, ir.Shape]) -> None:
    """Declares what is proved of our nodes' outputs, which ONNX Runtime cannot work out, and of what follows them."""
    for node in nodes_from(model.graph, is_ours):
        for value in node.outputs:
            dims, declared = shapes.get(value), declared_shape(value)
            if dims is None or value.type is None or (shapes.is_misjudged(value) and shapes.is_measured(value)):
                continue
            proved = [shapes.name_of(x.atom) if x.number is None else int(x.number) for x in dims]
            if is_ours(node) and declared is None:
                declare(value, ir.Shape(proved))
            elif declared is not None and len(declared) == len(dims) and (is_ours(node) or value in dropped):
                # An output keeps its names, unless a Shape node that ONNX Runtime could fold reads it.
                keeps_names = value.is_graph_output() and not shapes.is_measured(value)
                pairs = zip(declared, proved, strict=True)
                merged = [
                    x if y is None or (keeps_names and (x if isinstance(x, int) else x.value)) else y for x, y in pairs
                ]
                declare(value, ir.Shape(merged))


def answer_shapes_beside_ifs(model: ir.Model, shapes: Shapes) -> None:
    """Folds the Shape nodes that ONNX Runtime would fold by our declarations, if it may also inline an If.

    When it does both in one pass, it removes a node that only the Shape node and the branch read, and cannot load.
    """
    if not any(kind(node) == "If" and shapes.is_fixed(required_input(node, 0)) for node in nodes_of(model.graph)):
        return
    for node in nodes_from(model.graph, is_ours):
        if kind(node) == "Shape" and (lengths := shapes.constant(node.outputs[0])) is not None:
            builder = Builder(shapes.opset)
            builder.lift(lengths)
            replace_node(node, builder.nodes)
