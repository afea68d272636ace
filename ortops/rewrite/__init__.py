"""Rewrites models to use the operators of ortops, and back."""

from __future__ import annotations

import contextlib
import copy
import gc
from collections.abc import Iterator
from typing import get_args

import onnx
import onnx_ir as ir

from ortops._graph import protos
from ortops._schema.signature import Device
from ortops.rewrite.pipeline import Rewritten as Rewritten
from ortops.rewrite.pipeline import flatten as flatten
from ortops.rewrite.pipeline import optimize_in_place as optimize_in_place
from ortops.rewrite.pipeline import report_if_left as report_if_left
from ortops.rewrite.pipeline import restore_in_place as restore_in_place
from ortops.rewrite.report import Report

__all__ = ["optimize", "optimize_with_report", "restore"]


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """A rewrite makes so many objects that Python's collector would walk the whole heap, again and again."""
    with contextlib.ExitStack() as stack:
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        yield


def _editable_copy(model: onnx.ModelProto) -> ir.Model:
    if not isinstance(model, onnx.ModelProto):
        raise TypeError(f"model must be an onnx.ModelProto, as onnx.load returns, but is a {type(model).__name__}")
    return protos.from_proto(copy.deepcopy(model))


@collector_paused()
def optimize_with_report(
    model: onnx.ModelProto, *, fuse: bool = True, portable: bool = False, device: Device = "cpu"
) -> tuple[onnx.ModelProto, Report]:
    """Like `optimize`, and also returns what was replaced, fused and left, and why."""
    if device not in get_args(Device):
        raise ValueError(f"device must be 'cpu' or 'cuda', but is {device!r}")
    editable = _editable_copy(model)
    rewritten = optimize_in_place(editable, fuse=fuse, portable=portable, device=device)
    return protos.to_proto(editable) if rewritten.is_changed else copy.deepcopy(model), rewritten.report


def optimize(
    model: onnx.ModelProto, *, fuse: bool = True, portable: bool = False, device: Device = "cpu"
) -> onnx.ModelProto:
    """Returns a copy of `model` that runs its resampling on our kernels.

    With `fuse`, the nodes that only build a sampler's grid go into the sampler. With `portable`, the model also
    carries our operators as local functions, so that it runs where the library is not loaded. With `device="cuda"`,
    it holds only operators that have a CUDA kernel.
    """
    return optimize_with_report(model, fuse=fuse, portable=portable, device=device)[0]


def restore(model: onnx.ModelProto) -> onnx.ModelProto:
    """Returns a copy of `model` with standard ONNX in the place of our operators and of other runtimes' samplers.

    The opset is raised if the standard form needs it. A node that has none, such as a gradient, raises ValueError.
    """
    editable = _editable_copy(model)
    return protos.to_proto(editable) if restore_in_place(editable).is_changed else copy.deepcopy(model)
