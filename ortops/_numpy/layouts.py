"""Hands arrays of any strides to the kernels, without a copy where a kernel takes their layout."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ortops._numpy.arrays import as_array, copied


def dense(value: ArrayLike) -> np.ndarray:
    """Returns a C-contiguous, aligned array in native byte order: the argument itself if it is one."""
    array = as_array(value)
    if array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative:
        return array
    return copied(array, array.dtype if array.dtype.isnative else array.dtype.newbyteorder("="), "C")


@dataclass(frozen=True)
class Layouts:
    """A tensor that kernels take either as it is indexed, or with `axis` moved to `place`."""

    axis: int
    place: int

    def _is_moved(self, array: np.ndarray) -> bool:
        if array.flags.c_contiguous or array.ndim not in (4, 5) or array.shape[self.axis] == 1:
            return False
        # Crops and flips need a copy, and keep the layout that they were cut from.
        steps = [abs(step) for step, length in zip(array.strides[1:], array.shape[1:], strict=True) if length > 1]
        step = abs(array.strides[self.axis])
        return len(steps) > 1 and step > 0 and step == (min(steps) if self.place == -1 else max(steps))

    def stored(self, value: ArrayLike) -> tuple[np.ndarray, bool]:
        """Returns the array for the kernel, and whether its axis is moved."""
        array = as_array(value)
        moved = self._is_moved(array)
        return self.stored_as(array, moved), moved

    def stored_as(self, value: ArrayLike, moved: bool) -> np.ndarray:
        array = as_array(value)
        return dense(np.moveaxis(array, self.axis, self.place) if moved and array.ndim > 1 else array)

    def logical(self, array: np.ndarray, moved: bool) -> np.ndarray:
        """Returns a view of a kernel's result that is indexed as the caller expects."""
        return np.moveaxis(array, self.place, self.axis) if moved else array


IMAGE = Layouts(axis=1, place=-1)  # channels_last
GRID = Layouts(axis=-1, place=1)  # planar_grid
