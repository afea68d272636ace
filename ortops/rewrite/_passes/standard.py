"""Puts the standard form of our nodes in their place."""

from __future__ import annotations

from collections.abc import Callable

import onnx_ir as ir

from ortops._graph.builder import Builder
from ortops._graph.facts import Unsupported, is_ours
from ortops._graph.nodes import nodes_of, replace_node
from ortops.rewrite._passes import hiding
from ortops.rewrite._passes.opset import raise_opset
from ortops.rewrite._passes.rewrite import Rewrite
from ortops.rewrite.report import node_label
from ortops.rewrite.standard import expand


def _needed_opset(node: ir.Node, opset: int) -> int:
    trial = Builder(opset)
    try:
        expand(node, trial, node.inputs)
    except Unsupported as refusal:
        raise ValueError(f"{node.op_type} '{node_label(node)}' has no standard form: {refusal}") from None
    trial.discard()
    return trial.needed_opset


def _complete_shapes(rewrite: Rewrite, nodes: list[ir.Node]) -> None:
    """Standard forms depend on ranks, which ONNX's inference loses, for example in a Loop."""
    for value in (value for node in nodes for value in filter(None, node.inputs) if value.shape is None):
        if (dims := rewrite.shapes.get(value)) is not None:
            value.shape = ir.Shape([None] * len(dims))


def prepare(rewrite: Rewrite, lowest_opset: int = 0, wanted: Callable[[ir.Node], bool] = is_ours) -> list[ir.Node]:
    """Returns the wanted ones of our nodes, with the model at an opset that can express them all."""
    rewrite.infer()
    # The standard form depends on types and ranks, which can differ between the calls of a function.
    rewrite.inline(is_ours)
    for key, function in list(rewrite.model.functions.items()):
        if any(map(is_ours, nodes_of(function.graph))):
            del rewrite.model.functions[key]  # nothing calls it, or it would have been inlined
    nodes = list(filter(wanted, rewrite.nodes()))
    _complete_shapes(rewrite, nodes)
    needed = max([lowest_opset, *(_needed_opset(node, rewrite.opset) for node in nodes)])
    if needed > rewrite.opset:
        raise_opset(rewrite, needed)
        _complete_shapes(rewrite, nodes)
    return nodes


def expand_node(rewrite: Rewrite, node: ir.Node) -> None:
    builder = Builder(rewrite.opset)
    expand(node, builder, node.inputs)
    rewrite.record("replaced", node, "standard operators")
    replace_node(node, builder.nodes)


def expand_in_place(rewrite: Rewrite, wanted: Callable[[ir.Node], bool] = is_ours) -> None:
    if not any(map(wanted, rewrite.nodes())):
        return
    hiding.hide_from_standard_forms(rewrite, wanted)
    for node in prepare(rewrite, wanted=wanted):
        expand_node(rewrite, node)
    rewrite.changed()
