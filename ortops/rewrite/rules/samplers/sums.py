"""Finds the samplers that fuse with a sum of their samples, and proves each kind of block once."""

from __future__ import annotations

import collections
from collections.abc import Callable, Container

import onnx_ir as ir

from ortops.rewrite.precedents import Precedents
from ortops.rewrite.rules.samplers.paths import SumPaths
from ortops.rewrite.rules.samplers.sampler import Fusion, Sampler


class Sums:
    """`prove` finds the fusions of one operator. `fused` are the samplers that have one already."""

    def __init__(self, prove: Callable[[Sampler], Fusion | None], paths: SumPaths, fused: Container[ir.Node]) -> None:
        self._prove, self._paths, self._fused = prove, paths, fused
        # By the operators after the sampler, and then by the place among those at which the block ends.
        self._precedents: dict[tuple[str, ...], dict[int, Precedents[Fusion]]] = {}
        self._is_recalled: dict[ir.Node, bool] = {}  # for the last node of each fusion

    def fuse(self, sampler: Sampler) -> Fusion | None:
        path = self._paths.whole(sampler.node.outputs[0])
        if not path or any(map(self._is_recalled.get, path)):
            return None
        precedents = self._precedents.setdefault(
            tuple(map(self._paths.kind, path)), collections.defaultdict(Precedents)
        )
        for place, earlier in precedents.items() if self._is_recalled.keys().isdisjoint(path) else ():
            if (fusion := earlier.recall(path[place])) and sampler.node in fusion.subjects and self._is_free(fusion):
                self._is_recalled[fusion.node] = True
                return fusion
        if (fusion := self._prove(sampler)) and fusion.node in path:
            self._is_recalled[fusion.node] = False
            # A correlation's proof reads its sum without a tracer.
            sampler.shapes.explained.update(node.outputs[0] for node in path[: path.index(fusion.node)])
            precedents[path.index(fusion.node)].note(fusion.node, fusion)
        return fusion

    def _is_free(self, fusion: Fusion) -> bool:
        """Blocks with the same nodes may differ in who else reads the samples."""
        end, path = fusion.node, self._paths.whole
        return all(x not in self._fused and x.graph is end.graph and end in path(x.outputs[0]) for x in fusion.subjects)
