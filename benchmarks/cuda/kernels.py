"""Times the CUDA kernels and their tuning variants beside PyTorch's kernels and a device copy.

tests/cuda/run builds the library and calls this. It needs neither onnxruntime-gpu nor the ortops package. A case that
fails is reported, and the others still run.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.cuda.cases import CASES, Case
from benchmarks.cuda.library import Variant, load_variants
from benchmarks.support.grids import Shape

_FLUSH_BYTES = 512 << 20  # more than any GPU's cache
_REPEATS = 30

Row = dict[str, Any]


class Gpu:
    device = "cuda"

    def __init__(self) -> None:
        if not torch.cuda.is_available():
            raise SystemExit("this PyTorch sees no GPU")
        self.name = torch.cuda.get_device_name()
        torch.cuda.set_stream(torch.cuda.Stream())  # the default stream cannot be captured
        self.stream = torch.cuda.current_stream().cuda_stream
        self._flush = torch.ones(_FLUSH_BYTES // 4, device=self.device)

    @staticmethod
    def resized(shape: Shape) -> Shape:
        return shape

    def microseconds(self, call: Callable[[], object]) -> float:
        """The median time on a cold cache. Replaying a graph keeps Python and launch gaps out of it, for everyone."""
        call()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()  # `torch.cuda.graph` would collect garbage each time, which takes longer than the timing
        try:
            call()
        finally:
            graph.capture_end()
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(_REPEATS)]
        for start, stop in events:
            self._flush.sum()  # reading leaves no dirty cache lines for the next kernel to write back
            start.record()
            graph.replay()
            stop.record()
        torch.cuda.synchronize()
        return 1000 * statistics.median(start.elapsed_time(stop) for start, stop in events)


class Rehearsal:
    """Small shapes, for kernels that are built for the host."""

    device, name = "cpu", "a rehearsal on the host, whose times mean nothing"
    stream = 1  # any but null, which would mean the CPU provider

    @staticmethod
    def resized(shape: Shape) -> Shape:
        return tuple(min(length, 8 + length // 256 * 2) for length in shape)  # odd ones would put nearest on ties

    def microseconds(self, call: Callable[[], object]) -> float:
        start = time.perf_counter()
        call()
        return 1e6 * (time.perf_counter() - start)


def _mismatch(case: Case, outputs: Sequence[Tensor], expected: Sequence[Tensor], longest_axis: int) -> str | None:
    """Holds our results to the documented tolerance around PyTorch's in float64."""
    for number, (ours, exact, outliers) in enumerate(zip(outputs, expected, case.outliers, strict=True)):
        rounding = torch.finfo(ours.dtype).eps * exact.abs() if ours.is_floating_point() else 0.5
        tolerance = 8 * torch.finfo(torch.float32).eps * longest_axis * exact.abs().max() + rounding
        wrong = 1 - int(((ours - exact).abs() <= tolerance).sum()) / ours.numel()
        if wrong > outliers or bool(ours.isnan().any()):
            return f"{wrong:.3%} of output {number} differs from PyTorch's"
    return None


