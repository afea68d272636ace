"""Warps and resizing of NumPy images and volumes, with the operators' keywords and defaults."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ortops._numpy import axes, borders, stand_ins
from ortops._numpy.arrays import as_array, check_pil_mode, copied, is_pil
from ortops._numpy.layouts import GRID, IMAGE, dense
from ortops._numpy.sessions import run
from ortops._numpy.sizes import as_sizes
from ortops._schema.operators import OPERATORS

_SHORTS = (np.dtype(np.int16), np.dtype(np.uint16))


class _Image:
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


def _read(image: ArrayLike, channels_last: bool | None, mode: str) -> tuple[np.ndarray, bool | None]:
    """Returns the image, and whether its channels come last, if that is known."""
    check_pil_mode(image, mode)
    array, channels_last = as_array(image), axes.flag("channels_last", channels_last)
    if is_pil(image) and array.ndim == 3:
        if channels_last is False:
            raise ValueError("a PIL image has its channels last, but channels_last is False")
        return array, True
    return array, channels_last


def _spatial_size(size: Sequence[int]) -> np.ndarray:
    sizes = as_sizes("size", size)
    if sizes.ndim != 1 or len(sizes) not in axes.RANKS:
        raise ValueError(f"size must be (height, width) or (depth, height, width), but is {size!r}")
    return sizes


def _coordinates(array: np.ndarray, image: _Image) -> np.ndarray:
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
    sizes = _spatial_size(size)
    source = _Image(*_read(image, channels_last, mode), tuple(sizes.tolist()))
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
    (array, channels_last), points = _read(image, channels_last, mode), as_array(field)
    size = axes.field_size(points.shape, axes.flag("planar_grid", planar_grid), array.shape, channels_last)
    source, batched = _Image(array, channels_last, size), points.ndim == len(size) + 2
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


def _resize_on_the_cpu(source: _Image, sizes: np.ndarray, given: dict[str, Any], threads: int | None) -> np.ndarray:
    """By the operator Resize, which has more filters and types than those that run on CUDA too."""
    old = tuple(source.array.shape[axis] for axis in source.spatial_axes)
    if any((length == 0) != (size == 0) for length, size in zip(old, sizes.tolist(), strict=True)):
        raise ValueError(f"size is {sizes.tolist()} for {list(old)}, but must be positive, or 0 on an empty axis")
    pixels = source.array if source.array.dtype in _SHORTS else stand_ins.for_kernel(source.array, given["mode"])
    return _apply("Resize", {"X": pixels, "sizes": sizes}, given | {"axes": tuple(source.spatial_axes)}, "cpu", threads)


def resize(
    image: ArrayLike,
    size: Sequence[int],
    *,
    mode: str = "linear",
    antialias: bool = False,
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float | None = None,
    exclude_outside: bool | None = None,
    channels_last: bool | None = None,
    device: str = "cpu",
    threads: int | None = None,
) -> np.ndarray:
    """Resizes `image`, ((N,) (C,) (D,) H, W), to `size`, ((Do,) Ho, Wo).

    `mode` is linear, nearest, area, or in 2-D cubic. With `antialias`, the filters are Pillow's: `cubic_coeff_a` is
    then -0.5 and `exclude_outside` is True, unless they are given.
    """
    sizes, antialias = _spatial_size(size), bool(axes.flag("antialias", antialias))
    is_flat = len(sizes) == 2
    modes = ("linear", "nearest", "area", "cubic") if is_flat else ("linear", "nearest", "area")
    if mode not in modes:
        raise ValueError(f"mode must be one of {', '.join(modes)} in {len(sizes)}-D, but is {mode!r}")
    if antialias and mode in ("nearest", "area"):
        raise ValueError(f"antialias goes with linear and cubic, but mode is {mode!r}")
    if mode == "area" and coordinate_transformation_mode != "half_pixel":
        raise ValueError(f"the area filter has half_pixel coordinates, and not {coordinate_transformation_mode!r}")
    source = _Image(*_read(image, channels_last, mode), tuple(sizes.tolist()))
    given = {
        "mode": mode,
        "coordinate_transformation_mode": coordinate_transformation_mode,
        "nearest_mode": nearest_mode,
        "cubic_coeff_a": (-0.5 if antialias else -0.75) if cubic_coeff_a is None else cubic_coeff_a,
        "exclude_outside": antialias if exclude_outside is None else exclude_outside,
    }
    if antialias or mode == "area" or (device == "cpu" and mode != "nearest" and source.array.dtype in _SHORTS):
        if device != "cpu":
            raise ValueError(f'antialias and the area filter need device="cpu", but it is {device!r}')
        return source.result(_resize_on_the_cpu(source, sizes, given | {"antialias": antialias}, threads))
    op_type = "ResizeNearest" if mode == "nearest" else "Resize2D" if is_flat else "ResizeTrilinear"
    given["channels_last"] = source.channels_last
    attributes = {each.name: given[each.name] for each in OPERATORS[op_type].attributes}
    pixels = stand_ins.for_kernel(source.array, mode)
    if mode == "nearest" and is_flat:  # as a volume of depth 1
        depth = 1 if source.channels_last else 2
        inputs = {"X": pixels[:, None] if depth == 1 else pixels[:, :, None], "target": np.array([1, *sizes.tolist()])}
        return source.result(_apply(op_type, inputs, attributes, device, threads).squeeze(depth))
    return source.result(_apply(op_type, {"X": pixels, "target": sizes}, attributes, device, threads))
