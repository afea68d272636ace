"""Reads a model in any form that a session takes, and hands one to ONNX Runtime."""

from __future__ import annotations

import contextlib
import copy
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx_ir as ir

from ortops._graph import files as model_files
from ortops._graph import protos

Source = str | os.PathLike[str] | bytes | onnx.ModelProto


def path_of(source: Source) -> str | None:
    return None if isinstance(source, bytes | onnx.ModelProto) else os.fspath(source)


def read(source: Source) -> ir.Model:
    if isinstance(source, onnx.ModelProto):
        return protos.from_proto(copy.deepcopy(source))
    if isinstance(source, bytes):
        return protos.from_proto(model_files.parse(source, "the byte string"))
    return model_files.load_model(Path(source))


@contextlib.contextmanager
def written(model: ir.Model) -> Iterator[str | bytes]:
    """Yields bytes, or the path of a temporary copy if the model needs a file of weights.

    ONNX Runtime follows no link out of a model's folder. It can be told another folder, but only by an entry that would
    stay in the caller's options, and give their next model the weights of this one.
    """
    if not model_files.needs_weight_file(model):
        yield protos.to_proto(model).SerializeToString()
        return
    with tempfile.TemporaryDirectory(prefix="ortops-", ignore_cleanup_errors=True) as folder:
        # A model that the options save, and files that they hold in memory, go by the weights' original names.
        model_files.mirror_weights(model, Path(folder))
        onnx.save(protos.to_proto(model), path := os.path.join(folder, f"{Path(folder).name}.onnx"))
        yield path


def unchanged(source: Source) -> contextlib.AbstractContextManager[str | bytes]:
    if isinstance(source, onnx.ModelProto):
        return written(read(source)) if _is_too_large(source) else contextlib.nullcontext(source.SerializeToString())
    return contextlib.nullcontext(source if isinstance(source, bytes) else os.fspath(source))


def _is_too_large(model: onnx.ModelProto) -> bool:
    return sum(len(tensor.raw_data) for tensor in model.graph.initializer) > model_files.LARGEST_PROTOBUF_BYTES
