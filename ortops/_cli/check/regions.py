"""The values that a rewrite has replaced, and how each of the two models computes them."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator
from pathlib import Path

import onnx_ir as ir

from ortops._cli.check.graphs import Piece, Side, measures
from ortops._cli.check.heads import Head, reduces
from ortops._graph.facts import is_ours
from ortops._graph.files import load_model
from ortops._graph.nodes import subgraphs
from ortops.rewrite import flatten


@dataclasses.dataclass(frozen=True, eq=False)
class Region:
    """A value that both models have but compute differently, and how each gets it from the values that they share."""

    before: ir.Value
    after: ir.Value
    reference: Piece
    candidate: Piece
    head: Head | None = None  # if the region became a resize that reduces

    @property
    def operators(self) -> list[str]:
        return [node.op_type for node in self.candidate.nodes if is_ours(node)]

    def __str__(self) -> str:
        return f"'{self.before.name}' ({', '.join(self.operators) or 'standard operators'})"


class Pair:
    """The original and the rewritten model. A value that both have has the same name in both."""

    def __init__(self, original: Path, rewritten: Path, replaced: Collection[str]) -> None:
        old, new = _load(original), _load(rewritten)
        self.original, self.rewritten = Side(old, "the original"), Side(new, "the optimized model")
        self.counterparts: dict[ir.Value, ir.Value] = {}
        self._match(old.graph, new.graph)
        # No rewrite alters a constant. If one has been, its readers show it.
        altered = {after for after, before in self.counterparts.items() if _content(after) != _content(before)}
        changed = [
            value
            for value in self.counterparts
            if (node := value.producer()) and (value.name in replaced or not altered.isdisjoint(node.inputs))
        ]

        ends = set(changed)
        # What follows from constants and shapes stays in the pieces, since a fusion may rely on its values.
        self._borders = {
            value
            for after, before in self.counterparts.items()
            if after in ends or measures(after.producer()) or self.rewritten.varies(after)
            for value in (after, before)
        }
        self.regions = [self._region(value) for value in changed]

    def cut(self, side: Side, result: ir.Value, also_fed: Collection[ir.Value] = ()) -> Piece:
        return side.cut([result], lambda value: value in also_fed or (value is not result and value in self._borders))

    def _region(self, after: ir.Value) -> Region:
        before = self.counterparts[after]
        reference, candidate = self.cut(self.original, before), self.cut(self.rewritten, after)
        head = Head.ending_in(before, self.original.varies) if reduces(candidate) and not reduces(reference) else None
        if head is not None:
            # Both forms start before the resize, even where the models store what follows for other readers.
            inner = head.values
            reference = self.original.cut([before], lambda value: value in self._borders and value not in inner)
        return Region(before, after, reference, candidate, head)

    def _match(self, old: ir.Graph, new: ir.Graph) -> None:
        named = {value.name: value for value in _own_values(old) if value.name}
        for after in _own_values(new):
            if (before := named.get(after.name or "")) is not None:
                self.counterparts[after] = before
                nodes = before.producer(), after.producer()
                if nodes[0] and nodes[1] and nodes[0].op_type == nodes[1].op_type and not after.index():
                    for bodies in zip(subgraphs(nodes[0]), subgraphs(nodes[1]), strict=False):
                        self._match(*bodies)


def _load(path: Path) -> ir.Model:
    model = load_model(path)
    flatten(model)
    return model


def _content(value: ir.Value) -> object:
    tensor = value.const_value
    return None if tensor is None or tensor.dtype == ir.DataType.STRING else hash(tensor.tobytes())


def _own_values(graph: ir.Graph) -> Iterator[ir.Value]:
    yield from graph.inputs
    yield from graph.initializers.values()
    for node in graph:
        yield from node.outputs
        yield from (value for value in node.inputs if value and value.graph is None)  # a sparse initializer
