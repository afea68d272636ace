"""Reads a serialized model without its weights, and writes one with them, by moving their bytes.

Protocol buffers can parse only all of a message, so this walks the few outer fields itself.
"""

from __future__ import annotations

import dataclasses
import io
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import onnx

from ortops._graph.files import parse

_GRAPH, _INITIALIZER = onnx.ModelProto.GRAPH_FIELD_NUMBER, onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_DATA = {x.number for x in onnx.TensorProto.DESCRIPTOR.fields if x.name.endswith("_data") and x.name != "external_data"}
_VARINT, _DELIMITED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}
_SMALLEST_WEIGHT_BYTES = 4096
_CHUNK_BYTES = 1 << 20


class _Field(NamedTuple):
    number: int
    start: int
    content: int
    end: int


def _varint(stream: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := stream.read(1)):
            break
        value |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return value
    raise ValueError("it is not an ONNX model, or is truncated")


def _header(number: int, length: int) -> bytes:
    digits = [length >> shift & 127 for shift in range(0, max(length.bit_length(), 1), 7)]
    return bytes([number << 3 | _DELIMITED, *(digit | 128 for digit in digits[:-1]), digits[-1]])


def _fields(stream: IO[bytes], start: int, end: int) -> Iterator[_Field]:
    while stream.seek(start) < end:
        number, wire_type = divmod(_varint(stream), 8)
        length = _varint(stream) if wire_type in (_VARINT, _DELIMITED) else _FIXED_BYTES.get(wire_type, end)
        content = stream.tell()
        field = _Field(number, start, content, content + (length if wire_type != _VARINT else 0))
        if not number or field.end > end:
            raise ValueError("it is not an ONNX model, or is truncated")
        yield field
        start = field.end


@dataclasses.dataclass
class Outline:
    """In `model`, the `weights` are marked as external. Their data is still in the stream."""

    stream: IO[bytes]
    name: object  # for errors

    def __post_init__(self) -> None:
        size = self.stream.seek(0, io.SEEK_END)
        try:
            graphs = (each for each in _fields(self.stream, 0, size) if each.number == _GRAPH)
            graph = next(graphs, _Field(_GRAPH, 0, 0, 0))
            fields = [each for each in _fields(self.stream, graph.content, graph.end) if each.number == _INITIALIZER]
        except ValueError:
            parse(self._read(0, min(size, 64)), self.name)  # which may know what it is instead
            raise
        large = [each for each in fields if each.end - each.content >= _SMALLEST_WEIGHT_BYTES]
        edges = [graph.content, *(edge for each in large for edge in (each.start, each.end)), graph.end]
        rest = b"".join(map(self._read, edges[::2], edges[1::2]))
        parts = self._read(0, graph.start), _header(_GRAPH, len(rest)), rest, self._read(graph.end, size)
        self.model = parse(b"".join(parts), self.name)
        self.weights: dict[str, _Field] = {}
        for field in large:
            parts_kept = [each for each in _fields(self.stream, field.content, field.end) if each.number not in _DATA]
            tensor = self.model.graph.initializer.add()
            tensor.MergeFromString(b"".join(self._read(each.start, each.end) for each in parts_kept))
            if tensor.data_location != onnx.TensorProto.EXTERNAL:
                tensor.data_location = onnx.TensorProto.EXTERNAL
                tensor.external_data.add(key="location", value="inline")
                self.weights[tensor.name] = field

    def _read(self, start: int, end: int) -> bytes:
        self.stream.seek(start)
        return self.stream.read(end - start)

    def weight(self, name: str) -> onnx.TensorProto:
        return onnx.TensorProto.FromString(self._read(self.weights[name].content, self.weights[name].end))

    def size_of(self, names: Iterable[str]) -> int:
        return sum(self.weights[name].end - self.weights[name].start for name in names)

    def pieces(self, model: onnx.ModelProto) -> Iterator[bytes]:
        """Takes the marks out of a model that was made from the outline, and adds the weights in a second graph."""
        tensors = model.graph.initializer
        names = [tensors.pop(i).name for i in reversed(range(len(tensors))) if tensors[i].name in self.weights][::-1]
        yield model.SerializeToString() + _header(_GRAPH, self.size_of(names))
        for field in map(self.weights.__getitem__, names):
            for start in range(field.start, field.end, _CHUNK_BYTES):
                yield self._read(start, min(start + _CHUNK_BYTES, field.end))
