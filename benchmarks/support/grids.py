"""The sampling grids of the workloads. Each kind yields pixel positions, one array per axis, ordered like a shape."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

Shape = tuple[int, ...]
Positions = list[np.ndarray]

DISPLACEMENT_PIXELS = 3.0
PIXELS_PER_CONTROL_POINT = 32


def _identity(image: Shape, points: Shape) -> Positions:
    axes = [(np.arange(m, dtype=np.float32) + 0.5) * (n / m) - 0.5 for n, m in zip(image, points, strict=True)]
    return list(np.meshgrid(*axes, indexing="ij", sparse=True))


def _smooth_noise(rng: np.random.Generator, batch: int, points: Shape) -> np.ndarray:
    controls = [max(2, math.ceil(length / PIXELS_PER_CONTROL_POINT)) for length in points]
    noise = rng.standard_normal((batch, *controls), dtype=np.float32)
    for axis, (count, length) in enumerate(zip(controls, points, strict=True), start=1):
        position = np.linspace(0, count - 1, length, dtype=np.float32)
        low = np.minimum(position.astype(np.intp), count - 2)
        weight = (position - low).astype(np.float32).reshape(-1, *[1] * (len(points) - axis))
        noise = noise.take(low, axis) * (1 - weight) + noise.take(low + 1, axis) * weight
    return noise


def smooth(rng: np.random.Generator, batch: int, image: Shape, points: Shape) -> Positions:
    """The identity plus a smooth random displacement."""
    return [base + DISPLACEMENT_PIXELS * _smooth_noise(rng, batch, points) for base in _identity(image, points)]


def rotate(rng: np.random.Generator, batch: int, image: Shape, points: Shape, degrees: float = 30) -> Positions:
    """A rotation about the centre, in the plane of the last two axes."""
    *depth, y, x = _identity(image, points)
    center_y, center_x = (image[-2] - 1) / 2, (image[-1] - 1) / 2
    y, x = y - center_y, x - center_x
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return [*depth, center_y + sin * x + cos * y, center_x + cos * x - sin * y]


def random(rng: np.random.Generator, batch: int, image: Shape, points: Shape) -> Positions:
    """Uniform in ±1.05, so that a few points fall outside."""
    return [((rng.uniform(-1.05, 1.05, (batch, *points)) + 1) * length - 1) / 2 for length in image]


def window(rng: np.random.Generator, batch: int, image: Shape, points: Shape) -> Positions:
    """A unit-spaced window around one random centre per image."""
    offsets = np.meshgrid(*[np.arange(m) - (m - 1) / 2 for m in points], indexing="ij", sparse=True)
    centers = [rng.uniform(0, length - 1, (batch, *[1] * len(points))) for length in image]
    return [center + offset for center, offset in zip(centers, offsets, strict=True)]


def local(rng: np.random.Generator, batch: int, image: Shape, points: Shape) -> Positions:
    """Queries that cross the image in raster order, with each query's points scattered around it."""
    queries = np.arange(points[0]) * math.prod(image) // points[0]
    return [
        center.reshape(-1, *[1] * (len(points) - 1)) + DISPLACEMENT_PIXELS * rng.standard_normal((batch, *points))
        for center in np.unravel_index(queries, image)
    ]


def normalize(positions: Sequence[np.ndarray], batch: int, image: Shape, points: Shape, corners: bool) -> np.ndarray:
    """Returns GridSample's float32 grid for pixel positions."""
    grid = np.empty((batch, *points, len(image)), np.float32)
    for component, (position, length) in enumerate(zip(positions[::-1], image[::-1], strict=True)):
        grid[..., component] = (2 * position / max(length - 1, 1) if corners else (2 * position + 1) / length) - 1
    return grid


def rotation_theta(batch: int, rank: int, degrees: float) -> np.ndarray:
    """Returns AffineGrid's theta for a rotation in the x-y plane."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    theta = np.eye(rank, rank + 1, dtype=np.float32)
    theta[:2, :2] = [[cos, -sin], [sin, cos]]
    return np.repeat(theta[None], batch, axis=0)


def count_pixels_read(positions: Sequence[np.ndarray], batch: int, image: Shape, taps: int) -> int:
    """Counts the distinct pixels under the taps. A point outside counts as the nearest pixel on the edge."""
    index = np.arange(batch).reshape(-1, *[1] * len(image))
    for position, length in zip(positions, image, strict=True):
        index = index * length + np.clip(position + (1 - taps / 2), 0, length - 1).astype(np.intp)
    read = np.zeros((batch, *image), bool)
    read.reshape(-1)[index] = True
    for axis in range(1, read.ndim):
        along = np.moveaxis(read, axis, 0)
        for _ in range(taps - 1):
            along[1:] |= along[:-1]
    return int(np.count_nonzero(read))
