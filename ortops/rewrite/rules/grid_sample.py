"""GridSample(x, grid)  ->  ortops::GridSample(x, grid)

It samples an image or a volume, of a type that has a kernel. If ONNX Runtime can run it, it is not constant.
"""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops._graph.facts import attributes, check_understood, element_type, required_input
from ortops.rewrite.rule import Match, for_each, replacement
from ortops.rewrite.writing.emitter import Emitter
from ortops.rewrite.writing.kernels import check_not_folded, emit_sampler

ATTRIBUTES = ("mode", "padding_mode", "align_corners")


@for_each("GridSample")
def replace(node: ir.Node, emitter: Emitter) -> Match:
    builder, shapes = emitter.builder, emitter.shapes
    check_understood(node, ATTRIBUTES, inputs=2)
    image, grid = required_input(node, 0), required_input(node, 1)
    dtype, grid_dtype = element_type(image, node.outputs[0]), element_type(grid)
    given = attributes(node, ATTRIBUTES)
    is_image = len(shapes.get(image) or ()) == 4
    has_volumes = builder.opset >= 20 and given.get("mode") != "cubic"
    types = (ir.DataType.FLOAT, *[ir.DataType.DOUBLE] * has_volumes)
    if dtype == grid_dtype and dtype in types and (is_image or has_volumes):
        check_not_folded(node, shapes)
    emit_sampler(builder, Tensor(builder, image, dtype), grid, given, shapes)
    return replacement(node, emitter)
