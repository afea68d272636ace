"""Checked nodes for onnx.helper and onnx-ir graphs, and whole models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import ArrayLike, DTypeLike

from ortops import _inference
from ortops._schema.operators import DOMAIN, DOMAIN_VERSION, OPERATORS
from ortops._schema.shapes import Dim
from ortops._schema.signature import Operator

# The newest that ONNX Runtime 1.20.1 loads.
_IR_VERSION = 10
_OPSET = 21

TensorSpec = np.ndarray | tuple[DTypeLike | int, Sequence[Dim] | None]


def _operator(op_type: str) -> Operator:
    if op_type not in OPERATORS:
        raise ValueError(f"there is no operator {op_type!r}, only {', '.join(OPERATORS)}")
    return OPERATORS[op_type]


def _without_trailing_omissions(items: Sequence[Any]) -> list[Any]:
    kept = list(items)
    while kept[-1] is None or kept[-1] == "":
        kept.pop()
    return kept


def opset_import() -> onnx.OperatorSetIdProto:
    """Returns the entry that a model with these operators needs in its `opset_import`."""
    return onnx.helper.make_opsetid(DOMAIN, DOMAIN_VERSION)


def make_node(
    op_type: str,
    inputs: Sequence[str | None],
    outputs: Sequence[str | None],
    *,
    name: str | None = None,
    **attributes: Any,
) -> onnx.NodeProto:
    """Like `onnx.helper.make_node`, checked against the operator's signature. None or "" omits a tensor."""
    operator = _operator(op_type)
    for names in (inputs, outputs):
        if isinstance(names, str) or not all(each is None or isinstance(each, str) for each in names):
            raise TypeError(f"{op_type}: inputs and outputs are lists of tensor names, but got {names!r}")
    operator.check_arity(inputs, outputs)
    resolved: dict[str, Any] = operator.resolve_attributes(attributes)
    input_names = [each or "" for each in _without_trailing_omissions(inputs)]
    output_names = [each or "" for each in outputs] + [""] * (len(operator.outputs) - len(outputs))
    return onnx.helper.make_node(op_type, input_names, output_names, name=name, domain=DOMAIN, **resolved)


def make_ir_node(
    op_type: str,
    inputs: Sequence[ir.Value | None],
    outputs: Sequence[str | None] | None = None,
    *,
    name: str | None = None,
    **attributes: Any,
) -> ir.Node:
    """Like `onnx_ir.node`, checked, and with the outputs' types and shapes filled in from the inputs'.

    Without `outputs`, the graph names the outputs when the node is added to it.
    """
    operator = _operator(op_type)
    if not all(each is None or isinstance(each, ir.Value) for each in inputs):
        raise TypeError(f"{op_type}: inputs must be onnx_ir.Value objects, but are {inputs!r}")
    operator.check_arity(inputs, operator.outputs if outputs is None else outputs)
    resolved = operator.resolve_attributes(attributes)
    results = operator.infer([None if each is None else _inference.describe(each) for each in inputs], resolved)
    node = ir.node(
        op_type, _without_trailing_omissions(inputs), resolved, domain=DOMAIN, num_outputs=len(results), name=name
    )
    for index, (value, result) in enumerate(zip(node.outputs, results, strict=True)):
        if outputs is not None:
            value.name = (outputs[index] if index < len(outputs) else None) or ""
        if result.elem_type:
            value.dtype = ir.DataType(result.elem_type)
        if result.shape is not None:
            value.shape = ir.Shape(result.shape)
    return node


def _declare(name: str, spec: TensorSpec) -> onnx.ValueInfoProto:
    try:
        dtype, shape = (spec.dtype, spec.shape) if isinstance(spec, (np.ndarray, np.generic)) else spec
        elem_type = dtype if isinstance(dtype, int) else onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        dims = None if shape is None else [dim if dim is None or isinstance(dim, str) else int(dim) for dim in shape]
    except (TypeError, ValueError) as error:
        raise TypeError(f"input {name!r} must be an array or a (dtype, shape) pair that ONNX has: {error}") from None
    if any(isinstance(dim, int) and dim < 0 for dim in dims or ()):
        raise ValueError(f"input {name!r} has shape {dims}: use a name or None for a dynamic axis")
    return onnx.helper.make_tensor_value_info(name, elem_type, dims)


def _check_wiring(nodes: Sequence[onnx.NodeProto], given: Sequence[str], outputs: Sequence[str]) -> None:
    defined: set[str] = set()

    def define(names: Sequence[str]) -> None:
        for name in filter(None, names):
            if name in defined:
                raise ValueError(f"tensor {name!r} is defined twice")
            defined.add(name)

    define(given)
    for node in nodes:
        if missing := [name for name in node.input if name and name not in defined]:
            raise ValueError(f"{node.op_type}: {missing[0]!r} is not an input, a constant or an earlier node's output")
        define(node.output)
    if missing := [name for name in outputs if name not in defined]:
        raise ValueError(f"no node makes the output {missing[0]!r}")


def make_model(
    nodes: onnx.NodeProto | Sequence[onnx.NodeProto],
    inputs: Mapping[str, TensorSpec],
    constants: Mapping[str, ArrayLike] | None = None,
    outputs: Sequence[str] | None = None,
    *,
    name: str = "ortops",
) -> onnx.ModelProto:
    """Makes a runnable model of `nodes`, ours and standard ones (opset 21), with every type and shape inferred.

    Each input is an example array or a (dtype, shape) pair, where a name or None is a dynamic axis.
    `outputs` defaults to the last node's. Types and shapes that cannot work raise an error here.
    """
    nodes = [nodes] if isinstance(nodes, onnx.NodeProto) else list(nodes)
    if not nodes:
        raise ValueError("a model needs at least one node")
    constants = constants or {}
    outputs = [each for each in nodes[-1].output if each] if outputs is None else outputs
    _check_wiring(nodes, [*inputs, *constants], outputs)
    graph = onnx.helper.make_graph(
        nodes,
        name,
        [_declare(input_name, spec) for input_name, spec in inputs.items()],
        [onnx.ValueInfoProto(name=each) for each in outputs],
        [onnx.numpy_helper.from_array(np.asarray(value), key) for key, value in constants.items()],
    )
    opsets = [onnx.helper.make_opsetid("", _OPSET), opset_import()]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="ortops")
    return _inference.infer_shapes(model, strict=True)
