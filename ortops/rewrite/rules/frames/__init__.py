"""Cast(Round(ortops::GridSample(Cast(frame) / 255, grid) × 255))  ->  ortops::GridSample(frame, grid)

Likewise for the warps and resizes, and with Transposes on either side. The conversions come to rounding half to even
and saturating, as the uint8 kernels do. Where they do not, or there is a frame on one side only, the operator stays in
floats, with the layout and the place for the scaling that touch the fewest elements.
"""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.facts import as_refusal, required_input
from ortops.rewrite.analysis.positions import axes_for, lengths, position_of
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.rule import LOWEST_OPSET, Match, Refusal, Verdicts, for_all, for_each
from ortops.rewrite.rules.frames import chains
from ortops.rewrite.rules.frames.framed import Framed, is_read_once
from ortops.rewrite.writing.emitter import Emitter

_OPERATORS = ("GridSample", "MatrixWarp", "FieldWarp", "WindowSample", "Resize2D", "ResizeTrilinear", "ResizeNearest")


def _takes_floats(node: ir.Node, index: int, shapes: Shapes) -> bool:
    return shapes.opset >= LOWEST_OPSET and required_input(node, index).dtype == chains.FLOAT


@for_each("ortops::GridSample", refused=None)
def fold_round_trips(node: ir.Node, emitter: Emitter) -> Match | None:
    """Before the sampler is fused, because a guard would then part it from the nodes after it."""
    framed = Framed(node, emitter.shapes, ()) if _takes_floats(node, 0, emitter.shapes) else None
    return framed.fuse() if framed and framed.keeps_uint8 else None


@for_all(*(f"ortops::{name}" for name in _OPERATORS))
def fold(nodes: Sequence[ir.Node], shapes: Shapes) -> Verdicts:
    replaced: set[ir.Node] = set()
    for node in nodes:
        try:
            if not _takes_floats(node, 0, shapes):
                continue
            framed = Framed(node, shapes, replaced)
            match, refusal = framed.fuse(), framed.refusal
        except Exception as error:
            match, refusal = None, str(as_refusal(error))
        if refusal:
            yield Refusal(node, f"it samples in float32, not in uint8: {refusal}")
        if match:
            replaced.add(match.node)
            yield match


@for_each("ortops::FieldWarp", refused=None)
def read_field_as_uint8(node: ir.Node, emitter: Emitter) -> Match | None:
    """For a field that is a cast frame, as with a colour table. Its scaling has gone into the coefficients before."""
    shapes, field = emitter.shapes, required_input(node, 1)
    if not _takes_floats(node, 0, shapes) or not _takes_floats(node, 1, shapes):
        return None
    chain, axes = chains.from_frame(shapes, field, ()), axes_for("field", shapes.of(field))
    frame = emitter.expand(emitter.block(chain.source(position_of(axes)), axes), lengths(axes))
    if chain.conversion != chains.Conversion() or (emitter.passes and not is_read_once(chain)):
        return None
    emitter.copy(node, [node.inputs[0], frame, *node.inputs[2:]])
    return Match(node, emitter, "uint8 field", is_aspect=True)
