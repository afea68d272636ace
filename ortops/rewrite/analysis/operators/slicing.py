"""Operators that take parts of a tensor, or put parts side by side."""

from __future__ import annotations

from ortops._graph.facts import Interrupted, Unsupported
from ortops._graph.nodes import input_at
from ortops.rewrite.analysis.algebra import ONE, ZERO, Dims, Expr, Position, lift, total
from ortops.rewrite.analysis.functions import maximum, minimum, not_negative, quotient
from ortops.rewrite.analysis.positions import is_inside, static, wrapped
from ortops.rewrite.analysis.site import MOVEMENT_RULES, SHAPE_RULES, Site, rule

_BEYOND_ANY_LENGTH = 1 << 48
_MOST_PARTS, _MOST_DYNAMIC_PARTS = 64, 12
_OPEN_ENDS = (2**31 - 1, 2**63 - 1)  # ONNX Runtime reads these as "to the end", also when it goes backwards


def _replaced(items: tuple[Expr, ...], axis: int, *new: Expr) -> tuple[Expr, ...]:
    return (*items[:axis], *new, *items[axis + 1 :])


def _clamped(bound: Expr, length: Expr, low: int, high: Expr) -> Expr:
    if bound.number is not None and abs(static(bound)) >= _BEYOND_ANY_LENGTH:
        return high if bound.number > 0 else lift(low)
    if bound.number is not None and bound.number < 0:
        return maximum(bound + length, lift(low))
    if not not_negative(bound):
        raise Unsupported("the sign of one of its bounds depends on the inputs")
    return minimum(bound, high)


def _slices(site: Site) -> list[tuple[Expr, int, Expr]]:
    """The start, step and count on every axis."""
    dims, starts, ends = site.shape(0), site.required_values(1, "starts"), site.required_values(2, "ends")
    axes, steps = site.axes(3, len(dims)) or range(len(starts)), site.values(4) or [ONE] * len(starts)
    slices = [(ZERO, 1, length) for length in dims]
    for axis, start, end, step in zip(axes, starts, ends, map(static, steps), strict=True):
        length = dims[axis]
        if end in _OPEN_ENDS:
            end = lift(step * _BEYOND_ANY_LENGTH)
        if step > 0:
            start, end = _clamped(start, length, 0, length), _clamped(end, length, 0, length)
        elif start == -1:
            start, end = length - 1, _clamped(end, length, -1, length - 1)
        else:
            start, end = _clamped(start, length, 0, length - 1), _clamped(end, length, -1, length - 1)
        distance = maximum((end - start) * (1 if step > 0 else -1), ZERO)
        slices[axis] = (start, step, quotient(distance + (abs(step) - 1), lift(abs(step))))
    return slices


def _split_slices(site: Site) -> list[tuple[Expr, int, Expr]]:
    dims, axis, count = site.shape(0), site.axis(), len(site.node.outputs)
    part = site.output.index() or 0
    if (table := site.constant(1)) is not None and table.size == count:
        start, size = lift(int(table[:part].sum())), lift(int(table[part]))
    elif sizes := site.values(1, "split"):
        start, size = total(sizes[:part]), sizes[part]
    else:
        each = quotient(dims[axis] + (count - 1), lift(count))
        start, size = each * part, each if part < count - 1 else dims[axis] - each * part
    return [(start, 1, size) if i == axis else (ZERO, 1, x) for i, x in enumerate(dims)]


@rule(SHAPE_RULES, "Slice", "Split")
def _slice_dims(site: Site) -> list[Expr | None]:
    try:
        return [count for _, _, count in (_slices if site.node.op_type == "Slice" else _split_slices)(site)]
    except Unsupported as refusal:
        if isinstance(refusal, Interrupted) or not (axes := site.axes(3, len(site.shape(0)))):
            raise
        return [None if axis in axes else length for axis, length in enumerate(site.shape(0))]


@rule(SHAPE_RULES, "CenterCropPad")
def _centre_dims(site: Site) -> list[Expr]:
    dims = site.shape(0)
    axes = site.axes(2, len(dims)) or range(len(dims))
    given = dict(zip(axes, site.required_values(1), strict=True))
    return [given.get(axis, length) for axis, length in enumerate(dims)]


@rule(MOVEMENT_RULES, "Slice", "Split")
def _slice(site: Site, position: Position) -> Expr:
    slices = (_slices if site.node.op_type == "Slice" else _split_slices)(site)
    return site.element(0, [start + index * step for index, (start, step, _) in zip(position, slices, strict=True)])


