"""Exporters repeat each constant and each read of a shape, which can be half of all nodes. This keeps one of each.

ONNX Runtime would merge them too, but only after both it and the rewriter have paid for every one.
"""

from __future__ import annotations

from collections.abc import Container

import onnx

from ortops._graph.protos import nodes_in
from ortops._inference.evaluation import TABLE_ARITHMETIC
from ortops._inference.skeleton import graphs_in

_SOURCES = ("Constant", "Shape", "Size")


def without_repeats(model: onnx.ModelProto, replaced: Container[str]) -> onnx.ModelProto:
    """Returns a copy. `replaced` are the constants for which the options have other contents."""
    (copy := onnx.ModelProto()).CopyFrom(model)
    nodes, bodies = list(copy.graph.node), list(graphs_in(copy.graph))
    named = {"", *(each.name for graph in (copy.graph, *bodies) for each in graph.output)}
    named.update(name for node in nodes_in(*bodies) for name in node.input)
    first: dict[tuple[object, ...], str] = {}
    fixed: dict[str, str] = {}  # each with the first value that equals it
    for node in nodes:
        operator, inputs = node.op_type, node.input[:]
        if operator in _SOURCES or (operator in TABLE_ARITHMETIC and all(map(fixed.__contains__, inputs))):
            if len(outputs := node.output) == 1 and (name := outputs[0]) not in replaced and not node.domain:
                key = operator, *map(fixed.get, inputs, inputs), *[x.SerializeToString() for x in node.attribute]
                fixed[name] = name if name in named else first.setdefault(key, name)
    renamed = {name: other for name, other in fixed.items() if name != other}
    del copy.graph.node[:]
    for node in nodes:
        if renamed.keys().isdisjoint(node.output[:]):
            if not renamed.keys().isdisjoint(inputs := node.input[:]):
                node.input[:] = list(map(renamed.get, inputs, inputs))
            copy.graph.node.append(node)
    return copy
