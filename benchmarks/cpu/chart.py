"""Draws the speed-ups of a comparison."""

from __future__ import annotations

import statistics
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.cpu.comparison import PEERS
from benchmarks.support.report import Report, Row


def _label(row: Row) -> str:
    times = {peer: row[f"{peer} ms"] for peer in PEERS if row[f"{peer} ms"] is not None}
    return f"{row['speed-up']:.1f}× {min(times, key=times.__getitem__)}"


def draw(report: Report, path: Path) -> None:
    speedups = [row["speed-up"] for row in report.rows]
    figure = Figure(figsize=(9, 1.5 + 0.27 * len(speedups)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh([row["workload"] for row in report.rows], speedups, height=0.7, color="#2b6cb0")
    axes.bar_label(bars, [_label(row) for row in report.rows], padding=4, fontsize=9)
    axes.axvline(1, color="#1a202c", linestyle=":", linewidth=1)
    axes.set(xlim=(0, 1.25 * max(*speedups, 1)), ylim=(len(speedups) - 0.4, -0.6))
    axes.set_xlabel("the fastest peer's time ÷ ortops' time (dotted: equal)")
    mean = statistics.geometric_mean(speedups)
    axes.set_title(f"Speed-up over the fastest peer: {mean:.1f}× (geometric mean)", loc="left", weight="bold")
    axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(report.machine, fontsize=7, color="#4a5568")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)
