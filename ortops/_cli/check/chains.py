"""The original's nodes for a Resize with steps, and how far rounding in the Resize could move their result."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from ortops._cli.check import compare
from ortops._cli.check.graphs import Piece
from ortops._cli.check.heads import Evaluate
from ortops._cli.inputs import is_float
from ortops._graph.facts import kind

_MOST_LEVELS_OFF = 0.02  # of the elements, by the operator reference
_RANDOM_DRAWS = 4  # A Softmax does not notice when all of its inputs move alike.


def resize_in(reference: Piece, candidate: Piece) -> ir.Node | None:
    """The original's node that our operator Resize has taken over."""
    anchors = (node for node in reversed(reference.nodes) if kind(node) in ("Resize", "Upsample", "AveragePool"))
    return next(anchors, None) if "ortops::Resize" in map(kind, candidate.nodes) else None


def _nudged(resized: np.ndarray) -> Iterator[np.ndarray]:
    random = np.random.default_rng(0)
    for choices in ([1], [-1], *[[-1, 1]] * _RANDOM_DRAWS):
        signs = random.choice(np.array(choices, np.int8), resized.shape)
        if is_float(resized.dtype):
            sizes = compare.magnitudes(resized)
            step = compare.relative_rounding(resized.dtype) * (sizes + sizes.mean())
            yield (resized + signs * step).astype(resized.dtype)
        else:
            limits = np.iinfo(resized.dtype)
            yield np.clip(resized.astype(np.int64) + signs, limits.min, limits.max).astype(resized.dtype)


def swing(resize: ir.Node, result: ir.Value, expected: np.ndarray, differing: int, evaluate: Evaluate) -> np.ndarray:
    """How far each element moves when the resized values are off by their rounding, or a few of them by one level."""
    resized, moved = evaluate(resize.outputs[0], {}), np.zeros(expected.shape, np.float32)
    is_copied = resize.op_type != "AveragePool" and resize.attributes.get_string("mode", "nearest") == "nearest"
    is_rare = differing <= max(_MOST_LEVELS_OFF * expected.size, 1)
    for each in _nudged(resized) if is_float(resized.dtype) or (is_rare and not is_copied) else ():
        other = each if result is resize.outputs[0] else evaluate(result, {resize.outputs[0]: each})
        moved = np.maximum(moved, compare.distance(expected, other))
    return moved
