"""DeformConv, as a sampler of all taps and a MatMul. ONNX Runtime runs ONNX's own node only from 1.25 on."""

from __future__ import annotations

import dataclasses

from ortops._graph.builder import Tensor
from ortops.rewrite.standard.call import Call, arithmetic_type
from ortops.rewrite.standard.sampler import sample

_SAMPLING = {"mode": "linear", "padding_mode": "zeros", "align_corners": 0}
_OUTSIDE = -2


def deform_conv(
    call: Call, image: Tensor, filters: Tensor, offsets: Tensor, bias: Tensor | None = None, mask: Tensor | None = None
) -> Tensor:
    dtype, groups, offset_groups = arithmetic_type(image), call["group"], call["offset_group"]
    batch, channels, *pixels = map(image.shape().take, ([axis] for axis in range(4)))
    features, depth, *kernel = map(filters.shape().take, ([axis] for axis in range(4)))
    spans = [(kernel[i] - 1) * call["dilations"][i] + 1 for i in range(2)]
    size = [(pixels[i] + sum(call["pads"][i::2]) - spans[i]) / call["strides"][i] + 1 for i in range(2)]
    taps = kernel[0] * kernel[1]

    # Each offset group is an image of its own, and the taps' points lie one below the other.
    images, rows = batch * offset_groups, taps * size[0]
    moves = offsets.cast(dtype).reshape(images.concat(*kernel, [2], *size)).transpose(0, 1, 2, 4, 5, 3)

    def undeformed(i: int) -> Tensor:
        of_taps = kernel[i].take(0).arange() * call["dilations"][i] - call["pads"][i]
        of_outputs = size[i].take(0).arange() * call["strides"][i]
        places = of_taps.unsqueeze(*range(1, 5 - i)) + of_outputs.unsqueeze(*range(1, 3 - i))
        return places.cast(dtype) * moves.like([1 - i, i])

    points = (moves + (undeformed(0) + undeformed(1))).take([1, 0], axis=5)
    points = points.where(points > -1, _OUTSIDE).reshape(images.concat(rows, size[1], [2]))
    sources = image.cast(dtype).reshape(images.concat(channels / offset_groups, *pixels))
    samples = sample(dataclasses.replace(call, attributes=_SAMPLING), sources, points, 2, "pixels")
    if mask is not None:
        samples *= mask.cast(dtype).reshape(images.concat([1], rows, size[1]))

    matrices = filters.cast(dtype).reshape(batch.like([groups]).concat(features / groups, depth * taps))
    result = matrices.op("MatMul", samples.reshape(batch.concat([groups], depth * taps, size[0] * size[1])))
    result = result.reshape(batch.concat(features, *size))
    return (result if bias is None else result + bias.cast(dtype).unsqueeze(1, 2)).cast(image.dtype)
