"""Our operators and their standard counterparts, whose shapes follow from the operator table."""

from __future__ import annotations

from typing import Any

import onnx_ir as ir

from ortops._graph.facts import Unsupported, attribute
from ortops._graph.nodes import input_at
from ortops._schema.operators import OPERATORS, SIZE_INPUTS
from ortops._schema.shapes import Known
from ortops._schema.signature import Operator, Parameter
from ortops.rewrite.analysis.algebra import Dims, Expr, Position, lift, total
from ortops.rewrite.analysis.batches import COORDINATES, result_batch
from ortops.rewrite.analysis.functions import base_spacing, reciprocal
from ortops.rewrite.analysis.site import ARITHMETIC_RULES, SHAPE_RULES, Site, rule

# An input's type, its shape and, if they decide the result's shape, its elements.
_Operand = tuple[int, Dims | None, tuple[Expr | float, ...] | None]


def _operand(site: Site, index: int, parameter: Parameter) -> _Operand | None:
    if (value := input_at(site.node, index)) is None:
        return None if parameter.optional else (0, None, None)
    dtype, dims = value.dtype or ir.DataType.UNDEFINED, site.shapes.get(value)
    if dims is None or parameter.name not in SIZE_INPUTS:
        return dtype, dims, None
    if not dtype.is_integer():
        scales = site.constant(index)
        return dtype, dims, None if scales is None else tuple(scales.ravel().tolist())
    try:
        return dtype, dims, tuple(site.required_values(index))
    except Unsupported:
        return dtype, None, None


def _by_table(
    operator: Operator, settings: tuple[tuple[str, Any], ...], operands: tuple[_Operand | None, ...], output: int
) -> list[Expr | None]:
    symbols: dict[Any, Expr] = {}

    def dim(length: Expr | float) -> Any:
        if not isinstance(length, Expr):
            return length
        if length.number is not None:
            return int(length.number)
        symbols[symbol := f"length {len(symbols)}"] = length
        return symbol

    def known(dtype: int, *lists: Any) -> Known:
        return Known(int(dtype), *[each and tuple(map(dim, each)) for each in lists])

    inputs = [each and known(*each) for each in operands]
    try:
        shape = operator.shape_rule(operator.resolve_attributes(dict(settings)), *inputs)[output]
    except ValueError as error:
        raise Unsupported(str(error)) from None
    if shape is None:
        raise Unsupported("its rank is unknown")
    return [lift(each) if isinstance(each, int) else symbols.get(each) for each in shape]


@rule(SHAPE_RULES, "GridSample", "AffineGrid", *(f"ortops::{name}" for name in OPERATORS))
def _operator_dims(site: Site) -> list[Expr | None]:
    node = site.node
    operator = OPERATORS[node.op_type]
    operands = tuple([_operand(site, *each) for each in enumerate(operator.inputs)])
    settings = tuple([(name, attribute(node, name)) for name in node.attributes.data if not name.startswith("__")])
    dims = list(site.shapes.once(_by_table, operator, settings, operands, site.output.index()))
    if operator.name in COORDINATES:
        batches = [x[0] for index in (0, COORDINATES[operator.name]) if (x := site.shapes.get(input_at(node, index)))]
        if len(batches) == 2:
            dims[0] = result_batch(node, *batches)
        elif batches and not node.domain:  # The standard operator needs equal batch sizes.
            dims[0] = batches[0]
    return dims


@rule(ARITHMETIC_RULES, "AffineGrid", "ortops::AffineGrid")
def _affine_grid(site: Site, position: Position) -> Expr:
    batch, *spatial, component = position
    corners = site.attribute("align_corners", 0)
    if corners not in (0, 1) or site.node.attributes.keys() - {"align_corners"}:
        raise Unsupported("its attributes are not understood")
    base = [
        (index * 2 + 1 - length) * reciprocal(base_spacing(length, bool(corners)))
        for index, length in zip(spatial, site.dims[1:-1], strict=True)
    ]
    columns = enumerate([*reversed(base), lift(1)])
    return total(site.element(0, (batch, component, lift(column))) * factor for column, factor in columns)
