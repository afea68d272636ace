"""mmcv::MMCVRoiAlign(x, rois)                            ->  ortops::RoiAlign(x, rois[:, 1:], rois[:, 0])
mmcv::MMCVDeformConv2d(x, offset, w)                    ->  ortops::DeformConv(x, w, offset)
mmcv::MMCVModulatedDeformConv2d(x, offset, mask, w, b)  ->  ortops::DeformConv(x, w, offset, b, mask)

Likewise in MMDeploy's domain. The RoiAlign averages, and the convolutions pad both ends of an axis alike.
"""

from __future__ import annotations

from typing import Any

import onnx_ir as ir

from ortops._graph.builder import INT64, Tensor
from ortops._graph.facts import Unsupported, attribute, check_understood, element_type, required_input
from ortops._graph.nodes import input_at
from ortops.rewrite.rule import Match, for_each, replacement
from ortops.rewrite.rules.deform_conv import emit_deform_conv
from ortops.rewrite.rules.plugin_sampler import PLUGIN_ATTRIBUTES
from ortops.rewrite.writing.emitter import Emitter
from ortops.rewrite.writing.kernels import emit

_DOMAINS = ("mmcv", "mmdeploy")
_MODULATED = "MMCVModulatedDeformConv2d"
_BINS = {"output_height": 7, "output_width": 7, "sampling_ratio": 0, "spatial_scale": 1.0}  # with their defaults
_CONVOLUTION = ("stride", "padding", "dilation", "groups", "deform_groups", "im2col_step", "bias")


def _pair(node: ir.Node, name: str, default: int) -> list[int]:
    given = attribute(node, name, default)
    numbers: list[Any] = [given] if isinstance(given, int | float | str) else list(given)
    if name == "padding" and len(numbers) == 4 and numbers[::2] == numbers[1::2]:
        return numbers[::2]  # MMDeploy writes each twice in a row
    if len(numbers) not in (1, 2):
        raise Unsupported(f"its {name} must be one number for each axis, but is {numbers}")
    return [numbers[0], numbers[-1]]


@for_each(*(f"{domain}::{name}" for domain in _DOMAINS for name in ("MMCVDeformConv2d", _MODULATED)))
def replace_convolution(node: ir.Node, emitter: Emitter) -> Match:
    is_modulated = node.op_type == _MODULATED
    check_understood(node, (*_CONVOLUTION, *PLUGIN_ATTRIBUTES), inputs=5 if is_modulated else 3)
    if attribute(node, "bias", 0):
        raise Unsupported("it asks for a bias, which MMCV does not have")
    image, offsets, *mask, filters = (required_input(node, index) for index in range(3 + is_modulated))
    given = {
        "strides": _pair(node, "stride", 1),
        "pads": _pair(node, "padding", 0) * 2,
        "dilations": _pair(node, "dilation", 1),
        "group": attribute(node, "groups", 1),
        "offset_group": attribute(node, "deform_groups", 1),
    }
    emit_deform_conv(emitter, node, [image, filters, offsets, input_at(node, 4), *mask], given)
    return replacement(node, emitter)


@for_each(*(f"{domain}::MMCVRoiAlign" for domain in _DOMAINS))
def replace_roi_align(node: ir.Node, emitter: Emitter) -> Match:
    check_understood(node, (*_BINS, "mode", "aligned", *PLUGIN_ATTRIBUTES), inputs=2)
    if (mode := attribute(node, "mode", "avg")) != "avg":
        raise Unsupported(f"its mode is {mode}, and the kernel averages")
    values = [required_input(node, index) for index in range(2)]
    image, rows = (Tensor(emitter.builder, each, element_type(each, *values, *node.outputs)) for each in values)
    given = {name: attribute(node, name, default) for name, default in _BINS.items()}
    given["coordinate_transformation_mode"] = "half_pixel" if attribute(node, "aligned", 1) else "output_half_pixel"
    emit(emitter.builder, "RoiAlign", [image, rows.take([1, 2, 3, 4], axis=1), rows.take(0, axis=1).cast(INT64)], given)
    return replacement(node, emitter)
