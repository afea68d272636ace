"""Replaces samplers, together with the nodes around them, by the fused operators. docs/fusions.md says how."""

from __future__ import annotations

from collections.abc import Mapping

import onnx_ir as ir

from ortops.rewrite._analysis.shapes import Shapes
from ortops.rewrite._analysis.site import kind
from ortops.rewrite._fusions.attention import Attention
from ortops.rewrite._fusions.layout import fold_channels_last
from ortops.rewrite._fusions.sampler import Fusion, Sampler
from ortops.rewrite._fusions.shape_reads import release_shape_reads
from ortops.rewrite._fusions.warps import Warps
from ortops.rewrite._graph.facts import Unsupported
from ortops.rewrite._graph.nodes import nodes_of, replace_node, root_graphs
from ortops.rewrite.report import Report

__all__ = ["fuse"]

_LOWEST_OPSET = 11  # For the Range and Slice nodes that a fusion may write.


def fuse(model: ir.Model, report: Report) -> None:
    """Changes the model in place. Its values must carry inferred types; dead nodes are left to the caller."""
    for root in root_graphs(model):
        opsets = {**model.opset_imports, **root.opset_imports}
        for node in nodes_of(root):
            fold_channels_last(node, report)
        # All is planned before anything changes, because the analysis refers to the values as they were.
        fusions, refusals = _plan(root, opsets)
        for fusion in fusions:
            for node in fusion.samplers:
                report.fused(node, fusion.description)
            replace_node(fusion.replaced, fusion.emitter.builder.nodes)
        for node, reason in refusals.items():
            report.not_fused(node, reason)
        if fusions:
            release_shape_reads(root, opsets)


def _plan(root: ir.Graph, opsets: Mapping[str, int]) -> tuple[list[Fusion], dict[ir.Node, str]]:
    nodes = [node for node in nodes_of(root) if kind(node) == "ortops::GridSample"]
    if not nodes or opsets.get("", 0) < _LOWEST_OPSET:
        return [], dict.fromkeys(nodes, f"fusing needs opset {_LOWEST_OPSET} or later")
    shapes = Shapes(root, opsets)
    samplers, fusions, refusals = [], [], {}
    for node in nodes:
        try:
            samplers.append(Sampler(node, shapes))
        except Unsupported as refusal:
            refusals[node] = str(refusal)

    attention, warps = Attention(shapes, samplers), Warps()
    done: set[ir.Node] = set()
    for sampler in samplers:
        if sampler.node not in done and (fusion := attention.fuse(sampler)):
            fusions.append(fusion)
            done.update(fusion.samplers)
    for sampler in samplers:
        try:
            if sampler.node not in done:
                fusions.append(warps.fuse(sampler))
        except Unsupported as refusal:
            refusals[sampler.node] = str(refusal)
    return fusions, refusals
