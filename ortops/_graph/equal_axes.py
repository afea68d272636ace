"""A check at run time that axes with one name have one length, which ONNX Runtime does not enforce."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.builder import INT64, Builder, Tensor

Axis = tuple[ir.Value, int]


def zero_if_equal(builder: Builder, pairs: Sequence[tuple[Axis, Axis]]) -> Tensor:
    """Returns an int64 zero of shape [1]. Computing it fails, at a node that names the rule, if a pair differs."""
    shapes: dict[ir.Value, Tensor] = {}

    def lengths(axes: Sequence[Axis]) -> Tensor:
        for value, _ in axes:
            shapes[value] = shapes.get(value) or Tensor(builder, value, INT64).shape()
        first, *others = (shapes[value].take([axis]) for value, axis in axes)
        return first.concat(*others) if others else first

    left, right = map(lengths, zip(*pairs, strict=True))
    zero = builder.lift([0]).op("Reshape", (left - right).op("Abs").op("ReduceMax") + 1)
    names = sorted({str(value.shape[axis]) for (value, axis), _ in pairs if value.shape})
    builder.nodes[-1].name = f"ortops: the inputs' axes of one name must have one length ({', '.join(names)})"
    return zero.op("ReduceMax")  # ONNX Runtime would merge a second Reshape with the first, and drop the check.
