"""torch.onnx.export with our operators switched in."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import onnx
import torch

from ortops import InferenceSession, _runtime
from ortops._cuda import CUDA_PROVIDER
from ortops._schema.operators import DOMAIN, DOMAIN_VERSION
from ortops.torch import _dynamic_affine_grid
from ortops.torch._dynamo import translation_table
from ortops.torch._torchscript import symbolics

_OLDEST_OPSET = 17
_start_session = torch.onnx.ONNXProgram.initialize_inference_session


def _session_of(model: str | bytes) -> Any:
    available = _runtime.import_onnxruntime().get_available_providers()
    providers = [each for each in (CUDA_PROVIDER, "CPUExecutionProvider") if each in available]  # as PyTorch chooses
    return InferenceSession(model, providers=providers)


class _Program(torch.onnx.ONNXProgram):
    """PyTorch's own sessions lack our operators."""

    def initialize_inference_session(self, initializer: Callable[[str | bytes], Any] = _session_of) -> None:
        _start_session(self, initializer)


def _callers_symbolic(name: str, version: int) -> Any:
    # Imported here, so that the default exporter needs nothing of the deprecated one.
    from torch.onnx._internal.torchscript_exporter.registration import registry

    group = registry.get_function_group(name)
    return group.get(version) if group and group._functions.overridden(version) else None


@contextlib.contextmanager
def _symbolics_in_force(opset_version: int | None) -> Iterator[None]:
    # A symbolic yields to PyTorch's own from a later opset, so without a given opset each one needs ours.
    versions = [opset_version] if opset_version else range(_OLDEST_OPSET, onnx.defs.onnx_opset_version() + 1)
    with contextlib.ExitStack() as registered:
        for version in versions:
            for name, symbolic in symbolics().items():
                if theirs := _callers_symbolic(name, version):
                    registered.callback(torch.onnx.register_custom_op_symbolic, name, theirs, version)
                torch.onnx.register_custom_op_symbolic(name, symbolic, version)
                registered.callback(torch.onnx.unregister_custom_op_symbolic, name, version)
        yield


def export(
    model: Any, args: tuple[Any, ...] = (), f: str | os.PathLike[str] | None = None, **options: Any
) -> torch.onnx.ONNXProgram | None:
    """Calls `torch.onnx.export` with the same arguments, so that it emits ortops operators with either exporter.

    Entries in the caller's `custom_translation_table` win over ours. Later exports are not affected.
    """
    opset_version = options.get("opset_version")
    if opset_version is not None and opset_version < _OLDEST_OPSET:
        raise ValueError(f"opset_version must be at least {_OLDEST_OPSET}, but is {opset_version}")
    options["custom_translation_table"] = translation_table() | (options.get("custom_translation_table") or {})
    options["custom_opsets"] = {DOMAIN: DOMAIN_VERSION, **(options.get("custom_opsets") or {})}
    if not options.get("dynamo", True):
        with _symbolics_in_force(opset_version):
            return torch.onnx.export(model, args, f, **options)
    # For `verify=True`, which runs the program before we get it.
    start = mock.patch.object(
        torch.onnx.ONNXProgram, "initialize_inference_session", _Program.initialize_inference_session
    )
    with _dynamic_affine_grid.in_force(), start:
        program = torch.onnx.export(model, args, f, **options)
    program.__class__ = _Program
    return program
