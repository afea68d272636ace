"""ortops::GridSample(Div(Cast(frame), 255), grid)  ->  ortops::GridSample(ortops::Resize<steps>(frame), grid)

Likewise from a sampler's floats to a frame. The Resize keeps the size, and makes one pass of two or more.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.facts import Unsupported, required_input
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.rule import Match, Verdicts, for_all
from ortops.rewrite.rules.resize_chains import anchors
from ortops.rewrite.rules.resize_chains.links import FLOAT
from ortops.rewrite.rules.resize_chains.measures import measures
from ortops.rewrite.rules.resize_chains.search import longest_chain
from ortops.rewrite.writing.emitter import Emitter

_SAMPLERS = ("GridSample", "MatrixWarp", "FieldWarp", "WindowSample")


def _matches(value: ir.Value, shapes: Shapes, is_result: bool) -> list[Match]:
    chain = longest_chain(anchors.unchanged(value, shapes), shapes, forwards=is_result, backwards=not is_result)
    passes = sum(bool(link.steps) or link.op_type == "Transpose" for link in chain.links)
    is_quantized = any(link.op_type == "DequantizeLinear" or link.assumes for link in chain.links)
    if (
        passes < 2
        or chain.types[is_result] != ir.DataType.UINT8
        or is_quantized
        or not (end := chain.result.producer())
    ):
        return []
    chain.write(emitter := Emitter(shapes), emitter.existing(chain.source), chain.types[1])
    return [*measures(chain), Match(end, emitter, f"Resize (only {chain.summary})")]


@for_all(*(f"ortops::{name}" for name in _SAMPLERS))
def fuse(nodes: Sequence[ir.Node], shapes: Shapes) -> Verdicts:
    has_frames = any(value.dtype == ir.DataType.UINT8 for value in shapes.declared)
    for node in nodes if has_frames and shapes.device == "cpu" else ():
        for is_result, value in enumerate((required_input(node, 0), node.outputs[0])):
            with contextlib.suppress(Unsupported):
                yield from _matches(value, shapes, bool(is_result)) if value.dtype == FLOAT else ()
