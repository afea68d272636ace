"""Finds the values of the small tensors that decide shapes."""

from __future__ import annotations

import numpy as np
import onnx
import onnx_ir as ir
from onnx.reference import ReferenceEvaluator

MAX_CONSTANT_ELEMENTS = 256

# Size arithmetic. None of these can make a large tensor from small ones.
_FOLDABLE = frozenset(
    ["Add", "Sub", "Mul", "Div", "Mod", "Neg", "Abs", "Floor", "Ceil", "Round", "Reciprocal", "Min", "Max"]
) | frozenset(["Cast", "CastLike", "Concat", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Unsqueeze"])
_CONSTANT_TYPES = {"value_int": np.int64, "value_ints": np.int64, "value_float": np.float32, "value_floats": np.float32}


def stored_tensor(value: ir.Value) -> ir.TensorProtocol | None:
    """Returns the tensor of a Constant node, or of an initializer that callers cannot override."""
    node = value.producer()
    if node is None:
        return None if value.is_graph_input() else value.const_value
    if (node.domain, node.op_type) == ("", "Constant"):
        for name, attribute in node.attributes.items():
            if name == "value" and not attribute.is_ref():
                return attribute.as_tensor()
            if name in _CONSTANT_TYPES and not attribute.is_ref():
                return ir.tensor(np.array(attribute.value, _CONSTANT_TYPES[name]))
    return None


def stored_array(value: ir.Value) -> np.ndarray | None:
    """Returns the elements of a stored tensor, if it is small and at hand."""
    tensor = stored_tensor(value)
    if tensor is None or tensor.size > MAX_CONSTANT_ELEMENTS or tensor.dtype == ir.DataType.STRING:
        return None
    if not isinstance(tensor, ir.ExternalTensor):
        return tensor.numpy()
    if not tensor.base_dir:
        return None  # nobody said where the model's files are
    try:
        return tensor.numpy().copy()
    except (OSError, ValueError):
        return None


def _shape_of(node: ir.Node) -> np.ndarray | None:
    source = node.inputs[0]
    if source is None or source.shape is None:
        return None
    dims = source.shape.dims[node.attributes.get_int("start", 0) : node.attributes.get_int("end", None)]
    return np.array(dims, np.int64) if all(isinstance(dim, int) and dim >= 0 for dim in dims) else None


class ConstantFolder:
    """Evaluates values on demand, each node at most once."""

    def __init__(self, opset: int) -> None:
        self._opset = opset
        self._arrays: dict[ir.Value, np.ndarray | None] = {}

    def evaluate(self, wanted: ir.Value) -> np.ndarray | None:
        pending = [wanted]  # a stack, because chains can be deeper than Python's recursion limit
        opened: set[ir.Value] = set()
        while pending:
            value = pending.pop()
            if value in self._arrays:
                continue
            node = value.producer()
            if node is None or node.domain or node.op_type not in _FOLDABLE:
                is_shape = node is not None and (node.domain, node.op_type) == ("", "Shape")
                self._arrays[value] = _shape_of(node) if node is not None and is_shape else stored_array(value)
            elif value in opened:
                self._arrays.update(zip(node.outputs, self._run(node), strict=True))
            else:
                opened.add(value)
                pending += [value, *(each for each in node.inputs if each is not None)]
        return self._arrays[wanted]

    def _run(self, node: ir.Node) -> list[np.ndarray | None]:
        unknown: list[np.ndarray | None] = [None] * len(node.outputs)
        feeds = {f"in{index}": self._arrays.get(each) for index, each in enumerate(node.inputs) if each is not None}
        if any(array is None for array in feeds.values()) or any(each.is_ref() for each in node.attributes.values()):
            return unknown
        inputs = ["" if each is None else f"in{index}" for index, each in enumerate(node.inputs)]
        outputs = [f"out{index}" for index in range(len(unknown))]
        proto = onnx.helper.make_node(node.op_type, inputs, outputs)
        proto.attribute.extend(ir.serde.serialize_attribute(each) for each in node.attributes.values())
        function = onnx.helper.make_function(
            "fold", "fold", list(feeds), outputs, [proto], [onnx.helper.make_opsetid("", self._opset)]
        )
        try:
            with np.errstate(all="raise"):
                results = [np.asarray(each) for each in ReferenceEvaluator(function).run(None, feeds, attributes={})]  # type: ignore[arg-type]
        except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError):
            return unknown  # the runtime will report it, if the node ever runs
        return [each if each.size <= MAX_CONSTANT_ELEMENTS else None for each in results]
