"""Registers the operators with the onnx package, so that its checker and shape inference know them."""

from __future__ import annotations

import atexit
import contextvars
import functools
import math
from typing import Any

import onnx
import onnx.reference  # must come first: it refuses to load once two domains have an operator of one name
from onnx.defs import OpSchema

from ortops._inference.constants import MAX_CONSTANT_ELEMENTS
from ortops._schema.operators import DOMAIN, DOMAIN_VERSION, OPERATORS
from ortops._schema.shapes import Known, Shape
from ortops._schema.signature import Attribute, OpenAttribute, Operator, Parameter, type_name

# onnx does not tell an inference function whether it runs in strict mode, and never catches what it raises.
ignore_errors = contextvars.ContextVar("ignore_errors", default=False)


def read_dims(shape: onnx.TensorShapeProto) -> Shape:
    return tuple(dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in shape.dim)


def _read_input(context: Any, index: int) -> Known:
    type_proto = context.get_input_type(index)
    if type_proto is None:
        return Known()
    tensor_type = type_proto.tensor_type
    shape = read_dims(tensor_type.shape) if tensor_type.HasField("shape") else None
    if shape is not None:
        # Some exporters write -1 for a dynamic axis.
        shape = tuple(None if isinstance(dim, int) and dim < 0 else dim for dim in shape)
        if not all(isinstance(dim, int) for dim in shape) or math.prod(shape) > MAX_CONSTANT_ELEMENTS:  # type: ignore[arg-type]
            return Known(tensor_type.elem_type, shape)
    values = None
    if (data := context.get_input_data(index)) is not None:
        if not onnx.external_data_helper.uses_external_data(data):
            values = tuple(onnx.numpy_helper.to_array(data).ravel().tolist())
    elif tensor_type.elem_type == onnx.TensorProto.INT64:
        symbolic = context.get_symbolic_input(index)
        values = None if symbolic is None else read_dims(symbolic)
    return Known(tensor_type.elem_type, shape, values)


def _infer(operator: Operator, context: Any) -> None:
    inputs = [
        _read_input(context, index) if context.has_input(index) else None if parameter.optional else Known()
        for index, parameter in enumerate(operator.inputs)
    ]
    for index, (parameter, known) in enumerate(zip(operator.inputs, inputs, strict=True)):
        if parameter.name == "target" and known is not None and known.elem_type == onnx.TensorProto.FLOAT16:
            inputs[index] = Known(onnx.TensorProto.FLOAT, known.shape)  # a float16 converter has rounded the scales
    given = {each.name: context.get_attribute(each.name) for each in operator.attributes}
    attributes = {name: onnx.helper.get_attribute_value(proto) for name, proto in given.items() if proto is not None}
    try:
        results = operator.infer(inputs, attributes)
    except (TypeError, ValueError) as error:
        if ignore_errors.get():
            return
        raise onnx.shape_inference.InferenceError(str(error)) from None
    for index, result in enumerate(results[: context.get_num_outputs()]):
        if result.elem_type:
            context.set_output_type(index, onnx.helper.make_tensor_type_proto(result.elem_type, result.shape))


def _formal(parameter: Parameter) -> OpSchema.FormalParameter:
    options = OpSchema.FormalParameterOption
    option = options.Optional if parameter.optional else options.Single
    return OpSchema.FormalParameter(parameter.name, parameter.type_variable, param_option=option)


def _types(operator: Operator, variable: str) -> list[str]:
    types = {each.types[variable] for each in operator.overloads}
    if any(each.name == "target" and each.type_variable == variable for each in operator.inputs):
        types.add(onnx.TensorProto.FLOAT16)
    return sorted(f"tensor({type_name(each)})" for each in types)


def _attribute(attribute: Attribute) -> OpSchema.Attribute:
    if isinstance(attribute, OpenAttribute) and attribute.default == ():
        kind = OpSchema.AttrType.INTS if attribute.items is int else OpSchema.AttrType.FLOATS
        return OpSchema.Attribute(attribute.name, kind, required=False)
    return OpSchema.Attribute(attribute.name, onnx.helper.make_attribute(attribute.name, attribute.default))


def _schema(operator: Operator) -> OpSchema:
    constraints = [
        (variable, _types(operator, variable), "")
        for variable in dict.fromkeys(parameter.type_variable for parameter in (*operator.inputs, *operator.outputs))
    ]
    schema = OpSchema(
        operator.name,
        DOMAIN,
        DOMAIN_VERSION,
        operator.summary,
        inputs=[_formal(each) for each in operator.inputs],
        outputs=[_formal(each) for each in operator.outputs],
        type_constraints=constraints,
        attributes=[_attribute(each) for each in operator.attributes],
    )
    schema.set_type_and_shape_inference_function(functools.partial(_infer, operator))
    return schema


def register_schemas() -> None:
    for operator in OPERATORS.values():
        if not onnx.defs.has(operator.name, DOMAIN):
            onnx.defs.register_schema(_schema(operator))
            # onnx's registry outlives the interpreter, so it must let go of Python functions before then.
            atexit.register(onnx.defs.deregister_schema, operator.name, DOMAIN_VERSION, DOMAIN)
