"""Reads a serialized model without its weights, and writes one with them, by moving their bytes.

Protocol buffers can parse only all of a message, so this walks the fields on the way to a weight itself.
"""

from __future__ import annotations

import io
import itertools
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np
import onnx
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, helper

from ortops._graph.files import parse

INLINE = "<inline>"  # As a tensor's location, it says that the offset and the length are those of the whole tensor.
_INSIDE: dict[type, dict[int, type]] = {
    ModelProto: {ModelProto.GRAPH_FIELD_NUMBER: GraphProto},
    GraphProto: {GraphProto.NODE_FIELD_NUMBER: NodeProto, GraphProto.INITIALIZER_FIELD_NUMBER: TensorProto},
    NodeProto: {NodeProto.ATTRIBUTE_FIELD_NUMBER: AttributeProto},
    AttributeProto: {AttributeProto.T_FIELD_NUMBER: TensorProto, AttributeProto.G_FIELD_NUMBER: GraphProto},
}
_DATA = {x.number for x in TensorProto.DESCRIPTOR.fields if x.name.endswith("_data") and x.name != "external_data"}
_VARINT, _DELIMITED, _BYTES_AFTER_HEADER = 0, 2, {0: 0, 1: 8, 5: 4}
_PLAIN_TYPES = (np.float32, np.float64, np.int32, np.int64)
_LONGEST_HEADER = 20
_MOST_FIELDS = 64  # An attribute or a tensor with more is a long list, which is quicker to parse than to walk.
_SMALLEST_WEIGHT_BYTES = 4096
_CHUNK_BYTES = 1 << 20

_Pieces = list[bytes | range]  # A range stands for those bytes of the original.


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for end, byte in enumerate(data[at:], at + 1):
        value |= (byte & 127) << 7 * (end - at - 1)
        if byte < 128:
            return value, end
    raise ValueError("it is not an ONNX model, or is truncated")


def _header(number: int, length: int) -> bytes:
    digits = [number << 3 | _DELIMITED]
    while length > 127:
        digits.append(length & 127 | 128)
        length >>= 7
    return bytes([*digits, length])


def _read(stream: IO[bytes], span: range) -> bytes:
    stream.seek(span.start)
    return stream.read(len(span))


def _fields(stream: IO[bytes], span: range) -> Iterator[tuple[int, int, int, int]]:
    """The number of each, where it starts, where its content does, and where it ends."""
    start, stop = span.start, span.stop
    while start < stop:
        stream.seek(start)
        head = stream.read(_LONGEST_HEADER)
        if len(head) > 2 and head[0] & 133 == 0 and head[1] & head[2] < 128:  # short, as nearly all are
            tag, (length, size) = head[0], (head[1], 2) if head[1] < 128 else (head[1] - 128 + head[2] * 128, 3)
        else:
            tag, size = _varint(head, 0)
            length, size = _varint(head, size) if tag & 7 in (_VARINT, _DELIMITED) else (0, size)
        if tag & 7 != _DELIMITED:
            length = _BYTES_AFTER_HEADER.get(tag & 7, stop)
        if tag < 8 or (end := start + size + length) > stop:
            raise ValueError("it is not an ONNX model, or is truncated")
        yield tag >> 3, start, start + size, end
        start = end


def _edited(
    stream: IO[bytes], span: range, message: type, wanted: Callable[[int, int], bool], edit: Callable[[range], _Pieces]
) -> _Pieces:
    """A message, with `edit` applied to the tensors in those of its parts that are `wanted`."""
    if message is TensorProto:
        return edit(span)
    pieces: _Pieces = []
    inside, done = _INSIDE[message], span.start
    fields = itertools.islice(_fields(stream, span), _MOST_FIELDS if message is AttributeProto else None)
    for number, start, content, end in fields:
        if number in inside and wanted(content, end):
            inner = _edited(stream, range(content, end), inside[number], wanted, edit)
            pieces += [_read(stream, range(done, start)) + _header(number, sum(map(len, inner))), *inner]
            done = end
    return [*pieces, _read(stream, range(done, span.stop))]


class Outline:
    """In `model`, each weight is external and lies at `INLINE`. Its data is still in the stream."""

    def __init__(self, stream: IO[bytes], name: object) -> None:
        """`name` is for errors."""
        self._stream, self.weight_bytes = stream, 0
        whole = range(stream.seek(0, io.SEEK_END))
        try:
            pieces = _edited(stream, whole, ModelProto, lambda a, b: b - a >= _SMALLEST_WEIGHT_BYTES, self._marked)
        except ValueError:
            parse(_read(stream, whole[:64]), name)  # which may know what it is instead
            raise
        self.model = parse(b"".join(pieces), name)  # type: ignore[arg-type]

    def _marked(self, span: range) -> _Pieces:
        fields = list(itertools.islice(_fields(self._stream, span), _MOST_FIELDS))
        kept, done = [], span.start
        for number, start, _, end in fields:
            if number in _DATA:
                kept.append(_read(self._stream, range(done, start)))
                done = end
        if len(fields) == _MOST_FIELDS:
            return [_read(self._stream, span)]
        tensor = TensorProto.FromString(b"".join([*kept, _read(self._stream, range(done, span.stop))]))
        if tensor.data_location == TensorProto.EXTERNAL:
            return [_read(self._stream, span)]
        tensor.data_location = TensorProto.EXTERNAL
        tensor.ClearField("external_data")
        for key, value in (("location", INLINE), ("offset", span.start), ("length", len(span))):
            tensor.external_data.add(key=key, value=str(value))
        self.weight_bytes += len(span)
        return [tensor.SerializeToString()]

    def filled(self, tensor: TensorProto) -> TensorProto:
        span = span_of(tensor)
        return TensorProto.FromString(_read(self._stream, span)) if span else tensor

    def elements(self, tensor: TensorProto) -> np.ndarray | None:
        """Those of a weight that is stored as NumPy would. Parsing it would copy them twice more."""
        dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type).newbyteorder("<")
        for number, _, content, end in _fields(self._stream, span_of(tensor) or range(0)):
            if number == TensorProto.RAW_DATA_FIELD_NUMBER and dtype.type in _PLAIN_TYPES:
                return np.frombuffer(_read(self._stream, range(content, end)), dtype).reshape(tensor.dims)
        return None

    def pieces(self, model: onnx.ModelProto) -> Iterator[bytes]:
        """Serializes a model that was made from the outline, with its weights."""
        content, mark = model.SerializeToString(), INLINE.encode()

        def unmarked(span: range) -> _Pieces:
            tensor = TensorProto.FromString(marked := content[span.start : span.stop])
            original = span_of(tensor)
            return [original, TensorProto(name=tensor.name).SerializeToString()] if original else [marked]

        whole = range(len(content))
        for piece in _edited(io.BytesIO(content), whole, ModelProto, lambda *x: content.find(mark, *x) > 0, unmarked):
            if isinstance(piece, bytes):
                yield piece
            else:
                yield from (
                    _read(self._stream, piece[i : i + _CHUNK_BYTES]) for i in range(0, len(piece), _CHUNK_BYTES)
                )


def span_of(tensor: TensorProto) -> range | None:
    """Where a weight that the outline has left out lies."""
    place = {each.key: each.value for each in tensor.external_data}
    if place.get("location") != INLINE:
        return None
    return range(int(place["offset"]), int(place["offset"]) + int(place["length"]))
