"""The benchmarks' command line, and their results as Markdown and JSON."""

from __future__ import annotations

import argparse
import importlib.metadata
import json
import os
import platform
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import onnxruntime

import ortops

T = TypeVar("T")
Row = dict[str, Any]
_NAME_WIDTH = 26
_CELL_WIDTH = 9


def make_parser(description: str | None, seconds: float, *, peers: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help="run only the cases whose name contains one of these")
    parser.add_argument("--threads", type=int, default=1, help="for every implementation (default: 1)")
    parser.add_argument("--seconds", type=float, default=seconds, help=f"of timing per case (default: {seconds})")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    if peers:
        parser.add_argument("--ours-only", action="store_true", help="for tuning: no peers and no check of results")
        parser.add_argument("--baseline", type=Path, metavar="LIBRARY", help="also time this build of libortops")
    return parser


def select(cases: Mapping[str, T], names: Sequence[str]) -> dict[str, T]:
    for name in names:
        if not any(name in case for case in cases):
            raise SystemExit(f"no case's name contains '{name}'; there are: {', '.join(cases)}")
    return {case: value for case, value in cases.items() if not names or any(name in case for name in names)}


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return found[1] if found else platform.processor() or platform.machine()


def describe_machine(threads: int, peers: Sequence[str] = ()) -> str:
    """One line on the hardware and the versions; `peers` are distribution names."""
    info = ortops.build_info()
    versions = [f"ortops {info['version']} ({info['cpu_target']})", f"onnxruntime {onnxruntime.__version__}"]
    versions += [f"{peer} {importlib.metadata.version(peer)}" for peer in peers]
    return f"{_processor()}, {threads} of {os.cpu_count()} hardware threads, {platform.system()}; {', '.join(versions)}"


def _format(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:#.3g}".rstrip(".")
    return "–" if value is None else str(value)


class Report:
    """Prints Markdown as the results arrive, and keeps them for the JSON file."""

    def __init__(self, machine: str, json_path: Path | None) -> None:
        self.machine = machine
        self.rows: list[Row] = []
        self._json_path = json_path
        self._columns: list[str] = []
        self._notes: list[str] = []
        print(f"`{' '.join(['python', *sys.orig_argv[1:]])}` on {machine}")

    def add_row(self, row: Row) -> None:
        """Prints a row, under a new heading if its keys are not those of the row before."""
        if list(row) != self._columns:
            self._columns = list(row)
            print()
            self._print_cells(self._columns)
            self._print_cells(["-" * _NAME_WIDTH] + ["-" * (_CELL_WIDTH - 1) + ":"] * (len(row) - 1))
        self.rows.append(row)
        self._print_cells([_format(value) for value in row.values()])

    def add_note(self, note: str) -> None:
        self._notes.append(note)

    def finish(self) -> None:
        print("".join(f"\n- {note}" for note in self._notes))
        if self._json_path:
            results = {"machine": self.machine, "rows": self.rows, "notes": self._notes}
            self._json_path.write_text(json.dumps(results, indent=1) + "\n")

    def _print_cells(self, cells: Sequence[str]) -> None:
        rest = [cell.rjust(max(_CELL_WIDTH, len(name))) for cell, name in zip(cells, self._columns, strict=True)][1:]
        print("|", " | ".join([cells[0].ljust(_NAME_WIDTH), *rest]), "|", flush=True)
