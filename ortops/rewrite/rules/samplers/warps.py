"""Finds the fused operator that computes a sampler's grid as it goes."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence

import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops._graph.facts import Unsupported, kind
from ortops._graph.nodes import only_consumer, readers
from ortops.rewrite.analysis.algebra import Element, Expr, Index, product
from ortops.rewrite.analysis.positions import position_of
from ortops.rewrite.analysis.tracer import has_rule, is_movement
from ortops.rewrite.precedents import Precedents
from ortops.rewrite.report import node_label
from ortops.rewrite.rule import cheapest
from ortops.rewrite.rules.samplers.field import field_warp
from ortops.rewrite.rules.samplers.grid_tracers import GridTracer, GridTracers, PositionTracer
from ortops.rewrite.rules.samplers.matrix import matrix_warp
from ortops.rewrite.rules.samplers.sampler import Form, Fusion, Sampler
from ortops.rewrite.rules.samplers.views import rejoined, views_of
from ortops.rewrite.rules.samplers.window import window_sample
from ortops.rewrite.writing.delivery import deliver
from ortops.rewrite.writing.emitter import Emitter

# Transposing or copying a result with more channels can cost more time or memory than building its grid did.
_MOST_TRANSPOSED_CHANNELS, _MOST_COPIED_CHANNELS = 4, 3
_SMALL = 1 << 20  # elements, whose copy does not matter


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
    after = only_consumer(node.outputs[0])
    return after if after is not None and kind(after) == "Cast" and is_movement(after) else node


def _may_exceed(length: Expr, limit: int) -> bool:
    return length.number is None or length.number > limit


def _finish(emitter: Emitter, sampler: Sampler, result: Tensor) -> ir.Node:
    """Shapes the result, and returns the node that it replaces."""
    if not sampler.is_stacked:
        emitter.finish(result, dims := sampler.laid_out(sampler.batch, sampler.channels, sampler.grid_size))
        replaced = _last_copy(sampler.node)
        is_copied = kind(emitter.builder.nodes[-1]) == "Reshape" and replaced.outputs[0].is_graph_output()
        if is_copied and _may_exceed(sampler.channels, _MOST_COPIED_CHANNELS) and _may_exceed(product(dims), _SMALL):
            raise Unsupported("a Reshape would copy its result into an output, which takes more memory than its grid")
        return replaced
    channel, passes = Index("channel", sampler.channels), emitter.passes
    axes = [*sampler.axes, channel] if sampler.channels_last else [*sampler.outer, channel, *sampler.spatial]
    position = sampler.laid_out(sampler.point[0], position_of([channel])[0], sampler.point[1:])
    replaced = deliver(emitter, result, axes, sampler.node, position)
    if emitter.passes > passes and _may_exceed(channel.length, _MOST_TRANSPOSED_CHANNELS):
        raise Unsupported("its result would have to be transposed")
    return replaced


def _match(sampler: Sampler, coordinates: Sequence[Expr]) -> Fusion | None:
    sampler, coordinates = rejoined(sampler, coordinates)

    def write(operator: Callable[..., tuple[Tensor, Form, str]], units: str, emitter: Emitter) -> Fusion:
        emitter.measure(sampler.image)
        result, form, description = operator(emitter, sampler, coordinates, units)
        return Fusion(_finish(emitter, sampler, result), emitter, description, [sampler.node], form=form)

    for operator in (window_sample, matrix_warp, field_warp):
        ways = [functools.partial(write, operator, units) for units in ("pixels", "normalized")]
        if fusion := cheapest(sampler.shapes, ways):
            return fusion
    return None


class Warps:
    def __init__(self, tracers: GridTracers) -> None:
        self._tracers = tracers
        self._other_use = functools.cache(_other_use)
        self._precedents: Precedents[Fusion] = Precedents()

    def recall(self, sampler: Sampler) -> Fusion | None:
        return None if self._other_use(sampler.grid) else self._precedents.recall(_last_copy(sampler.node))

    def may_broadcast_field(self, sampler: Sampler) -> bool:
        """Tells whether only the run can tell that the field is as large as the grid, so that it would be copied."""
        if self._other_use(sampler.grid):
            return False
        own = {axis.name: axis for axis in sampler.spatial}
        atoms = (atom for x in self._tracers.get(GridTracer, sampler).coordinates(sampler) for atom in x.factors())
        fields = (x for x in atoms if isinstance(x, Element) and not sampler.shapes.is_fixed(x.value))
        return any(own.get(index.name, index) != index for x in fields if sampler.is_dense(x) for index in x.indices)

    def fuse(self, sampler: Sampler, fault: str | None) -> Fusion:
        """Raises Unsupported with the place where the analysis stopped. `fault` is what kept a sum from being fused."""
        if reason := self._other_use(sampler.grid):
            raise Unsupported(reason)
        stops: list[str] = []
        for policy, view in itertools.product((GridTracer, PositionTracer), views_of(sampler, self._tracers)):
            tracer = self._tracers.get(policy, view)
            coordinates = tracer.coordinates(view)
            elements = [atom for each in coordinates for atom in each.walk() if isinstance(atom, Element)]
            interruptions = [tracer.why(atom) for atom in elements if tracer.was_interrupted(atom)]
            is_computed = not all(isinstance(x.atom, Element) and x.atom.value is view.grid for x in coordinates)
            if is_computed and any(axis.length != 1 for axis in view.spatial) and (fusion := _match(view, coordinates)):
                fusion = dataclasses.replace(fusion, may_go_on=any(has_rule(atom.value) for atom in elements))
                if stop := fault or next(iter(interruptions), None):
                    return dataclasses.replace(fusion, detail=f"{fusion.detail}, up to {stop}")
                self._precedents.note(_last_copy(sampler.node), fusion)
                return fusion
            stops += interruptions or map(tracer.why, list(filter(view.varies, elements)) or elements)
        raise Unsupported(f"the analysis of its grid stopped at {stops[0]}" if stops else "its grid is one point")
