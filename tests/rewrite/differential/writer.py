"""Writes a random model node by node, knowing the shape that each tensor has in the one run that is planned."""

import contextlib
import dataclasses
import random

import numpy as np
import onnx
from onnx import helper

F16, F32, F64, I32, I64 = map(np.dtype, ("f2", "f4", "f8", "i4", "i8"))


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@dataclasses.dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple
    dtype: np.dtype


class Writer:
    def __init__(self, seed):
        self.choices, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.opset = self.pick(16, 18, 20, 20, 20, 21)
        self.dynamic = self.pick(0, 0.3, 1, 1)  # the share of the axes that are declared dynamic
        self.careless = self.pick(0, 0, 0.15)  # the share of the tensors that get a careless declaration
        self.nodes, self.declarations, self.constants, self.functions = [], [], [], []
        self.inputs, self.feeds = [], {}
        self.in_function = False
        self._count, self._stored = 0, {}

    def pick(self, *options):
        return self.choices.choice(options)

    def chance(self, probability):
        return self.choices.random() < probability

    def noise(self, shape, spread=1.0):
        return self.numbers.uniform(-spread, spread, shape)

    def fresh(self, shape, dtype):
        self._count += 1
        return Tensor(f"val_{self._count}", tuple(map(int, shape)), np.dtype(dtype))  # as onnx-ir names new values

    def constant(self, data, dtype=I64):
        if isinstance(data, Tensor):
            return data
        array = np.asarray(data, dtype)
        key = (array.dtype, array.shape, array.tobytes())
        if key in self._stored and not self.in_function:
            return self._stored[key]
        tensor = self.fresh(array.shape, dtype)
        if self.in_function or self.chance(0.1):
            self.nodes.append(
                helper.make_node("Constant", [], [tensor.name], value=onnx.numpy_helper.from_array(array))
            )
        else:
            self.constants.append(onnx.numpy_helper.from_array(array, tensor.name))
            self._stored[key] = tensor
        return tensor

    def input(self, data, dtype, roles=""):
        """`roles` has a letter for each axis that may be dynamic. Axes of one role often share a name, even unequal."""
        array = np.asarray(data, dtype)
        tensor, dims = self.fresh(array.shape, dtype), list(array.shape)
        for axis, role in enumerate(roles):
            if role != "." and self.chance(self.dynamic):
                dims[axis] = self.pick(role, role, role, f"{role}{dims[axis]}", f"{tensor.name}_{axis}", None)
        self.inputs.append(helper.make_tensor_value_info(tensor.name, onnx_type(dtype), dims))
        self.feeds[tensor.name] = array
        return tensor

    def given(self, data, dtype, roles="", as_input=0.5):
        return self.input(data, dtype, roles) if self.chance(as_input) else self.constant(data, dtype)

    def op(self, op_type, *operands, shape=None, dtype=None, **attributes):
        """Operands that are not tensors become int64 constants. The shape is the first operand's unless given."""
        operands = [None if each is None else self.constant(each) for each in operands]
        result = self.fresh(operands[0].shape if shape is None else shape, dtype or operands[0].dtype)
        names = ["" if each is None else each.name for each in operands]
        self.nodes.append(helper.make_node(op_type, names, [result.name], **attributes))
        if len(result.shape) > 3 and not self.in_function and self.chance(self.careless):
            self.declarations.append(self.careless_declaration(result))
        return result

    def careless_declaration(self, tensor):
        """As tools leave behind: the lengths of another run, or the names of the input's axes."""
        dims, style = list(tensor.shape), self.pick("right", "stale", "stale", "names")
        if style != "right":
            dims[0] = self.pick(dims[0], "n", "n")
            axis = self.choices.randrange(2, len(dims) - 1)
            dims[axis:] = (
                [x + self.pick(0, 1, 2) for x in dims[axis:]] if style == "stale" else "dhw"[axis - len(dims) :]
            )
        return helper.make_tensor_value_info(tensor.name, onnx_type(tensor.dtype), dims)

    def declaration(self, tensor):
        """For an input or output of a body, or an output of the model."""
        if len(tensor.shape) > 3 and self.chance(3 * self.careless):
            return self.careless_declaration(tensor)
        return helper.make_tensor_value_info(tensor.name, onnx_type(tensor.dtype), [None] * len(tensor.shape))

    @contextlib.contextmanager
    def body(self, name, inputs=()):
        """Yields a graph that takes the nodes written meanwhile. The caller adds its outputs."""
        outer, graph = (self.nodes, self.declarations), onnx.GraphProto(name=name, input=map(self.declaration, inputs))
        self.nodes, self.declarations = [], []
        yield graph
        graph.node.extend(self.nodes)
        graph.value_info.extend(x for x in self.declarations if x.name not in {each.name for each in graph.output})
        self.nodes, self.declarations = outer

    def model(self, outputs):
        declared = [each for each in self.declarations if each.name not in {tensor.name for tensor in outputs}]
        graph = helper.make_graph(
            self.nodes, "drawn", self.inputs, map(self.declaration, outputs), self.constants, value_info=declared
        )
        return helper.make_model(graph, opset_imports=self.imports(), ir_version=10, functions=self.functions)

    def imports(self):
        return [helper.make_opsetid("", self.opset), helper.make_opsetid("local", 1)]

    def arithmetic(self, op_type, left, right):
        """A number takes the other operand's type."""
        dtype = (left if isinstance(left, Tensor) else right).dtype
        left, right = self.constant(left, dtype), self.constant(right, dtype)
        if op_type in ("Add", "Mul") and self.chance(0.5):
            left, right = right, left
        return self.op(op_type, left, right, shape=np.broadcast_shapes(left.shape, right.shape))

    def cast(self, x, dtype):
        return x if x.dtype == dtype and self.chance(0.9) else self.op("Cast", x, dtype=dtype, to=onnx_type(dtype))

    def transpose(self, x, order):
        return self.op("Transpose", x, shape=[x.shape[axis] for axis in order], perm=list(map(int, order)))

    def concat(self, parts, axis):
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        return self.op("Concat", *parts, shape=shape, axis=axis)

    def part(self, x, axis, start, end, step=1):
        shape = list(x.shape)
        shape[axis] = len(range(shape[axis])[start:end:step])
        return self.op("Slice", x, [start], [end], [axis], [step], shape=shape)

    def unsqueeze(self, x, *axes):
        return self.op("Unsqueeze", x, axes, shape=np.expand_dims(np.empty(x.shape, bool), axes).shape)

    def lengths(self, x, start, end):
        """Some of a tensor's lengths, read from it or written out."""
        count = len(x.shape[start:end])
        style = self.pick("written", "slice", "gather", "attributes")
        if style == "written":
            return self.constant(x.shape[start:end])
        if style == "attributes":
            return self.op("Shape", x, shape=[count], dtype=I64, start=start, end=end)
        whole = self.op("Shape", x, shape=[len(x.shape)], dtype=I64)
        if style == "slice":
            return self.part(whole, 0, start, end)
        return self.op("Gather", whole, list(range(len(x.shape))[start:end]), shape=[count])

    def reshape(self, x, shape, target=None):
        return self.op("Reshape", x, shape if target is None else target, shape=shape)
