"""Runs both forms of a region on the same values."""

from __future__ import annotations

import dataclasses
import statistics
from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir

from ortops._cli.check import chains, compare, samplers
from ortops._cli.check.bench import Bench
from ortops._cli.check.graphs import Piece, measures, result_name
from ortops._cli.check.heads import Evaluate, Head
from ortops._cli.check.regions import Pair, Region
from ortops._cli.check.taps import Values
from ortops._cli.errors import CommandError
from ortops._cli.inputs import is_float
from ortops._cli.session import Arrays, Session
from ortops._graph.facts import is_ours, required_input
from ortops._schema.operators import OPERATORS

# The first takes a warp that is nearly the identity off the pixels' centres. The second is for reaching the padding.
_SHAKES = (0.5, 4.0)
_SELECTING = ("Gather", "GatherElements", "GatherND", "Slice", "Split")
_RELOCATIONS = 3
_RESULT = result_name(0)


@dataclasses.dataclass(frozen=True)
class Trial:
    comparison: compare.Comparison
    dtypes: list[np.dtype]  # of the result, and of what the region is fed
    is_flat: bool  # the result is empty, or all one value
    inside: float | None  # the share of the points that lie in the image, if the region samples
    misses_padding: bool


def is_nearest(node: ir.Node) -> bool:
    return node.op_type == "ResizeNearest" or node.attributes.get_string("mode") == "nearest"


def _is_fused(node: ir.Node) -> bool:
    takes_padding = is_ours(node) and any(each.name == "padding_mode" for each in OPERATORS[node.op_type].attributes)
    return takes_padding and not samplers.is_sampler(node)


def _is_flat(array: np.ndarray) -> bool:
    finite = array[np.isfinite(array)] if is_float(array.dtype) else array.reshape(-1)
    return bool((finite == finite[:1]).all())


