"""Standard GridSample, in the spellings of every opset."""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.builder import Builder
from ortops._graph.facts import attributes, check_understood, element_type, required_input
from ortops.rewrite.analysis.batches import note_equal_batches
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.writing.kernels import check_lengths_are_agreed, check_not_folded, emit_sampler

ATTRIBUTES = ("mode", "padding_mode", "align_corners")


def matches(node: ir.Node) -> bool:
    return (node.domain, node.op_type) == ("", "GridSample")


def rewrite(node: ir.Node, builder: Builder, shapes: Shapes) -> None:
    check_understood(node, ATTRIBUTES, inputs=2)
    image, grid = required_input(node, 0), required_input(node, 1)
    image.dtype, grid.dtype = element_type(image, node.outputs[0]), element_type(grid)
    given = attributes(node, ATTRIBUTES)
    is_image = len(shapes.get(image) or ()) == 4
    has_volumes = builder.opset >= 20 and given.get("mode") != "cubic"
    types = (ir.DataType.FLOAT, *[ir.DataType.DOUBLE] * has_volumes)
    if image.dtype == grid.dtype and image.dtype in types and (is_image or has_volumes):
        check_not_folded(node, shapes)
        check_lengths_are_agreed(node, shapes)
    emit_sampler(builder, image, grid, given, shapes)
    note_equal_batches(node)
