"""Takes from a model what ONNX Runtime would merge or ignore, but only after both it and the rewriter had paid for it.

Exporters repeat each constant and each read of a shape, which can be half of all nodes. PyTorch's also notes a stack
trace on every node.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

import onnx
import onnx_ir as ir

from ortops._inference.evaluation import TABLE_ARITHMETIC

_SOURCES = ("Constant", "Shape", "Size")


def without_repeats(
    model: onnx.ModelProto, bodies: Sequence[onnx.GraphProto], replaced: Container[str]
) -> onnx.ModelProto:
    """Returns a copy. `replaced` are the constants for which the options have other contents."""
    (copy := onnx.ModelProto()).CopyFrom(model)
    nodes = copy.graph.node[:]
    named = {"", *(each.name for graph in (copy.graph, *bodies) for each in graph.output)}
    named.update(name for body in bodies for node in body.node for name in node.input)
    first: dict[tuple[object, ...], str] = {}
    fixed: dict[str, str] = {}  # each with the first value that equals it
    read, repeats = [node.input[:] for node in nodes], []
    for number, (node, inputs) in enumerate(zip(nodes, read, strict=True)):
        operator = node.op_type
        is_fixed = operator in _SOURCES or (operator in TABLE_ARITHMETIC and all(map(fixed.__contains__, inputs)))
        if is_fixed and len(node.output) == 1 and (name := node.output[0]) not in replaced and not node.domain:
            key = operator, *map(fixed.get, inputs, inputs), *[x.SerializeToString() for x in node.attribute[:]]
            fixed[name] = name if name in named else first.setdefault(key, name)
            repeats += [number] * (fixed[name] != name)
    renamed = {name: other for name, other in fixed.items() if name != other}
    for node, inputs in zip(nodes, read, strict=True):
        if not renamed.keys().isdisjoint(inputs):
            node.input[:] = list(map(renamed.get, inputs, inputs))
    for number in reversed(repeats):
        del copy.graph.node[number]
    return copy


def drop_notes(graph: onnx.GraphProto) -> None:
    for item in (*graph.node, *graph.value_info):
        item.ClearField("metadata_props")
        item.ClearField("doc_string")


def undeclare_weights(graph: ir.Graph) -> None:
    """onnx-ir would write each one's type and shape a second time."""
    for value in graph.initializers.values():
        if not value.is_graph_input() and not value.is_graph_output():
            value.type = value.shape = None
