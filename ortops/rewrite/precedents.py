"""Networks repeat their blocks. A match that was proved for one block holds for each that has the same nodes.

Two blocks are the same if all that a proof may have read is: the nodes that compute constants and shapes, those that
only copy, and those that the analysis has looked through. Where these end, the tensors need only be alike.
"""

from __future__ import annotations

import collections
import dataclasses
from typing import Generic, TypeVar

import numpy as np
import onnx_ir as ir

from ortops._graph.facts import is_ours, kind
from ortops.rewrite.analysis.algebra import Expr, product
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.site import ARITHMETIC_RULES
from ortops.rewrite.analysis.tracer import is_movement
from ortops.rewrite.rule import Match
from ortops.rewrite.writing.emitter import Emitter

_MOST_PRECEDENTS = 8  # A pyramid has a block of its own for each level.
_MOST_VALUES = 1024

_Match = TypeVar("_Match", bound=Match)
_Twins = dict[ir.Value | None, ir.Value | None]


class Precedents(Generic[_Match]):
    """For a rule that finds all of its matches before the first is carried out."""

    def __init__(self) -> None:
        self._found: collections.deque[tuple[ir.Node, _Match]] = collections.deque(maxlen=_MOST_PRECEDENTS)

    def note(self, last: ir.Node, match: _Match) -> None:
        """`last` ends the block."""
        self._found.appendleft((last, match))

    def recall(self, last: ir.Node) -> _Match | None:
        for earlier, match in self._found:
            if (twins := _twins(earlier, last, match)) and (repeated := _repeated(match, twins)):
                return repeated
        return None


def _are_alike(old: ir.Value, new: ir.Value, shapes: Shapes) -> bool:
    return old is new or (
        shapes.get(old) == shapes.get(new)
        and old.dtype == new.dtype
        and shapes.is_fixed(old) == shapes.is_fixed(new)
        and shapes.is_folded(old) == shapes.is_folded(new)
    )


def _setting(attribute: ir.Attr) -> object:
    data = attribute.value
    if attribute.type == ir.AttributeType.TENSOR:
        return data.dtype, data.shape, object() if type(data) is ir.ExternalTensor else data.tobytes()
    return attribute.type, data


def _do_the_same(old: ir.Node, new: ir.Node) -> bool:
    """For two nodes of one kind."""
    if (old.overload, len(old.inputs), len(old.outputs)) != (new.overload, len(new.inputs), len(new.outputs)):
        return False
    a, b = old.attributes.data, new.attributes.data
    are_set_alike = a.keys() == b.keys() and all(a[x] is b[x] or _setting(a[x]) == _setting(b[x]) for x in a)
    return are_set_alike and (not is_ours(old) or old.meta.data == new.meta.data)


def _hold_the_same(old: ir.Value, new: ir.Value, shapes: Shapes) -> bool:
    a, b = shapes.constant(old), shapes.constant(new)
    if a is None or b is None or a.dtype.kind not in "biuf":
        return False
    return np.array_equal(a.view(f"u{a.itemsize}"), b.view(f"u{b.itemsize}"))


def _twins(earlier: ir.Node, last: ir.Node, match: Match) -> _Twins | None:
    """For each value of the earlier block, the one that has its place in the other. None if the blocks differ."""
    shapes, own = match.emitter.shapes, {match.node, *match.subjects}
    pending, twins = [earlier.outputs[0]], _Twins({None: None, earlier.outputs[0]: last.outputs[0]})
    lengths: set[Expr] = set()
    constants: list[tuple[ir.Value, ir.Value]] = []
    for old in pending:
        new, node = twins[old], old.producer()
        if new is None or (dims := shapes.get(old)) is None or not _are_alike(old, new, shapes):
            return None
        lengths.update([length for length in dims if length.number is None])
        other, operator = new.producer(), kind(node)
        if (other is not node and operator != kind(other)) or len(pending) > _MOST_VALUES:
            return None
        if node is None or other is None or operator == "Constant":
            constants += [(old, new)] * (old is not new and shapes.is_fixed(old))
            continue
        is_read = old in shapes.explained or shapes.is_fixed(old) or node in own or is_movement(node)
        if not is_read and operator not in ARITHMETIC_RULES:
            continue
        if old is not new and not (_do_the_same(node, other) and old.index() == new.index()):
            return None
        for value, twin in zip(node.inputs, other.inputs, strict=True):
            # No proof rests on a node that the analysis stopped at, but with other operands it might go on.
            if not is_read and value and twin and not (old in shapes.tried and shapes.is_fixed(value)):
                if not _are_alike(value, twin, shapes):
                    return None
            elif value not in twins:
                twins[value] = twin
                pending += filter(None, [value])
            elif twins[value] is not twin:
                return None
    constants.sort(key=lambda pair: product(shapes.of(pair[0])).number or 0)  # A large one is read from disk.
    if not all(_hold_the_same(*pair, shapes) for pair in constants):
        return None
    # The blocks' lengths are the same formulas, and so the new nodes get them from the same tensors.
    return twins if all(twins.setdefault(x, x) is x for length in lengths for x in length.values) else None


def _repeated(match: _Match, twins: _Twins) -> _Match | None:
    emitter = Emitter(match.emitter.shapes)
    emitter.assumes, emitter.passes, emitter.copies = match.emitter.assumes, match.emitter.passes, match.emitter.copies
    nodes, places = match.emitter.builder.nodes, [node.outputs[0] for node in (match.node, *match.subjects)]
    lengths = (x for each in emitter.assumes for x in vars(each).values() if isinstance(x, Expr))
    read = {*places, *(value for node in nodes for value in node.inputs)}.difference(x.outputs[0] for x in nodes)
    if not read <= twins.keys() or any(twins.get(x) is not x for length in lengths for x in length.values):
        return None
    for node in nodes:
        result = emitter.builder.add(node.domain, node.op_type, [twins[x] for x in node.inputs], node.attributes.data)
        twins[node.outputs[0]], result.type = result, node.outputs[0].type
    replaced, *subjects = (twins[value].producer() for value in places)  # type: ignore[union-attr]
    return dataclasses.replace(match, node=replaced, emitter=emitter, subjects=subjects)  # type: ignore[arg-type]
