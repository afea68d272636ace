"""Symbolic functions for the TorchScript exporter, `dynamo=False`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from onnx import TensorProto
from torch import Value
from torch.onnx.symbolic_helper import parse_args

from ortops._schema.operators import DOMAIN, OPERATORS
from ortops._schema.shapes import Known
from ortops.torch import _attributes


def _describe(value: Value) -> Known:
    value_type = value.type()
    sizes = value_type.varyingSizes() if isinstance(value_type, torch.TensorType) else None
    node = value.node()
    elements = tuple(node.t("value").flatten().tolist()) if node.kind() == "onnx::Constant" else None
    return Known(shape=None if sizes is None else tuple(sizes), values=elements)


def _add_node(g: Any, op_type: str, inputs: Sequence[Value], attributes: Mapping[str, str | int]) -> Value:
    """Adds our node with its output's type, which the exporter cannot infer and later symbolics need."""
    suffixed = {f"{name}_{'s' if isinstance(value, str) else 'i'}": value for name, value in attributes.items()}
    output: Value = g.op(f"{DOMAIN}::{op_type}", *inputs, **suffixed)
    operator = OPERATORS[op_type]
    omitted = [None] * (len(operator.inputs) - len(inputs))
    shape = operator.infer([*map(_describe, inputs), *omitted], attributes)[0].shape
    traced_type = g.original_node.output().type()
    if shape is None and traced_type.dim() is not None:
        shape = (None,) * traced_type.dim()  # a traced rank holds for every input, but traced lengths do not
    output_type = traced_type if traced_type.scalarType() else inputs[0].type()
    if shape is not None:
        output.setType(output_type.with_sizes([dim if isinstance(dim, int) else None for dim in shape]))
    return output


def _original_constant(value: Value) -> Any:
    """Reads a number, a list of them or None in the TorchScript graph. Its ONNX copy is already rounded to float32."""
    node = value.node()
    if node.kind() == "prim::ListConstruct":
        return [_original_constant(element) for element in node.inputs()]
    if node.kind() != "prim::Constant":
        raise ValueError("ortops exports trilinear interpolation only with constant scale factors: pass a size instead")
    constant = value.toIValue()
    return constant.tolist() if isinstance(constant, torch.Tensor) else constant


def _doubles(g: Any, numbers: Sequence[float]) -> Value:
    return g.op("Constant", value_t=torch.tensor(numbers, dtype=torch.float64))


def _int64_size(g: Any, size: Value) -> Value:
    """A traced length can be a float, as under `recompute_scale_factor`, and a float target would mean scales."""
    if size.node().kind() != "prim::ListConstruct":
        return size
    vector = g.op("Constant", value_t=torch.tensor([1]))
    lengths = [g.op("Cast", length, to_i=TensorProto.INT64) for length in size.node().inputs()]
    return g.op("Concat", *[g.op("Reshape", length, vector) for length in lengths], axis_i=0)


@parse_args("v", "v", "i", "i", "b")
def _grid_sampler(g: Any, input: Value, grid: Value, mode: int, padding_mode: int, align_corners: bool) -> Value:
    return _add_node(g, "GridSample", [input, grid], _attributes.grid_sample(mode, padding_mode, align_corners))


@parse_args("v", "v", "b")
def _affine_grid_generator(g: Any, theta: Value, size: Value, align_corners: bool) -> Value:
    return _add_node(g, "AffineGrid", [theta, _int64_size(g, size)], {"align_corners": int(align_corners)})


def _upsample_trilinear3d(g: Any, input: Value, output_size: Value, *_: Value) -> Value:
    """Both overloads arrive here: one has a list of scales instead of a size, the other three scales beside it."""
    align_corners, *scales = map(_original_constant, list(g.original_node.inputs())[2:])
    if output_size.node().mustBeNone():
        inputs = [input, _doubles(g, scales[0])]
    elif any(scales):
        inputs = [input, _int64_size(g, output_size), _doubles(g, [scale or 0.0 for scale in scales])]
    else:
        inputs = [input, _int64_size(g, output_size)]
    return _add_node(g, "ResizeTrilinear", inputs, _attributes.resize(align_corners))


def symbolics() -> dict[str, Callable[..., Any]]:
    """Returns the functions for `torch.onnx.register_custom_op_symbolic`, by operator name."""
    return {
        "aten::grid_sampler": _grid_sampler,
        "aten::grid_sampler_2d": _grid_sampler,
        "aten::grid_sampler_3d": _grid_sampler,
        "aten::affine_grid_generator": _affine_grid_generator,
        "aten::upsample_trilinear3d": _upsample_trilinear3d,
    }
