"""Raises a model's opset.

onnx's version converter takes neither local functions nor 2 GB, and drops metadata, so it gets one node at a time.
"""

from __future__ import annotations

import functools

import onnx
import onnx_ir as ir
from onnx import helper, version_converter

from ortops._graph.nodes import replace_node, root_graphs, subgraphs
from ortops._inference.constants import stored_array
from ortops.rewrite._passes.rewrite import Rewrite
from ortops.rewrite.report import node_label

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


def _convert(node: ir.Node, old: int, new: int) -> None:
    model, values = _alone(node, old)
    graph = version_converter.convert_version(model, new).graph
    if list(graph.node) == list(model.graph.node):
        return
    constants = [
        helper.make_node("Constant", [], [tensor.name], value=tensor)
        for tensor in graph.initializer
        if tensor.name not in values
    ]
    nodes = []
    for proto in (*constants, *graph.node):
        attributes = [ir.serde.deserialize_attribute(each) for each in proto.attribute]
        nodes.append(
            ir.Node("", proto.op_type, map(values.get, proto.input), attributes, num_outputs=len(proto.output))
        )
        values.update((name, value) for name, value in zip(proto.output, nodes[-1].outputs, strict=True) if name)
    replace_node(node, nodes)


def raise_opset(rewrite: Rewrite, new: int) -> None:
    model, old = rewrite.model, rewrite.opset

    def is_redefined(node: ir.Node) -> bool:
        plain = old < _OLDEST_CONTROL_FLOW or not any(True for _ in subgraphs(node))
        return node.domain == "" and plain and _is_redefined(node.op_type, old, new)

    rewrite.inline(lambda node: is_redefined(node) and any(each.is_ref() for each in node.attributes.values()))
    rewrite.infer()
    for node in filter(is_redefined, rewrite.nodes()):
        try:
            _convert(node, old, new)
        except (RuntimeError, ValueError, version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
            raise ValueError(
                f"the standard form needs opset {new}, but {node.op_type} '{node_label(node)}' "
                f"cannot be converted from opset {old}: {error}"
            ) from None
    for graph in root_graphs(model):
        graph.opset_imports[""] = new
    model.ir_version = max(model.ir_version, helper.find_min_ir_version_for([helper.make_opsetid("", new)]))
    rewrite.changed()
    rewrite.infer()
