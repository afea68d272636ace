"""The batch of a sampler's result. In our samplers, an image or coordinates with a batch of 1 serve any other."""

from __future__ import annotations

import onnx_ir as ir

from ortops.rewrite.analysis.algebra import Expr
from ortops.rewrite.analysis.functions import broadcast

# The input that holds each sampler's coordinates. Its image is the first.
COORDINATES = {
    "GridSample": 1,
    "MatrixWarp": 1,
    "FieldWarp": 1,
    "WindowSample": 1,
    "DeformableAttention": 2,
    "LocalCorrelation": 2,
}

_EQUAL = "ortops.equal_batches"


def note_equal_batches(node: ir.Node) -> None:
    """For a node that stands for a standard GridSample, which does not broadcast."""
    node.meta[_EQUAL] = True


def has_equal_batches(node: ir.Node) -> bool:
    return node.op_type == "GridSample" and (node.domain == "" or _EQUAL in node.meta)


def result_batch(node: ir.Node, image: Expr, coordinates: Expr) -> Expr:
    if has_equal_batches(node):
        return image if coordinates.number is None else coordinates
    return broadcast(image, coordinates)
