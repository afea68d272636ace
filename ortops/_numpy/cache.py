"""A bounded cache of sessions that is safe across threads and forks."""

from __future__ import annotations

import ctypes
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Session = TypeVar("Session")


class SessionCache(Generic[Key, Session]):
    """Keeps the `capacity` sessions that were used last."""

    def __init__(self, create: Callable[[Key], Session], capacity: int) -> None:
        self._create = create
        self._capacity = capacity
        self._sessions: OrderedDict[Key, Session] = OrderedDict()
        self._lock = threading.RLock()
        if hasattr(os, "register_at_fork"):
            # Holding the lock keeps a fork from copying a half-made session, with the runtime's own locks held.
            os.register_at_fork(
                before=lambda: self._lock.acquire(),
                after_in_parent=lambda: self._lock.release(),
                after_in_child=self._start_afresh,
            )

    def __len__(self) -> int:
        return len(self._sessions)

    def get(self, key: Key) -> Session:
        with self._lock:
            if (session := self._sessions.get(key)) is not None:
                self._sessions.move_to_end(key)
                return session
            session = self._sessions[key] = self._create(key)
            if len(self._sessions) > self._capacity:
                self._sessions.popitem(last=False)
            return session

    def _start_afresh(self) -> None:
        # The inherited sessions' threads do not exist here, and a destructor would wait for them for ever.
        # The extra reference keeps it from running, even when the interpreter exits.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._sessions))
        self._sessions = OrderedDict()
        self._lock = threading.RLock()
