"""The resizes, with and without a reduction."""

from __future__ import annotations

import math

import numpy as np
from onnx import TensorProto

from ortops._schema.shapes.tensors import (
    Attributes,
    Dim,
    Known,
    Shape,
    Shapes,
    check_gradient,
    dims_of,
    join_image,
    last_length,
    rank_of,
    same,
    sizes_in,
    spatial_rank,
    split_image,
)


def scaled_length(length: int, scale: float, *, in_float32: bool = False) -> int:
    """Returns the length of an axis after resizing by `scale`."""
    with np.errstate(over="ignore"):
        product = float(np.float32(length) * np.float32(scale)) if in_float32 else length * scale
    if not 0 <= product < 2**63:
        raise ValueError(f"scale {scale} turns length {length} into {product}, which must be from 0 to 2^63")
    return math.floor(product)


def _resized(spatial: Shape, target: Known, coordinate_scales: Known | None = None) -> Shape:
    if coordinate_scales is not None:
        dims_of("coordinate_scales", coordinate_scales, 3)
    if target.elem_type not in (TensorProto.FLOAT, TensorProto.DOUBLE):
        sizes = sizes_in("target", target, len(spatial))
        pairs = zip(spatial, sizes, strict=True)
        if any(isinstance(old, int) and isinstance(new, int) and (old == 0) != (new == 0) for old, new in pairs):
            raise ValueError(f"target must be 0 on just the empty axes of {list(spatial)}, but is {list(sizes)}")
        return sizes
    if coordinate_scales is not None:
        raise ValueError("coordinate_scales goes only with int64 sizes, but target holds scales")
    dims_of("target", target, len(spatial))
    if target.values is None or len(target.values) != len(spatial):
        return (None,) * len(spatial)
    if not all(0 < scale < math.inf for scale in target.values):
        raise ValueError(f"scales must be positive and finite, but are {list(target.values)}")
    in_float32 = target.elem_type == TensorProto.FLOAT
    return tuple(
        scaled_length(dim, scale, in_float32=in_float32) if isinstance(dim, int) else dim if scale == 1 else None
        for dim, scale in zip(spatial, target.values, strict=True)
    )


def resize(attributes: Attributes, image: Known, target: Known, coordinate_scales: Known | None = None) -> Shapes:
    batch, channels, spatial = split_image("X", image, 3, attributes)
    return [join_image(batch, channels, _resized(spatial, target, coordinate_scales), attributes)]


def resize_2d(attributes: Attributes, image: Known, target: Known) -> Shapes:
    batch, channels, spatial = split_image("X", image, 2, attributes)
    return [join_image(batch, channels, _resized(spatial, target), attributes)]


def _reduced(attributes: Attributes, image: Known, target: Known, factors: Known | None) -> tuple[Shape | None, Dim]:
    """Returns the result's shape, and the length of the axis that is reduced."""
    dims_of("factors", factors or Known(), None, 2)
    if attributes["axis"] == 2 and attributes["channels_last"]:
        raise ValueError("axis is 2, but with channels_last it must be 1, the channels")
    r = spatial_rank(("the rank of X", rank_of(image), 2), ("the length of target", last_length(target), 0))
    if r is None:
        return None, None
    if attributes["axis"] == 2 and r == 2:
        raise ValueError("axis 2 is a volume's depth, but X is an image")
    batch, channels, spatial = split_image("X", image, r, attributes)
    resized = [batch, channels, *_resized(spatial, target)]
    length = resized.pop(attributes["axis"])
    if attributes["keepdims"]:
        resized.insert(r + 1 if attributes["channels_last"] else attributes["axis"], 1)
    return tuple(resized), length


def resize_arg_max(attributes: Attributes, image: Known, target: Known, factors: Known | None = None) -> Shapes:
    shape, length = _reduced(attributes, image, target, factors)
    if length == 0 and all(isinstance(dim, int) and dim > 0 for dim in shape or ()):
        raise ValueError(f"X must have values to choose from along axis {attributes['axis']}, but has none")
    return [shape]


def resize_softmax_sum(
    attributes: Attributes, image: Known, target: Known, weights: Known, factors: Known | None = None
) -> Shapes:
    shape, length = _reduced(attributes, image, target, factors)
    same("the lengths of weights and the resized axis", *dims_of("weights", weights, None), length)
    return [shape]


def resize_grad(
    attributes: Attributes, gradient: Known, input_size: Known, target: Known, coordinate_scales: Known | None = None
) -> Shapes:
    batch, channels, _ = split_image("dY", gradient, 3, attributes)
    spatial = sizes_in("input_size", input_size, 3)
    check_gradient(gradient, join_image(batch, channels, _resized(spatial, target, coordinate_scales), attributes))
    return [join_image(batch, channels, spatial, attributes)]
