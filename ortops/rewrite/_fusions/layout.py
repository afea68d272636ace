"""Folds the Transposes around an operator into its `channels_last` attribute."""

from __future__ import annotations

import math
from typing import Any

import onnx_ir as ir

from ortops._operators import DOMAIN
from ortops.rewrite._analysis.site import kind
from ortops.rewrite._graph.nodes import input_at, replace_node
from ortops.rewrite.report import Report

_OPERATORS = ("GridSample", "MatrixWarp", "FieldWarp", "ResizeTrilinear", "ResizeNearest")
_TO_FIRST = {4: [0, 3, 1, 2], 5: [0, 4, 1, 2, 3]}
_TO_LAST = {4: [0, 2, 3, 1], 5: [0, 2, 3, 4, 1]}


def _transposed_rank(node: ir.Node | None, permutations: dict[int, list[int]]) -> int:
    """The rank if the node is a Transpose by one of these permutations, and otherwise 0."""
    perm = node.attributes.get("perm") if node is not None and kind(node) == "Transpose" else None
    order = [] if perm is None or perm.is_ref() else list(perm.as_ints())
    return len(order) if order in permutations.values() else 0


def _only_reader(value: ir.Value) -> ir.Node | None:
    readers = value.consumers()
    return readers[0] if len(readers) == 1 and not value.is_graph_output() else None


def _is_smaller(a: ir.Value, b: ir.Value) -> bool:
    sizes = [math.prod(x.shape.numpy()) for x in (a, b) if x.shape is not None and x.shape.is_static()]
    return len(sizes) == 2 and sizes[0] < sizes[1]


def fold_channels_last(node: ir.Node, report: Report) -> None:
    """Removes a pair of Transposes. A single one moves to the other side if the tensor there is smaller."""
    layout, image, result = node.attributes.get("channels_last"), input_at(node, 0), node.outputs[0]
    if node.domain != DOMAIN or node.op_type not in _OPERATORS or image is None or (layout and layout.value != 0):
        return
    before, after = image.producer(), _only_reader(result)
    rank_before = _transposed_rank(before, _TO_FIRST)
    rank_after = _transposed_rank(after, _TO_LAST) if after is not None and after.graph is node.graph else 0
    if not (
        (rank_before and rank_before == rank_after)
        or (rank_before and not rank_after and _only_reader(image) is node and _is_smaller(result, image))
        or (rank_after and not rank_before and _is_smaller(image, result))
    ):
        return

    report.fused(node, f"{node.op_type} (channels_last)")
    nodes = [] if rank_before else [ir.node("Transpose", [image], {"perm": _TO_LAST[rank_after]})]
    source = before.inputs[0] if before is not None and rank_before else nodes[0].outputs[0]
    attributes: dict[str, Any] = {**node.attributes, "channels_last": 1}
    folded = ir.node(node.op_type, [source, *node.inputs[1:]], attributes, domain=DOMAIN)
    nodes.append(folded)
    if not rank_after:
        nodes.append(ir.node("Transpose", folded.outputs, {"perm": _TO_FIRST[rank_before]}))
    for each in nodes:
        each.outputs[0].type = image.type
    if after is not None and rank_after:
        replace_node(after, nodes)
        assert node.graph is not None
        node.graph.remove(node, safe=True)
    else:
        replace_node(node, nodes)
        nodes[-1].name = None
    folded.name = node.name
