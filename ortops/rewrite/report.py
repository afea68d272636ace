"""The record of what a rewrite did to a model, and of what it left alone."""

from __future__ import annotations

import dataclasses
import re
from typing import Literal, get_args

import onnx_ir as ir

Outcome = Literal["replaced", "fused", "not fused", "left"]

_QUOTED_NAME = re.compile(r"(?<!\w)'[^']*'")


@dataclasses.dataclass(frozen=True)
class Entry:
    """What happened to one node. `detail` is the new operator, or the reason why there is none."""

    outcome: Outcome
    op_type: str
    node: str
    detail: str

    def __str__(self) -> str:
        return _line([self])

    @property
    def gist(self) -> tuple[str, str, str]:
        """What the entry says, without the names of nodes and values."""
        return self.outcome, self.op_type, _QUOTED_NAME.sub("", self.detail)


def _line(alike: list[Entry]) -> str:
    first = alike[0]
    others = f" and {len(alike) - 1} more like it" if len(alike) > 1 else ""
    link = " ->" if first.outcome in ("replaced", "fused") else ":"
    return f"{first.outcome} {first.op_type} '{first.node}'{others}{link} {first.detail}"


def node_label(node: ir.Node) -> str:
    """Returns the name by which a user finds the node: its own, or else its first output's."""
    return node.name or next((output.name for output in node.outputs if output.name), node.op_type)


@dataclasses.dataclass
class Report:
    """Entries in the order in which they happened."""

    entries: list[Entry] = dataclasses.field(default_factory=list)
    note: str = ""  # what holds for the whole model, such as why it was not optimized

    def having(self, outcome: Outcome) -> list[Entry]:
        return [entry for entry in self.entries if entry.outcome == outcome]

    @property
    def has_changes(self) -> bool:
        return any(entry.outcome in ("replaced", "fused") for entry in self.entries)

    def __str__(self) -> str:
        """Entries that differ only in names share a line."""
        if not self.entries:
            return self.note or "nothing to rewrite"
        groups: dict[tuple[str, str, str], list[Entry]] = {}
        for entry in self.entries:
            groups.setdefault(entry.gist, []).append(entry)
        totals = [f"{len(found)} {outcome}" for outcome in get_args(Outcome) if (found := self.having(outcome))]
        return "\n".join(filter(None, [self.note, *map(_line, groups.values()), f"total: {', '.join(totals)}"]))
