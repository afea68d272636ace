"""The shape of every value, as polynomials in the lengths of earlier values.

ONNX's inference loses track in the shape arithmetic that exporters write, and cannot say that a length is H × W.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from ortops.rewrite._analysis.algebra import Dims, Element, Expr, Length, lift
from ortops.rewrite._analysis.constants import Constants
from ortops.rewrite._analysis.site import REFUSALS, SHAPE_RULES, Site, kind
from ortops.rewrite._analysis.tracer import Effort, Tracer
from ortops.rewrite._graph.facts import Unsupported
from ortops.rewrite._graph.nodes import subgraphs

_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")


class _LengthTracer(Tracer):
    def enter(self, node: ir.Node, element: Element) -> None:
        dtype = element.value.dtype
        if not self.shapes.is_fixed(element.value) and (dtype is None or dtype.is_floating_point()):
            raise Unsupported("it depends on data")


class Shapes:
    """Covers the main graph or a function's body, with the graphs inside it. It does not follow later edits."""

    def __init__(self, root: ir.Graph, opsets: Mapping[str, int]) -> None:
        self.opset = opsets.get("", 0)
        self.effort = Effort()
        self.tracer = _LengthTracer(self)
        self.constants = Constants(self, opsets)
        self._dims: dict[ir.Value, Dims] = {}
        self._fixed: set[ir.Value] = set()
        self._visit(root, ChainMap())

    def of(self, value: ir.Value) -> Dims:
        if value not in self._dims:
            raise Unsupported(f"the rank of '{value.name}' is unknown")
        return self._dims[value]

    def length(self, value: ir.Value, axis: int) -> Expr:
        """A number if the length is one, and otherwise a question to this very value, whatever names say."""
        dims = self._dims.get(value, ())
        return dims[axis] if axis < len(dims) and dims[axis].number is not None else Length(value, axis).expr

    def is_fixed(self, value: ir.Value) -> bool:
        """Tells whether the value follows from constants and shapes alone."""
        return value in self._fixed

    def _visit(self, graph: ir.Graph, names: ChainMap[str, Expr]) -> None:
        for value in graph.inputs:
            self._record(value, None, names)
        for value in graph.initializers.values():
            if not value.is_graph_input() and value.const_value is not None:
                self._fixed.add(value)
                self._dims[value] = tuple(map(lift, value.const_value.shape.numpy()))
        for node in graph:
            bodies = list(subgraphs(node))
            for body in bodies:
                self._visit(body, names.new_child())
            repeatable = node.domain == "" and not bodies and not node.op_type.startswith(_RANDOM)
            if kind(node) in ("Shape", "Size") or (repeatable and self._fixed.issuperset(filter(None, node.inputs))):
                self._fixed.update(node.outputs)
            for value in node.outputs:
                try:
                    derived = SHAPE_RULES[kind(node)](Site(self.tracer, node, value))
                except REFUSALS:
                    derived = None
                self._record(value, derived, names)

    def _record(self, value: ir.Value, derived: Sequence[Expr | None] | None, names: ChainMap[str, Expr]) -> None:
        """Fills what no rule derived from the value's annotation, in which equal names mean equal lengths."""
        declared = None if value.shape is None else [x if isinstance(x, int) else x.value for x in value.shape]
        if derived is None:
            if declared is None:
                return
            derived = [None] * len(declared)
        if declared is None or len(declared) != len(derived):
            declared = [None] * len(derived)
        dims = []
        for axis, (length, label) in enumerate(zip(derived, declared, strict=True)):
            if length is None and isinstance(label, int) and label >= 0:
                length = lift(label)
            # People name the axes of outputs carelessly, such as "height" for half the height.
            if isinstance(label, str) and label not in ("", "?") and not (value.is_graph_output() and value.producer()):
                named = names.setdefault(label, length or Length(value, axis).expr)
                length = length or named
            dims.append(length or Length(value, axis).expr)
        self._dims[value] = tuple(dims)
