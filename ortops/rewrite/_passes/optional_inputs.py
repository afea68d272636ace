"""Gives all nodes of an operator the same number of inputs, as the calls of one local function need."""

from __future__ import annotations

from collections.abc import Callable

import onnx_ir as ir

from ortops._graph.builder import INT64, Builder, Tensor
from ortops._graph.facts import length, rank, required_input
from ortops._graph.nodes import input_at
from ortops._schema.operators import OPERATORS
from ortops.rewrite.report import node_label
from ortops.rewrite.standard import input_types
from ortops.rewrite.standard.warps import window_points

_DOUBLE = ir.DataType.DOUBLE


def _with_coefficients(node: ir.Node, image: Tensor, field: Tensor) -> list[Tensor]:
    r = (rank(image.value) or rank(field.value) or 0) - 2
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
    # The standard form reads the numbers of axes and levels from these shapes.
    flat_locations.value.shape = ir.Shape([None] * 4 + [length(locations.value, 5)])
    level_points.value.shape = ir.Shape([length(locations.value, 3) or length(weights.value, 3)])
    return [value, level_sizes, flat_locations, flat_weights, level_points]


def _with_factors(node: ir.Node, image: Tensor, *others: Tensor) -> list[Tensor]:
    factors = image.like([[1, 1]])
    factors.value.shape = ir.Shape([1, 2])
    return [image, *others, factors]


def _without_offsets(node: ir.Node, image: Tensor, features: Tensor, centers: Tensor, offsets: Tensor) -> list[Tensor]:
    points = window_points(image, centers, offsets)
    points.value.shape = ir.Shape([None] * 3 + [length(centers.value, 2)])
    return [image, features, points]


_OTHER_FORMS: dict[str, Callable[..., list[Tensor]]] = {
    "FieldWarp": _with_coefficients,
    "ResizeTrilinear": _with_coordinate_scales,
    "ResizeArgMax": _with_factors,
    "ResizeSoftmaxSum": _with_factors,
    "DeformableAttention": _with_level_points,
    "LocalCorrelation": _without_offsets,
}


def make_uniform(nodes: list[ir.Node], opset: int) -> None:
    operator = OPERATORS[nodes[0].op_type]
    last = len(operator.inputs) - 1
    without = [node for node in nodes if input_at(node, last) is None]
    for node in without:
        node.resize_inputs(last)
    if len(without) in (0, len(nodes)):
        return
    # No value of offsets stands for their absence, so it is the nodes with them that change.
    changing = [node for node in nodes if node not in without] if operator.name == "LocalCorrelation" else without
    for node in changing:
        builder = Builder(opset)
        types = enumerate(input_types(node))
        inputs = [Tensor(builder, required_input(node, index), dtype) for index, dtype in types if dtype]
        inputs = _OTHER_FORMS[operator.name](node, *inputs)
        node.prepend(builder.nodes)
        node.resize_inputs(len(inputs))
        for index, tensor in enumerate(inputs):
            node.replace_input_with(index, tensor.value)
