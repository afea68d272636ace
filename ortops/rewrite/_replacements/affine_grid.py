"""Standard AffineGrid."""

from __future__ import annotations

import onnx_ir as ir

from ortops.rewrite._graph.builder import Builder
from ortops.rewrite._graph.facts import attributes, required_input
from ortops.rewrite._replacements.kernels import emit


def matches(node: ir.Node) -> bool:
    return (node.domain, node.op_type) == ("", "AffineGrid")


def rewrite(node: ir.Node, builder: Builder) -> None:
    # Every type that the standard allows has a kernel, so an unknown one is no obstacle.
    inputs = [required_input(node, 0), required_input(node, 1)]
    emit(builder, "AffineGrid", inputs, attributes(node, ("align_corners",)))
