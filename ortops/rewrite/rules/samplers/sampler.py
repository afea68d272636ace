"""A GridSample node as the fusions see it, and the units in which a fused operator can take its coordinates."""

from __future__ import annotations

import copy
import dataclasses
import enum
from collections.abc import Iterable, Sequence
from typing import Any

import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops._graph.facts import Unsupported, attributes, check_understood, required_input
from ortops._schema.operators import DOMAIN, OPERATORS
from ortops.rewrite.analysis.algebra import (
    HALF,
    Atom,
    Dims,
    Element,
    Expr,
    Index,
    Length,
    Position,
    lift,
    names_of,
    product,
)
from ortops.rewrite.analysis.batches import has_equal_batches, result_batch
from ortops.rewrite.analysis.functions import base_spacing, cancel_lengths
from ortops.rewrite.analysis.positions import Axes, broadcast_position, lengths
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.rule import Match
from ortops.rewrite.writing.emitter import Emitter, unstretched


class Form(enum.Enum):
    """What a fused operator takes its coordinates from."""

    GRID = enum.auto()
    POSITIONS = enum.auto()
    DISPLACEMENTS = enum.auto()
    MATRIX = enum.auto()
    WINDOW = enum.auto()


@dataclasses.dataclass(frozen=True, eq=False)
class Fusion(Match):
    """Its subjects are the samplers."""

    form: Form = Form.GRID
    is_sum: bool = False
    may_go_on: bool = True  # With other shapes, the analysis might have looked further into the grid.


