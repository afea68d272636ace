"""ArgMax(ortops::Resize2D(x))                       ->  ortops::ResizeArgMax(x)
ReduceSum(Softmax(ortops::Resize2D(x)) × weights)  ->  ortops::ResizeSoftmaxSum(x, weights)

The resize is linear, in 2-D or 3-D, and the reduction runs along all of its channels or a volume's depth. Between them
are only rearrangements, crops of other axes and factors that are the same for all values. A sum's probabilities are not
needed elsewhere, and channels-last scores grow. `proof.py` checks that.

ArgMin counts too, and so does an ArgMax behind a Softmax or LogSoftmax along its axis. Any other activation can make
unequal values equal. An ArgMax is fused also if the resized scores are needed elsewhere, since it is faster even then.
The sum may be Mul and ReduceSum, MatMul, Einsum or a 1×1 Conv. A Cast from 16 bits may lie on the way, and so may a
second Resize to the same size, as in MMSegmentation.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.facts import Unsupported, as_refusal, attribute, kind, required_input
from ortops._graph.nodes import constant_of
from ortops.rewrite.analysis.algebra import ZERO
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.rule import Match, Refusal, Verdicts, for_all, for_each, with_assumptions
from ortops.rewrite.rules.heads import proof
from ortops.rewrite.rules.resize import only_copies
from ortops.rewrite.writing.emitter import Emitter


def _is_resized(value: ir.Value | None) -> bool:
    return value is not None and (node := value.producer()) is not None and proof.is_linear_resize(node)


@for_each("Resize", "Upsample", refused=None)
def skip_second_resize(node: ir.Node, emitter: Emitter) -> Match | None:
    """MMSegmentation resizes its scores once more, to the size that they have."""
    if not _is_resized(required_input(node, 0)) or not only_copies(node, emitter.shapes):
        return None
    emitter.input(node, 0).op("Identity")
    return Match(node, emitter, "a copy (it keeps the size)")


@for_each("If", refused=None)
def settle_squeeze(node: ir.Node, emitter: Emitter) -> Match | None:
    """PyTorch's `squeeze` of an axis whose length its exporter does not know is an If, which hides the rank."""
    shapes, condition = emitter.shapes, required_input(node, 0)
    squeeze = attribute(node, "then_branch").outputs[0].producer()
    if len(node.outputs) != 1 or kind(squeeze) != "Squeeze" or not _is_resized(squeeze.inputs[0]):
        return None
    axes = [constant_of(each) for each in squeeze.inputs[1:]]
    is_inside = squeeze.inputs[0].graph is squeeze.graph
    if is_inside or any(x is None for x in axes) or shapes.index(condition, (ZERO,) * len(shapes.of(condition))) != 1:
        return None
    emitter.copy(squeeze, [squeeze.inputs[0], *axes])
    return Match(node, emitter)


def _match(path: proof.Path, shapes: Shapes) -> Match:
    return Match(path.end, proof.write(path, shapes), path.operator)


@for_all("ortops::Resize2D", "ortops::ResizeTrilinear")
def fuse(nodes: Sequence[ir.Node], shapes: Shapes) -> Verdicts:
    for resize in filter(proof.is_linear_resize, nodes):
        found: dict[proof.Path, Match] = {}
        for path in proof.paths_from(resize):
            try:
                found[path] = with_assumptions(shapes, functools.partial(_match, path))
            except Exception as error:
                yield Refusal(path.end, str(as_refusal(error)))
        for path in list(found):
            try:
                proof.check_softmax_goes(path, list(found))
            except Unsupported as refusal:
                yield Refusal(found.pop(path).node, str(refusal))
        yield from found.values()
