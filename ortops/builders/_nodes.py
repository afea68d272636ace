"""Makes an operator's builder from its entry in the table."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, Literal

import onnx

from ortops._schema.operators import OPERATORS
from ortops._schema.signature import Attribute
from ortops.builders._graphs import make_node


def _keyword(name: str, default: object = None, annotation: Any = str | None) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _keyword_for(attribute: Attribute) -> inspect.Parameter:
    name, default = attribute.name, attribute.default
    if set(attribute.values) == {0, 1}:
        return _keyword(name, bool(default), bool)
    if len(attribute.values) > 1:
        return _keyword(name, default, Literal[(*attribute.values, *attribute.spellings)])
    return _keyword(name, default, Sequence if isinstance(default, tuple) else type(default))


def builder(op_type: str) -> Callable[..., onnx.NodeProto]:
    """Its positional arguments name the tensors. Its keywords are the optional inputs and the attributes."""
    operator = OPERATORS[op_type]
    tensors = (*(each for each in operator.inputs if not each.optional), *operator.outputs)
    parameters = [
        *(_keyword(x.name, x.name, str | None if x.optional else str) for x in tensors),
        *(_keyword(each.name) for each in operator.inputs if each.optional),
        *map(_keyword_for, operator.attributes),
        _keyword("name"),
    ]
    parameters[: len(tensors)] = [each.replace(kind=each.POSITIONAL_OR_KEYWORD) for each in parameters[: len(tensors)]]
    signature = inspect.Signature(parameters, return_annotation=onnx.NodeProto)

    def build(*arguments: str | None, **keywords: Any) -> onnx.NodeProto:
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        inputs, outputs = ([bound.arguments.pop(x.name) for x in side] for side in (operator.inputs, operator.outputs))
        return make_node(op_type, inputs, outputs, **bound.arguments)

    build.__name__ = build.__qualname__ = re.sub(r"(?<=[a-z])(?=[A-Z0-9])", "_", op_type).lower()
    build.__module__, build.__doc__ = "ortops.builders", operator.summary
    build.__annotations__ = {each.name: each.annotation for each in parameters}
    build.__signature__ = signature  # type: ignore[attr-defined]
    return build
