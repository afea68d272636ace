"""The table of operators. Builders, schemas, shape inference and the rewriter all read it."""

from __future__ import annotations

import math

from onnx import TensorProto

from ortops._schema.shapes import chain, deform_conv, resizes, samplers
from ortops._schema.signature import Attribute, OpenAttribute, Operator, Overload, Parameter

DOMAIN = "ai.onnx.contrib"
DOMAIN_VERSION = 1

FLOAT_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)
IMAGE_TYPES = (*FLOAT_TYPES, TensorProto.UINT8)
LABEL_TYPES = (TensorProto.INT16, TensorProto.INT32, TensorProto.INT64)

# The inputs whose values decide the output's shape.
SIZE_INPUTS = ("size", "target", "input_size", "scales", "sizes", "starts", "ends", "crop_shape", "pads")

# Type variables: T is the data, G the coordinates, S a resize target, and U the result of Resize.
# I and D are always int64 and double.
_FIXED_TYPES = {"I": TensorProto.INT64, "D": TensorProto.DOUBLE}


def _sampler_overloads(data_types: tuple[int, ...]) -> tuple[Overload, ...]:
    return tuple(
        Overload({"T": data, "G": coordinates, **_FIXED_TYPES}, nearest_only=data in LABEL_TYPES)
        for data in data_types
        for coordinates in FLOAT_TYPES
        if coordinates in (data, TensorProto.FLOAT, TensorProto.DOUBLE)
    )


def _resize_overloads(data_types: tuple[int, ...], *scale_types: int) -> tuple[Overload, ...]:
    targets = (TensorProto.INT64, *scale_types)
    return tuple(Overload({"T": data, "S": target, **_FIXED_TYPES}) for data in data_types for target in targets)


def _chain_overloads() -> tuple[Overload, ...]:
    common = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.UINT8, TensorProto.INT8)
    results: dict[int, tuple[int, ...]] = dict.fromkeys(common, (*common, TensorProto.BOOL, TensorProto.INT32))
    results[TensorProto.INT16] = results[TensorProto.UINT16] = (TensorProto.FLOAT,)
    return tuple(
        Overload({"T": data, "U": result, **_FIXED_TYPES})
        for data in dict.fromkeys((*IMAGE_TYPES, *LABEL_TYPES, *results))
        for result in dict.fromkeys((data, *results.get(data, ()), TensorProto.INT64))
    )


def _parameters(**type_variables: str) -> tuple[Parameter, ...]:
    """A question mark after the type variable makes the parameter optional."""
    return tuple(Parameter(name, text.rstrip("?"), text.endswith("?")) for name, text in type_variables.items())


def _flag(name: str) -> Attribute:
    return Attribute(name, (0, 1))


_FLOAT_OVERLOADS = tuple(Overload({"T": data, **_FIXED_TYPES}) for data in FLOAT_TYPES)
_SAMPLER_OVERLOADS = _sampler_overloads(IMAGE_TYPES + LABEL_TYPES)
_BYTE_FIELD_OVERLOADS = tuple(
    Overload({"T": data, "G": TensorProto.UINT8, **_FIXED_TYPES}) for data in (TensorProto.FLOAT, TensorProto.FLOAT16)
)

