"""Converts between the tensors of the Open Inference Protocol and the values of an ONNX Runtime session."""

from __future__ import annotations

import contextlib
import json
import math
import re
from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from mlserver.codecs.numpy import to_datatype, to_dtype
from mlserver.types import MetadataTensor, Parameters, RequestInput, ResponseOutput

_JSON = "pd_json"  # MLServer's content type for a JSON text in each element


@dataclass(frozen=True)
class Declaration:
    """What a model says of an input or an output."""

    type: str  # as ONNX spells it: `tensor(float)`, `seq(map(int64,tensor(float)))`
    shape: list[int] | None  # None for any rank, and -1 for any length

    @property
    def is_tensor(self) -> bool:
        return self.type.startswith("tensor")

    @property
    def dtype(self) -> np.dtype:
        """Of the innermost elements."""
        element = re.findall(r"\w+", self.type)[-1]
        return onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(element.upper()))


class _Infinity(str):
    """JSON has no such number, and MLServer would write null, its NaN. This is text in JSON, and a number in gRPC."""

    def __float__(self) -> float:
        return float(str(self))


def declarations(session: Any, path: str) -> dict[str, Declaration]:
    arguments = [*session.get_outputs(), *session.get_inputs(), *session.get_overridable_initializers()]
    # A session gives the same empty shape for a scalar and for an unknown rank.
    scalars = _scalars_of(path) if any(each.type.startswith("tensor") and not each.shape for each in arguments) else ()
    return {
        each.name: Declaration(
            each.type.removeprefix("optional("),
            [dim if isinstance(dim, int) else -1 for dim in each.shape] if each.shape or each.name in scalars else None,
        )
        for each in arguments
    }


def _scalars_of(path: str) -> set[str]:
    with contextlib.suppress(DecodeError):  # of a model in ORT format
        graph = onnx.load(path, format="protobuf", load_external_data=False).graph
        types = {value.name: value.type.tensor_type for value in (*graph.input, *graph.output)}
        return {name for name, type_ in types.items() if type_.HasField("shape") and not type_.shape.dim}
    return set()


def describe(name: str, declared: Declaration) -> MetadataTensor | None:
    """Returns None for a type that the protocol lacks, such as bfloat16."""
    if not declared.is_tensor:
        return MetadataTensor(name=name, datatype="BYTES", shape=[-1], parameters=Parameters(content_type=_JSON))
    try:
        datatype = to_datatype(declared.dtype)
    except KeyError:
        return None
    return MetadataTensor(name=name, datatype=datatype, shape=[-1] if declared.shape is None else declared.shape)


def decode(tensor: RequestInput, declared: Declaration, *, base64: bool) -> Any:
    array = _strings(tensor, base64) if tensor.datatype == "BYTES" else _exactly(tensor.data.root, to_dtype(tensor))
    array = array.reshape(tensor.shape)
    if not declared.is_tensor:
        return _from_json(array, declared)
    # MLServer's codecs add an axis to a vector or a scalar.
    if declared.shape is not None and array.ndim <= 2 and set(array.shape[len(declared.shape) :]) == {1}:
        array = array.reshape(array.shape[: len(declared.shape)])
    return array.astype(np.float16) if tensor.datatype == "FP32" and declared.dtype == np.float16 else array


def _exactly(data: Any, dtype: np.dtype) -> np.ndarray:
    if dtype == np.float16 and np.array(data).dtype.kind == "S":  # NumPy would take these for digits
        raise TypeError("bytes are not float16, which gRPC carries only in raw_input_contents")
    array = np.array(data, dtype)
    if dtype.kind != "f" and not np.array_equal(array, data):  # NumPy makes 1 of 1.5, and True of "false"
        raise ValueError(f"it holds a value that is not {dtype}")
    if array.dtype == object and not all(isinstance(each, str) for each in array.flat):
        raise TypeError("it holds a value that is not a string")
    return array


def _strings(tensor: RequestInput, base64: bool) -> np.ndarray:
    """Returns str objects. ONNX Runtime reads fixed-width bytes past their end, and cuts fixed-width text at a NUL."""
    elements = [each.encode() if isinstance(each, str) else each for each in np.array(tensor.data.root, object).flat]
    if not all(isinstance(each, bytes) for each in elements):
        raise TypeError("it holds a value that is not a string")
    count = math.prod(tensor.shape)
    if len(elements) == 1 < count and tensor.parameters and tensor.parameters.content_type == "np":
        elements = np.frombuffer(elements[0], f"S{len(elements[0]) // count}").tolist()  # as NumpyCodec packs bytes
    return np.array([(b64decode(each, validate=True) if base64 else each).decode() for each in elements], object)


def _from_json(texts: np.ndarray, declared: Declaration) -> Any:
    if texts.dtype != object:
        raise TypeError(f"the model takes a {declared.type}, which is sent as BYTES with a JSON text in each element")
    items = [json.loads(text) for text in texts.flat]
    if "map" not in declared.type:
        return [_exactly(item, declared.dtype) for item in items]
    key = int if "map(int64" in declared.type else str
    maps = [{key(name): _exactly(value, declared.dtype).item() for name, value in dict(item).items()} for item in items]
    if declared.type.startswith("seq"):
        return maps
    (only,) = maps
    return only


def encode(name: str, value: Any, *, base64: bool, float16: bool) -> ResponseOutput:
    """Without `float16`, such values are sent as float32."""
    if not isinstance(value, np.ndarray):
        items = value if isinstance(value, list) else [value]
        texts = [json.dumps(item, default=np.ndarray.tolist).encode() for item in items]
        datatype, shape, data, content_type = "BYTES", [len(items)], texts, _JSON
    elif value.dtype == object:
        data = [b64encode(text.encode()) if base64 else text.encode() for text in value.flat]
        datatype, shape, content_type = "BYTES", list(value.shape), "base64" if base64 else "str"
    else:
        # Not by NumpyCodec, which adds an axis to a vector, and writes None for NaN, on which gRPC fails.
        datatype = "FP32" if value.dtype == np.float16 and not float16 else to_datatype(value.dtype)
        shape, data, content_type = list(value.shape), _listed(value), "np"
    parameters = Parameters(content_type=content_type)
    return ResponseOutput(name=name, datatype=datatype, shape=shape, data=data, parameters=parameters)


def _listed(array: np.ndarray) -> list[Any]:
    if not np.isinf(array).any():
        return array.ravel().tolist()
    infinities = {math.inf: _Infinity("Infinity"), -math.inf: _Infinity("-Infinity")}
    return [infinities.get(number, number) for number in array.ravel().tolist()]
