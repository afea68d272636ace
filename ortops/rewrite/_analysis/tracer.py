"""Follows one element of a tensor backwards through the graph."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import onnx_ir as ir

from ortops.rewrite._analysis import rules, tables  # noqa: F401  (importing the rules enters them)
from ortops.rewrite._analysis.algebra import Element, Expr, Position
from ortops.rewrite._analysis.positions import check_block
from ortops.rewrite._analysis.site import ARITHMETIC_RULES, MOVEMENT_RULES, REFUSALS, Site, kind
from ortops.rewrite._graph.facts import Unsupported, element_type
from ortops.rewrite.report import node_label

if TYPE_CHECKING:
    from ortops.rewrite._analysis.shapes import Shapes

# These bound the work for one question, whatever the graph. Stopping early is always right, only less useful.
_DEEPEST = 64
_MOST_STEPS = 4000
_MOST_TERMS = 256
_LONGEST_ATOM = 20_000

_EXACT_ENOUGH = (ir.DataType.FLOAT, ir.DataType.DOUBLE, ir.DataType.INT32, ir.DataType.INT64, ir.DataType.BOOL)


@dataclasses.dataclass
class Effort:
    """The work on the current question, by all tracers together."""

    depth: int = 0
    steps: int = 0


def is_movement(node: ir.Node) -> bool:
    """Tells whether the node only copies elements."""
    if kind(node) in ("Cast", "CastLike") and node.inputs[0] is not None:
        return node.outputs[0].dtype is not None and node.outputs[0].dtype == node.inputs[0].dtype
    return kind(node) in MOVEMENT_RULES


class Tracer:
    """Where it cannot or should not go on, the answer holds that tensor's element as an unknown.

    Subclasses say where it should not, by raising Unsupported from `enter` and `keep`.
    """

    def __init__(self, shapes: Shapes) -> None:
        self.shapes = shapes
        self._known: dict[Element, Expr] = {}
        self._stops: dict[Element, str] = {}

    def enter(self, node: ir.Node, element: Element) -> None:
        """Called before looking into the node that makes `element`."""

    def keep(self, result: Expr) -> None:
        """Called with what was found there."""

    def element(self, value: ir.Value, position: Position) -> Expr:
        element = Element(value, position)
        if element not in self._known:
            effort = self.shapes.effort
            effort.steps = effort.steps + 1 if effort.depth else 0
            effort.depth += 1
            try:
                self._known[element] = self._explain(element)
            except REFUSALS as refusal:
                self._known[element] = element.expr
                self._stops[element] = str(refusal) if isinstance(refusal, Unsupported) else "it is malformed"
            finally:
                effort.depth -= 1
        return self._known[element]

    def why(self, element: Element) -> str:
        """Says where and why the analysis stopped at this unknown."""
        node = element.value.producer()
        place = f"'{element.value.name}'" if node is None else f"{node.op_type} '{node_label(node)}'"
        return f"{place}: {self._stops[element]}"

    def _explain(self, element: Element) -> Expr:
        value, node = element.value, element.value.producer()
        if node is None or kind(node) == "Constant":
            if (table := self.shapes.constants.evaluate(value)) is not None:
                return tables.element(table, element.position)
            overridable = value.is_graph_input() and value.const_value is not None
            raise Unsupported("callers can override it" if overridable else "it is an input")
        if self.shapes.effort.depth > _DEEPEST or self.shapes.effort.steps > _MOST_STEPS:
            raise Unsupported("it is too far from the sampler")
        self.enter(node, element)
        try:
            result = self._apply_rule(node, element)
        except Unsupported:
            if (table := self.shapes.constants.evaluate(value)) is None:
                raise
            return tables.element(table, element.position)
        if len(result.terms) > _MOST_TERMS or any(len(atom.key) > _LONGEST_ATOM for atom in result.factors()):
            raise Unsupported("its formula is too long")
        for atom in result.walk():
            check_block(atom)
        self.keep(result)
        return result

    def _apply_rule(self, node: ir.Node, element: Element) -> Expr:
        rule = MOVEMENT_RULES.get(kind(node)) or ARITHMETIC_RULES.get(kind(node))
        if rule is None:
            raise Unsupported("it is neither affine arithmetic nor a rearrangement")
        if not is_movement(node) and (dtype := element_type(element.value)) not in _EXACT_ENOUGH:
            raise Unsupported(f"it rounds to {dtype.name.lower()}, which a fused operator would not")
        return rule(Site(self, node, element.value), element.position)


class MovementTracer(Tracer):
    """Finds the tensor that an element was copied from."""

    def enter(self, node: ir.Node, element: Element) -> None:
        if not is_movement(node):
            raise Unsupported("it computes")

    def keep(self, result: Expr) -> None:
        if not isinstance(result.atom, Element):
            raise Unsupported("it is a constant")
