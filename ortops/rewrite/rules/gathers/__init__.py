"""the sum of weight × Gather(x, clamped corner), over 4 or 8 corners of a point  ->  ortops::GridSample(x, points)

The weights are exactly the linear ones, and each gather reads the same image at its own corner: `corners.py` follows an
element through the Floor and the clamps, and `proof.py` reads the result. The points are finite, which a guard tests,
since the gathers would give NaN where they are not. An image that has to be copied first has enough points.

    the gathers     GatherElements or Gather on a flattened image, or GatherND, in any layout
    the corners     Floor and Floor + 1, or Floor and Ceil; a Cast only where the point cannot be negative
    the sum         weights times corners, or one interpolation after another, as with torch.lerp
    zeros padding   a Pad with zeros and corners clamped into it, or range tests that switch corners off
    border padding  clamped corners, or a clamped point, in pixels or normalized
    a clamp         Clip, Max and Min, or for corners Where

Weights that are taken from the clamped corners are not the linear ones: they give 0 from the last pixel on.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Sequence

import onnx
import onnx_ir as ir

from ortops._graph.facts import Unsupported, as_refusal, kind
from ortops._graph.nodes import input_at, nodes_of, only_consumer, upstream
from ortops._inference.skeleton import takes_bodies
from ortops.rewrite.analysis.algebra import product
from ortops.rewrite.analysis.bounds import CLAMPS
from ortops.rewrite.analysis.operators.contractions import CONTRACTIONS
from ortops.rewrite.analysis.operators.reshaping import RESHAPES
from ortops.rewrite.analysis.provenance import MEASURES, RANDOM
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.site import MOVEMENT_RULES
from ortops.rewrite.analysis.tracer import is_movement
from ortops.rewrite.precedents import Precedents
from ortops.rewrite.rule import LOWEST_OPSET, Match, Refusal, Verdicts, for_all, with_assumptions
from ortops.rewrite.rules.gathers import proof
from ortops.rewrite.rules.gathers.corners import GATHERS, CornerTracer

_SUMS = ("Add", "Sub", "Sum", *CONTRACTIONS)
_OTHER_STEPS = ("Cast", "CastLike", "Div", "Mul", "Neg", "Relu", "Where", *CLAMPS)
_PRODUCTS = ("Mul", "Div", "MatMul", "Einsum")
_MOST_SUMS = 8  # in a row, between a corner and the sample
# One gather may read several corners. The usual counts go first, since a part of a sum costs as much to try as all.
_TAP_COUNTS = (4, 8, 2, 1)
_LONGEST_TAIL = 4


@dataclasses.dataclass
class _Candidates:
    """What looks like such samplers, by the kinds of the nodes alone."""

    coordinates: set[ir.Value]  # with the tensors that they are copied from
    sums: dict[ir.Node, frozenset[ir.Node]]  # each with the gathers that it adds up


def may_be_in(nodes: Sequence[onnx.NodeProto], graph: onnx.GraphProto) -> bool:
    """Tells whether some gather's indices and its weights may follow from roundings of data, in any order of nodes."""
    makers = {name: node for node in nodes for name in node.output[:]}

    def before(names: Iterable[str], operands: Callable[[onnx.NodeProto], Iterable[str]]) -> set[str]:
        pending, found = list(names), set()
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += operands(makers[name]) if name in makers else ()
        return found

    def roundings(names: set[str]) -> list[str]:
        passed = {name: makers[name].op_type for name in names if name in makers}
        kinds = ("Floor", "Ceil", *["Cast"] * any(each in CLAMPS for each in passed.values()))
        return [name for name in passed if passed[name] in kinds]

    indices = (name for node in nodes if node.op_type in GATHERS for name in node.input[1:2])
    corners = roundings(before(indices, lambda node: node.input[:] if _is_step(node.op_type) else ()))
    sources = before(corners, lambda node: () if node.op_type in MEASURES else node.input[:])
    origins = [makers[name] for name in sources if name in makers]
    is_open = any(takes_bodies(node.domain, node.op_type) or node.op_type.startswith(RANDOM) for node in origins)
    constants = {each.name for each in graph.initializer}.difference(each.name for each in graph.input)
    if not is_open and not sources.difference(makers, constants, [""]):
        return False
    # A table that is only looked up has no weights.
    factors = (name for node in nodes if node.op_type in _PRODUCTS for name in node.input)
    return bool(roundings(before(factors, lambda node: node.input[: 1 if node.op_type in GATHERS else None])))


