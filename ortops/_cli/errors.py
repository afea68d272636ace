"""Failures that the user can put right, each told in one line."""

from __future__ import annotations


class CommandError(Exception):
    pass


def one_line(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).split()) or type(error).__name__
