"""What each command does. Each returns the exit status."""

from __future__ import annotations

import contextlib
import json
import shutil
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

import onnx_ir as ir

from ortops._cli import check, inputs, signals
from ortops._cli.errors import CommandError
from ortops._cli.profile import measure, text
from ortops._cli.progress import Step
from ortops._cli.session import Runner
from ortops._cli.staging import Staging, close_mapped_files
from ortops._graph.facts import is_ours
from ortops._graph.files import load_model
from ortops._graph.nodes import nodes_of, root_graphs
from ortops.rewrite import optimize_in_place, restore_in_place

_RESULTS_DIFFER = 1


def _read(path: Path) -> ir.Model:
    with Step("reading the model"):
        return load_model(path)


def _check_input_options(arguments: Namespace) -> None:
    if arguments.inputs and arguments.shape:
        raise CommandError("--shape is for generated inputs, so it does not go with --inputs")


def _how_to_load(model: ir.Model, path: Path, *, portable: bool = False) -> str:
    if not any(map(is_ours, nodes_of(*root_graphs(model)))):
        return "it is standard ONNX: load it like any other model"
    advice = f"load it with ortops.InferenceSession({str(path)!r}), or register the library that `ortops info` names"
    if portable:
        advice += "\nstock ONNX Runtime also loads it, without the speed-up; for other runtimes, use `ortops restore`"
    return advice


def optimize(arguments: Namespace) -> int:
    if not arguments.check and (arguments.inputs or arguments.shape or arguments.tolerance is not None):
        raise CommandError("--inputs, --shape and --tolerance go with --check")
    _check_input_options(arguments)
    runner = Runner(arguments.provider, arguments.threads)
    model = _read(arguments.model)
    with Staging(arguments.output, arguments.model, model, arguments.inputs) as staging:
        with Step("optimizing"):
            rewritten = optimize_in_place(
                model, fuse=arguments.fuse, portable=arguments.portable, device=arguments.provider
            )
        print(rewritten.report, flush=True)
        model = model if rewritten.is_changed else _read(arguments.model)
        with Step("writing the model"):
            candidate = staging.write_model(model)
        advice = _how_to_load(model, arguments.output, portable=arguments.portable)
        del model
        if arguments.check and not check.agree(arguments, candidate, rewritten, runner, staging.folder):
            print(f"ortops: the results differ, so {arguments.output} was not written", file=sys.stderr)
            return _RESULTS_DIFFER
        staging.publish()
    print(advice)
    return 0


def profile(arguments: Namespace) -> int:
    _check_input_options(arguments)
    runner = Runner(arguments.provider, arguments.threads)
    with (
        tempfile.TemporaryDirectory(prefix="ortops-", ignore_cleanup_errors=True) as scratch,
        signals.before_termination(lambda: shutil.rmtree(scratch, ignore_errors=True)),
        contextlib.redirect_stdout(sys.stderr if arguments.json else sys.stdout),
        contextlib.ExitStack() as stack,
    ):
        stack.callback(close_mapped_files)
        facts = measure(arguments, runner, Path(scratch))
    print(json.dumps(facts, indent=2) if arguments.json else "\n".join(text.lines(facts)))
    return 0


def restore(arguments: Namespace) -> int:
    model = _read(arguments.model)
    with Staging(arguments.output, arguments.model, model) as staging:
        opset = model.opset_imports.get("")
        with Step("restoring"):
            rewritten = restore_in_place(model)
        print(rewritten.report)
        model = model if rewritten.is_changed else _read(arguments.model)
        if model.opset_imports.get("") != opset:
            print(f"raised the opset from {opset} to {model.opset_imports['']}")
        with Step("writing the model"):
            staging.write_model(model)
        staging.publish()
    print(_how_to_load(model, arguments.output))
    return 0


def run(arguments: Namespace) -> int:
    runner = Runner(arguments.provider, arguments.threads)
    model = _read(arguments.model)
    feeds = inputs.read(arguments.inputs, model.graph)
    with Staging(arguments.output, arguments.model, model, arguments.inputs) as staging:
        if arguments.output.exists() and arguments.output.samefile(arguments.model):
            raise CommandError(f"{arguments.output} would overwrite the model with its outputs")
        del model
        with Step("running"):
            outputs = runner.load(arguments.model, str(arguments.model)).run(feeds)
        staging.write_arrays(outputs)
        for name, array in outputs.items():
            print(f"{name}: {array.dtype} {list(array.shape)}")
        staging.publish()
    return 0
