"""Times `ortops.resize` beside `cv2.resize`, in each mode and type that both take. Both allocate their result."""

from __future__ import annotations

import argparse
import functools
import itertools

import cv2
import numpy as np

import ortops
from benchmarks.support import harness
from benchmarks.support.report import Report, Row, describe_machine, make_parser, select

_SIZES = {
    "1080p to 224×224": ((1080, 1920), (224, 224)),
    "1080p to 720p": ((1080, 1920), (720, 1280)),
    "1080p to half": ((1080, 1920), (540, 960)),
    "720p to 1080p": ((720, 1280), (1080, 1920)),
    "256×256 to 1080p": ((256, 256), (1080, 1920)),
}
_FLOOR = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
_TYPES = ("uint8", "uint16", "int16", "float32", "float64")
CASES = {
    f"{mode} {dtype}×{channels}": (mode, dtype, channels)
    for mode, dtype, channels in itertools.product(("nearest", "linear", "cubic", "area"), _TYPES, (1, 3, 4))
}


def _measure(name: str, arguments: argparse.Namespace) -> Row:
    mode, dtype, channels = CASES[name]
    keywords = {
        "mode": mode,
        "channels_last": True,
        "threads": arguments.threads,
        **(_FLOOR if mode == "nearest" else {}),
    }
    ours = functools.partial(ortops.resize, **keywords)  # type: ignore[arg-type]
    theirs = functools.partial(cv2.resize, interpolation=getattr(cv2, f"INTER_{mode.upper()}"))
    row: Row = {"over OpenCV": name}
    for label, (shape, size) in _SIZES.items():
        image = np.resize(np.random.default_rng(0).uniform(0, 256, 10007).astype(dtype), (*shape, channels))
        timers = {"ortops": harness.timer(ours, image, size), "OpenCV": harness.timer(theirs, image, size[::-1])}
        seconds = harness.race(timers, arguments.seconds)
        row[label] = seconds["OpenCV"] / seconds["ortops"]
    return row


def main() -> None:
    arguments = make_parser(__doc__, seconds=0.2, peers=False).parse_args()
    harness.keep_freed_memory()
    cv2.setNumThreads(arguments.threads)
    report = Report(describe_machine(arguments.threads, ["opencv-python-headless"]), arguments.json)
    for name in select(CASES, arguments.names):
        report.add_row(_measure(name, arguments))
    ratios = np.array([row[label] for row in report.rows for label in _SIZES])
    report.add_note(f"Slower than OpenCV: {(ratios < 1).sum()} of {ratios.size}.")
    report.add_note(f"Geometric mean: {np.exp(np.log(ratios).mean()):.2f}.")
    report.finish()


if __name__ == "__main__":
    main()
