"""`functools.cached_property` without its lock."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Result = TypeVar("_Result")


class cached(Generic[_Result]):
    """Before Python 3.12 all instances share that lock, so threads that rewrite models at once can deadlock."""

    def __init__(self, function: Callable[[Any], _Result]) -> None:
        self._function, self.__doc__ = function, function.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> _Result:
        result = instance.__dict__[self._function.__name__] = self._function(instance)
        return result
