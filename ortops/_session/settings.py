"""Shows the rewriter a model as ONNX Runtime will see it under the caller's options."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper

from ortops._inference.constants import MAX_CONSTANT_ELEMENTS, READER
from ortops._session.options import Probe, declaration, model_of


class Constants:
    """Asks ONNX Runtime for those of these constants that the rewriter reads, since the options may replace them.

    The small ones come all at once. One that cannot be had counts as unknown.
    """

    def __init__(
        self,
        tensors: Mapping[ir.Value, ir.TensorProtocol],
        probe: Probe,
        stored: Callable[[ir.Value], onnx.TensorProto],
        external: Sequence[onnx.TensorProto],
    ) -> None:
        self._probe, self._stored, self._external = probe, stored, external
        self._arrays: dict[ir.Value, np.ndarray | None] = {}
        self.reshaped: str | None = None  # one that the options give another shape or type, which the model denies
        self._small = [value for value, tensor in tensors.items() if tensor.size <= MAX_CONSTANT_ELEMENTS]
        for value in tensors:
            value.meta[READER] = functools.partial(self._read, value)
        for value in self._small:
            self._read(value)

    def _read(self, value: ir.Value) -> np.ndarray | None:
        if value not in self._arrays:
            # Bodies may each have a constant of one name.
            wanted = {each.name: each for each in (*self._small, value) if each not in self._arrays}
            self._fetch(list(wanted.values()))
        return self._arrays[value]

    def _fetch(self, values: Sequence[ir.Value]) -> None:
        self._arrays.update(dict.fromkeys(values))
        tensors = {value: self._stored(value) for value in values}
        tensors = {value: tensor for value, tensor in tensors.items() if tensor.data_type in _NUMPY_TYPES}
        outputs = list(map(declaration, tensors.values()))
        graph = helper.make_graph([], "constants", [], outputs, list(tensors.values()))
        if tensors and (session := self._probe.load(model_of(graph), self._external)):
            arrays = session.run([each.name for each in outputs], {})
            for (value, tensor), array in zip(tensors.items(), arrays, strict=True):
                if (array.shape, array.dtype) == (tuple(tensor.dims), _NUMPY_TYPES[tensor.data_type]):
                    self._arrays[value] = array
                else:
                    self.reshaped = value.name


_NUMPY_TYPES: dict[int, np.dtype] = {
    helper.np_dtype_to_tensor_dtype(each): each for each in map(np.dtype, "?bBhHiIqQefd")
}


def fix_free_dimensions(graph: ir.Graph, probe: Callable[[], Probe], external: Sequence[onnx.TensorProto]) -> bool:
    """Gives the inputs the lengths that the options set for them. Tells whether there are any."""
    dynamic = [x for x in graph.inputs if isinstance(x.type, ir.TensorType) and x.shape and x.shape.is_dynamic()]
    declared = [ir.serde.serialize_value(value) for value in dynamic]
    session = dynamic and probe().load(model_of(helper.make_graph([], "inputs", declared, declared)), external)
    is_fixed = False
    for value, argument in zip(dynamic, session.get_inputs() if session else (), strict=False):
        assert value.shape is not None
        value.shape = value.shape.copy()
        for axis, (dim, length) in enumerate(zip(value.shape.dims, argument.shape, strict=True)):
            if isinstance(length, int) and not isinstance(dim, int):
                value.shape[axis], is_fixed = length, True
    return is_fixed
