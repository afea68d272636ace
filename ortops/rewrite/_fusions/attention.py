"""DeformableAttention."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction

import onnx_ir as ir

from ortops._operators import DOMAIN
from ortops.rewrite._analysis.algebra import Element, Expr, Index, Position, lift, names_of, product
from ortops.rewrite._analysis.functions import not_negative
from ortops.rewrite._analysis.positions import axes_for, digits, lengths, position_of, ravel, unravel
from ortops.rewrite._analysis.shapes import Shapes
from ortops.rewrite._analysis.tracer import MovementTracer, is_movement
from ortops.rewrite._fusions.assembly import assemble, listed_axis
from ortops.rewrite._fusions.attention_inputs import LocationTracer, value_input
from ortops.rewrite._fusions.emitter import Emitter
from ortops.rewrite._fusions.sampler import Fusion, Sampler, cheapest
from ortops.rewrite._fusions.weighted_sum import Levels, SumTracer, candidate_sums, path_from
from ortops.rewrite._graph.builder import Tensor
from ortops.rewrite._graph.facts import Unsupported, element_type

_MOST_HEADS = 64
_MOST_ATTEMPTS = 2  # for each sampler, which in a chain of Adds is part of many sums


@dataclasses.dataclass(frozen=True)
class _Roles:
    """The operator's axes, and the position in the sum that they stand for."""

    batch: Index
    queries: Sequence[Index]
    heads: Index
    channels: Index
    position: Position

    @property
    def axes(self) -> list[Index]:
        return [self.batch, *self.queries, self.heads, self.channels]


def _point(sampler: Sampler, sample: Element) -> tuple[Position, Expr]:
    """Splits a sample's position into that in the grid, and its channel."""
    position = list(sample.position)
    channel = position.pop(-1 if sampler.channels_last else 1)
    return tuple(position), channel


def _possible_roles(axes: Sequence[Index], point: Position, channel: Expr) -> Iterator[_Roles]:
    """A sampler's batch holds batch × heads. Every split of it is right, but only one needs no Transposes."""
    outer = [axis for axis in axes if axis.name in names_of([point[0]])]
    inner = [axis for axis in axes if axis.name in names_of([channel])]
    queries = [axis for axis in axes if axis not in outer + inner and axis.length != 1]
    if len(outer) > 2 or len(inner) > 1 or set(outer) & set(inner):
        raise Unsupported("its axes are not those of attention")
    channels = inner[0] if inner else listed_axis("channel", 1)
    if len(outer) == 2:
        yield from (_Roles(n, queries, heads, channels, position_of(axes)) for n, heads in (outer, outer[::-1]))
        return
    merged = product(lengths(outer))
    factor = math.gcd(*(each.numerator if each.denominator == 1 else 1 for each in merged.terms.values()))
    for count in (count for count in range(_MOST_HEADS, 0, -1) if factor % count == 0):
        batch, heads = Index("batch", merged * Fraction(1, count)), listed_axis("head", count)
        index = ravel(position_of([batch, heads]), lengths([batch, heads]))
        position = tuple(index if axis in outer else own for axis, own in zip(axes, position_of(axes), strict=True))
        yield _Roles(batch, queries, heads, channels, position)


@dataclasses.dataclass(frozen=True)
class _Terms:
    """The sum, term by term. Weights are listed by level and point, and normalized locations also by component."""

    images: list[tuple[Sampler, Expr, Expr]]  # each level's sampler, and the batch and channel that it is read at
    weights: dict[tuple[int, int], Expr]
    locations: dict[tuple[int, int, int], Expr]


