"""Lets a command clean up when it is told to stop."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

_Result = TypeVar("_Result")

_TERMINATING = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]
_SHELL_STATUS_BASE = 128
_WAKE_SECONDS = 0.1


@contextlib.contextmanager
def _handled(signals: Iterable[signal.Signals], handler: Callable[[int, object], None]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        # Only the main thread may set handlers, and what `nohup` ignores must stay ignored.
        if threading.current_thread() is threading.main_thread():
            for each in signals:
                if signal.getsignal(each) not in (signal.SIG_IGN, None):
                    stack.callback(signal.signal, each, signal.signal(each, handler))
        yield


def before_termination(clean_up: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
    """Within it, SIGTERM and its kin call `clean_up` and then end the process as they would have."""

    def end(number: int, frame: object) -> None:
        clean_up()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        os._exit(_SHELL_STATUS_BASE + number)  # the first process of a container survives the signal

    return _handled(_TERMINATING, end)


@contextlib.contextmanager
def postponed() -> Iterator[None]:
    """Makes SIGTERM, its kin and Ctrl-C wait until the block has ended."""
    pending: list[int] = []
    try:
        with _handled([*_TERMINATING, signal.SIGINT], lambda number, frame: pending.append(number)):
            yield
    finally:
        for number in pending:
            signal.raise_signal(number)


def interruptibly(work: Callable[[], _Result]) -> _Result:
    """Calls `work` in another thread. Python handles no signal while its main thread is inside ONNX Runtime."""
    pool = ThreadPoolExecutor(1)
    try:
        future = pool.submit(work)
        while not future.done():
            wait([future], _WAKE_SECONDS)  # on Windows, no signal ends a wait
        return future.result()
    finally:
        pool.shutdown(wait=False)
