"""AffineGrid(theta, size)  ->  ortops::AffineGrid(theta, size)

Its inputs are not all constant, and ONNX Runtime does not compute it in float16.
"""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.facts import Unsupported, attributes, check_understood, required_input
from ortops.rewrite import ort_bugs
from ortops.rewrite.rule import Match, for_each, replacement
from ortops.rewrite.writing.emitter import Emitter
from ortops.rewrite.writing.kernels import check_not_folded, emit


@for_each("AffineGrid")
def replace(node: ir.Node, emitter: Emitter) -> Match:
    check_understood(node, ("align_corners",), inputs=2)
    if ort_bugs.is_spelled_out(node, emitter.shapes.opset):
        raise Unsupported("ONNX Runtime rounds several of its steps to float16, and the kernel would not")
    if required_input(node, 0).dtype in (ir.DataType.FLOAT, ir.DataType.DOUBLE):
        check_not_folded(node, emitter.shapes)
    # Every type that the standard allows has a kernel, so an unknown one is no obstacle.
    inputs = [required_input(node, 0), required_input(node, 1)]
    emit(emitter.builder, "AffineGrid", inputs, attributes(node, ("align_corners",)))
    return replacement(node, emitter)
