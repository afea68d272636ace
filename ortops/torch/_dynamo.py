"""Translations for the default exporter, which is built on torch.export."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from onnx import TensorProto, helper
from onnxscript import INT64, opset18
from onnxscript.onnx_types import TensorType

from ortops.torch import _attributes, _dynamic_affine_grid
from ortops.torch._opset import opset

# The exporter reads these annotations to tell inputs from attributes. A dynamic length arrives as a tensor.
Size = Sequence[INT64]


def _doubles(numbers: Sequence[float]) -> Any:
    """A plain list would become float32, and 90 × 0.7 would then give 63 where PyTorch has 62."""
    return opset18.Constant(value=helper.make_tensor("", TensorProto.DOUBLE, [len(numbers)], numbers))


def _grid_sampler(
    input: TensorType, grid: TensorType, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Any:
    return opset.GridSample(input, grid, **_attributes.grid_sample(interpolation_mode, padding_mode, align_corners))


def _affine_grid_generator(theta: TensorType, size: Size, align_corners: bool) -> Any:
    return opset.AffineGrid(theta, size, align_corners=int(align_corners))


def _upsample_by_size_or_scales(
    input: TensorType, output_size: Size | None, align_corners: bool, scale_factors: Sequence[float] | None
) -> Any:
    target = output_size if scale_factors is None else _doubles(scale_factors)
    return opset.ResizeTrilinear(input, target, **_attributes.resize(align_corners))


def _upsample_by_size_and_scales(
    input: TensorType,
    output_size: Size,
    align_corners: bool,
    scales_d: float | None = None,
    scales_h: float | None = None,
    scales_w: float | None = None,
) -> Any:
    scales = [scale or 0.0 for scale in (scales_d, scales_h, scales_w)]
    coordinate_scales = _doubles(scales) if any(scales) else None
    return opset.ResizeTrilinear(input, output_size, coordinate_scales, **_attributes.resize(align_corners))


def translation_table() -> dict[Callable[..., Any], Callable[..., Any]]:
    """Returns the `custom_translation_table` for `torch.onnx.export`."""
    aten = torch.ops.aten
    return {
        aten.grid_sampler.default: _grid_sampler,
        aten.grid_sampler_2d.default: _grid_sampler,
        aten.grid_sampler_3d.default: _grid_sampler,
        aten.affine_grid_generator.default: _affine_grid_generator,
        _dynamic_affine_grid.OPERATOR: _affine_grid_generator,
        aten.upsample_trilinear3d.vec: _upsample_by_size_or_scales,
        aten.upsample_trilinear3d.default: _upsample_by_size_and_scales,
    }
