"""Operators that keep or repeat all elements of one tensor."""

from __future__ import annotations

from collections.abc import Sequence

from ortops._graph.facts import Unsupported
from ortops.rewrite.analysis.algebra import ONE, ZERO, Dims, Element, Expr, Position, exact_quotient, product
from ortops.rewrite.analysis.functions import not_negative
from ortops.rewrite.analysis.operators.elementwise import broadcast_dims
from ortops.rewrite.analysis.positions import divide, ravel, static, unravel
from ortops.rewrite.analysis.site import MOVEMENT_RULES, SHAPE_RULES, Site, rule

RESHAPES = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")


def _may_be_minus_one(site: Site, length: Expr) -> bool:
    is_difference = all(len(term) < 2 for term in length.terms) and any(each < 0 for each in length.terms.values())
    return is_difference and not site.shapes.is_length(length)


def _is_zero_with(length: Expr, other: Expr) -> bool:
    """True if `other` is certainly 0 whenever `length` is."""
    if len(length.terms) == len(other.terms) == 1:
        return other == 0 or set(length.factors()) <= set(other.factors())
    return exact_quotient(other, length) is not None


def keeps_its_meaning(length: Expr, axis: int, source: Dims) -> bool:
    """Tells whether a Reshape makes an axis this long even if that turns out to be 0, which means "as the source"."""
    return not_negative(length - 1) or (axis < len(source) and _is_zero_with(length, source[axis]))


def _fails_if_zero(axis: int, target: Sequence[Expr], source: Dims) -> bool:
    """The source has no such axis. Or it is empty then, and no other length makes the result so."""
    others = [each for number, each in enumerate(target) if number != axis]
    is_alone = all(each not in (-1, 0) and set(each.factors()).isdisjoint(target[axis].factors()) for each in others)
    return axis >= len(source) or (is_alone and _is_zero_with(target[axis], product(source)))


@rule(SHAPE_RULES, "Reshape")
def _reshape_dims(site: Site) -> list[Expr | None]:
    dims: list[Expr | None] = []
    target, copies_zeros = site.required_values(1), not site.attribute("allowzero", 0)
    for axis, length in enumerate(target):
        if length == 0 and copies_zeros:
            length = site.shape(0)[axis]
        # A length that comes from data may be 0 or -1, which mean something else.
        is_open = _may_be_minus_one(site, length) or any(
            isinstance(atom, Element) and not atom.is_length for atom in length.walk()
        )
        if copies_zeros and not is_open and length.number is None:
            source = site.shapes.get(site.node.inputs[0])
            is_sure = source is not None and (
                keeps_its_meaning(length, axis, source) or _fails_if_zero(axis, target, source)
            )
            is_open = not is_sure and not site.shapes.assume_not_zero(length, site.output)
        dims.append(None if is_open else length)
    if sum(length is None for length in dims) == 1:
        rest = exact_quotient(product(site.shape(0)), product(filter(None, dims)))
        return [length or rest for length in dims]
    return dims


@rule(SHAPE_RULES, "Flatten")
def _flatten_dims(site: Site) -> Dims:
    dims, axis = site.shape(0), site.attribute("axis", 1)
    return product(dims[:axis]), product(dims[axis:])


@rule(SHAPE_RULES, "Squeeze")
def _squeeze_dims(site: Site) -> list[Expr]:
    dims = site.shape(0)
    axes = site.axes(1, len(dims)) or [axis for axis, length in enumerate(dims) if static(length) == 1]
    return [length for axis, length in enumerate(dims) if axis not in axes]


@rule(SHAPE_RULES, "Unsqueeze")
def _unsqueeze_dims(site: Site) -> list[Expr]:
    dims, axes = list(site.shape(0)), site.required_values(1, "axes")
    for axis in sorted([range(len(dims) + len(axes))[static(each)] for each in axes]):
        dims.insert(axis, ONE)
    return dims


@rule(MOVEMENT_RULES, *RESHAPES)
def _reshape(site: Site, position: Position) -> Expr:
    source, dims = site.shape(0), site.dims
    if [length for length in source if length.number != 1] == [length for length in dims if length.number != 1]:
        kept = iter([index for index, length in zip(position, dims, strict=True) if length.number != 1])
        return site.element(0, [ZERO if length.number == 1 else next(kept) for length in source])
    return site.element(0, site.shapes.once(_regrouped, position, dims, source))


def _regrouped(position: Position, dims: Dims, source: Dims) -> Position:
    return unravel(ravel(position, dims), source)


def _permutation(site: Site) -> list[int]:
    rank = len(site.shape(0))
    order = list(site.attribute("perm", reversed(range(rank))))
    if sorted(order) != list(range(rank)):
        raise Unsupported("its perm is no permutation")
    return order


@rule(SHAPE_RULES, "Transpose")
def _transpose_dims(site: Site) -> list[Expr]:
    return [site.shape(0)[axis] for axis in _permutation(site)]


@rule(MOVEMENT_RULES, "Transpose")
def _transpose(site: Site, position: Position) -> Expr:
    order = _permutation(site)
    return site.element(0, [position[order.index(axis)] for axis in range(len(order))])


@rule(SHAPE_RULES, "Expand")
def _expand_dims(site: Site) -> Dims:
    return broadcast_dims(site.shape(0), tuple(site.required_values(1)))


@rule(MOVEMENT_RULES, "Expand")
def _expand(site: Site, position: Position) -> Expr:
    return site.broadcast(0, position)


@rule(SHAPE_RULES, "Tile")
def _tile_dims(site: Site) -> list[Expr]:
    return [length * times for length, times in zip(site.shape(0), site.required_values(1), strict=True)]


@rule(MOVEMENT_RULES, "Tile")
def _tile(site: Site, position: Position) -> Expr:
    axes = zip(position, site.shape(0), site.dims, strict=True)
    return site.element(0, [index if own == full else divide(index, own)[1] for index, own, full in axes])