class Sampler:
    """The grid is read at `point`, as the indices in `outer` run over the images and those in `spatial` over each."""

    def __init__(self, node: ir.Node, shapes: Shapes) -> None:
        self.node, self.shapes = node, shapes
        self.image, self.grid = required_input(node, 0), required_input(node, 1)
        operator = OPERATORS["GridSample"]
        check_understood(node, [each.name for each in operator.attributes], len(operator.inputs))
        try:
            self._settings = operator.resolve_attributes(attributes(node, tuple(node.attributes)))
        except ValueError as error:
            raise Unsupported(str(error)) from None
        self.corners, self.channels_last, self.planar = (
            bool(self._settings[name]) for name in ("align_corners", "channels_last", "planar_grid")
        )
        dims = list(shapes.of(self.grid))
        # The sampler itself enforces a number of components that is not known here.
        if (
            len(dims) not in (4, 5)
            or dims.pop(1 if self.planar else -1).number not in (None, len(dims) - 1)
            or 0 in dims
        ):
            raise Unsupported("its grid is empty, or does not have two or three components")
        # Samplers of one size share their indices, and with them whatever was traced for another.
        self.grid_axes, self.grid_size = shapes.once(Axes.whole, "output", tuple(dims)), tuple(dims[1:])
        self.rank, flat = len(dims) - 1, self.grid_axes.flat
        self.outer, self.spatial, self.point = flat[:1], flat[1:], self.grid_axes.position
        self.image_batch, self.grid_batch = (shapes.get(self.image) or [Length(self.image, 0).expr])[0], dims[0]
        self._has_equal_batches = has_equal_batches(node)
        self.batch = dims[0] if self._has_equal_batches else result_batch(node, self.image_batch, dims[0])

    def over(self, outer: Sequence[Index], spatial: Sequence[Index], point: Position) -> Sampler:
        """The same sampler, with its grid seen along other axes."""
        view = copy.copy(self)
        view.outer, view.spatial, view.point = tuple(outer), tuple(spatial), point
        return view

    @property
    def axes(self) -> tuple[Index, ...]:
        return self.outer + self.spatial

    @property
    def is_stacked(self) -> bool:
        """Tells whether several grids lie along a spatial axis, and are seen as a batch."""
        return product(lengths(self.outer)) != self.grid_batch

    def outer_for(self, formulas: Iterable[Expr]) -> tuple[Index, ...]:
        """The batch axes of coordinates: none if one set serves all images, and the images give the batch size."""
        is_covered = (self._has_equal_batches or self.batch == self.image_batch) and not self.is_stacked
        return () if is_covered and names_of(formulas).isdisjoint(names_of(self.outer)) else self.outer

    def source(self, position: Position) -> tuple[Expr, Expr, Position]:
        """For an element of the result: the image that it is taken from, its channel, and its point in the grid."""
        index, *point = position
        channel = point.pop(-1 if self.channels_last else 0)
        image, grid = (
            index if self._has_equal_batches else broadcast_position((index,), (self.batch,), (own,))[0]
            for own in (self.image_batch, self.grid_batch)
        )
        return image, channel, (grid, *point)

    @property
    def image_size(self) -> Dims:
        return self.spatial_part(tuple(self.shapes.length(self.image, axis) for axis in range(self.rank + 2)))

    @property
    def channels(self) -> Expr:
        return self.shapes.length(self.image, self.rank + 1 if self.channels_last else 1)

    def spatial_part(self, dims: Dims) -> Dims:
        if len(dims) != self.rank + 2:
            raise Unsupported("its image and its grid differ in rank")
        return dims[1:-1] if self.channels_last else dims[2:]

    def laid_out(self, batch: Any, channel: Any, spatial: Sequence[Any]) -> tuple[Any, ...]:
        """Orders the parts of a position or shape as the image and the result have them."""
        return (batch, *spatial, channel) if self.channels_last else (batch, channel, *spatial)

    def components(self, point: Position) -> list[Element]:
        """The grid's elements for one point, x first."""
        numbers = map(lift, range(self.rank))
        return [Element(self.grid, (point[0], x, *point[1:]) if self.planar else (*point, x)) for x in numbers]

    def in_units(self, coordinate: Expr, component: int, units: str) -> Expr:
        """Converts a normalized coordinate."""
        if units == "normalized":
            return coordinate
        if units == "fraction":
            return (coordinate + 1) * HALF
        length = self.image_size[-1 - component]
        return (coordinate + 1) * (length - 1) * HALF if self.corners else ((coordinate + 1) * length - 1) * HALF

    def linear_in_base(self, formula: Expr, units: str) -> tuple[list[Expr], Expr]:
        """Returns the factor of each base coordinate, x first, and the rest. No element may vary over the output."""
        formula = unstretched(formula, self.axes)
        parts = formula.linear_in(self.varies)
        if parts is None or not all(isinstance(atom, Index) for atom in parts[0]):
            raise Unsupported("its coordinates are not affine")
        factors, rest = [], parts[1]
        for axis in reversed(self.spatial):
            factor = parts[0].get(axis, lift(0))
            if units == "normalized":
                rest += factor * (axis.length - 1) * HALF
                factor *= base_spacing(axis.length, self.corners) * HALF
            factors.append(cancel_lengths(factor))
        return factors, cancel_lengths(rest)

    def varies(self, item: Atom | Expr) -> bool:
        """Tells whether an atom or a formula changes from one output pixel to the next."""
        return not item.indices.issubset(self.outer) and not names_of([item]) <= names_of(self.outer)

    def is_dense(self, item: Atom | Expr) -> bool:
        """Tells whether it changes along every axis of the output."""
        names = names_of([item])
        return self.varies(item) and all(axis.name in names or axis.length == 1 for axis in self.spatial)

    @property
    def settings(self) -> tuple[Any, ...]:
        """What the samplers of one fused operator must have in common."""
        modes = self._settings["mode"], self._settings["padding_mode"]
        return *modes, self.corners, self.rank, self.image.dtype, self.grid.dtype

    def copy_attributes(self, node: ir.Node, *more: str) -> None:
        for name, each in self.node.attributes.items():
            if name in ("mode", "padding_mode", "align_corners", *more):
                node.attributes.add(each)

    def call(self, emitter: Emitter, op_type: str, inputs: Sequence[Tensor], size: Dims, **attributes: Any) -> Tensor:
        """Applies a fused operator to this sampler's image. `size` has the result's spatial lengths."""
        result = emitter.builder.add(DOMAIN, op_type, [self.image, *inputs], attributes)
        self.copy_attributes(emitter.builder.nodes[-1], "channels_last")
        batch = product(lengths(self.outer)) if self.is_stacked else self.batch
        tensor = Tensor(emitter.builder, result, self.image.dtype or ir.DataType.UNDEFINED)
        return emitter.sized(tensor, self.laid_out(batch, self.channels, size))
