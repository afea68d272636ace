"""DeformableAttention: one sampler for each level, with the heads folded into the batch."""

from __future__ import annotations

from ortops.rewrite._expansions.call import Call, arithmetic_type
from ortops.rewrite._expansions.warps import sample_table
from ortops.rewrite._graph.builder import Tensor


def deformable_attention(call: Call, value: Tensor, level_sizes: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
    r = call.spatial_rank(call.length(1, 1), call.length(2, -1))
    levels = call.known("number of levels", call.length(1, 0), call.length(2, 3), call.length(3, 3))
    batch, heads, channels = (value.shape().take([axis]) for axis in (0, 2, 3))
    queries, points = (weights.shape().take([axis]) for axis in (1, 4))
    folded = batch * heads
    planes = value.cast(arithmetic_type(value)).transpose(0, 2, 3, 1)
    locations = locations.cast(arithmetic_type(value, locations))

    start = level_sizes.like([0])
    terms = []
    for level in range(levels):
        size = level_sizes.take(level)
        end = start + size.op("ReduceProd")
        image = planes.op("Slice", start, end, [3]).reshape(folded.concat(channels, size))
        located = locations.take(level, axis=3).transpose(0, 2, 1, 3, 4).reshape(folded.concat(queries, points, [r]))
        samples = sample_table(call, image, located, r)
        weight = weights.cast(samples.dtype).take(level, axis=3).transpose(0, 2, 1, 3)
        terms.append((samples * weight.reshape(folded.concat([1], queries, points))).op("ReduceSum", [3], keepdims=0))
        start = end
    total = sum(terms[1:], terms[0]).reshape(batch.concat(heads, channels, queries))
    return total.transpose(0, 3, 1, 2).cast(value.dtype)
