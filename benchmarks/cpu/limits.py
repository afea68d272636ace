"""Measures the cost of a tiny call, growth with size, scaling with threads, and (on Linux) scratch memory."""

from __future__ import annotations

import argparse
import ctypes
import math
import multiprocessing
import re
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.support import grids, harness
from benchmarks.support.report import Report, Row, describe_machine, make_parser, select
from benchmarks.support.workloads import WORKLOADS, AffineGrid, AffineSample, Job, Resize, Sample, Workload

MIB = 1 << 20

TINY: dict[str, Workload] = {
    "grid-sample-2d": Sample((1, 1, 2, 2), grids.random),
    "grid-sample-3d": Sample((1, 1, 2, 2, 2), grids.random),
    "affine-grid": AffineGrid((1, 1, 2, 2)),
    "affine-sample": AffineSample((1, 1, 2, 2)),
    "resize": Resize((1, 1, 2, 2, 2), (3, 3, 3)),
}

# The second of each pair has ten times the elements.
GROWING: dict[str, tuple[Workload, Workload]] = {
    "2d-warp": (Sample((1, 3, 512, 512), grids.smooth), Sample((1, 3, 1280, 2048), grids.smooth)),
    "2d-rotate": (Sample((1, 3, 512, 512), grids.rotate), Sample((1, 3, 1280, 2048), grids.rotate)),
    "2d-feature-warp": (Sample((1, 64, 96, 160), grids.smooth), Sample((1, 64, 320, 480), grids.smooth)),
    "3d-warp": (Sample((1, 1, 64, 96, 96), grids.smooth), Sample((1, 1, 160, 192, 192), grids.smooth)),
    "affine-grid": (AffineGrid((1, 1, 64, 96, 96)), AffineGrid((1, 1, 160, 192, 192))),
    "affine-sample": (AffineSample((1, 1, 64, 96, 96)), AffineSample((1, 1, 160, 192, 192))),
    "resize": (Resize((1, 4, 32, 48, 48), (64, 96, 96)), Resize((1, 4, 80, 96, 96), (160, 192, 192))),
}

SINGLE_IMAGE: dict[str, Workload] = {"2d-one-channel-warp": Sample((1, 1, 1088, 1920), grids.smooth)} | {
    name: WORKLOADS[name]
    for name in ("3d-volume-warp", "3d-label-warp", "affine-grid-3d", "affine-sample-3d", "resize-cost-volume-x4")
}


def _ours(job: Job, threads: int) -> harness.Timer:
    return harness.timer(harness.make_session(harness.optimize(job.model), threads).run, None, job.inputs)


def tiny_calls(arguments: argparse.Namespace) -> Iterator[Row]:
    for name, workload in TINY.items():
        job = workload.build()
        stock = harness.timer(harness.make_session(job.model, arguments.threads).run, None, job.inputs)
        seconds = harness.race({"stock": stock, "ortops": _ours(job, arguments.threads)}, arguments.seconds / 4)
        row = {f"{who} µs": 1e6 * time for who, time in seconds.items()}
        yield {"tiny call": name, **row, "extra µs": row["ortops µs"] - row["stock µs"]}


def growth(arguments: argparse.Namespace) -> Iterator[Row]:
    for name, pair in GROWING.items():
        small, large = (workload.build() for workload in pair)
        timers = {}
        for size, job in (("small", small), ("large", large)):
            timers[f"ortops {size}"] = _ours(job, arguments.threads)
            timers[f"copy {size}"] = harness.copy_timer(job.touched_bytes, arguments.threads)
        seconds = harness.race(timers, arguments.seconds)
        factor = math.prod(large.output_shape) / math.prod(small.output_shape)
        ours, copy = (seconds[f"{who} large"] / seconds[f"{who} small"] / factor for who in ("ortops", "copy"))
        yield {
            "ten times the size": name,
            "growth per element": ours,
            "the copy's growth": copy,
            "ortops ÷ copy": ours / copy,
        }


def scaling(arguments: argparse.Namespace) -> Iterator[Row]:
    many = max(2, arguments.threads)
    for name, workload in SINGLE_IMAGE.items():
        job = workload.build()
        timers = {f"ortops {threads}": _ours(job, threads) for threads in (1, many)}
        timers |= {f"copy {threads}": harness.copy_timer(job.touched_bytes, threads) for threads in (1, many)}
        seconds = harness.race(timers, arguments.seconds)
        yield {
            "one image, one channel": name,
            "1 thread ms": 1e3 * seconds["ortops 1"],
            f"{many} threads ms": 1e3 * seconds[f"ortops {many}"],
            "gain": seconds["ortops 1"] / seconds[f"ortops {many}"],
            "the copy's gain": seconds["copy 1"] / seconds[f"copy {many}"],
            "ortops ÷ copy": seconds[f"ortops {many}"] / seconds[f"copy {many}"],
        }


def _memory_status() -> dict[str, int]:
    status = Path("/proc/self/status").read_text()
    return {name: 1024 * int(kib) for name, kib in re.findall(r"(\w+):\s+(\d+) kB", status)}


def _scratch_in_fresh_process(name: str, threads: int) -> Row:
    job = WORKLOADS[name].build()
    session = harness.make_session(harness.optimize(job.model), threads, arena=False)
    output = np.ones(job.output_shape, np.float32)
    binding = session.io_binding()
    for input_name, array in job.inputs.items():
        binding.bind_cpu_input(input_name, array)
    binding.bind_output(session.get_outputs()[0].name, "cpu", 0, np.float32, output.shape, output.ctypes.data)

    ctypes.CDLL(None).malloc_trim(0)  # or the kernel's scratch could hide in freed pages
    Path("/proc/self/clear_refs").write_text("5")  # restarts the peak, VmHWM
    before = _memory_status()
    session.run_with_iobinding(binding)
    after = _memory_status()
    code = after["RssFile"] - before["RssFile"]
    image = job.inputs["X"].nbytes if "X" in job.inputs else 0
    return {
        "scratch memory": name,
        "peak MiB": max(0, after["VmHWM"] - before["VmRSS"] - code) / MIB,
        "input + 1 MiB per thread": image / MIB + threads,
    }


def scratch(arguments: argparse.Namespace) -> Iterator[Row]:
    for name in WORKLOADS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
            yield child.submit(_scratch_in_fresh_process, name, arguments.threads).result()


def main() -> None:
    arguments = make_parser(__doc__, seconds=1.5, peers=False).parse_args()
    parts = select({"tiny": tiny_calls, "growth": growth, "scaling": scaling, "scratch": scratch}, arguments.names)
    harness.keep_freed_memory()
    report = Report(describe_machine(arguments.threads), arguments.json)
    for part in parts.values():
        for row in part(arguments):
            report.add_row(row)
    report.finish()


if __name__ == "__main__":
    main()
