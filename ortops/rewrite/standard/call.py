"""What an expansion knows of the node that it stands for, and the layout and type changes that they all share."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops._graph.facts import Unsupported, required_input
from ortops._graph.nodes import constant_of, input_at
from ortops.rewrite.analysis.shapes import Shapes

FLOAT, DOUBLE = ir.DataType.FLOAT, ir.DataType.DOUBLE


def _length(dims: Sequence[object] | ir.Shape | None, axis: int) -> int | None:
    length = dims[axis] if dims is not None and -len(dims) <= axis < len(dims) else None
    return length if isinstance(length, int) and length >= 0 else None


@dataclasses.dataclass(frozen=True)
class Call:
    node: ir.Node
    attributes: Mapping[str, Any]
    shapes: Shapes

    def __getitem__(self, name: str) -> Any:
        return self.attributes[name]

    def constant(self, index: int) -> np.ndarray | None:
        return constant_of(input_at(self.node, index))

    def proved_length(self, index: int, axis: int) -> int | None:
        return _length(self.shapes.numbers(required_input(self.node, index)), axis)

    def length(self, index: int, axis: int) -> int | None:
        """For the numbers that the form cannot do without, such as that of the levels. There a declaration will do."""
        proved = self.proved_length(index, axis)
        return _length(self.shapes.declared.get(required_input(self.node, index)), axis) if proved is None else proved

    def rank_beyond(self, index: int, others: int) -> int | None:
        value = required_input(self.node, index)
        dims = self.shapes.get(value) or value.shape
        return None if dims is None else len(dims) - others

    def result_rank_beyond(self, others: int) -> int | None:
        """`optimize` declares it, and may have known more than can be inferred afterwards."""
        shape = self.node.outputs[0].shape
        return None if shape is None else len(shape) - others

    def known(self, what: str, *clues: int | None) -> int:
        """Returns the first of several ways to tell a number that the standard form depends on."""
        for clue in clues:
            if clue is not None:
                return clue
        raise Unsupported(f"its {what} is unknown: declare its inputs' shapes in the model's value_info")

    def spatial_rank(self, *clues: int | None) -> int:
        return self.known("number of spatial axes", *clues)


def arithmetic_type(*tensors: Tensor) -> ir.DataType:
    return DOUBLE if any(tensor.dtype == DOUBLE for tensor in tensors) else FLOAT


def with_one_batch(
    call: Call, image: Tensor, coordinates: Tensor, index: int, ranks: tuple[int | None, int | None]
) -> tuple[Tensor, Tensor]:
    """Copies whichever may have a batch of 1 up to the other's. The coordinates come from the node's input `index`."""
    batches = call.proved_length(0, 0), call.proved_length(index, 0)

    def expanded(tensor: Tensor, other: Tensor, side: int) -> Tensor:
        if batches[side] not in (None, 1) or batches[1 - side] == 1:
            return tensor
        rank = ranks[side]
        rest = [1] * (rank - 1) if rank else tensor.shape().op("Slice", [1], [np.iinfo(np.int64).max])
        # ONNX Runtime does not expand bfloat16.
        tensor = tensor.cast(FLOAT) if tensor.dtype == ir.DataType.BFLOAT16 else tensor
        return tensor.op("Expand", other.shape().take([0]).concat(rest))

    return expanded(image, coordinates, 0), expanded(coordinates, image, 1)


def last_axis_second(tensor: Tensor, rank: int) -> Tensor:
    return tensor.transpose(0, rank - 1, *range(1, rank - 1))


def second_axis_last(tensor: Tensor, rank: int) -> Tensor:
    return tensor.transpose(0, *range(2, rank), 1)


def channels_first(call: Call, image: Tensor, rank: int) -> Tensor:
    return last_axis_second(image, rank) if call["channels_last"] else image


def stored_as(result: Tensor, dtype: ir.DataType) -> Tensor:
    if dtype == ir.DataType.UINT8 and result.dtype.is_floating_point():
        result = result.op("Round").clip(0, 255)
    return result.cast(dtype)


def finished(call: Call, result: Tensor, rank: int, dtype: ir.DataType) -> Tensor:
    """Gives a channels-first result the node's layout and type."""
    return stored_as(second_axis_last(result, rank) if call["channels_last"] else result, dtype)
