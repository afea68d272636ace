"""Images and volumes as callers hold them, and as the kernels take them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ortops._numpy import axes, borders, stand_ins
from ortops._numpy.arrays import as_array, check_pil_mode, is_pil
from ortops._numpy.layouts import IMAGE, dense
from ortops._numpy.sizes import as_sizes


class Image:
    """An image as a kernel takes it. The caller may leave out its batch axis, or that and its channel axis."""

    def __init__(self, array: np.ndarray, channels_last: bool | None, size: axes.Shape) -> None:
        rank = len(size)
        if not rank <= array.ndim <= rank + 2:
            raise ValueError(
                f"image must have {rank} spatial axes, and may have channels and a batch, but has shape {array.shape}"
            )
        if channels_last is None:
            axes.check_channels_come_first(array, size)
        self._has_batch, self._has_channels = array.ndim == rank + 2, array.ndim > rank
        self._channel_axis = -1 if channels_last else 1
        array = array if self._has_batch else array[None]
        array = array if self._has_channels else array[..., None] if channels_last else array[:, None]
        array, self._moved = (dense(array), False) if channels_last else IMAGE.stored(array)
        self._dtype = array.dtype
        self.channels_last = bool(channels_last) or self._moved
        self.array = array

    @property
    def spatial_axes(self) -> range:
        return range(1, self.array.ndim - 1) if self.channels_last else range(2, self.array.ndim)

    def surround(self, value: ArrayLike, units: str, align_corners: bool) -> tuple[np.ndarray, np.ndarray]:
        """Adds a margin of that value, and returns how the coordinates must change."""
        self.array = borders.with_margin(self.array, self.channels_last, value)
        return borders.coordinate_change([self.array.shape[axis] for axis in self.spatial_axes], units, align_corners)

    def result(self, output: np.ndarray, *, batched: bool = False) -> np.ndarray:
        """Gives a kernel's result the caller's type and axes. `batched` says that the coordinates had a batch axis."""
        output = IMAGE.logical(stand_ins.from_kernel(output, self._dtype), self._moved)
        output = output if self._has_channels else output.squeeze(self._channel_axis)
        return output if self._has_batch or batched else output[0]


def read_image(image: ArrayLike, channels_last: bool | None, mode: str) -> tuple[np.ndarray, bool | None]:
    """Returns the image, and whether its channels come last, if that is known."""
    if type(image) is np.ndarray:
        return image, axes.flag("channels_last", channels_last)
    check_pil_mode(image, mode)
    array, channels_last = as_array(image), axes.flag("channels_last", channels_last)
    if is_pil(image) and array.ndim == 3:
        if channels_last is False:
            raise ValueError("a PIL image has its channels last, but channels_last is False")
        return array, True
    return array, channels_last


def spatial_size(size: Sequence[int]) -> np.ndarray:
    sizes = as_sizes("size", size)
    if sizes.ndim != 1 or len(sizes) not in axes.RANKS:
        raise ValueError(f"size must be (height, width) or (depth, height, width), but is {size!r}")
    return sizes
