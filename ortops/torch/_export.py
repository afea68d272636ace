"""torch.onnx.export with our operators switched in."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import onnx
import torch

from ortops._schema.operators import DOMAIN, DOMAIN_VERSION
from ortops.torch import _dynamic_affine_grid
from ortops.torch._dynamo import translation_table
from ortops.torch._torchscript import symbolics

_OLDEST_OPSET = 17


@contextlib.contextmanager
def _symbolics_in_force(opset_version: int | None) -> Iterator[None]:
    # A symbolic yields to PyTorch's own from a later opset, so without a given opset each one needs ours.
    versions = [opset_version] if opset_version else range(_OLDEST_OPSET, onnx.defs.onnx_opset_version() + 1)
    with contextlib.ExitStack() as registered:
        for version in versions:
            for name, symbolic in symbolics().items():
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
    with _dynamic_affine_grid.in_force() if options.get("dynamo", True) else _symbolics_in_force(opset_version):
        return torch.onnx.export(model, args, f, **options)
