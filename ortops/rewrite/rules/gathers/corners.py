"""Follows an element through the Floor, clamps, range tests and gathers of a sampler that is written out."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Container

import onnx_ir as ir

from ortops._graph.facts import Unsupported, element_type, kind, required_input
from ortops._graph.nodes import input_at
from ortops.rewrite.analysis import operators
from ortops.rewrite.analysis.algebra import ONE, ZERO, Atom, Element, Expr, Index, Number, Position, lift
from ortops.rewrite.analysis.bounds import CLAMPS, bounds_of
from ortops.rewrite.analysis.functions import is_integer, not_negative
from ortops.rewrite.analysis.positions import static
from ortops.rewrite.analysis.site import Knowledge, Site
from ortops.rewrite.analysis.tracer import MovementTracer, Tracer

GATHERS = ("Gather", "GatherElements", "GatherND")
_TYPES = (ir.DataType.FLOAT, ir.DataType.DOUBLE, ir.DataType.INT32, ir.DataType.INT64, ir.DataType.BOOL)
_LARGEST_WHOLE_FLOAT = 1 << 24
_LARGEST_SHIFT = 1 << 16
_LARGEST_FACTOR = 16  # on the way to a weight. A larger one would have to cancel, and rounds when it does.


class Sampled(Atom):
    """An unknown that follows from a coordinate."""


@dataclasses.dataclass(eq=False)
class Corner(Sampled):
    """A coordinate, rounded down and kept within bounds. None is no bound."""

    coordinate: Element
    low: Expr | None = None
    high: Expr | None = None
    is_strict: bool = False  # It is the Ceil less 1, and so lower than the Floor of a whole number.

    def within(self, low: Expr | None = None, high: Expr | None = None) -> Corner:
        """Clamps it further. The upper bound comes last, and wins where they cross."""
        least, most = self.low, self.high
        if low is not None:
            least = low if least is None or _is_below(least, low) else least
            most = low if most is not None and not_negative(low - most) else most
        if high is not None:
            most = high if most is None or _is_below(high, most) else most
            least = high if least is not None and not_negative(least - high) else least
        return Corner(self.coordinate, least, most, self.is_strict)

    def reaches(self, threshold: Expr) -> Expr:
        """1 if it is at least that, and otherwise 0."""
        if self.low is not None and not_negative(self.low - threshold):
            return ONE
        return ZERO if self.high is not None and not_negative(threshold - self.high - 1) else Step(self, threshold).expr

    def is_between(self, low: Expr, high: Expr) -> Expr:
        return self.reaches(low) * (ONE - self.reaches(high + 1))


@dataclasses.dataclass(eq=False)
class Remainder(Sampled):
    """What rounding down takes from a coordinate."""

    floor: Corner


@dataclasses.dataclass(eq=False)
class Step(Sampled):
    corner: Corner
    threshold: Expr


@dataclasses.dataclass(eq=False)
class Limited(Sampled):
    """An index that is made of several corners, and then clamped on one side."""

    index: Expr
    bound: Expr
    is_low: bool


@dataclasses.dataclass(eq=False)
class Tap(Sampled):
    """An element that is gathered at corners. `indexed` are the axes whose positions the gather's indices give.

    It stands for the gather's result only where those positions are inside the tensor.
    """

    element: Element
    indexed: range
    given: tuple[Expr, ...]  # with all their clamps


def _is_below(a: Expr, b: Expr) -> bool:
    if not (not_negative(a - b) or not_negative(b - a)):
        raise Unsupported("which of its bounds is the tighter one depends on the inputs")
    return not_negative(b - a)


def _rounded_down(bound: Expr | None) -> Expr | None:
    if bound is None or is_integer(bound):
        return bound
    return None if bound.number is None else lift(math.floor(bound.number))


def _holds(formula: Expr, kinds: type | tuple[type, ...] = Sampled) -> bool:
    return any(isinstance(atom, kinds) for atom in formula.factors())


def _shifted_corner(formula: Expr) -> tuple[Corner, Expr] | None:
    """Reads corner + a whole number that is the same everywhere."""
    corner = next((atom for atom in formula.factors() if isinstance(atom, Corner)), None)
    shift = formula if corner is None else formula - corner.expr
    return (corner, shift) if corner is not None and is_integer(shift) and not shift.indices else None


def _ends(formula: Expr) -> list[Number] | None:
    """The least and the greatest value of a weight along one axis."""
    remainders = [atom for atom in formula.factors() if isinstance(atom, Remainder)]
    if len(remainders) != 1 or not set(formula.terms) <= {(), (remainders[0],)}:
        return None
    return sorted(formula.substitute({remainders[0]: end}).number or 0 for end in (ZERO, ONE))


def _magnitude(formula: Expr) -> Expr:
    if not (ends := _ends(formula)) or ends[0] < 0 < ends[1]:
        raise Unsupported("it is no distance from a corner")
    return formula if ends[0] >= 0 else formula * -1


def _clamped(formula: Expr, bound: Expr, is_low: bool) -> Expr:
    ends, number = _ends(formula), bound.number
    if ends and number is not None and (number <= ends[0] if is_low else number >= ends[1]):
        return formula
    if not _holds(formula) or not _is_whole(formula) or not is_integer(bound) or bound.indices:
        raise Unsupported("it is no clamp of a corner")
    if not (found := _shifted_corner(formula)):
        return Limited(formula, bound, is_low).expr
    corner, shift = found
    return (corner.within(low=bound - shift) if is_low else corner.within(high=bound - shift)).expr + shift


def _is_not_negative(difference: Expr) -> Expr:
    if found := _shifted_corner(difference):
        return found[0].reaches(found[1] * -1)
    if found := _shifted_corner(difference * -1):
        return ONE - found[0].reaches(ONE - found[1])
    raise Unsupported("it compares something else than a corner with a length")


def _equal(a: Expr, b: Expr) -> Expr:
    """Only the test whether a clamp has left a corner as it was."""
    for free, clamped in ((a, b), (b, a)):
        if (x := _shifted_corner(free)) and (y := _shifted_corner(clamped)) and x[1] == y[1]:
            low, high = y[0].low, y[0].high
            if low is not None and high is not None and x[0].within(low, high) == y[0]:
                return x[0].is_between(low, high)
    raise Unsupported("it compares something else than a corner with its clamp")


def _where(condition: Expr, chosen: Expr, otherwise: Expr) -> Expr:
    for step, above, below in ((condition.atom, chosen, otherwise), ((ONE - condition).atom, otherwise, chosen)):
        for kept, bound, is_low in ((above, below, True), (below, above, False)):
            found = _shifted_corner(kept)
            if found and step in (Step(found[0], bound - found[1]), Step(found[0], bound - found[1] + 1)):
                return _clamped(kept, bound, is_low)
    return condition * chosen + (ONE - condition) * otherwise


_RULES: dict[str, Callable[..., Expr]] = {
    "Abs": _magnitude,
    "Relu": lambda a: _clamped(a, ZERO, True),
    "And": lambda a, b: a * b,
    "Or": lambda a, b: a + b - a * b,
    "Not": lambda a: ONE - a,
    "Equal": _equal,
    "Greater": lambda a, b: _is_not_negative(a - b - 1),
    "GreaterOrEqual": lambda a, b: _is_not_negative(a - b),
    "Less": lambda a, b: _is_not_negative(b - a - 1),
    "LessOrEqual": lambda a, b: _is_not_negative(b - a),
    "Max": lambda a, b: _clamped(a, b, True) if _holds(a) else _clamped(b, a, True),
    "Min": lambda a, b: _clamped(a, b, False) if _holds(a) else _clamped(b, a, False),
    "Where": _where,
}


def _is_whole(formula: Expr) -> bool:
    def is_whole(atom: Atom) -> bool:
        return isinstance(atom, Corner | Step | Limited) or is_integer(atom.expr)

    return all(each.denominator == 1 and all(map(is_whole, term)) for term, each in formula.terms.items())


def _largest(formula: Expr | None) -> float:
    """A bound on the magnitude of an index, if there is one in numbers."""

    def of(atom: Atom) -> float:
        if isinstance(atom, Corner):
            return max(_largest(atom.low), _largest(atom.high))
        return _largest(atom.length) if isinstance(atom, Index) else 1 if isinstance(atom, Step) else math.inf

    return math.inf if formula is None else sum(abs(float(c)) * math.prod(map(of, t)) for t, c in formula.terms.items())


def _unlimited(index: Expr, length: Expr) -> Expr:
    """Drops the clamps that only keep an index on an axis of this length."""
    while isinstance(atom := index.atom, Limited):
        if not not_negative(atom.bound * -1 if atom.is_low else atom.bound + 1 - length):
            break
        index = atom.index
    return index


def _check_rounding(formula: Expr) -> None:
    """The formula is exact, and float32 must not have been far from it."""
    if _holds(formula, (Remainder, Tap)):
        if any(abs(float(each)) > _LARGEST_FACTOR for each in formula.terms.values()):
            raise Unsupported("large numbers round its weights")
    elif _holds(formula, (Corner, Limited)):
        is_shifted = (_shifted_corner(formula) or _shifted_corner(formula * -1)) is not None
        is_near = is_shifted and all(abs(float(each)) <= _LARGEST_SHIFT for each in formula.terms.values())
        if not is_near and not _largest(formula) <= _LARGEST_WHOLE_FLOAT:
            raise Unsupported("it computes indices in float32, which may round them")


class SourceTracer(MovementTracer):
    """Does not look into the nodes that are about to be replaced."""

    def __init__(self, shapes: Knowledge, replaced: Container[ir.Node]) -> None:
        super().__init__(shapes)
        self._replaced = replaced

    def enter(self, node: ir.Node, element: Element) -> None:
        if node in self._replaced:
            raise Unsupported("it is a sampler")
        super().enter(node, element)

    def source(self, element: Element) -> Element:
        found = self.follow(element).atom
        return found if isinstance(found, Element) else element


class CornerTracer(Tracer):
    """Reads each element of the `coordinates` as its floor plus a remainder."""

    def __init__(self, shapes: Knowledge, coordinates: Container[ir.Value], replaced: Container[ir.Node]) -> None:
        super().__init__(shapes)
        self.sources = SourceTracer(shapes, replaced)
        self._coordinates, self._replaced = coordinates, replaced
        self._floors: dict[Element, Expr] = {}
        self._last_cells: dict[Corner, Corner] = {}

    def enter(self, node: ir.Node, element: Element) -> None:
        if node in self._replaced:
            raise Unsupported("it is a sampler")

    def follow(self, element: Element) -> Expr:
        value = element.value
        if value not in self._coordinates or value.dtype not in _TYPES[:2] or self.shapes.is_fixed(value):
            return super().follow(element)
        if element not in self._floors:
            self._floors[element] = self._floor_and_remainder(self.sources.source(element))
        return self._floors[element]

    def _floor_and_remainder(self, coordinate: Element) -> Expr:
        bounds = bounds_of(self.shapes, self.sources.source, coordinate)
        floor = Corner(coordinate, _rounded_down(bounds.low), _rounded_down(bounds.high))
        if floor.high is not None and floor.high == bounds.high:
            self._last_cells[floor] = floor.within(high=floor.high - 1)
        return floor.expr + Remainder(floor).expr

    def _within_last_cell(self, formula: Expr) -> Expr:
        """A coordinate that ends on the last pixel may be measured from the one before, with a remainder of 1."""
        atoms = formula.factors() if self._last_cells else ()
        for floor in (atom.floor for atom in atoms if isinstance(atom, Remainder)):
            if (cell := self._last_cells.get(floor)) and cell in atoms and floor in atoms:
                formula = formula.substitute({Remainder(floor): cell.expr + Remainder(cell).expr - floor.expr})
        return formula

    def apply_rule(self, site: Site, element: Element) -> Expr:
        operator, dtype = kind(site.node), element_type(element.value)
        if self.shapes.is_fixed(element.value):
            return super().apply_rule(site, element)
        operators.check_described(site.node, self.shapes.opset)
        result = None
        if operator in GATHERS:
            result = self._tap(site, element.position)
        elif dtype in _TYPES:
            result = self._step(site, element.position)
        result = self._within_last_cell(super().apply_rule(site, element) if result is None else result)
        if dtype == ir.DataType.FLOAT:
            _check_rounding(result)
        return result

    def _step(self, site: Site, position: Position) -> Expr | None:
        """The operators that are not polynomials."""
        operator, target = kind(site.node), element_type(site.output)
        if operator in _RULES and (operator not in CLAMPS or len(site.operands) == 2):
            return _RULES[operator](*(site.broadcast(operand, position) for operand in site.operands))
        if operator == "Clip":
            result = site.element(0, position)
            for bound in (each for each in (1, 2) if input_at(site.node, each) is not None):
                result = _clamped(result, site.broadcast(bound, position), is_low=bound == 1)
            return result
        is_cast = operator in ("Cast", "CastLike") and target != ir.DataType.BOOL
        if operator in ("Floor", "Ceil") or (is_cast and (target.is_integer() or site.dtype(0) == ir.DataType.BOOL)):
            operand = site.element(0, position)
            if _is_whole(operand) or site.dtype(0) == ir.DataType.BOOL:
                return operand
            for floor in (atom.floor for atom in operand.factors() if isinstance(atom, Remainder)):
                # A Cast rounds towards 0.
                if operand == floor.expr + Remainder(floor).expr and (not is_cast or floor.reaches(ZERO) == 1):
                    return self._ceiling(floor) if operator == "Ceil" else floor.expr
            raise Unsupported("it does not round a coordinate down")
        return None

    def _ceiling(self, floor: Corner) -> Expr:
        high = self._last_cells.get(floor, floor).high
        return Corner(floor.coordinate, floor.low and floor.low - 1, high, is_strict=True).expr + 1

    def _tap(self, site: Site, position: Position) -> Expr | None:
        operator, dims = kind(site.node), site.shape(1)
        if operator == "GatherND":
            first, end = site.attribute("batch_dims", 0), len(dims) - 1
            picked = [site.element(1, (*position[:end], lift(i))) for i in range(static(dims[-1]))]
        else:
            first = site.axis()
            end = first + (len(dims) if operator == "Gather" else 1)
            picked = [site.element(1, position[first:end] if operator == "Gather" else position)]
        if not any(map(_holds, picked)):
            return None
        inside = map(_unlimited, picked, site.shape(0)[first:])
        element = Element(required_input(site.node, 0), (*position[:first], *inside, *position[end:]))
        return Tap(element, range(first, first + len(picked)), tuple(picked)).expr
