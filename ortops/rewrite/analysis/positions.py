"""Reasoning about positions in a tensor: their range, and how they pass through a change of shape."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence

from ortops._cached import cached
from ortops._graph.facts import Unsupported
from ortops.rewrite.analysis.algebra import (
    ONE,
    ZERO,
    Atom,
    Dims,
    Element,
    Expr,
    Index,
    Position,
    exact_quotient,
    lift,
    names_of,
)
from ortops.rewrite.analysis.functions import is_integer, is_never_one, not_negative

_MOST_CUTS = 4


class Cut(Unsupported):
    """A refusal that would not come if `axis` were two axes, of which the second has the length `inner`."""

    def __init__(self, reason: str, axis: Index, inner: Expr) -> None:
        super().__init__(reason)
        self.axis, self.inner = axis, inner


@dataclasses.dataclass(frozen=True)
class Axes:
    """A tensor's axes, each as the run of indices that it has been cut into."""

    runs: tuple[tuple[Index, ...], ...]

    @classmethod
    def whole(cls, prefix: str, dims: Dims) -> Axes:
        return cls(tuple((axis,) for axis in axes_for(prefix, dims)))

    @cached
    def flat(self) -> tuple[Index, ...]:
        return tuple(axis for run in self.runs for axis in run)

    @cached
    def position(self) -> Position:
        return tuple(ravel(position_of(run), lengths(run)) for run in self.runs)

    def after(self, cut: Cut | None) -> Axes | None:
        """None if the cut is not of one of these axes, or they have been cut often enough."""
        if cut is None or cut.axis not in self.flat or len(self.flat) - len(self.runs) >= _MOST_CUTS:
            return None
        outer = exact_quotient(cut.axis.length, cut.inner)
        if outer is None or not is_integer(outer) or 1 in (outer, cut.inner):
            return None
        parts = {cut.axis: axes_for(f"{cut.axis.name}.", (outer, cut.inner))}
        return Axes(tuple(tuple(part for axis in run for part in parts.get(axis, [axis])) for run in self.runs))


def position_of(axes: Iterable[Index]) -> Position:
    """The position that runs over these axes. One of length 1 does not vary."""
    return tuple(ZERO if axis.length == 1 else axis.expr for axis in axes)


def axes_for(prefix: str, dims: Iterable[Expr]) -> tuple[Index, ...]:
    return tuple(Index(f"{prefix}{number}", length) for number, length in enumerate(dims))


def lengths(axes: Iterable[Index]) -> Dims:
    return tuple(axis.length for axis in axes)


def strides(index: Expr) -> tuple[dict[Index, Expr], Expr]:
    """Splits an affine function of indices into the factor of each, and the offset."""
    if index.number is not None:
        return {}, index
    if isinstance(index.atom, Index):
        return {index.atom: ONE}, ZERO
    parts = index.linear_in(lambda atom: bool(atom.indices))
    if parts is None or not all(isinstance(atom, Index) for atom in parts[0]):
        raise Unsupported("it reads at irregular positions")
    return {atom: stride for atom, stride in parts[0].items() if isinstance(atom, Index)}, parts[1]


def static(expression: Expr) -> int:
    if expression.number is None:
        raise Unsupported("one of its lengths or positions depends on the inputs")
    return int(expression.number)


def is_inside(index: Expr, length: Expr) -> bool | None:
    """Tells whether 0 <= index < length: always, never, or None if neither is certain."""
    if index.number is not None and length.number is not None:
        return 0 <= index.number <= length.number - 1
    steps, low = strides(index)
    high = low
    for axis, stride in steps.items():
        if not_negative(stride):
            high += stride * (axis.length - 1)
        elif not_negative(stride * -1):
            low += stride * (axis.length - 1)
        else:
            return None
    if not_negative(low) and not_negative(length - 1 - high):
        return True
    return False if not_negative(high * -1 - 1) or not_negative(low - length) else None


def wrapped(index: Expr, length: Expr) -> Expr:
    """Resolves an index that may count from the end."""
    if index.number is not None:
        return index + length if index.number < 0 else index
    if length == 1:
        return ZERO  # Any other is an error.
    if not (not_negative(index) or is_inside(index, length)):
        raise Unsupported("its indices are not known in advance")
    return index


