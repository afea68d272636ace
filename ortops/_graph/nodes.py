"""Walking onnx-ir graphs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import onnx_ir as ir

from ortops._inference.constants import stored_array
from ortops._inference.skeleton import takes_bodies

FALLBACK = "ortops_fallback"  # the name of the branch that runs where a rewrite's assumption does not hold
_BODIES = (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS)

Contents = dict[ir.Graph, list[ir.Node]]  # A list is far quicker to walk again than a graph.


def subgraphs(node: ir.Node) -> list[ir.Graph]:
    bodies: list[ir.Graph] = []
    for attribute in node.attributes.data.values() if takes_bodies(node.domain, node.op_type) else ():
        if attribute.type in _BODIES and not attribute.is_ref():
            bodies += attribute.value if attribute.type == ir.AttributeType.GRAPHS else [attribute.value]
    return bodies


def contents_of(*roots: ir.Graph) -> Contents:
    """Returns the roots and the bodies of their control flow, each before those inside it."""
    graphs, found = list(roots), {}
    for graph in graphs:
        found[graph] = nodes = list(graph)
        graphs += [body for node in nodes if takes_bodies(node.domain, node.op_type) for body in subgraphs(node)]
    return found


def nested_graphs(*roots: ir.Graph) -> list[ir.Graph]:
    return list(contents_of(*roots))


def root_graphs(model: ir.Model) -> list[ir.Graph]:
    """Returns the main graph and the bodies of the local functions."""
    return [model.graph, *(function.graph for function in model.functions.values())]


def nodes_of(*roots: ir.Graph) -> list[ir.Node]:
    """A body's nodes come after all of the graph that holds it."""
    return list(itertools.chain(*contents_of(*roots).values()))


def nodes_in_use(nodes: Iterable[ir.Node]) -> Iterator[ir.Node]:
    """Yields these nodes and those in their bodies, except in fallbacks."""
    for node in nodes:
        yield node
        for body in subgraphs(node):
            yield from nodes_in_use(body) if body.name != FALLBACK else ()


def values_of(*roots: ir.Graph) -> list[ir.Value]:
    return values_in(contents_of(*roots))


def values_in(graphs: Contents) -> list[ir.Value]:
    """Without those of their bodies."""
    given = dict.fromkeys(value for graph in graphs for value in (*graph.inputs, *graph.initializers.values()))
    return [*given, *[value for nodes in graphs.values() for node in nodes for value in node.outputs]]


def input_at(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None


def consumers(value: ir.Value) -> list[ir.Node]:
    """Nodes that are in no graph do not count: they are on trial, or have been removed."""
    return [node for node in value.consumers() if node.graph is not None]


def is_removed(value: ir.Value) -> bool:
    return (node := value.producer()) is not None and node.graph is None


def readers(value: ir.Value) -> Iterator[ir.Node]:
    """Yields the nodes that read more of the value than its shape. One by one, since there may be very many."""
    seen = set()
    for node, _ in reversed(tuple(value.uses())):  # Removed nodes are among the earliest.
        if node.graph is not None and node not in seen and (node.op_type != "Shape" or node.domain):
            seen.add(node)
            yield node


def only_consumer(value: ir.Value) -> ir.Node | None:
    """Returns the node that uses the value, if it stands in the same graph and nothing else needs the value."""
    nodes = consumers(value)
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
