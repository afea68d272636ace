"""Replaces linear samplers that are written with Floor, clamps and gathers."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Iterable

import onnx_ir as ir

from ortops._graph.builder import Builder
from ortops._graph.equal_axes import zero_if_equal
from ortops._graph.facts import Unsupported, as_refusal, is_ours, kind
from ortops._graph.nodes import input_at, nodes_of, only_consumer, replace_node, upstream
from ortops.rewrite._passes.rewrite import Rewrite
from ortops.rewrite.analysis.axis_names import aliases_at
from ortops.rewrite.analysis.bounds import CLAMPS
from ortops.rewrite.analysis.operators.contractions import CONTRACTIONS
from ortops.rewrite.analysis.operators.reshaping import RESHAPES
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.site import MOVEMENT_RULES
from ortops.rewrite.analysis.tracer import is_movement
from ortops.rewrite.report import node_label
from ortops.rewrite.rules.gathers import proof
from ortops.rewrite.rules.gathers.corners import GATHERS, CornerTracer
from ortops.rewrite.rules.samplers.plan import LOWEST_OPSET
from ortops.rewrite.rules.samplers.sampler import Fusion
from ortops.rewrite.rules.shape_reads import release_shape_reads

_SUMS = ("Add", "Sub", "Sum", *CONTRACTIONS)
_OTHER_STEPS = ("Cast", "CastLike", "Div", "Mul", "Neg", "Relu", "Where", *CLAMPS)
_MOST_SUMS = 8  # in a row, between a corner and the sample
_TAP_COUNTS = (1, 2, 4, 8)  # One gather may read several corners.
_LONGEST_TAIL = 4


@dataclasses.dataclass
class Candidates:
    """What looks like such samplers, by the kinds of the nodes alone."""

    coordinates: set[ir.Value]  # with the tensors that they are copied from
    sums: dict[ir.Node, frozenset[ir.Node]]  # each with the gathers that it adds up


def find(model: ir.Model) -> Candidates:
    nodes = nodes_of(model.graph)
    rounded, gathers = _roundings_and_gathers(nodes)
    found = Candidates(upstream(rounded, stops=lambda node: not is_movement(node)), {})
    samples: dict[ir.Value | None, tuple[frozenset[ir.Node], int]] = {}  # the gathers, and the sums since
    for node in nodes:
        # One sampler's result may be another's coordinates.
        earlier = [samples[value] for value in node.inputs if value in samples and value not in found.coordinates]
        if node in gathers:
            samples[node.outputs[0]] = frozenset([node]), 0
        elif earlier and _is_step(node):
            taps = frozenset().union(*(taps for taps, _ in earlier))
            sums = max(sums for _, sums in earlier) + (kind(node) in _SUMS)
            if len(taps) <= max(_TAP_COUNTS) and sums <= _MOST_SUMS:
                samples.update(dict.fromkeys(node.outputs, (taps, sums)))
                found.sums.update({node: taps} if kind(node) in _SUMS else {})
    return found


def _is_step(node: ir.Node) -> bool:
    return kind(node) in MOVEMENT_RULES or kind(node) in (*_SUMS, *_OTHER_STEPS)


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
        elif _is_step(node):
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


class _Analysis:
    """Takes the inputs' axes of one name to be equally long only where a sampler is not proved without that."""

    def __init__(self, rewrite: Rewrite, candidates: Candidates) -> None:
        self.fusions: dict[ir.Node, Fusion] = {}
        self.check = Builder(rewrite.opset)
        self._model, self._sums = rewrite.model, candidates.sums
        self._coordinates = candidates.coordinates
        self._shapes = rewrite.shapes
        self._tracer = CornerTracer(self._shapes, self._coordinates, self.fusions)

    @functools.cached_property
    def _with_equal_axes(self) -> tuple[Shapes, CornerTracer, ir.Value] | None:
        involved = upstream(node.outputs[0] for node in self._sums)
        # A gather does not need its image to be as large as its indices.
        nodes = (
            x for x in nodes_of(self._model.graph) if kind(x) not in GATHERS and not involved.isdisjoint(x.outputs)
        )
        if not (aliases := aliases_at(nodes, self._shapes)):
            return None
        shapes = Shapes(self._model, aliases)
        zero = zero_if_equal(self.check, [((a.value, a.axis), (b.value, b.axis)) for a, b in aliases.items()])
        for node in (node for node in self.check.nodes if node.name):
            node.name = f"{node.name}, for the gathers"
        return shapes, CornerTracer(shapes, self._coordinates, self.fusions), zero.value

    def fuse(self, node: ir.Node) -> None:
        if self._shapes.opset < LOWEST_OPSET:
            raise Unsupported(f"fusing needs opset {LOWEST_OPSET} or later")
        for root in _with_tail(node)[:-1]:
            with contextlib.suppress(Unsupported):
                return self._fuse_at(root)
        return self._fuse_at(node)

    def _fuse_at(self, root: ir.Node) -> None:
        try:
            self.fusions[root] = proof.fuse(self._shapes, self._tracer, root, None)
        except Unsupported:
            if self._with_equal_axes is None:
                raise
            shapes, tracer, check = self._with_equal_axes
            self.fusions[root] = proof.fuse(shapes, tracer, root, check)


def replace(rewrite: Rewrite) -> None:
    candidates = find(rewrite.model)
    if not candidates.sums:
        return
    shapes, analysis = rewrite.shapes, _Analysis(rewrite, candidates)
    used: set[ir.Node] = set()
    refusals: dict[frozenset[ir.Node], tuple[ir.Node, str]] = {}
    for node, taps in candidates.sums.items():
        if taps <= used or len(taps) not in _TAP_COUNTS or shapes.is_fixed(node.outputs[0]):
            continue
        try:
            analysis.fuse(node)
        except Exception as error:
            refusals.setdefault(taps, (node, str(as_refusal(error))))
        else:
            used |= taps
    for taps, (node, reason) in refusals.items():
        if len(taps) in (4, 8) and not taps <= used:
            rewrite.record("left", node, reason)
    if any(fusion.emitter.shapes.aliases for fusion in analysis.fusions.values()):
        rewrite.model.graph[0].prepend(analysis.check.nodes)
    else:
        analysis.check.discard()
    for root, fusion in analysis.fusions.items():
        rewrite.record("fused", root, fusion.description)
        *others, _ = nodes = fusion.emitter.builder.nodes
        for sampler in filter(is_ours, others):
            sampler.name, root.name = node_label(root), None
        replace_node(root, nodes)
    if analysis.fusions:
        release_shape_reads(rewrite.model.graph, shapes)
        rewrite.changed()
