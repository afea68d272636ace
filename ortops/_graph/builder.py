"""Writes a run of new nodes as ordinary Python expressions."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

INT64 = ir.DataType.INT64


def _attribute(name: str, value: Any) -> ir.Attr:
    # onnx-ir's own conversion is the slowest step in trying a fusion.
    if isinstance(value, ir.Attr):
        return value
    if isinstance(value, str):
        return ir.AttrString(name, value)
    if isinstance(value, list) and value and all(type(each) is int for each in value):
        return ir.AttrInt64s(name, value)
    return ir.AttrInt64(name, int(value)) if isinstance(value, int) else ir.convenience.convert_attribute(name, value)


class Builder:
    """Collects nodes for a graph of the given opset, and the lowest opset that they need."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.needed_opset = 0
        self.nodes: list[ir.Node] = []
        self._constants: dict[tuple[Any, ...], Tensor] = {}

    def need(self, opset: int) -> None:
        self.needed_opset = max(self.needed_opset, opset)

    def add(self, domain: str, op_type: str, inputs: Sequence[Any], attributes: dict[str, Any]) -> ir.Value:
        """Appends a node. An input that is neither a tensor nor None becomes an int64 constant."""
        values = [each if each is None or isinstance(each, ir.Value) else self.lift(each).value for each in inputs]
        self.nodes.append(ir.Node(domain, op_type, values, [_attribute(*each) for each in attributes.items()]))
        return self.nodes[-1].outputs[0]

    def lift(self, data: Any, dtype: ir.DataType = INT64) -> Tensor:
        """Returns `data` if it is a tensor, or else a constant that holds it."""
        if isinstance(data, Tensor):
            return data
        array = np.asarray(data, dtype.numpy())
        key = (dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = Tensor(
                self, self.add("", "Constant", [], {"value": ir.AttrTensor("value", ir.Tensor(array, dtype))}), dtype
            )
        return self._constants[key]

    def prune(self) -> None:
        """Drops the nodes that the last one does not need."""
        for node in self.nodes[-2::-1]:
            if not node.outputs[0].uses():
                node.resize_inputs(0)
        self.nodes[:-1] = [node for node in self.nodes[:-1] if node.outputs[0].uses()]
        self._constants.clear()

    def discard(self) -> None:
        """Frees the nodes of a trial, which the values that they read would otherwise keep alive."""
        for node in self.nodes:
            node.resize_inputs(0)


@dataclasses.dataclass(frozen=True)
class Tensor:
    """A value whose element type is known. A number beside it in arithmetic takes that type."""

    builder: Builder
    value: ir.Value
    dtype: ir.DataType

    def __post_init__(self) -> None:
        if self.value.type is None and self.value.graph is None and self.value.producer() is not None and self.dtype:
            self.value.dtype = self.dtype

    def op(self, op_type: str, *others: Any, dtype: ir.DataType | None = None, **attributes: Any) -> Tensor:
        """Applies a standard operator with this tensor as its first input."""
        return Tensor(self.builder, self.builder.add("", op_type, [self, *others], attributes), dtype or self.dtype)

    def like(self, data: Any) -> Tensor:
        return self.builder.lift(data, self.dtype)

    def __add__(self, other: Any) -> Tensor:
        return self.op("Add", self.like(other))

    def __sub__(self, other: Any) -> Tensor:
        return self.op("Sub", self.like(other))

    def __rsub__(self, other: Any) -> Tensor:
        return self.like(other) - self

    def __mul__(self, other: Any) -> Tensor:
        return self.op("Mul", self.like(other))

    def __truediv__(self, other: Any) -> Tensor:
        return self.op("Div", self.like(other))

    def __gt__(self, other: Any) -> Tensor:
        return self.op("Greater", self.like(other), dtype=ir.DataType.BOOL)

    def __lt__(self, other: Any) -> Tensor:
        return self.op("Less", self.like(other), dtype=ir.DataType.BOOL)

    def where(self, condition: Tensor, otherwise: Any) -> Tensor:
        return condition.op("Where", self, self.like(otherwise), dtype=self.dtype)

    def at_least(self, low: Any) -> Tensor:
        return self.op("Max", self.like(low))

    def clip(self, low: Any, high: Any) -> Tensor:
        return self.op("Clip", self.like(low), self.like(high))

    def fmod(self, period: Any) -> Tensor:
        return self.op("Mod", self.like(period), fmod=1)

    def cast(self, dtype: ir.DataType) -> Tensor:
        return self if dtype == self.dtype else self.op("Cast", dtype=dtype, to=int(dtype))

    def take(self, indices: Any, axis: int = 0) -> Tensor:
        return self.op("Gather", indices, axis=axis)

    def shape(self) -> Tensor:
        return self.op("Shape", dtype=INT64)

    def arange(self) -> Tensor:
        """Returns 0, 1, ... up to this scalar."""
        # In integers: see CAST_LENGTH_IN_RANGE in rewrite/ort_bugs.py.
        end = self.cast(INT64)
        return end.like(0).op("Range", end, end.like(1)).cast(self.dtype)

    def unsqueeze(self, *axes: int) -> Tensor:
        return self.op("Unsqueeze", axes) if axes else self

    def transpose(self, *axes: int) -> Tensor:
        return self.op("Transpose", perm=list(axes))

    def concat(self, *others: Any, axis: int = 0) -> Tensor:
        return self.op("Concat", *map(self.like, others), axis=axis)

    def reshape(self, shape: Any) -> Tensor:
        self.builder.need(14)
        return self.op("Reshape", shape, allowzero=1)
