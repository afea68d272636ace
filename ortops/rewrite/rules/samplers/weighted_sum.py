"""Finds a tensor that is a weighted sum of samples, from one or several samplers."""

from __future__ import annotations

from collections.abc import Mapping

import onnx_ir as ir

from ortops._graph.facts import Unsupported, kind
from ortops.rewrite.analysis.algebra import Element, Expr, Position
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.tracer import Tracer

# For each sampler's result, the samples that the sum takes from it, each with its weight.
Levels = dict[ir.Value, list[tuple[Element, Element]]]


class SumTracer(Tracer):
    """Looks only into the nodes between the samplers and the sum."""

    def __init__(self, shapes: Shapes, paths: Mapping[ir.Value, list[ir.Node]]) -> None:
        super().__init__(shapes)
        self._paths = paths
        self._between = set().union(*paths.values())

    def _weighs(self, node: ir.Node) -> bool:
        return sum(any(length != 1 for length in self.shapes.get(value) or ()) for value in node.inputs) > 1

    def is_plainly_none(self) -> bool:
        """A quick way to tell most sums for which `levels` would fail: they add something else, or weigh twice."""
        terms = (value for node in self._between if kind(node) in ("Add", "Sum") for value in filter(None, node.inputs))
        if any(value.producer() not in self._between and not self.shapes.is_fixed(value) for value in terms):
            return True
        weighings = {node for node in self._between if kind(node) in ("Mul", "MatMul", "Einsum") and self._weighs(node)}
        return any(len(weighings.intersection(path)) > 1 for path in self._paths.values())

    def enter(self, node: ir.Node, element: Element) -> None:
        if node not in self._between:
            raise Unsupported("it holds no samples")

    def levels(self, total: ir.Value, position: Position) -> Levels:
        formula: Expr = self.element(total, position)
        levels: Levels = {}
        for term, coefficient in formula.terms.items():
            elements = [atom for atom in term if isinstance(atom, Element)]
            elements.sort(key=lambda atom: atom.value not in self._paths)
            if coefficient != 1 or len(term) != 2 or [x.value in self._paths for x in elements] != [True, False]:
                raise Unsupported("it is not a weighted sum of samples")
            levels.setdefault(elements[0].value, []).append((elements[0], elements[1]))
        return levels
