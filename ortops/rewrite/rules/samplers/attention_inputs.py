"""Traces deformable attention's images and grids back to the tensors that they were cut from."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops._graph.facts import Unsupported, element_type
from ortops.rewrite.analysis.algebra import ONE, ZERO, Element, Expr, Index, Position, names_of, product, total
from ortops.rewrite.analysis.positions import axes_for, check_block, lengths, position_of, ravel
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.site import Site
from ortops.rewrite.analysis.tracer import MovementTracer, is_movement
from ortops.rewrite.rules.samplers.precision import CoordinateTracer
from ortops.rewrite.rules.samplers.sampler import Sampler
from ortops.rewrite.writing.assembly import assemble, scaled_element
from ortops.rewrite.writing.emitter import Emitter


class LocationTracer(CoordinateTracer):
    """Undoes a change of units that is the same for all levels, such as 2 × locations - 1, and no more."""

    def enter(self, node: ir.Node, element: Element) -> None:
        if is_movement(node) or self.shapes.is_fixed(element.value):
            return
        if sum(product(self.shapes.of(operand)) != ONE for operand in filter(None, node.inputs)) > 1:
            raise Unsupported("it combines tensors")

    def keep(self, site: Site, element: Element, result: Expr) -> None:
        if result.indices and scaled_element(result) is None:
            raise Unsupported("it is not a change of units")


def _whole_sequence(levels: Sequence[tuple[Expr, Sequence[Index]]], sequence: Index) -> Expr | None:
    """If the levels lie one after another in one tensor, returns that tensor's element along `sequence`."""
    first, pixels = levels[0][0].atom, levels[0][1]
    if not isinstance(first, Element):
        return None

    def position(index: Expr) -> Position:
        replacements: dict = {**dict.fromkeys(pixels, ZERO), pixels[-1]: index}
        return tuple(each.substitute(replacements) for each in first.position)

    start = ZERO
    for formula, axes in levels:
        if formula.atom != Element(first.value, position(start + ravel(position_of(axes), lengths(axes)))):
            return None
        start += product(lengths(axes))
    whole = Element(first.value, position(sequence.expr))
    try:
        check_block(whole)
    except Unsupported:
        return None
    return whole.expr


def _is_view(shapes: Shapes, element: Expr, axes: Sequence[Index], dtype: ir.DataType) -> bool:
    """Tells whether a Reshape is enough to give the element's tensor these axes."""
    with contextlib.suppress(Unsupported):
        if names_of([element]) <= names_of(axes):
            assemble(Emitter(shapes, most_passes=0), {(): element}, [], axes, dtype)
            return True
    return False


def value_input(
    emitter: Emitter,
    moves: MovementTracer,
    images: Sequence[tuple[Sampler, Expr, Expr]],
    batch: Index,
    inner: Sequence[Index],
    may_share: bool,
) -> Tensor:
    """Returns [batch, all pixels, *inner] from each level's sampler, and the batch and channel that it is read at.

    With `may_share`, images that are the same for the whole batch get a batch of 1.
    """
    levels, trails = [], []
    for sampler, image, channel in images:
        pixels = axes_for("pixel", sampler.spatial_part(emitter.shapes.of(sampler.image)))
        position = sampler.laid_out(image, channel, position_of(pixels))
        source = moves.element(sampler.image, position)
        for atom in source.walk():
            check_block(atom)
        levels.append((source, pixels))
        trails.append({each.value: each.expr for each in moves.trail(sampler.image, position)})
    is_shared = may_share and batch.name not in names_of(source for source, _ in levels)
    sequence = Index("sequence", total(product(lengths(pixels)) for _, pixels in levels))
    axes = [Index("shared", ONE) if is_shared else batch, sequence, *inner]
    dtype, whole = element_type(images[0][0].image), _whole_sequence(levels, sequence)
    # The model may have joined planar levels into just this tensor, before it cut them apart again.
    for value in reversed([value for value in trails[0] if all(value in trail for trail in trails)]):
        on_the_way = _whole_sequence([(x[value], level[1]) for x, level in zip(trails, levels, strict=True)], sequence)
        if on_the_way is not None and _is_view(emitter.shapes, on_the_way, axes, dtype):
            whole = on_the_way
            break
    if whole is not None:
        return assemble(emitter, {(): whole}, [], axes, dtype)
    parts = []
    for source, pixels in levels:
        level = assemble(emitter, {(): source}, [], [axes[0], *pixels, *inner], dtype)
        parts.append(emitter.join(level, [axes[:1], pixels, *([axis] for axis in inner)]))
    return emitter.concat(parts, 1)
