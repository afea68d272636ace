"""Proves that a weighted sum of gathered corners is a linear sampler, and writes it as GridSample."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops._graph.facts import Unsupported, element_type, kind, required_input
from ortops._graph.nodes import input_at
from ortops._schema.operators import DOMAIN
from ortops.rewrite.analysis.algebra import HALF, ONE, ZERO, Atom, Element, Expr, Index, names_of, product
from ortops.rewrite.analysis.assumptions import Equal, Finite, Pays
from ortops.rewrite.analysis.functions import not_negative
from ortops.rewrite.analysis.operators.reshaping import RESHAPES
from ortops.rewrite.analysis.positions import axes_for, check_block, digits, is_inside, lengths, position_of
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.rule import Match, cheapest
from ortops.rewrite.rules.gathers.corners import Corner, CornerTracer, Remainder, Sampled, Step, Tap
from ortops.rewrite.writing.delivery import shape_beforehand
from ortops.rewrite.writing.emitter import Emitter

_NOT_LINEAR = "its weights are not those of linear interpolation, at least at the image's edges"
_PIXELS_FOR_A_POINT = 2  # Copying as many takes less than its gathers, products and sums.
_NOT_CORNERS = "it does not read the corners around a point, clamped to one image"


@dataclasses.dataclass(frozen=True)
class _Axis:
    """One of the image's spatial axes. Its first pixel is at the coordinate `low`."""

    floor: Corner
    low: Expr
    pixel: Index

    @property
    def high(self) -> Expr:
        return self.low + self.pixel.length - 1

    def at_pixel(self, side: int, is_masked: bool) -> dict[Atom, Expr]:
        """What the unknowns are where the corner before (0) or after (1) the point reads `pixel`, and counts."""
        first, last = self.low - side, self.high - side
        corner = position_of([self.pixel])[0] + first
        inside: dict[Atom, Expr] = {self.floor: corner, Step(self.floor, first): ONE, Step(self.floor, last + 1): ZERO}
        # A Ceil is the corner after the point wherever that has a weight.
        ceiling: dict[Atom, Expr] = {Corner(self.floor.coordinate, first, last, is_strict=True): corner}
        return {self.floor.within(first, last): corner, **(inside if is_masked else {}), **(ceiling if side else {})}

    def weight(self, side: int, is_masked: bool) -> Expr:
        share = Remainder(self.floor).expr if side else ONE - Remainder(self.floor).expr
        return share * self.floor.is_between(self.low - side, self.high - side) if is_masked else share


@dataclasses.dataclass(frozen=True)
class _Sampling:
    image: Element
    axes: Sequence[_Axis]
    padding: str
    is_copied: bool = True  # by the model itself, so that a copy of ours costs nothing more


Taps = dict[tuple[int, ...], tuple[Tap, Expr]]  # each with its weight, by its side of the point on each axis


def _taps(tracer: CornerTracer, formula: Expr) -> tuple[list[Corner], Taps]:
    atoms = formula.factors()
    positions = (index for atom in atoms if isinstance(atom, Tap) for index in atom.element.position)
    for atom in (*atoms, *(atom for index in positions for atom in index.factors())):
        if isinstance(atom, Element) and not atom.is_length:
            raise Unsupported(f"the analysis of its gathers stopped at {tracer.why(atom)}")
    floors = [atom.floor for atom in atoms if isinstance(atom, Remainder)]
    parts = formula.linear_in(lambda atom: isinstance(atom, Tap))
    if parts is None or parts[1] != 0 or len(floors) not in (2, 3) or len({x.coordinate for x in floors}) < len(floors):
        raise Unsupported(_NOT_LINEAR)
    taps = {
        tuple(int(weight.is_multiple_of(Remainder(floor))) for floor in floors): (tap, weight)
        for tap, weight in parts[0].items()
        if isinstance(tap, Tap)
    }
    if not len(taps) == len(parts[0]) == 2 ** len(floors):
        raise Unsupported(_NOT_LINEAR)
    return floors, taps


