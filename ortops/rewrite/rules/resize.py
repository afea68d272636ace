"""Resize(x, , scales or sizes)  ->  ortops::Resize2D, ResizeTrilinear or ResizeNearest(x, their spatial part)

These are the resizes that have CUDA kernels, and that the heads are made from. An image is resized linearly or
cubically, a volume linearly or by nearest. The batch and the channels provably stay, and nothing is antialiased or
cropped.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._graph.builder import INT64, Builder, Tensor
from ortops._graph.facts import (
    Unsupported,
    attribute,
    attributes,
    check_understood,
    element_type,
    kind,
    required_input,
)
from ortops._graph.nodes import constant_of, consumers, input_at
from ortops.rewrite.analysis.algebra import ONE, Element, Expr, Length, lift
from ortops.rewrite.analysis.assumptions import Assumptions, Equal
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.site import Site
from ortops.rewrite.analysis.tracer import Tracer, is_movement
from ortops.rewrite.rule import Match, for_each, replacement
from ortops.rewrite.rules.runtime_layouts import check_gains
from ortops.rewrite.writing.emitter import Emitter
from ortops.rewrite.writing.kernels import check_not_folded, emit

_IMAGE, _VOLUME = 4, 5  # ranks
_OPERATORS = {
    _IMAGE: {"linear": "Resize2D", "cubic": "Resize2D"},
    _VOLUME: {"linear": "ResizeTrilinear", "nearest": "ResizeNearest"},
}
_ATTRIBUTES = """antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value
    keep_aspect_ratio_policy mode nearest_mode"""
_MODE_ATTRIBUTES = {"linear": (), "nearest": ("nearest_mode",), "cubic": ("mode", "cubic_coeff_a", "exclude_outside")}
_TRANSFORMATIONS = ("align_corners", "asymmetric", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
_STOCK_TYPES = (ir.DataType.FLOAT, ir.DataType.INT32, ir.DataType.UINT8)


class _ScaleTracer(Tracer):
    """Only a scale of exactly 1 keeps an axis, and exact arithmetic may give 1 where the model's does not."""

    def apply_rule(self, site: Site, element: Element) -> Expr:
        if not is_movement(site.node) and site.node.op_type not in ("Cast", "ConstantOfShape"):
            raise Unsupported("it computes")
        return super().apply_rule(site, element)


def _is_our_business(node: ir.Node, shapes: Shapes) -> bool:
    """Other ranks, and nearest on an image, would only clutter the report."""
    found = len(shapes.get(input_at(node, 0)) or ()) or None
    if found is None and "axes" not in node.attributes:
        targets = filter(None, node.inputs[2:] or node.inputs[1:])
        found = next(filter(None, (count_of(target, shapes) for target in targets)), None)
    return found in (None, _VOLUME) or (found == _IMAGE and attribute(node, "mode", "nearest") != "nearest")


@for_each("Resize", "Upsample")
def replace(node: ir.Node, emitter: Emitter) -> Match | None:
    """For CUDA."""
    if emitter.shapes.device == "cpu" or not _is_our_business(node, emitter.shapes):
        return None
    return as_kernel(node, emitter)


