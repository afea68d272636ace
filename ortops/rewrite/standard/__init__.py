"""Our forward operators in standard ONNX, written so that stock ONNX Runtime computes what our kernels do."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

import onnx_ir as ir

from ortops._graph.builder import Builder, Tensor
from ortops._graph.facts import Unsupported, attributes, element_type
from ortops._inference import describe
from ortops._schema.operators import OPERATORS
from ortops._schema.shapes import Known
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.report import node_label
from ortops.rewrite.rule import Rule, Verdicts, for_all, replacement
from ortops.rewrite.standard import attention, chain, deform_conv, grids, resize, warps
from ortops.rewrite.standard.call import Call
from ortops.rewrite.writing.emitter import Emitter

# From here on, the operators that every expansion uses have kept their form.
_LOWEST_OPSET = 13

_EXPANSIONS: dict[str, Callable[..., Tensor]] = {
    "GridSample": warps.grid_sample,
    "AffineGrid": grids.affine_grid,
    "Resize": chain.resize,
    "ResizeTrilinear": resize.trilinear,
    "ResizeNearest": resize.nearest,
    "Resize2D": resize.resize_2d,
    "ResizeArgMax": resize.arg_max,
    "ResizeSoftmaxSum": resize.softmax_sum,
    "RoiAlign": warps.roi_align,
    "DeformConv": deform_conv.deform_conv,
    "MatrixWarp": warps.matrix_warp,
    "FieldWarp": warps.field_warp,
    "WindowSample": warps.window_sample,
    "DeformableAttention": attention.deformable_attention,
    "LocalCorrelation": attention.local_correlation,
}


def input_types(node: ir.Node) -> list[ir.DataType | None]:
    """Returns the inputs' element types, taking an undeclared one from wherever the signature repeats it."""
    operator = OPERATORS[node.op_type]
    named = list(zip(operator.inputs, node.inputs, strict=False))
    typed = [*named, *zip(operator.outputs, node.outputs, strict=False)]
    types: list[ir.DataType | None] = []
    for parameter, value in named:
        variable = parameter.type_variable
        allowed = {overload.types[variable] for overload in operator.overloads}
        if value is not None and not value.dtype and len(allowed) == 1:
            types.append(ir.DataType(allowed.pop()))
        else:
            alike = (other for each, other in typed if other is not None and each.type_variable == variable)
            types.append(None if value is None else element_type(value, *alike))
    return types


def _known(value: ir.Value, shapes: Shapes) -> Known:
    known, numbers = describe(value), shapes.numbers(value)
    return known if numbers is None else dataclasses.replace(known, shape=tuple(numbers))


def expand(node: ir.Node, builder: Builder, inputs: Sequence[ir.Value | None], shapes: Shapes) -> ir.Value:
    """Builds what `node` computes on `inputs`, which are its own or stand for them. The last node gives the result."""
    if node.op_type not in _EXPANSIONS:
        raise Unsupported("ONNX has no gradient operators")
    operator = OPERATORS[node.op_type]
    given = attributes(node, tuple(each.name for each in operator.attributes))
    try:
        operator.check_arity(node.inputs, node.outputs)
        types = input_types(node)
        operator.output_types(types, given)
        operator.infer([None if each is None else _known(each, shapes) for each in node.inputs], given)
    except (TypeError, ValueError) as error:
        raise Unsupported(str(error)) from None
    builder.need(_LOWEST_OPSET)
    tensors = [
        None if value is None or dtype is None else Tensor(builder, value, dtype)
        for value, dtype in zip(inputs, types, strict=False)
    ]
    # Between two Casts, ONNX Runtime would skip the rounding of float16 coordinates.
    pairs = zip(tensors, operator.inputs, strict=False)
    tensors = [
        x.op("Max") if x and x.dtype == ir.DataType.FLOAT16 and each.type_variable == "G" else x for x, each in pairs
    ]
    result = _EXPANSIONS[node.op_type](Call(node, operator.resolve_attributes(given), shapes), *tensors)
    if not builder.nodes or result.value.producer() is not builder.nodes[-1]:
        result = result.op("Identity")
    return result.value


def needed_opset(node: ir.Node, shapes: Shapes) -> int:
    trial = Builder(shapes.opset)
    try:
        expand(node, trial, node.inputs, shapes)
    except Unsupported as refusal:
        raise ValueError(f"{node.op_type} '{node_label(node)}' has no standard form: {refusal}") from None
    return trial.needed_opset


def expanding(wanted: Callable[[ir.Node], bool]) -> Rule:
    """Puts the standard form in the place of these nodes of ours."""

    @for_all(*(f"ortops::{name}" for name in OPERATORS))
    def rule(nodes: Sequence[ir.Node], shapes: Shapes) -> Verdicts:
        for node in filter(wanted, nodes):
            expand(node, (emitter := Emitter(shapes)).builder, node.inputs, shapes)
            yield replacement(node, emitter)

    return rule
