"""Writes inferred types and shapes into a model."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np
import onnx
import onnx_ir as ir

from ortops._inference import schemas
from ortops._inference.constants import Constants, stored_array, stored_tensor
from ortops._inference.skeleton import Skeleton, graphs_in
from ortops._schema.operators import DOMAIN, OPERATORS, SIZE_INPUTS
from ortops._schema.shapes import Dim, Known

# Another pass follows when a size became a constant through the shapes just found. The cap keeps the cost linear.
_MAX_PASSES = 8


def _dims(shape: ir.Shape | ir.ShapeProtocol) -> tuple[Dim, ...]:
    return tuple((dim if dim >= 0 else None) if isinstance(dim, int) else dim.value for dim in shape)


def _lengths_of(value: ir.Value) -> tuple[Dim, ...] | None:
    return None if value.shape is None else _dims(value.shape)


def describe(value: ir.Value, array: np.ndarray | None = None) -> Known:
    """Returns what is known of an onnx-ir value. `array` holds its elements, if the caller has them."""
    array = stored_array(value) if array is None else array
    tensor = stored_tensor(value)
    dtype, shape = (value.dtype, value.shape) if tensor is None else (tensor.dtype, tensor.shape)
    values = None if array is None else tuple(array.ravel().tolist())
    return Known(int(dtype or 0), None if shape is None else _dims(shape), values)


def _our_nodes(model: ir.Model) -> Iterator[ir.Node]:
    for graph in (model.graph, *(function.graph for function in model.functions.values())):
        yield from (node for node in graph.all_nodes() if node.domain == DOMAIN and node.op_type in OPERATORS)


def _fold_sizes(model: ir.Model, folded: dict[ir.Value, np.ndarray]) -> bool:
    """Evaluates the computed sizes and scales that our operators take. Tells whether there are new ones."""
    folder = Constants(_lengths_of, tables=False)
    count = len(folded)
    for node in _our_nodes(model):
        for parameter, value in zip(OPERATORS[node.op_type].inputs, node.inputs, strict=False):
            if parameter.name in SIZE_INPUTS and value is not None and stored_tensor(value) is None:
                array = folder.evaluate(value)
                if array is not None:
                    folded[value] = array
    return len(folded) > count


def _contradicted_outputs(model: ir.Model, folded: dict[ir.Value, np.ndarray]) -> Iterator[ir.Value]:
    """Finds outputs whose declared shape is not what the operator makes, as onnx's rounding for Resize leaves."""
    for node in _our_nodes(model):
        operator = OPERATORS[node.op_type]
        inputs = [None if each is None else describe(each, folded.get(each)) for each in node.inputs]
        try:
            operator.check_arity(node.inputs, node.outputs)
            results = operator.infer(inputs, {name: each.value for name, each in node.attributes.items()})
        except (TypeError, ValueError):
            continue
        for value, result in zip(node.outputs, results, strict=False):
            if value.shape is not None and result.shape is not None:
                pairs = zip(_dims(value.shape), result.shape, strict=False)
                differ = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
                if differ or len(value.shape) != len(result.shape):
                    yield value


def _forget_shapes_from(values: list[ir.Value]) -> None:
    seen = set(values)
    while values:
        value = values.pop()
        value.shape = None
        following = [output for node in value.consumers() for output in node.outputs if output not in seen]
        seen.update(following)
        values += following


def _run_onnx_inference(skeleton: onnx.ModelProto, strict: bool) -> onnx.ModelProto:
    token = schemas.ignore_errors.set(not strict)
    try:
        return onnx.shape_inference.infer_shapes(skeleton, check_type=strict, strict_mode=strict, data_prop=True)
    except onnx.shape_inference.InferenceError as error:
        if strict:
            raise ValueError(str(error).strip()) from None
        # onnx raises what goes wrong while it follows sizes through the graph even when it is not strict.
        return onnx.shape_inference.infer_shapes(skeleton)
    finally:
        schemas.ignore_errors.reset(token)


