"""FieldWarp, and GridSample on a planar grid."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops._graph.facts import Unsupported, element_type, kind
from ortops._graph.nodes import upstream
from ortops.rewrite.analysis.algebra import ONE, ZERO, Dims, Element, Expr, indices_of, product
from ortops.rewrite.analysis.functions import cancel_lengths
from ortops.rewrite.analysis.operators.reshaping import RESHAPES
from ortops.rewrite.analysis.positions import digits, lengths
from ortops.rewrite.rules.samplers.sampler import Form, Sampler
from ortops.rewrite.writing.assembly import WIDE_TYPES, Entries, assemble, common_element, listed_axis
from ortops.rewrite.writing.emitter import Emitter

_NOT_A_FIELD = "its coordinates are not one field, scaled and added to a regular grid"


def _require(sampler: Sampler, coordinates: Sequence[Expr], units: str) -> tuple[list[Expr], list[list[Expr]]]:
    """Each coordinate is a × field + b × its own base + c, and the field is dense. Some may have none, as in stereo.

    Returns each component's element of the field, and its a, b and c.
    """
    elements, rows = [], []
    for component, coordinate in enumerate(coordinates):
        # In pixels, an image one pixel wide scales its field by 0, which drops it from the formula.
        fields = [atom for atom in coordinate.factors() if isinstance(atom, Element) and sampler.varies(atom)]
        parts = sampler.in_units(coordinate, component, units).linear_in(fields.__contains__)
        if parts is None or len(fields) > 1:
            raise Unsupported(_NOT_A_FIELD)
        slopes, shift = sampler.linear_in_base(parts[1], units)
        # A grid with more axes than the image has no base coordinates.
        slope = slopes.pop(component) if len(slopes) == sampler.rank else ZERO
        rows.append([cancel_lengths(parts[0].get(fields[0], ZERO)) if fields else ONE, slope, shift])
        if any(other != 0 for other in slopes) or indices_of(rows[-1]):
            raise Unsupported(_NOT_A_FIELD)
        elements.append(fields[0].expr if fields else ZERO)
    if not any(map(sampler.is_dense, elements)):
        raise Unsupported(_NOT_A_FIELD)
    return elements, rows


def _field(emitter: Emitter, sampler: Sampler, parts: Sequence[Expr], size: Dims) -> tuple[Tensor, bool, bool]:
    """Returns the field, whether it is planar and whether its components are reversed, so as to copy least."""
    component = listed_axis("component", sampler.rank)
    entries: Entries = {(number,): part for number, part in enumerate(parts)}
    backwards: Entries = {(number,): part for number, part in enumerate(reversed(parts))}
    source = common_element(backwards, [component])
    reverse = source is not None
    source = source or common_element(entries, [component])
    planar = source is None or [axis for index in source.position for axis in digits(index)[0]][-1] != component
    outer = sampler.outer_for(parts)
    axes = [*outer, component, *sampler.spatial] if planar else [*outer, *sampler.spatial, component]
    dims = [product(lengths(outer)), *((component.length, *size) if planar else (*size, component.length))]
    types = {part.atom.value.dtype for part in parts if isinstance(part.atom, Element)}
    usable = len(types) == 1 and types <= {*WIDE_TYPES, element_type(sampler.grid)}
    dtype = types.pop() if usable else element_type(sampler.grid)
    field = assemble(emitter, backwards if reverse else entries, [component], axes, dtype)
    return emitter.reshape(field, dims), planar, reverse


def _is_view(grid: ir.Value, coordinate: Expr) -> bool:
    """Tells whether the grid costs nothing, since only Reshapes part it from the tensor that holds the coordinate."""
    views = upstream([grid], stops=lambda node: kind(node) not in RESHAPES)
    return isinstance(coordinate.atom, Element) and coordinate.atom.value in views


def field_warp(emitter: Emitter, sampler: Sampler, coordinates: Sequence[Expr], units: str) -> tuple[Tensor, Form, str]:
    parts, rows = _require(sampler, coordinates, units)
    size = lengths(sampler.spatial) if len(sampler.spatial) == sampler.rank else sampler.grid_size
    field, planar, reverse = _field(emitter, sampler, parts, size)
    if all(isinstance(each.atom, Element) for each in coordinates):
        is_alike = planar == sampler.planar and not reverse
        if emitter.passes or (is_alike and _is_view(sampler.grid, coordinates[0])):
            raise Unsupported("its grid is not computed from anything simpler")
        if not reverse:
            result = sampler.call(emitter, "GridSample", [field], size, planar_grid=int(planar))
            return (
                result,
                Form.GRID,
                f"GridSample ({'steps that cancel' if is_alike else f'planar_grid={int(planar)}'})",
            )

    displacement = any(slope != 0 for _, slope, _ in rows)
    inputs = [field]
    if any(row != [1, int(displacement), 0] for row in rows):
        listed = [listed_axis("row", sampler.rank), listed_axis("column", 3)]
        entries = {(i, j): entry for i, row in enumerate(rows) for j, entry in enumerate(row)}
        inputs.append(assemble(emitter, entries, listed, listed, ir.DataType.DOUBLE))
    flags = {"displacement": displacement, "reverse_components": reverse, "planar_grid": planar}
    result = sampler.call(emitter, "FieldWarp", inputs, size, units=units, **{k: int(v) for k, v in flags.items()})
    form = Form.DISPLACEMENTS if displacement else Form.POSITIONS
    return result, form, f"FieldWarp ({form.name.lower()})"
