"""Reading and editing onnx-ir graphs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir

from ortops._inference.constants import stored_tensor


def subgraphs(node: ir.Node) -> Iterator[ir.Graph]:
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH and not attribute.is_ref():
            yield attribute.as_graph()
        elif attribute.type == ir.AttributeType.GRAPHS and not attribute.is_ref():
            yield from attribute.as_graphs()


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


def constant_of(value: ir.Value | None) -> np.ndarray | None:
    """Returns the value's data if it is fixed: not for an initializer that callers can override, or one not loaded."""
    while value is not None and (node := value.producer()) is not None and node.op_identifier() == ("", "Identity", ""):
        value = node.inputs[0]
    tensor = None if value is None else stored_tensor(value)
    if tensor is None or (isinstance(tensor, ir.ExternalTensor) and not tensor.base_dir):
        return None
    return tensor.numpy()


def replace_node(old: ir.Node, new_nodes: Sequence[ir.Node]) -> None:
    """Puts `new_nodes` in the place of `old`. The last one takes over its names, metadata and consumers.

    Other new values need no names, and whatever only `old` read may stay: the pipeline sees to both.
    """
    graph, last = old.graph, new_nodes[-1]
    assert graph is not None
    last.name, last.doc_string = old.name, old.doc_string
    last.metadata_props.update(old.metadata_props)
    for before, after in zip(old.outputs, last.outputs, strict=True):
        after.doc_string = before.doc_string
        after.metadata_props.update(before.metadata_props)
        after.meta.update(before.meta)
    ir.convenience.replace_nodes_and_values(graph, old, [old], new_nodes, old.outputs, last.outputs)
