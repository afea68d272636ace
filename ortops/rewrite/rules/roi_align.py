"""RoiAlign(x, rois, batch_indices)  ->  ortops::RoiAlign(x, rois, batch_indices)

It averages, and its inputs are not all constant.
"""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops._graph.facts import Unsupported, attribute, attributes, check_understood, element_type, required_input
from ortops.rewrite.rule import Match, for_each, replacement
from ortops.rewrite.writing.emitter import Emitter
from ortops.rewrite.writing.kernels import check_not_folded, emit

_ATTRIBUTES = ("output_height", "output_width", "sampling_ratio", "spatial_scale")
_TRANSFORMATION = "coordinate_transformation_mode"
_HALF_PIXEL_OPSET = 16  # It brought the attribute, with another default than the earlier behaviour.


@for_each("RoiAlign")
def replace(node: ir.Node, emitter: Emitter) -> Match:
    builder, shapes = emitter.builder, emitter.shapes
    is_early = builder.opset < _HALF_PIXEL_OPSET
    names = _ATTRIBUTES if is_early else (*_ATTRIBUTES, _TRANSFORMATION)
    check_understood(node, (*names, "mode"), inputs=3)
    if (mode := attribute(node, "mode", "avg")) != "avg":
        raise Unsupported(f"its mode is {mode}, and the kernel averages")
    image, regions, batch_indices = (required_input(node, index) for index in range(3))
    typed = Tensor(builder, image, element_type(image, regions, node.outputs[0]))
    check_not_folded(node, shapes)
    given = attributes(node, names) | ({_TRANSFORMATION: "output_half_pixel"} if is_early else {})
    emit(builder, "RoiAlign", [typed, regions, batch_indices], given)
    return replacement(node, emitter)
