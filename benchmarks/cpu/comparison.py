"""Compares ortops with its peers and with a plain copy, on standard ONNX models."""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Mapping

import numpy as np

from benchmarks.cpu import child_peers
from benchmarks.support import harness
from benchmarks.support.report import Report, Row, describe_machine, select
from benchmarks.support.workloads import Job, Workload

PEERS = ("ONNX Runtime", "PyTorch", "OpenVINO", "ncnn")
_TIE_SHARE = 1e-3  # peers round the ties of nearest differently


def make_row(name: str, seconds: Mapping[str, float], peers: tuple[str, ...]) -> Row:
    """Lays out one race of "ortops", "copy", and those of `peers` and "baseline" that ran."""
    row: Row = {"workload": name}
    row |= {f"{who} ms": 1e3 * seconds[who] if who in seconds else None for who in (*peers, "ortops", "copy")}
    row["ortops ÷ copy"] = seconds["ortops"] / seconds["copy"]
    if "baseline" in seconds:
        row |= {"baseline ms": 1e3 * seconds["baseline"], "gain": seconds["baseline"] / seconds["ortops"]}
    if peers:
        row["speed-up"] = min(seconds[peer] for peer in peers if peer in seconds) / seconds["ortops"]
    return row


def summarize(report: Report) -> None:
    for column in ("ortops ms", "ortops ÷ copy", "gain", "speed-up"):
        if column in report.rows[0]:
            mean = statistics.geometric_mean(row[column] for row in report.rows)
            report.add_note(f"Geometric mean of {column}: {mean:.2f}.")
    for column, rival in (("gain", "the baseline"), ("speed-up", "the fastest peer")):
        if column in report.rows[0]:
            least, name = min((row[column], row["workload"]) for row in report.rows)
            report.add_note(f"The {column} is over {rival}. Least: {least:.2f}, {name}.")
    report.finish()


class _Peers:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._torch = harness.import_torch(threads)
        self._children = child_peers.installed()
        self.distributions = ["torch", *(child.distribution for child in self._children)]
        self.remarks: dict[str, list[str]] = {}

    def prepare(self, name: str, job: Job, ours: np.ndarray) -> dict[str, harness.Timer]:
        """Checks every result against PyTorch's, and returns the timers of the peers that can run the job."""
        tensors = [self._torch.from_numpy(array) for array in job.inputs.values()]
        expected = job.torch_call(*tensors).numpy()
        tolerance = harness.float32_tolerance(job.output_shape, *[array.shape for array in job.inputs.values()])
        harness.require_agreement(name, harness.disagreement(ours, expected, tolerance))

        stock = harness.make_session(job.model, self._threads)
        timers = {"PyTorch": harness.timer(job.torch_call, *tensors)}
        timers["ONNX Runtime"] = harness.timer(stock.run, None, job.inputs)
        results = {"ONNX Runtime": stock.run(None, job.inputs)[0]}
        for child in (child for child in self._children if child.takes(job)):
            try:
                results[child.name] = child.load(job, self._threads)
                timers[child.name] = child.time
            except child_peers.PeerError as error:
                self.remark(str(error), name)
        for peer, result in results.items():
            if harness.disagreement(result, expected, tolerance, _TIE_SHARE):
                self.remark(f"{peer} disagrees with PyTorch, and its time still counts", name)
        return timers

    def remark(self, what: str, name: str) -> None:
        self.remarks.setdefault(what, []).append(name)


def _measure(name: str, job: Job, peers: _Peers | None, arguments: argparse.Namespace) -> dict[str, float]:
    session, timers = harness.our_timers(harness.optimize(job.model), job.inputs, arguments.threads, arguments.baseline)
    timers["copy"] = harness.copy_timer(job.touched_bytes, arguments.threads)
    if peers is None:
        return harness.race(timers, arguments.seconds / 4)
    timers |= peers.prepare(name, job, session.run(None, job.inputs)[0])
    while True:
        try:
            return harness.race(timers, arguments.seconds)
        except child_peers.PeerError as error:
            peers.remark(str(error), name)
            del timers[error.peer]


def compare(workloads: Mapping[str, Workload], arguments: argparse.Namespace) -> Report:
    """Runs the workloads that the command line selects, and prints the table."""
    selected = select(workloads, arguments.names)
    harness.keep_freed_memory()
    peers = None if arguments.ours_only else _Peers(arguments.threads)
    report = Report(describe_machine(arguments.threads, peers.distributions if peers else ()), arguments.json)
    for name, workload in selected.items():
        report.add_row(make_row(name, _measure(name, workload.build(), peers, arguments), PEERS if peers else ()))
    for what, names in (peers.remarks if peers else {}).items():
        report.add_note(f"{what}: {', '.join(names)}.")
    summarize(report)
    return report
