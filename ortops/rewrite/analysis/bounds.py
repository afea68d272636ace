"""The bounds of a coordinate that is clamped, and then perhaps scaled and shifted."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from ortops._graph.facts import Unsupported, kind
from ortops.rewrite.analysis import operators
from ortops.rewrite.analysis.algebra import Element, Expr, lift
from ortops.rewrite.analysis.functions import is_integer, not_negative
from ortops.rewrite.analysis.positions import broadcast_position
from ortops.rewrite.analysis.site import Knowledge

CLAMPS = ("Clip", "Max", "Min")
SCALINGS = ("Add", "Sub", "Mul", "Div")
_MOST_STEPS = 8
# float32 holds such bounds exactly, so that rounding takes no value past them.
_FINEST, _LARGEST = 256, 1 << 15


class Bounds(NamedTuple):
    """None is no bound."""

    low: Expr | None = None
    high: Expr | None = None


def _is_at_most(shapes: Knowledge, a: Expr, b: Expr) -> bool:
    """True if that is certain, given that the axes which a gather reads are not empty."""
    return not_negative(b - a) or ((b - a).number is None and shapes.is_length(b - a + 1))


def _is_exact(bound: Expr) -> bool:
    return is_integer(bound * _FINEST) and all(-_LARGEST <= each <= _LARGEST for each in bound.terms.values())


def _fixed(shapes: Knowledge, element: Element) -> Expr | None:
    data = shapes.constant(element.value)
    if data is not None and data.size == 1:
        return lift(Fraction(data.item())) if math.isfinite(data.item()) else None
    formula = shapes.index(element.value, element.position)
    return formula if _is_exact(formula) and not formula.indices else None


def _clamped(shapes: Knowledge, old: Bounds, low: Expr | None, high: Expr | None) -> Bounds:
    """The upper bound is applied last."""
    if low is not None:
        old = Bounds(low, old.high if old.high is not None and _is_at_most(shapes, low, old.high) else None)
    if high is not None:
        old = Bounds(old.low if old.low is not None and _is_at_most(shapes, old.low, high) else None, high)
    return old


def _scaled(shapes: Knowledge, old: Bounds, operator: str, other: Expr) -> Bounds:
    if operator == "Div" and other.number:
        operator, other = "Mul", lift(1 / Fraction(other.number))
    if operator == "Div" or not _is_exact(other) or (operator == "Mul" and not _is_at_most(shapes, lift(0), other)):
        return Bounds()
    step = {"Add": Expr.__add__, "Sub": Expr.__sub__, "Mul": Expr.__mul__}[operator]
    results = (step(each, other) if each is not None and _is_exact(each) else None for each in old)
    return Bounds(*(each if each is not None and _is_exact(each) else None for each in results))


def bounds_of(shapes: Knowledge, source: Callable[[Element], Element], element: Element, steps: int = 0) -> Bounds:
    """`source` looks through the nodes that only copy."""
    element = source(element)
    node = element.value.producer()
    if node is None or kind(node) not in (*CLAMPS, *SCALINGS) or steps > _MOST_STEPS:
        return Bounds()
    operator = kind(node)
    try:
        operators.check_described(node, shapes.opset)
        dims = shapes.of(element.value)
        operands = [
            Element(x, broadcast_position(element.position, dims, shapes.of(x))) if x else None for x in node.inputs
        ]
    except Unsupported:
        return Bounds()
    if operator in ("Add", "Mul", "Max", "Min"):
        operands.sort(key=lambda each: each is not None and shapes.is_fixed(each.value))
    data, *others = operands
    numbers = [_fixed(shapes, each) if each and shapes.is_fixed(each.value) else None for each in others]
    if data is None or any(each and number is None for each, number in zip(others, numbers, strict=True)):
        return Bounds()
    shapes.explained.add(element.value)
    old = bounds_of(shapes, source, data, steps + 1)
    first, second, *_ = (*numbers, None, None)
    if operator == "Clip":
        return _clamped(shapes, old, first, second)
    if first is None or second is not None:
        return Bounds()
    if operator in CLAMPS:
        return _clamped(shapes, old, first, None) if operator == "Max" else _clamped(shapes, old, None, first)
    return _scaled(shapes, old, operator, first)
