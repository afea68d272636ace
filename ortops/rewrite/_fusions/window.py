"""WindowSample."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from ortops.rewrite._analysis.algebra import Element, Expr, Index, product
from ortops.rewrite._analysis.functions import cancel_lengths
from ortops.rewrite._analysis.positions import lengths
from ortops.rewrite._fusions.assembly import Entries, assemble, listed_axis
from ortops.rewrite._fusions.emitter import Emitter
from ortops.rewrite._fusions.sampler import Sampler
from ortops.rewrite._graph.facts import Unsupported, element_type

# A larger regular window is cheaper as a matrix per centre, whose rows of points the kernel can walk.
_LARGEST_REGULAR_WINDOW = 32 * 32


def _separate(sampler: Sampler, formula: Expr, window: Sequence[Index]) -> tuple[Expr, Expr] | None:
    """Splits a formula into a centre that does not vary over the window, and a fixed offset that varies only so."""
    names = {axis.name for axis in window}
    centre, offset = {}, {}
    for term, coefficient in formula.terms.items():
        summand = Expr({term: 1})
        inside = {index.name in names for index in summand.indices}
        elements = [atom for atom in summand.walk() if isinstance(atom, Element)]
        if True not in inside and (inside or elements):
            centre[term] = coefficient
        elif False not in inside and all(sampler.shapes.is_fixed(atom.value) for atom in elements):
            offset[term] = coefficient
        else:
            return None
    return Expr(centre), Expr(offset)


def _require(sampler: Sampler, coordinates: Sequence[Expr], units: str) -> tuple[Entries, Entries, int]:
    """The coordinates are centres that come from data, plus fixed offsets that run over the output's last axes.

    A regular window is small. Returns the centres, the offsets, and how many of the axes belong to the centres.
    """
    formulas = [cancel_lengths(sampler.in_units(x, i, units)) for i, x in enumerate(coordinates)]
    for split in range(sampler.rank):
        window = sampler.spatial[split:]
        parts = [part for formula in formulas if (part := _separate(sampler, formula, window))]
        if len(parts) == sampler.rank:
            break
    else:
        raise Unsupported("its coordinates are not centres plus offsets")
    centres, offsets = ({(number,): part[side] for number, part in enumerate(parts)} for side in (0, 1))
    size = product(lengths(window))
    is_regular = not any(isinstance(atom, Element) and sampler.varies(atom) for x in formulas for atom in x.walk())
    is_small = size.number is not None and size.number <= _LARGEST_REGULAR_WINDOW
    has_centres = any(isinstance(atom, Element) for centre in centres.values() for atom in centre.factors())
    if size == 1 or not has_centres or (is_regular and not is_small):
        raise Unsupported("its coordinates are not centres plus offsets")
    return centres, offsets, split


def window_sample(emitter: Emitter, sampler: Sampler, coordinates: Sequence[Expr], units: str) -> str:
    centres, offsets, split = _require(sampler, coordinates, units)
    points, window = sampler.spatial[:split], sampler.spatial[split:]
    count, size = product(lengths(points)), product(lengths(window))
    component, dtype = listed_axis("component", sampler.rank), element_type(sampler.grid)
    inputs = []
    for entries, axes, dims in (
        (centres, (sampler.batch, *points), (sampler.batch.length, count)),
        (offsets, window, (size,)),
    ):
        # Several tensors may cancel in a centre.
        may_cancel = any(sum(isinstance(x, Element) for x in each.factors()) > 1 for each in entries.values())
        tensor = assemble(
            emitter, entries, [component], [*axes, component], ir.DataType.DOUBLE if may_cancel else dtype
        )
        inputs.append(emitter.reshape(emitter.cast(tensor, dtype), [*dims, component.length]))
    result = sampler.call(emitter, "WindowSample", inputs, units=units)
    emitter.sized(result, sampler.laid_out(sampler.batch.length, sampler.channels, (count, size)))
    emitter.finish(result, sampler.laid_out(sampler.batch.length, sampler.channels, lengths(sampler.spatial)))
    return "WindowSample"
