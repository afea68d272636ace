"""Settings and tensors that the kernel tests share."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from kernel_reference import base_coordinates, from_pixels, to_pixels
from op_runner import run_op

MODES = ("linear", "nearest", "cubic")
PADDINGS = ("zeros", "border", "reflection")
FLOAT_TYPES = (np.float32, np.float64, np.float16, ml_dtypes.bfloat16)
LABEL_TYPES = (np.int16, np.int32, np.int64)


def _name(value):
    if isinstance(value, dict):
        return "-".join(map(str, value.values()))
    return getattr(value, "__name__", None) if isinstance(value, type) else str(value).replace(" ", "")


def each(name, values):
    return pytest.mark.parametrize(name, list(values), ids=_name)


def samplings(modes=MODES):
    combinations = itertools.product(modes, PADDINGS, (0, 1))
    return [dict(zip(("mode", "padding_mode", "align_corners"), values, strict=True)) for values in combinations]


def type_pairs(image_types):
    """Each image type with each coordinate type that it takes."""
    return [(image, grid) for image in image_types for grid in FLOAT_TYPES if grid in (image, np.float32, np.float64)]


each_rank = each("r", (2, 3))
each_layout = each("channels_last", (0, 1))


def random_image(rng, shape, dtype=np.float32):
    if np.issubdtype(dtype, np.integer):
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return rng.standard_normal(shape).astype(dtype)


def make_grid(rng, kind, batch, size, dtype=np.float32):
    """Kernels choose their path by how a vector's points lie, so each kind of grid reaches different code."""
    r = len(size)
    base = np.broadcast_to(base_coordinates(size, "normalized", 0), (batch, *size, r))
    if kind == "random":
        grid = rng.uniform(-1.4, 1.4, base.shape)
    elif kind == "inside":
        grid = rng.uniform(-0.7, 0.7, base.shape)
    elif kind == "far":
        grid = rng.uniform(-3.5, 3.5, base.shape)
    elif kind == "smooth":
        grid = 1.05 * base + 0.04 * np.sin(4 * base[..., ::-1] + rng.uniform(0, 6, (batch, *[1] * r, r)))
    elif kind == "mirrored":
        grid = -0.97 * base + 0.013
    else:
        angle = np.radians({"tilted": 7, "rotated": 40, "quarter_turn": 90}[kind])
        rotation = np.eye(r)
        rotation[np.ix_([0, -1], [0, -1])] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        grid = base @ rotation.T + rng.uniform(-0.05, 0.05, (batch, *[1] * r, r))
    return grid.astype(dtype)


def off_the_kinks(grid, spatial, align_corners):
    """Moves points away from pixel centres and edges, where derivatives jump and rounding picks the side."""
    halves = 2 * to_pixels(grid, spatial, "normalized", align_corners)
    pixels = (np.floor(halves) + np.clip(halves % 1, 0.05, 0.95)) / 2
    return from_pixels(pixels, spatial, "normalized", align_corners).astype(grid.dtype)


def run_in_layout(op_type, *inputs, **arguments):
    """Like run_op, but takes and returns the default layouts whatever `channels_last` and `planar_grid` say."""
    images, grids = {"GridSampleGrad": ((0, 1), (2,))}.get(op_type, ((0,), (1,)))
    inputs = list(inputs)
    if arguments.get("channels_last"):
        for index in images:
            inputs[index] = np.moveaxis(inputs[index], 1, -1)
    if arguments.get("planar_grid"):
        for index in grids:
            inputs[index] = np.moveaxis(inputs[index], -1, 1)
    result = run_op(op_type, *inputs, **arguments)
    image, grid = result if isinstance(result, list) else (result, None)
    image = np.moveaxis(image, -1, 1) if arguments.get("channels_last") else image
    return image if grid is None else (image, np.moveaxis(grid, 1, -1) if arguments.get("planar_grid") else grid)
