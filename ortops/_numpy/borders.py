"""A constant around an image: the image gets a margin of it, which `border` padding then repeats."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ortops._numpy.arrays import as_array, copied, empty

_MARGIN = 2  # even, because nearest rounds half to even


def needs_margin(value: ArrayLike, padding_mode: str) -> bool:
    if type(value) is int and value == 0:  # the default, without the cost of an array
        return False
    is_needed = bool(as_array(value).any())
    if is_needed and padding_mode != "zeros":
        raise ValueError(f'border_value takes the place of the zeros, so it does not go with "{padding_mode}" padding')
    return is_needed


def _pixel(value: ArrayLike, dtype: np.dtype, channels: int) -> np.ndarray:
    given = as_array(value)
    if given.dtype.kind not in "biufV" or given.shape not in ((), (1,), (channels,)):
        raise ValueError(f"border_value must be a number, or one for each of {channels} channels, but is {value!r}")
    with np.errstate(invalid="ignore"):
        pixel = given.astype(dtype)
    if dtype.kind in "biu" and (pixel != given).any():
        raise ValueError(f"border_value is {value!r}, which an image of type {dtype} cannot hold")
    return pixel


def with_margin(images: np.ndarray, channels_last: bool, value: ArrayLike) -> np.ndarray:
    """`images` has a batch axis and a channel axis."""
    rank, first = images.ndim - 2, 1 if channels_last else 2
    pixel = _pixel(value, images.dtype, images.shape[-1 if channels_last else 1])
    pixel = pixel if channels_last else pixel.reshape(-1, *[1] * rank)
    shape = [length + 2 * _MARGIN * (first <= axis < first + rank) for axis, length in enumerate(images.shape)]
    result, inner = empty(shape, images.dtype), [slice(None)] * first
    for _ in range(rank):
        result[(*inner, slice(_MARGIN))] = result[(*inner, slice(-_MARGIN, None))] = pixel
        inner.append(slice(_MARGIN, -_MARGIN))
    result[tuple(inner)] = images
    return result


def coordinate_change(padded: list[int], units: str, align_corners: bool) -> tuple[np.ndarray, np.ndarray]:
    """Returns the scale and the shift that take x, y and z past the margin, each as a column."""
    spans = np.array(padded[::-1], np.float64)[:, None] - bool(align_corners)
    if units == "pixels":
        return np.ones_like(spans), np.full_like(spans, _MARGIN)
    return 1 - 2 * _MARGIN / spans, _MARGIN / spans * (units == "fraction")


def changed_matrices(matrices: np.ndarray, scale: np.ndarray, shift: np.ndarray) -> np.ndarray:
    rank = len(scale)
    if matrices.shape[-2:] not in ((rank, rank + 1), (rank + 1, rank + 1)):
        return matrices  # which the kernel refuses
    divisor = matrices[..., rank:, :] if matrices.shape[-2] > rank else np.eye(rank + 1)[rank]
    changed = copied(matrices, np.promote_types(matrices.dtype, np.float32), "C")
    changed[..., :rank, :] = scale * changed[..., :rank, :] + shift * divisor
    return changed


def changed_coefficients(given: np.ndarray | None, scale: np.ndarray, shift: np.ndarray) -> np.ndarray:
    if given is not None and given.shape != (len(scale), 3):
        return given  # which the kernel refuses
    changed: np.ndarray = scale * ((1, 1, 0) if given is None else given) + shift * (0, 0, 1)
    return changed
