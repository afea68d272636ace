"""Raises a model's opset.

onnx's version converter takes neither local functions nor 2 GB, and drops metadata, so it gets one node at a time.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

import onnx
import onnx_ir as ir
from onnx import helper, version_converter

from ortops._graph.nodes import subgraphs
from ortops._inference.constants import stored_array
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.report import node_label
from ortops.rewrite.rule import Match, Rule, Verdicts, for_all
from ortops.rewrite.writing.emitter import Emitter

# Control flow has only gained types since these opsets.
_OLDEST_CONTROL_FLOW = 9


@functools.cache
def _is_redefined(op_type: str, old: int, new: int) -> bool:
    if op_type == "Constant" or not onnx.defs.has(op_type, old):
        return False
    return onnx.defs.get_schema(op_type, old).since_version != onnx.defs.get_schema(op_type, new).since_version


def _alone(node: ir.Node, opset: int) -> tuple[onnx.ModelProto, dict[str, ir.Value]]:
    """Returns a model of just this node, and the values behind its inputs' names."""
    values = {f"in{index}": value for index, value in enumerate(node.inputs) if value is not None}
    graph = onnx.GraphProto(name="alone")
    proto = graph.node.add(op_type=node.op_type)
    proto.input.extend("" if value is None else f"in{index}" for index, value in enumerate(node.inputs))
    proto.output.extend(f"out{index}" if value.name else "" for index, value in enumerate(node.outputs))
    proto.attribute.extend(map(ir.serde.serialize_attribute, node.attributes.values()))
    for name, value in values.items():
        graph.input.add(name=name).type.CopyFrom(ir.serde.serialize_value(value).type)
        if (data := stored_array(value)) is not None:
            graph.initializer.append(onnx.numpy_helper.from_array(data, name))
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in proto.output if name)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), values


def _converted(node: ir.Node, emitter: Emitter, new: int) -> Match | None:
    model, values = _alone(node, emitter.shapes.opset)
    graph = version_converter.convert_version(model, new).graph
    if list(graph.node) == list(model.graph.node):
        return None
    constants = [
        helper.make_node("Constant", [], [tensor.name], value=tensor)
        for tensor in graph.initializer
        if tensor.name not in values
    ]
    nodes = emitter.builder.nodes
    for proto in (*constants, *graph.node):
        attributes = [ir.serde.deserialize_attribute(each) for each in proto.attribute]
        nodes.append(
            ir.Node("", proto.op_type, map(values.get, proto.input), attributes, num_outputs=len(proto.output))
        )
        values.update((name, value) for name, value in zip(proto.output, nodes[-1].outputs, strict=True) if name)
    return Match(node, emitter)


def is_redefined(node: ir.Node, old: int, new: int) -> bool:
    plain = old < _OLDEST_CONTROL_FLOW or not subgraphs(node)
    return node.domain == "" and plain and _is_redefined(node.op_type, old, new)


def converting(nodes: Iterable[ir.Node], new: int) -> Rule:
    """Writes these nodes as they are spelled in the new opset."""

    @for_all(*{node.op_type for node in nodes})
    def rule(found: Sequence[ir.Node], shapes: Shapes) -> Verdicts:
        for node in found:
            try:
                yield from filter(None, [_converted(node, Emitter(shapes), new)])
            except (
                RuntimeError,
                ValueError,
                version_converter.ConvertError,
                onnx.shape_inference.InferenceError,
            ) as error:
                raise ValueError(
                    f"the standard form needs opset {new}, but {node.op_type} '{node_label(node)}' "
                    f"cannot be converted from opset {shapes.opset}: {error}"
                ) from None

    return rule
