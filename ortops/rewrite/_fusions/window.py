"""WindowSample: coordinates that are a centre plus one of a fixed set of offsets."""

from __future__ import annotations

from collections.abc import Sequence

from ortops.rewrite._analysis.algebra import Element, Expr, Index, product
from ortops.rewrite._analysis.functions import cancel_lengths
from ortops.rewrite._analysis.positions import lengths
from ortops.rewrite._fusions.assembly import assemble, listed_axis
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


def window_sample(emitter: Emitter, sampler: Sampler, coordinates: Sequence[Expr], units: str) -> str:
    formulas = [cancel_lengths(sampler.in_units(x, i, units)) for i, x in enumerate(coordinates)]
    for split in range(sampler.rank):
        points, window = sampler.spatial[:split], sampler.spatial[split:]
        parts = [part for formula in formulas if (part := _separate(sampler, formula, window))]
        if len(parts) == sampler.rank:
            break
    else:
        raise Unsupported("its coordinates are not centres plus offsets")
    centres, offsets = ({(number,): part[side] for number, part in enumerate(parts)} for side in (0, 1))
    count, size = product(lengths(points)), product(lengths(window))
    is_regular = not any(isinstance(atom, Element) and sampler.varies(atom) for x in formulas for atom in x.walk())
    is_small = size.number is not None and size.number <= _LARGEST_REGULAR_WINDOW
    has_centres = any(isinstance(atom, Element) for centre in centres.values() for atom in centre.factors())
    if size == 1 or not has_centres or (is_regular and not is_small):
        raise Unsupported("its coordinates are not centres plus offsets")

    component, dtype = listed_axis("component", sampler.rank), element_type(sampler.grid)
    inputs = [
        emitter.reshape(assemble(emitter, entries, [component], [*axes, component], dtype), [*dims, component.length])
        for entries, axes, dims in (
            (centres, (sampler.batch, *points), (sampler.batch.length, count)),
            (offsets, window, (size,)),
        )
    ]
    result = sampler.call(emitter, "WindowSample", inputs, units=units)
    emitter.sized(result, sampler.laid_out(sampler.batch.length, sampler.channels, (count, size)))
    emitter.finish(result, sampler.laid_out(sampler.batch.length, sampler.channels, lengths(sampler.spatial)))
    return "WindowSample"