@rule(SHAPE_RULES, "Concat")
def _concat_dims(site: Site) -> list[Expr]:
    axis, shapes = site.axis(), list(map(site.shape, site.operands))
    # ONNX Runtime does not compare the other lengths of an empty operand.
    columns = zip(*([dims for dims in shapes if dims[axis:][:1] != (0,)] or shapes[:1]), strict=True)
    return [total(x) if i == axis else min(x, key=lambda length: length.number is None) for i, x in enumerate(columns)]


@rule(MOVEMENT_RULES, "Concat")
def _concat(site: Site, position: Position) -> Expr:
    axis, candidates = site.axis(), []
    index = position[axis]
    if len(site.operands) > (_MOST_PARTS if site.dims[axis].number is not None else _MOST_DYNAMIC_PARTS):
        raise Interrupted("it joins too many tensors")
    for operand in site.operands:
        length = site.shape(operand)[axis]
        inside = len(site.operands) == 1 or is_inside(index, length)
        if inside:
            return site.element(operand, _replaced(position, axis, index))
        if inside is None:
            candidates.append(operand)
        index -= length
    # A stack of equal tensors, as for a batch, is the same whichever is read.
    if all(site.shape(operand)[axis] == 1 for operand in candidates):
        results = {site.element(operand, _replaced(position, axis, ZERO)) for operand in candidates}
        if len(results) == 1:
            return results.pop()
    raise Unsupported("it joins different tensors along an axis of the grid")


def pad_amounts(site: Site) -> list[tuple[Expr, Expr]]:
    rank, amounts = len(site.shape(0)), site.required_values(1, "pads")
    axes = site.axes(3, rank) or range(rank)
    given = dict(zip(axes, zip(amounts[: len(axes)], amounts[len(axes) :], strict=True), strict=True))
    return [given.get(axis, (ZERO, ZERO)) for axis in range(rank)]


@rule(SHAPE_RULES, "Pad")
def _pad_dims(site: Site) -> list[Expr]:
    return [before + length + after for length, (before, after) in zip(site.shape(0), pad_amounts(site), strict=True)]


@rule(MOVEMENT_RULES, "Pad")
def _pad(site: Site, position: Position) -> Expr:
    pads = pad_amounts(site)
    source = [index - before for index, (before, _) in zip(position, pads, strict=True)]
    inside = [pad == (0, 0) or is_inside(*axis) for pad, *axis in zip(pads, source, site.shape(0), strict=True)]
    if all(inside):
        return site.element(0, source)
    if False in inside and site.attribute("mode", "constant") == "constant" and "value" not in site.node.attributes:
        return ZERO if input_at(site.node, 2) is None else site.element(2, [ZERO] * len(site.shape(2)))
    raise Unsupported("it pads an axis of the grid")


@rule(SHAPE_RULES, "Gather")
def _gather_dims(site: Site) -> Dims:
    return _replaced(site.shape(0), site.axis(), *site.shape(1))


@rule(MOVEMENT_RULES, "Gather")
def _gather(site: Site, position: Position) -> Expr:
    axis = site.axis()
    end = axis + len(site.shape(1))
    index = wrapped(site.index(1, position[axis:end]), site.shape(0)[axis])
    return site.element(0, (*position[:axis], index, *position[end:]))


@rule(SHAPE_RULES, "GatherElements")
def _gather_elements_dims(site: Site) -> Dims:
    return site.shape(1)


@rule(MOVEMENT_RULES, "GatherElements")
def _gather_elements(site: Site, position: Position) -> Expr:
    axis = site.axis()
    return site.element(0, _replaced(position, axis, wrapped(site.index(1, position), site.shape(0)[axis])))


@rule(SHAPE_RULES, "GatherND")
def _gather_nd_dims(site: Site) -> Dims:
    *outer, depth = site.shape(1)
    return (*outer, *site.shape(0)[site.attribute("batch_dims", 0) + static(depth) :])


@rule(MOVEMENT_RULES, "GatherND")
def _gather_nd(site: Site, position: Position) -> Expr:
    (*outer, depth), batch = site.shape(1), site.attribute("batch_dims", 0)
    row = position[: len(outer)]
    picked = [wrapped(site.index(1, (*row, lift(i))), site.shape(0)[batch + i]) for i in range(static(depth))]
    return site.element(0, (*position[:batch], *picked, *position[len(outer) :]))
