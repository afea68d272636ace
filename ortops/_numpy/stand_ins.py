"""Element types that have no kernel of their own, and the types that stand in for them."""

from __future__ import annotations

import numpy as np

from ortops._numpy.arrays import copied

# Nearest only copies, so any type of the same width serves.
_COPIED_AS = {
    np.dtype(given): np.dtype(other)
    for given, other in {
        "bool": "uint8",
        "int8": "uint8",
        "uint16": "int16",
        "uint32": "int32",
        "uint64": "int64",
    }.items()
}
_INTERPOLATED_IN_FLOAT32 = frozenset(map(np.dtype, (np.int8, np.int16, np.uint16)))


def for_kernel(image: np.ndarray, mode: str) -> np.ndarray:
    """`image` must be in native byte order."""
    if mode == "nearest":
        return image.view(_COPIED_AS.get(image.dtype, image.dtype))
    if image.dtype in _INTERPOLATED_IN_FLOAT32:
        return copied(image, np.float32)
    if image.dtype.kind in "biu" and image.dtype != np.uint8:
        raise TypeError(f'an image of type {image.dtype} needs mode="nearest": to interpolate it, convert it to float')
    return image


def from_kernel(result: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Rounds to nearest and saturates, as the kernels do for uint8."""
    if result.dtype == np.float32 and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return copied(np.rint(np.clip(result, limits.min, limits.max, out=result), out=result), dtype)
    return result.view(dtype)
