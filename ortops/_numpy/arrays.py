"""Reads what callers hold as NumPy arrays, and refuses what `np.asarray` would strip of its meaning."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any, Literal

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from ortops._runtime import require_memory

_LEAST_CHECKED_BYTES = 1 << 20
# PIL's modes whose bytes do not stand for amounts.
_NOT_BLENDED = {"P": "palette indices", "PA": "palette indices", "LAB": "signed numbers in unsigned bytes"}


def _with_items(value: Any) -> list[Any]:
    """A batch is often a list of images."""
    return [value, *value] if isinstance(value, list | tuple) else [value]


def as_array(value: Any, dtype: type | None = None) -> np.ndarray:
    if type(value) is not np.ndarray:
        if any(map(np.ma.is_masked, _with_items(value))):
            raise ValueError(
                "a masked array has masked values, which would be read like the others: pass array.filled(0)"
            )
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.Tensor) and value.dtype == torch.bfloat16 and not value.requires_grad:
            value = np.asarray(value.view(torch.int16)).view(ml_dtypes.bfloat16)
    return np.asarray(value, dtype)


def _check_room(shape: Sequence[int], dtype: DTypeLike) -> None:
    if (size := math.prod(shape) * np.dtype(dtype).itemsize) >= _LEAST_CHECKED_BYTES:
        require_memory(f"a copy of shape {list(shape)}", size)


def empty(shape: Sequence[int], dtype: DTypeLike) -> np.ndarray:
    _check_room(shape, dtype)
    return np.empty(shape, dtype)


def copied(array: np.ndarray, dtype: DTypeLike, order: Literal["C", "K"] = "K") -> np.ndarray:
    """Like `astype`, unless the copy would get the process killed. A broadcast view can stand for terabytes."""
    _check_room(array.shape, dtype)
    return array.astype(dtype, order)


def is_pil(image: Any) -> bool:
    return hasattr(image, "getbands")


def check_pil_mode(image: Any, mode: str) -> None:
    for each in filter(is_pil, _with_items(image)):
        if mode != "nearest" and each.mode in _NOT_BLENDED:
            raise ValueError(
                f"a PIL image of mode {each.mode} holds {_NOT_BLENDED[each.mode]}, which cannot be interpolated: "
                'pass image.convert("RGB"), or mode="nearest"'
            )