def _infer_once(model: ir.Model, folded: dict[ir.Value, np.ndarray], strict: bool) -> None:
    skeleton = Skeleton(model, folded)
    inferred = _run_onnx_inference(skeleton.proto, strict)
    symbols = {dim for value in skeleton.names if value.shape is not None for dim in _dims(value.shape)}
    values = {name: value for value, name in skeleton.names.items()}
    for graph in (inferred.graph, *graphs_in(inferred.graph)):
        for info in (*(() if graph is inferred.graph else graph.input), *graph.value_info, *graph.output):
            value = values.get(info.name)
            if value is None:
                continue
            if value.type is None:
                with contextlib.suppress(ir.serde.SerdeError):  # a map
                    value.type = ir.serde.deserialize_type_proto_for_type(info.type)
            if info.type.tensor_type.HasField("shape"):
                # onnx makes up a name for each unknown dimension. Those say nothing, and are left out.
                found = schemas.read_dims(info.type.tensor_type.shape)
                _refine(value, [dim if isinstance(dim, int) or dim in symbols else None for dim in found])


def _refine(value: ir.Value, dims: list[Dim]) -> None:
    if value.shape is None:
        value.shape = ir.Shape(dims)
    elif len(value.shape) == len(dims):
        declared = _dims(value.shape)
        keep_names = value.is_graph_output() or value.is_graph_input()
        merged = tuple(
            old if new is None or (keep_names and old is not None) else new
            for old, new in zip(declared, dims, strict=True)
        )
        if merged != declared:
            value.shape = ir.Shape(merged)


def infer_types(model: ir.Model) -> None:
    """Like `annotate`, in one pass, for a caller that needs only types and ranks."""
    _infer_once(model, {}, strict=False)


def annotate(model: ir.Model, *, strict: bool = False) -> None:
    """Fills in, in place, the type and shape of every value in the main graph and its subgraphs.

    Calls of local functions are seen through. Their bodies stay as they are, since shapes there depend on the
    caller. Weights are never read or copied.
    """
    schemas.register_schemas()
    folded: dict[ir.Value, np.ndarray] = {}
    _fold_sizes(model, folded)
    for _ in range(_MAX_PASSES):
        _infer_once(model, folded, strict)
        new_sizes = _fold_sizes(model, folded)
        if not strict and (stale := list(_contradicted_outputs(model, folded))):
            _forget_shapes_from(stale)
            folded.clear()
            _fold_sizes(model, folded)
        elif not new_sizes:
            break


def _copy_annotations(graph: ir.Graph, proto: onnx.GraphProto) -> None:
    declared = {info.name: info for info in (*proto.value_info, *proto.input, *proto.output)}
    for value in (*graph.inputs, *(output for node in graph for output in node.outputs), *graph.outputs):
        if value.name and value.type is not None:
            if value.name not in declared:
                declared[value.name] = proto.value_info.add(name=value.name)
            declared[value.name].type.CopyFrom(ir.serde.serialize_value(value).type)
    for node, node_proto in zip(graph, proto.node, strict=True):
        for attribute in node_proto.attribute:
            if attribute.HasField("g"):
                _copy_annotations(node.attributes[attribute.name].as_graph(), attribute.g)


def infer_shapes(model: onnx.ModelProto, *, strict: bool = False) -> onnx.ModelProto:
    """Returns a copy of `model` with the types and shapes of its tensors written as `value_info`.

    Symbolic dimensions are kept, and sizes that follow from constants are resolved. The model may be over 2 GB,
    and external weights need not be loaded. A node that cannot work is skipped, or raises ValueError if `strict`.
    """
    if not isinstance(model, onnx.ModelProto):
        raise TypeError(f"model must be an onnx.ModelProto, such as onnx.load returns, but is {type(model).__name__}")
    annotated = ir.serde.deserialize_model(model)
    annotate(annotated, strict=strict)
    result = onnx.ModelProto()
    result.CopyFrom(model)
    _copy_annotations(annotated.graph, result.graph)
    return result
