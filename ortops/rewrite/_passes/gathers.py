"""Replaces bilinear samplers that are written with gathers."""

from __future__ import annotations

from ortops.rewrite._passes.rewrite import Rewrite


def replace(rewrite: Rewrite) -> None:
    pass
