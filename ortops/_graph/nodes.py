"""Reading and editing onnx-ir graphs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import onnx_ir as ir

from ortops._inference.constants import stored_array

_BODIES = (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS)


def subgraphs(node: ir.Node) -> Iterator[ir.Graph]:
    for attribute in node.attributes.data.values():
        if attribute.type in _BODIES and not attribute.is_ref():
            yield from attribute.as_graphs() if attribute.type == ir.AttributeType.GRAPHS else [attribute.as_graph()]


def nested_graphs(graph: ir.Graph) -> Iterator[ir.Graph]:
    """Yields `graph` and the bodies of its control flow, each before those inside it."""
    yield graph
    for node in graph:
        for body in subgraphs(node):
            yield from nested_graphs(body)


def root_graphs(model: ir.Model) -> list[ir.Graph]:
    """Returns the main graph and the bodies of the local functions."""
    return [model.graph, *(function.graph for function in model.functions.values())]


def nodes_of(*roots: ir.Graph) -> list[ir.Node]:
    return [node for root in roots for graph in nested_graphs(root) for node in graph]


def values_of(*roots: ir.Graph) -> Iterator[ir.Value]:
    for root in roots:
        for graph in nested_graphs(root):
            yield from graph.inputs
            yield from (value for value in graph.initializers.values() if not value.is_graph_input())
            for node in graph:
                yield from node.outputs


def input_at(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None


def readers(value: ir.Value) -> Iterator[ir.Node]:
    """Yields the nodes that read more of the value than its shape."""
    return (node for node in value.consumers() if (node.domain, node.op_type) != ("", "Shape"))


def only_consumer(value: ir.Value) -> ir.Node | None:
    """Returns the node that uses the value, if it stands in the same graph and nothing else needs the value."""
    nodes = value.consumers()
    return nodes[0] if len(nodes) == 1 and not value.is_graph_output() and nodes[0].graph is value.graph else None


def constant_of(value: ir.Value | None) -> np.ndarray | None:
    """Returns a stored value's data: not for an initializer that callers can override, or one that is not loaded."""
    while value is not None and (node := value.producer()) is not None and node.op_identifier() == ("", "Identity", ""):
        value = node.inputs[0]
    return None if value is None else stored_array(value, math.inf)


def upstream(values: Iterable[ir.Value | None], stops: Callable[[ir.Node], bool] = lambda node: False) -> set[ir.Value]:
    """Returns these values and all that they are computed from, without going past the nodes that `stops` picks."""
    found: set[ir.Value] = set()
    pending = list(values)
    while pending:
        value = pending.pop()
        if value is not None and value not in found:
            found.add(value)
            if (node := value.producer()) is not None and not stops(node):
                pending += [*node.inputs, *(output for body in subgraphs(node) for output in body.outputs)]
    return found


def nodes_from(root: ir.Graph, starts: Callable[[ir.Node], bool]) -> list[ir.Node]:
    """Returns the nodes that `starts` picks, and all that are computed from them."""
    found: list[ir.Node] = []
    reached: set[ir.Value | None] = set()

    def visit(graph: ir.Graph) -> None:
        for node in graph:
            follows = not reached.isdisjoint(node.inputs)
            for body in subgraphs(node):
                reached.update(body.inputs if follows else ())
                visit(body)
            if follows or starts(node) or any(not reached.isdisjoint(body.outputs) for body in subgraphs(node)):
                reached.update(node.outputs)
                found.append(node)

    visit(root)
    return found


def replace_node(old: ir.Node, new_nodes: Sequence[ir.Node]) -> None:
    """Turns `old` into the last of `new_nodes`, after the others. It keeps its name, metadata and output values.

    Other new values need no names, and whatever only `old` read may stay: the pipeline sees to both.
    """
    *others, last = new_nodes
    if others:
        old.prepend(others)
    old.domain, old.op_type, old.overload = last.domain, last.op_type, ""
    old.attributes.clear()
    old.attributes.update(last.attributes)
    old.resize_inputs(len(last.inputs))
    for index, value in enumerate(last.inputs):
        old.replace_input_with(index, value)
    last.resize_inputs(0)
