"""The shapes of a network's layers, in ONNX Runtime's arithmetic. Where its versions differ, a length is open."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import onnx_ir as ir

from ortops._graph.facts import Unsupported, kind, required_input
from ortops._graph.nodes import input_at
from ortops._schema.shapes import scaled_length
from ortops.rewrite.analysis.algebra import ONE, Dims, Expr, lift
from ortops.rewrite.analysis.functions import as_factor, quotient
from ortops.rewrite.analysis.positions import static
from ortops.rewrite.analysis.site import SHAPE_RULES, Site, rule

Lengths = list[Expr | None]

_NORMALIZATIONS = ("Batch", "Group", "Instance", "Layer", "RMS")


@rule(SHAPE_RULES, "DynamicQuantizeLinear")
def _quantization_dims(site: Site) -> Dims:
    return site.shape(0) if site.output is site.node.outputs[0] else ()  # the scale and the zero point


@rule(SHAPE_RULES, *(f"{name}Normalization" for name in _NORMALIZATIONS))
def _normalization_dims(site: Site) -> Dims:
    if site.output is not site.node.outputs[0]:
        raise Unsupported("it is a statistic")
    return site.shape(0)


def _windows(site: Site, kernel: Sequence[Expr]) -> list[tuple[Expr, Expr, int, int, int]]:
    """For each spatial axis: its length, the window's extent, the stride, and the padding before and after."""
    count = len(kernel)
    strides, dilations = (site.attribute(name) or [1] * count for name in ("strides", "dilations"))
    pads = (site.attribute("auto_pad", "NOTSET") == "NOTSET" and site.attribute("pads")) or [0] * 2 * count
    extents = [(taps - 1) * dilation + 1 for taps, dilation in zip(kernel, dilations, strict=True)]
    return list(zip(site.shape(0)[2:], extents, strides, pads[:count], pads[count:], strict=True))


def _slid(site: Site, length: Expr, extent: Expr, stride: int, before: int, after: int) -> Expr:
    if site.attribute("auto_pad", "NOTSET").startswith("SAME"):
        return quotient(length + (stride - 1), lift(stride))
    return quotient(length - (extent - (before + after + stride)), lift(stride))


@rule(SHAPE_RULES, "Conv", "ConvInteger", "DeformConv", "QLinearConv", "com.microsoft::FusedConv")
def _convolution_dims(site: Site) -> Lengths:
    features, _, *kernel = site.shape(3 if site.node.op_type == "QLinearConv" else 1)
    return [site.shape(0)[0], features, *(as_factor(_slid(site, *axis)) for axis in _windows(site, kernel))]


@rule(SHAPE_RULES, "ConvTranspose")
def _transposed_convolution_dims(site: Site) -> Lengths:
    _, features, *kernel = site.shape(1)
    extras = site.attribute("output_padding") or [0] * len(kernel)
    is_explicit = site.attribute("auto_pad", "NOTSET") == "NOTSET" and not site.attribute("output_shape")
    spatial = [
        (length - 1) * stride + extent + (extra - before - after) if is_explicit else None
        for (length, extent, stride, before, after), extra in zip(_windows(site, kernel), extras, strict=True)
    ]
    return [site.shape(0)[0], features * site.attribute("group", 1), *map(as_factor, spatial)]


@rule(SHAPE_RULES, "AveragePool", "LpPool", "MaxPool")
def _pool_dims(site: Site) -> Lengths:
    def pooled(length: Expr, extent: Expr, stride: int, before: int, after: int) -> Expr | None:
        is_automatic = site.attribute("auto_pad", "NOTSET") != "NOTSET"
        if is_automatic and (site.attribute("ceil_mode") or set(site.attribute("dilations", ())) - {1}):
            return None
        if length.number is not None and length.number + before + after < static(extent):
            return None
        if is_automatic and site.attribute("auto_pad") != "VALID":
            return _slid(site, length, extent, stride, before, after)
        if not site.attribute("ceil_mode"):
            # It divides towards zero, so an axis that is a little shorter than the window still gives 1.
            return quotient(length + (before + after) - extent, lift(stride)) + 1
        if length.number is None and before + after + stride < static(extent):
            return None
        count = _slid(site, length, extent, stride, before, after + stride - 1)
        # Only some versions drop a last window that starts in the padding.
        overshoot = ((count - 1) * stride - length - before).number
        never_starts_there = after + stride <= static(extent)
        return count if never_starts_there or (overshoot is not None and overshoot < 0) else None

    kernel = site.required_values(1, "kernel_shape")
    return [*site.shape(0)[:2], *(as_factor(pooled(*axis)) for axis in _windows(site, kernel))]


