"""Keeps ONNX Runtime from moving our nodes off a GPU.

It takes a node for shape arithmetic, and runs it on the CPU, if the node reads such arithmetic and otherwise only graph
inputs and constants. A sampler of an input image, with a matrix made from that image's size, is such a node.
"""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.builder import INT64, Builder, Tensor
from ortops._graph.facts import is_ours
from ortops._graph.nodes import nodes_of
from ortops._schema.operators import OPERATORS

_DEVICE_TYPE_VARIABLES = ("T", "G")


def _read_on_host(node: ir.Node) -> list[ir.Value | None]:
    """The inputs that a GPU's kernel wants in host memory. Shape arithmetic in one of those leaves the node there."""
    if not is_ours(node):
        return list(node.inputs[1:]) if node.op_type in ("Reshape", "Expand") else []
    pairs = zip(node.inputs, OPERATORS[node.op_type].inputs, strict=False)
    return [
        value
        for value, parameter in pairs
        if parameter.type_variable not in _DEVICE_TYPE_VARIABLES and parameter.name != "batch_indices"
    ]


def _pin(node: ir.Node, value: ir.Value, shape: ir.Value, opset: int) -> None:
    """Passes `value` through a Reshape that copies nothing, and whose zeros the runtime cannot fold."""
    builder = Builder(opset)
    length = Tensor(builder, shape, INT64).take([0])
    zeros = Tensor(builder, builder.add("", "Shape", [value], {}), INT64) * (length - length)
    pinned = builder.add("", "Reshape", [value, zeros], {})
    node.prepend(builder.nodes)
    node.replace_input_with(list(node.inputs).index(value), pinned)


def keep_ours_on_device(model: ir.Model) -> None:
    """A value that carries no shape counts as dynamic."""
    on_host: dict[ir.Value, ir.Value] = {}  # shape arithmetic, each with a Shape result that it comes from
    on_device: set[ir.Value] = set()
    for node in nodes_of(model.graph):
        inputs = [value for value in node.inputs if value is not None]
        arithmetic = [value for value in inputs if value in on_host]
        if node.op_type == "Shape":
            if inputs[0].shape is None or not inputs[0].shape.is_static():
                on_host[node.outputs[0]] = node.outputs[0]
        elif on_device.intersection(inputs) or set(arithmetic).intersection(_read_on_host(node)):
            on_device.update(node.outputs)
        elif not arithmetic:
            if any(value.is_graph_input() for value in inputs):
                on_device.update(node.outputs)
        elif is_ours(node):
            _pin(node, arithmetic[0], on_host[arithmetic[0]], model.opset_imports[""])
            on_device.update(node.outputs)
        else:
            on_host.update(dict.fromkeys(node.outputs, on_host[arithmetic[0]]))
