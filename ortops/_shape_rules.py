"""The output shapes of each operator, from whatever is known of its inputs.

A rule keeps symbolic dimensions, and raises ValueError only for what is wrong whatever the unknowns turn out to be.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto

Dim = int | str | None
Shape = tuple[Dim, ...]
Attributes = Mapping[str, Any]
Shapes = list[Shape | None]

_UNKNOWN_VOLUME: Shape = (None, None, None)


@dataclass(frozen=True)
class Known:
    """What is known of a tensor before it exists. `values` holds a small tensor's elements, flattened."""

    elem_type: int = TensorProto.UNDEFINED
    shape: Shape | None = None
    values: tuple[Any, ...] | None = None


def _same(what: str, *dims: Dim) -> Dim:
    """Returns the most informative of several descriptions of one dimension."""
    numbers = list(dict.fromkeys(dim for dim in dims if isinstance(dim, int)))
    if len(numbers) > 1:
        raise ValueError(f"{what} must agree, but are {' and '.join(map(str, numbers))}")
    return numbers[0] if numbers else next((dim for dim in dims if dim), None)


def _dims(name: str, tensor: Known, *expected: int | None) -> Shape:
    """Returns the tensor's dimensions, checked against `expected`, where None allows any length."""
    if tensor.shape is None:
        return expected
    if len(tensor.shape) != len(expected):
        raise ValueError(f"{name} must have rank {len(expected)}, but has shape {list(tensor.shape)}")
    for axis, (dim, length) in enumerate(zip(tensor.shape, expected, strict=True)):
        if length is not None and isinstance(dim, int) and dim != length:
            raise ValueError(f"axis {axis} of {name} must have length {length}, but the shape is {list(tensor.shape)}")
    return tuple(dim if length is None else length for dim, length in zip(tensor.shape, expected, strict=True))


def _rank(tensor: Known) -> int | None:
    return None if tensor.shape is None else len(tensor.shape)


def _last(tensor: Known) -> Dim:
    return tensor.shape[-1] if tensor.shape else None


def _spatial_rank(*clues: tuple[str, Dim, int]) -> int | None:
    """Returns r from the first clue that is known. Each is a description, a number, and how far it exceeds r."""
    for what, number, excess in clues:
        if isinstance(number, int):
            if number - excess not in (2, 3):
                raise ValueError(f"{what} must be {2 + excess} or {3 + excess}, but is {number}")
            return number - excess
    return None


def _split_image(name: str, image: Known, r: int, attributes: Attributes) -> tuple[Dim, Dim, Shape]:
    batch, *rest = _dims(name, image, *[None] * (r + 2))
    channels = rest.pop(-1 if attributes["channels_last"] else 0)
    return batch, channels, tuple(rest)


def _split_source(image: Known, r: int, attributes: Attributes) -> tuple[Dim, Dim, Shape]:
    batch, channels, spatial = _split_image("X", image, r, attributes)
    if 0 in spatial:
        raise ValueError(f"the spatial axes of X must not be empty, but are {list(spatial)}")
    return batch, channels, spatial


def _join_image(batch: Dim, channels: Dim, spatial: Sequence[Dim], attributes: Attributes) -> Shape:
    return (batch, *spatial, channels) if attributes["channels_last"] else (batch, channels, *spatial)


def _sizes(name: str, tensor: Known, count: int, may_be_empty: int = 0) -> Shape:
    """Returns the lengths that a size tensor holds. The first `may_be_empty` of them may be 0."""
    _dims(name, tensor, count)
    sizes = tensor.values if tensor.values is not None and len(tensor.values) == count else (None,) * count
    if any(isinstance(size, int) and size < (index >= may_be_empty) for index, size in enumerate(sizes)):
        raise ValueError(f"{name} must be positive, but is {list(sizes)}")
    return sizes


def scaled_length(length: int, scale: float, *, in_float32: bool = False) -> int:
    """Returns the length of an axis after resizing by `scale`."""
    with np.errstate(over="ignore"):
        product = float(np.float32(length) * np.float32(scale)) if in_float32 else length * scale
    if not 1 <= product < 2**63:
        raise ValueError(f"scale {scale} turns length {length} into {product}, which must be from 1 to 2^63")
    return math.floor(product)


def _resized(spatial: Shape, target: Known, coordinate_scales: Known | None) -> Shape:
    if coordinate_scales is not None:
        _dims("coordinate_scales", coordinate_scales, 3)
    if target.elem_type not in (TensorProto.FLOAT, TensorProto.DOUBLE):
        return _sizes("target", target, 3)
    if coordinate_scales is not None:
        raise ValueError("coordinate_scales goes only with int64 sizes, but target holds scales")
    _dims("target", target, 3)
    if target.values is None or len(target.values) != 3:
        return _UNKNOWN_VOLUME
    if not all(0 < scale < math.inf for scale in target.values):
        raise ValueError(f"scales must be positive and finite, but are {list(target.values)}")
    in_float32 = target.elem_type == TensorProto.FLOAT
    return tuple(
        scaled_length(dim, scale, in_float32=in_float32) if isinstance(dim, int) else dim if scale == 1 else None
        for dim, scale in zip(spatial, target.values, strict=True)
    )


def _sample_on(name: str, image: Known, grid: Known, attributes: Attributes) -> Shape | None:
    r = _spatial_rank(("the rank of X", _rank(image), 2), (f"the rank of {name}", _rank(grid), 2))
    if r is None:
        return None
    batch, channels, _ = _split_source(image, r, attributes)
    if attributes["planar_grid"]:
        grid_batch, _, *points = _dims(name, grid, None, r, *[None] * r)
    else:
        grid_batch, *points, _ = _dims(name, grid, None, *[None] * r, r)
    return _join_image(_same(f"the batch sizes of X and {name}", batch, grid_batch), channels, points, attributes)


