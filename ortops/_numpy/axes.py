"""Decides what an array's axes mean. Where a shape reads as well in two ways, the caller has to say."""

from __future__ import annotations

import numpy as np

RANKS = (2, 3)
_MOST_COLOURS = 4
_BANDS_TO_PIXELS = 8  # a last axis that is this much shorter than every other looks like a multispectral image's

Shape = tuple[int, ...]


def flag(name: str, value: bool | None) -> bool | None:
    if value not in (None, False, True):
        raise ValueError(f"{name} must be False or True, but is {value!r}")
    return None if value is None else bool(value)


def _may_end_in_channels(image: np.ndarray, size: Shape) -> bool:
    shape = image.shape[-len(size) - 1 :]
    if len(shape) == len(size) or shape[1:] == size != shape[:-1]:
        return False
    if len(set(shape[1:])) == 1 and shape[0] != shape[1] and image.dtype != np.uint8:  # a small square feature map
        return False
    return shape[-1] <= _MOST_COLOURS or shape[-1] * _BANDS_TO_PIXELS <= min(shape[:-1])


def check_channels_come_first(image: np.ndarray, size: Shape) -> None:
    """For a call without `channels_last`. `size` is the result's."""
    if _may_end_in_channels(image, size):
        raise ValueError(
            f"an image of shape {image.shape} is ambiguous: pass channels_last=True if it has {image.shape[-1]} "
            f"channels, or channels_last=False if it has {image.shape[-len(size) - 1]}"
        )


def field_size(field: Shape, planar: bool | None, image: Shape, channels_last: bool | None) -> Shape:
    """Returns the field's spatial axes."""
    ranks = [rank for rank in RANKS if len(field) - rank in (1, 2) and field[-rank - 1 if planar else -1] == rank]
    if not ranks:
        raise ValueError(
            "field must have shape ((N,) H, W, 2) or ((N,) D, H, W, 3), or with planar_grid=True ((N,) 2, H, W) or "
            f"((N,) 3, D, H, W), but has {field}"
        )
    if planar:
        return field[-(ranks[0] if len(ranks) == 1 else _rank_beside(field, image, channels_last)) :]
    (rank,) = ranks
    size = field[-rank - 1 : -1]
    may_be_planar = planar is None and field[-rank - 1] == rank
    if may_be_planar and size != (image[:-1] if channels_last and len(image) > rank else image)[-rank:]:
        raise ValueError(
            f"a field of shape {field} is ambiguous: pass planar_grid=False if its components come last, or "
            "planar_grid=True if they come before its spatial axes"
        )
    return size


def _rank_beside(field: Shape, image: Shape, channels_last: bool | None) -> int:
    """A planar field of shape (3, 2, H, W) is three fields in 2-D, or one of depth 2. Often the image tells which."""
    if len(image) > 4 or (len(image) == 4 and image[0] not in (1, 3)):
        return 3
    is_three_images = len(image) == 4 and image[0] == 3 and (channels_last or image[1] != 2)
    if len(image) < 3 or (len(image) == 3 and channels_last) or is_three_images:
        return 2
    raise ValueError(
        f"with planar_grid=True, a field of shape {field} is ambiguous beside an image of shape {image}: pass "
        "field[None] for a volume, or np.moveaxis(field, 1, -1) and planar_grid=False for three fields in 2-D"
    )