class Attention:
    def __init__(self, shapes: Shapes, samplers: Sequence[Sampler]) -> None:
        self._shapes = shapes
        self._samplers = {sampler.node.outputs[0]: sampler for sampler in samplers}
        self._paths: dict[ir.Node, dict[ir.Value, list[ir.Node]]] = {}
        for result in self._samplers:
            path = list(path_from(result))
            for end, node in enumerate(path):
                self._paths.setdefault(node, {})[result] = path[: end + 1]
        self._moves, self._locations = MovementTracer(shapes), LocationTracer(shapes)
        self._refused: set[ir.Node] = set()
        self._attempts: collections.Counter[ir.Value] = collections.Counter()

    def fuse(self, sampler: Sampler) -> Fusion | None:
        """Returns the fusion of this sampler with those whose samples go into the same sum, if there is one."""
        for node in candidate_sums(sampler.node.outputs[0]):
            if node not in self._refused and all(self._attempts[each] < _MOST_ATTEMPTS for each in self._paths[node]):
                self._refused.add(node)  # Also on success, so that no other sampler claims it again.
                with contextlib.suppress(Unsupported):
                    if fusion := self._fuse_sum(node, self._paths[node]):
                        return fusion
        return None

    def _fuse_sum(self, node: ir.Node, paths: Mapping[ir.Value, list[ir.Node]]) -> Fusion | None:
        total, tracer = node.outputs[0], SumTracer(self._shapes, paths)
        if tracer.adds_something_else():
            return None
        axes = axes_for("sum", self._shapes.of(total))
        levels = tracer.levels(total, position_of(axes))
        samplers = [self._samplers[result] for result in levels]
        if levels.keys() != paths.keys():
            return None
        self._attempts.update(levels.keys())
        description = f"DeformableAttention ({len(levels)} level{'s' * (len(levels) > 1)})"

        def write(terms: _Terms, roles: _Roles, units: str, emitter: Emitter) -> Fusion:
            result = self._call(emitter, terms, roles, units)
            return Fusion([x.node for x in samplers], self._deliver(emitter, result, node, roles), emitter, description)

        def ways() -> Iterator[Callable[[Emitter], Fusion]]:
            for roles in _possible_roles(axes, *_point(samplers[0], next(iter(levels.values()))[0][0])):
                with contextlib.suppress(Unsupported):
                    terms = self._require(node, tracer.levels(total, roles.position), roles)
                    for units in ("fraction", "normalized", "pixels"):
                        yield functools.partial(write, terms, roles, units)

        return cheapest(self._shapes, ways())

    def _require(self, total: ir.Node, levels: Levels, roles: _Roles) -> _Terms:
        """The sum has several terms, each a sample times a weight, and equally many from each sampler.

        The samplers are alike, stand in the sum's graph, and each read one floating-point image for all queries.
        Weights and locations are the same for all channels. The images need no copy, or one that pays.
        """
        samplers, counts = [self._samplers[result] for result in levels], {len(points) for points in levels.values()}
        if len(counts) > 1 or len(levels) * max(counts) == 1:
            raise Unsupported("it sums nothing, or its levels have different numbers of points")
        if len({each.settings for each in samplers}) > 1 or any(x.node.graph is not total.graph for x in samplers):
            raise Unsupported("its samplers differ, or are in another graph")
        if not element_type(samplers[0].image).is_floating_point():
            raise Unsupported("it samples integers")
        terms = _Terms([], {}, {})
        for level, (sampler, points) in enumerate(zip(samplers, levels.values(), strict=True)):
            sources = set()
            for number, (sample, weight) in enumerate(points):
                point, channel = _point(sampler, sample)
                sources.add((point[0], channel))
                terms.weights[level, number] = self._moves.element(weight.value, weight.position)
                positions = [sampler.grid_position(point, component) for component in range(sampler.rank)]
                for component, coordinate in enumerate(self._locations.normalized(sampler.grid, positions)):
                    terms.locations[level, number, component] = coordinate
            if len(sources) > 1 or names_of(next(iter(sources))) & names_of(roles.queries):
                raise Unsupported("its points are taken from different images")
            terms.images.append((sampler, *sources.pop()))
        if roles.channels.name in names_of([*terms.weights.values(), *terms.locations.values()]):
            raise Unsupported("its weights differ between channels")

        # Copying the images only pays if they are sampled many times over. A blend of a few warps is not attention.
        trial = Emitter(self._shapes)
        try:
            value = value_input(trial, self._moves, terms.images, roles.batch, roles.heads, roles.channels)
        finally:
            trial.builder.discard()
        surplus = product(lengths(roles.queries)) * len(terms.weights) - trial.dims(value)[1]
        is_transposed = any(node.op_type == "Transpose" for node in trial.builder.nodes)
        if (counts == {1} and trial.passes) or (is_transposed and not not_negative(surplus)):
            raise Unsupported("its images would have to be copied")
        return terms

    def _call(self, emitter: Emitter, terms: _Terms, roles: _Roles, units: str) -> Tensor:
        samplers, weights = [sampler for sampler, _, _ in terms.images], terms.weights
        first, count = samplers[0], len(weights) // len(samplers)
        locations = {at: samplers[at[0]].in_units(x, at[2], units) for at, x in terms.locations.items()}
        value = value_input(emitter, self._moves, terms.images, roles.batch, roles.heads, roles.channels)
        sizes = emitter.vector([length for sampler in samplers for length in sampler.image_size])
        listed = [
            listed_axis("level", len(samplers)),
            listed_axis("point", count),
            listed_axis("component", first.rank),
        ]
        inputs = [
            value,
            emitter.reshape(emitter.sized(sizes, [lift(len(samplers) * first.rank)]), lengths(listed[::2])),
        ]
        outer = (roles.batch.length, product(lengths(roles.queries)), roles.heads.length)
        for entries, own, dtype in ((locations, listed, element_type(first.grid)), (weights, listed[:2], value.dtype)):
            tensor = assemble(emitter, entries, own, [*roles.axes[:-1], *own], dtype)
            inputs.append(emitter.reshape(tensor, [*outer, *lengths(own)]))
        result = emitter.builder.add(DOMAIN, "DeformableAttention", inputs, {"units": units})
        first.copy_attributes(emitter.builder.nodes[-1])
        return emitter.sized(Tensor(emitter.builder, result, value.dtype), [*outer, roles.channels.length])

    def _deliver(self, emitter: Emitter, result: Tensor, total: ir.Node, roles: _Roles) -> ir.Node:
        """Shapes the result for the node that it replaces: a later one, if that has the elements in the same order."""
        moves = [total]
        for node in path_from(total.outputs[0]):
            if not is_movement(node) or node.graph is not total.graph:
                break
            moves.append(node)
        flat = ravel(position_of(roles.axes), lengths(roles.axes))
        for node in reversed(moves):
            try:
                dims = self._shapes.of(node.outputs[0])
                source = self._moves.element(node.outputs[0], unravel(flat, dims))
            except Unsupported:
                continue
            if source.atom == Element(total.outputs[0], roles.position) and product(dims) == product(
                lengths(roles.axes)
            ):
                emitter.finish(result, dims)
                return node
        order = [axis for index in roles.position for axis in digits(index)[0]]
        present = [axis for axis in roles.axes if axis.length != 1]
        emitter.finish(emitter.reorder(result, present, order), self._shapes.of(total.outputs[0]))
        return total
