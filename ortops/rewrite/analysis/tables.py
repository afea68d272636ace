"""Reads constant tensors: as numbers, or as affine functions of the indices if they are regular."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from ortops._graph.facts import Unsupported
from ortops.rewrite.analysis.algebra import Expr, Index, Position, indices_of, lift, total
from ortops.rewrite.analysis.positions import Cut, static, strides

# How far a regular table may be from its line, in epsilons of its range. linspace and a rescaling round this much.
_ROUNDINGS = 1.5
_LARGEST_DENOMINATOR_BITS = 16
_LARGEST_ROUNDED = 0.999
_OUTSIDE, _NOT_FINITE = "it is a constant that is read outside its bounds", "it is a constant that is not finite"


def _epsilon(dtype: np.dtype) -> float:
    """A 16-bit table gets no allowance: its rounding moves samples visibly."""
    return float(np.finfo(dtype).eps) if dtype in (np.float32, np.float64) else 0.0


@functools.lru_cache(maxsize=1024)
def _simplest(number: float, radius: float) -> Fraction:
    """Recovers a fraction such as 2/1279 from its rounded value, so that scalings cancel exactly."""
    exact = Fraction(number)
    if not radius:
        return exact
    candidates = (exact.limit_denominator(1 << bits) for bits in range(_LARGEST_DENOMINATOR_BITS + 1))
    return next((candidate for candidate in candidates if abs(candidate - exact) <= radius), exact)


@functools.lru_cache(maxsize=1024)
def _single(number: float, dtype: np.dtype) -> Expr:
    if not math.isfinite(number):
        raise Unsupported(_NOT_FINITE)
    # A large number may be an origin, and one beside 1 a scale that resizes. Their last bits count.
    return lift(_simplest(number, _epsilon(dtype) * abs(number) if abs(number) < _LARGEST_ROUNDED else 0))


def read(table: np.ndarray, position: Position, axes: Sequence[Index]) -> np.ndarray:
    """Returns the elements at `position` for all values of `axes`, with length 1 where it does not vary."""
    starts, steps_in_bytes, shape = [], [0] * len(axes), [1] * len(axes)
    for index, length, step_in_bytes in zip(position, table.shape, table.strides, strict=True):
        steps, offset = strides(index)
        if math.prod(static(axis.length) for axis in steps) > table.size:
            raise Unsupported("it is a constant whose elements are read many times")
        starts.append(low := (high := static(offset)))
        for axis, stride in steps.items():
            number, count = [other.name for other in axes].index(axis.name), static(axis.length)
            if shape[number] not in (1, count):
                raise Unsupported(_OUTSIDE)
            shape[number], reach = count, (count - 1) * static(stride)
            steps_in_bytes[number] += static(stride) * step_in_bytes
            low, high = low + min(reach, 0), high + max(reach, 0)
        if 0 in shape or low < 0 or high >= length:
            raise Unsupported(_OUTSIDE)
    first = table[tuple(slice(start, None) for start in starts)].view(f"u{table.itemsize}")  # It refuses a float8.
    return np.lib.stride_tricks.as_strided(first, shape, steps_in_bytes, writeable=False).view(table.dtype)


def _without_repeats(values: np.ndarray) -> np.ndarray:
    """Most grids vary along one axis only."""
    for axis, length in enumerate(values.shape):
        first, last = (values[(slice(None),) * axis + (slice(i, i + 1),)] for i in (0, length - 1))
        if length > 1 and (not values.strides[axis] or ((first == last).all() and (values == first).all())):
            values = first
    return values


def element(table: np.ndarray, position: Position) -> Expr:
    """Returns the element as an affine function of the indices, after comparing every entry with it."""
    if table.dtype.kind in "OSUc":
        raise Unsupported("it holds no real numbers")
    place = [int(index.number) for index in position if index.number is not None]
    if len(place) == len(position):
        if not all(0 <= index < length for index, length in zip(place, table.shape, strict=True)):
            raise Unsupported(_OUTSIDE)
        number = table[tuple(place)]
        return lift(int(number)) if table.dtype.kind in "biu" else _single(float(number), table.dtype)
    axes = sorted(indices_of(position), key=lambda axis: axis.key)
    epsilon, values = _epsilon(table.dtype), np.ascontiguousarray(_without_repeats(read(table, position, axes)))
    first, spread = float(values.flat[0]), float(values.max()) - float(values.min())
    if not math.isfinite(spread):
        raise Unsupported(_NOT_FINITE)
    if spread == 0:
        return _single(first, table.dtype)

    radius = epsilon * spread / 2
    start = _simplest(first, radius)
    edges = [values[(0,) * axis + (slice(None),) + (0,) * (len(axes) - axis - 1)] for axis in range(len(axes))]
    edges = [edge.astype(np.float64) for edge in edges]
    steps = [max(edge.size - 1, 1) for edge in edges]
    slopes = [_simplest((float(x[-1]) - float(start)) / n, radius / n) for x, n in zip(edges, steps, strict=True)]
    ramps = [np.arange(edge.size) * float(slope) for edge, slope in zip(edges, slopes, strict=True)]
    tolerance = _ROUNDINGS * epsilon * spread
    # Most tables that are uneven are so along an edge.
    if any(np.abs(edge - float(start) - ramp).max() > tolerance for edge, ramp in zip(edges, ramps, strict=True)):
        raise _unevenness(edges, axes, 4 * tolerance)
    error = np.subtract(values, float(start), dtype=np.float64)
    error -= functools.reduce(np.add.outer, ramps)
    if max(error.max(), -error.min()) > tolerance:
        raise _unevenness(edges, axes, 4 * tolerance)
    return total([lift(start), *(axis.expr * slope for axis, slope in zip(axes, slopes, strict=True))])


def _unevenness(edges: Sequence[np.ndarray], axes: Sequence[Index], tolerance: float) -> Unsupported:
    """A regular grid that was flattened is evenly spaced within each of its rows."""
    reason = "it is a constant that is not evenly spaced"
    for axis, line in zip(axes, edges, strict=True):
        steps = np.diff(line)
        (jumps,) = np.nonzero(np.abs(steps - steps[:1]) > tolerance)
        if jumps.size and line.size % (row := int(jumps[0]) + 1) == 0 and not np.any((jumps + 1) % row):
            return Cut(reason, axis, lift(row))
    return Unsupported(reason)
