"""DeformableAttention."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction

import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops._graph.facts import Unsupported, element_type
from ortops._schema.operators import DOMAIN
from ortops.rewrite.analysis.algebra import Expr, Index, Position, names_of, product
from ortops.rewrite.analysis.functions import not_negative
from ortops.rewrite.analysis.positions import axes_for, lengths, position_of, ravel
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.tracer import MovementTracer
from ortops.rewrite.rule import cheapest
from ortops.rewrite.rules.samplers.attention_inputs import LocationTracer, value_input
from ortops.rewrite.rules.samplers.paths import SumPaths
from ortops.rewrite.rules.samplers.sampler import Form, Fusion, Sampler
from ortops.rewrite.rules.samplers.weighted_sum import Levels, SumTracer
from ortops.rewrite.writing.assembly import assemble, listed_axis
from ortops.rewrite.writing.delivery import deliver
from ortops.rewrite.writing.emitter import Emitter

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


def _possible_roles(axes: Sequence[Index], image: Expr, channel: Expr) -> Iterator[_Roles]:
    """A sampler's batch holds batch × heads. Every split of it is right, but only one needs no Transposes."""
    outer = [axis for axis in axes if axis.name in names_of([image])]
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

    @property
    def counts(self) -> list[int]:
        """The number of points on each level."""
        return list(collections.Counter(level for level, _ in self.weights).values())

    def vary_along(self, axis: Index) -> bool:
        return axis.name in names_of([*self.weights.values(), *self.locations.values()])


