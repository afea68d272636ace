"""Folds the casts, scalings and Transposes of uint8 frames into samplers."""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.facts import as_refusal, is_ours
from ortops._graph.nodes import input_at, nodes_of, replace_node
from ortops._schema.operators import DOMAIN
from ortops.rewrite._passes.rewrite import Rewrite
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.report import node_label
from ortops.rewrite.rules.frames.chains import FLOAT, UINT8, is_cast
from ortops.rewrite.rules.frames.framed import Framed, uint8_field
from ortops.rewrite.rules.samplers.plan import LOWEST_OPSET
from ortops.rewrite.rules.shape_reads import release_shape_reads

_OPERATORS = ("GridSample", "MatrixWarp", "FieldWarp", "WindowSample", "Resize2D", "ResizeTrilinear", "ResizeNearest")


def _type_of(value: ir.Value | None) -> ir.DataType | None:
    return None if value is None else value.dtype


def _samplers_of_floats(rewrite: Rewrite) -> list[ir.Node]:
    nodes = filter(is_ours, nodes_of(rewrite.model.graph))
    return [node for node in nodes if node.op_type in _OPERATORS and _type_of(input_at(node, 0)) == FLOAT]


def _fold_conversions(rewrite: Rewrite, node: ir.Node, shapes: Shapes, replaced: set[ir.Node]) -> None:
    try:
        framed = Framed(node, shapes, replaced)
        fusion, refusal = framed.fuse(), framed.refusal
    except Exception as error:
        fusion, refusal = None, str(as_refusal(error))
    if refusal:
        rewrite.record("not fused", node, f"it samples in float32, not in uint8: {refusal}")
    if fusion:
        nodes, last = fusion.emitter.builder.nodes, fusion.replaced
        sampler = next(each for each in nodes if each.domain == DOMAIN)
        rewrite.record("fused", node, fusion.description)
        rewrite.hand_over(node, last)
        name, node.name = node_label(node), None
        replace_node(last, nodes)
        (last if sampler is nodes[-1] else sampler).name = name
        replaced.add(last)


def _read_fields_as_uint8(rewrite: Rewrite) -> None:
    for node in _samplers_of_floats(rewrite):
        is_float_field = node.op_type == "FieldWarp" and _type_of(input_at(node, 1)) == FLOAT
        if is_float_field and (frame := uint8_field(node, rewrite.shapes)):
            rewrite.record("fused", node, "FieldWarp (uint8 field)")
            node.prepend(frame.builder.nodes)
            node.replace_input_with(1, frame.value)


def fold(rewrite: Rewrite) -> None:
    casts = filter(is_cast, nodes_of(rewrite.model.graph))
    if rewrite.opset < LOWEST_OPSET or not any(UINT8 in map(_type_of, (*x.inputs, *x.outputs)) for x in casts):
        return
    rewrite.changed()
    shapes = rewrite.shapes
    replaced: set[ir.Node] = set()
    for node in _samplers_of_floats(rewrite):
        _fold_conversions(rewrite, node, shapes, replaced)
    if replaced:
        release_shape_reads(rewrite.model.graph, shapes)
        rewrite.changed()
        rewrite.infer()
    _read_fields_as_uint8(rewrite)
    release_shape_reads(rewrite.model.graph, rewrite.shapes)
    rewrite.changed()
