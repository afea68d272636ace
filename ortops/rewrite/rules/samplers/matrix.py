"""MatrixWarp."""

from __future__ import annotations

from collections.abc import Sequence

from ortops._graph.builder import Tensor
from ortops._graph.facts import Unsupported
from ortops.rewrite.analysis.algebra import ZERO, Expr
from ortops.rewrite.analysis.functions import is_call
from ortops.rewrite.analysis.positions import lengths
from ortops.rewrite.rules.samplers.sampler import Form, Sampler
from ortops.rewrite.writing.assembly import Entries, assemble, listed_axis
from ortops.rewrite.writing.emitter import Emitter


def _require(sampler: Sampler, coordinates: Sequence[Expr], units: str) -> tuple[Entries, float]:
    """The coordinates are affine in the output's indices, or share one affine divisor, which may be guarded against 0.

    Returns the matrix and the guard.
    """
    if len(sampler.spatial) != sampler.rank:
        raise Unsupported("its grid has more axes than its image")
    rows, guard = [sampler.in_units(x, i, units) for i, x in enumerate(coordinates)], ZERO
    inverses = (atom for each in rows for atom in each.factors() if is_call(atom, "reciprocal"))
    if (inverse := next(filter(sampler.varies, inverses), None)) is not None:
        (divisor,) = inverse.operands
        if divisor.atom is not None and is_call(divisor.atom, "guarded"):
            divisor, guard = divisor.atom.operands
        for number, coordinate in enumerate(rows):
            parts = coordinate.linear_in({inverse}.__contains__)
            # A shift moves into the numerator as shift × divisor, which is wrong where the guard replaces the divisor.
            if parts is None or inverse not in parts[0] or (guard != 0 and parts[1] != 0):
                raise Unsupported("its coordinates are not a perspective division")
            rows[number] = parts[0][inverse] + parts[1] * divisor
        rows.append(divisor)
    entries = {}
    for row, formula in enumerate(rows):
        factors, rest = sampler.linear_in_base(formula, units)
        entries.update({(row, column): entry for column, entry in enumerate([*factors, rest])})
    return entries, float(guard.number or 0)


def matrix_warp(
    emitter: Emitter, sampler: Sampler, coordinates: Sequence[Expr], units: str
) -> tuple[Tensor, Form, str]:
    entries, guard = _require(sampler, coordinates, units)
    rows = max(entries)[0] + 1
    listed = [listed_axis("row", rows), listed_axis("column", sampler.rank + 1)]
    outer, size = sampler.outer_for(entries.values()), lengths(sampler.spatial)
    matrix = emitter.join(assemble(emitter, entries, listed, [*outer, *listed]), [outer, listed[:1], listed[1:]])
    settings = {"units": units, **({"divisor_guard": guard} if guard else {})}
    result = sampler.call(emitter, "MatrixWarp", [matrix, emitter.vector(size)], size, **settings)
    return result, Form.MATRIX, f"MatrixWarp ({'affine' if rows == sampler.rank else 'perspective'})"
