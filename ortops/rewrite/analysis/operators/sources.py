"""Operators that make a tensor out of lengths and a few numbers."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from ortops._graph.facts import Unsupported, kind, required_input
from ortops.rewrite.analysis import tables
from ortops.rewrite.analysis.algebra import ZERO, Dims, Expr, Position, lift, product
from ortops.rewrite.analysis.functions import is_integer, maximum, quotient
from ortops.rewrite.analysis.positions import static
from ortops.rewrite.analysis.site import ARITHMETIC_RULES, SHAPE_RULES, Site, rule

_LARGEST_EXACT_BOUND = 1 << 23
_EXACT = _LARGEST_EXACT_BOUND >> 8  # in steps of 1/256


@rule(SHAPE_RULES, "Constant")
def _constant_dims(site: Site) -> list[Expr]:
    (name,) = site.node.attributes
    data = site.attribute(name)
    if name == "sparse_value":
        raise Unsupported("it is sparse")
    return [lift(length) for length in (data.shape.numpy() if name == "value" else np.shape(data))]


@rule(SHAPE_RULES, "RandomNormal", "RandomUniform")
def _random_dims(site: Site) -> list[Expr]:
    return site.required_values(0, "shape")


def shape_values(site: Site) -> Dims:
    return site.shape(0)[site.attribute("start") : site.attribute("end")]


@rule(SHAPE_RULES, "Shape")
def _shape_dims(site: Site) -> list[Expr]:
    return [lift(len(site.shape(0)[site.attribute("start") : site.attribute("end")]))]


@rule(SHAPE_RULES, "Size")
def _size_dims(site: Site) -> Dims:
    return ()


@rule(ARITHMETIC_RULES, "Shape")
def _shape(site: Site, position: Position) -> Expr:
    return shape_values(site)[static(position[0])]


@rule(ARITHMETIC_RULES, "Size")
def _size(site: Site, position: Position) -> Expr:
    return product(site.shape(0))


@rule(SHAPE_RULES, "ConstantOfShape")
def _filled_dims(site: Site) -> list[Expr]:
    return site.required_values(0)


@rule(ARITHMETIC_RULES, "ConstantOfShape")
def _filled(site: Site, position: Position) -> Expr:
    filling = site.attribute("value")
    return ZERO if filling is None else tables.element(filling.numpy().reshape(()), ())


@rule(SHAPE_RULES, "Range")
def _range_dims(site: Site) -> list[Expr | None]:
    (start,), (limit,), (step,) = map(site.required_values, range(3))
    distance = limit - start
    if step.number is None or step == 0:
        return [None]
    if not site.dtype(0).is_integer() and not _holds_whole_numbers(site):
        return [_rounded_count(*map(site.constant, range(3)))]
    if distance.number is not None:
        return [lift(max(math.ceil(Fraction(distance.number) / step.number), 0))]
    size = abs(static(step))
    return [quotient(maximum(distance * (1 if step.number > 0 else -1), ZERO) + (size - 1), lift(size))]


def _rounded_count(start: np.ndarray | None, limit: np.ndarray | None, step: np.ndarray | None) -> Expr | None:
    """ONNX Runtime divides in double."""
    if start is None or limit is None or step is None:
        return None
    return lift(max(math.ceil((limit.item() - start.item()) / step.item()), 0))


def _holds_whole_numbers(site: Site) -> bool:
    """Tells whether a floating-point Range's bounds are exact: whole constants, or integers that were cast."""

    def is_whole(operand: int) -> bool:
        if (data := site.constant(operand)) is not None:
            return bool(np.all(data % 1 == 0) and np.abs(data).max() <= _LARGEST_EXACT_BOUND)
        node = required_input(site.node, operand).producer()
        if node is None or kind(node) not in ("Cast", "CastLike"):
            return False
        source = required_input(node, 0)
        return site.shapes.is_fixed(source) and source.dtype is not None and source.dtype.is_integer()

    return all(map(is_whole, range(3)))


@rule(ARITHMETIC_RULES, "Range")
def _range(site: Site, position: Position) -> Expr:
    (start,), (step,) = site.required_values(0), site.required_values(2)
    # A runtime adds the step again and again, so that rounding piles up unless the sums are exact.
    is_exact = all(is_integer(each * 256) and -_EXACT < (each.number or 0) < _EXACT for each in (start, step))
    if not site.dtype(0).is_integer() and not is_exact:
        raise Unsupported("its steps are rounded")
    return start + step * position[0]
