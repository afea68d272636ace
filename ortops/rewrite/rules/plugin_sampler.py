"""mmdeploy::grid_sampler(x, grid)  ->  ortops::GridSample(x, grid)

Likewise for the plugins of MMCV, TensorRT and ONNX Runtime. Their modes are among PyTorch's.
"""

from __future__ import annotations

from typing import Any

import onnx_ir as ir

from ortops._graph.facts import Unsupported, attribute, attributes, check_understood, kind, required_input
from ortops.rewrite.rule import Match, for_each, replacement
from ortops.rewrite.rules import grid_sample
from ortops.rewrite.writing.emitter import Emitter
from ortops.rewrite.writing.kernels import check_not_folded, emit_sampler

_NAMED = "com.microsoft::GridSample"
_RENAMED = "GridSample3D"  # TensorRT's plugin, or a standard node that a script renamed for it
_NUMBERED = ("mmdeploy::grid_sampler", "mmcv::grid_sampler", _RENAMED)
_NUMBERED_ATTRIBUTES = ("interpolation_mode", "padding_mode", "align_corners")
PLUGIN_ATTRIBUTES = ("plugin_namespace", "plugin_version")  # They only tell TensorRT where to look.
_MODES = {0: "linear", 1: "nearest", 2: "cubic"}
_PADDINGS = {0: "zeros", 1: "border", 2: "reflection"}


def from_numbers(mode: Any, padding: Any, align_corners: Any) -> dict[str, Any]:
    """Translates PyTorch's enumerations into attributes."""
    if not all(isinstance(each, int) for each in (mode, padding)) or mode not in _MODES or padding not in _PADDINGS:
        raise Unsupported(f"its modes must be 0, 1 or 2, but are {mode!r} and {padding!r}")
    return {"mode": _MODES[mode], "padding_mode": _PADDINGS[padding], "align_corners": align_corners}


@for_each(_NAMED, *_NUMBERED)
def replace(node: ir.Node, emitter: Emitter) -> Match:
    builder, shapes = emitter.builder, emitter.shapes
    operator = kind(node)
    has_names = any(isinstance(attribute(node, name), str) for name in ("mode", "padding_mode"))
    if operator == _NAMED or (operator == _RENAMED and has_names):
        check_understood(node, (*grid_sample.ATTRIBUTES, *PLUGIN_ATTRIBUTES), inputs=2)
        given = attributes(node, grid_sample.ATTRIBUTES)
    else:
        check_understood(node, (*_NUMBERED_ATTRIBUTES, *PLUGIN_ATTRIBUTES), inputs=2)
        given = from_numbers(*(attribute(node, name, 0) for name in _NUMBERED_ATTRIBUTES))
    if operator == _NAMED:
        check_not_folded(node, shapes)
    emit_sampler(builder, emitter.input(node, 0), required_input(node, 1), given, shapes)
    return replacement(node, emitter)