def _longest_axis(case: Case, data: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
    """Of the image. Those of attention lie one after another on a single axis."""
    if case.operator == "DeformableAttention":
        return int(case.inputs[1].max())
    return max((outputs if case.operator in ("AffineGrid", "GridSampleGrad") else data)[0].shape[1:])


def _to_tensor(array: np.ndarray, device: str, real: torch.dtype) -> Tensor:
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return tensor if tensor.dtype == torch.int64 else tensor.to(device, real if tensor.is_floating_point() else None)


@contextlib.contextmanager
def _noting_failure(row: Row, subject: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whatever it is, the other timings are still wanted
        row["problems"].append(f"{subject}: {type(error).__name__}: {error}")


def _measure(row: Row, case: Case, variants: Mapping[str, Variant], machine: Gpu | Rehearsal) -> None:
    inputs = [_to_tensor(array, machine.device, getattr(torch, row["type"])) for array in case.inputs]
    data = [tensor for tensor in inputs if tensor.dtype != torch.int64]
    expected = case.bind_peer(*(tensor.double() for tensor in data))()
    outputs = [
        torch.empty(
            exact.shape, dtype=exact.dtype if exact.dtype == torch.int64 else data[0].dtype, device=exact.device
        )
        for exact in expected
    ]
    for name, variant in variants.items():
        with _noting_failure(row, name):
            for output in outputs:
                output.fill_(torch.nan if output.is_floating_point() else 123)
            variant.create(case.operator, case.attributes, inputs, outputs)
            row["µs"][name] = machine.microseconds(lambda variant=variant: variant.compute(machine.stream))
            if mismatch := _mismatch(case, outputs, expected, _longest_axis(case, data, outputs)):
                row["problems"].append(f"{name}: {mismatch}")
    touched = sum(tensor.nbytes for tensor in (*data, *outputs))
    if case.touched_elements is not None:
        touched = case.touched_elements * data[0].element_size()
    source = torch.randint(256, (touched // 2,), dtype=torch.uint8, device=machine.device)
    target = torch.empty_like(source)
    row["µs"]["copy"] = machine.microseconds(lambda: target.copy_(source))
    row["µs"]["PyTorch"] = machine.microseconds(case.bind_peer(*data))


def _describe(row: Row, variants: Sequence[str]) -> str:
    times, lines = row["µs"], [f"FAILED {row['workload']} in {row['type']}, {each}" for each in row["problems"]]
    if {"default", "PyTorch", "copy"} <= set(times):
        ours, best = times["default"], min((name for name in variants if name in times), key=times.get)
        figures = f"{ours:.1f} | {times['PyTorch']:.1f} | {times['PyTorch'] / ours:.2f}× | {times['copy'] / ours:.0%}"
        lines.insert(0, f"| {row['workload']} | {row['type']} | {figures} | {best}, {ours / times[best]:.2f}× |")
    return "\n".join(lines)


def _summarize(rows: Sequence[Row], variants: Sequence[str]) -> str:
    """Geometric means of speed-ups, over the rows without a problem: ours over PyTorch, and each variant over ours."""
    groups: dict[str, list[dict[str, float]]] = {}
    for row in rows:
        if not row["problems"]:
            groups.setdefault(f"{row['group']}, {row['type']}", []).append(row["µs"])
    others = [name for name in variants if name != "default"]
    lines = [f"| group | over PyTorch | least | {' | '.join(others)} |", "|---" * (3 + len(others)) + "|"]
    for group, timings in groups.items():
        gains = [times["PyTorch"] / times["default"] for times in timings]
        means = [statistics.geometric_mean(times["default"] / times[name] for times in timings) for name in others]
        figures = [statistics.geometric_mean(gains), min(gains), *means]
        lines.append(f"| {group} | {' | '.join(f'{figure:.2f}' for figure in figures)} |")
    return "\n".join(lines)


def _rows(names: Sequence[str], variants: Mapping[str, Variant], machine: Gpu | Rehearsal) -> Iterator[Row]:
    for group, cases in CASES.items():
        for name in (name for name in cases if not names or name in names or group in names):
            case = cases[name](machine.resized)
            for type_name in ("float32", "float16") if case.halves else ("float32",):
                row: Row = {"group": group, "workload": name, "type": type_name, "µs": {}, "problems": []}
                with _noting_failure(row, "PyTorch"):
                    _measure(row, case, variants, machine)
                yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="libcuda_gpu_benchmark.so")
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help="run only these cases or groups")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here, after each case")
    parser.add_argument("--emulated", action="store_true", help="rehearse on small shapes, with the emulated library")
    arguments = parser.parse_args()
    known = [*CASES, *(name for cases in CASES.values() for name in cases)]
    if unknown := set(arguments.names) - set(known):
        parser.error(f"{', '.join(unknown)}: the choices are {', '.join(known)}")
    machine = Rehearsal() if arguments.emulated else Gpu()
    variants, rows = load_variants(arguments.library), []
    title = f"{machine.name}, PyTorch {torch.__version__}"
    print(f"{title}\n\n| workload | type | ortops µs | PyTorch µs | speed-up | of copy | best variant |")
    print("|---" * 7 + "|")
    for row in _rows(arguments.names, variants, machine):
        rows.append(row)
        print(_describe(row, list(variants)), flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps({"machine": title, "rows": rows}, indent=1) + "\n")
    print(f"\n{_summarize(rows, list(variants))}")
    if failed := [f"{row['workload']} in {row['type']}" for row in rows if row["problems"]]:
        sys.exit(f"FAILED: {', '.join(failed)}")


if __name__ == "__main__":
    main()
