"""Gives all nodes of an operator the same number of inputs, as the calls of one local function need."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import onnx_ir as ir

from ortops._graph.builder import INT64, Tensor
from ortops._graph.facts import required_input
from ortops._graph.nodes import input_at
from ortops._schema.operators import OPERATORS
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.report import node_label
from ortops.rewrite.rule import Match, Verdicts, for_all
from ortops.rewrite.standard import input_types
from ortops.rewrite.standard.warps import window_points
from ortops.rewrite.writing.emitter import Emitter

_DOUBLE = ir.DataType.DOUBLE


def _with_coefficients(node: ir.Node, image: Tensor, field: Tensor) -> list[Tensor]:
    r = len(image.value.shape or field.value.shape or ()) - 2
    return [image, field, image.builder.lift([[1, 1, 0]] * r, _DOUBLE)]


def _with_coordinate_scales(node: ir.Node, image: Tensor, target: Tensor) -> list[Tensor]:
    if target.dtype != INT64:
        raise ValueError(
            f"{node.op_type} '{node_label(node)}' takes scales and another node takes coordinate_scales, "
            "which one local function cannot serve: use restore instead of portable"
        )
    return [image, target, image.builder.lift([0, 0, 0], _DOUBLE)]


def _with_level_points(
    node: ir.Node, value: Tensor, level_sizes: Tensor, locations: Tensor, weights: Tensor
) -> list[Tensor]:
    shape = locations.shape()
    points = shape.take([4])
    joined = shape.take([0, 1, 2]).concat(shape.take([3]) * points)
    flat_locations, flat_weights = locations.reshape(joined.concat(shape.take([5]))), weights.reshape(joined)
    level_points = points.op("Expand", shape.take([3]))
    return [value, level_sizes, flat_locations, flat_weights, level_points]


def _with_factors(node: ir.Node, image: Tensor, *others: Tensor) -> list[Tensor]:
    return [image, *others, image.like([[1, 1]])]


def _without_offsets(node: ir.Node, image: Tensor, features: Tensor, centers: Tensor, offsets: Tensor) -> list[Tensor]:
    return [image, features, window_points(image, centers, offsets)]


_OTHER_FORMS: dict[str, Callable[..., list[Tensor]]] = {
    "FieldWarp": _with_coefficients,
    "ResizeTrilinear": _with_coordinate_scales,
    "ResizeArgMax": _with_factors,
    "ResizeSoftmaxSum": _with_factors,
    "DeformableAttention": _with_level_points,
    "LocalCorrelation": _without_offsets,
}


@for_all(*(f"ortops::{name}" for name in _OTHER_FORMS))
def make_uniform(nodes: Sequence[ir.Node], shapes: Shapes) -> Verdicts:
    for name, other_form in _OTHER_FORMS.items():
        last, group = len(OPERATORS[name].inputs) - 1, [node for node in nodes if node.op_type == name]
        is_mixed = len({input_at(node, last) is None for node in group}) > 1
        for node in group:
            emitter, types = Emitter(shapes), enumerate(input_types(node))
            inputs = [Tensor(emitter.builder, required_input(node, index), dtype) for index, dtype in types if dtype]
            # No value of offsets stands for their absence, so there it is the nodes with them that change.
            changes = is_mixed and (len(inputs) > last) == (name == "LocalCorrelation")
            if changes or len(inputs) < len(node.inputs):
                emitter.copy(node, other_form(node, *inputs) if changes else inputs)
                yield Match(node, emitter)