def as_kernel(node: ir.Node, emitter: Emitter) -> Match:
    builder, shapes = emitter.builder, emitter.shapes
    check_form(node, builder.opset)
    image, mode = required_input(node, 0), attribute(node, "mode", "nearest")
    _check_arithmetic(node, image, mode, builder.opset)
    dtype = element_type(image, node.outputs[0])
    if dtype in _STOCK_TYPES:
        check_not_folded(node, shapes)
    target = _target(node, builder, shapes)
    found = _rank(node, image, target.value, shapes)
    if mode not in _OPERATORS[found]:
        raise Unsupported(f"its mode is {mode}, and the kernels of its rank are {' and '.join(_OPERATORS[found])}")
    axes = _axes(node, found, target.value, shapes)

    given = _settings(node, mode, builder.opset)
    emitter.assumes |= _check_axis_stays(image, 0, "batch", target, axes, shapes)
    channels = 1
    try:
        emitter.assumes |= _check_axis_stays(image, channels, "channel", target, axes, shapes)
    except Unsupported:
        if (found, mode) != (_IMAGE, "linear") or not _keeps_last_axis(image, target, axes, shapes):
            raise
        channels, given["channels_last"] = 3, 1
    if (found, mode, channels) == (_IMAGE, "linear", 1):
        check_gains(node, shapes, (image.producer(), *consumers(node.outputs[0])))
        if only_copies(node, shapes):
            raise Unsupported("it keeps the size, so ONNX Runtime only copies")
    spatial_axes = [axis for axis in range(1, found) if axis != channels]
    spatial = _spatial_part(Tensor(builder, image, dtype), target, axes, spatial_axes)
    emit(builder, _OPERATORS[found][mode], [Tensor(builder, image, dtype), spatial], given)
    return replacement(node, emitter)


def only_copies(node: ir.Node, shapes: Shapes) -> bool:
    """Tells whether it is a plain linear Resize to the size that its input has."""
    try:
        if kind(node) not in ("Resize", "Upsample") or attribute(node, "mode") != "linear":
            return False
        check_form(node, shapes.opset)
        _check_arithmetic(node, required_input(node, 0), "linear", shapes.opset)
        is_plain = attribute(node, "coordinate_transformation_mode") in (None, *_TRANSFORMATIONS)
        return is_plain and shapes.of(node.outputs[0]) == shapes.of(required_input(node, 0))
    except Unsupported:
        return False


def count_of(vector: ir.Value, shapes: Shapes) -> int | None:
    if (data := constant_of(vector)) is not None:
        return data.size
    dims = shapes.get(vector)
    return int(dims[0].number) if dims and dims[0].number is not None else None


def check_form(node: ir.Node, opset: int) -> None:
    if node.op_type == "Upsample" and opset not in (7, 8, 9):
        raise Unsupported("Upsample belongs to opsets 7 to 9")
    if opset >= 11:
        check_understood(node, _ATTRIBUTES.split(), inputs=4)
    elif opset >= 9:
        check_understood(node, ("mode",), inputs=2)
    else:
        check_understood(node, ("mode", "scales"), inputs=1)


def _check_arithmetic(node: ir.Node, image: ir.Value, mode: str, opset: int) -> None:
    if attribute(node, "antialias", 0):
        raise Unsupported("it uses antialias")
    if attribute(node, "exclude_outside", 0) and mode != "cubic":
        raise Unsupported("it uses exclude_outside")
    if mode == "nearest" and opset == 10:
        raise Unsupported("nearest has no defined rounding in opset 10")
    if mode == "cubic" and opset < 11:
        raise Unsupported("there is no cubic mode before opset 11")
    if mode != "nearest" and element_type(image, node.outputs[0]).is_integer():
        raise Unsupported("it interpolates integers, which ONNX Runtime truncates and the kernel rounds")
    producer = image.producer()
    readers = {consumer.op_type for consumer in consumers(node.outputs[0])}
    if producer is not None and producer.op_type == "DequantizeLinear" and "QuantizeLinear" in readers:
        raise Unsupported("it is quantised")


def _settings(node: ir.Node, mode: str, opset: int) -> dict[str, Any]:
    if opset >= 11:
        return attributes(node, ("coordinate_transformation_mode", *_MODE_ATTRIBUTES[mode]))
    return {"coordinate_transformation_mode": "asymmetric", **({"nearest_mode": "floor"} if mode == "nearest" else {})}


