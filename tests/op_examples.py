"""Nodes and models for the example inputs of each operator."""

import pytest

from ortops import builders
from ortops._schema.operators import OPERATORS
from ortops._selfcheck.examples import example_inputs as example_inputs

# The inputs that are read on the host, even beside a CUDA kernel.
SIZE_INPUTS = ("size", "target", "input_size", "level_sizes", "level_points", "coefficients", "coordinate_scales")
SIZE_INPUTS += ("roi", "scales", "sizes", "like", "starts", "ends", "crop_shape", "pads")
each_operator = pytest.mark.parametrize("op_type", list(OPERATORS))


def attributes_of(op_type, **wanted):
    """Returns those of the wanted attributes that the operator has."""
    return {each.name: wanted[each.name] for each in OPERATORS[op_type].attributes if each.name in wanted}


def example_node(op_type, inputs, **attributes):
    outputs = [each.name for each in OPERATORS[op_type].outputs]
    return builders.make_node(op_type, list(inputs), outputs, **attributes_of(op_type, **attributes))


def example_model(op_type, inputs, **attributes):
    """Returns a model in which the sizes are constants, and its feeds."""
    constants = {name: array for name, array in inputs.items() if name in SIZE_INPUTS}
    feeds = {name: array for name, array in inputs.items() if name not in SIZE_INPUTS}
    return builders.make_model(example_node(op_type, inputs, **attributes), feeds, constants), feeds


def declared_shape(value_info):
    tensor_type = value_info.type.tensor_type
    dims = [dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in tensor_type.shape.dim]
    return tuple(dims) if tensor_type.HasField("shape") else None
