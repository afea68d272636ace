"""Linear and nearest Resize of the three spatial axes of a volume."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from ortops.rewrite._analysis.algebra import ONE, Dims, Element, Expr, Length, lift
from ortops.rewrite._analysis.shapes import Shapes
from ortops.rewrite._analysis.site import Site
from ortops.rewrite._analysis.tracer import Tracer, is_movement
from ortops.rewrite._graph.builder import INT64, Builder, Tensor
from ortops.rewrite._graph.equal_axes import Axis, zero_if_equal
from ortops.rewrite._graph.facts import (
    Unknown,
    Unsupported,
    attribute,
    attributes,
    check_understood,
    element_type,
    length,
    rank,
    required_input,
)
from ortops.rewrite._graph.nodes import constant_of, input_at
from ortops.rewrite._replacements.kernels import check_lengths_are_agreed, check_not_folded, emit

_RANK = 5
_SPATIAL_AXES = (2, 3, 4)
_OPERATORS = {"linear": "ResizeTrilinear", "nearest": "ResizeNearest"}
_ATTRIBUTES = """antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value
    keep_aspect_ratio_policy mode nearest_mode"""
_STOCK_TYPES = (ir.DataType.FLOAT, ir.DataType.INT32, ir.DataType.UINT8)


class _ScaleTracer(Tracer):
    """Only a scale of exactly 1 keeps an axis, and exact arithmetic may give 1 where the model's does not."""

    def apply_rule(self, site: Site, element: Element) -> Expr:
        if not is_movement(site.node) and site.node.op_type not in ("Cast", "ConstantOfShape"):
            raise Unsupported("it computes")
        return super().apply_rule(site, element)


def matches(node: ir.Node) -> bool:
    """Resizing an image is none of our business, and would only clutter the report."""
    if (node.domain, node.op_type) != ("", "Resize") or (image := input_at(node, 0)) is None:
        return False
    if rank(image) is None and "axes" not in node.attributes:
        return not any(length(target, 0) in (1, 2, 3, 4) for target in node.inputs[2:] if target is not None)
    return rank(image) in (None, _RANK)


def rewrite(node: ir.Node, builder: Builder, shapes: Shapes) -> None:
    check_understood(node, _ATTRIBUTES.split(), inputs=4)
    image, mode = required_input(node, 0), attribute(node, "mode", "nearest")
    _check_arithmetic(node, image, mode, builder.opset)
    image.dtype = dtype = element_type(image, node.outputs[0])
    if dtype in _STOCK_TYPES:
        check_not_folded(node, shapes)
    check_lengths_are_agreed(node, shapes)
    target = _target(node, builder, shapes)
    axes = _axes(node, image, target.value, shapes)
    equal_by_name = _check_batch_and_channels_stay(image, target, axes, shapes)

    given = attributes(node, ("coordinate_transformation_mode", *["nearest_mode"] * (mode == "nearest")))
    if builder.opset < 11:
        given["coordinate_transformation_mode"] = "asymmetric"
    spatial = _spatial_part(Tensor(builder, image, dtype), target, axes)
    if equal_by_name:
        spatial += zero_if_equal(builder, equal_by_name)
    emit(builder, _OPERATORS[mode], [image, spatial], given)


def _count(vector: ir.Value, shapes: Shapes) -> int | None:
    dims = shapes.get(vector)
    return int(dims[0].number) if dims and dims[0].number is not None else None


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


def _target(node: ir.Node, builder: Builder, shapes: Shapes) -> Tensor:
    """Returns the sizes or the scales. The other one is omitted or empty."""
    sizes, scales = input_at(node, 3), input_at(node, 1 if builder.opset < 11 else 2)
    if sizes is not None and _count(sizes, shapes) != 0:
        if (policy := attribute(node, "keep_aspect_ratio_policy", "stretch")) != "stretch":
            raise Unsupported(f"its keep_aspect_ratio_policy is {policy}")
        if scales is not None and _count(scales, shapes) != 0 and not _count(sizes, shapes):
            raise Unknown("it is given both scales and sizes, and either may be empty")
        return Tensor(builder, sizes, INT64)
    if scales is None:
        raise Unsupported("it has neither scales nor sizes")
    return Tensor(builder, scales, ir.DataType.FLOAT)


def _axes(node: ir.Node, image: ir.Value, target: ir.Value, shapes: Shapes) -> list[int]:
    axes = attribute(node, "axes")
    found = len(shapes.get(image) or ()) or (None if axes else _count(target, shapes)) or rank(node.outputs[0])
    if found is None:
        raise Unknown(f"the rank of '{image.name}' is unknown: declare it in the model's value_info")
    if found != _RANK:
        raise Unsupported(f"it has rank {found}, and the kernels take volumes")
    given = list(axes or range(_RANK))
    resolved = [axis % _RANK for axis in given if -_RANK <= axis < _RANK]
    if len(set(resolved)) != len(given) or _count(target, shapes) not in (None, len(given)):
        raise Unsupported(f"'{target.name}' does not fit the axes {given}")
    return resolved


def _check_batch_and_channels_stay(
    image: ir.Value, target: Tensor, axes: list[int], shapes: Shapes
) -> list[tuple[Axis, Axis]]:
    """Returns the inputs' axes that must be as equal as their names say."""
    dims: Dims = shapes.get(image) or tuple(Length(image, axis).expr for axis in range(_RANK))
    pairs, trace = [], shapes.index if target.dtype == INT64 else _ScaleTracer(shapes).element
    for axis, name in enumerate(("batch", "channel")):
        wanted = dims[axis] if target.dtype == INT64 else ONE
        if axis not in axes or (found := trace(target.value, (lift(axes.index(axis)),))) == wanted:
            continue
        if found.number is not None and wanted.number is not None:
            raise Unsupported(f"it resizes the {name} axis")
        ends = [(x.value, x.axis) for x in (found.atom, wanted.atom) if isinstance(x, Length)]
        if not shapes.name_of(found.atom) or shapes.name_of(found.atom) != shapes.name_of(wanted.atom):
            raise Unknown(f"'{target.value.name}' may resize the {name} axis")
        pairs.append((ends[0], ends[1]))
    return pairs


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
