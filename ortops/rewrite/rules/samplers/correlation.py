"""LocalCorrelation."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops._graph.facts import Unsupported, element_type
from ortops._schema.operators import DOMAIN
from ortops.rewrite.analysis import operators
from ortops.rewrite.analysis.algebra import Element, Expr, Index, Position, names_of, product
from ortops.rewrite.analysis.functions import cancel_lengths
from ortops.rewrite.analysis.operators.contractions import summand
from ortops.rewrite.analysis.positions import Axes, Cut, axes_for, check_block, lengths, position_of
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.site import Site
from ortops.rewrite.analysis.tracer import MovementTracer
from ortops.rewrite.rule import cheapest
from ortops.rewrite.rules.samplers.grid_tracers import GridTracer, GridTracers, PositionTracer
from ortops.rewrite.rules.samplers.paths import SumPaths
from ortops.rewrite.rules.samplers.sampler import Form, Fusion, Sampler
from ortops.rewrite.rules.samplers.weighted_sum import SumTracer
from ortops.rewrite.rules.samplers.window import Window, window_from
from ortops.rewrite.writing.assembly import assemble, listed_axis
from ortops.rewrite.writing.delivery import deliver
from ortops.rewrite.writing.emitter import Emitter


@dataclasses.dataclass(frozen=True)
class _Product:
    """An element of the sum is `factor` × the sum of sample × `feature` over `channel`."""

    position: Position  # in the sum
    sampler: Sampler  # over the batch, and then the queries and the points of each
    queries: int  # how many of its spatial axes are the queries'
    channel: Index
    image: tuple[Expr, Expr]  # the batch and channel that the image is read at
    feature: Expr
    factor: Expr

    @property
    def runs(self) -> list[Sequence[Index]]:
        """The batch, the queries and their points."""
        return [self.sampler.outer, self.sampler.spatial[: self.queries], self.sampler.spatial[self.queries :]]


def _laid_out(
    emitter: Emitter,
    source: Expr,
    batch: Sequence[Index],
    spatial: Sequence[Sequence[Index]],
    channel: Index,
    dtype: ir.DataType,
) -> tuple[Tensor, bool]:
    """An input in the layout that takes fewer passes, and whether that is the planar one."""

    def build(is_planar: bool, writer: Emitter) -> Tensor:
        runs = [batch, [channel], *spatial] if is_planar else [batch, *spatial, [channel]]
        return writer.join(assemble(writer, {(): source}, [], list(itertools.chain(*runs)), dtype), runs)

    def passes(is_planar: bool) -> int:
        build(is_planar, trial := Emitter(emitter.shapes))
        trial.builder.discard()
        return trial.passes

    is_planar = min((True, False), key=passes)
    return build(is_planar, emitter), is_planar


class Correlation:
    def __init__(self, shapes: Shapes, tracers: GridTracers, paths: SumPaths) -> None:
        self._shapes, self._tracers, self._paths, self._moves = shapes, tracers, paths, MovementTracer(shapes)
        self._claimed: set[ir.Node] = set()  # The features may be samples too.

    def fuse(self, sampler: Sampler) -> Fusion | None:
        """Returns the fusion of this sampler with the sum over its channels, if there is one."""
        path = self._paths.to_reduction(sampler.node.outputs[0])
        if path and path[-1] not in self._claimed and path[-1].graph is sampler.node.graph:
            with contextlib.suppress(Unsupported):
                if fusion := self._fuse_sum(sampler, path):
                    self._claimed.add(path[-1])
                    return fusion
        return None

    def _fuse_sum(self, sampler: Sampler, path: list[ir.Node]) -> Fusion | None:
        """Cuts the sum's axes as far as the samples and their grid ask for, and tries the finest reading first."""
        operators.check_described(path[-1], self._shapes.opset)
        axes: Axes | None = Axes.whole("sum", self._shapes.of(path[-1].outputs[0]))
        readings = []
        while axes is not None:
            try:
                found = self._require(sampler, path, axes)
                tracer = self._tracers.get(GridTracer, found.sampler)
                readings.append((found, tracer.coordinates(found.sampler)))
                cut = tracer.cut(found.sampler)
            except Unsupported as refusal:
                cut = refusal if isinstance(refusal, Cut) else None
            axes = axes.after(cut)
        return next(filter(None, (self._write(path[-1], *each) for each in reversed(readings))), None)

    def _write(self, total: ir.Node, found: _Product, coordinates: Sequence[Expr]) -> Fusion | None:
        def write(points: Window | Sequence[Expr], units: str, emitter: Emitter) -> Fusion:
            result = self._call(emitter, found, points, units)
            replaced = deliver(emitter, result, found.sampler.axes, total, found.position)
            form, name = (Form.WINDOW, "window") if isinstance(points, Window) else (Form.POSITIONS, "points")
            return Fusion(replaced, emitter, f"LocalCorrelation ({name})", [found.sampler.node], form=form, is_sum=True)

        def in_any_units(points: Sequence[Expr]) -> Fusion | None:
            ways = [functools.partial(write, points, units) for units in ("normalized", "pixels", "fraction")]
            return cheapest(self._shapes, ways)

        if not found.runs[-1]:  # With one point for each vector, it is a warp. Those need no nodes for their grid.
            fusion = in_any_units(coordinates)
            return None if fusion is None or fusion.emitter.passes else fusion
        # Only in pixels can the kernel tell that a window's points share their weights.
        if window := window_from(found.queries, found.sampler, coordinates, "pixels"):
            return cheapest(self._shapes, [functools.partial(write, window, "pixels")])
        return in_any_units(self._tracers.get(PositionTracer, found.sampler).coordinates(found.sampler))

    def _require(self, sampler: Sampler, path: list[ir.Node], axes: Axes) -> _Product:
        """Each term is one floating-point sample times other factors, and the sum runs over its channels alone.

        Each sample goes into one sum, and the features vary over some of the points.
        """
        result, total = sampler.node.outputs[0], path[-1]
        tracer = SumTracer(self._shapes, {result: path})
        site = Site(self._shapes, tracer.follow, total, total.outputs[0])
        channel, term = summand(site, axes.position)
        samples = [atom for atom in term.walk() if isinstance(atom, Element) and atom.value is result]
        if not samples and (cut := tracer.cut_in(operand for operand, _ in site.read)):
            raise cut
        parts = term.linear_in(samples.__contains__)
        if len(samples) != 1 or len(term.terms) != 1 or parts is None or parts[1] != 0:
            raise Unsupported("it is not a sum of samples times features")
        image, read, point = sampler.source(samples[0].position)
        if channel.name not in names_of([read]) or channel.name in names_of([image, *point]):
            raise Unsupported("it does not sum over the channels")
        long_axes = [axis for axis in axes.flat if axis.length != 1]
        if not names_of(long_axes) <= names_of(samples) or not element_type(result).is_floating_point():
            raise Unsupported("it is a product of matrices, or of integers")

        ((atoms, coefficient),) = parts[0][samples[0]].terms.items()
        factors = [self._moves.element(x.value, x.position) if isinstance(x, Element) else x.expr for x in atoms]
        feature = product(each for each in factors if channel.name in names_of([each]))
        factor = product(each for each in factors if channel.name not in names_of([each]))
        outer = [axis for axis in long_axes if axis.name in names_of([image, read])]
        queries = [axis for axis in long_axes if axis not in outer and axis.name in names_of([feature])]
        points = [axis for axis in long_axes if axis not in outer + queries]
        if not queries:
            raise Unsupported("its features are the same for all points")
        view = sampler.over(outer, queries + points, point)
        return _Product(axes.position, view, len(queries), channel, (image, read), feature, factor * coefficient)

    def _image(self, emitter: Emitter, found: _Product) -> tuple[Tensor, bool]:
        sampler = found.sampler
        pixels = axes_for("pixel", sampler.spatial_part(self._shapes.of(sampler.image)))
        source = self._moves.element(sampler.image, sampler.laid_out(*found.image, position_of(pixels)))
        for atom in source.walk():
            check_block(atom)
        outer = list(sampler.outer)
        if len(outer) == 1:  # The operator broadcasts a batch of 1 by itself.
            outer = [index for index in source.indices if index.name == outer[0].name]
        spatial = [[axis] for axis in pixels]
        return _laid_out(emitter, source, outer, spatial, found.channel, element_type(sampler.image))

    def _call(self, emitter: Emitter, found: _Product, points: Window | Sequence[Expr], units: str) -> Tensor:
        sampler, (outer, queries, _) = found.sampler, found.runs
        image, planar_image = self._image(emitter, found)
        features, planar_features = _laid_out(emitter, found.feature, outer, [queries], found.channel, image.dtype)
        inputs = [image, features]
        if isinstance(points, Window):
            inputs += points.inputs(emitter, sampler, outer)
        else:
            component = listed_axis("component", sampler.rank)
            entries = {(i,): cancel_lengths(sampler.in_units(x, i, units)) for i, x in enumerate(points)}
            grid = assemble(emitter, entries, [component], [*sampler.axes, component], element_type(sampler.grid))
            inputs.append(emitter.join(grid, [*found.runs, [component]]))
        flags = {"planar_image": planar_image, "planar_features": planar_features, "multiply_padding": True}
        attributes = {"units": units} | {name: 1 for name, is_set in flags.items() if is_set}
        call = emitter.builder.add(DOMAIN, "LocalCorrelation", inputs, attributes)
        sampler.copy_attributes(emitter.builder.nodes[-1])
        result = emitter.sized(Tensor(emitter.builder, call, image.dtype), [product(lengths(x)) for x in found.runs])
        if found.factor == 1:
            return result
        factor = emitter.evaluate(found.factor, sampler.axes, image.dtype)
        return emitter.combine("Mul", emitter.reshape(result, lengths(sampler.axes)), factor)
