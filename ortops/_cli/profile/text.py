"""A profile as people read it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

_ROWS = 12
_NO_LIMIT = 1000  # the rest of such a model is too short to measure


def _table(profile: dict[str, Any]) -> Iterator[str]:
    rows = [(row["kind"], row["before_ms"], row["after_ms"]) for row in profile["kinds"]]
    shown = [row for rank, row in enumerate(rows) if rank < _ROWS or row[0].startswith("ortops::")]
    if others := [row for row in rows if row not in shown]:
        shown.append(("others", sum(row[1] for row in others), sum(row[2] for row in others)))
    shown.append(("total", profile["before_ms"], profile["after_ms"]))
    width = max(len(row[0]) for row in [*shown, ("kind of node",)])
    yield f"{'kind of node':{width}} {'ms before':>11} {'ms after':>11}"
    for kind, *times in shown:
        yield " ".join([f"{kind:{width}}", *(f"{time:11.3f}" if time else f"{'-':>11}" for time in times)])


def _verdict(profile: dict[str, Any]) -> Iterator[str]:
    share, most = f"resampling is {profile['resampling_share']:.0%} of the time", profile["max_speedup"]
    if not profile["rewritten"]:
        yield f"speed-up: none, since optimize changes nothing ({profile['device']})"
        yield share
        return
    is_limited = most is not None and most < _NO_LIMIT
    limit = f"the most that could be gained is {most:.2f}x" if is_limited else "hardly anything else limits the gain"
    yield f"speed-up: {profile['speedup']:.2f}x ({profile['device']})"
    yield f"{share} before, so {limit}"


def lines(profile: dict[str, Any]) -> Iterator[str]:
    yield "inputs: " + (", ".join(f"{name} {shape}" for name, shape in profile["inputs"].items()) or "none")
    yield from profile["notes"]
    yield ""
    yield from _table(profile)
    yield ""
    yield from _verdict(profile)
    if profile["left"]:
        yield "\nthe largest costs that are left:"
    for cost in profile["left"]:
        first, *others = cost["nodes"]
        nodes = f"'{first}'" + (f" and {len(others)} more" if others else "")
        yield f"{cost['ms']:9.3f} ms  {cost['kind']} {nodes}: {cost['reason']}"
