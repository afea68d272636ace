"""Sampling by the standard GridSample wherever stock ONNX Runtime gets it right, and by Gather elsewhere."""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops.rewrite.standard.call import DOUBLE, Call, arithmetic_type
from ortops.rewrite.standard.taps import sample_by_gather

# Normalized coordinates beyond this have no tap inside an image of any size, and reflection repeats twice within it.
_FAR = 8
_REFLECTION_PERIOD = 4
_LARGEST_FINITE = 2.0**100
_OLD_SPELLINGS = {"linear": "bilinear", "cubic": "bicubic"}


def sample(call: Call, image: Tensor, points: Tensor, r: int | None, units: str = "normalized") -> Tensor:
    """Samples `[N, C, *spatial]` at `[N, *points, r]`, with r axes of points. The result may have a wider type."""
    mode, padding, align_corners = call["mode"], call["padding_mode"], call["align_corners"]
    points = points.cast(arithmetic_type(points))
    if units == "fraction":
        points = points * 2 - 1
    elif units == "pixels":
        # Under align_corners all of an axis of length 1 is one point, but here it only places the reflection.
        align_corners = align_corners if padding == "reflection" else 0
        points = _normalized(points, image, call.spatial_rank(r), align_corners)

    if _needs_gather(call, image, points, r):
        return sample_by_gather(image, points, call.spatial_rank(r), mode, padding, align_corners)

    dtype = arithmetic_type(image, points)
    points = points.cast(dtype)
    # Stock ONNX Runtime loses huge coordinates in its conversion to integers.
    if padding == "reflection":
        points = points.clip(-_LARGEST_FINITE, _LARGEST_FINITE).fmod(_REFLECTION_PERIOD)
    else:
        points = points.clip(-_FAR, _FAR)
    image.builder.need(16 if r == 2 and dtype != DOUBLE else 20)
    spelling = _OLD_SPELLINGS.get(mode, mode) if image.builder.opset < 20 else mode
    return image.cast(dtype).op("GridSample", points, mode=spelling, padding_mode=padding, align_corners=align_corners)


def image_lengths(image: Tensor, r: int, dtype: ir.DataType) -> Tensor:
    """Returns the spatial lengths in the order of the coordinates."""
    return image.shape().take(list(range(r + 1, 1, -1))).cast(dtype)


def _normalized(pixels: Tensor, image: Tensor, r: int, align_corners: int) -> Tensor:
    lengths = image_lengths(image, r, pixels.dtype)
    if align_corners:
        return pixels * 2 / (lengths - 1).at_least(1) - 1
    return (pixels * 2 + 1) / lengths - 1


def _needs_gather(call: Call, image: Tensor, points: Tensor, r: int | None) -> bool:
    if call["mode"] == "cubic":
        return call.spatial_rank(r) == 3
    if call["mode"] != "nearest":
        return False
    # ONNX Runtime rounds before it reflects, and takes only floats, with one type for image and grid.
    wide_labels = image.dtype in (ir.DataType.INT32, ir.DataType.INT64)
    return call["padding_mode"] == "reflection" or wide_labels or (image.dtype == DOUBLE and points.dtype != DOUBLE)