@rule(SHAPE_RULES, "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool")
def _global_pool_dims(site: Site) -> Lengths:
    return [length if axis < 2 else ONE for axis, length in enumerate(site.shape(0))]


def _scaled(length: Expr, scale: float) -> Expr | None:
    if length.number is None or scale == 1:
        return length if scale == 1 else None
    try:
        return lift(scaled_length(static(length), scale, in_float32=True))
    except ValueError:
        return None


def _leading_ones(site: Site, scales: ir.Value) -> Iterator[bool]:
    """Exporters join constant scales for the batch and the channels to those that are computed."""
    node = scales.producer()
    first = site.shapes.constant(required_input(node, 0)) if node is not None and kind(node) == "Concat" else None
    return itertools.chain(() if first is None else (first == 1).ravel().tolist(), itertools.repeat(False))


@rule(SHAPE_RULES, "Resize", "Upsample")
def _resize_dims(site: Site) -> Lengths:
    dims = site.shape(0)
    axes = [range(len(dims))[axis] for axis in site.attribute("axes") or range(len(dims))]
    resized: Sequence[Expr | None] = [None] * len(axes)
    scales = site.constant(1 if site.shapes.opset < 11 else 2)
    if (scales is not None and scales.size) or "scales" in site.node.attributes:
        factors = site.attribute("scales") if scales is None else scales.ravel().tolist()
        if site.attribute("coordinate_transformation_mode") != "tf_crop_and_resize" and len(factors) == len(axes):
            resized = [_scaled(dims[axis], factor) for axis, factor in zip(axes, factors, strict=True)]
    elif input_at(site.node, 3) is not None and site.attribute("keep_aspect_ratio_policy", "stretch") == "stretch":
        resized = sizes if len(sizes := site.required_values(3)) == len(axes) else resized
    elif (given := input_at(site.node, 1 if site.shapes.opset < 11 else 2)) is not None and not site.attribute("axes"):
        return [length if is_one else None for length, is_one in zip(dims, _leading_ones(site, given), strict=False)]
    return [dict(zip(axes, resized, strict=True)).get(axis, length) for axis, length in enumerate(dims)]


@rule(SHAPE_RULES, "DepthToSpace", "SpaceToDepth")
def _block_dims(site: Site) -> Lengths:
    (batch, channels, *spatial), block = site.shape(0), lift(site.attribute("blocksize"))
    if site.node.op_type == "DepthToSpace":
        return [batch, quotient(channels, block * block), *(length * block for length in spatial)]
    return [batch, channels * block * block, *(quotient(length, block) for length in spatial)]


@rule(SHAPE_RULES, "Gemm")
def _gemm_dims(site: Site) -> Lengths:
    return [site.shape(0)[bool(site.attribute("transA"))], site.shape(1)[not site.attribute("transB")]]


@rule(SHAPE_RULES, "ArgMax", "ArgMin")
def _arg_extreme_dims(site: Site) -> Lengths:
    dims, axis = site.shape(0), site.axis()
    return [*dims[:axis], *[ONE] * bool(site.attribute("keepdims", 1)), *dims[axis + 1 :]]


@rule(SHAPE_RULES, "TopK")
def _top_dims(site: Site) -> Lengths:
    dims, axis, count = site.shape(0), site.axis(-1), site.attribute("k")
    return [*dims[:axis], site.required_values(1)[0] if count is None else lift(count), *dims[axis + 1 :]]


@rule(SHAPE_RULES, "NonZero")
def _nonzero_dims(site: Site) -> Lengths:
    return [lift(max(len(site.shape(0)), 1)), None]


@rule(SHAPE_RULES, "RoiAlign")
def _region_dims(site: Site) -> Lengths:
    size = (lift(site.attribute(name, 1)) for name in ("output_height", "output_width"))
    return [site.shape(1)[0], site.shape(0)[1], *size]
