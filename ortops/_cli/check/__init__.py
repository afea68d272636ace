"""`ortops optimize --check`: compares the original and the rewritten model, in each region that differs and as a whole.

A region is fed with the original's values on both sides, so what it shows is its own doing. That decides whether the
rewrite is right. The outputs then have to agree too, or differ for a reason that can be named.
"""

from __future__ import annotations

import functools
import statistics
import tempfile
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx_ir as ir

from ortops._cli import inputs, signals
from ortops._cli.check import generated
from ortops._cli.check.bench import Bench
from ortops._cli.check.compare import Comparison
from ortops._cli.check.findings import Finding
from ortops._cli.check.outputs import Outputs
from ortops._cli.check.regions import Pair
from ortops._cli.check.taps import Tap, Taps
from ortops._cli.check.trials import Trials
from ortops._cli.errors import CommandError, one_line
from ortops._cli.progress import Step
from ortops._cli.session import Arrays, Runner, Session, median_seconds
from ortops._graph.files import copy_weights
from ortops.rewrite import Rewritten


def agree(arguments: Namespace, candidate: Path, rewritten: Rewritten, runner: Runner, scratch: Path) -> bool:
    """Prints the comparison and the times, and tells whether the results agree. Files may be left in `scratch`."""
    with Step("finding what was rewritten"):
        pair = Pair(arguments.model, candidate, rewritten.replaced)
    graph = pair.original.model.graph
    given = inputs.read(arguments.inputs, graph) if arguments.inputs else None
    if not rewritten.report.has_changes:
        if arguments.shape:
            generated.shapes(graph, arguments.shape)
        print("nothing was rewritten, so there is nothing to check")
        return True

    bench = Bench(runner, Path(tempfile.mkdtemp(dir=scratch)))
    with Step("copying the weights"):
        copy_weights(pair.original.model, bench.folder / "original.data")
    input_sets = iter([given]) if given is not None else _generate(graph, arguments.shape)
    feeds = next(input_sets)
    reference, expected = _run_original(arguments, pair, bench, feeds)
    with Step("timing"):
        optimized = runner.load(candidate, pair.rewritten.title)
        actual = optimized.run(feeds)
        before, after = signals.interruptibly(functools.partial(median_seconds, [reference, optimized], feeds))
    del reference, optimized

    findings = [Finding(region) for region in pair.regions]
    _examine(findings, pair, bench, feeds, arguments.tolerance, main_inputs=True)
    for further in input_sets:
        open_findings = [finding for finding in findings if finding.doubt()]
        if not open_findings or not all(finding.agrees for finding in findings):
            break
        _examine(open_findings, pair, bench, further, arguments.tolerance, main_inputs=False)
    with Step("comparing the outputs"):
        comparisons = dict(Outputs(pair, findings, bench, feeds, arguments.tolerance).compare(expected, actual))

    _print_comparisons(findings, comparisons)
    _print_times(before, after, runner)
    return _conclude(findings, list(comparisons.values()))


def _generate(graph: ir.Graph, given: Sequence[tuple[str, generated.Shape]]) -> Iterator[Arrays]:
    shapes = generated.shapes(graph, given)
    print("generated inputs:", ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items()) or "none")
    return generated.candidates(graph, shapes)


def _run_original(arguments: Namespace, pair: Pair, bench: Bench, feeds: Arrays) -> tuple[Session, Arrays]:
    try:
        with Step("running the original"):
            session = bench.runner.load(arguments.model, pair.original.title)
            return session, session.run(feeds)
    except CommandError as error:
        failure = error
    try:
        with Step("running the standard form"):
            outcome = bench.run_standard_form(pair.original.proto, pair.original.title, feeds)
    except CommandError as error:
        hint = "" if arguments.inputs else " (the inputs were generated: try --shape or --inputs)"
        raise CommandError(f"{failure}; and {error}{hint}") from None
    print(f"{one_line(failure)}\ncomparing against its standard form instead")
    return outcome


def _examine(
    findings: Sequence[Finding], pair: Pair, bench: Bench, feeds: Arrays, tolerance: float | None, *, main_inputs: bool
) -> None:
    taps = []
    for region in (finding.region for finding in findings):
        fed = [*region.reference.fed, *(pair.counterparts[value] for value in region.candidate.fed)]
        assert region.before.graph is not None
        taps.append(Tap(region.before.graph, fed))
    # Inference gets further in the rewritten model, which has no other library's samplers.
    afters = {before: after for after, before in pair.counterparts.items()}
    reader = Taps(pair.original, bench, feeds, lambda value: pair.rewritten.types.get(afters[value]))
    with Step("checking regions") as step:
        for finding, values in step.count(zip(findings, reader.read(taps), strict=True), len(findings)):
            trials = Trials(pair, finding.region, bench, tolerance)
            finding.add(values if isinstance(values, str) else trials.run(values), main_inputs)


def _print_comparisons(findings: Sequence[Finding], comparisons: dict[str, Comparison]) -> None:
    if shares := [finding.inside for finding in findings if finding.inside is not None]:
        print(f"{statistics.mean(shares):.0%} of the sampled points lie inside their images")
    for finding in findings:
        if finding.trials and (finding.region.operators or not finding.is_identical):
            print(f"region {finding.region}: {finding.summary()}")
    for subject, comparison in comparisons.items():
        print(f"{subject}: {comparison}")


def _print_times(before: float, after: float, runner: Runner) -> None:
    times = f"{before * 1e3:.3f} ms before, {after * 1e3:.3f} ms after"
    print(f"time: {times}, speed-up {before / after:.1f}x ({runner.device})")


def _conclude(findings: Sequence[Finding], comparisons: Sequence[Comparison]) -> bool:
    parts: list[Finding | Comparison] = [*findings, *comparisons]
    if not all(each.agrees for each in parts):
        print("check failed: the results differ")
        return False
    for finding in findings:
        if doubt := finding.doubt():
            print(f"the check proved little: the region {finding.region} {doubt}")
    if all(each.is_identical for each in parts):
        print("check passed: the results are equal")
    else:
        print("check passed: the results differ only as explained above")
    return True
