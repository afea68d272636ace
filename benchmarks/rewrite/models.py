"""Times whole exported models in stock ONNX Runtime and after `ortops.optimize`.

It takes any folder of exports with their inputs, such as the one that export_models.py writes.
"""

from __future__ import annotations

import argparse
import math
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import ortops
from benchmarks.rewrite import ceiling
from benchmarks.support import harness
from benchmarks.support.processes import in_fresh_process, peak_megabytes
from benchmarks.support.report import Report, Row, describe_machine, select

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
    "fastscnn_argmax": 1.8,
    "fastscnn_argmax_halfpixel": 1.8,
    "segformer150_argmax": 1.6,
    "psmnet_head": 4,
    "crops_expand": 15,
    "crops_kornia": 10,
    "roialign_head": 2.5,
    "vsrpp_onnx": 1.35,
    "biref_onnx": 1.1,
    "unimatch_local_flow": 50,
    "gmflow_local": 30,
    "lut3d_u8": 20,
    "rife_gather": 1.35,
}
_TOLERANCE = 1e-3  # of the output's largest magnitude
_TIE_SHARE = 1e-4  # of an integer output: labels or pixels that are within rounding of a tie
_NEAR_CEILING = 0.85
_MIN_ROUNDS = 2
_PROFILED_RUNS = 3

Feeds = dict[str, np.ndarray]


def _feeds(path: Path, model: onnx.ModelProto) -> Feeds:
    with np.load(path.with_name(f"{path.name.partition('.')[0]}.npz")) as arrays:
        return {info.name: arrays[info.name] for info in model.graph.input}


def _optimize(path: Path, result: Path) -> tuple[Row, set[str]]:
    model = onnx.load(path)
    start = time.perf_counter()
    optimized = ortops.optimize(model)
    seconds = time.perf_counter() - start
    onnx.save(optimized, result)
    return {"optimize s": seconds, "optimize MB": peak_megabytes()}, ceiling.added_nodes(model, optimized)


def _load_and_run(path: Path, variant: Path, threads: int) -> tuple[float, float | None]:
    """Returns the seconds that loading took, and the peak."""
    start = time.perf_counter()
    model = onnx.load(variant)
    session = harness.make_session(model, threads)
    seconds = time.perf_counter() - start
    session.run(None, _feeds(path, model))
    return seconds, peak_megabytes()


def _profile(path: Path, optimized: Path, threads: int) -> Path:
    model = onnx.load(optimized)
    session, feeds = harness.make_session(model, threads, profile=optimized), _feeds(path, model)
    for _ in range(_PROFILED_RUNS):
        session.run(None, feeds)
    return Path(session.end_profiling())


def _stock_session(path: Path, restored: Path, threads: int) -> tuple[onnxruntime.InferenceSession, Path]:
    """Also returns the file that it runs: the model's standard form, if the model itself does not load."""
    model = onnx.load(path)
    try:
        return harness.make_session(model, threads), path
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
        model = ortops.restore(ortops.optimize(model, fuse=False))
        onnx.save(model, restored)
        return harness.make_session(model, threads), restored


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


def _difference(got: np.ndarray, wanted: np.ndarray) -> tuple[float, str | None]:
    """Returns how far apart two outputs are, and what is wrong if that is too far."""
    if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
        return math.inf, f"an output is {got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}"
    if wanted.dtype.kind == "f":
        scale = float(np.abs(wanted).max()) or 1
        return float(np.abs(got - wanted).max()) / scale, harness.disagreement(got, wanted, _TOLERANCE * scale)
    is_frame = wanted.dtype == np.uint8
    got, wanted = got.astype(np.int64), wanted.astype(np.int64)
    problem = harness.disagreement(got, wanted, 1) if is_frame else None
    return float(np.mean(got != wanted)), problem or harness.disagreement(got, wanted, 0, _TIE_SHARE)


def measure(path: Path, threads: int, seconds: float, report: Report) -> list[str]:
    """Adds the model's row, and returns how its outputs disagree with stock's."""
    with tempfile.TemporaryDirectory() as folder:
        optimized = Path(folder) / "optimized.onnx"
        costs, added = in_fresh_process(_optimize, path, optimized)
        rest = ceiling.share_without_resampling(_profile(path, optimized, threads), added)
        stock, standard = _stock_session(path, Path(folder) / "restored.onnx", threads)
        _, stock_peak = in_fresh_process(_load_and_run, path, standard, threads)
        costs["load s"], our_peak = in_fresh_process(_load_and_run, path, optimized, threads)
        model = onnx.load(optimized)
    if standard != path:
        report.add_note(f"Stock ONNX Runtime cannot load {path.stem}, so it ran that model's standard form.")
    (before, after), results = _race([stock, harness.make_session(model, threads)], _feeds(path, model), seconds)
    differences = [_difference(got, wanted) for wanted, got in zip(*results, strict=True)]
    row: Row = {"model": path.stem, "stock ms": 1e3 * before, "ortops ms": 1e3 * after, "speed-up": before / after}
    row["ceiling"] = before / (after * rest) if rest else None
    row["target"] = str(TARGETS.get(path.name.partition(".")[0], 1))
    row["difference"] = f"{max(size for size, _ in differences):.0e}"
    report.add_row(row | {"stock MB": stock_peak, "ortops MB": our_peak} | costs)
    return [f"{path.stem}: ortops disagrees with stock: {problem}" for _, problem in differences if problem]


def _add_notes(report: Report) -> None:
    short = [row for row in report.rows if row["speed-up"] < float(row["target"])]
    capped = [row for row in short if (row["ceiling"] or math.inf) < float(row["target"])]
    near = [row["model"] for row in capped if row["speed-up"] >= _NEAR_CEILING * row["ceiling"]]
    report.add_note(f"Below target: {', '.join(row['model'] for row in short) or 'none'}.")
    if near:
        report.add_note(f"Of these, with a ceiling below the target and {_NEAR_CEILING:.0%} of it: {', '.join(near)}.")
    report.add_note(
        "The ceiling is the speed-up if our nodes, those that `optimize` writes around them and the resampling"
        " operators that it leaves took no time, by the optimized model's profile."
        " There is none if nothing else runs."
    )
    report.add_note(
        "The difference is the largest one, relative to the output's largest magnitude."
        " For integers it is the share of the elements that differ."
    )
    report.add_note("MB is the peak of a fresh process that loads a model and runs it once, or that optimizes it.")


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
        raise SystemExit(f"there are no exports in {arguments.folder}: run benchmarks/rewrite/export_models.py first")
    onnxruntime.set_default_logger_severity(3)
    harness.keep_freed_memory()
    report = Report(describe_machine(arguments.threads), arguments.json)
    problems = []
    for path in select({path.stem: path for path in paths}, arguments.names).values():
        problems += measure(path, arguments.threads, arguments.seconds, report)
    _add_notes(report)
    report.finish()
    if problems:
        raise SystemExit("\n".join(problems))


if __name__ == "__main__":
    main()
