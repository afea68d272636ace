"""Warps of NumPy images and volumes, with the operators' keywords and defaults."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ortops._numpy import axes, borders, stand_ins
from ortops._numpy.arrays import as_array, copied
from ortops._numpy.images import Image, read_image, spatial_size
from ortops._numpy.layouts import GRID, dense
from ortops._numpy.sessions import run


def _coordinates(array: np.ndarray, image: Image) -> np.ndarray:
    """Widens integers, and 16-bit floats that no kernel takes beside this image."""
    if array.dtype.kind in "iu":
        return copied(array, np.promote_types(array.dtype, np.float32))
    is_narrow = array.dtype.name in ("float16", "bfloat16") and array.dtype != image.array.dtype
    return copied(array, np.float32) if is_narrow else array


def _apply(
    op_type: str, inputs: Mapping[str, np.ndarray], attributes: Mapping[str, Any], device: str, threads: int | None
) -> np.ndarray:
    return run(op_type, inputs, attributes, ("Y",), device, threads)[0]


def matrix_warp(
    image: ArrayLike,
    matrix: ArrayLike,
    size: Sequence[int],
    *,
    mode: str = "linear",
    padding_mode: str = "zeros",
    border_value: ArrayLike = 0,
    align_corners: bool = False,
    units: str = "normalized",
    channels_last: bool | None = None,
    divisor_guard: float = 0.0,
    device: str = "cpu",
    threads: int | None = None,
) -> np.ndarray:
    """Warps `image`, ((N,) (C,) (D,) H, W), to `size`, ((Do,) Ho, Wo).

    `matrix` maps (x, y, (z,) 1) of the result to the image. It is affine, or perspective with one more row, and may
    have a batch axis.
    """
    sizes = spatial_size(size)
    source = Image(*read_image(image, channels_last, mode), tuple(sizes.tolist()))
    matrices = dense(_coordinates(as_array(matrix), source))
    if borders.needs_margin(border_value, padding_mode):
        if divisor_guard:
            raise ValueError("border_value does not go with divisor_guard")
        matrices = borders.changed_matrices(matrices, *source.surround(border_value, units, align_corners))
        padding_mode = "border"
    attributes = {
        "mode": mode,
        "padding_mode": padding_mode,
        "align_corners": align_corners,
        "units": units,
        "channels_last": source.channels_last,
        "divisor_guard": divisor_guard,
    }
    pixels = stand_ins.for_kernel(source.array, mode)
    inputs = {"X": pixels, "matrix": matrices[None] if matrices.ndim == 2 else matrices, "size": sizes}
    return source.result(_apply("MatrixWarp", inputs, attributes, device, threads), batched=matrices.ndim > 2)


def field_warp(
    image: ArrayLike,
    field: ArrayLike,
    *,
    coefficients: ArrayLike | None = None,
    mode: str = "linear",
    padding_mode: str = "zeros",
    border_value: ArrayLike = 0,
    align_corners: bool = False,
    units: str = "pixels",
    displacement: bool = True,
    reverse_components: bool = False,
    channels_last: bool | None = None,
    planar_grid: bool | None = None,
    device: str = "cpu",
    threads: int | None = None,
) -> np.ndarray:
    """Warps `image`, ((N,) (C,) (D,) H, W), by `field`, ((N,) (Do,) Ho, Wo, 2 or 3): displacements or positions."""
    (array, channels_last), points = read_image(image, channels_last, mode), as_array(field)
    size = axes.field_size(points.shape, axes.flag("planar_grid", planar_grid), array.shape, channels_last)
    source, batched = Image(array, channels_last, size), points.ndim == len(size) + 2
    points = _coordinates(points if batched else points[None], source)
    points, planar = (dense(points), True) if planar_grid else GRID.stored(points)
    rows = None if coefficients is None else dense(as_array(coefficients, np.float64))
    if borders.needs_margin(border_value, padding_mode):
        rows = borders.changed_coefficients(rows, *source.surround(border_value, units, align_corners))
        padding_mode = "border"
    inputs = {"X": stand_ins.for_kernel(source.array, mode), "field": points}
    if rows is not None:
        inputs["coefficients"] = rows
    attributes = {
        "mode": mode,
        "padding_mode": padding_mode,
        "align_corners": align_corners,
        "units": units,
        "displacement": displacement,
        "reverse_components": reverse_components,
        "channels_last": source.channels_last,
        "planar_grid": planar,
    }
    return source.result(_apply("FieldWarp", inputs, attributes, device, threads), batched=batched)
