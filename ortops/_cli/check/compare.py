"""How far an array is from the reference, and how far it may be."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np

from ortops._cli.inputs import is_float
from ortops._numpy.bfloat16 import BFLOAT16

EPSILON = float(np.finfo(np.float32).eps)
# Each of the two models may be 8 epsilons off, by the operator reference.
ROUNDING = 2 * 8 * EPSILON
_TOLERANCE = 1e-3
_COARSE_TOLERANCE = 1e-2
_COARSE_ROUNDING = {np.dtype(np.float16): 2 * 2.0**-10, BFLOAT16: 2 * 2.0**-7}
# A magnitude this many times the median is a fill value or the like, and sets no scale for the other elements.
_OUTLIER = 100
_SAMPLE_SIZE = 1 << 16

Allowance = np.ndarray | float


@dataclasses.dataclass(frozen=True)
class Comparison:
    agrees: bool
    summary: str
    largest: float = np.inf
    jumps: int = 0  # the elements that are accepted though they are far apart
    size: int = 0
    excess: int = 0  # the elements that are further apart than allowed
    reason: str = "it is within the tolerance"  # why a difference is accepted

    def __str__(self) -> str:
        if not self.agrees:
            return self.summary + (f"; {self.excess} of {self.size} elements are too far apart" if self.excess else "")
        return self.summary if self.is_identical else f"{self.summary}, accepted because {self.reason}"

    def accepted(self, reason: str) -> Comparison:
        return dataclasses.replace(self, agrees=True, reason=reason)

    @property
    def is_identical(self) -> bool:
        return self.largest == 0


def is_coarse(dtype: np.dtype) -> bool:
    return dtype in _COARSE_ROUNDING


def relative_rounding(dtype: np.dtype) -> float:
    return _COARSE_ROUNDING.get(dtype, ROUNDING)


def holds_labels(dtype: np.dtype) -> bool:
    return not is_float(dtype) and dtype != np.uint8


def numbers(array: np.ndarray) -> np.ndarray:
    """Returns the array in a type in which differences neither wrap nor round."""
    return array.astype(np.float32 if array.dtype.itemsize < 4 or array.dtype == np.float32 else np.float64, copy=False)


def distance(expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """Equal infinities and two NaNs are 0 apart. A NaN is infinitely far from a number, and labels are 1 apart."""
    if holds_labels(expected.dtype):
        return np.asarray(expected != actual, np.float32)
    expected, actual = numbers(expected), numbers(actual)
    with np.errstate(invalid="ignore", over="ignore"):
        apart = np.asarray(np.abs(expected - actual))
    if (odd := np.isnan(apart)).any():
        apart[odd] = np.inf
        apart[(expected == actual) | (np.isnan(expected) & np.isnan(actual))] = 0
    return apart


def magnitudes(array: np.ndarray) -> np.ndarray:
    """Those of NaN and infinity count as 0."""
    return np.where(np.isfinite(array), np.abs(numbers(array)), 0)


def steepness(array: np.ndarray, axes: range) -> np.ndarray:
    """How much each element would change over the whole length of the axes, at its steepest step to a neighbour."""
    total = np.zeros(array.shape, np.float32)
    for axis in axes:
        if array.shape[axis] > 1:
            values, target = np.moveaxis(array, axis, 0), np.moveaxis(total, axis, 0)
            steps = distance(values[1:], values[:-1])
            target += len(values) * np.maximum(np.concatenate([steps[:1], steps]), np.concatenate([steps, steps[-1:]]))
    return total


def _distinct(array: np.ndarray) -> np.ndarray:
    """A sample of the finite values, in which one that fills most of the array counts once."""
    flat = array.reshape(-1)
    if flat.size > _SAMPLE_SIZE:
        flat = flat[np.random.default_rng(0).integers(flat.size, size=_SAMPLE_SIZE)]
    values = np.unique(flat[np.isfinite(flat)].astype(np.float64))
    return values if values.size else np.zeros(1)


def _reach(array: np.ndarray) -> float:
    """The largest magnitude, outliers aside."""
    sample, sizes = np.sort(np.abs(_distinct(array))), magnitudes(array)
    return float(sizes.max(initial=0, where=sizes <= _OUTLIER * sample[(len(sample) - 1) // 2]))


def default_tolerance(dtype: np.dtype) -> float:
    return _COARSE_TOLERANCE if is_coarse(dtype) or dtype == np.uint8 else _TOLERANCE


def share_of_reach(expected: np.ndarray, tolerance: float) -> Allowance:
    if holds_labels(expected.dtype):
        return 0.0
    return tolerance * np.maximum(magnitudes(expected), _reach(expected))


def rounding_of_values(expected: np.ndarray) -> Allowance:
    """A strict allowance, which neither large elements elsewhere nor an offset common to all can widen."""
    if not is_float(expected.dtype):
        return float(expected.dtype == np.uint8)
    values = _distinct(expected)
    low, high = np.quantile(values, [0.25, 0.75])
    typical = float(min(high - low, np.quantile(np.abs(values), 0.25)))
    own = relative_rounding(expected.dtype) * magnitudes(expected)
    return default_tolerance(expected.dtype) * typical + own


def compare(
    expected: np.ndarray,
    actual: np.ndarray,
    allowed: Allowance,
    label_share: float = 0,
    swing: Callable[[float], Allowance] | None = None,
) -> Comparison:
    """Each element may be off by `allowed`, and `label_share` of all labels may differ.

    `swing` tells how much further rounded coordinates can move each element. It is asked only if need be, and is given
    the distance from which on a difference counts as a jump.
    """
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return Comparison(False, f"is {actual.dtype} {list(actual.shape)}, not {expected.dtype} {list(expected.shape)}")
    apart = distance(expected, actual)
    largest, size, labels = float(apart.max(initial=0)), expected.size, holds_labels(expected.dtype)
    if largest == 0:
        return Comparison(True, "identical" if size else "empty", 0, size=size)

    beyond, jumps = apart > allowed, 0
    if beyond.any() and swing is not None:
        jump = 0 if labels else _COARSE_TOLERANCE * _reach(expected)
        excused = beyond & (apart <= allowed + swing(jump))
        jumps = int(np.count_nonzero(excused & (apart > jump)))
        beyond &= ~excused
    excess = int(np.count_nonzero(beyond))
    summary = f"{np.count_nonzero(apart)} of {size} labels differ" if labels else f"largest difference {largest:.3g}"
    comparison = Comparison(excess <= (label_share * size if labels else 0), summary, largest, jumps, size, excess)
    if comparison.agrees and jumps:
        return comparison.accepted(
            f"at {jumps} of {size} elements the original jumps too when its coordinates move by a rounding error, "
            "as at a tie or a horizon"
        )
    return comparison
