"""`ortops optimize --check`: runs the original and the rewritten model on the same inputs."""

from __future__ import annotations

import itertools
import statistics
import time
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from ortops import _runtime
from ortops._cli import generated, inputs
from ortops._cli.compare import Comparison, compare
from ortops._cli.errors import CommandError, one_line
from ortops._cli.files import load_model, saved_aside
from ortops._cli.probes import Probe
from ortops._cli.session import Arrays, Runner, Session
from ortops.rewrite._passes.pipeline import optimize_in_place, restore_in_place

_MOSTLY = 0.5
_WELL_INSIDE = 0.8
_MOST_TIMED_RUNS = 20
_TIMING_SECONDS = 2.0
_RANDOM_OPERATORS = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}


def agree(arguments: Namespace, candidate: Path, runner: Runner) -> bool:
    """Prints the comparison and the times, and tells whether the results agree."""
    check = _Check(arguments, candidate, runner)
    feeds = check.choose_inputs()
    reference, expected = check.run_reference(feeds)
    optimized = runner.load(candidate, "the optimized model")
    agrees = check.compare_outputs(feeds, expected, optimized.run(feeds))

    before, after = _median_seconds([reference, optimized], feeds)
    device = "CUDA" if runner.provider == "cuda" else f"CPU, {_runtime.build_info()['cpu_target']}"
    print(f"time: {before * 1e3:.3f} ms before, {after * 1e3:.3f} ms after, speed-up {before / after:.1f}x ({device})")
    for doubt in check.doubts:
        print(f"the check proved little: {doubt}")
    for cause in () if agrees else _harmless_causes(Probe(arguments.model)):
        print(f"note: {cause}")
    print("check passed: the results are equal" if agrees else "check failed: the results differ")
    return agrees


def _harmless_causes(probe: Probe) -> Iterable[str]:
    """Reasons for which a correct rewrite can fail the check."""
    if probe.has_computed_float16_grid():
        yield (
            "the model computes a float16 grid. ortops reads it as rounded, as PyTorch does, where ONNX Runtime's CPU "
            "provider may keep it in float32: compute the grid in float32, or raise --tolerance"
        )
    for node in probe.model.graph.all_nodes():
        if node.op_type in _RANDOM_OPERATORS and "seed" not in node.attributes:
            yield f"{node.op_type} '{node.name or node.outputs[0].name}' has no seed, so it differs on every run"


def _median_seconds(sessions: Sequence[Session], feeds: Arrays) -> list[float]:
    """The sessions take turns, so that a busy machine slows them alike."""
    rounds: list[list[float]] = []
    while len(rounds) < _MOST_TIMED_RUNS and sum(map(sum, rounds)) < _TIMING_SECONDS:
        rounds.append([])
        for session in sessions:
            start = time.perf_counter()
            session.run(feeds)
            rounds[-1].append(time.perf_counter() - start)
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


class _Check:
    def __init__(self, arguments: Namespace, candidate: Path, runner: Runner) -> None:
        self._arguments = arguments
        self._candidate = candidate
        self._runner = runner
        self.doubts: list[str] = []

    def _load(self, model: ir.Model, title: str) -> Session:
        with saved_aside(model, self._candidate) as path:
            return self._runner.load(path, title)

    def choose_inputs(self) -> Arrays:
        probe = Probe(self._arguments.model)
        graph = probe.model.graph
        candidates: Iterable[Arrays]
        if self._arguments.inputs:
            candidates = [inputs.read(self._arguments.inputs, graph)]
        else:
            shapes = generated.shapes(graph, self._arguments.shape)
            print("generated inputs:", ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items()) or "none")
            candidates = generated.candidates(graph, shapes)
        watched = probe.output_inside_shares()
        if unseen := len(probe.samplers) - watched:
            self.doubts.append(f"it cannot see where {unseen} samplers read, which are fused or in control flow")
        if not watched:
            return next(iter(candidates))

        session = self._load(probe.model, "the model")
        best: tuple[Arrays, list[float]] | None = None
        for feeds in candidates:
            shares = [float(np.nan_to_num(share)) for share in self._run(session, feeds).values()]
            if best is None or sum(shares) > sum(best[1]):
                best = feeds, shares
            if statistics.mean(shares) >= _WELL_INSIDE:
                break
        assert best is not None
        chosen, shares = best
        print(f"{statistics.mean(shares):.0%} of the sampled points lie inside their images")
        if outside := sum(share < _MOSTLY for share in shares):
            self.doubts.append(f"{outside} of {watched} samplers read mostly outside the image; pass other --inputs")
        return chosen

    def _run(self, session: Session, feeds: Arrays) -> Arrays:
        try:
            return session.run(feeds)
        except CommandError as error:
            hint = "" if self._arguments.inputs else " (the inputs were generated: try --shape or --inputs)"
            raise CommandError(f"{error}{hint}") from None

    def run_reference(self, feeds: Arrays) -> tuple[Session, Arrays]:
        try:
            session = self._runner.load(self._arguments.model, "the original")
            return session, session.run(feeds)
        except CommandError as error:
            failure = error
        model = load_model(self._arguments.model)
        optimize_in_place(model, fuse=False)
        try:
            restore_in_place(model)
            session = self._load(model, "the original's standard form")
            outputs = self._run(session, feeds)
        except (ValueError, CommandError) as error:
            raise CommandError(f"{failure}; and {error}") from None
        print(f"{one_line(failure)}\ncomparing against its standard form instead")
        return session, outputs

    def _with_ties_moved(self, feeds: Arrays) -> list[Arrays]:
        axes = Probe(self._arguments.model).nearest_axes()
        results: list[Arrays] = []
        for signs in itertools.product((-1, 1), repeat=axes) if axes else ():
            probe = Probe(self._arguments.model)
            probe.nudge_nearest(signs)
            results.append(self._load(probe.model, "the model").run(feeds))
        return results

    def compare_outputs(self, feeds: Arrays, expected: Arrays, actual: Arrays) -> bool:
        if expected.keys() != actual.keys():
            print(f"the outputs are {', '.join(actual)}, not {', '.join(expected)}")
            return False

        images = (array for array in (*feeds.values(), *expected.values()) if array.ndim > 3)
        longest = max((max(image.shape[2:]) for image in images), default=0)

        def compare_all(nudged: list[Arrays]) -> dict[str, Comparison]:
            return {
                name: compare(array, actual[name], self._arguments.tolerance, longest, [run[name] for run in nudged])
                for name, array in expected.items()
            }

        comparisons = compare_all([])
        if not all(each.agrees for each in comparisons.values()):
            comparisons = compare_all(self._with_ties_moved(feeds))
        for name, comparison in comparisons.items():
            print(f"output '{name}': {comparison.summary}")
            if comparison.mostly_ties:
                self.doubts.append(f"most of '{name}' depends on nearest ties")
            if expected[name].dtype.kind == "f" and expected[name].size and not np.isfinite(expected[name]).any():
                self.doubts.append(f"'{name}' holds no finite value")
        return all(each.agrees for each in comparisons.values())
