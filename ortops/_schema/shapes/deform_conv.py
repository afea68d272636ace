"""DeformConv."""

from __future__ import annotations

from ortops._schema.shapes.tensors import Attributes, Dim, Known, Shapes, dims_of, same


def _output_length(attributes: Attributes, axis: int, length: Dim, taps: Dim) -> int | None:
    if not isinstance(length, int) or not isinstance(taps, int):
        return None
    slack = length + sum(attributes["pads"][axis::2]) - (taps - 1) * attributes["dilations"][axis] - 1
    stride: int = attributes["strides"][axis]
    steps: int = slack // stride if slack >= 0 else -(-slack // stride)  # towards 0, as in ONNX Runtime
    if steps < -1:
        raise ValueError(f"X with its pads must hold the dilated kernel, but axis {axis + 2} has length {length}")
    return steps + 1


def _times(factor: int, *dims: Dim) -> int | None:
    for dim in dims:
        if not isinstance(dim, int):
            return None
        factor *= dim
    return factor


def deform_conv(
    attributes: Attributes,
    image: Known,
    filters: Known,
    offsets: Known,
    bias: Known | None = None,
    mask: Known | None = None,
) -> Shapes:
    features, depth, *kernel = dims_of("W", filters, None, None, *(each or None for each in attributes["kernel_shape"]))
    if 0 in (features, depth, *kernel):
        raise ValueError(f"W must not be empty, but has shape {[features, depth, *kernel]}")
    batch, channels, *pixels = dims_of("X", image, None, _times(attributes["group"], depth), None, None)
    for name, what, length in (("group", "filters", features), ("offset_group", "channels", channels)):
        if isinstance(length, int) and length % attributes[name]:
            raise ValueError(f"{name} must divide the {length} {what}, but is {attributes[name]}")
    size = [_output_length(attributes, axis, pixels[axis], kernel[axis]) for axis in range(2)]
    moved = _times(attributes["offset_group"], *kernel)
    offsets_batch, _, *offsets_size = dims_of("offset", offsets, None, _times(2, moved), *size)
    mask_batch, _, *mask_size = dims_of("mask", mask or Known(), None, moved, *size)
    return [
        (
            same("the batch sizes of X, offset and mask", batch, offsets_batch, mask_batch),
            same("the lengths of W and B", features, *dims_of("B", bias or Known(), None)),
            *(same("the sizes of offset and mask", *pair) for pair in zip(offsets_size, mask_size, strict=True)),
        )
    ]
