"""Follows a result to the nodes that read it, and hands a fused operator's result to them."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence

import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops._graph.facts import Unsupported, kind
from ortops._graph.nodes import readers
from ortops.rewrite.analysis.algebra import Dims, Element, Index, Length, Position, product
from ortops.rewrite.analysis.positions import digits, lengths, position_of, ravel, unravel
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.tracer import MovementTracer, is_movement
from ortops.rewrite.writing.emitter import Emitter

_LONGEST_PATH = 24


def shape_beforehand(node: ir.Node, shapes: Shapes) -> Dims:
    """The shape of a result, for the nodes that are to compute it. They cannot read it from that result."""
    dims = shapes.of(node.outputs[0])
    if any(Length(node.outputs[0], axis).expr == length for axis, length in enumerate(dims)):
        raise Unsupported("its shape is not known before it is computed")
    return dims


def _next_step(value: ir.Value) -> ir.Node | None:
    nodes = list(itertools.islice(readers(value), 2))
    return None if value.is_graph_output() or len(nodes) != 1 or len(nodes[0].outputs) != 1 else nodes[0]


class Paths:
    """The nodes that a value passes through for as long as it has one reader, which moves or is of `kinds`.

    Samples that go into one chain of sums share most of their paths. It holds until the graph is edited.
    """

    def __init__(self, kinds: Collection[str] = ()) -> None:
        self._kinds = kinds
        self._known: dict[ir.Value, list[ir.Node]] = {}

    def of(self, value: ir.Value) -> list[ir.Node]:
        steps = []
        while value not in self._known:
            if (node := _next_step(value)) is None or not (kind(node) in self._kinds or is_movement(node)):
                self._known[value] = []
            else:
                steps.append((value, node))
                value = node.outputs[0]
        path = self._known[value]
        for value, node in reversed(steps):
            self._known[value] = path = [node, *path[: _LONGEST_PATH - 1]]
        return path


def deliver(emitter: Emitter, result: Tensor, axes: Sequence[Index], node: ir.Node, position: Position) -> ir.Node:
    """Shapes a result that runs over `axes`, and holds the node's output at `position`.

    Returns the node to replace: a later one, if that has the elements in the result's order.
    """
    shapes, tracer = emitter.shapes, MovementTracer(emitter.shapes)
    own_dims = shape_beforehand(node, shapes)
    moves = [node, *itertools.takewhile(lambda each: each.graph is node.graph, Paths().of(node.outputs[0]))]
    flat = ravel(position_of(axes), lengths(axes))
    for last in reversed(moves):
        try:
            dims = shapes.of(last.outputs[0])
            source = tracer.element(last.outputs[0], unravel(flat, dims))
        except Unsupported:
            continue
        if source.atom == Element(node.outputs[0], position) and product(dims) == product(lengths(axes)):
            emitter.finish(result, dims)
            return last
    order = [axis for index in position for axis in digits(index)[0]]
    present = [axis for axis in axes if axis.length != 1]
    emitter.finish(emitter.reorder(result, present, order), own_dims)
    return node
