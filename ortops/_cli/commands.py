"""What each command does. Each returns the exit status."""

from __future__ import annotations

import sys
from argparse import Namespace

from ortops import _runtime
from ortops._cli import check, files, inputs
from ortops._cli.errors import CommandError
from ortops._cli.session import Runner
from ortops._cli.staging import Staging
from ortops.rewrite._passes.pipeline import optimize_in_place, restore_in_place

_RESULTS_DIFFER = 1


def optimize(arguments: Namespace) -> int:
    if not arguments.check and (arguments.inputs or arguments.shape or arguments.tolerance is not None):
        raise CommandError("--inputs, --shape and --tolerance go with --check")
    if arguments.inputs and arguments.shape:
        raise CommandError("--shape is for generated inputs, so it does not go with --inputs")
    runner = Runner(arguments.provider, arguments.threads)
    model = files.load_model(arguments.model)
    with Staging(arguments.output, arguments.model, model, arguments.inputs) as staging:
        print(optimize_in_place(model, fuse=arguments.fuse, portable=arguments.portable), flush=True)
        candidate = staging.write_model(model)
        del model
        if arguments.check and not check.agree(arguments, candidate, runner, staging.folder):
            print(f"ortops: the results differ, so {arguments.output} was not written", file=sys.stderr)
            return _RESULTS_DIFFER
        staging.publish()
    return 0


def restore(arguments: Namespace) -> int:
    model = files.load_model(arguments.model)
    with Staging(arguments.output, arguments.model, model) as staging:
        opset = model.opset_imports.get("")
        print(restore_in_place(model))
        if model.opset_imports.get("") != opset:
            print(f"raised the opset from {opset} to {model.opset_imports['']}")
        staging.write_model(model)
        staging.publish()
    return 0


def run(arguments: Namespace) -> int:
    runner = Runner(arguments.provider, arguments.threads)
    model = files.load_model(arguments.model)
    feeds = inputs.read(arguments.inputs, model.graph)
    with Staging(arguments.output, arguments.model, model, arguments.inputs) as staging:
        if arguments.output.exists() and arguments.output.samefile(arguments.model):
            raise CommandError(f"{arguments.output} would overwrite the model with its outputs")
        del model
        outputs = runner.load(arguments.model, str(arguments.model)).run(feeds)
        staging.write_arrays(outputs)
        for name, array in outputs.items():
            print(f"{name}: {array.dtype} {list(array.shape)}")
        staging.publish()
    return 0


def info(arguments: Namespace) -> int:
    runtime = _runtime.import_onnxruntime()
    facts = {
        **_runtime.build_info(),
        "library": _runtime.get_library_path(),
        "onnxruntime": runtime.__version__,
        "providers": runtime.get_available_providers(),
    }
    for name, value in facts.items():
        print(f"{name}: {', '.join(map(str, value)) or 'none' if isinstance(value, list) else value}")
    return 0
