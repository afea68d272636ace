"""What rules and expansions ask about a node, and how they decline it."""

from __future__ import annotations

from typing import Any

import onnx_ir as ir


class Unsupported(Exception):
    """The node cannot be rewritten. The message says why."""


class Unknown(Unsupported):
    """The same, for want of a fact that a function's caller may have."""


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    found = node.attributes.get(name)
    if found is None:
        return default
    if found.is_ref():
        raise Unknown(f"its attribute {name} is set by the caller")
    return found.value


def attributes(node: ir.Node, names: tuple[str, ...]) -> dict[str, Any]:
    """Returns those of the named attributes that the node has."""
    return {name: attribute(node, name) for name in names if name in node.attributes}


def required_input(node: ir.Node, index: int) -> ir.Value:
    value = node.inputs[index] if index < len(node.inputs) else None
    if value is None:
        raise Unsupported(f"its input {index} is missing")
    return value


def element_type(value: ir.Value, *same_as: ir.Value) -> ir.DataType:
    for each in (value, *same_as):
        if each.dtype:
            return each.dtype
    raise Unknown(f"the type of '{value.name}' is unknown: declare it in the model's value_info")


def rank(value: ir.Value) -> int | None:
    return None if value.shape is None else len(value.shape)


def length(value: ir.Value, axis: int) -> int | None:
    """Returns the length of an axis if it is fixed."""
    if value.shape is None or not -len(value.shape) <= axis < len(value.shape):
        return None
    dim = value.shape[axis]
    return dim if isinstance(dim, int) else None
