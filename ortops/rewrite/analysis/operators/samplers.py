"""Our operators and their standard counterparts, whose shapes follow from the operator table."""

from __future__ import annotations

import contextlib

from ortops._graph.facts import Unsupported, attributes
from ortops._graph.nodes import input_at
from ortops._schema.operators import OPERATORS, SIZE_INPUTS
from ortops._schema.shapes import Dim, Known
from ortops.rewrite.analysis.algebra import Expr, Position, lift, total
from ortops.rewrite.analysis.batches import COORDINATES, result_batch
from ortops.rewrite.analysis.functions import base_spacing, reciprocal
from ortops.rewrite.analysis.site import ARITHMETIC_RULES, SHAPE_RULES, Site, rule


@rule(SHAPE_RULES, "GridSample", "AffineGrid", *(f"ortops::{name}" for name in OPERATORS))
def _operator_dims(site: Site) -> list[Expr | None]:
    operator = OPERATORS[site.node.op_type]
    symbols: dict[Dim, Expr] = {}

    def dim(length: Expr) -> Dim:
        if length.number is not None:
            return int(length.number)
        symbols[symbol := f"length {len(symbols)}"] = length
        return symbol

    def known(operand: int, name: str) -> Known | None:
        if (value := input_at(site.node, operand)) is None:
            return None if operator.inputs[operand].optional else Known()
        dtype = int(value.dtype or 0)
        try:
            shape = tuple(map(dim, site.shape(operand)))
            if name not in SIZE_INPUTS:
                return Known(dtype, shape)
            if value.dtype is not None and value.dtype.is_integer():
                return Known(dtype, shape, tuple(map(dim, site.required_values(operand))))
        except Unsupported:
            return Known(dtype)
        scales = site.constant(operand)
        return Known(dtype, shape, None if scales is None else tuple(scales.ravel().tolist()))

    inputs = [known(operand, each.name) for operand, each in enumerate(operator.inputs)]
    try:
        names = tuple(name for name in site.node.attributes if not name.startswith("__"))
        settings = operator.resolve_attributes(attributes(site.node, names))
        shape = operator.shape_rule(settings, *inputs)[site.node.outputs.index(site.output)]
    except ValueError as error:
        raise Unsupported(str(error)) from None
    if shape is None:
        raise Unsupported("its rank is unknown")
    if site.node.domain == "" and site.node.op_type == "GridSample":
        # The standard operator needs equal batch sizes.
        batches = [each.shape[0] for each in inputs if each and each.shape]
        shape = (min(batches, key=lambda batch: not isinstance(batch, int)), *shape[1:])
    dims = [lift(each) if isinstance(each, int) else symbols.get(each) for each in shape]
    if operator.name in COORDINATES:
        with contextlib.suppress(Unsupported):
            dims[0] = result_batch(site.node, site.shape(0)[0], site.shape(COORDINATES[operator.name])[0])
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
