"""Folds the Transposes around an operator into its `channels_last` attribute."""

from __future__ import annotations

import math
from typing import Any

import onnx_ir as ir

from ortops._operators import DOMAIN
from ortops.rewrite._graph import replace_node
from ortops.rewrite.fusion._symbolic.site import kind
from ortops.rewrite.report import Report

_OPERATORS = ("GridSample", "MatrixWarp", "FieldWarp", "WindowSample", "ResizeTrilinear", "ResizeNearest")


def _permutation(node: ir.Node | None) -> list[int]:
    perm = node.attributes.get("perm") if node is not None and kind(node) == "Transpose" else None
    return [] if perm is None or perm.is_ref() else list(perm.as_ints())


def _to_first(rank: int) -> list[int]:
    return [0, rank - 1, *range(1, rank - 1)]


def _to_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def _size(value: ir.Value) -> int | None:
    return math.prod(value.shape.numpy()) if value.shape is not None and value.shape.is_static() else None


def fold_channels_last(node: ir.Node, report: Report) -> None:
    """Folds if the result is transposed back, or else if transposing the result is less work than the image."""
    layout = node.attributes.get("channels_last")
    if node.domain != DOMAIN or node.op_type not in _OPERATORS or (layout is not None and layout.value != 0):
        return
    image, result = node.inputs[0] if node.inputs else None, node.outputs[0]
    before = None if image is None else image.producer()
    rank = len(_permutation(before))
    if image is None or before is None or rank < 4 or _permutation(before) != _to_first(rank):
        return
    result_rank = 4 if node.op_type == "WindowSample" else rank
    after = [each for each in result.consumers() if _permutation(each) == _to_last(result_rank)]
    is_undone = not result.is_graph_output() and len(after) == len(result.consumers()) == 1
    is_smaller = (_size(result) or math.inf) < (_size(image) or 0) and len(image.consumers()) == 1
    if not (is_undone and after[0].graph is node.graph) and not is_smaller:
        return

    report.fused(node, f"{node.op_type} (channels_last)")
    attributes: dict[str, Any] = {**node.attributes, "channels_last": 1}
    folded = ir.node(node.op_type, [before.inputs[0], *node.inputs[1:]], attributes, domain=DOMAIN)
    if is_undone and after[0].graph is node.graph:
        replace_node(after[0], [folded])
        folded.name = node.name
    else:
        replace_node(node, [folded, ir.node("Transpose", folded.outputs, {"perm": _to_first(result_rank)})])
