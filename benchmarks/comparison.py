"""Compares ortops with its peers and with a plain copy, on standard ONNX models."""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Mapping

import harness
import numpy as np
import openvino_peer
from report import Report, Row, describe_machine, select
from workloads import Job, Workload

PEERS = ("ONNX Runtime", "PyTorch", "OpenVINO")
_TIE_SHARE = 1e-3  # peers round the ties of nearest differently


def make_row(name: str, seconds: Mapping[str, float], peers: tuple[str, ...]) -> Row:
    """Lays out one race of "ortops", "copy" and those of `peers` that ran."""
    row: Row = {"workload": name}
    row |= {f"{who} ms": 1e3 * seconds[who] if who in seconds else None for who in (*peers, "ortops", "copy")}
    row["ortops ÷ copy"] = seconds["ortops"] / seconds["copy"]
    if peers:
        row["speed-up"] = min(seconds[peer] for peer in peers if peer in seconds) / seconds["ortops"]
    return row


def summarize(report: Report) -> None:
    for column in ("ortops ms", "ortops ÷ copy", "speed-up"):
        if column in report.rows[0]:
            mean = statistics.geometric_mean(row[column] for row in report.rows)
            report.add_note(f"Geometric mean of {column}: {mean:.2f}.")
    if "speed-up" in report.rows[0]:
        worst = min(report.rows, key=lambda row: row["speed-up"])
        report.add_note(f"The speed-up is over the fastest peer. Least: {worst['speed-up']:.2f}, {worst['workload']}.")
    report.finish()


class _Peers:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._torch = harness.import_torch(threads)
        self._openvino = openvino_peer.OpenVino() if openvino_peer.is_installed() else None
        self.distributions = ["torch", "openvino"] if self._openvino else ["torch"]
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
        if self._openvino:
            try:
                results["OpenVINO"] = self._openvino.load(job, self._threads)
                timers["OpenVINO"] = self._openvino.time
            except openvino_peer.OpenVinoError as error:
                self.remark(f"OpenVINO {error}", name)
        for peer, result in results.items():
            if harness.disagreement(result, expected, tolerance, _TIE_SHARE):
                self.remark(f"{peer} disagrees with PyTorch, and its time still counts", name)
        return timers

    def remark(self, what: str, name: str) -> None:
        self.remarks.setdefault(what, []).append(name)


def _measure(name: str, job: Job, peers: _Peers | None, arguments: argparse.Namespace) -> dict[str, float]:
    session = harness.make_session(harness.optimize(job.model), arguments.threads)
    timers = {
        "ortops": harness.timer(session.run, None, job.inputs),
        "copy": harness.copy_timer(job.touched_bytes, arguments.threads),
    }
    if peers is None:
        return harness.race(timers, arguments.seconds / 4)
    timers |= peers.prepare(name, job, session.run(None, job.inputs)[0])
    try:
        return harness.race(timers, arguments.seconds)
    except openvino_peer.OpenVinoError as error:
        peers.remark(f"OpenVINO {error}", name)
        del timers["OpenVINO"]
        return harness.race(timers, arguments.seconds)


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
