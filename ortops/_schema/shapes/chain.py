"""The operator Resize: each of its steps in turn changes what is known of the shape."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ortops._schema.shapes.tensors import Attributes, Dim, Known, Shape, Shapes, last_length, same
from ortops._schema.steps import Step, read_steps

NEW_AXIS = -1


def _axes(name: str, given: Sequence[int], rank: int) -> list[int]:
    axes = [axis % rank for axis in given if -rank <= axis < rank]
    if len(set(axes)) != len(given):
        raise ValueError(f"{name} must be different axes of a tensor of rank {rank}, but is {list(given)}")
    return axes


def _values(name: str, tensor: Known | None, count: int) -> Shape:
    if tensor is None:
        raise ValueError(f"the input {name} is missing")
    same(f"the length of {name} and the number that its axes need", last_length(tensor), count)
    return tensor.values if tensor.values is not None and len(tensor.values) == count else (None,) * count


def _rearranged(name: str, axes: Sequence[int], dims: list[Dim] | None) -> list[Dim] | None:
    if not axes:
        return dims
    if dims is None:
        return [1 if axis == NEW_AXIS else None for axis in axes]
    listed = [axis for axis in axes if axis != NEW_AXIS]
    left_out = [dim for axis, dim in enumerate(dims) if axis not in listed]
    if len(listed) + len(left_out) != len(dims) or any(isinstance(dim, int) and dim != 1 for dim in left_out):
        raise ValueError(f"{name} is {list(axes)}, but must list each axis of {dims} once, unless its length is 1")
    return [1 if axis == NEW_AXIS else dims[axis] for axis in axes]


def _scaled(dim: Dim, scale: float, half: float = 0) -> Dim:
    if not isinstance(dim, int):
        return dim if scale == 1 else None
    with np.errstate(over="ignore"):
        length = float(np.float32(dim) * np.float32(scale))
    if not length < 2**62:
        raise ValueError(f"scale {scale} turns length {dim} into {length}, which is too large")
    return math.floor(length + half)


def _by_sizes(attributes: Attributes, lengths: list[Dim], sizes: Shape) -> list[Dim]:
    if any(isinstance(size, int) and size < 0 for size in sizes):
        raise ValueError(f"sizes must not be negative, but is {list(sizes)}")
    if (policy := attributes["keep_aspect_ratio_policy"]) == "stretch":
        return list(sizes)
    # ONNX Runtime's policies pass over an axis that is counted from the back.
    obeying = [i for i, axis in enumerate(attributes.get("axes", range(len(sizes)))) if axis >= 0]
    pairs = [(new, old) for i in obeying if isinstance(new := sizes[i], int) and isinstance(old := lengths[i], int)]
    scales = [float(np.float32(new) / np.float32(old)) if old else 1.0 for new, old in pairs]
    scale = (min if policy == "not_larger" else max)(scales, default=1.0) if len(pairs) == len(obeying) else None
    return [
        dim if i not in obeying else None if scale is None else _scaled(dim, scale, 0.5)
        for i, dim in enumerate(lengths)
    ]


def _resize(attributes: Attributes, dims: list[Dim], scales: Known | None, sizes: Known | None) -> None:
    axes = _axes("axes", attributes.get("axes", range(len(dims))), len(dims))
    lengths = [dims[axis] for axis in axes]
    scales, sizes = (None if each is None or last_length(each) == 0 else each for each in (scales, sizes))
    if scales is None and sizes is None:
        raise ValueError("one of scales and sizes must be given")
    if scales is None:
        lengths = _by_sizes(attributes, lengths, _values("sizes", sizes, len(axes)))
    elif sizes is not None:
        if all(isinstance(last_length(each), int) for each in (scales, sizes)):
            raise ValueError("one of scales and sizes must be given, and not both")
        lengths = [None] * len(axes)
    else:
        factors: Sequence[float | None] = _values("scales", scales, len(axes))  # type: ignore[assignment]
        if not all(scale is None or 0 < scale < math.inf for scale in factors):
            raise ValueError(f"scales must be positive and finite, but are {list(factors)}")
        lengths = [scale and _scaled(dim, scale) for dim, scale in zip(lengths, factors, strict=True)]  # type: ignore[misc]
    for axis, length in zip(axes, lengths, strict=True):
        dims[axis] = length


def _pool(kernel: Sequence[int], dims: list[Dim]) -> None:
    if len(kernel) + 2 != len(dims) or min(kernel, default=1) < 1:
        raise ValueError(f"kernel_shape must be positive and fit the shape {dims}, but is {list(kernel)}")
    for axis, length in enumerate(kernel, start=2):
        dim = dims[axis]
        dims[axis] = max(dim // length, min(dim, 1)) if isinstance(dim, int) else dim if length == 1 else None


def _slice(attributes: Attributes, dims: list[Dim], starts: Known | None, ends: Known | None) -> None:
    count = None if starts is None else last_length(starts)
    if "crop_axes" not in attributes and starts is not None and not isinstance(count, int):
        dims[:] = [None] * len(dims)
        return
    axes = _axes("crop_axes", attributes.get("crop_axes", range(count if isinstance(count, int) else 0)), len(dims))
    for axis, start, end in zip(
        axes, _values("starts", starts, len(axes)), _values("ends", ends, len(axes)), strict=True
    ):
        dim = dims[axis]
        dims[axis] = None
        if isinstance(dim, int) and isinstance(start, int) and isinstance(end, int):
            dims[axis] = len(range(dim)[start:end])


def _center(attributes: Attributes, dims: list[Dim], crop_shape: Known | None) -> None:
    axes = _axes("crop_axes", attributes.get("crop_axes", range(len(dims))), len(dims))
    for axis, length in zip(axes, _values("crop_shape", crop_shape, len(axes)), strict=True):
        dims[axis] = length


def _pad(attributes: Attributes, dims: list[Dim], pads: Known | None) -> None:
    axes = _axes("pad_axes", attributes.get("pad_axes", range(len(dims))), len(dims))
    amounts = _values("pads", pads, 2 * len(axes))
    for axis, before, after in zip(axes, amounts, amounts[len(axes) :], strict=False):
        dim = dims[axis]
        if not isinstance(before, int) or not isinstance(after, int):
            dims[axis] = None
        elif before + after:
            dims[axis] = dim + before + after if isinstance(dim, int) else None


def _channels(attributes: Attributes, dims: list[Dim], step: Step) -> None:
    (axis,) = _axes("channel_axis", [attributes["channel_axis"]], len(dims))
    if step.op != "Gather" and dims[axis] != 1:
        same(f"the number of channels and that of the constants of {step.op}", dims[axis], len(step.constants))
    dims[axis] = len(step.constants)


def resize(
    attributes: Attributes,
    image: Known,
    roi: Known | None = None,
    scales: Known | None = None,
    sizes: Known | None = None,
    like: Known | None = None,
    starts: Known | None = None,
    ends: Known | None = None,
    crop_shape: Known | None = None,
    pads: Known | None = None,
) -> Shapes:
    steps = read_steps(attributes)
    dims = _rearranged("input_axes", attributes.get("input_axes", ()), None if image.shape is None else [*image.shape])
    counts = [last_length(each) for each in (scales, sizes) if each is not None and "axes" not in attributes]
    if dims is None and (rank := next((count for count in counts if count and isinstance(count, int)), None)):
        dims = [None] * rank
    for step in steps if dims is not None else ():
        assert dims is not None
        if step.op == "Resize":
            _resize(attributes, dims, scales, sizes)
        elif step.op == "AveragePool":
            _pool(attributes.get("kernel_shape", ()), dims)
        elif step.op == "Slice":
            _slice(attributes, dims, starts, ends)
        elif step.op == "CenterCropPad":
            _center(attributes, dims, crop_shape)
        elif step.op == "Pad":
            _pad(attributes, dims, pads)
        elif step.op == "Gather" or len(step.constants) > 1:
            _channels(attributes, dims, step)
        if any(isinstance(dim, int) and dim < 0 for dim in dims):
            raise ValueError(f"the step {step.op} gives the shape {dims}")
    dims = _rearranged("output_axes", attributes.get("output_axes", ()), dims)
    if attributes["shape_only"]:
        return [(None if dims is None else len(dims),)]
    return [None if dims is None else tuple(dims)]
