"""Finds where two models differ, knowing only that a rewrite keeps the names of the values that it still computes."""

from __future__ import annotations

import dataclasses
import hashlib
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from ortops._cli.check.graphs import Piece, Side, measures
from ortops._cli.check.heads import Head, reduces
from ortops._graph import protos
from ortops._graph.facts import is_ours
from ortops._graph.files import load_model
from ortops._graph.nodes import nodes_of, root_graphs, subgraphs
from ortops._schema.operators import DOMAIN, OPERATORS

# A second rewrite may give such a name to another value, once the first is gone.
_MADE_UP_NAME = re.compile(r"ortops_\d+")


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
    """The original and the rewritten model, with the functions that were rewritten inlined."""

    def __init__(self, original: Path, rewritten: Path, rewrite: Callable[[ir.Model], object]) -> None:
        old, new = _load(original), _load(rewritten)
        self._names: dict[ir.Value, str | None] = {}
        self.is_matched = True
        if touched := {key for key in old.functions if _body(old, key) != _body(new, key)}:
            _inline(old, touched)
            _inline(new, touched)
            # The names of inlined values depend on the order of inlining. A rewrite of `old` has those of `old`.
            twin = _load(original)
            _inline(twin, touched)
            rewrite(twin)
            self._take_names(new, protos.from_proto(protos.to_proto(twin)))
        self.original, self.rewritten = Side(old, "the original"), Side(new, "the optimized model")
        self.counterparts: dict[ir.Value, ir.Value] = {}
        changed = self._match(old.graph, new.graph) if self.is_matched else []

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

    def _take_names(self, model: ir.Model, twin: ir.Model) -> None:
        twin.graph.sort()
        nodes, twins = nodes_of(model.graph), nodes_of(twin.graph)
        self.is_matched = [node.op_type for node in nodes] == [node.op_type for node in twins]
        for node, other in zip(nodes, twins, strict=False):
            for values, named in ((node.inputs, other.inputs), (node.outputs, other.outputs)):
                self._names.update((a, b.name) for a, b in zip(values, named, strict=False) if a and b)

    def _match(self, old: ir.Graph, new: ir.Graph) -> list[ir.Value]:
        """Notes the counterparts of the values in `new`, and returns those that other nodes compute than before."""
        named = {value.name: value for value in _own_values(old) if value.name}

        def namesake(value: ir.Value) -> ir.Value | None:
            return named.get(self._names.get(value, value.name) or "")

        for value in (*new.inputs, *new.initializers.values()):
            before = namesake(value)
            if before and not before.producer() and _content(before.const_value) == _content(value.const_value):
                self.counterparts[value] = before
        changed = []
        for node in new:
            pairs = {value: before for value in node.outputs if (before := namesake(value))}
            earlier = next((before.producer() for before in pairs.values()), None)
            inside = None if earlier is None else self._changes_inside(earlier, node)
            if inside is None:
                pairs = {value: each for value, each in pairs.items() if not _MADE_UP_NAME.fullmatch(each.name or "")}
            changed += list(pairs) if inside is None else inside
            self.counterparts.update(pairs)
        return changed

    def _is_same(self, old: ir.Value | None, new: ir.Value | None) -> bool:
        if old and new and old.graph is None and new.graph is None and old.name == new.name:
            self.counterparts[new] = old  # a sparse initializer
        return old is new if old is None or new is None else self.counterparts.get(new) is old

    def _changes_inside(self, old: ir.Node, new: ir.Node) -> list[ir.Value] | None:
        """Returns the changed values in a node's bodies, or None if the node itself has changed."""
        if _signature(old) != _signature(new) or not all(map(self._is_same, old.inputs, new.inputs)):
            return None
        changed = []
        for before, after in zip(subgraphs(old), subgraphs(new), strict=True):
            changed += self._match(before, after)
            if len(before.outputs) != len(after.outputs) or not all(map(self._is_same, before.outputs, after.outputs)):
                return None
        return changed


def _load(path: Path) -> ir.Model:
    """Leaves out what makes a model portable, since the kernels take its place."""
    model = load_model(path)
    for key in [key for key in model.functions if key[0] == DOMAIN and key[1] in OPERATORS]:
        del model.functions[key]
    for node in filter(is_ours, nodes_of(*root_graphs(model))):
        for name in [name for name in node.attributes if name.startswith("__")]:
            del node.attributes[name]
    model.graph.sort()
    return model


def _body(model: ir.Model, key: ir.OperatorIdentifier) -> object:
    return [ir.to_proto(node) for node in model.functions[key]] if key in model.functions else None


def _inline(model: ir.Model, keys: Collection[ir.OperatorIdentifier]) -> None:
    InlinePass(lambda function: function.identifier() in keys)(model)


def _own_values(graph: ir.Graph) -> Iterator[ir.Value]:
    yield from graph.inputs
    yield from graph.initializers.values()
    for node in graph:
        yield from node.outputs


def _content(tensor: ir.TensorProtocol | None) -> object:
    if tensor is None:
        return None
    array = np.ascontiguousarray(tensor.numpy()).reshape(-1)
    elements = (
        array.tolist() if tensor.dtype == ir.DataType.STRING else hashlib.sha256(array.view(np.uint8).data).digest()
    )
    return tensor.dtype, tensor.shape.numpy(), elements


def _signature(node: ir.Node) -> object:
    def content(attribute: ir.Attr) -> object:
        if attribute.type == ir.AttributeType.TENSOR:
            return _content(attribute.as_tensor())
        is_body = attribute.type == ir.AttributeType.GRAPH
        return None if is_body else ir.serde.serialize_attribute(attribute).SerializeToString()

    attributes = {name: content(attribute) for name, attribute in node.attributes.items()}
    return node.op_identifier(), len(node.inputs), len(node.outputs), attributes