@dataclasses.dataclass
class Trials:
    pair: Pair
    region: Region
    bench: Bench
    tolerance: float | None

    def __post_init__(self) -> None:
        self._samplers = list(filter(samplers.is_sampler, self.region.reference.nodes))
        self._grids = [value for node in self._samplers if (value := node.inputs[1])]
        self._perspective = samplers.divides(self.region.reference)
        self._sessions: dict[str, Session] = {}

    def run(self, values: Values) -> list[Trial] | str:
        """Tries the original's values, and then the same with noise. Returns the reason if the original cannot run."""
        try:
            reference = self._run_reference(values)
        except CommandError as error:
            return str(error)
        trials = [self._judge(values, *reference)]
        for shaken in self._shaken(values):
            if not trials[-1].comparison.agrees or (len(trials) > 1 and not trials[-1].misses_padding):
                break
            try:
                reference = self._run_reference(shaken)
            except CommandError:
                break  # the values were not free after all, as when they decide a shape
            trials.append(self._judge(shaken, *reference))
        return trials

    def _data_read(self, piece: Piece) -> set[ir.Value]:
        """The original's values that a piece is fed for more than their shape."""
        read = {value for node in piece.nodes if not measures(node) for value in node.inputs}
        fed = (value for value in piece.fed if value in read and piece.side.varies(value))
        return {self.pair.counterparts.get(value, value) for value in fed}

    def _shaken(self, values: Values) -> Iterator[Values]:
        """Yields nothing where a fusion may rely on how the values were computed, which noise would undo."""
        candidate = self.region.candidate
        free = self._data_read(candidate)
        parts = (node.inputs[0] for node in candidate.nodes if node.op_type in _SELECTING)
        takes_parts = any(value and candidate.side.varies(value) for value in parts)
        if not self.region.operators or self._perspective or free != self._data_read(self.region.reference):
            return
        if takes_parts and any(value.producer() for value in free):
            return
        random = np.random.default_rng(0)
        for amplitude in _SHAKES:
            shaken = dict(values)
            for value, array in values.items():
                if value in free and is_float(array.dtype) and array.ndim > 1:
                    noise = amplitude * (2 * random.random(array.shape, np.float32) - 1)
                    shaken[value] = (array + noise).astype(array.dtype)
            yield shaken

    def _run(self, key: str, piece: Piece, values: Values, results: Sequence[tuple[str, ir.Value]]) -> Arrays:
        feeds = {value.name or "": values[self.pair.counterparts.get(value, value)] for value in piece.fed}
        if key in self._sessions:
            return self._sessions[key].run(feeds)
        model, title = piece.as_model(feeds, results), f"the region {self.region} of {piece.side.title}"
        if piece.side is self.pair.rewritten:
            self._sessions[key] = self.bench.load(model, title)
            return self._sessions[key].run(feeds)
        # Our kernels are no reference for themselves, unless the sampler was fused before and has no grid to nudge.
        standard = any(map(is_ours, piece.nodes)) and not any(map(_is_fused, piece.nodes))
        run = self.bench.run_standard_form if standard else self.bench.run
        self._sessions[key], arrays = run(model, title, feeds)
        return arrays

    def _run_reference(self, values: Values) -> tuple[np.ndarray, list[samplers.Points]]:
        results = [("Identity", self.region.before)]
        for node, grid in zip(self._samplers, self._grids, strict=True):
            results += [("Identity", grid), ("Shape", node.inputs[0] or grid)]
        arrays = self._run("reference", self.region.reference, values, results)
        if _RESULT not in arrays:
            raise CommandError("its result is not a tensor")
        expected, *rest = arrays.values()
        return expected, list(map(samplers.Points, self._samplers, rest[::2], rest[1::2]))

    def _swing(self, values: Values, expected: np.ndarray, points: Sequence[samplers.Points]) -> compare.Allowance:
        """How far each element of the original's result moves when coordinates are rounded in another way."""
        if not points:
            return compare.ROUNDING * compare.steepness(expected, range(1, expected.ndim))
        piece = self.pair.cut(self.pair.original, self.region.before, self._grids)

        def moved(grids: Sequence[np.ndarray]) -> np.ndarray:
            fed = values | dict(zip(self._grids, grids, strict=True))
            return compare.distance(
                expected, self._run("grids", piece, fed, [("Identity", self.region.before)])[_RESULT]
            )

        random = np.random.default_rng(0)
        with np.errstate(invalid="ignore", over="ignore"):
            swing = np.zeros(expected.shape, np.float32)
            for signs in samplers.directions(points):
                swing = np.maximum(swing, moved([each.nudged(signs, self._perspective) for each in points]))
            for _ in range(_RELOCATIONS):
                grids = [each.with_lost_points_moved(self._perspective, random) for each in points]
                if all(np.array_equal(grid, each.grid) for grid, each in zip(grids, points, strict=True)):
                    break
                swing[moved(grids) > compare.rounding_of_values(expected)] = np.inf
        return swing

    def _rounding_of_sums(self, values: Values) -> float:
        """Each term of a regression rounds to a share of the largest weight, however small their sum is."""
        piece = self.region.candidate
        results = [("Identity", required_input(node, 2)) for node in piece.nodes if node.op_type == "ResizeSoftmaxSum"]
        weights = self._run("weights", piece, values, results).values() if results else ()
        return sum(each.size * compare.EPSILON * float(compare.magnitudes(each).max(initial=0)) for each in weights)

    def _evaluator(self, values: Values) -> Evaluate:
        def evaluate(result: ir.Value, given: Values) -> np.ndarray:
            piece = self.pair.original.cut([result], lambda value: value in given or value in self.region.reference.fed)
            key = f"{result.name} from {[value.name for value in piece.fed]}"
            return self._run(key, piece, values | given, [("Identity", result)])[_RESULT]

        return evaluate

    def _compare_labels(
        self, head: Head, values: Values, expected: np.ndarray, actual: np.ndarray
    ) -> compare.Comparison:
        def swing(jump: float) -> compare.Allowance:
            return head.ties(self._evaluator(values), expected, actual).astype(np.float32)

        comparison = compare.compare(expected, actual, 0, self.tolerance or 0, swing)
        if not comparison.agrees or not comparison.jumps or comparison.excess:
            return comparison
        return comparison.accepted("the original's scores for the two labels are within rounding of each other")

    def _compare_values(
        self, values: Values, expected: np.ndarray, actual: np.ndarray, points: Sequence[samplers.Points]
    ) -> compare.Comparison:
        region, tolerance = self.region, self.tolerance
        resize = None if points else chains.resize_in(region.reference, region.candidate)

        def swing(jump: float) -> compare.Allowance:
            full = self._swing(values, expected, points) if resize is None or is_float(expected.dtype) else 0
            if resize is not None:
                differing = int(np.count_nonzero(compare.distance(expected, actual) > allowed))
                full = full + chains.swing(resize, region.before, expected, differing, self._evaluator(values))
            return full if tolerance is None else np.where(full > jump, full, 0)

        allowed: compare.Allowance = 0
        if tolerance is not None:
            allowed = compare.share_of_reach(expected, tolerance)
        elif is_float(expected.dtype) or not (resize or any(map(is_nearest, region.candidate.nodes))):
            allowed = compare.rounding_of_values(expected) + self._rounding_of_sums(values)
        comparison = compare.compare(expected, actual, allowed, tolerance or 0, swing)
        if resize is not None and comparison.agrees and comparison.jumps:
            return comparison.accepted("the original jumps as far when its resized values are rounded another way")
        return comparison

    def _judge(self, values: Values, expected: np.ndarray, points: Sequence[samplers.Points]) -> Trial:
        region = self.region
        actual = self._run("candidate", region.candidate, values, [("Identity", region.after)])[_RESULT]
        if region.head and region.head.gives_labels:
            comparison = self._compare_labels(region.head, values, expected, actual)
        else:
            comparison = self._compare_values(values, expected, actual, points)
        shares = [each.share_inside() for each in points if each.grid.size]
        can_move = any(map(self.pair.original.varies, self._grids))
        return Trial(
            comparison,
            [expected.dtype, *(values[value].dtype for value in self._data_read(region.candidate))],
            _is_flat(expected),
            statistics.mean(shares) if shares else None,
            can_move and not any(each.reach_padding() for each in points),
        )
