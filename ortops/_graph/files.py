"""Reads models and their weights, and says what a file is when it is not what was asked for."""

from __future__ import annotations

from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from ortops._graph import protos
from ortops._graph.nodes import nodes_of, root_graphs, values_of

_WEIGHT_FILES = "ortops.weight_files"
_AS_DECLARED = "ortops.as_declared"
LFS_POINTER = b"version https://git-lfs."
LFS_REMEDY = "is a Git LFS pointer, not the file itself: run `git lfs pull`"
_ORT_IDENTIFIER = b"ORTM"
# Smaller tensors stay in the model, where shape inference can read them.
_SMALLEST_EXTERNAL_BYTES = 1024
LARGEST_PROTOBUF_BYTES = 2**31 - 1


def load_model(path: Path) -> ir.Model:
    """Reads a model. External initializers are checked, and stay on disk."""
    proto = parse(path.read_bytes(), path)
    weights = Weights(path)
    for sparse in proto.graph.sparse_initializer:
        for part in filter(onnx.external_data_helper.uses_external_data, (sparse.values, sparse.indices)):
            part.CopyFrom(ir.to_proto(weights.in_memory(ir.serde.deserialize_tensor(part))))
    model = protos.from_proto(proto)
    for value in values_of(*root_graphs(model)):
        if isinstance(value.const_value, ir.ExternalTensor):
            value.const_value = weights.on_disk(value.const_value)
    for node in nodes_of(*root_graphs(model)):
        for attribute in list(node.attributes.values()):
            if isinstance(attribute.value, ir.ExternalTensor):
                node.attributes.add(ir.AttrTensor(attribute.name, weights.in_memory(attribute.value)))
    model.meta[_WEIGHT_FILES] = weights.files
    return model


def weight_files(model: ir.Model) -> set[Path]:
    """The files that a model from `load_model` read its weights from, with links resolved."""
    return set(model.meta.get(_WEIGHT_FILES, {}).values())


def keep_locations(model: ir.Model) -> None:
    """Makes a model from `load_model` refer to its weights as it did, when it is saved."""
    for value in values_of(model.graph):
        if (tensor := value.const_value) is not None:
            value.const_value = tensor.meta.get(_AS_DECLARED, tensor)
            value.const_value.name = tensor.name


def needs_weight_file(model: ir.Model) -> bool:
    """Tells whether the model came with a file of weights, or does not fit into one file."""
    tensors = [value.const_value for value in values_of(model.graph) if value.const_value is not None]
    return bool(weight_files(model)) or sum(tensor.nbytes for tensor in tensors) > LARGEST_PROTOBUF_BYTES


def copy_weights(model: ir.Model, path: Path) -> None:
    """Gives the model a file of weights of its own, if it needs one."""
    if needs_weight_file(model):
        ir.external_data.unload_from_model(model, path.parent, path.name, size_threshold_bytes=_SMALLEST_EXTERNAL_BYTES)


def parse(content: bytes, path: object) -> onnx.ModelProto:
    """`path` names the content in errors."""
    if content.startswith(LFS_POINTER):
        raise ValueError(f"{path} {LFS_REMEDY}")
    if content[4:8] == _ORT_IDENTIFIER:
        raise ValueError(f"{path} is in ORT format, which ortops does not read: use the ONNX model it was made from")
    try:
        proto = onnx.load_model_from_string(content)
    except DecodeError:
        raise ValueError(f"{path} is not an ONNX model, or is truncated") from None
    if not proto.ir_version or not proto.graph.output or not proto.opset_import:
        raise ValueError(f"{path} is not an ONNX model, or is truncated: it has no outputs or no opset")
    return proto


class Weights:
    """Finds a model's weights by ONNX Runtime's rule: once links are resolved, they lie in or below the model's
    folder, or that of the file which the model is a link to."""

    def __init__(self, model: Path) -> None:
        self._model = model
        self._folder = model.parent.resolve()
        self.files: dict[str, Path] = {}

    def _refusal(self, location: str, reason: str) -> ValueError:
        return ValueError(f"{self._model} keeps its weights in {self._model.parent / location}, which {reason}")

    def find(self, location: str) -> Path:
        if Path(location).anchor:
            raise self._refusal(location, "is an absolute path, and ONNX forbids those")
        if not (self._folder / location).is_file():
            raise self._refusal(location, "is missing")
        file = (self._folder / location).resolve()
        if not any(map(file.is_relative_to, (self._folder, self._model.resolve().parent))):
            raise self._refusal(
                location,
                "leads out of the model's folder, and ONNX Runtime refuses that from 1.24 on: "
                "copy the model and its weights into one folder with `cp -L`",
            )
        with file.open("rb") as opened:
            if opened.read(len(LFS_POINTER)) == LFS_POINTER:
                raise self._refusal(location, LFS_REMEDY)
        return file

    def on_disk(self, tensor: ir.ExternalTensor) -> ir.TensorProtocol:
        location = str(tensor.location)
        if location not in self.files:
            self.files[location] = self.find(location)
        file = self.files[location]
        status = file.stat()
        if status.st_size < (tensor.offset or 0) + tensor.nbytes:
            raise self._refusal(location, "is truncated")
        if status.st_nlink == 1 and file == self._folder / location:
            tensor.base_dir = self._folder
            return tensor
        # Under a base folder, onnx-ir refuses links that ONNX Runtime follows. Without one it leaves the rule to us.
        direct = ir.ExternalTensor(file, tensor.offset, tensor.length, tensor.dtype, shape=tensor.shape, name="")
        linked = ir.LazyTensor(
            lambda: direct,
            tensor.dtype,
            tensor.shape,
            name=tensor.name,
            doc_string=tensor.doc_string,
            metadata_props=tensor.metadata_props,
        )
        linked.meta[_AS_DECLARED] = tensor
        return linked

    def in_memory(self, tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        assert isinstance(tensor, ir.ExternalTensor)
        return ir.Tensor(self.on_disk(tensor).numpy().copy(), tensor.dtype, name=tensor.name)
