"""PyTorch's `squeeze` of an axis whose length its exporter does not know is an If, which hides the result's rank."""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.builder import Builder
from ortops._graph.facts import kind
from ortops._graph.nodes import constant_of, input_at, nodes_of, replace_node, subgraphs
from ortops.rewrite.analysis.algebra import ZERO
from ortops.rewrite.analysis.shapes import Shapes


def settle(node: ir.Node, values: set[ir.Value], shapes: Shapes) -> bool:
    """Turns an If that is proved to squeeze one of these values into that Squeeze. Tells whether it did."""
    branch = node.attributes.get("then_branch") if kind(node) == "If" and len(node.outputs) == 1 else None
    if branch is None or branch.is_ref() or (condition := input_at(node, 0)) is None:
        return False
    squeeze = next((value.producer() for value in branch.as_graph().outputs), None)
    if squeeze is None or kind(squeeze) != "Squeeze" or squeeze.inputs[0] not in values:
        return False
    axes, dims = [constant_of(each) for each in squeeze.inputs[1:]], shapes.get(condition)
    if any(each is None for each in axes) or dims is None or shapes.index(condition, (ZERO,) * len(dims)) != 1:
        return False
    builder = Builder(shapes.opset)
    builder.add("", "Squeeze", [squeeze.inputs[0], *axes], dict(squeeze.attributes))
    for inner in nodes_of(*subgraphs(node)):
        inner.resize_inputs(0)
    replace_node(node, builder.nodes)
    return True