_ALIGN_CORNERS = _flag("align_corners")
_CHANNELS_LAST = _flag("channels_last")
_PLANAR_GRID = _flag("planar_grid")
_SAMPLING = (
    Attribute("mode", ("linear", "nearest", "cubic"), spellings={"bilinear": "linear", "bicubic": "cubic"}),
    Attribute("padding_mode", ("zeros", "border", "reflection")),
    _ALIGN_CORNERS,
)
_PIXEL_UNITS = Attribute("units", ("pixels", "normalized", "fraction"))
_TRANSFORMATION = Attribute(
    "coordinate_transformation_mode",
    ("half_pixel", "align_corners", "pytorch_half_pixel", "asymmetric", "half_pixel_symmetric"),
)
_NEAREST_MODE = Attribute("nearest_mode", ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"))
_REDUCED_AXIS = Attribute("axis", (1, 2))
_ANY_NUMBER = (-math.inf, math.inf)
_LONGEST = 2**31 - 1

_TABLE = (
    Operator(
        "GridSample",
        "Samples an image or a volume at the points of a grid.",
        _parameters(X="T", grid="G"),
        _parameters(Y="T"),
        (*_SAMPLING, _CHANNELS_LAST, _PLANAR_GRID),
        _SAMPLER_OVERLOADS,
        samplers.grid_sample,
    ),
    Operator(
        "AffineGrid",
        "Makes the sampling grid of a batch of affine matrices.",
        _parameters(theta="T", size="I"),
        _parameters(grid="T"),
        (_ALIGN_CORNERS,),
        _FLOAT_OVERLOADS,
        samplers.affine_grid,
    ),
    Operator(
        "Resize",
        "ONNX's Resize, with the steps that stand before and after it.",
        (
            *_parameters(X="T", roi="D?", scales="D?", sizes="I?"),
            Parameter("like", "U", optional=True, otherwise="T"),
            *_parameters(starts="I?", ends="I?", crop_shape="I?", pads="I?"),
        ),
        _parameters(Y="U"),
        (
            Attribute("mode", ("nearest", "linear", "cubic", "area")),
            Attribute(_TRANSFORMATION.name, (*_TRANSFORMATION.values, "tf_half_pixel_for_nn", "tf_crop_and_resize")),
            Attribute(_NEAREST_MODE.name, (*_NEAREST_MODE.values, "opset_10")),
            _flag("antialias"),
            Attribute("cubic_coeff_a", (-0.75,), bounds=_ANY_NUMBER),
            _flag("exclude_outside"),
            OpenAttribute("extrapolation_value", (0.0,)),
            Attribute("keep_aspect_ratio_policy", ("stretch", "not_larger", "not_smaller")),
            OpenAttribute("axes", ((),)),
            OpenAttribute("steps", ("Resize",)),
            OpenAttribute("constants", ((),), items=float),
            Attribute("channel_axis", (1,), bounds=_ANY_NUMBER),
            *(OpenAttribute(name, ((),)) for name in ("kernel_shape", "crop_axes", "pad_axes")),
            *(OpenAttribute(name, ((),)) for name in ("input_axes", "output_axes")),
            _flag("shape_only"),
        ),
        _chain_overloads(),
        chain.resize,
        devices=("cpu",),
    ),
    Operator(
        "ResizeTrilinear",
        "Resizes a volume by linear interpolation.",
        _parameters(X="T", target="S", coordinate_scales="D?"),
        _parameters(Y="T"),
        (_TRANSFORMATION, _CHANNELS_LAST),
        _resize_overloads(IMAGE_TYPES, TensorProto.DOUBLE, TensorProto.FLOAT),
        resizes.resize,
    ),
    Operator(
        "ResizeNearest",
        "Resizes a volume by taking the nearest voxel.",
        _parameters(X="T", target="S"),
        _parameters(Y="T"),
        (_TRANSFORMATION, _NEAREST_MODE, _CHANNELS_LAST),
        _resize_overloads(IMAGE_TYPES + LABEL_TYPES, TensorProto.FLOAT),
        resizes.resize,
    ),
    Operator(
        "Resize2D",
        "Resizes an image by linear or cubic interpolation.",
        _parameters(X="T", target="S"),
        _parameters(Y="T"),
        (
            Attribute("mode", ("linear", "cubic")),
            _TRANSFORMATION,
            Attribute("cubic_coeff_a", (-0.75,), bounds=_ANY_NUMBER),
            _flag("exclude_outside"),
            _CHANNELS_LAST,
        ),
        _resize_overloads(IMAGE_TYPES, TensorProto.FLOAT),
        resizes.resize_2d,
    ),
    Operator(
        "ResizeArgMax",
        "Resizes linearly, and gives the index of the largest value along an axis.",
        _parameters(X="T", target="S", factors="T?"),
        _parameters(Y="I"),
        (
            _REDUCED_AXIS,
            _TRANSFORMATION,
            _flag("select_last_index"),
            _flag("behind_softmax"),
            _CHANNELS_LAST,
            _flag("keepdims"),
        ),
        _resize_overloads(FLOAT_TYPES, TensorProto.FLOAT),
        resizes.resize_arg_max,
    ),
    Operator(
        "ResizeSoftmaxSum",
        "Resizes linearly, and sums the softmax along an axis with weights.",
        _parameters(X="T", target="S", weights="T", factors="T?"),
        _parameters(Y="T"),
        (_REDUCED_AXIS, _TRANSFORMATION, _CHANNELS_LAST, _flag("keepdims")),
        _resize_overloads(FLOAT_TYPES, TensorProto.FLOAT),
        resizes.resize_softmax_sum,
    ),
    Operator(
        "RoiAlign",
        "Averages linear samples over the bins of each region.",
        _parameters(X="T", rois="T", batch_indices="I"),
        _parameters(Y="T"),
        (
            Attribute("coordinate_transformation_mode", ("half_pixel", "output_half_pixel")),
            Attribute("output_height", (1,), bounds=(0, math.inf)),
            Attribute("output_width", (1,), bounds=(0, math.inf)),
            Attribute("sampling_ratio", (0,), bounds=(0, 1024)),
            Attribute("spatial_scale", (1.0,), bounds=_ANY_NUMBER),
        ),
        _FLOAT_OVERLOADS,
        samplers.roi_align,
    ),
    Operator(
        "DeformConv",
        "Convolves an image, with each tap moved by an offset of its own.",
        _parameters(X="T", W="T", offset="T", B="T?", mask="T?"),
        _parameters(Y="T"),
        (
            Attribute("dilations", ((1, 1),), bounds=(1, _LONGEST)),
            Attribute("group", (1,), bounds=(1, math.inf)),
            Attribute("kernel_shape", ((0, 0),), bounds=(0, _LONGEST)),
            Attribute("offset_group", (1,), bounds=(1, math.inf)),
            Attribute("pads", ((0, 0, 0, 0),), bounds=(0, _LONGEST)),
            Attribute("strides", ((1, 1),), bounds=(1, _LONGEST)),
        ),
        _FLOAT_OVERLOADS,
        deform_conv.deform_conv,
        devices=("cpu",),
    ),
    Operator(
        "MatrixWarp",
        "Warps by an affine or perspective matrix.",
        _parameters(X="T", matrix="G", size="I"),
        _parameters(Y="T"),
        (
            *_SAMPLING,
            Attribute("units", ("normalized", "pixels", "fraction")),
            _CHANNELS_LAST,
            Attribute("divisor_guard", (0.0,), bounds=(0, math.inf)),
        ),
        _SAMPLER_OVERLOADS,
        samplers.matrix_warp,
    ),
    Operator(
        "FieldWarp",
        "Warps by a dense field of displacements or positions.",
        _parameters(X="T", field="G", coefficients="D?"),
        _parameters(Y="T"),
        (
            *_SAMPLING,
            _PIXEL_UNITS,
            Attribute("displacement", (1, 0)),
            _flag("reverse_components"),
            _CHANNELS_LAST,
            _PLANAR_GRID,
        ),
        (*_SAMPLER_OVERLOADS, *_BYTE_FIELD_OVERLOADS),
        samplers.field_warp,
    ),
    Operator(
        "WindowSample",
        "Samples a fixed window of offsets around each centre.",
        _parameters(X="T", centers="G", offsets="G"),
        _parameters(Y="T"),
        (*_SAMPLING, _PIXEL_UNITS, _CHANNELS_LAST),
        _SAMPLER_OVERLOADS,
        samplers.window_sample,
    ),
    Operator(
        "DeformableAttention",
        "Samples several feature levels, weights the samples and sums them.",
        _parameters(value="T", level_sizes="I", locations="G", weights="T", level_points="I?"),
        _parameters(Y="T"),
        (*_SAMPLING, Attribute("units", ("fraction", "normalized", "pixels"))),
        _sampler_overloads(FLOAT_TYPES),
        samplers.deformable_attention,
    ),
    Operator(
        "LocalCorrelation",
        "Multiplies each sample with its query's features, and sums over the channels.",
        _parameters(X="T", features="T", points="G", offsets="G?"),
        _parameters(Y="T"),
        (*_SAMPLING, _PIXEL_UNITS, *map(_flag, ("planar_image", "planar_features", "multiply_padding"))),
        _sampler_overloads(FLOAT_TYPES),
        samplers.local_correlation,
    ),
    Operator(
        "GridSampleGrad",
        "The gradients of GridSample. An output with an empty name is not computed.",
        _parameters(dY="T", X="T", grid="G"),
        _parameters(dX="T?", dgrid="G?"),
        (*_SAMPLING, _CHANNELS_LAST, _PLANAR_GRID, _flag("deterministic")),
        _sampler_overloads(FLOAT_TYPES),
        samplers.grid_sample_grad,
    ),
    Operator(
        "AffineGridGrad",
        "The gradient of AffineGrid.",
        _parameters(dgrid="T"),
        _parameters(dtheta="T"),
        (_ALIGN_CORNERS,),
        _FLOAT_OVERLOADS,
        samplers.affine_grid_grad,
    ),
    Operator(
        "ResizeTrilinearGrad",
        "The gradient of ResizeTrilinear.",
        _parameters(dY="T", input_size="I", target="S", coordinate_scales="D?"),
        _parameters(dX="T"),
        (_TRANSFORMATION, _CHANNELS_LAST),
        _resize_overloads(FLOAT_TYPES, TensorProto.DOUBLE, TensorProto.FLOAT),
        resizes.resize_grad,
    ),
)

OPERATORS = {operator.name: operator for operator in _TABLE}