def _candidates(model: ir.Model, open_gathers: Sequence[ir.Node]) -> _Candidates:
    nodes = nodes_of(model.graph)
    rounded, gathers = _roundings_and_gathers(nodes)
    gathers.intersection_update(open_gathers)
    if not gathers:
        return _Candidates(set(), {})
    found = _Candidates(upstream(rounded, stops=lambda node: not is_movement(node)), {})
    samples: dict[ir.Value | None, tuple[frozenset[ir.Node], int]] = {}  # the gathers, and the sums since
    for node in nodes:
        # One sampler's result may be another's coordinates.
        earlier = [samples[value] for value in node.inputs if value in samples and value not in found.coordinates]
        if node in gathers:
            samples[node.outputs[0]] = frozenset([node]), 0
        elif earlier and _is_step(kind(node)):
            taps = frozenset().union(*(taps for taps, _ in earlier))
            sums = max(sums for _, sums in earlier) + (kind(node) in _SUMS)
            if len(taps) <= max(_TAP_COUNTS) and sums <= _MOST_SUMS:
                samples.update(dict.fromkeys(node.outputs, (taps, sums)))
                found.sums.update({node: taps} if kind(node) in _SUMS else {})
    return found


def _is_step(operator: str) -> bool:
    return operator in MOVEMENT_RULES or operator in (*_SUMS, *_OTHER_STEPS)


def _roundings_and_gathers(nodes: Iterable[ir.Node]) -> tuple[list[ir.Value | None], set[ir.Node]]:
    """The values that are rounded to corners, and the gathers whose indices follow from those."""
    rounded, gathers = [], set()
    corners: set[ir.Value | None] = set()
    clamped: set[ir.Value | None] = set()
    data: set[ir.Value | None] = set()  # what follows from those gathers
    for node in nodes:
        operator, first = kind(node), input_at(node, 0)
        if operator in ("Floor", "Ceil") or (first in clamped and first not in corners and _truncates(node)):
            rounded.append(first)
            corners.update(node.outputs)
        elif operator in GATHERS and input_at(node, 1) in corners:
            gathers.add(node)
            data.update(node.outputs)
        elif _is_step(operator):
            if operator in CLAMPS or not clamped.isdisjoint(node.inputs):
                clamped.update(node.outputs)
            if not data.isdisjoint(node.inputs):
                data.update(node.outputs)
            elif not corners.isdisjoint(node.inputs):
                corners.update(node.outputs)
    return rounded, gathers


def _truncates(node: ir.Node) -> bool:
    """Below 0 that is no rounding down, which the analysis sees to."""
    target = node.attributes.get("to")
    return kind(node) == "Cast" and target is not None and target.value in (ir.DataType.INT32, ir.DataType.INT64)


def _with_tail(node: ir.Node) -> list[ir.Node]:
    """The node and those after it that may end the sampler, last first.

    Reshapes give flattened points their rows back, and PyTorch's `lerp` chooses between two equal sums.
    """
    nodes = [node]
    while len(nodes) <= _LONGEST_TAIL and (reader := only_consumer(nodes[0].outputs[0])) is not None:
        is_copy = kind(reader) in (*RESHAPES, "Transpose", "Cast") and is_movement(reader)
        if not is_copy and kind(reader) != "Where":
            break
        nodes.insert(0, reader)
    return nodes


def _gathers_too_little(node: ir.Node, taps: frozenset[ir.Node], shapes: Shapes) -> bool:
    """Each sample takes four elements. A matrix inverse with pivots looks like a sampler, and is slow to refute."""
    sizes = [None if (dims := shapes.get(x.outputs[0])) is None else product(dims).number for x in (node, *taps)]
    samples, *gathered = (each or math.nan for each in sizes)
    return len(taps) < 4 and sum(gathered) < 4 * samples


@for_all(*GATHERS)
def fuse(gathers: Sequence[ir.Node], proved: Shapes) -> Verdicts:
    candidates = _candidates(proved.model, gathers)
    matches: dict[ir.Node, Match] = {}

    @functools.cache
    def tracer(shapes: Shapes) -> CornerTracer:
        return CornerTracer(shapes, candidates.coordinates, matches)

    def match_at(root: ir.Node) -> Match:
        if proved.opset < LOWEST_OPSET:
            raise Unsupported(f"fusing needs opset {LOWEST_OPSET} or later")
        return with_assumptions(proved, lambda shapes: proof.fuse(shapes, tracer(shapes), root))

    def match(node: ir.Node) -> Match:
        for root in _with_tail(node)[:-1]:
            with contextlib.suppress(Unsupported):
                return match_at(root)
        return match_at(node)

    precedents: Precedents[Match] = Precedents()
    used: set[ir.Node] = set()
    refusals: dict[frozenset[ir.Node], Refusal] = {}
    for node, taps in (each for count in _TAP_COUNTS for each in candidates.sums.items() if len(each[1]) == count):
        if taps <= used or proved.is_fixed(node.outputs[0]) or _gathers_too_little(node, taps, proved):
            continue
        try:
            if not (found := precedents.recall(last := _with_tail(node)[0])):
                precedents.note(last, found := match(node))
        except Exception as error:
            refusals.setdefault(taps, Refusal(node, str(as_refusal(error)), "left"))
        else:
            matches[found.node] = found
            used |= taps
    return [*(each for taps, each in refusals.items() if len(taps) in (4, 8) and not taps <= used), *matches.values()]
