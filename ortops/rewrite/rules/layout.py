"""Folds the Transposes around an operator into its `channels_last` attribute."""

from __future__ import annotations

from typing import Any, NamedTuple

import onnx_ir as ir

from ortops._graph.facts import kind, required_input
from ortops._graph.nodes import input_at, only_consumer, replace_node
from ortops._schema.operators import DOMAIN
from ortops.rewrite.analysis.algebra import Length, product
from ortops.rewrite.analysis.batches import has_equal_batches, note_equal_batches
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.report import node_label

_OPERATORS = ("GridSample", "MatrixWarp", "FieldWarp", "Resize2D", "ResizeTrilinear", "ResizeNearest")
_TO_FIRST = {4: [0, 3, 1, 2], 5: [0, 4, 1, 2, 3]}
_TO_LAST = {4: [0, 2, 3, 1], 5: [0, 2, 3, 4, 1]}


def _transposed_rank(node: ir.Node | None, permutations: dict[int, list[int]]) -> int:
    """The rank if the node is a Transpose by one of these permutations, and otherwise 0."""
    perm = node.attributes.get("perm") if node is not None and kind(node) == "Transpose" else None
    order = [] if perm is None or perm.is_ref() else list(perm.as_ints())
    return len(order) if order in permutations.values() else 0


def _is_smaller(shapes: Shapes, a: ir.Value, b: ir.Value) -> bool:
    first, second = (product(shapes.get(each) or [Length(each, 0).expr]).number for each in (a, b))
    return first is not None and second is not None and first < second


class Transposes(NamedTuple):
    """The rank of the Transpose on each side of the operator, or 0 where there is none."""

    before: int
    after: int
    last: ir.Node  # the node that gives the result


def require(node: ir.Node, shapes: Shapes) -> Transposes | None:
    """There is a pair of Transposes, or a single one that can move to a smaller tensor on the other side."""
    layout, image, result = node.attributes.get("channels_last"), input_at(node, 0), node.outputs[0]
    if node.op_type not in _OPERATORS or image is None or (layout and layout.value != 0):
        return None
    reader = only_consumer(result)
    # ONNX Runtime transposes a constant once, when it loads the model.
    before = 0 if shapes.is_folded(image) else _transposed_rank(image.producer(), _TO_FIRST)
    after = _transposed_rank(reader, _TO_LAST)
    pays = (
        (before and before == after)
        or (before and not after and _is_smaller(shapes, result, image) and only_consumer(image) is node)
        or (after and not before and (shapes.is_folded(image) or _is_smaller(shapes, image, result)))
    )
    return Transposes(before, after, reader if reader is not None and after else node) if pays else None


def fold(node: ir.Node, transposes: Transposes) -> ir.Node:
    """Returns the operator's new node."""
    image, (rank_before, rank_after, last) = required_input(node, 0), transposes
    before = image.producer()
    nodes = [] if rank_before else [ir.node("Transpose", [image], {"perm": _TO_LAST[rank_after]})]
    source = before.inputs[0] if before is not None and rank_before else nodes[0].outputs[0]
    attributes: dict[str, Any] = {**node.attributes, "channels_last": 1}
    folded = ir.node(node.op_type, [source, *node.inputs[1:]], attributes, domain=DOMAIN)
    nodes.append(folded)
    if not rank_after:
        nodes.append(ir.node("Transpose", folded.outputs, {"perm": _TO_FIRST[rank_before]}))
    for each in nodes:
        each.outputs[0].type = image.type
    name, node.name, are_equal = node_label(node), None, has_equal_batches(node)
    replace_node(last, nodes)
    folded = last if rank_after else folded
    folded.name = name
    if are_equal:
        note_equal_batches(folded)
    if last is not node and node.graph is not None:
        node.graph.remove(node, safe=True)
    return folded
