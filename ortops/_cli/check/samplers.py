"""Where the original's samplers read, and where else they might have read with other rounding."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir

from ortops._cli.check.compare import ROUNDING, magnitudes, numbers, steepness
from ortops._cli.check.graphs import Piece

_SPELLINGS = ("GridSample", "GridSample3D", "grid_sampler")
# Coordinates may be the sum of terms as large as the largest of them, which we believe up to this size.
_LARGEST_TERM = 16
# A point whose coordinates are this uncertain, in pixels, could have read anything.
_LOST = 0.25
# Border and reflection agree up to a pixel outside the image. For images of a few pixels, a tenth of them will do.
_PADDING_PIXELS, _PADDING_SHARE = 1.5, 0.1


def is_sampler(node: ir.Node) -> bool:
    """Tells whether the node is GridSample, in any library's spelling."""
    operator = node.attributes.get_string("operator") if node.op_type == "ATen" else node.op_type
    return operator in _SPELLINGS and len(node.inputs) > 1


def divides(piece: Piece) -> bool:
    """Tells whether coordinates may come from a perspective division, which magnifies rounding near the horizon."""
    divisors = (node.inputs[-1] for node in piece.nodes if node.op_type in ("Div", "Reciprocal", "Pow"))
    return any(value is not None and piece.side.varies(value) for value in divisors)


@dataclasses.dataclass(frozen=True)
class Points:
    """The grid of one call of a sampler."""

    node: ir.Node
    grid: np.ndarray
    image_shape: np.ndarray

    @property
    def _axis(self) -> int:
        return 1 if self.node.attributes.get_int("planar_grid") else -1

    @property
    def _coordinates(self) -> np.ndarray:
        return np.moveaxis(numbers(self.grid), self._axis, -1)

    @property
    def lengths(self) -> np.ndarray:
        """The image's, x first."""
        return (self.image_shape[1:-1] if self.node.attributes.get_int("channels_last") else self.image_shape[2:])[::-1]

    def share_inside(self) -> float:
        return float((np.abs(self._coordinates) < 1.001).all(-1).mean())

    def reach_padding(self) -> bool:
        margin = 2 * np.minimum(_PADDING_PIXELS / np.maximum(self.lengths, 1), _PADDING_SHARE)
        return bool((magnitudes(self._coordinates) > 1 + margin).any())

    def _as_grid(self, coordinates: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.moveaxis(coordinates, -1, self._axis))

    def _uncertainty(self, perspective: bool) -> np.ndarray:
        sizes = magnitudes(self._coordinates)
        terms = 1 + sizes + min(sizes.max(initial=0), _LARGEST_TERM)
        if perspective:
            terms += steepness(self._coordinates, range(1, self.grid.ndim - 1))
        return np.where(np.isfinite(self._coordinates), ROUNDING / 2 * terms, np.inf)

    def nudged(self, signs: Sequence[int], perspective: bool) -> np.ndarray:
        """Returns the grid with each coordinate moved by its rounding error, and by at least one step of its type."""
        directions = np.array(signs[: len(self.lengths)], np.float32)
        exact = np.moveaxis(self.grid, self._axis, -1)
        moved = (self._coordinates + directions * self._uncertainty(perspective)).astype(exact.dtype)
        return self._as_grid(
            np.where(moved == exact, np.nextafter(exact, (directions * np.inf).astype(exact.dtype)), moved)
        )

    def with_lost_points_moved(self, perspective: bool, random: np.random.Generator) -> np.ndarray:
        """Returns the grid with the points that rounding could put anywhere placed at random in the image."""
        lost = (self._uncertainty(perspective) * self.lengths / 2 > _LOST).any(-1)
        moved = self._coordinates.copy()
        moved[lost] = random.uniform(-1, 1, moved[lost].shape)
        return self._as_grid(moved.astype(self.grid.dtype))


def directions(points: Sequence[Points]) -> Iterator[tuple[int, ...]]:
    return itertools.product((-1, 1), repeat=max(len(each.lengths) for each in points))
