"""One typed function per operator. Positional arguments name the tensors, and keywords are the attributes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import onnx

from ortops._schema.operators import OPERATORS
from ortops.builders._graphs import make_node

Mode = Literal["linear", "nearest", "cubic", "bilinear", "bicubic"]
Padding = Literal["zeros", "border", "reflection"]
Units = Literal["normalized", "pixels", "fraction"]
Transformation = Literal["half_pixel", "align_corners", "pytorch_half_pixel", "asymmetric", "half_pixel_symmetric"]
NearestMode = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def _node(op_type: str, arguments: dict[str, Any]) -> onnx.NodeProto:
    """Sorts a builder's arguments, which bear the table's names, into inputs, outputs and attributes."""
    operator = OPERATORS[op_type]
    inputs = [arguments[each.name] for each in operator.inputs]
    outputs = [arguments[each.name] for each in operator.outputs]
    attributes = {each.name: arguments[each.name] for each in operator.attributes}
    return make_node(op_type, inputs, outputs, name=arguments["name"], **attributes)


def grid_sample(
    X: str = "X",
    grid: str = "grid",
    Y: str = "Y",
    *,
    mode: Mode = "linear",
    padding_mode: Padding = "zeros",
    align_corners: bool = False,
    channels_last: bool = False,
    planar_grid: bool = False,
    name: str | None = None,
) -> onnx.NodeProto:
    """Samples `X` at the points of `grid`."""
    return _node("GridSample", locals())


def affine_grid(
    theta: str = "theta",
    size: str = "size",
    grid: str = "grid",
    *,
    align_corners: bool = False,
    name: str | None = None,
) -> onnx.NodeProto:
    """Makes the grid of `theta` for an output of `size`, which is (N, C, (D,) H, W)."""
    return _node("AffineGrid", locals())


def resize(
    X: str = "X",
    roi: str | None = None,
    scales: str | None = None,
    sizes: str | None = None,
    like: str | None = None,
    starts: str | None = None,
    ends: str | None = None,
    crop_shape: str | None = None,
    pads: str | None = None,
    Y: str = "Y",
    *,
    mode: Literal["nearest", "linear", "cubic", "area"] = "nearest",
    coordinate_transformation_mode: Literal[
        Transformation, "tf_half_pixel_for_nn", "tf_crop_and_resize"
    ] = "half_pixel",
    nearest_mode: Literal[NearestMode, "opset_10"] = "round_prefer_floor",
    antialias: bool = False,
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    axes: Sequence[int] = (),
    steps: str = "Resize",
    constants: Sequence[float] = (),
    channel_axis: int = 1,
    kernel_shape: Sequence[int] = (),
    crop_axes: Sequence[int] = (),
    pad_axes: Sequence[int] = (),
    input_axes: Sequence[int] = (),
    output_axes: Sequence[int] = (),
    shape_only: bool = False,
    name: str | None = None,
) -> onnx.NodeProto:
    """Resizes `X` by `scales` or to `sizes`, as ONNX's Resize does, and runs the `steps` around that."""
    return _node("Resize", locals())


def resize_trilinear(
    X: str = "X",
    target: str = "target",
    Y: str = "Y",
    *,
    coordinate_scales: str | None = None,
    coordinate_transformation_mode: Transformation = "half_pixel",
    channels_last: bool = False,
    name: str | None = None,
) -> onnx.NodeProto:
    """Resizes `X` linearly to `target`: three int64 sizes, or three double or float scales."""
    return _node("ResizeTrilinear", locals())


def resize_nearest(
    X: str = "X",
    target: str = "target",
    Y: str = "Y",
    *,
    coordinate_transformation_mode: Transformation = "half_pixel",
    nearest_mode: NearestMode = "round_prefer_floor",
    channels_last: bool = False,
    name: str | None = None,
) -> onnx.NodeProto:
    """Resizes `X` by nearest voxel to `target`: three int64 sizes or three float scales."""
    return _node("ResizeNearest", locals())


def resize_2d(
    X: str = "X",
    target: str = "target",
    Y: str = "Y",
    *,
    mode: Literal["linear", "cubic"] = "linear",
    coordinate_transformation_mode: Transformation = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    channels_last: bool = False,
    name: str | None = None,
) -> onnx.NodeProto:
    """Resizes the image `X` to `target`: two int64 sizes or two float scales."""
    return _node("Resize2D", locals())


def resize_arg_max(
    X: str = "X",
    target: str = "target",
    Y: str = "Y",
    *,
    factors: str | None = None,
    axis: Literal[1, 2] = 1,
    coordinate_transformation_mode: Transformation = "half_pixel",
    select_last_index: bool = False,
    behind_softmax: bool = False,
    name: str | None = None,
) -> onnx.NodeProto:
    """Resizes `X` linearly to `target`, and gives the index of the largest value along `axis`."""
    return _node("ResizeArgMax", locals())