class Attention:
    def __init__(self, shapes: Shapes, samplers: Sequence[Sampler], paths: SumPaths) -> None:
        self._shapes, self._sums_of = shapes, paths.weighted_sums
        self._samplers = {sampler.node.outputs[0]: sampler for sampler in samplers}
        self._paths: dict[ir.Node, dict[ir.Value, list[ir.Node]]] = {}
        for result in self._samplers:
            path = paths.weighting(result)
            for end, node in enumerate(path):
                self._paths.setdefault(node, {})[result] = path[: end + 1]
        self._moves, self._locations = MovementTracer(shapes), LocationTracer(shapes)
        self._refused: set[ir.Node] = set()
        self._attempts: collections.Counter[ir.Value] = collections.Counter()

    def fuse(self, sampler: Sampler) -> Fusion | None:
        """Returns the fusion of this sampler with those whose samples go into the same sum, if there is one."""
        for node in self._sums_of(sampler.node.outputs[0]):
            if node not in self._refused and all(self._attempts[each] < _MOST_ATTEMPTS for each in self._paths[node]):
                self._refused.add(node)  # Also on success, so that no other sampler claims it again.
                with contextlib.suppress(Unsupported):
                    if fusion := self._fuse_sum(node, self._paths[node]):
                        return fusion
        return None

    def _fuse_sum(self, node: ir.Node, paths: Mapping[ir.Value, list[ir.Node]]) -> Fusion | None:
        total, tracer = node.outputs[0], SumTracer(self._shapes, paths)
        if tracer.is_plainly_none():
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
            replaced = deliver(emitter, result, roles.axes, node, roles.position)
            return Fusion(replaced, emitter, description, [x.node for x in samplers], form=Form.POSITIONS, is_sum=True)

        def ways() -> Iterator[Callable[[Emitter], Fusion]]:
            position = next(iter(levels.values()))[0][0].position
            for roles in _possible_roles(axes, position[0], samplers[0].source(position)[1]):
                with contextlib.suppress(Unsupported):
                    terms = self._require(node, tracer.levels(total, roles.position), roles)
                    for units in ("fraction", "normalized", "pixels"):
                        yield functools.partial(write, terms, roles, units)

        return cheapest(self._shapes, ways())

    def _require(self, total: ir.Node, levels: Levels, roles: _Roles) -> _Terms:
        """The sum has several terms, each a sample times a weight.

        The samplers are alike, stand in the sum's graph, and each read one floating-point image for all queries.
        There are several channels, which share weights and locations. The images need no copy, or one that pays.
        """
        samplers, counts = [self._samplers[result] for result in levels], {len(points) for points in levels.values()}
        if len(levels) * max(counts) == 1:
            raise Unsupported("it sums nothing")
        if roles.channels.length == 1:
            raise Unsupported("it has one channel, so the fusion would spare no work")
        if len({each.settings for each in samplers}) > 1 or any(x.node.graph is not total.graph for x in samplers):
            raise Unsupported("its samplers differ, or are in another graph")
        if not element_type(samplers[0].image).is_floating_point():
            raise Unsupported("it samples integers")
        terms = _Terms([], {}, {})
        for level, (sampler, points) in enumerate(zip(samplers, levels.values(), strict=True)):
            sources = set()
            for number, (sample, weight) in enumerate(points):
                image, channel, point = sampler.source(sample.position)
                sources.add((image, channel))
                terms.weights[level, number] = self._moves.element(weight.value, weight.position)
                for component, coordinate in enumerate(self._locations.normalized(sampler.components(point))):
                    terms.locations[level, number, component] = coordinate
            if len(sources) > 1 or names_of(next(iter(sources))) & names_of(roles.queries):
                raise Unsupported("its points are taken from different images")
            terms.images.append((sampler, *sources.pop()))
        if terms.vary_along(roles.channels):
            raise Unsupported("its weights differ between channels")

        # Copying the images only pays if they are sampled many times over. A blend of a few warps is not attention.
        trial = Emitter(self._shapes)
        value = self._value(trial, terms, roles)
        surplus = product(lengths(roles.queries)) * len(terms.weights) - trial.dims(value)[1]
        is_transposed = any(node.op_type == "Transpose" for node in trial.builder.nodes)
        if (counts == {1} and trial.passes) or (is_transposed and not not_negative(surplus)):
            raise Unsupported("its images would have to be copied")
        return terms

    def _call(self, emitter: Emitter, terms: _Terms, roles: _Roles, units: str) -> Tensor:
        samplers, counts = [sampler for sampler, _, _ in terms.images], terms.counts
        first, is_even = samplers[0], len(set(counts)) == 1
        levels, component = listed_axis("level", len(samplers)), listed_axis("component", first.rank)
        listed = [levels, listed_axis("point", counts[0])] if is_even else [listed_axis("point", sum(counts))]
        places = {at: at if is_even else (number,) for number, at in enumerate(terms.weights)}
        weights = {places[at]: x for at, x in terms.weights.items()}
        locations = {
            (*places[level, point], i): samplers[level].in_units(x, i, units)
            for (level, point, i), x in terms.locations.items()
        }
        value = self._value(emitter, terms, roles)
        sizes = emitter.vector([length for sampler in samplers for length in sampler.image_size])
        inputs = [value, emitter.join(emitter.sized(sizes, [levels.length * first.rank]), [[levels], [component]])]
        runs = [[roles.batch] * terms.vary_along(roles.batch), roles.queries, [roles.heads]]
        for entries, own, dtype in (
            (locations, [*listed, component], element_type(first.grid)),
            (weights, listed, value.dtype),
        ):
            tensor = assemble(emitter, entries, own, [*itertools.chain(*runs), *own], dtype)
            inputs.append(emitter.join(tensor, [*runs, *([axis] for axis in own)]))
        if not is_even:
            inputs.append(emitter.builder.lift(counts))
        result = emitter.builder.add(DOMAIN, "DeformableAttention", inputs, {"units": units})
        first.copy_attributes(emitter.builder.nodes[-1])
        dims = [roles.batch.length, product(lengths(roles.queries)), roles.heads.length, roles.channels.length]
        return emitter.sized(Tensor(emitter.builder, result, value.dtype), dims)

    def _value(self, emitter: Emitter, terms: _Terms, roles: _Roles) -> Tensor:
        """One set of images serves the batch if the points give its size."""
        may_share = terms.vary_along(roles.batch)
        return value_input(emitter, self._moves, terms.images, roles.batch, [roles.heads, roles.channels], may_share)
