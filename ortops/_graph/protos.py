"""Conversion between ModelProto and onnx-ir that loses nothing."""

from __future__ import annotations

import onnx
import onnx_ir as ir

from ortops._graph.nodes import root_graphs

_UNCONVERTED = "ortops.unconverted"


def _refuse_nested_sparse_initializers(graph: onnx.GraphProto) -> None:
    for body in (attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")):
        if body.sparse_initializer:
            raise ValueError(f"the subgraph '{body.name}' has sparse initializers, which cannot be rewritten")
        _refuse_nested_sparse_initializers(body)


def from_proto(proto: onnx.ModelProto) -> ir.Model:
    """Returns a model that shares its tensors with `proto`, and renames them there when it renames them."""
    _refuse_nested_sparse_initializers(proto.graph)
    unconverted = onnx.ModelProto(training_info=proto.training_info)
    unconverted.graph.sparse_initializer.extend(proto.graph.sparse_initializer)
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
    for root in root_graphs(model):
        root.sort()  # ONNX Runtime takes nodes in any order, and its float16 converter appends its Casts
        if "ai.onnx" in root.opset_imports:  # the default domain's other name
            root.opset_imports.setdefault("", root.opset_imports.pop("ai.onnx"))
    model.meta[_UNCONVERTED] = unconverted
    return model


def to_proto(model: ir.Model) -> onnx.ModelProto:
    proto = ir.to_proto(model)
    proto.MergeFrom(model.meta[_UNCONVERTED])
    return proto