def resize_softmax_sum(
    X: str = "X",
    target: str = "target",
    weights: str = "weights",
    Y: str = "Y",
    *,
    factors: str | None = None,
    axis: Literal[1, 2] = 1,
    coordinate_transformation_mode: Transformation = "half_pixel",
    name: str | None = None,
) -> onnx.NodeProto:
    """Resizes `X` linearly to `target`, and sums its softmax along `axis` with `weights`."""
    return _node("ResizeSoftmaxSum", locals())


def roi_align(
    X: str = "X",
    rois: str = "rois",
    batch_indices: str = "batch_indices",
    Y: str = "Y",
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> onnx.NodeProto:
    """Averages `X` over the bins of each region, whose corners are (x1, y1, x2, y2)."""
    return _node("RoiAlign", locals())


def deform_conv(
    X: str = "X",
    W: str = "W",
    offset: str = "offset",
    Y: str = "Y",
    *,
    B: str | None = None,
    mask: str | None = None,
    dilations: Sequence[int] = (1, 1),
    group: int = 1,
    kernel_shape: Sequence[int] = (0, 0),
    offset_group: int = 1,
    pads: Sequence[int] = (0, 0, 0, 0),
    strides: Sequence[int] = (1, 1),
    name: str | None = None,
) -> onnx.NodeProto:
    """Convolves `X` with the filters `W`, with each tap moved by `offset` and scaled by `mask`."""
    return _node("DeformConv", locals())


def matrix_warp(
    X: str = "X",
    matrix: str = "matrix",
    size: str = "size",
    Y: str = "Y",
    *,
    mode: Mode = "linear",
    padding_mode: Padding = "zeros",
    align_corners: bool = False,
    units: Units = "normalized",
    channels_last: bool = False,
    divisor_guard: float = 0.0,
    name: str | None = None,
) -> onnx.NodeProto:
    """Warps `X` by an affine or perspective `matrix` to `size`, which is ((D,) H, W)."""
    return _node("MatrixWarp", locals())


def field_warp(
    X: str = "X",
    field: str = "field",
    Y: str = "Y",
    *,
    coefficients: str | None = None,
    mode: Mode = "linear",
    padding_mode: Padding = "zeros",
    align_corners: bool = False,
    units: Units = "pixels",
    displacement: bool = True,
    reverse_components: bool = False,
    channels_last: bool = False,
    planar_grid: bool = False,
    name: str | None = None,
) -> onnx.NodeProto:
    """Warps `X` by a dense `field` of displacements or positions."""
    return _node("FieldWarp", locals())


def window_sample(
    X: str = "X",
    centers: str = "centers",
    offsets: str = "offsets",
    Y: str = "Y",
    *,
    mode: Mode = "linear",
    padding_mode: Padding = "zeros",
    align_corners: bool = False,
    units: Units = "pixels",
    channels_last: bool = False,
    name: str | None = None,
) -> onnx.NodeProto:
    """Samples `X` at every centre plus every offset."""
    return _node("WindowSample", locals())


def deformable_attention(
    value: str = "value",
    level_sizes: str = "level_sizes",
    locations: str = "locations",
    weights: str = "weights",
    Y: str = "Y",
    *,
    level_points: str | None = None,
    mode: Mode = "linear",
    padding_mode: Padding = "zeros",
    align_corners: bool = False,
    units: Units = "fraction",
    name: str | None = None,
) -> onnx.NodeProto:
    """Samples the levels of `value` at `locations`, and sums the samples with `weights`."""
    return _node("DeformableAttention", locals())


def local_correlation(
    X: str = "X",
    features: str = "features",
    points: str = "points",
    Y: str = "Y",
    *,
    offsets: str | None = None,
    mode: Mode = "linear",
    padding_mode: Padding = "zeros",
    align_corners: bool = False,
    units: Units = "pixels",
    name: str | None = None,
) -> onnx.NodeProto:
    """Samples the channels-last `X` at `points`, and sums each sample's products with its query's `features`."""
    return _node("LocalCorrelation", locals())


def grid_sample_grad(
    dY: str = "dY",
    X: str = "X",
    grid: str = "grid",
    dX: str | None = "dX",
    dgrid: str | None = "dgrid",
    *,
    mode: Mode = "linear",
    padding_mode: Padding = "zeros",
    align_corners: bool = False,
    channels_last: bool = False,
    planar_grid: bool = False,
    deterministic: bool = False,
    name: str | None = None,
) -> onnx.NodeProto:
    """The gradients of GridSample. Pass None for `dX` or `dgrid` to switch it off."""
    return _node("GridSampleGrad", locals())


def affine_grid_grad(
    dgrid: str = "dgrid", dtheta: str = "dtheta", *, align_corners: bool = False, name: str | None = None
) -> onnx.NodeProto:
    """The gradient of AffineGrid."""
    return _node("AffineGridGrad", locals())


def resize_trilinear_grad(
    dY: str = "dY",
    input_size: str = "input_size",
    target: str = "target",
    dX: str = "dX",
    *,
    coordinate_scales: str | None = None,
    coordinate_transformation_mode: Transformation = "half_pixel",
    channels_last: bool = False,
    name: str | None = None,
) -> onnx.NodeProto:
    """The gradient of ResizeTrilinear for an input whose spatial size is `input_size`."""
    return _node("ResizeTrilinearGrad", locals())