def _axis(number: int, floor: Corner, taps: Taps) -> _Axis:
    """A guess from the first and the last tap, which `_require` checks against all."""

    def bounds(tap: Tap, weight: Expr) -> tuple[Expr | None, Expr | None]:
        """From its clamp, or else from the tests in its weight."""
        atoms = (atom for index in tap.element.position for atom in index.factors())
        corner = next((x for x in atoms if isinstance(x, Corner) and x.coordinate == floor.coordinate), floor)
        steps = (atom for atom in weight.factors() if isinstance(atom, Step) and atom.corner == floor)
        tests = {weight.is_multiple_of(step): step.threshold for step in steps}
        return corner.low or tests.get(True), corner.high or (tests[False] - 1 if False in tests else None)

    low, high = bounds(*taps[min(taps)])[0], bounds(*taps[max(taps)])[1]
    if low is None or high is None:
        raise Unsupported(_NOT_CORNERS)
    return _Axis(floor, low, Index(f"pixel{number}", high - low + 2))


def _padding(axes: Sequence[_Axis], taps: Taps) -> str:
    """Each tap has its linear weight, with or without a test for the image."""
    for padding in ("border", "zeros"):
        if all(
            weight == product(axis.weight(side, padding == "zeros") for axis, side in zip(axes, sides, strict=True))
            for sides, (_, weight) in taps.items()
        ):
            return padding
    raise Unsupported(_NOT_LINEAR)


def _require(tracer: CornerTracer, formula: Expr) -> _Sampling:
    """The weights are linear, and each tap is the same element at its own corner."""
    floors, taps = _taps(tracer, formula)
    axes = [_axis(number, floor, taps) for number, floor in enumerate(floors)]
    padding = _padding(axes, taps)
    sizes = lengths(axis.pixel for axis in axes)
    if not all(not_negative(size - 1) or (size.number is None and tracer.shapes.is_length(size)) for size in sizes):
        raise Unsupported("it reads a part of the image that may be empty")
    images = set()
    for sides, (tap, _) in taps.items():
        position = tap.element.position
        for axis, side in zip(axes, sides, strict=True):
            position = tuple(index.substitute(axis.at_pixel(side, padding == "zeros")) for index in position)
        dims = tracer.shapes.of(tap.element.value)
        is_resolved = not any(isinstance(atom, Sampled) for index in position for atom in index.factors())
        if not is_resolved or not all(is_inside(position[axis], dims[axis]) for axis in tap.indexed):
            raise Unsupported(_NOT_CORNERS)
        images.add(tracer.sources.source(Element(tap.element.value, position)))
    if len(images) > 1:
        raise Unsupported(_NOT_CORNERS)
    copies = (each.value.producer() for each in tracer.sources.trail(tap.element.value, position)[:-1])
    return _Sampling(images.pop(), axes, padding, any(kind(node) not in (*RESHAPES, "Cast") for node in copies))


def _without_zero_frame(shapes: Shapes, tracer: CornerTracer, found: _Sampling) -> _Sampling:
    """The border of an image that is padded with zeros on all sides is `zeros` padding of the image."""
    padded, node = found.image.value, found.image.value.producer()
    if node is None or kind(node) != "Pad":
        return found
    site, rank = shapes.site(padded), len(found.image.position)
    filling = 0 if input_at(node, 2) is None else site.constant(2)
    if site.attribute("mode", "constant") != "constant" or filling is None or filling != 0:
        return found
    before = dict(zip(site.axes(3, rank) or range(rank), site.required_values(1), strict=False))
    outer = {axis.pixel.expr: axis for axis in found.axes}
    inner, position = [], []
    for number, (index, length, whole) in enumerate(zip(found.image.position, site.shape(0), site.dims, strict=True)):
        start = before.get(number, ZERO)
        margins = [each.number or 0 for each in (start, whole - length - start)]
        if (axis := outer.get(index)) and axis.pixel.length == whole and min(margins) > 0:
            inner.append(_Axis(axis.floor, axis.low + start, Index(axis.pixel.name, length)))
            (index,) = position_of([inner[-1].pixel])
        elif (start, whole) != (0, length):
            return found
        position.append(index)
    if len(inner) < len(outer):
        return found
    return _Sampling(tracer.sources.source(Element(required_input(node, 0), tuple(position))), inner, "zeros")


def _grid(emitter: Emitter, axes: Sequence[_Axis], points: Sequence[Index]) -> Tensor:
    """Normalized, so that the fusions can follow it back further. They cancel the scaling again."""
    is_double = any(axis.floor.coordinate.value.dtype == ir.DataType.DOUBLE for axis in axes)
    evaluate = functools.partial(
        emitter.evaluate, axes=points, dtype=ir.DataType.DOUBLE if is_double else ir.DataType.FLOAT
    )
    one, components = evaluate(ONE), []
    for axis in reversed(axes):
        from_edge = evaluate(axis.floor.coordinate.expr - axis.low + HALF)
        scaled = emitter.combine("Div", from_edge, evaluate(axis.pixel.length * HALF))
        normalized = emitter.expand(emitter.combine("Sub", scaled, one), lengths(points))
        components.append(emitter.reshape(normalized, [*lengths(points), ONE]))
    return emitter.concat(components, len(points))


