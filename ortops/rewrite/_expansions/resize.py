"""Resizing by the standard Resize wherever stock ONNX Runtime has it, and by Gather along each axis elsewhere."""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from ortops._shape_rules import scaled_length
from ortops.rewrite._expansions.call import DOUBLE, FLOAT, Call, arithmetic_type, channels_first, finished
from ortops.rewrite._graph.builder import INT64, Tensor

_RANK = 5
_SPATIAL_AXES = [2, 3, 4]
_TRANSFORMATION = "coordinate_transformation_mode"


def _standard(call: Call, image: Tensor, target: Tensor, mode: str) -> Tensor:
    """`target` covers every axis of `image`."""
    if call[_TRANSFORMATION] == "half_pixel_symmetric":
        image.builder.need(19)
    given = {name: value for name, value in call.attributes.items() if name != "channels_last"}
    return image.op("Resize", None, *[None] * (target.dtype == INT64), target, mode=mode, **given)


def _standard_volume(call: Call, volume: Tensor, target: Tensor, mode: str) -> Tensor:
    if target.dtype == INT64:
        sizes = volume.shape().take([0, 1]).concat(target)
        # ONNX Runtime's shape inference refuses sizes of unknown length.
        return _standard(call, volume, sizes if call.length(1, 0) else sizes.op("Reshape", [_RANK]), mode)
    scales = call.constant(1)
    whole = target.like([1, 1]).concat(target) if scales is None else target.builder.lift([1, 1, *scales], FLOAT)
    return _standard(call, volume, whole, mode)


def _onnx_infers_other_lengths(call: Call, target: Tensor) -> bool:
    """onnx multiplies float scales in double and ONNX Runtime in float32, which then folds Shape nodes wrongly."""
    scales = call.constant(1)
    if scales is None or target.dtype != FLOAT:
        return False
    lengths = [call.length(0, axis - call["channels_last"]) for axis in _SPATIAL_AXES]
    return any(
        length and scaled_length(length, scale, in_float32=True) != math.floor(length * scale)
        for length, scale in zip(lengths, scales.tolist(), strict=True)
    )


def _means_the_same_as_float(scales: np.ndarray | None) -> bool:
    """Whole numbers and powers of two give exact lengths, and keep no length unless they are 1."""
    return scales is not None and all(scale % 1 == 0 or math.frexp(scale)[0] == 0.5 for scale in scales.tolist())


def nearest(call: Call, image: Tensor, target: Tensor) -> Tensor:
    volume = channels_first(call, image, _RANK)
    if image.dtype in (DOUBLE, INT64) or _onnx_infers_other_lengths(call, target):
        return finished(call, _nearest_by_gather(call, volume, target), _RANK, image.dtype)
    if image.dtype not in (ir.DataType.UINT8, ir.DataType.INT32):
        volume = volume.cast(FLOAT)
    return finished(call, _standard_volume(call, volume, target, "nearest"), _RANK, image.dtype)


def _nearest_by_gather(call: Call, volume: Tensor, target: Tensor) -> Tensor:
    """Resizes each axis's indices, which keeps ONNX Runtime's own rounding."""
    lengths = volume.shape().take(_SPATIAL_AXES)
    # Resize copies when no length changes. A second axis grows exactly when one of the volume's does.
    rows = _any_changes(lengths, _output_lengths(lengths, target)).cast(target.dtype).unsqueeze(0) + 1
    for index, axis in enumerate(_SPATIAL_AXES):
        indices = lengths.take(index).arange().cast(ir.DataType.INT32).unsqueeze(0)
        picked = _standard(call, indices, rows.concat(target.take([index])).op("Reshape", [2]), "nearest").take(0)
        volume = volume.take(picked, axis=axis)
    return volume


def _output_lengths(lengths: Tensor, target: Tensor) -> Tensor:
    return target if target.dtype == INT64 else (lengths.cast(target.dtype) * target).cast(INT64)


def _any_changes(lengths: Tensor, outputs: Tensor) -> Tensor:
    return (lengths - outputs).op("Abs").op("ReduceMax", keepdims=0) > 0


def trilinear(call: Call, image: Tensor, target: Tensor, coordinate_scales: Tensor | None = None) -> Tensor:
    volume = channels_first(call, image.cast(arithmetic_type(image)), _RANK)
    fits_standard = target.dtype != DOUBLE or _means_the_same_as_float(call.constant(1))
    fits_standard = fits_standard and volume.dtype == FLOAT and coordinate_scales is None
    if fits_standard and not _onnx_infers_other_lengths(call, target):
        return finished(call, _standard_volume(call, volume, target, "linear"), _RANK, image.dtype)
    return finished(call, _linear_by_gather(call, volume, target, coordinate_scales), _RANK, image.dtype)


def _linear_by_gather(call: Call, volume: Tensor, target: Tensor, coordinate_scales: Tensor | None) -> Tensor:
    lengths = volume.shape().take(_SPATIAL_AXES)
    outputs = _output_lengths(lengths, target)
    scales = outputs.cast(DOUBLE) / lengths.cast(DOUBLE) if target.dtype == INT64 else target.cast(DOUBLE)
    if coordinate_scales is not None:
        scales = coordinate_scales.where(coordinate_scales > 0, scales)
    for index, axis in enumerate(_SPATIAL_AXES):
        length, output = lengths.take(index), outputs.take(index)
        changes = _any_changes(lengths, outputs) if target.dtype == FLOAT else _any_changes(length, output)
        length, output = length.cast(DOUBLE), output.cast(DOUBLE)
        position = output.arange()
        source = _source(call[_TRANSFORMATION], position, length, output, scales.take(index))
        source = source.where(changes, position).clip(0, length - 1)
        floor = source.op("Floor")
        weight = (source - floor).cast(volume.dtype).unsqueeze(*range(1, _RANK - axis))
        low, high = (volume.take(each.cast(INT64), axis=axis) for each in (floor, source.op("Ceil")))
        volume = low * (1 - weight) + high * weight
    return volume


def _source(transformation: str, position: Tensor, length: Tensor, output: Tensor, scale: Tensor) -> Tensor:
    if transformation == "align_corners":
        return position * (length - 1) / (output - 1).at_least(1)
    if transformation == "asymmetric":
        return position / scale
    source = (position + 0.5) / scale - 0.5
    if transformation == "half_pixel_symmetric":
        return source + (length - output / scale) / 2
    return source.where(output > 1, 0) if transformation == "pytorch_half_pixel" else source
