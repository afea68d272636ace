"""Standard RoiAlign, where it averages."""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.builder import Builder
from ortops._graph.facts import Unsupported, attribute, attributes, check_understood, element_type, kind, required_input
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.writing.kernels import check_lengths_are_agreed, check_not_folded, emit

_ATTRIBUTES = ("output_height", "output_width", "sampling_ratio", "spatial_scale")
_TRANSFORMATION = "coordinate_transformation_mode"
_HALF_PIXEL_OPSET = 16  # It brought the attribute, with another default than the earlier behaviour.


def matches(node: ir.Node) -> bool:
    return kind(node) == "RoiAlign"


def rewrite(node: ir.Node, builder: Builder, shapes: Shapes) -> None:
    is_early = builder.opset < _HALF_PIXEL_OPSET
    names = _ATTRIBUTES if is_early else (*_ATTRIBUTES, _TRANSFORMATION)
    check_understood(node, (*names, "mode"), inputs=3)
    if (mode := attribute(node, "mode", "avg")) != "avg":
        raise Unsupported(f"its mode is {mode}, and the kernel averages")
    image, regions, batch_indices = (required_input(node, index) for index in range(3))
    image.dtype = element_type(image, regions, node.outputs[0])
    check_not_folded(node, shapes)
    check_lengths_are_agreed(node, shapes)
    given = attributes(node, names) | ({_TRANSFORMATION: "output_half_pixel"} if is_early else {})
    emit(builder, "RoiAlign", [image, regions, batch_indices], given)
