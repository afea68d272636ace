"""Element types alone, by the operators' signatures. That spares most models from ONNX's inference, which is slow."""

from __future__ import annotations

import functools

import onnx
import onnx_ir as ir

_NAMED_TYPES = {f"tensor({each.name.lower()})": each for each in ir.DataType}


@functools.cache
def _sources(op_type: str, opset: int) -> list[int | ir.TensorType | None]:
    """For each output, the number of an input that has its type, or the only type that it can have."""
    if not onnx.defs.has(op_type, opset):
        return []
    schema = onnx.defs.get_schema(op_type, opset)
    inputs = [each.type_str if each.is_homogeneous else "" for each in schema.inputs]

    def source(output: onnx.defs.OpSchema.FormalParameter) -> int | ir.TensorType | None:
        if len(output.types) == 1 and (name := min(output.types)) in _NAMED_TYPES:
            return ir.TensorType(_NAMED_TYPES[name])
        return inputs.index(output.type_str) if output.type_str in inputs else None

    return list(map(source, schema.outputs))


def _type_of(node: ir.Node, index: int, opset: int) -> ir.TypeProtocol | None:
    operator = node.op_type
    if node.domain or not (sources := _sources(operator, opset)):
        return None
    if operator == "Constant":
        return node.outputs[0].type
    if operator == "Cast":
        return ir.TensorType(ir.DataType(node.attributes["to"].value))
    if operator == "ConstantOfShape":
        filling = node.attributes.get("value")
        return ir.TensorType(ir.DataType.FLOAT if filling is None else filling.value.dtype)
    if operator == "If":
        branches = [node.attributes[name].value for name in ("then_branch", "else_branch")]
        return branches[0].outputs[index].type if all(propagate_types(each, opset) for each in branches) else None
    source = sources[min(index, len(sources) - 1)]
    if isinstance(source, int):
        return None if (value := node.inputs[source]) is None else value.type
    return source


def propagate_types(graph: ir.Graph, opset: int) -> bool:
    """Starts from the inputs and the constants, and tells whether each value has a type now. They share its object."""
    for node in graph:
        for index, value in enumerate(node.outputs):
            try:
                found = _type_of(node, index, opset)
            except (AttributeError, LookupError, TypeError, ValueError):  # ONNX says what is wrong with the node
                return False
            if found is None:
                return False
            if value.type is None:
                value.type = found
    return True
