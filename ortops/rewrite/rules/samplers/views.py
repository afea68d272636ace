"""Sees a grid along the axes that it was computed on, where a Reshape has since joined or cut them."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Sequence

from ortops._graph.facts import kind, required_input
from ortops.rewrite.analysis.algebra import Expr
from ortops.rewrite.analysis.positions import Axes, joined
from ortops.rewrite.rules.samplers.grid_tracers import GridTracer, GridTracers
from ortops.rewrite.rules.samplers.sampler import Sampler


def _along(sampler: Sampler, axes: Axes) -> list[Sampler]:
    """With one image, the spatial axes that are too many can also be a batch."""
    outer, rank = axes.runs[0], sampler.rank
    spatial = list(axes.flat[len(outer) :])
    for axis in [axis for axis in spatial if axis.length == 1][: len(spatial) - rank]:
        spatial.remove(axis)
    views = [sampler.over(outer, spatial, axes.position)]
    if len(spatial) > rank and sampler.image_batch == 1:
        views.append(sampler.over([*outer, *spatial[:-rank]], spatial[-rank:], axes.position))
    return views


def _before_reshape(sampler: Sampler) -> list[Sampler]:
    """For a grid whose last step only gives its points other rows, which no cut may reach: 4 × 6 from 6 × 4."""
    node, dims = sampler.grid.producer(), sampler.shapes.of(sampler.grid)
    if node is None or kind(node) != "Reshape" or sampler.planar:
        return []
    source = sampler.shapes.get(required_input(node, 0)) or dims
    if source == dims or (len(source), source[0], source[-1]) != (len(dims), dims[0], dims[-1]):
        return []
    earlier = copy.copy(sampler)
    earlier.grid = required_input(node, 0)
    return _along(earlier, Axes.whole("output", source[:-1]))


def views_of(sampler: Sampler, tracers: GridTracers) -> list[Sampler]:
    """Cuts the axes one by one, as the analysis runs into the need. The finest view comes first."""
    axes, views, found = sampler.grid_axes, [sampler], [sampler]
    while True:
        tracer = tracers.get(GridTracer, views[0])
        tracer.coordinates(views[0])
        if (finer := axes.after(tracer.cut(views[0]))) is None:
            return found + _before_reshape(sampler)
        axes, views = finer, _along(sampler, finer)
        found = views + found


def rejoined(sampler: Sampler, coordinates: Sequence[Expr]) -> tuple[Sampler, Sequence[Expr]]:
    """Joins spatial axes that are too many, where they are the parts of one. The view's `point` is then of no use."""
    if len(sampler.spatial) > sampler.rank:
        for number, pair in enumerate(itertools.pairwise(sampler.spatial)):
            if found := joined(coordinates, *pair):
                spatial = [*sampler.spatial[:number], found[0], *sampler.spatial[number + 2 :]]
                return rejoined(sampler.over(sampler.outer, spatial, ()), found[1])
    return sampler, coordinates
