"""Reads models, and writes results so that a failure leaves every existing file as it was."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from ortops._cli.errors import CommandError
from ortops._numpy.bfloat16 import BFLOAT16
from ortops.rewrite._graph import protos
from ortops.rewrite._graph.nodes import nodes_of, root_graphs, values_of

# Smaller tensors stay in the model, where shape inference can read them.
_SMALLEST_EXTERNAL_BYTES = 1024
_LARGEST_PROTOBUF_BYTES = 2**31 - 1
_WEIGHT_FILES = "ortops.weight_files"
_SAVED_AS: dict[np.dtype, type] = {np.dtype(object): str, BFLOAT16: np.float32}


def load_model(path: Path) -> ir.Model:
    """Reads a model. External initializers are checked, and stay on disk."""
    try:
        proto = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise CommandError(f"{path} is not an ONNX model, or is truncated") from None
    if not proto.ir_version or not proto.graph.output or not proto.opset_import:
        raise CommandError(f"{path} is not an ONNX model, or is truncated: it has no outputs or no opset")
    model = protos.from_proto(proto)
    files = model.meta[_WEIGHT_FILES] = set()

    def locate(tensor: ir.ExternalTensor) -> None:
        tensor.base_dir = path.absolute().parent
        file = Path(tensor.path)
        if not file.is_file():
            raise CommandError(f"{path} keeps its weights in {file}, which is missing")
        if file.stat().st_size < (tensor.offset or 0) + tensor.nbytes:
            raise CommandError(f"{path} keeps its weights in {file}, which is truncated")
        if file.stat().st_nlink > 1 or not file.resolve().is_relative_to(path.absolute().parent.resolve()):
            raise CommandError(
                f"{path} keeps its weights in {file}, which is a hard link or leads out of the model's folder: "
                "copy the model and its weights into one folder with `cp -L`"
            )
        files.add(file.resolve())

    for value in values_of(*root_graphs(model)):
        if isinstance(value.const_value, ir.ExternalTensor):
            locate(value.const_value)
    for node in nodes_of(*root_graphs(model)):
        for attribute in list(node.attributes.values()):
            if isinstance(attribute.value, ir.ExternalTensor):
                locate(attribute.value)
                (loaded,) = ir.external_data.convert_tensors_from_external([attribute.value])
                node.attributes.add(ir.AttrTensor(attribute.name, loaded))
    return model


def _save_model(model: ir.Model, path: Path, weights_name: str) -> None:
    tensors = [value.const_value for value in values_of(model.graph) if value.const_value is not None]
    if model.meta[_WEIGHT_FILES] or sum(tensor.nbytes for tensor in tensors) > _LARGEST_PROTOBUF_BYTES:
        ir.external_data.unload_from_model(
            model, path.parent, weights_name, size_threshold_bytes=_SMALLEST_EXTERNAL_BYTES
        )
    onnx.save(protos.to_proto(model), path, format="protobuf")


@contextlib.contextmanager
def saved_aside(model: ir.Model, beside: Path) -> Iterator[Path]:
    """Saves a model for as long as it takes to run it."""
    with tempfile.TemporaryDirectory(dir=beside.parent) as folder:
        path = Path(folder, "model.onnx")
        _save_model(model, path, "weights")
        yield path


class Staging:
    """A hidden folder beside the output. Files are made there, and renamed into place once they are complete."""

    def __init__(self, output: Path, source: Path, model: ir.Model) -> None:
        self._shown = output
        self._output = output.resolve()
        self._kept = {source.resolve(), *model.meta[_WEIGHT_FILES]}
        self._in_place = self._output == source.resolve()
        if self._output in model.meta[_WEIGHT_FILES]:
            raise CommandError(f"{output} holds the weights of {source}")
        if self._output.exists() and not self._output.is_file():
            raise CommandError(f"{output} is not a regular file")
        if not self._output.parent.is_dir():
            raise CommandError(f"cannot write {output}: the folder {output.parent} does not exist")

    def __enter__(self) -> Staging:
        try:
            self._folder = Path(tempfile.mkdtemp(prefix=".ortops-", dir=self._output.parent))
        except OSError as error:
            raise CommandError(f"cannot write {self._shown}: {error.strerror}") from None
        self._staged = self._folder / self._output.name
        return self

    def __exit__(self, *error: object) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _weights_name(self) -> str:
        """Never a file of the input's, which must stay whole until the last rename."""
        suffixes = itertools.chain([""], (f".{number}" for number in itertools.count(1)))
        paths = (self._output.with_name(f"{self._output.name}{suffix}.data") for suffix in suffixes)
        return next(p for p in paths if p.resolve() not in self._kept and not (self._in_place and p.exists())).name

    def write_model(self, model: ir.Model) -> Path:
        _save_model(model, self._staged, self._weights_name())
        return self._staged

    def write_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        # np.savez would take an output called "file" for its own argument.
        with zipfile.ZipFile(self._staged, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array.astype(_SAVED_AS.get(array.dtype, array.dtype), copy=False))

    def publish(self) -> None:
        if self._output.exists():
            shutil.copymode(self._output, self._staged)
        weights = [path for path in self._folder.iterdir() if path != self._staged and path.stat().st_size]
        for path in (*weights, self._staged):
            os.replace(path, self._output.with_name(path.name))
        print(f"wrote {self._shown}" + "".join(f" and its weights, {path.name}" for path in weights))
