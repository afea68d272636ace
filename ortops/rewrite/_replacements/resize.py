"""Linear and nearest Resize of the three spatial axes of a volume."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from ortops.rewrite._graph.builder import INT64, Builder, Tensor
from ortops.rewrite._graph.facts import Unknown, Unsupported, attribute, attributes, element_type, length, rank
from ortops.rewrite._graph.nodes import constant_of, input_at
from ortops.rewrite._replacements.kernels import emit
from ortops.rewrite._replacements.vectors import axis_length, leading_elements

_RANK = 5
_SPATIAL_AXES = (2, 3, 4)
_OPERATORS = {"linear": "ResizeTrilinear", "nearest": "ResizeNearest"}


def matches(node: ir.Node) -> bool:
    """Resizing an image is none of our business, and would only clutter the report."""
    if (node.domain, node.op_type) != ("", "Resize") or (image := input_at(node, 0)) is None:
        return False
    if rank(image) is None and "axes" not in node.attributes:
        return not any(length(target, 0) in (1, 2, 3, 4) for target in node.inputs[2:] if target is not None)
    return rank(image) in (None, _RANK)


def rewrite(node: ir.Node, builder: Builder) -> None:
    image = node.inputs[0]
    assert image is not None
    mode = attribute(node, "mode", "nearest")
    _check_arithmetic(node, image, mode, builder.opset)
    image.dtype = dtype = element_type(image, node.outputs[0])
    target = _target(node, builder)
    axes = _axes(node, image, target.value)
    _check_batch_and_channels_stay(image, target, axes)

    given = attributes(node, ("coordinate_transformation_mode", *["nearest_mode"] * (mode == "nearest")))
    if builder.opset < 11:
        given["coordinate_transformation_mode"] = "asymmetric"
    emit(builder, _OPERATORS[mode], [image, _spatial_part(Tensor(builder, image, dtype), target, axes)], given)


def _check_arithmetic(node: ir.Node, image: ir.Value, mode: str, opset: int) -> None:
    if mode not in _OPERATORS:
        raise Unsupported(f"its mode is {mode}, and the kernels are linear and nearest")
    if attribute(node, "antialias", 0):
        raise Unsupported("it uses antialias")
    if attribute(node, "exclude_outside", 0):
        raise Unsupported("it uses exclude_outside")
    if mode == "nearest" and opset < 11:
        raise Unsupported("nearest has no defined rounding before opset 11")
    if mode == "linear" and element_type(image, node.outputs[0]).is_integer():
        raise Unsupported("it interpolates integers, which ONNX Runtime truncates and the kernel rounds")
    producer = image.producer()
    consumers = {consumer.op_type for consumer in node.outputs[0].consumers()}
    if producer is not None and producer.op_type == "DequantizeLinear" and "QuantizeLinear" in consumers:
        raise Unsupported("it is quantised")


def _target(node: ir.Node, builder: Builder) -> Tensor:
    """Returns the sizes or the scales. The other one is omitted or empty."""
    sizes, scales = input_at(node, 3), input_at(node, 1 if builder.opset < 11 else 2)
    if sizes is not None and length(sizes, 0) != 0:
        if (policy := attribute(node, "keep_aspect_ratio_policy", "stretch")) != "stretch":
            raise Unsupported(f"its keep_aspect_ratio_policy is {policy}")
        if scales is not None and length(scales, 0) != 0 and not length(sizes, 0):
            raise Unknown("it is given both scales and sizes, and either may be empty")
        return Tensor(builder, sizes, INT64)
    if scales is None:
        raise Unsupported("it has neither scales nor sizes")
    return Tensor(builder, scales, ir.DataType.FLOAT)


def _axes(node: ir.Node, image: ir.Value, target: ir.Value) -> list[int]:
    axes = attribute(node, "axes")
    found = rank(image) or rank(node.outputs[0]) or (None if axes else length(target, 0))
    if found is None:
        raise Unknown(f"the rank of '{image.name}' is unknown: declare it in the model's value_info")
    if found != _RANK:
        raise Unsupported(f"it has rank {found}, and the kernels take volumes")
    if image.shape is None:
        image.shape = ir.Shape([None] * _RANK)
    given = list(axes or range(_RANK))
    resolved = [axis % _RANK for axis in given if -_RANK <= axis < _RANK]
    if len(set(resolved)) != len(given) or length(target, 0) not in (None, len(given)):
        raise Unsupported(f"'{target.name}' does not fit the axes {given}")
    return resolved


def _check_batch_and_channels_stay(image: ir.Value, target: Tensor, axes: list[int]) -> None:
    elements = dict(zip(axes, leading_elements(target.value), strict=False))
    for axis, name in enumerate(("batch", "channel")):
        found, wanted = elements.get(axis), axis_length(image, axis) if target.dtype == INT64 else 1
        if axis in axes and found != wanted:
            if isinstance(found, int | float) and isinstance(wanted, int):
                raise Unsupported(f"it resizes the {name} axis")
            raise Unknown(f"'{target.value.name}' may resize the {name} axis")


def _spatial_part(image: Tensor, target: Tensor, axes: list[int]) -> Tensor:
    """Returns the three spatial elements of the target. An axis that it leaves out keeps its length."""
    positions = [axes.index(axis) if axis in axes else len(axes) + axis for axis in _SPATIAL_AXES]
    complete = max(positions) < len(axes)
    data = constant_of(target.value)
    if data is not None and (complete or target.dtype != INT64):
        return target.like(np.append(data, [1] * _RANK)[positions])
    if positions == list(range(len(axes))):
        return target
    if not complete:
        target = target.concat(image.shape() if target.dtype == INT64 else [1] * _RANK)
    return target.take(positions)
