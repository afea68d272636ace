"""Resizing by the standard Resize wherever stock ONNX Runtime has it, and by Gather along each axis elsewhere."""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from ortops._graph.builder import INT64, Tensor
from ortops.rewrite import ort_bugs
from ortops.rewrite.standard.call import DOUBLE, FLOAT, Call, arithmetic_type, channels_first, finished
from ortops.rewrite.standard.resize_taps import TRANSFORMATION, any_changes, output_lengths, resize_by_gather

_MODE_ATTRIBUTES = {"linear": (), "nearest": ("nearest_mode",), "cubic": ("cubic_coeff_a", "exclude_outside")}


def _standard(call: Call, image: Tensor, target: Tensor, mode: str) -> Tensor:
    """`target` covers every axis of `image`."""
    if call[TRANSFORMATION] == "half_pixel_symmetric":
        image.builder.need(19)
    given = {name: call[name] for name in (TRANSFORMATION, *_MODE_ATTRIBUTES[mode])}
    return image.op("Resize", None, *[None] * (target.dtype == INT64), target, mode=mode, **given)


def _standard_spatial(call: Call, image: Tensor, target: Tensor, r: int, mode: str) -> Tensor:
    if target.dtype == INT64:
        sizes = image.shape().take([0, 1]).concat(target)
        # ONNX Runtime's shape inference refuses sizes of unknown length.
        return _standard(call, image, sizes if call.length(1, 0) else sizes.op("Reshape", [r + 2]), mode)
    scales = call.constant(1)
    whole = target.like([1, 1]).concat(target) if scales is None else target.builder.lift([1, 1, *scales], FLOAT)
    return _standard(call, _fenced(call, image, target, r), whole, mode)


def _fenced(call: Call, image: Tensor, target: Tensor, r: int) -> Tensor:
    """For RESIZE_LENGTH. The rule for it would not see into a portable model's function."""
    scales, dims = call.constant(1), call.shapes.get(call.node.inputs[0])
    if scales is None or dims is None or target.dtype != FLOAT:
        return image
    spatial = dims[1 if call.attributes.get("channels_last") else 2 :]
    is_wrong = any(map(ort_bugs.misjudges_scale, spatial, scales.tolist()))
    return ort_bugs.without_lengths(image, r + 2) if is_wrong else image


def _means_the_same_as_float(scales: np.ndarray | None) -> bool:
    """Whole numbers and powers of two give exact lengths, and keep no length unless they are 1."""
    return scales is not None and all(scale % 1 == 0 or math.frexp(scale)[0] == 0.5 for scale in scales.tolist())


def nearest(call: Call, image: Tensor, target: Tensor) -> Tensor:
    volume = channels_first(call, image, 5)
    if image.dtype in (DOUBLE, INT64):
        return finished(call, _nearest_by_gather(call, volume, target), 5, image.dtype)
    if image.dtype not in (ir.DataType.UINT8, ir.DataType.INT32):
        volume = volume.cast(FLOAT)
    return finished(call, _standard_spatial(call, volume, target, 3, "nearest"), 5, image.dtype)


def _nearest_by_gather(call: Call, volume: Tensor, target: Tensor) -> Tensor:
    """Resizes each axis's indices, which keeps ONNX Runtime's own rounding."""
    lengths = _fenced(call, volume, target, 3).shape().take([2, 3, 4])
    # Resize copies when no length changes. A second axis grows exactly when one of the volume's does.
    rows = any_changes(lengths, output_lengths(lengths, target)).cast(target.dtype).unsqueeze(0) + 1
    for index in range(3):
        indices = lengths.take(index).arange().cast(ir.DataType.INT32).unsqueeze(0)
        picked = _standard(call, indices, rows.concat(target.take([index])).op("Reshape", [2]), "nearest").take(0)
        volume = volume.take(picked, axis=2 + index)
    return volume


def _interpolated(call: Call, image: Tensor, target: Tensor, r: int, coordinate_scales: Tensor | None = None) -> Tensor:
    """Resizes a channels-first image of float32 or float64."""
    fits_standard = target.dtype != DOUBLE or _means_the_same_as_float(call.constant(1))
    fits_standard = fits_standard and image.dtype == FLOAT and coordinate_scales is None
    if fits_standard:
        return _standard_spatial(call, image, target, r, call.attributes.get("mode", "linear"))
    return resize_by_gather(call, image, target, r, coordinate_scales)


def trilinear(call: Call, image: Tensor, target: Tensor, coordinate_scales: Tensor | None = None) -> Tensor:
    volume = channels_first(call, image.cast(arithmetic_type(image)), 5)
    return finished(call, _interpolated(call, volume, target, 3, coordinate_scales), 5, image.dtype)


def resize_2d(call: Call, image: Tensor, target: Tensor) -> Tensor:
    planes = channels_first(call, image.cast(arithmetic_type(image)), 4)
    if call["mode"] == "cubic" and call["channels_last"]:
        # See TRANSPOSED_CUBIC in ort_bugs.py.
        return finished(call, resize_by_gather(call, planes, target, 2, None), 4, image.dtype)
    return finished(call, _interpolated(call, planes, target, 2), 4, image.dtype)


def _before_reduction(call: Call, image: Tensor, target: Tensor, factors: Tensor | None) -> tuple[Tensor, int]:
    r = call.spatial_rank(call.rank_beyond(0, 2), call.length(1, 0))
    resized = _interpolated(call, channels_first(call, image.cast(arithmetic_type(image)), r + 2), target, r)
    if factors is not None:
        for index in range(call.known("number of factors", call.length(len(call.node.inputs) - 1, 0))):
            row = factors.cast(resized.dtype).take(index)
            resized = resized * row.take(0) / row.take(1)
    return resized, r


def _after_reduction(call: Call, result: Tensor, r: int) -> Tensor:
    return result.unsqueeze(r + 1 if call["channels_last"] else call["axis"]) if call["keepdims"] else result


def arg_max(call: Call, image: Tensor, target: Tensor, factors: Tensor | None = None) -> Tensor:
    scores, r = _before_reduction(call, image, target, factors)
    if call["behind_softmax"]:
        scores = scores.op("Softmax", axis=call["axis"])
    last = call["select_last_index"]
    labels = scores.op("ArgMax", dtype=INT64, axis=call["axis"], keepdims=0, select_last_index=last)
    return _after_reduction(call, labels, r)


def softmax_sum(call: Call, image: Tensor, target: Tensor, weights: Tensor, factors: Tensor | None = None) -> Tensor:
    resized, r = _before_reduction(call, image, target, factors)
    along_axis = weights.cast(resized.dtype).unsqueeze(*range(1, r + 2 - call["axis"]))
    weighted = resized.op("Softmax", axis=call["axis"]) * along_axis
    return _after_reduction(call, weighted.op("ReduceSum", [call["axis"]], keepdims=0).cast(image.dtype), r)
