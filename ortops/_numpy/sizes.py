"""Sizes as the operators take them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ortops._numpy.arrays import as_array
from ortops._numpy.layouts import dense


def as_sizes(name: str, sizes: int | Sequence[int], repeat: int | None = None) -> np.ndarray:
    array = as_array(sizes)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold 64-bit integers, but is {sizes!r}")
    return np.full(repeat, array, np.int64) if repeat and array.ndim == 0 else dense(array.astype(np.int64))
