"""Finds the fused operator that computes a sampler's grid as it goes."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import onnx_ir as ir

from ortops.rewrite._analysis.algebra import Element, Expr, Index
from ortops.rewrite._analysis.tracer import is_movement
from ortops.rewrite._fusions.emitter import Emitter
from ortops.rewrite._fusions.field import field_warp
from ortops.rewrite._fusions.grid_tracers import GridTracer, PositionTracer
from ortops.rewrite._fusions.matrix import matrix_warp
from ortops.rewrite._fusions.sampler import Fusion, Sampler, cheapest
from ortops.rewrite._fusions.window import window_sample
from ortops.rewrite._graph.facts import Unsupported, kind
from ortops.rewrite.report import node_label


def readers(value: ir.Value) -> Iterator[ir.Node]:
    """The nodes that read more of the value than its shape."""
    return (node for node in value.consumers() if kind(node) != "Shape")


def _other_use(grid: ir.Value) -> str | None:
    """Says why a grid is built anyway, so that fusing saves nothing."""
    if grid.producer() is None:
        return None
    if grid.is_graph_output():
        return "its grid is also an output"
    others = (node for node in readers(grid) if kind(node) != "ortops::GridSample" or node.inputs[0] is grid)
    return next((f"its grid is also read by {node.op_type} '{node_label(node)}'" for node in others), None)


def _last_copy(node: ir.Node) -> ir.Node:
    """Exporters cast a result to the type that it has, and before an output the runtime makes that a real copy."""
    result = node.outputs[0]
    after = result.consumers()
    if result.is_graph_output() or len(after) != 1 or after[0].graph is not node.graph:
        return node
    return after[0] if kind(after[0]) == "Cast" and is_movement(after[0]) else node


def _match(sampler: Sampler, coordinates: Sequence[Expr]) -> Fusion | None:
    def write(operator: Callable[..., str], units: str, emitter: Emitter) -> Fusion:
        return Fusion([sampler.node], _last_copy(sampler.node), emitter, operator(emitter, sampler, coordinates, units))

    for operator in (window_sample, matrix_warp, field_warp):
        ways = [functools.partial(write, operator, units) for units in ("pixels", "normalized")]
        if fusion := cheapest(sampler.shapes, ways):
            return fusion
    return None


class Warps:
    def __init__(self) -> None:
        self._tracers: dict[tuple[type[GridTracer], tuple[Index, ...]], GridTracer] = {}
        self._other_use = functools.cache(_other_use)

    def fuse(self, sampler: Sampler) -> Fusion:
        """Raises Unsupported with the place where the analysis stopped."""
        if reason := self._other_use(sampler.grid):
            raise Unsupported(reason)
        stops: list[str] = []
        for policy in (GridTracer, PositionTracer):
            tracer = self._tracers.setdefault((policy, sampler.axes), policy(sampler))
            coordinates = tracer.coordinates(sampler)
            elements = [atom for each in coordinates for atom in each.walk() if isinstance(atom, Element)]
            interruptions = [tracer.why(atom) for atom in elements if tracer.was_interrupted(atom)]
            is_computed = not all(isinstance(x.atom, Element) and x.atom.value is sampler.grid for x in coordinates)
            if (
                is_computed
                and any(axis.length != 1 for axis in sampler.spatial)
                and (fusion := _match(sampler, coordinates))
            ):
                return dataclasses.replace(fusion, interruption=next(iter(interruptions), None))
            stops += interruptions or map(tracer.why, list(filter(sampler.varies, elements)) or elements)
        raise Unsupported(f"the analysis of its grid stopped at {stops[0]}" if stops else "its grid is one point")