def grid_sample(attributes: Attributes, image: Known, grid: Known) -> Shapes:
    return [_sample_on("grid", image, grid, attributes)]


def affine_grid(attributes: Attributes, theta: Known, size: Known) -> Shapes:
    _, rows, columns = _dims("theta", theta, None, None, None)
    r = _spatial_rank(
        ("the number of rows of theta", rows, 0),
        ("the number of columns of theta", columns, 1),
        ("the length of size", _last(size), 2),
    )
    if r is None:
        return [None]
    batch = _dims("theta", theta, None, r, r + 1)[0]
    size_batch, _, *spatial = _sizes("size", size, r + 2, may_be_empty=2)
    return [(_same("the batch sizes of theta and size", batch, size_batch), *spatial, r)]


def resize(attributes: Attributes, image: Known, target: Known, coordinate_scales: Known | None = None) -> Shapes:
    batch, channels, spatial = _split_source(image, 3, attributes)
    return [_join_image(batch, channels, _resized(spatial, target, coordinate_scales), attributes)]


def matrix_warp(attributes: Attributes, image: Known, matrix: Known, size: Known) -> Shapes:
    matrix_batch, rows, columns = _dims("matrix", matrix, None, None, None)
    r = _spatial_rank(
        ("the rank of X", _rank(image), 2),
        ("the number of columns of matrix", columns, 1),
        ("the length of size", _last(size), 0),
    )
    if r is None:
        return [None]
    _dims("matrix", matrix, None, None, r + 1)
    if isinstance(rows, int) and rows not in (r, r + 1):
        raise ValueError(f"matrix must have {r} or {r + 1} rows, but has {rows}")
    batch, channels, _ = _split_source(image, r, attributes)
    if isinstance(matrix_batch, int) and matrix_batch != 1:
        batch = _same("the batch sizes of X and matrix", batch, matrix_batch)
    return [_join_image(batch, channels, _sizes("size", size, r), attributes)]


def field_warp(attributes: Attributes, image: Known, field: Known, coefficients: Known | None = None) -> Shapes:
    shape = _sample_on("field", image, field, attributes)
    if shape is not None and coefficients is not None:
        _dims("coefficients", coefficients, len(shape) - 2, 3)
    return [shape]


def window_sample(attributes: Attributes, image: Known, centers: Known, offsets: Known) -> Shapes:
    r = _spatial_rank(
        ("the rank of X", _rank(image), 2),
        ("the last axis of centers", _last(centers), 0),
        ("the last axis of offsets", _last(offsets), 0),
    )
    batch, channels, _ = _split_source(image, r, attributes) if r else (None, None, ())
    centers_batch, points, _ = _dims("centers", centers, None, None, r)
    window, _ = _dims("offsets", offsets, None, r)
    batch = _same("the batch sizes of X and centers", batch, centers_batch)
    return [_join_image(batch, channels, (points, window), attributes)]


def deformable_attention(
    attributes: Attributes, value: Known, level_sizes: Known, locations: Known, weights: Known
) -> Shapes:
    r = _spatial_rank(
        ("the last axis of level_sizes", _last(level_sizes), 0), ("the last axis of locations", _last(locations), 0)
    )
    batch, pixels, heads, channels = _dims("value", value, None, None, None, None)
    levels, _ = _dims("level_sizes", level_sizes, None, r)
    located = _dims("locations", locations, *[None] * 5, r)
    weighted = _dims("weights", weights, *[None] * 5)
    _same("the numbers of levels in level_sizes, locations and weights", levels, located[3], weighted[3])
    _same("the numbers of points in locations and weights", located[4], weighted[4])
    sizes = level_sizes.values
    if r and sizes is not None and all(isinstance(size, int) for size in sizes):
        if any(size < 1 for size in sizes):
            raise ValueError(f"level_sizes must be positive, but is {list(sizes)}")
        total = sum(math.prod(sizes[start : start + r]) for start in range(0, len(sizes), r))
        _same("the numbers of pixels in value and level_sizes", pixels, total)
    return [
        (
            _same("the batch sizes of value, locations and weights", batch, located[0], weighted[0]),
            _same("the numbers of queries in locations and weights", located[1], weighted[1]),
            _same("the numbers of heads in value, locations and weights", heads, located[2], weighted[2]),
            channels,
        )
    ]


def _check_gradient(gradient: Known, output: Shape) -> None:
    _dims("dY", gradient, *(dim if isinstance(dim, int) else None for dim in output))


def grid_sample_grad(attributes: Attributes, gradient: Known, image: Known, grid: Known) -> Shapes:
    output = _sample_on("grid", image, grid, attributes)
    if output is not None:
        _check_gradient(gradient, output)
    return [image.shape, grid.shape]


def affine_grid_grad(attributes: Attributes, gradient: Known) -> Shapes:
    r = _spatial_rank(("the rank of dgrid", _rank(gradient), 2))
    if r is None:
        return [(None, None, None)]
    return [(_dims("dgrid", gradient, *[None] * (r + 1), r)[0], r, r + 1)]


def resize_grad(
    attributes: Attributes, gradient: Known, input_size: Known, target: Known, coordinate_scales: Known | None = None
) -> Shapes:
    batch, channels, _ = _split_image("dY", gradient, 3, attributes)
    spatial = _sizes("input_size", input_size, 3)
    _check_gradient(gradient, _join_image(batch, channels, _resized(spatial, target, coordinate_scales), attributes))
    return [_join_image(batch, channels, spatial, attributes)]
