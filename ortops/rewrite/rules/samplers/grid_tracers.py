"""Where to stop when following a grid backwards: at the tensors that a fused operator can read."""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.facts import Unsupported
from ortops.rewrite.analysis.algebra import Atom, Element, Expr, Index, Position
from ortops.rewrite.analysis.positions import Cut
from ortops.rewrite.analysis.site import Site
from ortops.rewrite.rules.samplers.precision import CoordinateTracer
from ortops.rewrite.rules.samplers.sampler import Sampler


class GridTracer(CoordinateTracer):
    """Stops at numbers that hold for a whole image, such as a matrix's, and at the last single dense field."""

    def __init__(self, sampler: Sampler) -> None:
        super().__init__(sampler.shapes)
        self.sampler = sampler
        self._coordinates: dict[tuple[ir.Value, bool, Position], list[Expr]] = {}

    def coordinates(self, sampler: Sampler) -> list[Expr]:
        """The grid's components, x first, for a sampler with the same output axes."""
        if (found := self._coordinates.get(key := (sampler.grid, sampler.planar, sampler.point))) is None:
            found = self._coordinates[key] = self.normalized(sampler.components(sampler.point))
        return found

    def forget(self) -> None:
        super().forget()
        self._coordinates.clear()

    def cut(self, sampler: Sampler) -> Cut | None:
        """A cut of the sampler's axes with which `coordinates` would have gone further."""
        return self.cut_in(sampler.components(sampler.point)) if self._cuts else None

    def varies(self, item: Atom | Expr) -> bool:
        return self.sampler.varies(item)

    def enter(self, node: ir.Node, element: Element) -> None:
        value = element.value
        is_data = not self.shapes.is_fixed(value) and (value.dtype is None or value.dtype.is_floating_point())
        if is_data and not self.sampler.varies(element):
            raise Unsupported("it is the same for all pixels")

    def keep(self, site: Site, element: Element, result: Expr) -> None:
        elements = [atom for atom in result.walk() if isinstance(atom, Element)]
        if any(self.sampler.is_dense(atom) and not self.shapes.is_fixed(atom.value) for atom in elements):
            self._check_one_field(result, most_indices=1)

    def _check_one_field(self, result: Expr, most_indices: int) -> None:
        """Accepts a × field + b × index + c."""

        def is_field(atom: Atom) -> bool:
            return isinstance(atom, Element) and self.sampler.is_dense(atom)

        parts = result.linear_in(lambda atom: bool(atom.indices))
        others = [atom for atom in parts[0] if not isinstance(atom, Index)] if parts else []
        if parts is None or len(others) != 1 or not is_field(others[0]) or len(parts[0]) > 1 + most_indices:
            raise Unsupported("it is not one field, scaled and added to a regular grid")


class PositionTracer(GridTracer):
    """The second try, which settles for a scaled field of positions."""

    def keep(self, site: Site, element: Element, result: Expr) -> None:
        if self.sampler.varies(result):
            self._check_one_field(result, most_indices=0)


class GridTracers:
    """One tracer of each kind for all samplers with the same axes."""

    def __init__(self) -> None:
        self._tracers: dict[tuple[object, ...], GridTracer] = {}

    def get(self, policy: type[GridTracer], sampler: Sampler) -> GridTracer:
        if (tracer := self._tracers.get(key := (policy, sampler.outer, sampler.spatial))) is None:
            tracer = self._tracers[key] = policy(sampler)
        return tracer
