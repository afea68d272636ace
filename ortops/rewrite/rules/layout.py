"""Transpose(ortops::GridSample(Transpose(x), grid))  ->  ortops::GridSample<channels_last = 1>(x, grid)

Likewise for the warps and resizes. There is a pair of Transposes from and to channels-last, or a single one that can
move to a smaller tensor on the operator's other side.
"""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.facts import attribute, kind, required_input
from ortops._graph.nodes import only_consumer
from ortops.rewrite.analysis.algebra import Length, product
from ortops.rewrite.analysis.batches import has_equal_batches, note_equal_batches
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.rule import Match, for_each
from ortops.rewrite.writing.emitter import Emitter

_OPERATORS = ("GridSample", "MatrixWarp", "FieldWarp", "Resize2D", "ResizeTrilinear", "ResizeNearest")
_TO_FIRST = {4: [0, 3, 1, 2], 5: [0, 4, 1, 2, 3]}
_TO_LAST = {4: [0, 2, 3, 1], 5: [0, 2, 3, 4, 1]}


def _transposed_rank(node: ir.Node | None, permutations: dict[int, list[int]]) -> int:
    """The rank if the node is a Transpose by one of these permutations, and otherwise 0."""
    order = list(attribute(node, "perm", ())) if node is not None and kind(node) == "Transpose" else []
    return len(order) if order in permutations.values() else 0


def _is_smaller(shapes: Shapes, a: ir.Value, b: ir.Value) -> bool:
    first, second = (product(shapes.get(each) or [Length(each, 0).expr]).number for each in (a, b))
    return first is not None and second is not None and first < second


@for_each(*(f"ortops::{name}" for name in _OPERATORS), refused=None)
def fold(node: ir.Node, emitter: Emitter) -> Match | None:
    shapes, image, result = emitter.shapes, required_input(node, 0), node.outputs[0]
    producer, reader = image.producer(), only_consumer(result)
    # ONNX Runtime transposes a constant once, when it loads the model.
    before = 0 if shapes.is_folded(image) else _transposed_rank(producer, _TO_FIRST)
    after = _transposed_rank(reader, _TO_LAST)
    pays = (
        (before and before == after)
        or (before and not after and _is_smaller(shapes, result, image) and only_consumer(image) is node)
        or (after and not before and (shapes.is_folded(image) or _is_smaller(shapes, image, result)))
    )
    if not pays or attribute(node, "channels_last", 0):
        return None
    source = emitter.input(producer, 0) if producer and before else emitter.input(node, 0).transpose(*_TO_LAST[after])
    folded = emitter.copy(node, [source, *node.inputs[1:]], channels_last=1)
    if has_equal_batches(node):
        note_equal_batches(emitter.builder.nodes[-1])
    if not after:
        folded.transpose(*_TO_FIRST[before])
    return Match(reader if reader and after else node, emitter, "channels_last", [node], is_aspect=True)
