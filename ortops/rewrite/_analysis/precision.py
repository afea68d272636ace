"""Keeps a fusion from reordering arithmetic in which large numbers cancel.

A fused operator computes the formula multiplied out. `(field - origin) × scale` is exact for a large origin where
`field × scale - origin × scale` is not, and `(field + large) - large` rounds where the formula does not. So the tracer
notes for each element how far from 0 the offsets on the way to it reach, in that element's units. Where they reach
far beyond the image, the sum that brought them in is not looked into: the model's own nodes compute it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ortops.rewrite._analysis.algebra import Atom, Element, Expr, Index, Position
from ortops.rewrite._analysis.functions import estimate
from ortops.rewrite._analysis.site import Knowledge, Site
from ortops.rewrite._analysis.tracer import Tracer, is_movement
from ortops.rewrite._graph.facts import Unsupported, kind

# In half-widths of the image. Rounding at that magnitude stays within what the operator reference allows.
_FARTHEST_OFFSET = 8
# Sums of constants and lengths may lose this factor to cancellation, as when a regular grid is centred.
_MOST_CANCELLATION = 64
# A matrix is multiplied out in double, so only offsets that the model itself rounds visibly count there.
_FARTHEST_MATRIX_OFFSET = 1 << 12
_MOST_RETRIES = 4

_SUMS = ("Add", "Sub", "Sum", "ReduceSum")
_PRODUCTS = ("Mul", "MatMul", "Einsum")


class _Size(NamedTuple):
    """The magnitudes in a formula that are known before the run."""

    offset: float
    span: float  # of the terms that grow with an index
    has_tensors: bool
    has_data: bool  # a tensor of unknown magnitude

    @property
    def whole(self) -> float:
        return self.offset + self.span


class _Reach(NamedTuple):
    distance: float = 0.0
    cause: ir.Value | None = None  # the sum that brought it in


class CoordinateTracer(Tracer):
    """Traces coordinates as far as they can be multiplied out without a loss of precision."""

    def __init__(self, shapes: Knowledge) -> None:
        super().__init__(shapes)
        self._reaches: dict[Element, _Reach] = {}
        self._sizes: dict[Expr, _Size] = {}
        self._largest: dict[ir.Value, float] = {}
        self._barred: set[ir.Value] = set()

    def varies(self, item: Atom | Expr) -> bool:
        """Tells whether it differs between the points that are sampled in one image."""
        return bool(item.indices)

    def normalized(self, grid: ir.Value, positions: Sequence[Position]) -> list[Expr]:
        """The formulas of a sampler's coordinates at these positions."""
        for _ in range(_MOST_RETRIES):
            formulas = [self.element(grid, position) for position in positions]
            reaches = [self._reaches.get(Element(grid, position), _Reach()) for position in positions]
            causes = {each.cause for each in reaches if each.cause and not each.distance <= _FARTHEST_OFFSET}
            if not causes:
                return formulas
            self._barred |= causes
            self._reaches.clear()
            self.forget()
        raise Unsupported("large offsets cancel in its grid")

    def apply_rule(self, site: Site, element: Element) -> Expr:
        if element.value in self._barred:
            raise Unsupported("it adds a large offset, and another order of operations would round differently")
        result = super().apply_rule(site, element)
        self._reaches[element] = self._reach(site, result)
        return result

    def element(self, value: ir.Value, position: Position) -> Expr:
        formula = super().element(value, position)
        if isinstance(formula.atom, Element) and formula.atom.value is value:
            self._reaches.pop(formula.atom, None)  # It was refused after all.
        return formula

    def _reach(self, site: Site, result: Expr) -> _Reach:
        operator, size = kind(site.node), self._size(result)
        inherited = [self._reaches.get(element, _Reach()) for element, _ in site.read]
        if is_movement(site.node):
            return max(inherited, key=_distance, default=_Reach())
        sizes = [self._size(formula) for _, formula in site.read]
        is_integer = site.output.dtype is not None and site.output.dtype.is_integer()
        if operator in _SUMS:
            data = [formula for (_, formula), each in zip(site.read, sizes, strict=True) if each.has_data]
            if len(data) > 1 and (is_integer or any(map(self._holds_field, data))):
                raise Unsupported("it adds two tensors, which may be large and cancel")
            inherited += [_Reach(each.offset + each.span / _FARTHEST_OFFSET) for each in sizes if not each.has_tensors]
        else:
            inherited = [self._scaled(site, number, each, sizes, size) for number, each in enumerate(inherited)]

        if not size.has_tensors and not any(each.has_tensors for each in sizes):
            distance = max(size.offset, *(() if is_integer else map(_distance, inherited)), 0.0)
            if not distance <= _MOST_CANCELLATION * size.whole and size.whole < math.inf:
                raise Unsupported("large numbers cancel in it")
            return _Reach(distance)
        if operator in _SUMS or operator in _PRODUCTS[1:]:
            inherited.append(_Reach(size.offset + size.span / _FARTHEST_OFFSET))
            inherited = [_Reach(distance, cause or site.output) for distance, cause in inherited]
        # An earlier cause is preferred to the sums that only pass its offset on.
        return max(inherited, key=lambda x: x.distance * (1 if x.cause is site.output else 2), default=_Reach())

    def _scaled(self, site: Site, number: int, reach: _Reach, sizes: Sequence[_Size], result: _Size) -> _Reach:
        """Carries one operand's reach through an operator that is no sum."""
        operator, own = kind(site.node), sizes[number]
        others = [each for index, each in enumerate(sizes) if index != number]
        if not reach.distance or operator in ("Cast", "CastLike", "Neg", "Abs", "Where"):
            return reach
        if not own.has_tensors:
            return _Reach(0.0 if result.has_tensors or not own.whole else reach.distance * result.whole / own.whole)
        is_scaled = operator in _PRODUCTS or (operator == "Div" and number == 0)
        if is_scaled and not any(each.has_tensors for each in others):
            factor = max((each.whole for each in others), default=1.0)
            if operator == "Div":
                factor = 1 / (abs(estimate(site.read[1][1])) or math.ulp(0))
            return _Reach(reach.distance * factor, reach.cause)
        # The factor is not known, so the offsets are measured against the regular grid that they come with.
        is_field = self._holds_field(site.read[number][1])
        limit = _FARTHEST_OFFSET * own.span if is_field else max(_FARTHEST_MATRIX_OFFSET, own.span)
        return _Reach() if reach.distance <= limit else _Reach(math.inf, reach.cause)

    def _holds_field(self, formula: Expr) -> bool:
        return any(isinstance(atom, Element) and self.varies(atom) for atom in formula.factors())

    def _size(self, formula: Expr) -> _Size:
        if formula not in self._sizes:
            offset, span, has_data = 0.0, 0.0, False
            for term, coefficient in formula.terms.items():
                magnitude = abs(estimate(Expr({term: coefficient}), self._magnitude))
                if math.isnan(magnitude):
                    has_data = True
                elif any(isinstance(atom, Index) for atom in term):
                    span += magnitude
                else:
                    offset += magnitude
            has_tensors = any(isinstance(atom, Element) and not atom.is_length for atom in formula.walk())
            self._sizes[formula] = _Size(offset, span, has_tensors, has_data)
        return self._sizes[formula]

    def _magnitude(self, element: Element) -> float:
        """NaN stands for data."""
        if element.value not in self._largest:
            table = self.shapes.example(element.value)
            self._largest[element.value] = math.nan if table is None else float(np.abs(table).max(initial=0))
        return self._largest[element.value]


def _distance(reach: _Reach) -> float:
    return reach.distance
