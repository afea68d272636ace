"""One ordinary call of each operator, at any batch size, channel count, scale, rank and layout."""

import numpy as np
import pytest
from op_runner import feeds_of

from ortops import builders
from ortops._schema.operators import OPERATORS

# The inputs that are read on the host, even beside a CUDA kernel.
SIZE_INPUTS = ("size", "target", "input_size", "level_sizes", "level_points", "coefficients", "coordinate_scales")
_ONLY_RANKS = {"ResizeTrilinear": 3, "ResizeTrilinearGrad": 3, "ResizeNearest": 3, "Resize2D": 2, "RoiAlign": 2}
each_operator = pytest.mark.parametrize("op_type", list(OPERATORS))


def example_inputs(op_type, batch=2, channels=3, scale=1, r=2, dtype=np.float32, channels_last=0, planar_grid=0):
    """Returns the inputs by name. `scale` multiplies the last two spatial axes."""
    rng = np.random.default_rng(0)
    r = _ONLY_RANKS.get(op_type, r)
    channels_last = channels_last and attributes_of(op_type, channels_last=1)
    spatial, size = (3, 4 * scale, 6 * scale)[-r:], (2, 5 * scale, 7 * scale)[-r:]

    def tensor(*shape):
        return rng.uniform(-1.1, 1.1, shape).astype(dtype)

    def image(spatial):
        return tensor(batch, *spatial, channels) if channels_last else tensor(batch, channels, *spatial)

    def grid():
        return tensor(batch, r, *size) if planar_grid else tensor(batch, *size, r)

    def attention():
        levels, samples = np.array([spatial, size]), (batch, 5 * scale**2, 2, 2, 4)
        value = tensor(batch, levels.prod(1).sum(), 2, channels)
        return value, levels, np.abs(tensor(*samples, r)), tensor(*samples)

    def regions():
        count = batch * 3 * scale
        corners = np.sort((tensor(count, 2, 2) + 1) / 2 * spatial[::-1], axis=1)
        return image(spatial), corners.reshape(count, 4).astype(dtype), np.arange(count) // (3 * scale)

    def correlation():
        queries = (batch, 5 * scale**2)
        return tensor(batch, *spatial, channels), tensor(*queries, channels), 1 + 2 * tensor(*queries, 9, r)

    inputs = {
        "GridSample": lambda: (image(spatial), grid()),
        "AffineGrid": lambda: (tensor(batch, r, r + 1), np.array([batch, channels, *size])),
        "ResizeTrilinear": lambda: (image(spatial), np.array([0.7, 1.3, 2])),
        "ResizeNearest": lambda: (image(spatial), np.array(size)),
        "Resize2D": lambda: (image(spatial), np.array(size)),
        "ResizeArgMax": lambda: (image(spatial), np.array(size)),
        "ResizeSoftmaxSum": lambda: (image(spatial), np.array(size), tensor(channels)),
        "RoiAlign": regions,
        "MatrixWarp": lambda: (image(spatial), tensor(batch, r, r + 1), np.array(size)),
        "FieldWarp": lambda: (image(spatial), grid()),
        "WindowSample": lambda: (image(spatial), 2 + tensor(batch, 5 * scale**2, r), tensor(9, r)),
        "DeformableAttention": attention,
        "LocalCorrelation": correlation,
        "GridSampleGrad": lambda: (image(size), image(spatial), grid()),
        "AffineGridGrad": lambda: (tensor(batch, *size, r),),
        "ResizeTrilinearGrad": lambda: (image(size), np.array(spatial), np.array(size)),
    }[op_type]()
    return feeds_of(op_type, inputs)


def attributes_of(op_type, **wanted):
    """Returns those of the wanted attributes that the operator has."""
    return {each.name: wanted[each.name] for each in OPERATORS[op_type].attributes if each.name in wanted}


def example_node(op_type, inputs, **attributes):
    outputs = [each.name for each in OPERATORS[op_type].outputs]
    return builders.make_node(op_type, list(inputs), outputs, **attributes_of(op_type, **attributes))


def example_model(op_type, inputs, **attributes):
    """Returns a model in which the sizes are constants, and its feeds."""
    constants = {name: array for name, array in inputs.items() if name in SIZE_INPUTS}
    feeds = {name: array for name, array in inputs.items() if name not in SIZE_INPUTS}
    return builders.make_model(example_node(op_type, inputs, **attributes), feeds, constants), feeds


def declared_shape(value_info):
    tensor_type = value_info.type.tensor_type
    dims = [dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in tensor_type.shape.dim]
    return tuple(dims) if tensor_type.HasField("shape") else None
