"""The operators as functions on NumPy arrays, with PyTorch's argument names and defaults."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ortops._numpy.arrays import as_array
from ortops._numpy.layouts import GRID, IMAGE, dense
from ortops._numpy.sessions import run
from ortops._numpy.sizes import as_sizes


def _scales(scale_factor: float | Sequence[float]) -> np.ndarray:
    array = as_array(scale_factor, np.float64)
    return np.full(3, array) if array.ndim == 0 else dense(array)


def _corners(align_corners: bool | None) -> bool:
    return False if align_corners is None else align_corners


def _resize_attributes(align_corners: bool | None, channels_last: bool) -> dict[str, object]:
    if align_corners not in (None, False, True):
        raise ValueError(f"align_corners must be False or True, but is {align_corners!r}")
    mode = "align_corners" if align_corners else "half_pixel"
    return {"coordinate_transformation_mode": mode, "channels_last": channels_last}


def grid_sample(
    input: ArrayLike,
    grid: ArrayLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = False,
    *,
    device: str = "cpu",
    threads: int | None = None,
) -> np.ndarray:
    """Samples `input`, (N, C, (D,) H, W), at the points of `grid`, (N, (Do,) Ho, Wo, 2 or 3)."""
    image, channels_last = IMAGE.stored(input)
    points, planar = GRID.stored(grid)
    attributes = {
        "mode": mode,
        "padding_mode": padding_mode,
        "align_corners": _corners(align_corners),
        "channels_last": channels_last,
        "planar_grid": planar,
    }
    (output,) = run("GridSample", {"X": image, "grid": points}, attributes, ("Y",), device, threads)
    return IMAGE.logical(output, channels_last)


def affine_grid(
    theta: ArrayLike,
    size: Sequence[int],
    align_corners: bool | None = False,
    *,
    device: str = "cpu",
    threads: int | None = None,
) -> np.ndarray:
    """Returns the grid of `theta`, (N, 2, 3) or (N, 3, 4), for an output of `size`, (N, C, (D,) H, W)."""
    inputs = {"theta": dense(theta), "size": as_sizes("size", size)}
    return run("AffineGrid", inputs, {"align_corners": _corners(align_corners)}, ("grid",), device, threads)[0]


def resize_trilinear(
    input: ArrayLike,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    align_corners: bool | None = False,
    *,
    device: str = "cpu",
    threads: int | None = None,
) -> np.ndarray:
    """Resizes `input`, (N, C, D, H, W), to `size` or by `scale_factor`. Each is one number or three."""
    if size is not None and scale_factor is None:
        target = as_sizes("size", size, repeat=3)
    elif scale_factor is not None and size is None:
        target = _scales(scale_factor)
    else:
        raise ValueError("give exactly one of size and scale_factor")
    volume, channels_last = IMAGE.stored(input)
    attributes = _resize_attributes(align_corners, channels_last)
    (output,) = run("ResizeTrilinear", {"X": volume, "target": target}, attributes, ("Y",), device, threads)
    return IMAGE.logical(output, channels_last)


def grid_sample_grad(
    grad_output: ArrayLike,
    input: ArrayLike,
    grid: ArrayLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = False,
    *,
    output_mask: tuple[bool, bool] = (True, True),
    deterministic: bool = False,
    device: str = "cpu",
    threads: int | None = None,
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Returns (grad_input, grad_grid). One that `output_mask` switches off is not computed, and is None."""
    if len(output_mask) != 2 or not any(output_mask):
        raise ValueError(f"output_mask must be two flags, at least one of them True, but is {output_mask!r}")
    image, channels_last = IMAGE.stored(input)
    points, planar = GRID.stored(grid)
    inputs = {"dY": IMAGE.stored_as(grad_output, channels_last), "X": image, "grid": points}
    attributes = {
        "mode": mode,
        "padding_mode": padding_mode,
        "align_corners": _corners(align_corners),
        "channels_last": channels_last,
        "planar_grid": planar,
        "deterministic": deterministic,
    }
    names = ("dX" if output_mask[0] else "", "dgrid" if output_mask[1] else "")
    results = run("GridSampleGrad", inputs, attributes, names, device, threads)
    return (
        IMAGE.logical(results[0], channels_last) if output_mask[0] else None,
        GRID.logical(results[-1], planar) if output_mask[1] else None,
    )


def affine_grid_grad(
    grad_grid: ArrayLike, align_corners: bool | None = False, *, device: str = "cpu", threads: int | None = None
) -> np.ndarray:
    """Returns the gradient of `affine_grid` with respect to `theta`."""
    attributes = {"align_corners": _corners(align_corners)}
    return run("AffineGridGrad", {"dgrid": dense(grad_grid)}, attributes, ("dtheta",), device, threads)[0]


def resize_trilinear_grad(
    grad_output: ArrayLike,
    input_size: Sequence[int],
    scale_factor: float | Sequence[float] | None = None,
    align_corners: bool | None = False,
    *,
    device: str = "cpu",
    threads: int | None = None,
) -> np.ndarray:
    """Returns the gradient of `resize_trilinear` for an input of spatial size `input_size`, (D, H, W).

    Pass `scale_factor` if the forward call had one.
    """
    gradient, channels_last = IMAGE.stored(grad_output)
    output_size = gradient.shape[1:-1] if channels_last else gradient.shape[2:]
    target = np.array(output_size, np.int64) if scale_factor is None else _scales(scale_factor)
    inputs = {"dY": gradient, "input_size": as_sizes("input_size", input_size), "target": target}
    attributes = _resize_attributes(align_corners, channels_last)
    return IMAGE.logical(run("ResizeTrilinearGrad", inputs, attributes, ("dX",), device, threads)[0], channels_last)