def divide(index: Expr, length: Expr) -> tuple[Expr, Expr]:
    """Returns the quotient and the remainder."""
    steps, offset = strides(index)
    whole = ZERO
    for factor, stride in ((ONE, offset), *((axis.expr, stride) for axis, stride in steps.items())):
        if factor is ONE and stride.number is not None and length.number:
            whole += stride.number // length.number
        elif (times := exact_quotient(stride, length)) is not None and is_integer(times):
            whole += times * factor
    rest = index - whole * length
    if rest != 0 and not is_inside(rest, length):
        raise _cut_at(rest, length)
    return whole, rest


def _cut_at(index: Expr, length: Expr) -> Unsupported:
    """Finds the axis along which an index passes multiples of `length`."""
    reason = "it cuts an axis of the grid apart"
    for axis, stride in strides(index)[0].items():
        inner = exact_quotient(length, stride if not_negative(stride) else stride * -1)
        if inner is not None and is_integer(inner) and not_negative(inner) and not not_negative(inner - axis.length):
            return Cut(reason, axis, inner)
    return Unsupported(reason)


def ravel(position: Position, dims: Dims) -> Expr:
    flat = ZERO
    for index, length in zip(position, dims, strict=True):
        flat = flat * length + index
    return flat


def unravel(flat: Expr, dims: Dims) -> Position:
    position = [ZERO] * len(dims)
    long_axes = [axis for axis, length in enumerate(dims) if length != 1]
    for axis in reversed(long_axes):
        flat, position[axis] = (ZERO, flat) if axis == long_axes[0] else divide(flat, dims[axis])
    return tuple(position)


def joined(formulas: Sequence[Expr], outer: Index, inner: Index) -> tuple[Index, list[Expr]] | None:
    """One axis in place of two, and the formulas along it, if they depend only on the place in both together."""
    axis = Index(f"{outer.name}+{inner.name}", outer.length * inner.length)
    found = [each.reindexed({outer: ZERO, inner: axis.expr}) for each in formulas]
    apart = [each.reindexed({axis: outer.expr * inner.length + inner.expr}) for each in found]
    return (axis, found) if apart == list(formulas) and names_of(found).isdisjoint([outer.name, inner.name]) else None


def broadcast_position(position: Position, result: Dims, operand: Dims) -> Position:
    """The position in an operand that is broadcast to `position` in the result."""

    def on_axis(index: Expr, full: Expr, own: Expr) -> Expr:
        if own.number == 1 or index.number == 0:
            return ZERO
        if own is full or own == full or is_never_one(own):
            return index
        if isinstance(index.atom, Index) and index.atom.length == full:
            return Index(index.atom.name, own).expr
        raise Unsupported("whether it broadcasts an axis depends on the inputs")

    skipped = len(result) - len(operand)
    return tuple([on_axis(*axis) for axis in zip(position[skipped:], result[skipped:], operand, strict=True)])


def digits(index: Expr) -> tuple[list[Index], Expr]:
    """Reads an index as a run without gaps: its indices, slowest first, and where it starts."""
    if not index.indices or isinstance(index.atom, Index):
        return list(index.indices), ZERO if index.indices else index
    steps, start = strides(index)
    found: list[Index] = []
    stride = lift(1)
    while steps:
        axis = next((axis for axis, step in steps.items() if step == stride), None)
        if axis is None:
            raise Unsupported("it reads backwards or with gaps")
        del steps[axis]
        found.insert(0, axis)
        stride *= axis.length
    return found, start


def check_block(atom: Atom) -> None:
    """Refuses an element that does not sweep a block of its tensor, which Slice, Reshape and Transpose can cut out."""
    if isinstance(atom, Element) and "is_block" not in vars(atom):
        names = [axis.name for index in atom.position for axis in digits(index)[0]]
        if len(set(names)) < len(names):
            raise Unsupported("it reads along a diagonal")
        vars(atom)["is_block"] = True  # Every formula that holds it asks again.
