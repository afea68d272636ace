"""Conversion between ModelProto and onnx-ir that loses nothing."""

from __future__ import annotations

import copy

import onnx
import onnx_ir as ir

from ortops._graph.nodes import root_graphs, subgraphs
from ortops._inference.skeleton import graphs_in

_UNCONVERTED = "ortops.unconverted"


def nodes_in(*holders: onnx.GraphProto | onnx.FunctionProto) -> list[onnx.NodeProto]:
    return [node for holder in holders for part in (holder, *graphs_in(holder)) for node in part.node]


def _is_sorted(graph: ir.Graph, earlier: set[ir.Node | None]) -> bool:
    for node in graph:
        for value in node.inputs:
            if value is not None and value.producer() not in earlier:
                return False
        for body in subgraphs(node):
            if not _is_sorted(body, earlier):
                return False
        earlier.add(node)
    return True


def _holds_map(declared: onnx.TypeProto) -> bool:
    inner = declared.sequence_type.elem_type if declared.HasField("sequence_type") else declared
    return inner.HasField("map_type")


def from_proto(proto: onnx.ModelProto) -> ir.Model:
    """Takes `proto` over: the model shares its tensors, and may change it."""
    for body in (body for body in graphs_in(proto.graph) if body.sparse_initializer):
        raise ValueError(f"the subgraph '{body.name}' has sparse initializers, which cannot be rewritten")
    unconverted = onnx.ModelProto(training_info=proto.training_info)
    unconverted.graph.sparse_initializer.extend(proto.graph.sparse_initializer)
    maps = {}  # onnx-ir has no such type
    for each in (*proto.graph.input, *proto.graph.output, *proto.graph.value_info):
        if _holds_map(each.type):
            maps[each.name] = copy.deepcopy(each.type)
            each.ClearField("type")
    try:
        model = ir.from_proto(proto)
    except ir.serde.SerdeError as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        raise ValueError(f"the model cannot be read: {cause}") from error
    for declared, value in zip(proto.graph.input, model.graph.inputs, strict=True):
        if value.is_graph_output():  # onnx-ir gives it the output's shape, which ONNX Runtime would then enforce
            value.shape = ir.serde.deserialize_type_proto_for_shape(declared.type)
    for root, declaring in zip(root_graphs(model), (proto, *proto.functions), strict=True):
        # The standard domain has two names. Where both are imported, ONNX Runtime takes the later entry.
        root.opset_imports.pop("ai.onnx", None)
        root.opset_imports.update(("", x.version) for x in declaring.opset_import if x.domain in ("", "ai.onnx"))
        if not _is_sorted(root, {None}):
            root.sort()  # ONNX Runtime takes nodes in any order, and its float16 converter appends its Casts
    model.meta[_UNCONVERTED] = unconverted, maps
    return model


def to_proto(model: ir.Model) -> onnx.ModelProto:
    proto = ir.to_proto(model)
    unconverted, maps = model.meta[_UNCONVERTED]
    proto.MergeFrom(unconverted)
    for each in (each for each in (*proto.graph.input, *proto.graph.output) if each.name in maps):
        each.type.CopyFrom(maps[each.name])
    return proto