def _target(node: ir.Node, builder: Builder, shapes: Shapes) -> Tensor:
    """Returns the sizes or the scales. The other one is omitted or empty."""
    sizes, scales = input_at(node, 3), input_at(node, 1 if builder.opset < 11 else 2)
    if sizes is not None and count_of(sizes, shapes) != 0:
        if (policy := attribute(node, "keep_aspect_ratio_policy", "stretch")) != "stretch":
            raise Unsupported(f"its keep_aspect_ratio_policy is {policy}")
        if scales is not None and count_of(scales, shapes) != 0 and not count_of(sizes, shapes):
            raise Unsupported("it is given both scales and sizes, and either may be empty")
        return Tensor(builder, sizes, INT64)
    if "scales" in node.attributes:
        scales = builder.lift(attribute(node, "scales"), ir.DataType.FLOAT).value
    if scales is None:
        raise Unsupported("it has neither scales nor sizes")
    if node.op_type == "Upsample" and (data := constant_of(scales)) is not None and (data < 1).any():
        raise Unsupported("it has a scale below 1, which Upsample does not allow")
    return Tensor(builder, scales, ir.DataType.FLOAT)


def _rank(node: ir.Node, image: ir.Value, target: ir.Value, shapes: Shapes) -> int:
    by_target = None if attribute(node, "axes") else count_of(target, shapes)
    found = len(shapes.get(image) or ()) or by_target or len(node.outputs[0].shape or ())
    if not found:
        raise Unsupported(f"the rank of '{image.name}' is unknown: declare it in the model's value_info")
    if found not in _OPERATORS:
        raise Unsupported(f"it has rank {found}, and the kernels take images and volumes")
    return found


def _axes(node: ir.Node, count: int, target: ir.Value, shapes: Shapes) -> list[int]:
    given = list(attribute(node, "axes") or range(count))
    resolved = [axis % count for axis in given if -count <= axis < count]
    if len(set(resolved)) != len(given) or count_of(target, shapes) not in (None, len(given)):
        raise Unsupported(f"'{target.name}' does not fit the axes {given}")
    return resolved


def _asked_and_keeping(image: ir.Value, axis: int, target: Tensor, at: int, shapes: Shapes) -> tuple[Expr, Expr]:
    """The target's element for an axis, and the one that would keep the axis as it is."""
    if target.dtype == INT64:
        dims = shapes.get(image)
        return shapes.index(target.value, (lift(at),)), dims[axis] if dims else Length(image, axis).expr
    if (data := constant_of(target.value)) is not None:
        return lift(int(data.ravel()[at] == 1)), ONE
    return _ScaleTracer(shapes).element(target.value, (lift(at),)), ONE


def _keeps_last_axis(image: ir.Value, target: Tensor, axes: list[int], shapes: Shapes) -> bool:
    return 3 not in axes or operator.eq(*_asked_and_keeping(image, 3, target, axes.index(3), shapes))


def _check_axis_stays(
    image: ir.Value, axis: int, name: str, target: Tensor, axes: list[int], shapes: Shapes
) -> Assumptions:
    """Two axes of the model's inputs may be assumed to be as equal as their names say."""
    if axis not in axes:
        return frozenset()
    found, wanted = _asked_and_keeping(image, axis, target, axes.index(axis), shapes)
    if found == wanted:
        return frozenset()
    if found.number is not None and wanted.number is not None:
        raise Unsupported(f"it resizes the {name} axis")
    if not shapes.name_of(found.atom) or shapes.name_of(found.atom) != shapes.name_of(wanted.atom):
        raise Unsupported(f"'{target.value.name}' may resize the {name} axis")
    return frozenset([Equal(found, wanted)])


def _spatial_part(image: Tensor, target: Tensor, axes: list[int], spatial_axes: list[int]) -> Tensor:
    """Returns the spatial elements of the target. An axis that it leaves out keeps its length."""
    positions = [axes.index(axis) if axis in axes else len(axes) + axis for axis in spatial_axes]
    complete = max(positions) < len(axes)
    data = constant_of(target.value)
    if data is not None and (complete or target.dtype != INT64):
        return target.like(np.append(data, [1] * _VOLUME)[positions])
    if positions == list(range(len(axes))):
        return target
    if not complete:
        target = target.concat(image.shape() if target.dtype == INT64 else [1] * _VOLUME)
    return target.take(positions)
