"""Resizes NumPy images and volumes. A small result takes microseconds, so what the shapes decide is kept."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ortops._numpy import axes, stand_ins
from ortops._numpy.images import Image, read_image, spatial_size
from ortops._numpy.sessions import Request, make_request, sessions
from ortops._schema.operators import OPERATORS

_SHORTS = (np.dtype(np.int16), np.dtype(np.uint16))
_KEPT_CALLS = 256


class _Settings(NamedTuple):
    mode: str
    antialias: bool
    coordinate_transformation_mode: str
    nearest_mode: str
    cubic_coeff_a: float | None
    exclude_outside: bool | None
    device: str
    threads: int | None


class _Call(NamedTuple):
    request: Request
    sizes: np.ndarray
    input_shape: axes.Shape  # for the kernel, as the next
    dtype: np.dtype
    result_shape: axes.Shape


def _check(settings: _Settings, rank: int) -> None:
    mode, transformation = settings.mode, settings.coordinate_transformation_mode
    modes = ("linear", "nearest", "area", "cubic") if rank == 2 else ("linear", "nearest", "area")
    if mode not in modes:
        raise ValueError(f"mode must be one of {', '.join(modes)} in {rank}-D, but is {mode!r}")
    if axes.flag("antialias", settings.antialias) and mode in ("nearest", "area"):
        raise ValueError(f"antialias goes with linear and cubic, but mode is {mode!r}")
    if mode == "area" and transformation != "half_pixel":
        raise ValueError(f"the area filter has half_pixel coordinates, and not {transformation!r}")
    if (settings.antialias or mode == "area") and settings.device != "cpu":
        raise ValueError(f'antialias and the area filter need device="cpu", but it is {settings.device!r}')


def _plan(source: Image, sizes: np.ndarray, settings: _Settings) -> tuple[Request, np.ndarray, np.ndarray]:
    """Returns the request and its two inputs."""
    mode, antialias = settings.mode, bool(settings.antialias)
    given = {
        "mode": mode,
        "coordinate_transformation_mode": settings.coordinate_transformation_mode,
        "nearest_mode": settings.nearest_mode,
        "cubic_coeff_a": (-0.5 if antialias else -0.75) if settings.cubic_coeff_a is None else settings.cubic_coeff_a,
        "exclude_outside": antialias if settings.exclude_outside is None else settings.exclude_outside,
    }
    has_shorts = settings.device == "cpu" and mode != "nearest" and source.array.dtype in _SHORTS
    pixels = source.array if has_shorts else stand_ins.for_kernel(source.array, mode)
    if antialias or mode == "area" or has_shorts:  # Resize has more filters and types than those that run on CUDA too
        old = [source.array.shape[axis] for axis in source.spatial_axes]
        if any((length == 0) != (size == 0) for length, size in zip(old, sizes.tolist(), strict=True)):
            raise ValueError(f"size is {sizes.tolist()} for {old}, but must be positive, or 0 on an empty axis")
        op_type, target = "Resize", "sizes"
        attributes = given | {"antialias": antialias, "axes": tuple(source.spatial_axes)}
    else:
        op_type = "ResizeNearest" if mode == "nearest" else "Resize2D" if len(sizes) == 2 else "ResizeTrilinear"
        target, given["channels_last"] = "target", source.channels_last
        attributes = {each.name: given[each.name] for each in OPERATORS[op_type].attributes}
        if mode == "nearest" and len(sizes) == 2:  # as a volume of depth 1
            pixels, sizes = np.expand_dims(pixels, source.spatial_axes[0]), np.array([1, *sizes.tolist()], np.int64)
    inputs = {"X": pixels, target: sizes}
    return make_request(op_type, inputs, attributes, ("Y",), settings.device, settings.threads), pixels, sizes


def _run(request: Request, pixels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return sessions.get(request).run({"X": pixels, request.inputs[1]: sizes})[0]


@functools.lru_cache(_KEPT_CALLS, typed=True)
def _kept_call(*key: object) -> list[_Call]:
    """The place for a call that only views its image and its result in other shapes and types."""
    return []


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
    array, channels_last = read_image(image, channels_last, mode)
    keywords = (mode, antialias, coordinate_transformation_mode, nearest_mode, cubic_coeff_a, exclude_outside)
    kept: list[_Call] = []
    if array.flags.c_contiguous and array.flags.aligned and type(size) in (tuple, list):
        try:
            kept = _kept_call(array.shape, array.dtype, channels_last, device, threads, *keywords, *size)
        except TypeError:  # what has no hash is refused below
            kept = []
    if kept:
        request, sizes, input_shape, dtype, result_shape = kept[0]
        return _run(request, array.view(dtype).reshape(input_shape), sizes).view(array.dtype).reshape(result_shape)

    wanted, settings = spatial_size(size), _Settings(*keywords, device, threads)
    _check(settings, len(wanted))
    source = Image(array, channels_last, tuple(wanted.tolist()))
    request, pixels, sizes = _plan(source, wanted, settings)
    output = _run(request, pixels, sizes)
    result = source.result(output.squeeze(source.spatial_axes[0]) if len(sizes) > len(wanted) else output)
    if np.may_share_memory(pixels, array):
        kept[:] = [_Call(request, sizes, pixels.shape, pixels.dtype, result.shape)]
    return result
