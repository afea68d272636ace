"""Keeps affine_grid's lengths dynamic under torch.export.

PyTorch works out that operator's shape by building the grid, which fixes the lengths at the example's.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

import torch


@torch.library.custom_op("ortops::affine_grid", mutates_args=())
def _affine_grid(theta: torch.Tensor, size: Sequence[int], align_corners: bool) -> torch.Tensor:
    return torch.ops.aten.affine_grid_generator(theta, size, align_corners)


@_affine_grid.register_fake
def _shape_only(theta: torch.Tensor, size: Sequence[int], align_corners: bool) -> torch.Tensor:
    return theta.new_empty(theta.shape[0], *size[2:], len(size) - 2)


OPERATOR = torch.ops.ortops.affine_grid.default


@contextlib.contextmanager
def in_force() -> Iterator[None]:
    """Diverts only calls with symbolic lengths, so other threads' ordinary calls are as before."""
    original = torch.affine_grid_generator

    def affine_grid_generator(theta: torch.Tensor, size: Sequence[int], align_corners: bool) -> torch.Tensor:
        is_dynamic = any(isinstance(length, torch.SymInt) for length in size)
        return (OPERATOR if is_dynamic else original)(theta, size, align_corners)

    torch.affine_grid_generator = affine_grid_generator  # type: ignore[assignment]
    try:
        yield
    finally:
        torch.affine_grid_generator = original
