"""Times whole exported models in stock ONNX Runtime and after `ortops.optimize`. export_models.py writes them."""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import harness
import numpy as np
import onnx
import onnxruntime
from processes import in_fresh_process, peak_megabytes
from report import Report, Row, describe_machine, select

import ortops

# The least speed-up that each model is meant to reach. The others must not lose.
TARGETS = {
    "monai_warp": 20,
    "monai_dvf2ddf": 12,
    "monai_affine": 8,
    "kornia_remap": 8,
    "kornia_warp_affine": 8,
    "kornia_warp_affine3d": 8,
    "kornia_warp_perspective": 8,
    "raft_small": 1.6,
    "monai_voxelmorph": 1.6,
    "deformable_detr": 1.3,
}
_TOLERANCE = 1e-3  # of the output's largest magnitude
_MIN_ROUNDS = 2

Feeds = dict[str, np.ndarray]


def _feeds(path: Path, model: onnx.ModelProto) -> Feeds:
    with np.load(path.with_name(f"{path.name.partition('.')[0]}.npz")) as arrays:
        return {info.name: arrays[info.name] for info in model.graph.input}


def _optimize(path: Path, result: Path) -> Row:
    model = onnx.load(path)
    start = time.perf_counter()
    optimized = ortops.optimize(model)
    seconds = time.perf_counter() - start
    onnx.save(optimized, result)
    return {"optimize s": seconds, "optimize MB": peak_megabytes()}


def _load_and_run(path: Path, optimized: Path, threads: int) -> Row:
    start = time.perf_counter()
    model = onnx.load(optimized)
    session = harness.make_session(model, threads)
    seconds = time.perf_counter() - start
    session.run(None, _feeds(path, model))
    return {"load s": seconds, "run MB": peak_megabytes()}


def _stock_session(model: onnx.ModelProto, threads: int) -> tuple[onnxruntime.InferenceSession, bool]:
    """Also tells whether it had to be the model's standard form, because the model itself does not load."""
    try:
        return harness.make_session(model, threads), False
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
        return harness.make_session(ortops.restore(ortops.optimize(model, fuse=False)), threads), True


def _race(sessions: list[onnxruntime.InferenceSession], feeds: Feeds, seconds: float) -> tuple[list[float], list[Any]]:
    """Returns the best times and the results. Unlike `harness.race`, it can do with two calls of a slow model."""
    best, results = [float("inf")] * len(sessions), [None] * len(sessions)
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < _MIN_ROUNDS or time.perf_counter() < deadline:
        for number, session in enumerate(sessions):
            for _ in range(2 if best[number] < seconds / 10 else 1):
                start = time.perf_counter()
                results[number] = session.run(None, feeds)
                best[number] = min(best[number], time.perf_counter() - start)
        rounds += 1
    return best, results


def _difference(name: str, actual: list[np.ndarray], expected: list[np.ndarray]) -> float:
    scales = [float(np.abs(wanted).max()) for wanted in expected]
    for got, wanted, scale in zip(actual, expected, scales, strict=True):
        harness.require_agreement(name, harness.disagreement(got, wanted, _TOLERANCE * scale))
    return max(float(np.abs(a - b).max()) / scale for a, b, scale in zip(actual, expected, scales, strict=True))


def measure(path: Path, threads: int, seconds: float, report: Report) -> None:
    with tempfile.TemporaryDirectory() as folder:
        optimized = Path(folder) / "optimized.onnx"
        costs = in_fresh_process(_optimize, path, optimized)
        costs |= in_fresh_process(_load_and_run, path, optimized, threads)
        ours = harness.make_session(onnx.load(optimized), threads)
    model = onnx.load(path)
    stock, is_restored = _stock_session(model, threads)
    if is_restored:
        report.add_note(f"Stock ONNX Runtime cannot load {path.stem}, so it ran that model's standard form.")
    (before, after), (expected, actual) = _race([stock, ours], _feeds(path, model), seconds)
    row: Row = {"model": path.stem, "stock ms": 1e3 * before, "ortops ms": 1e3 * after, "speed-up": before / after}
    row["target"] = str(TARGETS.get(path.name.partition(".")[0], 1))
    row["difference"] = f"{_difference(path.stem, actual, expected):.0e}"
    report.add_row(row | costs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME.ts.onnx, NAME.dynamo.onnx and NAME.npz")
    parser.add_argument("names", nargs="*", help="run only the models whose file name contains one of these")
    parser.add_argument("--threads", type=int, default=1, help="for both (default: 1)")
    parser.add_argument("--seconds", type=float, default=1.5, help="of timing per model, at least (default: 1.5)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    arguments = parser.parse_args()
    paths = sorted(path for exporter in ("ts", "dynamo") for path in arguments.folder.glob(f"*.{exporter}.onnx"))
    if not paths:
        raise SystemExit(f"there are no exports in {arguments.folder}: run benchmarks/export_models.py first")
    onnxruntime.set_default_logger_severity(3)
    harness.keep_freed_memory()
    report = Report(describe_machine(arguments.threads), arguments.json)
    for path in select({path.stem: path for path in paths}, arguments.names).values():
        measure(path, arguments.threads, arguments.seconds, report)
    short = [row["model"] for row in report.rows if row["speed-up"] < float(row["target"])]
    report.add_note(f"Below target: {', '.join(short) or 'none'}.")
    report.add_note("The difference is the largest one, relative to the output's largest magnitude.")
    report.add_note("MB is the peak of a fresh process that optimizes the model, or that loads and runs the result.")
    report.finish()


if __name__ == "__main__":
    main()
