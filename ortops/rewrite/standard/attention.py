"""The samplers that sum their samples: DeformableAttention and LocalCorrelation."""

from __future__ import annotations

from collections.abc import Iterator

from ortops._graph.builder import Tensor
from ortops.rewrite.standard.call import Call, arithmetic_type, last_axis_second, with_one_batch
from ortops.rewrite.standard.warps import sample_table, window_points


def _by_level(tensor: Tensor, levels: int, level_points: Tensor | None) -> Iterator[Tensor]:
    """Yields each level's part of the locations or the weights, with its points along axis 3."""
    if level_points is None:
        yield from (tensor.take(level, axis=3) for level in range(levels))
        return
    start = level_points.like([0])
    for level in range(levels):
        end = start + level_points.take([level])
        yield tensor.op("Slice", start, end, [3])
        start = end


def deformable_attention(
    call: Call,
    value: Tensor,
    level_sizes: Tensor,
    locations: Tensor,
    weights: Tensor,
    level_points: Tensor | None = None,
) -> Tensor:
    """One sampler for each level, with the heads folded into the batch."""
    r = call.spatial_rank(call.length(1, 1), call.length(2, -1))
    clues = (call.length(2, 3), call.length(3, 3)) if level_points is None else (call.length(4, 0),)
    levels = call.known("number of levels", call.length(1, 0), *clues)
    dtype, weights_rank = arithmetic_type(value, locations), 5 if level_points is None else 4
    planes = value.cast(arithmetic_type(value)).transpose(0, 2, 3, 1)
    planes, locations = with_one_batch(call, planes, locations.cast(dtype), 2, (4, weights_rank + 1))
    batch, heads, channels = (planes.shape().take([axis]) for axis in range(3))
    folded, queries = batch * heads, weights.shape().take([1])

    start = level_sizes.like([0])
    terms = []
    weights = weights.cast(dtype)
    parts = zip(_by_level(locations, levels, level_points), _by_level(weights, levels, level_points), strict=True)
    for level, (located, weight) in enumerate(parts):
        size, points = level_sizes.take(level), weight.shape().take([3])
        end = start + size.op("ReduceProd")
        image = planes.op("Slice", start, end, [3]).reshape(folded.concat(channels, size))
        located = located.transpose(0, 2, 1, 3, 4).reshape(folded.concat(queries, points, [r]))
        samples = sample_table(call, image, located, r)
        samples = samples.reshape(batch.concat(heads, channels, queries, points))
        weight = weight.cast(samples.dtype).transpose(0, 2, 1, 3).unsqueeze(2)
        terms.append((samples * weight).op("ReduceSum", [4], keepdims=0))
        start = end
    return sum(terms[1:], terms[0]).transpose(0, 3, 1, 2).cast(value.dtype)


def local_correlation(
    call: Call, image: Tensor, features: Tensor, points: Tensor, offsets: Tensor | None = None
) -> Tensor:
    r = call.spatial_rank(call.rank_beyond(0, 2), call.length(2, -1))
    located = points.cast(arithmetic_type(image, points)) if offsets is None else window_points(image, points, offsets)
    planes = image.cast(arithmetic_type(image))
    planes = planes if call["planar_image"] else last_axis_second(planes, r + 2)
    samples = sample_table(call, *with_one_batch(call, planes, located, 2, (r + 2, 4)), r)
    features = features.cast(samples.dtype)
    products = samples * (features if call["planar_features"] else features.transpose(0, 2, 1)).unsqueeze(3)
    return products.op("ReduceSum", [1], keepdims=0).cast(image.dtype)
