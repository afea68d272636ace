"""Decides which samplers become which fused operators. Nothing changes here, since the analysis is of the whole."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.facts import as_refusal
from ortops._graph.nodes import nodes_of, upstream
from ortops.rewrite.analysis.axis_names import aliases_at
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.rules.samplers.attention import Attention
from ortops.rewrite.rules.samplers.correlation import Correlation, path_to_sum
from ortops.rewrite.rules.samplers.grid_tracers import GridTracers
from ortops.rewrite.rules.samplers.sampler import Fusion, Sampler
from ortops.rewrite.rules.samplers.warps import Warps
from ortops.rewrite.rules.samplers.weighted_sum import candidate_sums

LOWEST_OPSET = 11  # For the Range and Slice nodes that a fusion may write.


@dataclasses.dataclass
class Plan:
    """Each sampler has a fusion or a refusal, or for now is postponed."""

    fusions: dict[ir.Node, Fusion] = dataclasses.field(default_factory=dict)
    refusals: dict[ir.Node, str] = dataclasses.field(default_factory=dict)
    postponed: list[ir.Node] = dataclasses.field(default_factory=list)


def plan(model: ir.Model, nodes: Sequence[ir.Node], shapes: Shapes) -> Plan:
    """Takes axes of one name to be equally long only for the fusions that gain by it."""
    if shapes.opset < LOWEST_OPSET:
        return Plan({}, dict.fromkeys(nodes, f"fusing needs opset {LOWEST_OPSET} or later"))
    chosen = _plan(nodes, shapes, postpones=True)
    sums = {node: candidate_sums(node.outputs[0]) + path_to_sum(node.outputs[0])[-1:] for node in nodes}
    nodes = [node for node in nodes if _may_gain(chosen.fusions.get(node), bool(sums[node]))]
    ends = (end for node in nodes for end in (node, *sums[node]))
    involved = upstream(end.outputs[0] for end in ends)
    aliases = aliases_at((node for node in nodes_of(model.graph) if not involved.isdisjoint(node.outputs)), shapes)
    aliased = _plan(nodes, Shapes(model, aliases)).fusions if aliases else {}
    unbeaten = {node for node, x in aliased.items() if not _may_gain(x, is_summed=False) and len(x.samplers) == 1}
    late = _plan([node for node in chosen.postponed if node not in unbeaten], shapes)
    chosen.fusions |= late.fusions
    chosen.refusals |= late.refusals
    for fusion in dict.fromkeys(aliased.values()):
        rivals = list(dict.fromkeys(chosen.fusions[node] for node in fusion.samplers if node in chosen.fusions))
        if _is_better(fusion, rivals):
            chosen.fusions.update(dict.fromkeys(fusion.samplers, fusion))
        for loser in rivals if chosen.fusions.get(fusion.samplers[0]) is fusion else [fusion]:
            loser.emitter.builder.discard()
    chosen.refusals = {
        node: "; ".join(filter(None, [reason, shapes.fault_before(node.outputs[0])]))
        for node, reason in chosen.refusals.items()
        if node not in chosen.fusions
    }
    return chosen


def _may_gain(fusion: Fusion | None, is_summed: bool) -> bool:
    if (
        fusion is None
        or fusion.emitter.copies
        or fusion.description.startswith(("FieldWarp (positions)", "GridSample"))
    ):
        return True
    return is_summed and not fusion.description.startswith(("DeformableAttention", "LocalCorrelation"))


def _is_better(fusion: Fusion, rivals: Sequence[Fusion]) -> bool:
    if fusion.description.startswith("GridSample") or any({*each.samplers} - {*fusion.samplers} for each in rivals):
        return False
    is_same_kind = [each.description for each in rivals] == [fusion.description]
    return not is_same_kind or fusion.emitter.copies < rivals[0].emitter.copies


def _plan(nodes: Sequence[ir.Node], shapes: Shapes, *, postpones: bool = False) -> Plan:
    """Writing a fusion that copies its field is slow, and mostly in vain, since equal axes spare the copy."""
    found, samplers, faults = Plan(), [], {}
    for node in nodes:
        try:
            samplers.append(Sampler(node, shapes))
        except Exception as error:
            found.refusals[node] = str(as_refusal(error))

    tracers = GridTracers()
    sums: list[Attention | Correlation] = [Correlation(shapes, tracers), Attention(shapes, samplers)]
    warps = Warps(tracers)
    for kind, sampler in itertools.product(sums, samplers):
        try:
            if sampler.node not in found.fusions and (fusion := kind.fuse(sampler)):
                found.fusions.update(dict.fromkeys(fusion.samplers, fusion))
        except Exception as error:
            faults[sampler.node] = f"the sum of its samples: {as_refusal(error)}"
    for sampler in samplers:
        if sampler.node not in found.fusions:
            fault = faults.get(sampler.node)
            try:
                if postpones and warps.may_broadcast_field(sampler):
                    found.postponed.append(sampler.node)
                    continue
                fusion = warps.fuse(sampler)
                found.fusions[sampler.node] = dataclasses.replace(fusion, interruption=fault or fusion.interruption)
            except Exception as error:
                found.refusals[sampler.node] = "; ".join(filter(None, [str(as_refusal(error)), fault]))
    return found
