"""The record of what a rewrite did to a model, and of what it left alone."""

from __future__ import annotations

import dataclasses
from typing import Literal

import onnx_ir as ir

Outcome = Literal["replaced", "fused", "not fused", "left"]


@dataclasses.dataclass(frozen=True)
class Entry:
    """What happened to one node. `detail` is the new operator, or the reason why there is none."""

    outcome: Outcome
    op_type: str
    node: str
    detail: str

    def __str__(self) -> str:
        link = " ->" if self.outcome in ("replaced", "fused") else ":"
        return f"{self.outcome} {self.op_type} '{self.node}'{link} {self.detail}"


def node_label(node: ir.Node) -> str:
    """Returns the name by which a user finds the node: its own, or else its first output's."""
    return node.name or next((output.name for output in node.outputs if output.name), node.op_type)


@dataclasses.dataclass
class Report:
    """Entries in the order in which they happened. Record a node before taking it out of its graph."""

    entries: list[Entry] = dataclasses.field(default_factory=list)

    def replaced(self, node: ir.Node, operator: str) -> None:
        self._add("replaced", node, operator)

    def fused(self, node: ir.Node, description: str) -> None:
        """`description` starts with the new operator's name."""
        self._add("fused", node, description)

    def not_fused(self, node: ir.Node, reason: str) -> None:
        """`reason` says where the analysis of the sampler's grid stopped."""
        self._add("not fused", node, reason)

    def left(self, node: ir.Node, reason: str) -> None:
        self._add("left", node, reason)

    def having(self, outcome: Outcome) -> list[Entry]:
        return [entry for entry in self.entries if entry.outcome == outcome]

    def _add(self, outcome: Outcome, node: ir.Node, detail: str) -> None:
        self.entries.append(Entry(outcome, node.op_type, node_label(node), detail))

    def __str__(self) -> str:
        return "\n".join(map(str, self.entries)) or "nothing to rewrite"
