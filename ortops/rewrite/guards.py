"""A rewrite that rests on an assumption runs only where that holds. Elsewhere the model's own nodes do.

y = If(the flow is as large as the image) { FieldWarp(x, flow) } else { GridSample(x, base + flow) }
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence

import onnx_ir as ir

from ortops._graph.builder import Builder, Tensor
from ortops._graph.facts import is_ours, kind, required_input
from ortops._graph.nodes import nodes_of, upstream
from ortops.rewrite.analysis.algebra import ONE, ZERO
from ortops.rewrite.analysis.assumptions import GUARD, AllEqual, Assumptions, Equal, Finite, NotZero, Pays, lengths_in
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.writing.emitter import Emitter


def lengths_hold(emitter: Emitter, assumptions: Assumptions) -> Tensor | None:
    """None if there is nothing to test."""
    pairs = sorted(((x.first, x.second) for x in assumptions if isinstance(x, Equal)), key=repr)
    bounds = [(ONE, x.length) for x in assumptions if isinstance(x, NotZero)]
    bounds += [(ZERO, x.surplus) for x in assumptions if isinstance(x, Pays)]
    if len(pairs) == 1 and not bounds:
        return emitter.vector(pairs[0][:1]).op("Equal", emitter.vector(pairs[0][1:]), dtype=ir.DataType.BOOL)
    bounds = [*sorted(bounds, key=repr), *pairs, *((second, first) for first, second in pairs)]
    if not bounds:
        return None
    excess = operator.sub(*map(emitter.vector, zip(*bounds, strict=True)))
    return (excess.op("ReduceMax") if len(bounds) > 1 else excess) < 1


def _both(first: Tensor | None, second: Tensor) -> Tensor:
    return second if first is None else first.op("And", second)


class Guard:
    """The driver writes the second branch last, when it is known which of the old nodes nothing else needs."""

    def __init__(
        self,
        node: ir.Node,
        new: Sequence[ir.Node],
        assumptions: Assumptions,
        shapes: Shapes,
        shared: Callable[[Assumptions], ir.Value],
    ) -> None:
        self.node, self._assumptions, result = node, assumptions, new[-1].outputs[0]
        self.old = ir.Node(node.domain, node.op_type, node.inputs, list(node.attributes.values()))
        self._fused = ir.Graph([], [result], nodes=new, name="ortops_fused")
        result.type = node.outputs[0].type

        emitter, nothing = Emitter(shapes), Builder(shapes.opset)
        empty = ir.Graph([], [nothing.lift([], result.dtype or ir.DataType.FLOAT).value], nodes=nothing.nodes)
        branches = {"then_branch": self._fused, "else_branch": empty}
        groups: list[Assumptions] = [each.pairs for each in assumptions if isinstance(each, AllEqual)]
        lengths = lengths_in(assumptions)
        main, condition = shapes.model.graph, None
        if lengths and node.graph is main and all(x.producer() is None for length in lengths for x in length.values):
            groups.insert(0, frozenset(each for each in assumptions if isinstance(each, Equal | NotZero | Pays)))
        else:
            condition = lengths_hold(emitter, assumptions)
        for group in groups:
            condition = _both(condition, emitter.existing(shared(group)))
        self._tests_lengths = condition is not None
        emitter.builder.add("", "If", [condition or emitter.builder.lift([True], ir.DataType.BOOL)], branches)
        self.nodes = emitter.builder.nodes
        self.nodes[-1].meta[GUARD] = assumptions

    def finiteness(self, shapes: Shapes) -> Tensor | None:
        """The whole condition, if a part of it had to wait until the operator's inputs were settled."""
        if Finite() not in self._assumptions:
            return None
        inside, builder = nodes_of(self._fused), Builder(shapes.opset)
        starts = (value for node in filter(is_ours, inside) for value in node.inputs[1:])
        reached = upstream(starts, stops=lambda node: node not in inside or kind(node) == "Shape")
        read = (value for node in inside if kind(node) != "Shape" for value in node.inputs if value in reached)
        squares = []
        for value in dict.fromkeys(filter(None, read)):
            dtype, is_own = value.dtype or ir.DataType.FLOAT, value.producer() in inside
            if dtype.is_floating_point() and not is_own and not shapes.is_fixed(value):
                wide = Tensor(builder, value, dtype).cast(dtype if dtype == ir.DataType.DOUBLE else ir.DataType.FLOAT)
                squares.append(wide.op("ReduceSumSquare", keepdims=0).cast(ir.DataType.FLOAT))
        lengths = Tensor(builder, required_input(self.node, 0), ir.DataType.BOOL) if self._tests_lengths else None
        return _both(lengths, functools.reduce(operator.add, squares) < math.inf) if squares else None
