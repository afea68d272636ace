"""Times the gradient kernels beside PyTorch's backward pass alone."""

from __future__ import annotations

import argparse

import numpy as np
import onnx
from onnx import helper

from benchmarks.cpu.comparison import make_row, summarize
from benchmarks.support import harness
from benchmarks.support.report import Report, describe_machine, make_parser, select
from benchmarks.support.workloads import (
    DOMAIN,
    WORKLOADS,
    AffineGrid,
    Job,
    Resize,
    Sample,
    Workload,
    make_model,
    random_image,
)

NAMES = ("2d-feature-warp", "3d-volume-warp", "3d-field-compose", "affine-grid-3d", "resize-decoder-x2")
_KINK_SHARE = 1e-3  # dgrid jumps at whole pixels, and float32 puts a few points on the other side


def _gradient_model(workload: Workload, job: Job, dy: np.ndarray) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    inputs, constants = {"dY": dy}, {}
    match workload:
        case Sample():
            operator = "GridSampleGrad"
            inputs |= job.inputs
        case AffineGrid():
            operator = "AffineGridGrad"
        case Resize():
            operator = "ResizeTrilinearGrad"
            constants = {"input_size": np.array(workload.x[2:], np.int64), "target": np.array(workload.size, np.int64)}
        case _:
            raise TypeError(f"{workload} has no gradient operator")
    outputs = {f"d{name}": array.shape for name, array in job.inputs.items()}
    node = helper.make_node(operator, [*inputs, *constants], list(outputs), domain=DOMAIN, **workload.attributes)
    return make_model([node], inputs, outputs, constants), inputs


def _torch_timer(name: str, job: Job, dy: np.ndarray, ours: list[np.ndarray], threads: int) -> harness.Timer:
    """Checks our gradients against PyTorch's in float64, and returns the timer of its float32 backward."""
    torch = harness.import_torch(threads)
    exact = [torch.from_numpy(array).double().requires_grad_() for array in job.inputs.values()]
    expected = torch.autograd.grad(job.torch_call(*exact), exact, torch.from_numpy(dy).double())
    relative = harness.float32_tolerance(dy.shape, *[array.shape for array in ours])
    for input_name, actual, reference in zip(job.inputs, ours, expected, strict=True):
        tolerance, outliers = relative * float(reference.abs().max()), _KINK_SHARE if input_name == "grid" else 0
        harness.require_agreement(name, harness.disagreement(actual, reference.numpy(), tolerance, outliers))

    leaves = [torch.from_numpy(array).requires_grad_() for array in job.inputs.values()]
    output, upstream = job.torch_call(*leaves), torch.from_numpy(dy)
    return harness.timer(lambda: torch.autograd.grad(output, leaves, upstream, retain_graph=True))


def _measure(name: str, workload: Workload, arguments: argparse.Namespace) -> dict[str, float]:
    job = workload.build()
    dy = random_image(job.output_shape, seed=2) - 0.5
    model, inputs = _gradient_model(workload, job, dy)
    session, timers = harness.our_timers(model, inputs, arguments.threads, arguments.baseline)
    ours = session.run(None, inputs)
    touched = sum(array.nbytes for array in (*inputs.values(), *ours))
    timers["copy"] = harness.copy_timer(touched, arguments.threads)
    if arguments.ours_only:
        return harness.race(timers, arguments.seconds / 4)
    timers["PyTorch"] = _torch_timer(name, job, dy, ours, arguments.threads)
    return harness.race(timers, arguments.seconds)


def main() -> None:
    arguments = make_parser(__doc__, seconds=4).parse_args()
    selected = select({name: WORKLOADS[name] for name in NAMES}, arguments.names)
    harness.keep_freed_memory()
    peers = () if arguments.ours_only else ("PyTorch",)
    report = Report(describe_machine(arguments.threads, ["torch"] if peers else []), arguments.json)
    for name, workload in selected.items():
        report.add_row(make_row(name, _measure(name, workload, arguments), peers))
    summarize(report)


if __name__ == "__main__":
    main()
