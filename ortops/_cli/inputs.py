"""Reads a model's inputs from an .npz file."""

from __future__ import annotations

import zipfile
import zlib
from pathlib import Path

import numpy as np
import onnx_ir as ir

from ortops._cli.errors import CommandError
from ortops._graph.files import LFS_POINTER, LFS_REMEDY
from ortops._numpy.bfloat16 import BFLOAT16


def is_float(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or dtype == BFLOAT16


def required(graph: ir.Graph) -> dict[str, ir.Value]:
    return {value.name or "": value for value in graph.inputs if value.const_value is None}


def element_type(value: ir.Value) -> np.dtype:
    tensor_type = value.type.elem_type if isinstance(value.type, ir.OptionalType) else value.type
    if not isinstance(tensor_type, ir.TensorType) or not tensor_type.dtype:
        raise CommandError(f"the input '{value.name}' is not a tensor, so only Python can feed it")
    dtype = tensor_type.dtype.numpy()
    if dtype.isbuiltin != 1 and dtype != BFLOAT16:
        raise CommandError(f"the input '{value.name}' is {dtype}, which ONNX Runtime does not take from NumPy")
    return dtype


def check_shape(value: ir.Value, shape: tuple[int, ...], origin: object) -> None:
    declared = value.shape
    if declared is None:
        return
    pairs = zip(declared, shape, strict=False)
    if len(declared) != len(shape) or any(isinstance(dim, int) and 0 <= dim != given for dim, given in pairs):
        raise CommandError(f"the input '{value.name}' has shape {declared}, but {origin} gives {list(shape)}")


def _load(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        if file.read(len(LFS_POINTER)) == LFS_POINTER:
            raise CommandError(f"{path} {LFS_REMEDY}")
        if not zipfile.is_zipfile(file):
            raise CommandError(f"{path} is not an .npz file, or is truncated: write it with numpy.savez")
        file.seek(0)
        try:
            with np.load(file, allow_pickle=False) as archive:
                return {name: np.asarray(archive[name]) for name in archive.files}
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise CommandError(f"{path} cannot be read: {error}") from None


def _converted(array: np.ndarray, value: ir.Value, path: Path) -> np.ndarray:
    dtype = element_type(value)
    if array.dtype == dtype or (dtype.kind == "O" and array.dtype.kind == "U"):
        return array
    if array.dtype.kind in "biuf" and (dtype.kind in "biu" or is_float(dtype)):
        with np.errstate(over="ignore", invalid="ignore"):
            converted = array.astype(dtype, order="C")
        # Floats may round, but not overflow. Integers must fit exactly.
        kept = np.isfinite(converted) == np.isfinite(array) if is_float(dtype) else converted == array
        if kept.all():
            print(f"converted the input '{value.name}' from {array.dtype} to {dtype}")
            return converted
    raise CommandError(f"the input '{value.name}' is {dtype}, which cannot hold the {array.dtype} values in {path}")


def read(path: Path | None, graph: ir.Graph) -> dict[str, np.ndarray]:
    """Returns the file's arrays in the types that the model takes."""
    needed = [name for name, value in required(graph).items() if not isinstance(value.type, ir.OptionalType)]
    if path is None:
        if needed:
            raise CommandError(f"the model takes {', '.join(needed)}: pass them with --inputs FILE.npz")
        return {}
    arrays = _load(path)
    declared = {value.name or "": value for value in graph.inputs}
    problems = [f"has an array '{name}' that is no input" for name in arrays if name not in declared]
    problems += [f"lacks the input '{name}'" for name in needed if name not in arrays]
    if problems:
        raise CommandError(f"{path} {' and '.join(problems)}; the model takes {', '.join(needed) or 'nothing'}")
    for name, array in arrays.items():
        check_shape(declared[name], array.shape, path)
    return {name: _converted(array, declared[name], path) for name, array in arrays.items()}
