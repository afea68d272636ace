"""Sorts the nodes' times into resampling and the rest, and finds why each cost was left."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import onnx_ir as ir

from ortops._cli.profile.timings import Timed
from ortops._graph.facts import is_ours
from ortops._graph.nodes import nodes_of, root_graphs
from ortops._schema.operators import OPERATORS
from ortops.rewrite.report import Report, node_label

_RESAMPLERS = {"MaxRoiPool", "Resize", "Upsample", *OPERATORS}
_LAYOUT_CHANGES = {"ReorderInput", "ReorderOutput"}
_NOT_RESAMPLING = "it is not resampling"
_NO_KERNEL = "ortops has no faster kernel for this kind of resampling"
_LISTED_RESAMPLERS, _LISTED_OTHERS = 5, 3
_BLOCKED_SUFFIX = "_nchwc"  # ONNX Runtime names a node in its blocked layout after the output

Times = Mapping[Timed, float]


@dataclasses.dataclass(frozen=True)
class Nodes:
    """A model's nodes at one moment, which the profile names."""

    kinds: dict[str, tuple[str, str]]
    ours: set[str]
    producers: dict[str, str]

    @staticmethod
    def of(model: ir.Model) -> Nodes:
        """Also names the nameless nodes, as the report would."""
        nodes = nodes_of(*root_graphs(model))
        taken = {node.name for node in nodes}
        for node in nodes:
            if not node.name:
                name = node_label(node)
                while name in taken:
                    name += "_"
                node.name = name
                taken.add(name)
        return Nodes(
            {node_label(node): (node.domain, node.op_type) for node in nodes},
            {node_label(node) for node in nodes if is_ours(node)},
            {f"{value.name}{_BLOCKED_SUFFIX}": node_label(node) for node in nodes for value in node.outputs},
        )

    def origin(self, node: Timed) -> str:
        """The name in the model, as far as ONNX Runtime's own name tells it."""
        name = self.producers.get(node.name, node.name)
        while name not in self.kinds and "/" in name:  # a fusion appends its name to a node's
            name = name.rpartition("/")[0]
        return name if name in self.kinds else node.name

    def kind(self, node: Timed) -> str:
        return f"ortops::{node.op_type}" if node.name in self.ours and node.op_type in OPERATORS else node.op_type


def other_seconds(before: Times, old: Nodes, after: Times, new: Nodes) -> float:
    """The original's time outside of resampling, of the nodes that went into ours, and of their changes of layout."""
    gone = {name for name, kind in old.kinds.items() if new.kinds.get(name) != kind}
    others = [
        time
        for node, time in before.items()
        if node.op_type not in _RESAMPLERS | _LAYOUT_CHANGES and old.origin(node) not in gone
    ]
    # The runtime adds these itself, so no name tells which of them served the resampling.
    layouts = (sum(t for node, t in times.items() if node.op_type in _LAYOUT_CHANGES) for times in (before, after))
    return min(sum(others) + min(layouts), sum(after.values()))


def by_kind(times: Times, nodes: Nodes) -> dict[str, float]:
    sums: dict[str, float] = defaultdict(float)
    for node, time in times.items():
        sums[nodes.kind(node)] += time
    return sums


def costs_left(times: Times, nodes: Nodes, report: Report) -> list[dict[str, Any]]:
    """The largest costs of the optimized model that no fused kernel of ours took, those with equal reasons together."""
    entries = {entry.node: entry for entry in (*report.having("not fused"), *report.having("left"))}
    groups: dict[tuple[str, object], dict[str, Any]] = {}
    for node, time in sorted(times.items(), key=lambda item: -item[1]):
        name, resamples = nodes.origin(node), node.op_type in _RESAMPLERS
        if entry := entries.get(name):
            reason = entry.detail if entry.outcome == "left" else f"not fused: {entry.detail}"
        elif name in nodes.ours:
            continue
        else:
            reason = _NO_KERNEL if resamples else _NOT_RESAMPLING
        cost = {"kind": nodes.kind(node), "ms": 0.0, "resampling": resamples, "reason": reason, "nodes": []}
        group = groups.setdefault((nodes.kind(node), entry and entry.gist), cost)
        group["ms"] += time * 1e3
        group["nodes"].append(name)
    ranked = sorted(groups.values(), key=lambda cost: -cost["ms"])
    listed = [cost for cost in ranked if cost["resampling"]][:_LISTED_RESAMPLERS]
    listed += [cost for cost in ranked if not cost["resampling"]][:_LISTED_OTHERS]
    return sorted(listed, key=lambda cost: -cost["ms"])
