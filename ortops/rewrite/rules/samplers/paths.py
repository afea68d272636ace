"""Where a sampler's result goes, as far as a fused sum could take that in."""

from __future__ import annotations

import functools

import onnx_ir as ir

from ortops._graph.facts import kind
from ortops.rewrite.analysis.operators.contractions import CONTRACTIONS
from ortops.rewrite.writing.delivery import Paths

_ADDITIONS, _REDUCTIONS = ("Add", "Sum", *CONTRACTIONS), ("ReduceMean", *CONTRACTIONS)


class SumPaths:
    def __init__(self) -> None:
        self.whole = Paths(("Div", "Mul", *_ADDITIONS, *_REDUCTIONS)).of
        self.weighting = Paths(("Mul", *_ADDITIONS)).of
        self._scaling = Paths(("Div", "Mul", *_REDUCTIONS)).of
        self.kind = functools.cache(kind)

    def weighted_sums(self, result: ir.Value) -> list[ir.Node]:
        """The nodes that might complete a weighted sum of the samples, the most complete first."""
        return [node for node in reversed(self.weighting(result)) if self.kind(node) in _ADDITIONS]

    def to_reduction(self, result: ir.Value) -> list[ir.Node]:
        """The nodes up to the first one that sums along an axis, or none."""
        path = self._scaling(result)
        return next((path[:count] for count, node in enumerate(path, 1) if self.kind(node) in _REDUCTIONS), [])

    def is_summed(self, result: ir.Value) -> bool:
        return bool(self.weighted_sums(result) or self.to_reduction(result))
