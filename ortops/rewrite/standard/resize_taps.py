"""Linear and cubic resizing from Gather and arithmetic, one axis at a time."""

from __future__ import annotations

from ortops._graph.builder import INT64, Tensor
from ortops.rewrite.standard.call import DOUBLE, FLOAT, Call
from ortops.rewrite.standard.taps import cubic_weights

TRANSFORMATION = "coordinate_transformation_mode"


def output_lengths(lengths: Tensor, target: Tensor) -> Tensor:
    return target if target.dtype == INT64 else (lengths.cast(target.dtype) * target).cast(INT64)


def any_changes(lengths: Tensor, outputs: Tensor) -> Tensor:
    return (lengths - outputs).op("Abs").op("ReduceMax", keepdims=0) > 0


def resize_by_gather(call: Call, image: Tensor, target: Tensor, r: int, coordinate_scales: Tensor | None) -> Tensor:
    precision = DOUBLE if call.node.op_type == "ResizeTrilinear" else FLOAT
    lengths = image.shape().take(list(range(2, r + 2)))
    outputs = output_lengths(lengths, target)
    scales = outputs.cast(precision) / lengths.cast(precision) if target.dtype == INT64 else target.cast(precision)
    if coordinate_scales is not None:
        scales = coordinate_scales.where(coordinate_scales > 0, scales)
    for index in range(r):
        length, output = lengths.take(index), outputs.take(index)
        changes = any_changes(lengths, outputs) if target.dtype == FLOAT else any_changes(length, output)
        length, output = length.cast(precision), output.cast(precision)
        position = output.arange()
        source = _source(call[TRANSFORMATION], position, length, output, scales.take(index)).where(changes, position)
        first, *others = (
            image.take(tap.cast(INT64), axis=2 + index) * weight.cast(image.dtype).unsqueeze(*range(1, r - index))
            for tap, weight in _taps(call, source.cast(DOUBLE), length.cast(DOUBLE) - 1)
        )
        image = sum(others, first)
    return image


def _source(transformation: str, position: Tensor, length: Tensor, output: Tensor, scale: Tensor) -> Tensor:
    """In ONNX Runtime's order of operations."""
    if transformation == "align_corners":
        return position * (length - 1) / (output - 1).at_least(1)
    if transformation == "asymmetric":
        return position / scale
    if transformation == "half_pixel_symmetric":
        offset = length / 2 * (1 - output / (scale * length))
        return (offset.cast(DOUBLE) + (position.cast(DOUBLE) + 0.5) / scale.cast(DOUBLE) - 0.5).cast(position.dtype)
    source = (position + 0.5) / scale - 0.5
    return source.where(output > 1, 0) if transformation == "pytorch_half_pixel" else source


def _taps(call: Call, source: Tensor, last: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Returns each tap's pixels and weights."""
    if call.attributes.get("mode") != "cubic":
        source = source.clip(0, last)
        floor = source.op("Floor")
        fraction = source - floor
        return [(floor, 1 - fraction), (source.op("Ceil"), fraction)]
    floor = source.op("Floor")
    pixels = [floor + step for step in (-1, 0, 1, 2)]
    weights = cubic_weights(source - floor, call["cubic_coeff_a"])
    inside = [pixel.clip(0, last) for pixel in pixels]
    if call["exclude_outside"]:
        weights = [w.where((a - b).op("Abs") < 0.5, 0) for w, a, b in zip(weights, pixels, inside, strict=True)]
        total = sum(weights[1:], weights[0])
        weights = [weight / total for weight in weights]
    return list(zip(inside, weights, strict=True))
