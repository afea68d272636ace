"""Follows the small differences that the regions make through the rest of the rewritten model."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

import onnx_ir as ir

from ortops._cli.check import compare
from ortops._cli.check.findings import Finding
from ortops._cli.check.graphs import RANDOM_OPERATORS, Side, measures, reads
from ortops._cli.check.trials import is_nearest
from ortops._graph.facts import is_ours
from ortops._graph.nodes import FALLBACK, subgraphs
from ortops.rewrite.report import node_label

_FINE = (ir.DataType.FLOAT, ir.DataType.DOUBLE)
# Any other operator with steps shows them by giving a coarser type, where that can be inferred.
_STEPS = frozenset(["Ceil", "Floor", "Hardmax", "Mod", "Round", "Shrink", "Sign", "ThresholdedRelu"]) | frozenset(
    ["ArgMax", "ArgMin", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "NonMaxSuppression", "TopK"]
)


@dataclasses.dataclass(frozen=True)
class Cause:
    """Why a value can differ by any amount after a right rewrite."""

    text: str
    is_rounding: bool = False  # which a tolerance that the user gave must still bound


def _cause_in(finding: Finding) -> Cause | None:
    trial, region = finding.on_main_inputs, finding.region
    if trial is None:
        return None
    if trial.comparison.jumps:
        return Cause(f"it follows from the ties in the region {region}")
    if any(map(compare.is_coarse, trial.dtypes)):
        return Cause(
            f"the region {region} reads and writes 16-bit floats as rounded, "
            "where ONNX Runtime may keep float32 between its own nodes",
            is_rounding=True,
        )
    if trial.dtypes[0].kind != "f" and not trial.comparison.is_identical:
        return Cause(f"it follows from the integers that the region {region} rounds the other way", is_rounding=True)
    return None


class Influence:
    """Sorts the main graph's values into those that rounding moves smoothly, and those that have a cause to jump."""

    def __init__(self, side: Side, findings: Sequence[Finding]) -> None:
        self._side = side
        self._findings = {finding.region.after: finding for finding in findings}
        self.smooth: set[ir.Value] = set()
        self.causes: dict[ir.Value, Cause] = {}
        self.step_inputs: dict[ir.Value, ir.Node] = {}  # where the smooth part ends
        for node in side.model.graph:
            self._follow(node)

    def _within(self, node: ir.Node) -> Iterator[ir.Node]:
        """Yields the node, and those of its bodies or of the function that it calls."""
        yield node
        function = self._side.model.functions.get(node.op_identifier())
        for graph in (*subgraphs(node), *([function.graph] if function else [])):
            for inner in graph if graph.name != FALLBACK else ():
                yield from self._within(inner)

    def _has_steps(self, node: ir.Node) -> bool:
        types = self._side.types
        if measures(node) or any(subgraphs(node)):
            return False
        if is_ours(node) or node.op_type == "GridSample":
            moves = node.graph is not self._side.model.graph or not self.smooth.isdisjoint(node.inputs[1:])
            return node.op_type == "ResizeArgMax" or (is_nearest(node) and moves)
        if not node.inputs or not node.inputs[0] or types.get(node.inputs[0], _FINE[0]) not in _FINE:
            return False
        given = [types.get(value) for value in node.outputs if value.name]
        given.append(node.attributes.get_int("to") if node.op_type == "Cast" else None)  # type: ignore[arg-type]
        return node.op_type in _STEPS or any(dtype not in (None, *_FINE) for dtype in given)

    def _follow(self, node: ir.Node) -> None:
        inner = list(self._within(node))
        findings = [self._findings[value] for each in inner for value in each.outputs if value in self._findings]
        moved = [] if measures(node) else [value for value in reads(node) if value in self.smooth]
        causes = [self.causes[value] for value in reads(node) if value in self.causes]
        causes += filter(None, map(_cause_in, findings))
        for each in inner:
            label = f"{each.op_type} '{node_label(each)}'"
            if each.op_type in RANDOM_OPERATORS and "seed" not in each.attributes:
                causes.append(Cause(f"{label} has no seed, so it differs on every run"))
            elif (moved or (findings and each is not node)) and self._has_steps(each):
                causes.append(Cause(f"{label} decides near-ties the other way, on values that differ only by rounding"))
                self.step_inputs.update(dict.fromkeys(moved, each))
        if causes:
            self.causes.update(dict.fromkeys(node.outputs, min(causes, key=lambda cause: cause.is_rounding)))
        elif moved or findings:
            types = self._side.types
            self.smooth.update(value for value in node.outputs if types.get(value, _FINE[0]) in _FINE)
