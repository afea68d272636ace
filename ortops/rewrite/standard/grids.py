"""Regular grids, and AffineGrid."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops.rewrite.standard.call import FLOAT, Call, arithmetic_type


def _base_axis(length: Tensor, units: str, align_corners: int) -> Tensor:
    index = length.arange()
    if units == "pixels":
        return index
    normalized = (index * 2 + 1 - length) / ((length - 1).at_least(1) if align_corners else length)
    return (normalized + 1) / 2 if units == "fraction" else normalized


def base_grid(size: Tensor, r: int, dtype: ir.DataType, units: str, align_corners: int) -> Tensor:
    """Returns each output point's own coordinates, `[*size, r]` in the order (x, y, z)."""
    lengths = size.cast(dtype)
    first, *others = (
        _base_axis(lengths.take(axis), units, align_corners).unsqueeze(*range(1, r + 1 - axis)) * np.eye(r)[-1 - axis]
        for axis in range(r)
    )
    return sum(others, first)


def transformed(matrix: Tensor, base: Tensor, r: int) -> Tensor:
    """Returns `matrix × (base, 1)` for each matrix of the batch: `[N, *size, rows]`."""
    columns = matrix.transpose(0, 2, 1).unsqueeze(*range(1, r))
    # Not MatMul, which GPUs round to TF32 and ONNX Runtime 1.20 refuses for an empty batch.
    terms = (base.take([index], axis=-1) * columns.take([index], axis=r) for index in range(r))
    return sum(terms, columns.take([r], axis=r))


def affine_grid(call: Call, theta: Tensor, size: Tensor) -> Tensor:
    size_length = call.length(1, 0)
    r = call.spatial_rank(call.length(0, 1), size_length and size_length - 2)
    matrix = theta.cast(arithmetic_type(theta))
    spatial_axes = list(range(2, r + 2))
    if matrix.dtype != FLOAT:
        # ONNX Runtime's double AffineGrid makes its base coordinates in float32.
        base = base_grid(size.take(spatial_axes), r, matrix.dtype, "normalized", call["align_corners"])
        return transformed(matrix, base, r)
    fixed = call.constant(1)
    if call["align_corners"] and (fixed is None or 1 in fixed[2:]):
        # Runtimes disagree on the base coordinate of an axis of length 1, so its column must not count.
        matrix = matrix * (size.take(spatial_axes[::-1]) > 1).cast(FLOAT).concat([1])
    theta.builder.need(20)
    return matrix.op("AffineGrid", size, align_corners=call["align_corners"]).cast(theta.dtype)
