"""ortops::GridSample(x, the nodes that build a grid)  ->  a fused operator that computes its coordinates as it goes

    affine or perspective in the output's indices   MatrixWarp            matrix.py
    a scaled field, perhaps plus a regular grid     FieldWarp             field.py
    centres plus fixed offsets                      WindowSample          window.py
    any, with the samples weighted and summed       DeformableAttention   attention.py
    any, with a sum of samples times features       LocalCorrelation      correlation.py

The tracer gives each coordinate as a formula, and each file's `_require` has the conditions on it. The grid is needed
for nothing else, and multiplying the formula out loses no precision (`precision.py`). This file chooses among them.

If only the last steps are understood, such as the scaling from pixels, those are fused. A term that cancels is not
dropped, since it would pass on a NaN. An initializer that callers can override is read at run time.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.facts import as_refusal, required_input
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.tracer import has_rule
from ortops.rewrite.rule import LOWEST_OPSET, Refusal, Verdicts, for_all
from ortops.rewrite.rules.samplers.attention import Attention
from ortops.rewrite.rules.samplers.correlation import Correlation
from ortops.rewrite.rules.samplers.grid_tracers import GridTracers
from ortops.rewrite.rules.samplers.paths import SumPaths
from ortops.rewrite.rules.samplers.sampler import Form, Fusion, Sampler
from ortops.rewrite.rules.samplers.sums import Sums
from ortops.rewrite.rules.samplers.warps import Warps


@dataclasses.dataclass
class _Plan:
    """Each sampler has a fusion or a refusal, or for now is postponed."""

    fusions: dict[ir.Node, Fusion] = dataclasses.field(default_factory=dict)
    refusals: dict[ir.Node, str] = dataclasses.field(default_factory=dict)
    postponed: list[ir.Node] = dataclasses.field(default_factory=list)


@for_all("ortops::GridSample")
def fuse(nodes: Sequence[ir.Node], shapes: Shapes) -> Verdicts:
    """Plans all samplers before the first is changed, and takes the optimistic analysis only where that gains."""
    if shapes.opset < LOWEST_OPSET:
        return [Refusal(node, f"fusing needs opset {LOWEST_OPSET} or later") for node in nodes]
    paths = SumPaths()
    chosen = _plan(nodes, shapes, paths, postpones=True)
    hopeful = [node for node in nodes if _is_hopeful(node, chosen.fusions.get(node), paths.is_summed(node.outputs[0]))]
    better = _plan(hopeful, shapes.optimistic, paths).fusions if hopeful and shapes.optimistic else {}
    unbeaten = {node for node, x in better.items() if not _may_gain(x, is_summed=False) and len(x.subjects) == 1}
    late = _plan([node for node in chosen.postponed if node not in unbeaten], shapes, paths)
    fusions, refusals = chosen.fusions | late.fusions, chosen.refusals | late.refusals
    for fusion in dict.fromkeys(better.values()):
        if _is_better(fusion, list(dict.fromkeys(fusions[node] for node in fusion.subjects if node in fusions))):
            fusions.update(dict.fromkeys(fusion.subjects, fusion))

    def refusal(node: ir.Node) -> Refusal:
        return Refusal(node, "; ".join(filter(None, [refusals[node], shapes.fault_before(node.outputs[0])])))

    return list(dict.fromkeys(fusions.get(node) or refusal(node) for node in nodes))


def _is_hopeful(node: ir.Node, fusion: Fusion | None, is_summed: bool) -> bool:
    """No assumption takes a tracer past an operator that it has no rule for."""
    return _may_gain(fusion, is_summed) and (is_summed or has_rule(required_input(node, 1)))


def _may_gain(fusion: Fusion | None, is_summed: bool) -> bool:
    if fusion is None or fusion.emitter.copies:
        return True
    return not fusion.is_sum and (is_summed or (fusion.may_go_on and fusion.form in (Form.GRID, Form.POSITIONS)))


def _is_better(fusion: Fusion, rivals: Sequence[Fusion]) -> bool:
    if fusion.form == Form.GRID or any({*each.subjects} - {*fusion.subjects} for each in rivals):
        return False
    kinds = [(each.form, each.is_sum, len(each.subjects)) for each in (fusion, *rivals)]
    return kinds[1:] != kinds[:1] or fusion.emitter.copies < rivals[0].emitter.copies


def _plan(nodes: Sequence[ir.Node], shapes: Shapes, paths: SumPaths, *, postpones: bool = False) -> _Plan:
    """Writing a fusion that copies its field is slow, and mostly in vain, since equal axes spare the copy."""
    found, samplers, faults = _Plan(), [], {}
    for node in nodes:
        try:
            samplers.append(Sampler(node, shapes))
        except Exception as error:
            found.refusals[node] = str(as_refusal(error))

    tracers = GridTracers()
    proofs = Correlation(shapes, tracers, paths).fuse, Attention(shapes, samplers, paths).fuse
    sums = [Sums(each, paths, found.fusions) for each in proofs]
    warps = Warps(tracers)
    for finder, sampler in itertools.product(sums, samplers):
        try:
            if sampler.node not in found.fusions and (fusion := finder.fuse(sampler)):
                found.fusions.update(dict.fromkeys(fusion.subjects, fusion))
        except Exception as error:
            faults[sampler.node] = f"the sum of its samples: {as_refusal(error)}"
    for sampler in samplers:
        if sampler.node not in found.fusions:
            fault = faults.get(sampler.node)
            try:
                fusion = None if fault else warps.recall(sampler)
                if not fusion and postpones and warps.may_broadcast_field(sampler):
                    found.postponed.append(sampler.node)
                    continue
                found.fusions[sampler.node] = fusion or warps.fuse(sampler, fault)
            except Exception as error:
                found.refusals[sampler.node] = "; ".join(filter(None, [str(as_refusal(error)), fault]))
    return found
