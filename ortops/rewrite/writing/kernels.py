"""Emits one of our operators, provided that a kernel computes it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir

from ortops._graph.builder import Builder, Tensor
from ortops._graph.facts import Unsupported
from ortops._schema.operators import DOMAIN, OPERATORS
from ortops._schema.shapes import Known
from ortops.rewrite.analysis.batches import note_equal_batches
from ortops.rewrite.analysis.shapes import Shapes


def check_not_folded(node: ir.Node, shapes: Shapes) -> None:
    """For a node that stock ONNX Runtime can run. It never computes a custom operator ahead of time."""
    if all(map(shapes.is_folded, filter(None, node.inputs))):
        raise Unsupported("its inputs are constant, so ONNX Runtime computes it once, when it loads the model")


def check_shapes_fit(name: str, inputs: Sequence[ir.Value | None], given: Mapping[str, Any], shapes: Shapes) -> None:
    """Refuses inputs whose proved lengths the operator would refuse on every run."""

    def known(value: ir.Value) -> Known:
        if (dims := shapes.get(value)) is None:
            return Known()
        return Known(shape=tuple(None if each.number is None else int(each.number) for each in dims))

    try:
        OPERATORS[name].infer([None if value is None else known(value) for value in inputs], given)
    except ValueError as error:
        raise Unsupported(str(error).removeprefix(f"{name}: ")) from None


def emit(builder: Builder, name: str, inputs: Sequence[ir.Value | Tensor | None], given: Mapping[str, Any]) -> Tensor:
    operator = OPERATORS[name]
    while inputs[-1] is None:
        inputs = inputs[:-1]
    try:
        resolved = operator.resolve_attributes(given)
        types = operator.output_types([None if each is None else each.dtype for each in inputs], resolved)
    except (TypeError, ValueError) as error:
        raise Unsupported(str(error).removeprefix(f"{name}: ")) from None
    result = builder.add(DOMAIN, name, inputs, {key: resolved[key] for key in given})
    return Tensor(builder, result, ir.DataType(types[0]))


def emit_sampler(builder: Builder, image: Tensor, grid: ir.Value, given: Mapping[str, Any], shapes: Shapes) -> None:
    for value in (image.value, grid):
        if (dims := shapes.get(value)) is not None and len(dims) not in (4, 5):
            raise Unsupported(f"'{value.name}' has rank {len(dims)}, and the kernels take images and volumes")
    if image.dtype and image.dtype.is_integer() and given.get("mode") != "nearest":
        raise Unsupported("it interpolates integers, which ONNX truncates and the kernel rounds")
    emit(builder, "GridSample", [image, grid], {"mode": "linear", **given})
    note_equal_batches(builder.nodes[-1])
