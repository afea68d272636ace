"""Standard GridSample, in the spellings of every opset."""

from __future__ import annotations

import onnx_ir as ir

from ortops.rewrite._graph.builder import Builder
from ortops.rewrite._graph.facts import attributes, element_type, required_input
from ortops.rewrite._replacements.kernels import emit_sampler

ATTRIBUTES = ("mode", "padding_mode", "align_corners")


def matches(node: ir.Node) -> bool:
    return (node.domain, node.op_type) == ("", "GridSample")


def rewrite(node: ir.Node, builder: Builder) -> None:
    image, grid = required_input(node, 0), required_input(node, 1)
    image.dtype, grid.dtype = element_type(image, node.outputs[0]), element_type(grid)
    emit_sampler(builder, image, grid, attributes(node, ATTRIBUTES))
