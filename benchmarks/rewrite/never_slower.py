"""Looks for models that `ortops.InferenceSession` runs slower, or in more memory, than ONNX Runtime's own session.

A run may take 10% and 5 µs more than stock's, and 1.3 times its peak memory plus 10 MB. Needs Linux, to read the peak.
"""

from __future__ import annotations

import ctypes
import itertools
import re
from pathlib import Path
from typing import Any

import onnxruntime

import ortops
from benchmarks.rewrite.random_models import FAMILIES, Draw, drawn
from benchmarks.support import harness
from benchmarks.support.report import Report, Row, describe_machine, make_parser, select

_SESSIONS = {"stock": onnxruntime.InferenceSession, "ortops": ortops.InferenceSession}
_RETRIES = 3  # each times for longer, so that a busy moment is no finding
_CLEAR_WIN = 0.5  # of stock's time, on the first run


def _megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) / 1000


def _first_run(kind: Any, model: bytes, feeds: dict[str, Any], threads: int) -> tuple[harness.Timer, float, float]:
    """Returns a timer of further runs, the time of this one, and the MB that loading and running add at their peak."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or the idle session slows the other
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _megabytes("VmRSS")
    timer = harness.timer(kind(model, options, providers=["CPUExecutionProvider"]).run, None, feeds)
    return timer, timer(), _megabytes("VmHWM") - before


def _allowed(stock_seconds: float) -> float:
    return 1.1 * stock_seconds + 5e-6


def measure(draw: Draw, threads: int, seconds: float) -> Row:
    model, feeds = draw.build()
    runs = {who: _first_run(kind, model.SerializeToString(), feeds, threads) for who, kind in _SESSIONS.items()}
    best = {who: first for who, (_, first, _) in runs.items()}
    is_settled = best["stock"] > seconds and best["ortops"] < _CLEAR_WIN * best["stock"]
    for attempt in range(0 if is_settled else _RETRIES):
        times = harness.race({who: timer for who, (timer, _, _) in runs.items()}, seconds * 4**attempt)
        best = {who: min(best[who], time) for who, time in times.items()}
        if best["ortops"] <= _allowed(best["stock"]):
            break
    return {
        "stock µs": best["stock"] * 1e6,
        "ortops µs": best["ortops"] * 1e6,
        "of the time allowed": best["ortops"] / _allowed(best["stock"]),
        "of the memory allowed": runs["ortops"][2] / (1.3 * runs["stock"][2] + 10),
        "inputs": " ".join("×".join(map(str, each.shape)) for each in feeds.values()),
        "settings": " ".join([*re.findall(r'"(\w+)"', draw.body), *["dynamic"] * draw.is_dynamic])
        + "".join(f" to {each.tolist()}" for name, each in draw.constants.items() if name == "size"),
    }


def main() -> None:
    parser = make_parser(__doc__, 0.01, peers=False)
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    arguments = parser.parse_args()
    report, families = Report(describe_machine(arguments.threads), arguments.json), select(FAMILIES, arguments.names)
    cases = ((family, seed) for seed in itertools.count(arguments.first) for family in families)
    rows = [
        {"draw": f"{family} {seed}"} | measure(drawn(family, seed), arguments.threads, arguments.seconds)
        for family, seed in itertools.islice(cases, arguments.draws)
    ]
    for limit in ("of the time allowed", "of the memory allowed"):
        ranked = sorted(rows, key=lambda row: -row[limit])
        count = sum(row[limit] > 1 for row in rows)
        for row in ranked[: max(count, 1)]:
            report.add_row(row)
        report.add_note(f"{count} of {len(rows)} draws take more than 100% {limit}.")
    report.finish()


if __name__ == "__main__":
    main()
