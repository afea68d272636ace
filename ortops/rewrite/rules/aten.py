"""ATen<operator = "grid_sampler">(x, grid, mode, padding, align)  ->  ortops::GridSample(x, grid)
ATen<operator = "affine_grid_generator">(theta, size, align)     ->  ortops::AffineGrid(theta, size)

PyTorch's exporter falls back on these. The modes are constant, and the operator's name may also be the node's type.
"""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.facts import Unsupported, check_understood, required_input
from ortops._graph.nodes import constant_of
from ortops.rewrite.rule import Match, for_each, replacement
from ortops.rewrite.rules.plugin_sampler import from_numbers
from ortops.rewrite.writing.emitter import Emitter
from ortops.rewrite.writing.kernels import emit, emit_sampler

_SAMPLERS = ("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
_GENERATOR = "affine_grid_generator"
_KINDS = [domain + name for domain in ("org.pytorch.aten::", "") for name in ("ATen", *_SAMPLERS, _GENERATOR)]


def _operator(node: ir.Node) -> object:
    named = node.attributes.get("operator") if node.op_type == "ATen" else None
    return node.op_type if named is None else str(named.value).removeprefix("aten::")


def _setting(node: ir.Node, index: int) -> int:
    value = required_input(node, index)
    data = constant_of(value)
    if data is None:
        raise Unsupported(f"its setting '{value.name}' is not a constant")
    if data.size != 1 or data.item() % 1:
        raise Unsupported(f"its setting '{value.name}' is not one whole number")
    return int(data.item())


@for_each(*_KINDS)
def replace(node: ir.Node, emitter: Emitter) -> Match | None:
    if _operator(node) not in (*_SAMPLERS, _GENERATOR):
        return None
    builder, shapes = emitter.builder, emitter.shapes
    check_understood(node, ("operator", "overload_name"), inputs=3 if _operator(node) == _GENERATOR else 5)
    first, second = emitter.input(node, 0), required_input(node, 1)
    if _operator(node) == _GENERATOR:
        emit(builder, "AffineGrid", [first, second], {"align_corners": _setting(node, 2)})
    else:
        emit_sampler(builder, first, second, from_numbers(*(_setting(node, index) for index in (2, 3, 4))), shapes)
    return replacement(node, emitter)
