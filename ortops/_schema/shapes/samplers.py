"""The samplers and their grids."""

from __future__ import annotations

import math

from ortops._schema.shapes.tensors import (
    Attributes,
    Dim,
    Known,
    Shape,
    Shapes,
    check_gradient,
    dims_of,
    join_image,
    last_length,
    rank_of,
    same,
    sizes_in,
    spatial_rank,
    split_image,
)


def _shared_batch(names: str, first: Dim, second: Dim) -> Dim:
    """A batch of 1 serves any other. Of two unlike symbols, either may turn out to be that 1."""
    if first == 1 or second in (1, first):
        return second if first == 1 else first
    if isinstance(first, int) and isinstance(second, int):
        raise ValueError(f"the batch sizes of {names} must agree or be 1, but are {first} and {second}")
    return next((dim for dim in (first, second) if isinstance(dim, int)), None)


def _sample_on(name: str, image: Known, grid: Known, attributes: Attributes) -> Shape | None:
    r = spatial_rank(("the rank of X", rank_of(image), 2), (f"the rank of {name}", rank_of(grid), 2))
    if r is None:
        return None
    batch, channels, _ = split_image("X", image, r, attributes)
    if attributes["planar_grid"]:
        grid_batch, _, *points = dims_of(name, grid, None, r, *[None] * r)
    else:
        grid_batch, *points, _ = dims_of(name, grid, None, *[None] * r, r)
    return join_image(_shared_batch(f"X and {name}", batch, grid_batch), channels, points, attributes)


def grid_sample(attributes: Attributes, image: Known, grid: Known) -> Shapes:
    return [_sample_on("grid", image, grid, attributes)]


def affine_grid(attributes: Attributes, theta: Known, size: Known) -> Shapes:
    _, rows, columns = dims_of("theta", theta, None, None, None)
    r = spatial_rank(
        ("the number of rows of theta", rows, 0),
        ("the number of columns of theta", columns, 1),
        ("the length of size", last_length(size), 2),
    )
    if r is None:
        return [None]
    batch = dims_of("theta", theta, None, r, r + 1)[0]
    size_batch, _, *spatial = sizes_in("size", size, r + 2, unused=1)
    return [(same("the batch sizes of theta and size", batch, size_batch), *spatial, r)]


def matrix_warp(attributes: Attributes, image: Known, matrix: Known, size: Known) -> Shapes:
    matrix_batch, rows, columns = dims_of("matrix", matrix, None, None, None)
    r = spatial_rank(
        ("the rank of X", rank_of(image), 2),
        ("the number of columns of matrix", columns, 1),
        ("the length of size", last_length(size), 0),
    )
    if r is None:
        return [None]
    dims_of("matrix", matrix, None, None, r + 1)
    if isinstance(rows, int) and rows not in (r, r + 1):
        raise ValueError(f"matrix must have {r} or {r + 1} rows, but has {rows}")
    batch, channels, _ = split_image("X", image, r, attributes)
    batch = _shared_batch("X and matrix", batch, matrix_batch)
    return [join_image(batch, channels, sizes_in("size", size, r), attributes)]


def field_warp(attributes: Attributes, image: Known, field: Known, coefficients: Known | None = None) -> Shapes:
    shape = _sample_on("field", image, field, attributes)
    if shape is not None and coefficients is not None:
        dims_of("coefficients", coefficients, len(shape) - 2, 3)
    return [shape]


def window_sample(attributes: Attributes, image: Known, centers: Known, offsets: Known) -> Shapes:
    r = spatial_rank(
        ("the rank of X", rank_of(image), 2),
        ("the last axis of centers", last_length(centers), 0),
        ("the last axis of offsets", last_length(offsets), 0),
    )
    batch, channels, _ = split_image("X", image, r, attributes) if r else (None, None, ())
    centers_batch, points, _ = dims_of("centers", centers, None, None, r)
    window, _ = dims_of("offsets", offsets, None, r)
    batch = _shared_batch("X and centers", batch, centers_batch)
    return [join_image(batch, channels, (points, window), attributes)]


