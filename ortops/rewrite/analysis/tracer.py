"""Follows one element of a tensor backwards through the graph."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import onnx_ir as ir

from ortops._graph.facts import Interrupted, Unsupported, as_refusal, element_type, kind
from ortops.rewrite.analysis import operators, tables
from ortops.rewrite.analysis.algebra import Element, Expr, Position
from ortops.rewrite.analysis.positions import Cut, check_block
from ortops.rewrite.analysis.site import ARITHMETIC_RULES, MOVEMENT_RULES, Knowledge, Site
from ortops.rewrite.report import node_label

# These bound the work for one question, whatever the graph. Stopping early is always right, only less useful.
_DEEPEST = 64
_MOST_STEPS = 4000
_MOST_TERMS = 256
_HEAVIEST_FORMULA = 10_000
_LONGEST_NUMBER_BITS = 400

_EXACT_ENOUGH = (ir.DataType.FLOAT, ir.DataType.DOUBLE, ir.DataType.INT32, ir.DataType.INT64, ir.DataType.BOOL)
_INTEGER_LIMITS: dict[ir.DataType | None, int] = {ir.DataType.INT32: 2**31, ir.DataType.INT64: 2**63}


def is_movement(node: ir.Node) -> bool:
    """Tells whether the node only copies elements."""
    if (operator := kind(node)) in ("Cast", "CastLike") and node.inputs[0] is not None:
        return node.outputs[0].dtype is not None and node.outputs[0].dtype == node.inputs[0].dtype
    return operator in MOVEMENT_RULES


def has_rule(value: ir.Value) -> bool:
    """Tells whether a tracer might look into it."""
    return (operator := kind(value.producer())) in MOVEMENT_RULES or operator in ARITHMETIC_RULES


def _check_size(formula: Expr, dtype: ir.DataType | None) -> None:
    if (formula.atom is not None and formula.weight <= _HEAVIEST_FORMULA) or formula.number in (0, 1):
        return
    numbers = formula.terms.values()
    too_precise = any((abs(x.numerator) | x.denominator).bit_length() > _LONGEST_NUMBER_BITS for x in numbers)
    if too_precise or len(numbers) > _MOST_TERMS or formula.weight > _HEAVIEST_FORMULA:
        raise Interrupted("its formula is too long")
    if (limit := _INTEGER_LIMITS.get(dtype)) and any(not -limit <= each <= limit - 1 for each in numbers):
        raise Unsupported("it overflows")


class Tracer:
    """Where it cannot or should not go on, the answer holds that tensor's element as an unknown.

    Subclasses say where it should not, by raising Unsupported from `enter` and `keep`.
    """

    def __init__(self, shapes: Knowledge) -> None:
        self.shapes = shapes
        self._known: dict[Element, Expr] = {}
        self._tables: dict[Element, tuple[np.ndarray, Expr | Unsupported]] = {}
        self._stops: dict[Element, Unsupported] = {}
        self._cuts: dict[Element, Cut] = {}

    def enter(self, node: ir.Node, element: Element) -> None:
        """Called before looking into the node that makes `element`."""

    def keep(self, site: Site, element: Element, result: Expr) -> None:
        """Called with what was found there."""

    def table(self, value: ir.Value) -> np.ndarray | None:
        """The constant that is read where no rule goes on."""
        return self.shapes.constant(value)

    def forget(self) -> None:
        self._known.clear()

    def element(self, value: ir.Value, position: Position) -> Expr:
        return self.follow(Element(value, position))

    def follow(self, element: Element) -> Expr:
        if (formula := self._known.get(element)) is None:
            effort = self.shapes.effort
            effort.steps = effort.steps + 1 if effort.depth else 0
            effort.depth += 1
            try:
                formula = self._explain(element)
            except Exception as error:
                formula = element.expr
                self._stops[element] = as_refusal(error).with_traceback(None)
                if isinstance(error, Cut):
                    self._cuts.setdefault(element, error)
            finally:
                effort.depth -= 1
            self._known[element] = formula
        return formula

    def why(self, element: Element) -> str:
        """Says where and why the analysis stopped at this unknown."""
        node = element.value.producer()
        place = f"'{element.value.name}'" if node is None else f"{node.op_type} '{node_label(node)}'"
        return f"{place}: {self._stops.get(element, 'it is a length')}"

    def was_interrupted(self, element: Element) -> bool:
        return isinstance(self._stops.get(element), Interrupted)

    def cut_in(self, elements: Iterable[Element]) -> Cut | None:
        """A cut with which the analysis of these elements would have gone further."""
        return next((self._cuts[each] for each in elements if each in self._cuts), None)

    def _explain(self, element: Element) -> Expr:
        value, node = element.value, element.value.producer()
        if node is None or kind(node) == "Constant":
            if (table := self.table(value)) is not None:
                return self._read(table, element)
            overridable = value.is_graph_input() and value.const_value is not None
            raise Unsupported("callers can override it" if overridable else "it is an input")
        if self.shapes.effort.depth > _DEEPEST or self.shapes.effort.steps > _MOST_STEPS:
            raise Interrupted("it is too far from the sampler")
        self.enter(node, element)
        self.shapes.tried.add(value)
        site = Site(self.shapes, self.follow, node, value)
        try:
            result = self.apply_rule(site, element)
        except Unsupported:
            if (table := self.table(value)) is None:
                raise
            return self._read(table, element)
        finally:
            if self._cuts and (cut := self.cut_in(operand for operand, _ in site.read)):
                self._cuts[element] = cut
        for atom in result.walk():
            check_block(atom)
        self.keep(site, element, result)
        self.shapes.explained.add(value)
        return result

    def _read(self, table: np.ndarray, element: Element) -> Expr:
        """Compares a table with its line only once, even if all else is forgotten."""
        known = self._tables.get(element)
        if known is None or known[0] is not table:
            try:
                known = table, tables.element(table, element.position)
            except Unsupported as refusal:
                known = table, refusal.with_traceback(None)
            self._tables[element] = known
        if isinstance(known[1], Unsupported):
            raise known[1]
        return known[1]

    def apply_rule(self, site: Site, element: Element) -> Expr:
        """If this refuses a constant, its table is read instead."""
        node, operator = site.node, kind(site.node)
        rule = MOVEMENT_RULES.get(operator) or ARITHMETIC_RULES.get(operator)
        if rule is None:
            raise Unsupported("it is neither affine arithmetic nor a rearrangement")
        if not is_movement(node) and (dtype := element_type(element.value)) not in _EXACT_ENOUGH:
            raise Unsupported(f"it rounds to {dtype.name.lower()}, which a fused operator would not")
        operators.check_described(node, self.shapes.opset)
        result = rule(site, element.position)
        _check_size(result, element.value.dtype)
        if operator in ARITHMETIC_RULES and operator != "Where" and not self.shapes.is_fixed(element.value):
            self._check_nothing_drops(site, result)
        return result

    def _check_nothing_drops(self, site: Site, result: Expr) -> None:
        """Zero times an element is not 0, nor is the element less itself, if it is not finite."""
        for atom in {atom for _, operand in site.read for atom in operand.walk()}.difference(result.walk()):
            is_float = isinstance(atom, Element) and (atom.value.dtype or ir.DataType.FLOAT).is_floating_point()
            if isinstance(atom, Element) and is_float and not self.shapes.is_fixed(atom.value):
                raise Unsupported("a term cancels in it, which would pass on a NaN")


class MovementTracer(Tracer):
    """Finds the tensor that an element was copied from."""

    def __init__(self, shapes: Knowledge) -> None:
        super().__init__(shapes)
        self._copied_from: dict[Element, Element] = {}

    def trail(self, value: ir.Value, position: Position) -> list[Element]:
        """The element, and the same one in each tensor that it has passed through, the earliest last."""
        self.element(value, position)
        found = [Element(value, position)]
        while found[-1] in self._copied_from and len(found) < _DEEPEST:
            found.append(self._copied_from[found[-1]])
        return found

    def enter(self, node: ir.Node, element: Element) -> None:
        if not is_movement(node):
            raise Unsupported("it computes")

    def keep(self, site: Site, element: Element, result: Expr) -> None:
        if not isinstance(result.atom, Element):
            raise Unsupported("it is a constant")
        self._copied_from[element] = site.read[-1][0]
