"""GridSample, and the samplers that compute their own coordinates."""

from __future__ import annotations

import math

from ortops._graph.builder import Tensor
from ortops.rewrite.standard.call import (
    Call,
    arithmetic_type,
    channels_first,
    finished,
    second_axis_last,
    stored_as,
    with_one_batch,
)
from ortops.rewrite.standard.grids import base_grid, transformed
from ortops.rewrite.standard.sampler import image_lengths, sample


def grid_sample(call: Call, image: Tensor, grid: Tensor) -> Tensor:
    clues = (call.rank_beyond(0, 2), call.rank_beyond(1, 2))
    if clues == (None, None) and not call["channels_last"] and not call["planar_grid"]:
        return stored_as(sample(call, *with_one_batch(call, image, grid, 1, (None, None)), None), image.dtype)
    r = call.spatial_rank(*clues)
    points = second_axis_last(grid, r + 2) if call["planar_grid"] else grid
    return _warped(call, image, points, r, "normalized")


def _warped(call: Call, image: Tensor, points: Tensor, r: int, units: str) -> Tensor:
    source, points = with_one_batch(call, channels_first(call, image, r + 2), points, 1, (r + 2, r + 2))
    return finished(call, sample(call, source, points, r, units), r + 2, image.dtype)


def matrix_warp(call: Call, image: Tensor, matrix: Tensor, size: Tensor) -> Tensor:
    r = call.spatial_rank(call.rank_beyond(0, 2), call.length(2, 0), call.result_rank_beyond(2))
    matrix = matrix.cast(arithmetic_type(image, matrix))
    source, matrix = with_one_batch(call, channels_first(call, image, r + 2), matrix, 1, (r + 2, 3))
    rows = call.proved_length(1, 1)
    if rows is None:
        # An extra row (0, ..., 0, 1) is the divisor of an affine matrix, and is dropped from a perspective one.
        last_row = matrix.like([[[0] * r + [1]]]).op("Expand", matrix.shape().take([0]).concat([1, 1]))
        matrix = matrix.concat(last_row, axis=1).take(list(range(r + 1)), axis=1)
    points = transformed(matrix, base_grid(size, r, matrix.dtype, call["units"], call["align_corners"]), r)
    if rows != r:
        points = _projected(call, points, source, r)
    return finished(call, sample(call, source, points, r, call["units"]), r + 2, image.dtype)


def _projected(call: Call, homogeneous: Tensor, source: Tensor, r: int) -> Tensor:
    divisor = homogeneous.take([r], axis=-1)
    if call["divisor_guard"]:
        divisor = divisor.where(divisor.op("Abs") > call["divisor_guard"], 1)
    points = homogeneous.take(list(range(r)), axis=-1) / divisor
    # A finite matrix can still divide by zero.
    if call["padding_mode"] != "reflection":
        return points.where(points > -math.inf, -math.inf)
    first_pixel: Tensor | float = -1 if call["units"] == "normalized" else 0
    if call["units"] != "pixels" and not call["align_corners"]:
        half_pixel = points.like(1 if call["units"] == "normalized" else 0.5) / image_lengths(source, r, points.dtype)
        first_pixel = half_pixel + first_pixel
    return points.where(points.op("Abs") < math.inf, first_pixel)


def field_warp(call: Call, image: Tensor, field: Tensor, coefficients: Tensor | None = None) -> Tensor:
    r = call.spatial_rank(call.rank_beyond(0, 2), call.rank_beyond(1, 2), call.result_rank_beyond(2))
    points = field.cast(arithmetic_type(image, field))
    if call["planar_grid"]:
        points = second_axis_last(points, r + 2)
    if call["reverse_components"]:
        points = points.take(list(reversed(range(r))), axis=-1)
    if coefficients is not None:
        coefficients = coefficients.cast(points.dtype)
        points = points * coefficients.take(0, axis=1) + coefficients.take(2, axis=1)
    if call["displacement"]:
        size = points.shape().take(list(range(1, r + 1)))
        base = base_grid(size, r, points.dtype, call["units"], call["align_corners"])
        points = points + (base if coefficients is None else base * coefficients.take(1, axis=1))
    return _warped(call, image, points, r, call["units"])


def sample_table(call: Call, image: Tensor, points: Tensor, r: int) -> Tensor:
    """Samples at `[N, rows, columns, r]`, in a volume too, and returns `[N, C, rows, columns]`."""
    if r == 2:
        return sample(call, image, points, r, call["units"])
    return sample(call, image, points.unsqueeze(1), r, call["units"]).take(0, axis=2)


def window_points(image: Tensor, centers: Tensor, offsets: Tensor) -> Tensor:
    dtype = arithmetic_type(image, centers)
    return centers.cast(dtype).unsqueeze(2) + offsets.cast(dtype)


def window_sample(call: Call, image: Tensor, centers: Tensor, offsets: Tensor) -> Tensor:
    r = call.spatial_rank(call.rank_beyond(0, 2), call.length(1, -1), call.length(2, -1))
    points = window_points(image, centers, offsets)
    source, points = with_one_batch(call, channels_first(call, image, r + 2), points, 1, (r + 2, 4))
    return finished(call, sample_table(call, source, points, r), 4, image.dtype)


def roi_align(call: Call, image: Tensor, rois: Tensor, batch_indices: Tensor) -> Tensor:
    image.builder.need(16)
    dtype = arithmetic_type(image)
    rois = rois.cast(dtype)
    if call["coordinate_transformation_mode"] == "half_pixel" and not call["sampling_ratio"]:
        # A region that ends before it starts has no samples, like an empty one, but ONNX Runtime fails on it.
        rois = rois.op("Max" if call["spatial_scale"] > 0 else "Min", rois.take([0, 1, 0, 1], axis=1))
    return image.cast(dtype).op("RoiAlign", rois, batch_indices, **call.attributes).cast(image.dtype)