def _check_level_points(level_points: Known, levels: Dim, points: Dim) -> None:
    levels = same(
        "the numbers of levels in level_sizes and level_points", levels, *dims_of("level_points", level_points, None)
    )
    if isinstance(levels, int):
        counts = [count for count in sizes_in("level_points", level_points, levels) if isinstance(count, int)]
        if 0 in counts:
            raise ValueError(f"level_points must be positive, but is {counts}")
        if len(counts) == levels:
            same("the numbers of points in locations and level_points", points, sum(counts))


def deformable_attention(
    attributes: Attributes,
    value: Known,
    level_sizes: Known,
    locations: Known,
    weights: Known,
    level_points: Known | None = None,
) -> Shapes:
    r = spatial_rank(
        ("the last axis of level_sizes", last_length(level_sizes), 0),
        ("the last axis of locations", last_length(locations), 0),
    )
    batch, pixels, heads, channels = dims_of("value", value, None, None, None, None)
    levels, _ = dims_of("level_sizes", level_sizes, None, r)
    rank = 5 if level_points is None else 4
    located = dims_of("locations", locations, *[None] * rank, r)
    weighted = dims_of("weights", weights, *[None] * rank)
    points = same("the numbers of points in locations and weights", located[rank - 1], weighted[rank - 1])
    if level_points is None:
        same("the numbers of levels in level_sizes, locations and weights", levels, located[3], weighted[3])
    else:
        _check_level_points(level_points, levels, points)
    queries_batch = same("the batch sizes of locations and weights", located[0], weighted[0])
    sizes = level_sizes.values
    if r and sizes is not None and all(isinstance(size, int) for size in sizes):
        if any(size < 0 for size in sizes):
            raise ValueError(f"level_sizes must not be negative, but is {list(sizes)}")
        total = sum(math.prod(sizes[start : start + r]) for start in range(0, len(sizes), r))
        same("the numbers of pixels in value and level_sizes", pixels, total)
    return [
        (
            _shared_batch("value and locations", batch, queries_batch),
            same("the numbers of queries in locations and weights", located[1], weighted[1]),
            same("the numbers of heads in value, locations and weights", heads, located[2], weighted[2]),
            channels,
        )
    ]


def local_correlation(
    attributes: Attributes, image: Known, features: Known, points: Known, offsets: Known | None = None
) -> Shapes:
    r = spatial_rank(
        ("the rank of X", rank_of(image), 2),
        ("the last axis of points", last_length(points), 0),
        ("the last axis of offsets", last_length(offsets or Known()), 0),
    )
    layout = {"channels_last": 1 - attributes["planar_image"]}
    batch, channels, _ = split_image("X", image, r, layout) if r else (None, None, ())
    features_batch, *others = dims_of("features", features, None, None, None)
    queries, features_channels = others[::-1] if attributes["planar_features"] else others
    if offsets is None:
        points_batch, centers, window, _ = dims_of("points", points, None, None, None, r)
    else:
        points_batch, centers, _ = dims_of("points", points, None, None, r)
        window, _ = dims_of("offsets", offsets, None, r)
    same("the numbers of channels in X and features", channels, features_channels)
    queries_batch = same("the batch sizes of features and points", features_batch, points_batch)
    queries = same("the numbers of queries in features and points", queries, centers)
    return [(_shared_batch("X and points", batch, queries_batch), queries, window)]


def roi_align(attributes: Attributes, image: Known, rois: Known, batch_indices: Known) -> Shapes:
    _, channels, _ = split_image("X", image, 2, attributes)
    counts = dims_of("rois", rois, None, 4)[0], dims_of("batch_indices", batch_indices, None)[0]
    regions = same("the numbers of regions in rois and batch_indices", *counts)
    return [(regions, channels, attributes["output_height"], attributes["output_width"])]


def grid_sample_grad(attributes: Attributes, gradient: Known, image: Known, grid: Known) -> Shapes:
    output = _sample_on("grid", image, grid, attributes)
    if output is not None:
        same("the batch sizes of X and grid", *(each.shape[0] for each in (image, grid) if each.shape))
        check_gradient(gradient, output)
    return [image.shape, grid.shape]


def affine_grid_grad(attributes: Attributes, gradient: Known) -> Shapes:
    r = spatial_rank(("the rank of dgrid", rank_of(gradient), 2))
    if r is None:
        return [(None, None, None)]
    return [(dims_of("dgrid", gradient, *[None] * (r + 1), r)[0], r, r + 1)]
