"""Times each node of a model with ONNX Runtime's profiler."""

from __future__ import annotations

import json
import statistics
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from ortops._cli.session import Arrays, Runner

_FEWEST_RUNS, _MOST_RUNS = 2, 20
_SECONDS = 2.0
_MOST_NODE_RUNS = 100_000  # each is a kilobyte of the profile
_SUFFIX = "_kernel_time"


class Timed(NamedTuple):
    """A node as ONNX Runtime runs it, after its own fusions and changes of layout."""

    name: str
    op_type: str


def node_seconds(runner: Runner, path: Path, title: str, feeds: Arrays, node_count: int) -> dict[Timed, float]:
    """Returns each node's median time in a run. The profile is written beside `path`."""
    session = runner.load(path, title, profile=path.with_suffix(""))
    session.run(feeds)
    most, deadline = min(_MOST_RUNS, _MOST_NODE_RUNS // (node_count + 1)), time.monotonic() + _SECONDS
    runs = 0
    while runs < _FEWEST_RUNS or (runs < most and time.monotonic() < deadline):
        session.run(feeds)
        runs += 1
    return medians(json.loads(Path(session.session.end_profiling()).read_text(encoding="utf-8")))


def medians(events: list[dict[str, Any]]) -> dict[Timed, float]:
    """The first run warms up, and does not count. A node with a body does not count the time of the nodes in it."""
    runs: list[dict[Timed, float]] = []
    current: dict[Timed, float] = defaultdict(float)
    finished: list[dict[str, Any]] = []
    for event in events:  # in the order in which they ended
        if event["name"] == "model_run":
            runs.append(current)
            current, finished = defaultdict(float), []
        elif event["cat"] == "Node" and event["name"].endswith(_SUFFIX):
            own = event["dur"]
            while finished and finished[-1]["ts"] >= event["ts"]:
                own -= finished.pop()["dur"]
            finished.append(event)
            current[Timed(event["name"].removesuffix(_SUFFIX), event["args"]["op_name"])] += max(own, 0) * 1e-6
    counted = runs[1:] or runs
    nodes = dict.fromkeys(node for run in counted for node in run)
    return {node: statistics.median(run.get(node, 0) for run in counted) for node in nodes}
