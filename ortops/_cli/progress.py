"""Shows on a terminal what a long command is doing."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")

QUIET_SECONDS = 2.0
_REFRESH_SECONDS = 0.25
_started = time.monotonic()


def start() -> None:
    """The command's clock: steps are shown once it has run for a while, however short each of them is."""
    global _started
    _started = time.monotonic()


class Step:
    """Within it, a line on standard error names the work. Nothing else may print until the line is wiped."""

    def __init__(self, title: str) -> None:
        self._title = self._text = title
        self._done = threading.Event()
        self._drawer = threading.Thread(target=self._draw, daemon=True)

    def __enter__(self) -> Step:
        if sys.stderr.isatty():
            self._drawer.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()
        if self._drawer.is_alive():
            self._drawer.join()

    def count(self, items: Iterable[_Item], total: int) -> Iterator[_Item]:
        """Shows how many of the items are done."""
        for done, item in enumerate(items):
            self._text = f"{self._title}, {done} of {total} done"
            yield item

    def _draw(self) -> None:
        width = 0
        with contextlib.suppress(OSError):  # the terminal may be closed under us
            while not self._done.wait(_REFRESH_SECONDS):
                if (seconds := time.monotonic() - _started) >= QUIET_SECONDS:
                    line = f"{self._text} ({seconds:.0f} s)".ljust(width)
                    width = len(line)
                    print(f"\r{line}", end="", file=sys.stderr, flush=True)
            if width:
                print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)
