"""Writes results so that no input is harmed, and a failure leaves every existing file as it was."""

from __future__ import annotations

import contextlib
import gc
import itertools
import os
import shutil
import traceback
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path
from types import TracebackType

import numpy as np
import onnx
import onnx_ir as ir

from ortops._cli import signals
from ortops._cli.errors import CommandError
from ortops._graph import files, protos
from ortops._numpy.bfloat16 import BFLOAT16

# Ends each file of weights that we write, after the last tensor. No other file of weights is ever replaced.
_OUR_MARK = b"\nweights written by ortops\n"
_SAVED_AS: dict[np.dtype, type] = {np.dtype(object): str, BFLOAT16: np.float32}


def _is_same(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


def _has_our_mark(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(_OUR_MARK), 0))
        return file.read() == _OUR_MARK


def close_mapped_files() -> None:
    """Windows neither moves nor removes one. A graph that was dropped keeps its weights mapped, through its cycles."""
    if os.name == "nt":
        gc.collect()


class Staging:
    """A hidden folder beside the output. Files are made there, and renamed into place once they are complete."""

    def __init__(self, output: Path, source: Path, model: ir.Model, arrays: Path | None = None) -> None:
        """`source` is the file of `model`, and `arrays` that of its inputs."""
        weights = files.weight_files(model)
        self._shown = output
        self._inputs = {file: f"the weights of {source}" for file in weights}
        if arrays is not None:
            self._inputs[arrays] = "the inputs"
        for file, content in self._inputs.items():
            if _is_same(output, file):
                raise CommandError(f"{output} holds {content}, which would be lost")
        self._inputs[source] = "the model"

        in_place = _is_same(output, source)
        folder, target = output.parent.resolve(), Path(os.path.realpath(output))
        # Weights are looked for beside a link, not its target. And a download cache shares targets between models.
        self._output = folder / output.name if target.parent != folder and (weights or in_place) else target
        if any(path.name.lower().endswith(".ort") for path in (output, self._output)):
            raise CommandError(f"ONNX Runtime would take {output} for its ORT format, which ortops does not write")
        if target.exists() and not target.is_file():
            raise CommandError(f"{output} is not a regular file")
        if not self._output.parent.is_dir():
            raise CommandError(f"cannot write {output}: the folder {output.parent} does not exist")

        stays_beside_weights = folder == source.parent.resolve() and all(folder in file.parents for file in weights)
        self._keeps_weights = bool(weights) and in_place and stays_beside_weights
        self.folder = self._output.with_name(f".ortops-{uuid.uuid4().hex}")
        # A model runs only from the folder of its weights.
        self._staged = self.folder.with_suffix(".onnx") if self._keeps_weights else self.folder / self._output.name
        self._staged_weights: Path | None = None

    def __enter__(self) -> Staging:
        with contextlib.ExitStack() as stack:
            stack.enter_context(signals.before_termination(self._remove))
            stack.callback(self._remove)
            try:
                # On Windows, a file from a private folder would stay private after it is moved.
                self.folder.mkdir(0o777 if os.name == "nt" else 0o700)
            except OSError as error:
                raise CommandError(f"cannot write {self._shown}: {error.strerror}") from None
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        traceback.clear_frames(trace)  # they may hold graphs, and so the files that are to go
        self._cleanup.close()

    def _remove(self) -> None:
        with signals.postponed():
            close_mapped_files()
            shutil.rmtree(self.folder, ignore_errors=True)
            with contextlib.suppress(OSError):
                self._staged.unlink()

    def _is_free(self, path: Path) -> bool:
        """A name for the weights must be unused, or be that of our copy for the model that is being replaced."""
        if not os.path.lexists(path):
            return True
        if any(_is_same(path, file) for file in self._inputs) or not _has_our_mark(path):
            return False
        try:
            return path in files.weight_files(files.load_model(self._output))
        except (OSError, ValueError):
            return False

    def write_model(self, model: ir.Model) -> Path:
        if self._keeps_weights:
            files.keep_locations(model)
        else:
            suffixes = itertools.chain([""], (f".{number}" for number in itertools.count(1)))
            paths = (self._output.with_name(f"{self._output.name}{suffix}.data") for suffix in suffixes)
            weights = self.folder / next(filter(self._is_free, paths)).name
            files.copy_weights(model, weights)
            if weights.exists() and weights.stat().st_size:
                with weights.open("ab") as file:
                    file.write(_OUR_MARK)
                self._staged_weights = weights
        onnx.save(protos.to_proto(model), self._staged, format="protobuf")
        return self._staged

    def write_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        # np.savez would take an output called "file" for its own argument.
        with zipfile.ZipFile(self._staged, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array.astype(_SAVED_AS.get(array.dtype, array.dtype), copy=False))

    def publish(self) -> None:
        weights = self._staged_weights
        close_mapped_files()
        try:
            # Windows replaces no file that is open or read-only, so any of these moves may fail.
            with signals.postponed(), contextlib.ExitStack() as undo:
                if self._output.exists():
                    shutil.copymode(self._output, self._staged)
                    undo.callback(self._staged.chmod, 0o600)  # nor does it remove one
                if weights:
                    target, earlier = self._output.with_name(weights.name), weights.with_suffix(".earlier")
                    if target.exists():
                        os.replace(target, earlier)
                        undo.callback(os.replace, earlier, target)
                    os.replace(weights, target)
                    undo.callback(target.unlink)
                os.replace(self._staged, self._output)
                undo.pop_all()
        except OSError as error:
            raise CommandError(f"cannot write {self._shown}: {error.strerror}") from None
        print(f"wrote {self._shown}" + (f" and its weights, {weights.name}" if weights else ""))
