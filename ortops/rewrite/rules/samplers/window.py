"""WindowSample."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops._graph.facts import Unsupported, element_type
from ortops.rewrite.analysis.algebra import Element, Expr, Index, product
from ortops.rewrite.analysis.functions import cancel_lengths
from ortops.rewrite.analysis.positions import lengths
from ortops.rewrite.rules.samplers.sampler import Form, Sampler
from ortops.rewrite.writing.assembly import Entries, assemble, listed_axis
from ortops.rewrite.writing.emitter import Emitter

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


class Window(NamedTuple):
    centres: Entries
    offsets: Entries
    points: Sequence[Index]  # the axes of the centres, after the batch
    axes: Sequence[Index]  # those of the offsets

    def inputs(self, emitter: Emitter, sampler: Sampler, outer: Sequence[Index]) -> list[Tensor]:
        component, dtype = listed_axis("component", sampler.rank), element_type(sampler.grid)
        inputs = []
        for entries, runs in ((self.centres, [outer, self.points]), (self.offsets, [self.axes])):
            # Several tensors may cancel in a centre.
            may_cancel = any(sum(isinstance(x, Element) for x in each.factors()) > 1 for each in entries.values())
            axes = [*itertools.chain(*runs), component]
            tensor = assemble(emitter, entries, [component], axes, ir.DataType.DOUBLE if may_cancel else dtype)
            inputs.append(emitter.join(emitter.cast(tensor, dtype), [*runs, [component]]))
        return inputs


def window_from(split: int, sampler: Sampler, coordinates: Sequence[Expr], units: str) -> Window | None:
    """Reads the coordinates as centres plus fixed offsets, which run over the spatial axes from `split` on."""
    formulas = [cancel_lengths(sampler.in_units(x, i, units)) for i, x in enumerate(coordinates)]
    parts = [part for formula in formulas if (part := _separate(sampler, formula, sampler.spatial[split:]))]
    centres, offsets = ({(number,): part[side] for number, part in enumerate(parts)} for side in (0, 1))
    window = Window(centres, offsets, sampler.spatial[:split], sampler.spatial[split:])
    return window if len(parts) == sampler.rank else None


def _require(sampler: Sampler, coordinates: Sequence[Expr], units: str) -> Window:
    """The coordinates are centres that come from data, plus fixed offsets that run over the output's last axes.

    A regular window is small.
    """
    # What cannot be separated in one unit cannot in another, and most grids are no windows.
    splits = range(len(sampler.spatial))
    likely = (split for split in splits if all(_separate(sampler, x, sampler.spatial[split:]) for x in coordinates))
    windows = (window_from(split, sampler, coordinates, units) for split in likely)
    if window := next(filter(None, windows), None):
        size, formulas = product(lengths(window.axes)), [*window.centres.values(), *window.offsets.values()]
        is_regular = not any(isinstance(atom, Element) and sampler.varies(atom) for x in formulas for atom in x.walk())
        is_small = size.number is not None and size.number <= _LARGEST_REGULAR_WINDOW
        has_centres = any(isinstance(atom, Element) for centre in window.centres.values() for atom in centre.factors())
        if size != 1 and has_centres and (is_small or not is_regular):
            return window
    raise Unsupported("its coordinates are not centres plus offsets")


def window_sample(
    emitter: Emitter, sampler: Sampler, coordinates: Sequence[Expr], units: str
) -> tuple[Tensor, Form, str]:
    window = _require(sampler, coordinates, units)
    inputs = window.inputs(emitter, sampler, sampler.outer_for(window.centres.values()))
    size = product(lengths(window.points)), product(lengths(window.axes))
    return sampler.call(emitter, "WindowSample", inputs, size, units=units), Form.WINDOW, "WindowSample"
