"""Follows a result to the nodes that read it, and hands a fused operator's result to them."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence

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


def path_from(value: ir.Value, kinds: Collection[str] = ()) -> Iterator[ir.Node]:
    """Yields the nodes that a value passes through for as long as it has one reader, which moves or is of `kinds`."""
    for _ in range(_LONGEST_PATH):
        nodes = list(itertools.islice(readers(value), 2))
        if value.is_graph_output() or len(nodes) != 1 or len(nodes[0].outputs) != 1:
            return
        if not (is_movement(nodes[0]) or kind(nodes[0]) in kinds):
            return
        yield nodes[0]
        value = nodes[0].outputs[0]


def deliver(emitter: Emitter, result: Tensor, axes: Sequence[Index], node: ir.Node, position: Position) -> ir.Node:
    """Shapes a result that runs over `axes`, and holds the node's output at `position`.

    Returns the node to replace: a later one, if that has the elements in the result's order.
    """
    shapes, tracer = emitter.shapes, MovementTracer(emitter.shapes)
    own_dims = shape_beforehand(node, shapes)
    moves = [node, *itertools.takewhile(lambda each: each.graph is node.graph, path_from(node.outputs[0]))]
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
