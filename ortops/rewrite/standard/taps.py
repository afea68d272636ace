"""GridSample from Gather and arithmetic: slow, but exact for every mode, rank and type."""

from __future__ import annotations

from typing import NamedTuple

import onnx_ir as ir

from ortops._graph.builder import INT64, Tensor
from ortops.rewrite.standard.call import arithmetic_type, last_axis_second, second_axis_last

_CUBIC_A = -0.75
_LARGEST_COORDINATE = 2.0**60  # stays finite when it is scaled to pixels


class _Tap(NamedTuple):
    offset: Tensor
    weight: Tensor | None


class _Axis(NamedTuple):
    length: Tensor
    padding: str
    align_corners: int

    def pixel(self, normalized: Tensor) -> Tensor:
        if self.align_corners:
            return (normalized + 1) / 2 * (self.length - 1)
        return ((normalized + 1) * self.length - 1) / 2

    def padded(self, pixel: Tensor) -> Tensor:
        """Returns a position inside the axis. Under zeros padding it only has to be safe to read."""
        if self.padding == "reflection":
            start, span = (0.0, (self.length - 1).at_least(1)) if self.align_corners else (-0.5, self.length)
            distance = (pixel - start).op("Abs").fmod(span * 2)
            pixel = distance.op("Min", span * 2 - distance) + start
        return pixel.clip(0, self.length - 1)

    def tap(self, pixel: Tensor, weight: Tensor | None) -> _Tap:
        inside = self.padded(pixel)
        if self.padding == "zeros":
            present = (inside - pixel).op("Abs") < 0.5
            weight = present.cast(pixel.dtype) if weight is None else weight.where(present, 0)
        return _Tap(inside.cast(INT64), weight)

    def nearest_taps(self, pixel: Tensor) -> list[_Tap]:
        rounded = (pixel if self.padding == "zeros" else self.padded(pixel)).op("Round")
        return [self.tap(rounded, None) if self.padding == "zeros" else _Tap(rounded.cast(INT64), None)]

    def cubic_taps(self, pixel: Tensor) -> list[_Tap]:
        floor = pixel.op("Floor")
        weights = cubic_weights(pixel - floor, _CUBIC_A)
        return [self.tap(floor + step, weight) for step, weight in enumerate(weights, start=-1)]


def cubic_weights(fraction: Tensor, a: float) -> list[Tensor]:
    def inner(distance: Tensor) -> Tensor:
        return (distance * (a + 2) - (a + 3)) * distance * distance + 1

    def outer(distance: Tensor) -> Tensor:
        return (((distance - 5) * distance + 8) * distance - 4) * a

    return [outer(fraction + 1), inner(fraction), inner(1 - fraction), outer(2 - fraction)]


def sample_by_gather(image: Tensor, grid: Tensor, r: int, mode: str, padding: str, align_corners: int) -> Tensor:
    """Samples `[N, C, *spatial]` at normalized coordinates, under nearest or cubic."""
    if mode == "cubic":
        dtype = arithmetic_type(image, grid)
        grid = grid.cast(dtype)
    else:
        dtype = INT64 if image.dtype.is_integer() and image.dtype != ir.DataType.UINT8 else arithmetic_type(image)
    grid = grid.clip(-_LARGEST_COORDINATE, _LARGEST_COORDINATE)
    shape = image.shape()
    pixels = second_axis_last(image.cast(dtype), r + 2).op("Flatten", axis=r + 1)

    taps = []
    for position in range(r):
        axis = _Axis(shape.take(2 + position).cast(grid.dtype), padding, align_corners)
        pixel = axis.pixel(grid.take(r - 1 - position, axis=-1))
        taps.append(axis.cubic_taps(pixel) if mode == "cubic" else axis.nearest_taps(pixel))

    def blend(position: int, row: Tensor) -> Tensor:
        if position == r:
            return pixels.take(row)
        start = row * shape.take(2 + position)
        terms = []
        for index, weight in taps[position]:
            term = blend(position + 1, start + index)
            terms.append(term if weight is None else term * weight.cast(dtype).unsqueeze(-1))
        return sum(terms[1:], terms[0])

    return last_axis_second(blend(0, shape.take(0).arange().unsqueeze(*range(1, r + 1))), r + 2)
