"""Networks repeat their blocks. A match that was proved for one block holds for each that has the same nodes.

Two blocks are the same if all that a proof may have read is: the nodes that compute constants and shapes, those that
only copy, and those that the analysis has looked through. Where these end, the tensors need only be alike.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Container
from typing import Generic, TypeVar

import numpy as np
import onnx_ir as ir

from ortops._cached import cached
from ortops._graph.facts import is_ours, kind
from ortops.rewrite.analysis.algebra import product
from ortops.rewrite.analysis.assumptions import lengths_in
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.site import ARITHMETIC_RULES
from ortops.rewrite.analysis.tracer import is_movement
from ortops.rewrite.rule import Match
from ortops.rewrite.writing.emitter import Emitter

_MOST_PRECEDENTS = 8  # A pyramid has a block of its own for each level.
_MOST_VALUES = 1024

_Match = TypeVar("_Match", bound=Match)
_Pairs = list[tuple[ir.Value | None, ir.Value | None]]
_Twins = dict[ir.Value | None, ir.Value | None]


def _setting(attribute: ir.Attr) -> object:
    data = attribute.value
    if attribute.type == ir.AttributeType.TENSOR:
        return data.dtype, data.shape, object() if type(data) is ir.ExternalTensor else data.tobytes()
    return attribute.type, data


class _Looks:
    """What is compared of a value. Each is compared with several precedents, and each of theirs with many blocks."""

    def __init__(self, value: ir.Value, shapes: Shapes) -> None:
        self.value, self.node, self.dims = value, value.producer(), shapes.get(value)
        self.operator, self.is_fixed = kind(self.node), shapes.is_fixed(value)
        self.outside = self.dims, value.dtype, self.is_fixed, shapes.is_folded(value)

    @cached
    def is_copy(self) -> bool:
        return self.node is not None and is_movement(self.node)

    @cached
    def work(self) -> tuple[object, ...]:
        """What its node does, beside its kind."""
        node = self.node
        assert node is not None
        settings = {name: _setting(each) for name, each in node.attributes.data.items()}
        notes = node.meta.data if is_ours(node) else None
        return node.overload, len(node.inputs), len(node.outputs), self.value.index(), settings, notes


class Precedents(Generic[_Match]):
    """For a rule that finds all of its matches before the first is carried out."""

    def __init__(self) -> None:
        self._found: collections.deque[tuple[ir.Node, _Match]] = collections.deque(maxlen=_MOST_PRECEDENTS)
        self._comparisons = functools.cache(_Comparison)

    def note(self, last: ir.Node, match: _Match) -> None:
        """`last` ends the block."""
        match.emitter.builder.prune()
        self._found.appendleft((last, match))

    def recall(self, last: ir.Node) -> _Match | None:
        for earlier, match in self._found:
            twins = self._comparisons(match.emitter.shapes).twins(earlier, last, {match.node, *match.subjects})
            if twins and (repeated := _repeated(match, twins)):
                return repeated
        return None


def _hold_the_same(old: ir.Value, new: ir.Value, shapes: Shapes) -> bool:
    a, b = shapes.constant(old), shapes.constant(new)
    if a is None or b is None or a.dtype.kind not in "biuf":
        return False
    return np.array_equal(a.view(f"u{a.itemsize}"), b.view(f"u{b.itemsize}"))


class _Comparison:
    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes
        self._looks = functools.cache(functools.partial(_Looks, shapes=shapes))
        # Along a chain, each comparison would otherwise walk back to its start.
        self._unlike: set[tuple[ir.Value, ir.Value | None]] = set()

    def twins(self, earlier: ir.Node, last: ir.Node, own: Container[ir.Node | None]) -> _Twins | None:
        """For each value of the earlier block, the one that has its place in the other. None if the blocks differ."""
        pending, twins = [earlier.outputs[0]], _Twins({None: None, earlier.outputs[0]: last.outputs[0]})
        reached_from: dict[ir.Value, ir.Value] = {}
        for old in pending:
            operands = self._operands(old, twins[old], own) if len(pending) <= _MOST_VALUES else None
            if operands is None:
                while old in reached_from and old.producer() not in own:  # Another block need not look past those.
                    self._unlike.add((old, twins[old]))
                    old = reached_from[old]
                return None
            for value, twin in operands:
                if value is not None and value not in twins:
                    twins[value], reached_from[value] = twin, old
                    pending.append(value)
                elif twins[value] is not twin:
                    return None
        block = list(map(self._looks, pending))
        constants = [
            x for x in block if x.is_fixed and x.operator in ("", "Constant") and twins[x.value] is not x.value
        ]
        constants.sort(key=lambda each: product(each.dims or ()).number or 0)  # A large one is read from disk.
        if not all(_hold_the_same(x.value, twins[x.value], self._shapes) for x in constants):  # type: ignore[arg-type]
            return None
        # The blocks' lengths are the same formulas, and so the new nodes get them from the same tensors.
        measured = set().union(*[length.values for each in block for length in each.dims or ()])
        return twins if all(twins.setdefault(x, x) is x for x in measured) else None

    def _operands(self, old: ir.Value, new: ir.Value | None, own: Container[ir.Node | None]) -> _Pairs | None:
        """Those that must be twins for these two to be. None if they differ anyway."""
        if new is None or (old, new) in self._unlike:
            return None
        a, b, shapes = self._looks(old), self._looks(new), self._shapes
        if a.dims is None or a.operator != b.operator or a.outside != b.outside:
            return None
        if a.node is None or b.node is None or a.operator == "Constant":
            return []
        is_read = a.is_fixed or old in shapes.explained or a.node in own or a.is_copy
        if not is_read and a.operator not in ARITHMETIC_RULES:
            return []
        if old is not new and a.work != b.work:
            return None
        pairs = list(zip(a.node.inputs, b.node.inputs, strict=True))
        if is_read:
            return pairs
        # No proof rests on a node that the analysis stopped at, but with other operands it might go on.
        loose = [(x, y) for x, y in pairs if x and y and not (old in shapes.tried and shapes.is_fixed(x))]
        are_alike = all(self._looks(x).outside == self._looks(y).outside for x, y in loose)
        return [pair for pair in pairs if pair not in loose] if are_alike else None


def _repeated(match: _Match, twins: _Twins) -> _Match | None:
    emitter = Emitter(match.emitter.shapes)
    emitter.assumes, emitter.passes, emitter.copies = match.emitter.assumes, match.emitter.passes, match.emitter.copies
    emitter.stretched = match.emitter.stretched
    nodes, places = match.emitter.builder.nodes, [node.outputs[0] for node in (match.node, *match.subjects)]
    lengths = lengths_in(emitter.assumes)
    read = {*places, *(value for node in nodes for value in node.inputs)}.difference(x.outputs[0] for x in nodes)
    if not read <= twins.keys() or any(twins.get(x) is not x for length in lengths for x in length.values):
        return None
    for node in nodes:
        result = emitter.builder.add(node.domain, node.op_type, [twins[x] for x in node.inputs], node.attributes.data)
        twins[node.outputs[0]], result.type = result, node.outputs[0].type
    replaced, *subjects = (twins[value].producer() for value in places)  # type: ignore[union-attr]
    return dataclasses.replace(match, node=replaced, emitter=emitter, subjects=subjects)  # type: ignore[arg-type]
