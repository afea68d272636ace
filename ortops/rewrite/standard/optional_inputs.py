"""Gives all nodes of an operator the same number of inputs, as the calls of one local function need."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import onnx_ir as ir

from ortops._graph.builder import INT64, Tensor
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.site import Site
from ortops.rewrite.report import node_label
from ortops.rewrite.rule import Match, Verdicts, for_all
from ortops.rewrite.standard import input_types
from ortops.rewrite.standard.warps import window_points
from ortops.rewrite.writing.emitter import Emitter

_DOUBLE = ir.DataType.DOUBLE


def _with_coefficients(site: Site, image: Tensor, field: Tensor) -> list[Tensor]:
    r = len(site.shapes.get(image.value) or image.value.shape or field.value.shape or ()) - 2
    return [image, field, image.builder.lift([[1, 1, 0]] * r, _DOUBLE)]


def _with_coordinate_scales(site: Site, image: Tensor, target: Tensor) -> list[Tensor]:
    if target.dtype != INT64:
        raise ValueError(
            f"{site.node.op_type} '{node_label(site.node)}' takes scales and another node takes coordinate_scales, "
            "which one local function cannot serve: use restore instead of portable"
        )
    return [image, target, image.builder.lift([0, 0, 0], _DOUBLE)]


def _with_level_points(
    site: Site, value: Tensor, level_sizes: Tensor, locations: Tensor, weights: Tensor
) -> list[Tensor]:
    shape = locations.shape()
    points = shape.take([4])
    joined = shape.take([0, 1, 2]).concat(shape.take([3]) * points)
    flat_locations, flat_weights = locations.reshape(joined.concat(shape.take([5]))), weights.reshape(joined)
    level_points = points.op("Expand", shape.take([3]))
    return [value, level_sizes, flat_locations, flat_weights, level_points]


def _with_factors(site: Site, image: Tensor, *others: Tensor) -> list[Tensor]:
    return [image, *others, image.like([[1, 1]])]


def _with_bias_and_mask(
    site: Site,
    image: Tensor,
    filters: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
) -> list[Tensor]:
    def filled(number: int, shape: Tensor) -> Tensor:
        # ONNX Runtime does not expand bfloat16.
        return image.builder.lift(number, ir.DataType.FLOAT).op("Expand", shape).cast(image.dtype)

    bias = bias or filled(0, filters.shape().take([0]))
    return [image, filters, offsets, bias, mask or filled(1, offsets.shape() / [1, 2, 1, 1])]


def _without_offsets(site: Site, image: Tensor, features: Tensor, centers: Tensor, offsets: Tensor) -> list[Tensor]:
    return [image, features, window_points(image, centers, offsets)]


def _with_empty_lists(site: Site, image: Tensor, *others: Tensor | None) -> list[Tensor]:
    lists = [image.builder.lift([], dtype) for dtype in (_DOUBLE, _DOUBLE, *[INT64] * 5)]
    pairs = itertools.zip_longest(others, [*lists[:3], image.like(0), *lists[3:]])
    return [image, *(given or empty for given, empty in pairs)]


_OTHER_FORMS: dict[str, Callable[..., list[Tensor]]] = {
    "Resize": _with_empty_lists,
    "FieldWarp": _with_coefficients,
    "ResizeTrilinear": _with_coordinate_scales,
    "ResizeArgMax": _with_factors,
    "ResizeSoftmaxSum": _with_factors,
    "DeformableAttention": _with_level_points,
    "DeformConv": _with_bias_and_mask,
    "LocalCorrelation": _without_offsets,
}


@for_all(*(f"ortops::{name}" for name in _OTHER_FORMS))
def make_uniform(nodes: Sequence[ir.Node], shapes: Shapes) -> Verdicts:
    for name, other_form in _OTHER_FORMS.items():
        group = {node: _count_given(node) for node in nodes if node.op_type == name}
        # No value of offsets stands for their absence, so there it is the nodes with them that change.
        count = (min if name == "LocalCorrelation" else max)(group.values(), default=0)
        for node, given in group.items():
            if len(node.inputs) != count or None in node.inputs:
                emitter, pairs = Emitter(shapes), zip(node.inputs[:given], input_types(node), strict=False)
                inputs = [Tensor(emitter.builder, value, dtype) if value and dtype else None for value, dtype in pairs]
                is_whole = given == count and None not in node.inputs[:given]
                emitter.copy(node, inputs if is_whole else other_form(shapes.site(node.outputs[0]), *inputs)[:count])
                yield Match(node, emitter)


def _count_given(node: ir.Node) -> int:
    return max(index for index, value in enumerate(node.inputs) if value is not None) + 1
