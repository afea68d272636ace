"""Keeps a fusion from reordering arithmetic in which large numbers cancel.

A fused operator computes the formula multiplied out. `(field - origin) × scale` is exact for a large origin where
`field × scale - origin × scale` is not, and `(field + large) - large` rounds where the formula does not. So the tracer
notes for each element how far from 0 the offsets on the way to it reach, in that element's units. Where they reach
far beyond the image, the sum that brought them in is not looked into: the model's own nodes compute it.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ortops._graph.facts import Unsupported, kind
from ortops.rewrite.analysis.algebra import Atom, Element, Expr, Index, product
from ortops.rewrite.analysis.functions import estimate, estimate_term
from ortops.rewrite.analysis.operators.contractions import CONTRACTIONS
from ortops.rewrite.analysis.site import Knowledge, Site
from ortops.rewrite.analysis.tracer import Tracer, has_rule, is_movement

# In half-widths of the image. Rounding at that magnitude stays within what the operator reference allows.
_FARTHEST_OFFSET = 8
# Sums of constants and lengths may lose this factor to cancellation, as when a regular grid is centred.
_MOST_CANCELLATION = 64
# A matrix is multiplied out in double, so only offsets that the model itself rounds visibly count there.
_FARTHEST_MATRIX_OFFSET = 1 << 12
_MOST_RETRIES = 4
_TYPICAL_LENGTH, _EXTREME_LENGTHS = 256.0, (16.0, 2.0**20)
_LARGEST_INTEGER_FACTOR = 1 << 10  # beyond which a product with data is likely to wrap around

_MAY_CANCEL = "it adds two tensors, which may be large and cancel"
_SUMS = ("Add", "Sub", "Sum", "ReduceSum")
_POINTWISE = ("Add", "Sub", "Mul", "Div", "Neg")
_PRODUCTS = ("Mul", "MatMul", "Einsum")


class _Size(NamedTuple):
    """The magnitudes in a formula that are known before the run."""

    offset: float
    span: float  # of the terms that grow with an index
    has_tensors: bool
    data_terms: int  # those with a tensor of unknown magnitude

    @property
    def whole(self) -> float:
        return self.offset + self.span

    @property
    def distance(self) -> float:
        """How far from 0 it stays. A regular grid that is centred starts at an offset, and passes 0."""
        return max(self.offset - self.span, 0) + self.span / _FARTHEST_OFFSET


class _Reach(NamedTuple):
    distance: float = 0.0
    cause: ir.Value | None = None  # the sum that brought it in


_NO_REACH = _Reach()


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

    def normalized(self, components: Sequence[Element]) -> list[Expr]:
        """The formulas of these elements of a sampler's grid."""
        for _ in range(_MOST_RETRIES):
            formulas = list(map(self.follow, components))
            causes = {
                reach.cause
                for element, formula in zip(components, formulas, strict=True)
                if (reach := self._reaches.get(element, _NO_REACH)).cause
                and not max(reach.distance, self._distance_at_any_length(formula)) <= _FARTHEST_OFFSET
            }
            if not causes:
                return formulas
            self._barred |= causes
            self._reaches.clear()
            self.forget()
        raise Unsupported("large offsets cancel in its grid")

    def apply_rule(self, site: Site, element: Element) -> Expr:
        if element.value in self._barred:
            raise Unsupported("it adds a large offset, and another order of operations would round differently")
        if kind(site.node) in ("Add", "Sub") and all(self._is_field(x, element) for x in site.node.inputs):
            raise Unsupported(_MAY_CANCEL)
        if kind(site.node) in CONTRACTIONS:
            site = dataclasses.replace(site, trace=functools.partial(self._next_term, site))
        result = super().apply_rule(site, element)
        self._reaches[element] = self._reach(site, result)
        return result

    def _is_field(self, operand: ir.Value | None, element: Element) -> bool:
        """Tells whether the operand has data of its own at each position of the element.

        With formulas, the tracer would follow a network's residual sums to its start, only to refuse them.
        """
        dims, pending, seen = self.shapes.get(element.value), [operand] * self.varies(element), set()
        has_rows = self.varies(Element(element.value, element.position[:-1]))
        while pending:
            if (value := pending.pop()) is None or value in seen or self.shapes.is_fixed(value):
                continue
            seen.add(value)
            if self.shapes.get(value) == dims:
                if (node := value.producer()) is None or not has_rule(value):
                    return True
                if kind(node) in _POINTWISE or (kind(node) == "MatMul" and has_rows):
                    pending += node.inputs[:1] if kind(node) == "MatMul" else node.inputs
        return False

    def _next_term(self, site: Site, element: Element) -> Expr:
        """Gives a sum of fields up at its first two terms, since `_reach` would refuse it after all of them."""
        factors = len(site.operands) if kind(site.node) in _PRODUCTS else 1
        if len(site.read) == 2 * factors:
            terms = [product(x for _, x in site.read[start : start + factors]) for start in (0, factors)]
            both = terms[0] + terms[1]
            are_data = self._size(both).data_terms > 1 and all(self._size(each).data_terms for each in terms)
            if are_data and self._holds_field(both):
                raise Unsupported(_MAY_CANCEL)
        return self.follow(element)

    def follow(self, element: Element) -> Expr:
        formula = super().follow(element)
        if isinstance(formula.atom, Element) and formula.atom.value is element.value:
            self._reaches.pop(formula.atom, None)  # It was refused after all.
        return formula

    def _reach(self, site: Site, result: Expr) -> _Reach:
        inherited = [self._reaches.get(element, _NO_REACH) for element, _ in site.read]
        if is_movement(site.node):
            return max(inherited, key=_distance, default=_NO_REACH)
        operator, size = kind(site.node), self._size(result)
        sizes = [self._size(formula) for _, formula in site.read]
        is_integer = site.output.dtype is not None and site.output.dtype.is_integer()
        if operator in _PRODUCTS[1:] and size.data_terms > 1 and self._holds_field(result):
            raise Unsupported(_MAY_CANCEL)
        if (
            is_integer
            and size.data_terms
            and any(each * each > _LARGEST_INTEGER_FACTOR**2 for each in result.terms.values())
        ):
            raise Unsupported("its integers are large, and may cancel or wrap around")
        if operator in _SUMS:
            data = [formula for (_, formula), each in zip(site.read, sizes, strict=True) if each.data_terms]
            # Several shifts for a whole image are multiplied out in double, which is enough for float32 alone.
            are_wide_shifts = site.output.dtype == ir.DataType.DOUBLE and sum(map(_holds_shift, data)) > 1
            if len(data) > 1 and (is_integer or are_wide_shifts or any(map(self._holds_field, data))):
                raise Unsupported(_MAY_CANCEL)
            inherited += [_Reach(each.distance) for each in sizes if not each.has_tensors]
        else:
            inherited = [self._scaled(site, number, each, sizes, size) for number, each in enumerate(inherited)]

        if not size.has_tensors and not any(each.has_tensors for each in sizes):
            distance = max(size.offset, *(() if is_integer else map(_distance, inherited)), 0.0)
            if not distance <= _MOST_CANCELLATION * size.whole and size.whole < math.inf:
                raise Unsupported("large numbers cancel in it")
            return _Reach(distance)
        if operator in _SUMS or operator in _PRODUCTS[1:]:
            inherited.append(_Reach(size.distance))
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

    def _distance_at_any_length(self, formula: Expr) -> float:
        """A field's origin may be a length, or be divided by one."""
        if not self._holds_field(formula):
            return 0.0
        span = self._size(formula).span
        return max(self._size_at(formula, length).offset for length in _EXTREME_LENGTHS) - span

    def _holds_field(self, formula: Expr) -> bool:
        return any(isinstance(atom, Element) and self.varies(atom) for atom in formula.factors())

    def _size(self, formula: Expr) -> _Size:
        if formula not in self._sizes:
            self._sizes[formula] = self._size_at(formula, _TYPICAL_LENGTH)
        return self._sizes[formula]

    def _size_at(self, formula: Expr, length: float) -> _Size:
        offset, span, data_terms = 0.0, 0.0, 0
        for term, coefficient in formula.terms.items():
            magnitude = abs(estimate_term(term, coefficient, self._magnitude, length))
            if math.isnan(magnitude):
                data_terms += 1
            elif not any(isinstance(atom, Index) for atom in term):
                offset += magnitude
            else:
                span += magnitude
        has_tensors = any(isinstance(atom, Element) and not atom.is_length for atom in formula.walk())
        return _Size(offset, span, has_tensors, data_terms)

    def _magnitude(self, element: Element) -> float:
        """NaN stands for data."""
        if element.value not in self._largest:
            table = self.shapes.example(element.value)
            self._largest[element.value] = math.nan if table is None else float(np.abs(table).max(initial=0))
        return self._largest[element.value]


def _holds_shift(formula: Expr) -> bool:
    """Tells whether some element in it is not the slope along an axis."""
    slopes = {atom for term in formula.terms if any(isinstance(each, Index) for each in term) for atom in term}
    return any(isinstance(atom, Element) and atom not in slopes for atom in formula.factors())


def _distance(reach: _Reach) -> float:
    return reach.distance
