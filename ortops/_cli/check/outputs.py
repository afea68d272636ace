"""Compares the outputs of the whole models, and looks for the reason where they are far apart."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import onnx_ir as ir

from ortops._cached import cached
from ortops._cli.check import compare
from ortops._cli.check.bench import Bench
from ortops._cli.check.compare import Comparison
from ortops._cli.check.findings import Finding
from ortops._cli.check.graphs import Side
from ortops._cli.check.influence import Influence
from ortops._cli.check.regions import Pair
from ortops._cli.check.taps import Tap, Taps
from ortops._cli.session import Arrays, Session
from ortops._graph import protos
from ortops._graph.files import copy_weights
from ortops._graph.nodes import nested_graphs
from ortops.rewrite.report import node_label

# One draw of noise gives only the order of magnitude of its effect.
_NOISE_MARGIN = 4
_NOISE_DRAWS = 8


@dataclasses.dataclass
class Outputs:
    pair: Pair
    findings: Sequence[Finding]
    bench: Bench
    feeds: Arrays
    tolerance: float | None

    def __post_init__(self) -> None:
        self._relies_on_cause = False
        self._noisy_session: Session | None = None
        self._draws: list[Arrays] = []

    def compare(self, expected: Arrays, actual: Arrays) -> Iterator[tuple[str, Comparison]]:
        """Yields what was compared, and how it went."""
        for name in dict.fromkeys([*expected, *actual]):
            yield f"output '{name}'", self._compare_output(name, expected.get(name), actual.get(name))
        if self._relies_on_cause:
            yield from self._compare_before_steps()

    def _compare_output(self, name: str, expected: np.ndarray | None, actual: np.ndarray | None) -> Comparison:
        comparison = Comparison(False, "only one of the models gives it")
        if expected is not None and actual is not None:
            comparison = self._plainly(expected, actual)
            # A few labels may differ without a cause, but it is worth naming.
            is_settled = comparison.is_identical or (comparison.agrees and not compare.holds_labels(expected.dtype))
            if is_settled or expected.dtype != actual.dtype:
                return comparison
        declared = {value.name: value for value in self.pair.rewritten.model.graph.outputs}
        value = declared.get(name) or declared.get(name.rpartition("/")[0])  # an element of a sequence
        if value is None or not all(finding.agrees for finding in self.findings):
            return comparison
        cause = self._influence.causes.get(value)
        if cause is not None and (self.tolerance is None or not cause.is_rounding):
            self._relies_on_cause = True
            return comparison.accepted(cause.text)
        if expected is None or value not in self._influence.smooth:
            return comparison
        return self._if_magnified(comparison, expected, self._noisy_outputs(name))

    def _plainly(self, expected: np.ndarray, actual: np.ndarray) -> Comparison:
        tolerance = compare.default_tolerance(expected.dtype) if self.tolerance is None else self.tolerance
        return compare.compare(expected, actual, compare.share_of_reach(expected, tolerance), tolerance)

    @cached
    def _influence(self) -> Influence:
        return Influence(self.pair.rewritten, self.findings)

    def _compare_before_steps(self) -> Iterator[tuple[str, Comparison]]:
        """A step explains a difference only if the values that reach it agree."""
        original, rewritten = self.pair.original, self.pair.rewritten
        steps = {value: node for value, node in self._influence.step_inputs.items() if value in self.pair.counterparts}
        if not steps:
            return
        copy_weights(rewritten.model, self.bench.folder / "rewritten.data")
        befores = [self.pair.counterparts[value] for value in steps]
        wanted, got = self._read(original, befores), self._read(rewritten, list(steps))
        for node, before, expected, actual in zip(steps.values(), befores, wanted, got, strict=True):
            if expected is not None and actual is not None:
                comparison = self._if_magnified(self._plainly(expected, actual), expected, self._noisy_values(before))
                yield f"input '{before.name}' of {node.op_type} '{node_label(node)}'", comparison

    def _read(self, side: Side, values: Sequence[ir.Value]) -> Iterator[np.ndarray | None]:
        results = Taps(side, self.bench, self.feeds).read([Tap(side.model.graph, [value]) for value in values])
        return (None if isinstance(each, str) else each[value] for each, value in zip(results, values, strict=True))

    def _if_magnified(
        self, comparison: Comparison, expected: np.ndarray, with_noise: Iterable[np.ndarray | None]
    ) -> Comparison:
        """Accepts a difference that the original shows too, once its regions are as far off as the rewritten ones."""
        if comparison.agrees or self.tolerance is not None or not comparison.size:
            return comparison
        for noisy in with_noise:
            if noisy is not None and noisy.shape == expected.shape:
                moved = float(compare.distance(expected, noisy).max())
                if comparison.largest <= _NOISE_MARGIN * moved:
                    reason = f"as much noise in the regions moves the original by {moved:.3g}"
                    return comparison.accepted(f"later nodes magnify rounding: {reason}")
        return comparison

    def _noisy_outputs(self, name: str) -> Iterator[np.ndarray | None]:
        """In an output of a few elements, one draw may cancel by chance."""
        for draw in range(_NOISE_DRAWS):
            if self._noisy_session is None:
                self._noisy_session, arrays = self.bench.run(self._noisy.proto, self._noisy.title, self.feeds)
                self._draws.append(arrays)
            elif draw == len(self._draws):
                self._draws.append(self._noisy_session.run(self.feeds))
            yield self._draws[draw].get(name)

    def _noisy_values(self, value: ir.Value) -> Iterator[np.ndarray | None]:
        results = (each for node in self._noisy.model.graph for each in node.outputs)
        yield from self._read(self._noisy, [each for each in results if each.name == value.name])

    @cached
    def _noisy(self) -> Side:
        """The original, with noise as large as each region's difference added to its result."""
        original = self.pair.original
        model = protos.from_proto(copy.deepcopy(original.proto))
        copies = dict(zip(nested_graphs(original.model.graph), nested_graphs(model.graph), strict=True))
        for index, finding in enumerate(self.findings):
            trial, before = finding.on_main_inputs, finding.region.before
            if trial and before.graph is not None and trial.dtypes[0] in (np.float32, np.float64):
                results = (value for node in copies[before.graph] for value in node.outputs)
                value = next(value for value in results if value.name == before.name)
                if 0 < trial.comparison.largest < np.inf:
                    _add_noise(value, trial.comparison.largest, index)
        return Side(model, original.title)


def _add_noise(value: ir.Value, amplitude: float, seed: int) -> None:
    producer = value.producer()
    assert producer is not None
    noise = ir.node("RandomUniformLike", [None], {"low": -amplitude, "high": amplitude, "seed": float(seed)})
    noisy = ir.node("Add", [None, noise.outputs[0]])
    ir.convenience.replace_all_uses_with(value, noisy.outputs[0], replace_graph_outputs=True)
    for node in (noise, noisy):
        node.replace_input_with(0, value)
    result = noisy.outputs[0]
    result.name, result.type, result.shape = value.name, value.type, value.shape
    value.name, noise.outputs[0].name = f"ortops.exact.{seed}", f"ortops.noise.{seed}"
    producer.append([noise, noisy])
