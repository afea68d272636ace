"""Folds the casts, scalings and Transposes of uint8 frames into samplers."""

from __future__ import annotations

from ortops.rewrite._passes.rewrite import Rewrite


def fold(rewrite: Rewrite) -> None:
    pass
