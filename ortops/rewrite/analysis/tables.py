"""Reads constant tensors: as numbers, or as affine functions of the indices if they are regular."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from ortops._graph.facts import Unsupported
from ortops.rewrite.analysis.algebra import Expr, Index, Position, indices_of, lift
from ortops.rewrite.analysis.positions import Cut, static, strides

# How far a regular table may be from its line, in epsilons of its range. linspace and a rescaling round this much.
_ROUNDINGS = 1.5
_LARGEST_DENOMINATOR_BITS = 16
_LARGEST_ROUNDED = 0.999


def _epsilon(dtype: np.dtype) -> float:
    """A 16-bit table gets no allowance: its rounding moves samples visibly."""
    return float(np.finfo(dtype).eps) if dtype in (np.float32, np.float64) else 0.0


@functools.lru_cache(maxsize=1024)
def _simplest(number: float, radius: float) -> Fraction:
    """Recovers a fraction such as 2/1279 from its rounded value, so that scalings cancel exactly."""
    exact = Fraction(number)
    candidates = (exact.limit_denominator(1 << bits) for bits in range(_LARGEST_DENOMINATOR_BITS + 1))
    return next((candidate for candidate in candidates if abs(candidate - exact) <= radius), exact)


def read(table: np.ndarray, position: Position, axes: Sequence[Index]) -> np.ndarray:
    """Returns the elements at `position` for all values of `axes`, with length 1 where it does not vary."""
    selection = []
    for index, length in zip(position, table.shape, strict=True):
        steps, offset = strides(index)
        if math.prod(static(axis.length) for axis in steps) > table.size:
            raise Unsupported("it is a constant whose elements are read many times")
        numbers = np.full([1] * len(axes), static(offset))
        for axis, stride in steps.items():
            shape = [-1 if other.name == axis.name else 1 for other in axes]
            numbers = numbers + np.arange(static(axis.length)).reshape(shape) * static(stride)
        if numbers.size == 0 or numbers.min() < 0 or numbers.max() >= length:
            raise Unsupported("it is a constant that is read outside its bounds")
        selection.append(numbers)
    return np.asarray(table[tuple(selection)]) if selection else table.reshape([1] * len(axes))


def element(table: np.ndarray, position: Position) -> Expr:
    """Returns the element as an affine function of the indices, after comparing every entry with it."""
    axes = sorted(indices_of(position), key=lambda axis: axis.key)
    if table.dtype.kind in "OSUc":
        raise Unsupported("it holds no real numbers")
    values = read(table, position, axes)
    if not axes and table.dtype.kind in "biu":
        return lift(int(values))
    epsilon, values = _epsilon(table.dtype), values.astype(np.float64)
    first, spread = float(values.flat[0]), float(values.max()) - float(values.min())
    if not math.isfinite(spread):
        raise Unsupported("it is a constant that is not finite")
    if spread == 0:
        # A large number may be an origin, and one beside 1 a scale that resizes. Their last bits count.
        return lift(_simplest(first, epsilon * abs(first) if abs(first) < _LARGEST_ROUNDED else 0))

    radius = epsilon * spread / 2
    start = _simplest(first, radius)
    line, error = lift(start), values - float(start)
    for number, axis in enumerate(axes):
        steps = values.shape[number] - 1
        last = float(values[tuple(-1 if other is axis else 0 for other in axes)])
        slope = _simplest((last - float(start)) / max(steps, 1), radius / max(steps, 1))
        line += axis.expr * slope
        error -= np.arange(steps + 1).reshape([-1 if other is axis else 1 for other in axes]) * float(slope)
    if np.abs(error).max() > _ROUNDINGS * epsilon * spread:
        raise _unevenness(values, axes, 4 * _ROUNDINGS * epsilon * spread)
    return line


def _unevenness(values: np.ndarray, axes: Sequence[Index], tolerance: float) -> Unsupported:
    """A regular grid that was flattened is evenly spaced within each of its rows."""
    reason = "it is a constant that is not evenly spaced"
    for number, axis in enumerate(axes):
        line = values[tuple(slice(None) if other == number else 0 for other in range(len(axes)))]
        steps = np.diff(line)
        (jumps,) = np.nonzero(np.abs(steps - steps[:1]) > tolerance)
        if jumps.size and line.size % (row := int(jumps[0]) + 1) == 0 and not np.any((jumps + 1) % row):
            return Cut(reason, axis, lift(row))
    return Unsupported(reason)
