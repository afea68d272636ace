"""What a rule is: a function that reads the analysis, and answers with matches and refusals. It edits nothing."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, TypeVar

import onnx_ir as ir

from ortops._graph.facts import Unsupported, as_refusal, is_ours
from ortops.rewrite.analysis.assumptions import Assumptions
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.writing.emitter import Emitter

LOWEST_OPSET = 11  # of a fusion, for the Range and Slice nodes that it may write


@dataclasses.dataclass(frozen=True, eq=False)
class Match:
    """The emitter holds new nodes, the last of which computes what `node` does."""

    node: ir.Node
    emitter: Emitter
    detail: str = ""  # for the report, which has no entry without it
    subjects: Sequence[ir.Node] = ()  # the nodes that the report names, if not `node`. Their work is taken over.
    outcome: Literal["replaced", "fused"] = "fused"
    is_aspect: bool = False  # The report puts the detail behind the name of the operator that the node ends up as.

    @property
    def assumes(self) -> Assumptions:
        return self.emitter.assumes | self.emitter.shapes.assumed(self.node.outputs[0])


@dataclasses.dataclass(frozen=True)
class Refusal:
    node: ir.Node
    reason: str
    outcome: Literal["left", "not fused"] = "not fused"


Verdicts = Iterable[Match | Refusal]
_Match = TypeVar("_Match", bound=Match)


@dataclasses.dataclass(frozen=True)
class Rule:
    """`find` gets the model's nodes of these kinds. Each match is carried out before it is asked for the next."""

    kinds: frozenset[str]
    find: Callable[[Sequence[ir.Node], Shapes], Verdicts]


def for_all(*kinds: str) -> Callable[[Callable[[Sequence[ir.Node], Shapes], Verdicts]], Rule]:
    return lambda find: Rule(frozenset(kinds), find)


def for_each(
    *kinds: str, refused: Literal["left", "not fused"] | None = "left"
) -> Callable[[Callable[[ir.Node, Emitter], Match | None]], Rule]:
    """For a function of one node. It raises Unsupported to refuse, and returns None if the node is not its business."""

    def rule(match: Callable[[ir.Node, Emitter], Match | None]) -> Rule:
        def find(nodes: Sequence[ir.Node], shapes: Shapes) -> Iterator[Match | Refusal]:
            for node in nodes:
                try:
                    if found := match(node, Emitter(shapes)):
                        yield found
                except Exception as error:
                    if (refusal := as_refusal(error)) and (refused or not isinstance(error, Unsupported)):
                        yield Refusal(node, str(refusal), refused or "not fused")

        return Rule(frozenset(kinds), find)

    return rule


def replacement(node: ir.Node, emitter: Emitter) -> Match:
    """A match that swaps one node for one operator."""
    call = next(filter(is_ours, emitter.builder.nodes), None)
    return Match(node, emitter, f"{call.domain}::{call.op_type}" if call else "standard operators", outcome="replaced")


def cheapest(shapes: Shapes, ways: Iterable[Callable[[Emitter], _Match]]) -> _Match | None:
    """Of several ways to write the same thing, returns the first that needs the fewest passes over data."""

    def attempt(way: Callable[[Emitter], _Match], emitter: Emitter) -> _Match | None:
        try:
            return way(emitter)
        except Unsupported:
            emitter.builder.discard()
            return None

    best, costly = None, []
    for way in ways:
        if best := attempt(way, emitter := Emitter(shapes, most_passes=0)):
            return best
        costly += [way] * emitter.is_cut_short
    for way in costly:
        trial = attempt(way, Emitter(shapes, math.inf if best is None else best.emitter.passes))
        if trial and (best is None or trial.emitter.cost < best.emitter.cost):
            best = trial
    return best


def with_assumptions(shapes: Shapes, match: Callable[[Shapes], Match]) -> Match:
    """Tries the optimistic analysis where the proved one is refused."""
    try:
        return match(shapes)
    except Unsupported:
        if shapes.optimistic is None:
            raise
        return match(shapes.optimistic)
