"""`ortops profile`: where a model's time goes before and after `optimize`."""

from __future__ import annotations

import functools
from argparse import Namespace
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir

from ortops._cli import inputs, signals
from ortops._cli.check import generated
from ortops._cli.errors import CommandError
from ortops._cli.profile import accounts
from ortops._cli.profile.accounts import Nodes, Times
from ortops._cli.profile.timings import node_seconds
from ortops._cli.progress import Step
from ortops._cli.session import Arrays, Runner, Session, median_seconds
from ortops._graph import protos
from ortops._graph.files import copy_weights, load_model
from ortops.rewrite import optimize_in_place, restore_in_place

_ORIGINAL, _OPTIMIZED = "the original model", "the optimized model"


def measure(arguments: Namespace, runner: Runner, scratch: Path) -> dict[str, Any]:
    """Returns what `--json` prints. Files are left in `scratch`."""
    with Step("reading the model"):
        model = load_model(arguments.model)
    feeds = _feeds(arguments, model.graph)
    paths = scratch / "before.onnx", scratch / "after.onnx"
    with Step("running the original"):
        copy_weights(model, scratch / "weights")
        notes, old = [], _save(model, paths[0])
        try:
            original = _warm(runner, paths[0], _ORIGINAL, feeds)
        except CommandError as failure:
            original, old = _standard_form(model, runner, paths[0], feeds, failure, arguments.inputs is None)
            notes.append("ONNX Runtime cannot run the original, so its standard form is timed")
    with Step("optimizing"):
        report = optimize_in_place(model, fuse=arguments.fuse, device=arguments.provider).report
        new = _save(model, paths[1])
        del model
    is_rewritten = report.has_changes
    with Step("timing"):
        sessions = [original, _warm(runner, paths[1], _OPTIMIZED, feeds)] if is_rewritten else [original]
        seconds = signals.interruptibly(functools.partial(median_seconds, sessions, feeds))
        del original, sessions
    with Step("profiling the original"):
        before = after = _scaled(node_seconds(runner, paths[0], _ORIGINAL, feeds, len(old.kinds)), seconds[0])
    if is_rewritten:
        with Step("profiling the optimized model"):
            after = _scaled(node_seconds(runner, paths[1], _OPTIMIZED, feeds, len(new.kinds)), seconds[1])
    else:
        notes.append("the model is already optimized" if old.ours else "nothing to rewrite")

    total = sum(before.values())
    rest = accounts.other_seconds(before, old, after, new)
    kinds_before, kinds_after = accounts.by_kind(before, old), accounts.by_kind(after, new)
    kinds = [
        {"kind": kind, "before_ms": kinds_before.get(kind, 0.0) * 1e3, "after_ms": kinds_after.get(kind, 0.0) * 1e3}
        for kind in {**kinds_before, **kinds_after}
    ]
    return {
        "inputs": {name: list(array.shape) for name, array in feeds.items()},
        "device": runner.device,
        "notes": notes,
        "rewritten": is_rewritten,
        "before_ms": seconds[0] * 1e3,
        "after_ms": seconds[-1] * 1e3,
        "speedup": seconds[0] / seconds[-1],
        "resampling_share": 1 - rest / total if total else 0.0,
        "max_speedup": 1.0 if not total else total / rest if rest > total * 1e-9 else None,
        "kinds": sorted(kinds, key=lambda row: -max(row["before_ms"], row["after_ms"])),
        "left": accounts.costs_left(after, new, report),
    }


def _feeds(arguments: Namespace, graph: ir.Graph) -> Arrays:
    if arguments.inputs:
        return inputs.read(arguments.inputs, graph)
    return next(generated.candidates(graph, generated.shapes(graph, arguments.shape)))


def _save(model: ir.Model, path: Path) -> Nodes:
    nodes = Nodes.of(model)
    onnx.save(protos.to_proto(model), path)
    return nodes


def _warm(runner: Runner, path: Path, title: str, feeds: Arrays) -> Session:
    session = runner.load(path, title)
    session.run(feeds)
    return session


def _standard_form(
    model: ir.Model, runner: Runner, path: Path, feeds: Arrays, failure: CommandError, is_generated: bool
) -> tuple[Session, Nodes]:
    """Turns `model` into it, for models that only ortops runs."""
    try:
        optimize_in_place(model, fuse=False)
        restore_in_place(model)
        nodes = _save(model, path)
        return _warm(runner, path, _ORIGINAL, feeds), nodes
    except (CommandError, ValueError):
        hint = " (the inputs were generated: try --shape or --inputs)" if is_generated else ""
        raise CommandError(f"{failure}{hint}") from None


def _scaled(times: Times, seconds: float) -> Times:
    """The profiler slows a run down, so its times serve only to share out that of a plain run."""
    total = sum(times.values())
    return {node: time * seconds / total for node, time in times.items()} if total else {}
