"""The ATen nodes that PyTorch's exporter falls back on. Their modes are constant inputs."""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.builder import Builder
from ortops._graph.facts import Unknown, Unsupported, check_understood, required_input
from ortops._graph.nodes import constant_of
from ortops.rewrite.analysis.batches import note_equal_batches
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.rules.plugin_sampler import from_numbers
from ortops.rewrite.writing.kernels import emit, emit_sampler

_SAMPLERS = ("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
_GENERATOR = "affine_grid_generator"


def _operator(node: ir.Node) -> object:
    named = node.attributes.get("operator") if node.op_type == "ATen" else None
    return node.op_type if named is None else str(named.value).removeprefix("aten::")


def _setting(node: ir.Node, index: int) -> int:
    value = required_input(node, index)
    data = constant_of(value)
    if data is None:
        raise Unknown(f"its setting '{value.name}' is not a constant")
    if data.size != 1 or data.item() % 1:
        raise Unsupported(f"its setting '{value.name}' is not one whole number")
    return int(data.item())


def matches(node: ir.Node) -> bool:
    return node.domain in ("org.pytorch.aten", "") and _operator(node) in (*_SAMPLERS, _GENERATOR)


def rewrite(node: ir.Node, builder: Builder, shapes: Shapes) -> None:
    check_understood(node, ("operator", "overload_name"), inputs=3 if _operator(node) == _GENERATOR else 5)
    first, second = required_input(node, 0), required_input(node, 1)
    if _operator(node) == _GENERATOR:
        emit(builder, "AffineGrid", [first, second], {"align_corners": _setting(node, 2)})
    else:
        emit_sampler(builder, first, second, from_numbers(*(_setting(node, index) for index in (2, 3, 4))), shapes)
        note_equal_batches(node)
