"""Emits one of our operators, provided that a kernel computes it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir

from ortops._operators import OPERATORS
from ortops.rewrite._graph.builder import Builder, Tensor
from ortops.rewrite._graph.facts import Unsupported, rank


def emit(builder: Builder, name: str, inputs: Sequence[ir.Value | Tensor], given: Mapping[str, Any]) -> None:
    operator = OPERATORS[name]
    try:
        resolved = operator.resolve_attributes(given)
        operator.output_types([each.dtype for each in inputs], resolved)
    except (TypeError, ValueError) as error:
        raise Unsupported(str(error).removeprefix(f"{name}: ")) from None
    builder.custom(name, *inputs, **{key: resolved[key] for key in given})


def emit_sampler(builder: Builder, image: ir.Value, grid: ir.Value, given: Mapping[str, Any]) -> None:
    for value in (image, grid):
        if rank(value) not in (None, 4, 5):
            raise Unsupported(f"'{value.name}' has rank {rank(value)}, and the kernels take images and volumes")
    if image.dtype and image.dtype.is_integer() and given.get("mode") != "nearest":
        raise Unsupported("it interpolates integers, which ONNX truncates and the kernel rounds")
    emit(builder, "GridSample", [image, grid], {"mode": "linear", **given})
