"""Follows the elements of a short computed vector, such as Resize's sizes, back to constants and axis lengths."""

from __future__ import annotations

from typing import NamedTuple

import onnx_ir as ir

from ortops.rewrite._graph.facts import attribute, length, rank
from ortops.rewrite._graph.nodes import constant_of, input_at

_LONGEST = 16
_DEEPEST = 12
_SAME_ELEMENTS = ("Identity", "Reshape", "Squeeze", "Unsqueeze")


class AxisOf(NamedTuple):
    tensor: ir.Value
    axis: int


Element = int | float | str | AxisOf | None  # a string is a symbolic dimension, and None is unknown


def axis_length(tensor: ir.Value, axis: int) -> Element:
    assert tensor.shape is not None
    dim = tensor.shape[axis]
    return dim if isinstance(dim, int) else dim.value or AxisOf(tensor, axis)


def leading_elements(vector: ir.Value) -> list[Element]:
    """Returns the vector's elements, up to the first part whose length is unknown."""
    node = vector.producer()
    parts = node.inputs if node is not None and (node.domain, node.op_type) == ("", "Concat") else [vector]
    found: list[Element] = []
    for part in parts:
        if (elements := _elements(part, _DEEPEST)) is None:
            break
        found += elements
    return found


def _elements(vector: ir.Value | None, depth: int) -> list[Element] | None:
    if vector is None or (rank(vector) or 0) > 1 or (length(vector, 0) or 0) > _LONGEST:
        return None
    if (data := constant_of(vector)) is not None:
        return list(data.ravel().tolist())
    node = vector.producer()
    if depth and node is not None and node.domain == "" and (found := _computed(node, depth - 1)) is not None:
        return found
    count = 1 if rank(vector) == 0 else length(vector, 0)
    return None if count is None else [None] * count


def _computed(node: ir.Node, depth: int) -> list[Element] | None:
    source = input_at(node, 0)
    if node.op_type == "Shape" and source is not None and source.shape is not None:
        axes = range(len(source.shape))[attribute(node, "start") : attribute(node, "end")]
        return [axis_length(source, axis) for axis in axes]
    if node.op_type == "Concat":
        parts = [_elements(part, depth) for part in node.inputs]
        return None if None in parts else [element for part in parts for element in part or ()]
    if node.op_type not in (*_SAME_ELEMENTS, "Cast", "Gather", "Slice") or (found := _elements(source, depth)) is None:
        return None
    if node.op_type in _SAME_ELEMENTS:
        return found
    if node.op_type == "Cast":
        # A length survives a Cast to a wide integer. A scale of 1, the only one that matters, survives any.
        wide = attribute(node, "to") in (ir.DataType.INT32, ir.DataType.INT64)
        return [each if each == 1 or (wide and not isinstance(each, float)) else None for each in found]
    return _selected(node, found)


def _selected(node: ir.Node, found: list[Element]) -> list[Element] | None:
    operands = [None if (data := constant_of(each)) is None else data.ravel().tolist() for each in node.inputs[1:]]
    if node.op_type == "Gather":
        in_range = operands[0] is not None and all(-len(found) <= index < len(found) for index in operands[0])
        return [found[index] for index in operands[0] or ()] if in_range else None
    starts, ends, _, steps = (*operands, None, None, None, None)[:4]
    if not starts or not ends or (input_at(node, 4) is not None and steps != [1]):
        return None
    return found[starts[0] : ends[0]]