def _whole(emitter: Emitter, image: Element) -> Element:
    """An axis that is read as far as another tensor's, such as a batch, is mostly read whole. A Slice would copy it."""
    dims = list(emitter.shapes.of(image.value))
    for axis, (found, start) in enumerate(map(digits, image.position)):
        count = product(lengths(found))
        if start == 0 and count.number is None and count.values.isdisjoint(dims[axis].values):
            emitter.assumes |= {Equal(count, dims[axis])}
            dims[axis] = count
    return Element(emitter.reshape(emitter.existing(image.value), dims).value, image.position)


def _require_many(emitter: Emitter, points: Expr, pixels: Expr) -> None:
    """For an image that has to be copied, which the gathers only read here and there."""
    surplus = points * _PIXELS_FOR_A_POINT - pixels
    if (surplus.number or 0) < 0:
        raise Unsupported("it has too few points")
    emitter.assumes |= set() if not_negative(surplus) else {Pays(surplus)}


def _write(
    found: _Sampling,
    root: ir.Node,
    output: Sequence[Index],
    channels_last: bool,
    emitter: Emitter,
) -> Match:
    order = [axis.name for index in found.image.position for axis in digits(index)[0]]
    axes = sorted(found.axes, key=lambda axis: order.index(axis.pixel.name) if axis.pixel.name in order else -1)
    moving, long = names_of(axis.floor.coordinate for axis in axes), [axis for axis in output if axis.length != 1]
    batch = [axis for axis in long if axis.name in order and axis.name in moving]
    channels = [axis for axis in long if axis.name in order and axis.name not in moving]
    points = [axis for axis in long if axis.name not in order]

    def laid_out(spatial: Sequence[Sequence[Index]]) -> tuple[list[Index], list[Expr]]:
        groups = [batch, *spatial, channels] if channels_last else [batch, channels, *spatial]
        return list(itertools.chain(*groups)), [product(lengths(group)) for group in groups]

    dtype = element_type(root.outputs[0])
    image_axes, image_dims = laid_out([[axis.pixel] for axis in axes])
    source = found.image if found.is_copied else _whole(emitter, found.image)
    image = emitter.cast(emitter.block(source, image_axes), dtype)
    image = emitter.expand(image, lengths(image_axes))
    if emitter.passes and not found.is_copied:
        _require_many(emitter, product(lengths(points)), product(lengths(axis.pixel for axis in axes)))
    # The sampler has as many axes of points as the image has. The first takes any that are left over.
    rows = [points[: 1 - len(axes)], *(points[::-1][i : i + 1] for i in reversed(range(len(axes) - 1)))]
    grid = _grid(emitter, axes, [*batch, *points])
    grid = emitter.reshape(grid, [*(product(lengths(each)) for each in (batch, *rows)), emitter.dims(grid)[-1]])

    settings = {"mode": "linear", "padding_mode": found.padding, **({"channels_last": 1} if channels_last else {})}
    samples = emitter.builder.add(DOMAIN, "GridSample", [emitter.reshape(image, image_dims), grid], settings)
    present, dims = laid_out(rows)
    result = emitter.sized(Tensor(emitter.builder, samples, dtype), dims)
    emitter.finish(emitter.reorder(result, present, output), lengths(output))
    emitter.assumes |= {Finite()}
    return Match(root, emitter, f"a sampler ({2 ** len(axes)} gathered corners, {found.padding} padding)")


def fuse(shapes: Shapes, tracer: CornerTracer, root: ir.Node) -> Match:
    """Returns the nodes that compute the root's output with a sampler, or raises Unsupported."""
    output = axes_for("output", shape_beforehand(root, shapes))
    found = _without_zero_frame(shapes, tracer, _require(tracer, tracer.element(root.outputs[0], position_of(output))))
    check_block(found.image)
    fusion = cheapest(shapes, [functools.partial(_write, found, root, output, last) for last in (False, True)])
    if fusion is None or 0 in lengths(output):
        raise Unsupported(
            "its image or its coordinates cannot be cut out of their tensors, or only by a copy that would not pay"
        )
    return fusion
