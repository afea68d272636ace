"""Standard AffineGrid."""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.builder import Builder
from ortops._graph.facts import attributes, check_understood, required_input
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.writing.kernels import check_lengths_are_agreed, check_not_folded, emit


def matches(node: ir.Node) -> bool:
    return (node.domain, node.op_type) == ("", "AffineGrid")


def rewrite(node: ir.Node, builder: Builder, shapes: Shapes) -> None:
    check_understood(node, ("align_corners",), inputs=2)
    if required_input(node, 0).dtype in (ir.DataType.FLOAT, ir.DataType.DOUBLE):
        check_not_folded(node, shapes)
        check_lengths_are_agreed(node, shapes)
    # Every type that the standard allows has a kernel, so an unknown one is no obstacle.
    inputs = [required_input(node, 0), required_input(node, 1)]
    emit(builder, "AffineGrid", inputs, attributes(node, ("align_corners",)))
