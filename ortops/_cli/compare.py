"""How far one output is from the reference."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from ortops._numpy.bfloat16 import BFLOAT16

_TOLERANCE = 1e-3
_COARSE_TOLERANCE = 1e-2
# Each of the two models may be 8 epsilons off for every pixel of an axis, by the operator reference.
_ROUNDING_PER_PIXEL = 2 * 8 * float(np.finfo(np.float32).eps)
_COARSE_TYPES = (np.float16, BFLOAT16, np.uint8)


@dataclasses.dataclass(frozen=True)
class Comparison:
    agrees: bool
    summary: str
    mostly_ties: bool = False


def _distance(expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """Equal infinities and two NaNs are 0 apart. A NaN is infinitely far from a number."""
    same = expected == actual
    if expected.dtype.kind not in "iuf":
        return np.where(same, 0.0, np.inf)
    with np.errstate(invalid="ignore", over="ignore"):
        distance = np.abs(np.subtract(expected, actual, dtype=np.float64))
    return np.where(same | (np.isnan(expected) & np.isnan(actual)), 0.0, np.where(np.isnan(distance), np.inf, distance))


def _largest_magnitude(array: np.ndarray) -> float:
    if array.dtype.kind not in "iuf":
        return 0.0
    return float(np.abs(array, dtype=np.float64).max(initial=0, where=np.isfinite(array)))


def _default_tolerance(dtype: np.dtype, longest_axis: int) -> float:
    if dtype in _COARSE_TYPES:
        return _COARSE_TOLERANCE
    return min(max(_TOLERANCE, _ROUNDING_PER_PIXEL * longest_axis), _COARSE_TOLERANCE)


def _with_ties(agrees: bool, summary: str, ties: np.ndarray) -> Comparison:
    if count := int(ties.sum()):
        summary += f"; {count} of {ties.size} elements differ at nearest ties, and are counted apart"
    return Comparison(agrees, summary, mostly_ties=2 * count > ties.size)


def _compare_labels(differs: np.ndarray, near_tie: np.ndarray, tolerance: float) -> Comparison:
    """Rounding flips a label or a mask outright, so what counts is how many differ."""
    count, allowed = int((differs & ~near_tie).sum()), int(tolerance * differs.size)
    summary = f"{count} of {differs.size} labels differ, allowed {allowed} ({tolerance:.3g} of them)"
    return _with_ties(count <= allowed, summary, differs & near_tie)


def compare(
    expected: np.ndarray,
    actual: np.ndarray,
    tolerance: float | None,
    longest_axis: int,
    nudged: Sequence[np.ndarray] = (),
) -> Comparison:
    """`nudged` holds what the reference gives when its nearest samplers break their ties in other ways."""
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return Comparison(False, f"is {actual.dtype} {list(actual.shape)}, not {expected.dtype} {list(expected.shape)}")
    if tolerance is None:
        tolerance = _default_tolerance(expected.dtype, longest_axis)
    if expected.dtype == BFLOAT16:
        expected = expected.astype(np.float32)
    magnitude = _largest_magnitude(expected)
    allowed = tolerance * magnitude
    distance = _distance(expected, actual)

    swing = np.zeros_like(distance)
    for other in nudged:
        if other.shape == expected.shape:
            swing = np.maximum(swing, _distance(expected, other))
    if expected.dtype.kind in "biu" and expected.dtype != np.uint8:
        return _compare_labels(distance > 0, swing > 0, tolerance)
    # An element is excused if ties reach it, and if it moved no further than ties were seen to move one.
    ties = (distance > allowed) & (swing > 0) & (distance <= allowed + 2 * swing.max(initial=0))
    largest = float(distance.max(initial=0, where=~ties))
    summary = f"largest difference {largest:.3g}, allowed {allowed:.3g} ({tolerance:.3g} of {magnitude:.3g})"
    return _with_ties(largest <= allowed, summary, ties)
