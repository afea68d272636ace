"""Operators that make a tensor out of lengths and a few numbers, and the shape of a sampler's result."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from ortops.rewrite._analysis import tables
from ortops.rewrite._analysis.algebra import ZERO, Dims, Expr, Position, lift, product, total
from ortops.rewrite._analysis.functions import base_spacing, is_integer, maximum, quotient, reciprocal
from ortops.rewrite._analysis.site import ARITHMETIC_RULES, SHAPE_RULES, Site, rule, static
from ortops.rewrite._graph.facts import Unsupported


@rule(SHAPE_RULES, "Constant")
def _constant_dims(site: Site) -> list[Expr]:
    (name,) = site.node.attributes
    data = site.attribute(name)
    return [lift(length) for length in (data.shape.numpy() if name == "value" else np.shape(data))]


def shape_values(site: Site) -> Dims:
    return site.shape(0)[site.attribute("start") : site.attribute("end")]


@rule(SHAPE_RULES, "Shape")
def _shape_dims(site: Site) -> list[Expr]:
    return [lift(len(shape_values(site)))]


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
    if step.number is None or step == 0 or not is_integer(step):
        return [None]  # The count of a fractional step depends on rounding.
    if not site.dtype(0).is_integer() and not _holds_whole_numbers(site):
        return [None]
    if distance.number is not None:
        return [lift(max(math.ceil(Fraction(distance.number) / step.number), 0))]
    size = abs(static(step))
    return [quotient(maximum(distance * (1 if step.number > 0 else -1), ZERO) + (size - 1), lift(size))]


def _holds_whole_numbers(site: Site) -> bool:
    """Tells whether a floating-point Range's bounds are exact: whole constants, or integers that were cast."""

    def is_whole(operand: int) -> bool:
        value = site.node.inputs[operand]
        assert value is not None
        if (data := site.tracer.shapes.constants.evaluate(value)) is not None:
            return bool(np.all(data % 1 == 0))
        node = value.producer()
        return (
            node is not None
            and node.op_type in ("Cast", "CastLike")
            and Site(site.tracer, node, value).dtype(0).is_integer()
        )

    return all(map(is_whole, range(3)))


@rule(ARITHMETIC_RULES, "Range")
def _range(site: Site, position: Position) -> Expr:
    (start,), (step,) = site.required_values(0), site.required_values(2)
    # A runtime adds the step again and again, so that rounding piles up unless the sums are exact.
    if not site.dtype(0).is_integer() and not (is_integer(start * 256) and is_integer(step * 256)):
        raise Unsupported("its steps are rounded")
    return start + step * position[0]


@rule(SHAPE_RULES, "AffineGrid", "ortops::AffineGrid")
def _affine_grid_dims(site: Site) -> list[Expr]:
    _, _, *spatial = site.required_values(1)
    return [site.shape(0)[0], *spatial, lift(len(spatial))]


@rule(ARITHMETIC_RULES, "AffineGrid", "ortops::AffineGrid")
def _affine_grid(site: Site, position: Position) -> Expr:
    batch, *spatial, component = position
    corners = bool(site.attribute("align_corners", 0))
    base = [
        (index * 2 + 1 - length) * reciprocal(base_spacing(length, corners))
        for index, length in zip(spatial, site.dims[1:-1], strict=True)
    ]
    columns = enumerate([*reversed(base), lift(1)])
    return total(site.element(0, (batch, component, lift(column))) * factor for column, factor in columns)


@rule(SHAPE_RULES, "ortops::GridSample")
def _grid_sample_dims(site: Site) -> Dims:
    image, grid = site.shape(0), site.shape(1)
    spatial = grid[2:] if site.attribute("planar_grid", 0) else grid[1:-1]
    return (image[0], *spatial, image[-1]) if site.attribute("channels_last", 0) else (*image[:2], *spatial)
