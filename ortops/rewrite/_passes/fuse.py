"""Carries out the fusions."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.builder import INT64, Builder, Tensor
from ortops._graph.equal_axes import zero_if_equal
from ortops._graph.facts import Interrupted, as_refusal, element_type, kind, required_input
from ortops._graph.nodes import replace_node, root_graphs, upstream
from ortops._schema.operators import DOMAIN
from ortops.rewrite._passes.rewrite import Rewrite
from ortops.rewrite.analysis.batches import COORDINATES
from ortops.rewrite.rules import copies, layout
from ortops.rewrite.rules.samplers.plan import LOWEST_OPSET, plan
from ortops.rewrite.rules.samplers.sampler import Fusion
from ortops.rewrite.rules.shape_reads import release_shape_reads


def fuse(rewrite: Rewrite) -> None:
    shared = _skip_copies(rewrite)
    folded = _fold_layouts(rewrite)
    shared = {folded.get(node, node): side for node, side in shared.items()}
    samplers = [node for node in rewrite.nodes() if kind(node) == "ortops::GridSample"]
    found = plan(rewrite.model, samplers, rewrite.shapes)
    fusions = list(dict.fromkeys(found.fusions.values()))
    for node, side in shared.items():
        if node not in found.fusions:
            rewrite.record("fused", node, f"{node.op_type} (one {side} for the batch)")
    for node in samplers:
        if fusion := found.fusions.get(node):
            sharing = f", one {shared[node]} for the batch" if node in shared else ""
            stop = f", up to {fusion.interruption}" if fusion.interruption else ""
            rewrite.record("fused", node, fusion.description + sharing + stop, becomes=fusion.replaced)
        else:
            rewrite.record("not fused", node, found.refusals[node])
    _check_axis_names(rewrite, [each for each in fusions if each.emitter.shapes.aliases])
    for fusion in fusions:
        replace_node(fusion.replaced, fusion.emitter.builder.nodes)
    if fusions:
        _release_shape_reads(rewrite)


def _release_shape_reads(rewrite: Rewrite) -> None:
    for root in root_graphs(rewrite.model):
        release_shape_reads(root, rewrite.shapes)


def _skip_copies(rewrite: Rewrite) -> dict[ir.Node, str]:
    """Returns the samplers that have an input less to repeat, with its name."""
    shared: dict[ir.Node, str] = {}
    if rewrite.opset < LOWEST_OPSET:
        return shared
    shapes, changed = rewrite.shapes, False
    for node in rewrite.nodes():
        if node.domain == DOMAIN and node.op_type in COORDINATES:
            try:
                if side := copies.skip_repeats(node, shapes):
                    shared[node] = side
                changed |= copies.skip_copies(node, shapes)
            except Exception as error:
                if isinstance(refusal := as_refusal(error), Interrupted):
                    rewrite.record("not fused", node, f"the repeats of its inputs: {refusal}")
    if changed or shared:
        _release_shape_reads(rewrite)
        rewrite.changed()
    return shared


def _fold_layouts(rewrite: Rewrite) -> dict[ir.Node, ir.Node]:
    """Returns the node that stands for each folded one."""
    shapes, folded = rewrite.shapes, {}
    for node in rewrite.nodes():
        if node.domain == DOMAIN and (transposes := layout.require(node, shapes)):
            rewrite.record("fused", node, f"{node.op_type} (channels_last)", becomes=transposes.last)
            folded[node] = layout.fold(node, transposes)
    if folded:
        rewrite.changed()
    return folded


def _check_axis_names(rewrite: Rewrite, fusions: Sequence[Fusion]) -> None:
    """Makes these fusions wait for a check of the equalities that they rely on."""
    if not fusions:
        return
    involved = upstream(each.replaced.outputs[0] for each in fusions)
    aliases = fusions[0].emitter.shapes.aliases
    pairs = [((a.value, a.axis), (b.value, b.axis)) for a, b in aliases.items() if a.value in involved]
    if not pairs:
        return
    check = Builder(rewrite.opset)
    zero = zero_if_equal(check, pairs).value
    rewrite.model.graph[0].prepend(check.nodes)
    for fusion in fusions:
        nodes, builder = fusion.emitter.builder.nodes, Builder(rewrite.opset)
        (call,) = (node for node in nodes if node.domain == DOMAIN)
        index = 1 if call.op_type == "DeformableAttention" else len(call.inputs) - 1  # the smallest input
        settings = required_input(call, index)
        dtype = element_type(settings)
        call.replace_input_with(
            index, (Tensor(builder, settings, dtype) + Tensor(builder, zero, INT64).cast(dtype)).value
        )
        nodes[nodes.index(call) : nodes.index(call)] = builder.nodes
