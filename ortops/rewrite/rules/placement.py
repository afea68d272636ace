"""ortops::MatrixWarp(x, matrix from Shape(x))  ->  the same, with the matrix behind a Reshape that changes nothing

ONNX Runtime takes a node for shape arithmetic, and moves it off a GPU, if the node reads such arithmetic and otherwise
only graph inputs and constants. The Reshape reads its own lengths in host memory, which ends that chain.
"""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.builder import INT64, Tensor
from ortops._graph.facts import is_ours
from ortops._graph.nodes import nodes_of
from ortops._schema.operators import OPERATORS
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.rule import Match, Verdicts, for_all
from ortops.rewrite.writing.emitter import Emitter

_FIRST_HOST_INPUT = {"If": 0, "Reshape": 1, "Expand": 1}
_DEVICE_TYPE_VARIABLES = ("T", "G")


def _read_on_host(node: ir.Node) -> list[ir.Value | None]:
    """The inputs that a GPU's kernel wants in host memory. Shape arithmetic in one of those leaves the node there."""
    if not is_ours(node):
        return list(node.inputs[_FIRST_HOST_INPUT.get(node.op_type, len(node.inputs)) :])
    pairs = zip(node.inputs, OPERATORS[node.op_type].inputs, strict=False)
    return [
        value
        for value, parameter in pairs
        if parameter.type_variable not in _DEVICE_TYPE_VARIABLES and parameter.name != "batch_indices"
    ]


def _pin(node: ir.Node, value: ir.Value, shape: ir.Value, emitter: Emitter) -> Match:
    """Passes `value` through a Reshape that copies nothing, and whose zeros the runtime cannot fold."""
    builder = emitter.builder
    length = Tensor(builder, shape, INT64).take([0])
    zeros = Tensor(builder, builder.add("", "Shape", [value], {}), INT64) * (length - length)
    pinned = Tensor(builder, value, value.dtype or ir.DataType.UNDEFINED).op("Reshape", zeros)
    emitter.copy(node, [pinned if each is value else each for each in node.inputs])
    return Match(node, emitter)


@for_all(*(f"ortops::{name}" for name in OPERATORS))
def keep_on_device(_: Sequence[ir.Node], shapes: Shapes) -> Verdicts:
    on_host: dict[ir.Value, ir.Value] = {}  # shape arithmetic, each with a Shape result that it comes from
    on_device: set[ir.Value] = set()
    for node in nodes_of(shapes.model.graph):
        inputs = node.inputs
        if node.op_type == "Shape":
            if not shapes.is_folded(node.outputs[0]):
                on_host[node.outputs[0]] = node.outputs[0]
        elif not on_device.isdisjoint(inputs):
            on_device.update(node.outputs)
        elif not (arithmetic := [value for value in inputs if value in on_host]):
            if any(value and value.is_graph_input() for value in inputs):
                on_device.update(node.outputs)
        elif set(arithmetic).intersection(_read_on_host(node)):
            on_device.update(node.outputs)
        elif is_ours(node):
            yield _pin(node, arithmetic[0], on_host[arithmetic[0]], Emitter(shapes))
            on_device.update(node.outputs)
        else:
            on_host.update(dict.fromkeys(node.outputs, on_host[arithmetic[0]]))
