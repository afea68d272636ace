"""Scatters that overwrite a regular block, which is how exporters write `grid[..., 0] = x`."""

from __future__ import annotations

from collections.abc import Sequence

from ortops._graph.facts import Unsupported
from ortops.rewrite.analysis.algebra import ZERO, Expr, Index, Position, lift
from ortops.rewrite.analysis.positions import axes_for, is_inside, position_of, static, strides, wrapped
from ortops.rewrite.analysis.site import MOVEMENT_RULES, Site, rule

_IRREGULAR = "it does not write a regular block"


def _update_for(targets: Sequence[Expr], axes: Sequence[Index], position: Position) -> Position | None:
    """Solves targets(axes) = position for the axes. None means that no update lands there."""
    solution: dict[Index, Expr] = {}
    hits = []
    for target, index in zip(targets, position, strict=True):
        steps, start = strides(target)
        if not steps:
            hits.append(is_inside(index - start, lift(1)))
            continue
        (axis, step), *others = steps.items()
        if others or axis in solution or axis not in axes or step not in (1, -1):
            raise Unsupported(_IRREGULAR)
        solution[axis] = (index - start) * step
        hits.append(is_inside(solution[axis], axis.length))
    if False in hits:
        return None
    if not all(hits) or any(axis.length != 1 and axis not in solution for axis in axes):
        raise Unsupported(_IRREGULAR)
    return tuple(solution.get(axis, ZERO) for axis in axes)


def _check_overwrites(site: Site) -> None:
    if site.attribute("reduction", "none") != "none":
        raise Unsupported("it reduces")


@rule(MOVEMENT_RULES, "ScatterND")
def _scatter_nd(site: Site, position: Position) -> Expr:
    _check_overwrites(site)
    *outer, last = site.shape(1)
    axes, depth = axes_for("update", outer), static(last)
    targets = [wrapped(site.index(1, (*position_of(axes), lift(i))), site.dims[i]) for i in range(depth)]
    update = _update_for(targets, axes, position[:depth])
    return site.element(0, position) if update is None else site.element(2, update + position[depth:])


@rule(MOVEMENT_RULES, "ScatterElements")
def _scatter_elements(site: Site, position: Position) -> Expr:
    _check_overwrites(site)
    axes, axis = axes_for("update", site.shape(1)), site.axis()
    targets = list(position_of(axes))
    targets[axis] = wrapped(site.index(1, targets), site.dims[axis])
    update = _update_for(targets, axes, position)
    return site.element(0, position) if update is None else site.element(2, update)
