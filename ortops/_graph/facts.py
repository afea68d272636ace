"""What rules and expansions ask about a node, and how they decline it."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import Any

import onnx_ir as ir

from ortops._schema.operators import DOMAIN, OPERATORS
from ortops._schema.signature import Device


class Unsupported(Exception):
    """The node cannot be rewritten. The message says why."""


class Interrupted(Unsupported):
    """The same, because the analysis reached one of its limits or failed."""


def as_refusal(error: Exception) -> Unsupported:
    """A fault in the analysis costs one rewrite, not the model. Under ORTOPS_STRICT, as in the tests, it is raised."""
    if isinstance(error, Unsupported):
        return error
    if os.environ.get("ORTOPS_STRICT"):
        raise error
    return Interrupted(f"the analysis failed with {type(error).__name__}: {error}")


def is_ours(node: ir.Node) -> bool:
    return node.domain == DOMAIN and node.op_type in OPERATORS


def lacks_kernel(node: ir.Node, device: Device) -> bool:
    """Tells whether the node is one of ours that the device cannot run."""
    return is_ours(node) and device not in OPERATORS[node.op_type].devices


def kind(node: ir.Node | None) -> str:
    """The operator's name, after its domain unless that is the standard one."""
    if node is None:
        return ""
    if not (domain := node.domain):
        return node.op_type
    return f"{'ortops' if domain == DOMAIN else domain}::{node.op_type}"


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    found = node.attributes.data.get(name)
    if found is None:
        return default
    if found.is_ref():
        raise Unsupported(f"its attribute {name} is set by the caller")
    return found.value


def attributes(node: ir.Node, names: tuple[str, ...]) -> dict[str, Any]:
    """Returns those of the named attributes that the node has."""
    return {name: attribute(node, name) for name in names if name in node.attributes.data}


def check_understood(node: ir.Node, names: Collection[str], inputs: int) -> None:
    """Refuses a node that has more to it than these attributes, this many inputs and one output."""
    for name in node.attributes.data:
        if name not in names:
            raise Unsupported(f"its attribute {name} is not understood")
    if any(node.inputs[inputs:]) or len(node.outputs) != 1:
        raise Unsupported(f"it has {len(node.inputs)} inputs and {len(node.outputs)} outputs, not {inputs} and 1")


def required_input(node: ir.Node, index: int) -> ir.Value:
    value = inputs[index] if index < len(inputs := node.inputs) else None
    if value is None:
        raise Unsupported(f"its input {index} is missing")
    return value


def element_type(value: ir.Value, *same_as: ir.Value) -> ir.DataType:
    for each in (value, *same_as):
        if dtype := each.dtype:
            return dtype
    raise Unsupported(f"the type of '{value.name}' is unknown: declare it in the model's value_info")
