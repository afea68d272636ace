"""Reads stored tensors, and evaluates what follows from them and from static shapes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from ortops._inference import evaluation

READER = "ortops.reader"  # In a value's meta, a function that gives its elements, or None, in place of the stored ones.
MAX_CONSTANT_ELEMENTS = 256
_MOST_TABLE_ELEMENTS = 1 << 22
_MOST_BYTES_IN_ALL = 1 << 28
OVERRIDABLE_IR_VERSION, _IS_FIXED = 4, "ortops.is_fixed"

# ONNX Runtime keeps some of these values in float32 between nodes, and rounds others.
_NARROW_FLOATS = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)
_CONSTANT_TYPES = {"value_int": np.int64, "value_ints": np.int64, "value_float": np.float32, "value_floats": np.float32}


def note_fixed_inputs(model: ir.Model) -> None:
    """Before IR version 4 each initializer had to be an input too, and ONNX Runtime lets nobody override it."""
    if model.ir_version < OVERRIDABLE_IR_VERSION:
        for value in model.graph.initializers.values():
            value.meta[_IS_FIXED] = True


def stored_tensor(value: ir.Value) -> ir.TensorProtocol | None:
    """Returns the tensor of a Constant node, or of an initializer that callers cannot override."""
    node = value.producer()
    if node is None:
        return None if value.is_graph_input() and _IS_FIXED not in value.meta else value.const_value
    if node.op_type == "Constant" and not node.domain:
        for name, attribute in node.attributes.data.items():
            if name == "value" and not attribute.is_ref():
                return attribute.value  # `as_tensor` checks it against a protocol, which is slow
            if name in _CONSTANT_TYPES and not attribute.is_ref():
                return ir.Tensor(np.array(attribute.value, _CONSTANT_TYPES[name]))
    return None


def stored_array(value: ir.Value, most_elements: float = MAX_CONSTANT_ELEMENTS) -> np.ndarray | None:
    """Returns the elements of a stored tensor, if it is small enough and at hand."""
    tensor = stored_tensor(value)
    if (
        tensor is None
        or (most_elements < math.inf and tensor.size > most_elements)
        or tensor.dtype == ir.DataType.STRING
    ):
        return None
    if READER in value.meta:
        return value.meta[READER]()
    if type(tensor) is not ir.ExternalTensor:  # `isinstance` goes through a protocol, which is slow
        return tensor.numpy()
    if not tensor.base_dir:
        return None  # nobody said where the model's files are
    try:
        return tensor.numpy().copy()
    except (OSError, ValueError):
        return None


def _rounds_beside_a_step(node: ir.Node, operand: np.ndarray | None) -> bool:
    """For REORDERED_FOLDING in rewrite/ort_bugs.py."""
    dtype = node.outputs[0].dtype
    is_step = node.op_type in ("Floor", "Ceil") or (node.op_type.startswith("Cast") and dtype and dtype.is_integer())
    if not is_step or operand is None or operand.dtype.kind != "f" or not np.isfinite(operand).all():
        return False
    distance = np.abs(operand - np.round(operand))
    return bool(np.any((distance > 0) & (distance <= 4 * np.spacing(np.abs(operand)))))


class Constants:
    """Evaluates values on demand, each node at most once.

    `lengths_of` gives a value's shape, with anything but an int for an unknown length. With `tables`, it also
    evaluates large tensors, and then relies on `lengths_of` to tell beforehand what they cost.
    """

    def __init__(self, lengths_of: Callable[[ir.Value], Sequence[object] | None], tables: bool) -> None:
        self._lengths_of, self._tables = lengths_of, tables
        self._operators = evaluation.TABLE_ARITHMETIC if tables else evaluation.SIZE_ARITHMETIC
        self._arrays: dict[ir.Value, np.ndarray | None] = {}
        self._bytes = 0

    def forget(self, value: ir.Value) -> None:
        self._arrays.pop(value, None)

    def evaluate(self, wanted: ir.Value) -> np.ndarray | None:
        """Returns the value's data, or None if it is not constant or would cost too much."""
        if wanted in self._arrays:
            return self._arrays[wanted]
        pending = [wanted]  # a stack, because chains can be deeper than Python's recursion limit
        opened: set[ir.Value] = set()
        while pending:
            value = pending.pop()
            if value in self._arrays:
                continue
            node = value.producer()
            if node is not None and (node.domain, node.op_type) == ("", "Shape"):
                self._arrays[value] = self._shape(node)
            elif node is None or not self._is_affordable(node):
                self._arrays[value] = stored_array(value, math.inf if self._tables else MAX_CONSTANT_ELEMENTS)
            elif value in opened:
                self._arrays.update(zip(node.outputs, self._run(node), strict=True))
            else:
                opened.add(value)
                pending += [value, *filter(None, node.inputs)]
        return self._arrays[wanted]

    def _static(self, value: ir.Value | None, axes: slice = slice(None)) -> Sequence[int] | None:
        lengths = None if value is None else self._lengths_of(value)
        if lengths is None or not all(isinstance(length, int) and length >= 0 for length in lengths[axes]):
            return None
        return lengths[axes]  # type: ignore[return-value]

    def _shape(self, node: ir.Node) -> np.ndarray | None:
        if any(each.is_ref() for each in node.attributes.values()):
            return None
        lengths = self._static(node.inputs[0], slice(node.attributes.get_int("start"), node.attributes.get_int("end")))
        return None if lengths is None else np.array(lengths, np.int64)

    def _is_affordable(self, node: ir.Node) -> bool:
        if node.domain or node.op_type not in self._operators:
            return False
        if not self._tables:
            return True
        if self._bytes > _MOST_BYTES_IN_ALL or node.outputs[0].dtype in _NARROW_FLOATS:
            return False
        shapes = map(self._static, node.outputs)
        return all(shape is not None and math.prod(shape) <= _MOST_TABLE_ELEMENTS for shape in shapes)

    def _run(self, node: ir.Node) -> list[np.ndarray | None]:
        unknown: list[np.ndarray | None] = [None] * len(node.outputs)
        given = [self._arrays.get(each) for each in node.inputs if each is not None]
        if any(array is None for array in given) or any(each.is_ref() for each in node.attributes.data.values()):
            return unknown
        if node.op_type == "Range" and any(np.any(np.mod(each, 1)) for each in given if each is not None):
            return unknown  # ONNX Runtime adds the step again and again, which rounds otherwise
        if self._tables and _rounds_beside_a_step(node, given[0]):
            return unknown
        try:
            with np.errstate(all="raise", under="ignore"):
                results = evaluation.evaluate(node, [self._arrays[x] if x else None for x in node.inputs])
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            return unknown  # the runtime will report it, if the node ever runs
        if len(results) != len(unknown):
            return unknown
        self._bytes += sum(each.nbytes for each in results)
        return [each if self._tables or each.size <= MAX_CONSTANT_ELEMENTS else None for each in results]
