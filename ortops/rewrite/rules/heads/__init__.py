"""ArgMax(ortops::Resize2D(x))                       ->  ortops::ResizeArgMax(x)
ReduceSum(Softmax(ortops::Resize2D(x)) × weights)  ->  ortops::ResizeSoftmaxSum(x, weights)

The resize is linear, in 2-D or 3-D, and the reduction runs along all of its channels or a volume's depth. Between them
are only rearrangements, crops of other axes and factors that are the same for all values. A sum's probabilities are not
needed elsewhere. `proof.py` checks that.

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
from ortops._graph.nodes import constant_of, input_at
from ortops.rewrite.analysis.algebra import ZERO
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.rule import Match, Refusal, Verdicts, for_all, for_each, with_assumptions
from ortops.rewrite.rules.heads import proof
from ortops.rewrite.rules.resize import as_kernel, only_copies
from ortops.rewrite.writing.emitter import Emitter

_STANDARD = ("Resize", "Upsample")
_FARTHEST_SQUEEZE = 12  # in nodes behind a resize


def _is_linear(node: ir.Node | None) -> bool:
    is_standard = node is not None and kind(node) in _STANDARD and attribute(node, "mode") == "linear"
    return is_standard or (node is not None and proof.is_linear_resize(node))


def _follows_resize(value: ir.Value | None) -> bool:
    for _ in range(_FARTHEST_SQUEEZE):
        if (node := None if value is None else value.producer()) is None or node.op_type.startswith(_STANDARD):
            return node is not None
        value = input_at(node, 0)
    return False


@for_each(*_STANDARD, refused=None)
def prepare(node: ir.Node, emitter: Emitter) -> Match | None:
    """On the CPU, only a Resize that may become a head takes the form that those are made from."""
    is_wanted = emitter.shapes.device == "cpu" and _is_linear(node) and any(proof.paths_from(node))
    return as_kernel(node, emitter) if is_wanted else None


@for_each(*_STANDARD, refused=None)
def skip_second_resize(node: ir.Node, emitter: Emitter) -> Match | None:
    """MMSegmentation resizes its scores once more, to the size that they have."""
    if not _is_linear(required_input(node, 0).producer()) or not only_copies(node, emitter.shapes):
        return None
    emitter.input(node, 0).op("Identity")
    return Match(node, emitter, "a copy (it keeps the size)")


@for_each("If", refused=None)
def settle_squeeze(node: ir.Node, emitter: Emitter) -> Match | None:
    """PyTorch's `squeeze` of an axis whose length its exporter does not know is an If, which hides the rank."""
    shapes, condition = emitter.shapes, required_input(node, 0)
    squeeze = attribute(node, "then_branch").outputs[0].producer()
    if len(node.outputs) != 1 or kind(squeeze) != "Squeeze" or not _follows_resize(squeeze.inputs[0]):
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
