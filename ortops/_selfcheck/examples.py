"""One ordinary call of each operator, at any batch size, channel count, scale, rank and layout."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from ortops._schema.operators import OPERATORS

Inputs = dict[str, np.ndarray]

_ONLY_RANKS = {"ResizeTrilinear": 3, "ResizeTrilinearGrad": 3, "ResizeNearest": 3, "Resize2D": 2, "RoiAlign": 2}
_ONLY_RANKS |= {"DeformConv": 2}


def example_inputs(
    op_type: str,
    batch: int = 2,
    channels: int = 3,
    scale: int = 1,
    r: int = 2,
    dtype: DTypeLike = np.float32,
    channels_last: int = 0,
    planar_grid: int = 0,
) -> Inputs:
    """Returns the inputs by name. `scale` multiplies the last two spatial axes."""
    operator, rng = OPERATORS[op_type], np.random.default_rng(0)
    r = _ONLY_RANKS.get(op_type, r)
    channels_last = channels_last and any(each.name == "channels_last" for each in operator.attributes)
    spatial, size = (3, 4 * scale, 6 * scale)[-r:], (2, 5 * scale, 7 * scale)[-r:]

    def tensor(*shape: int) -> np.ndarray:
        return rng.uniform(-1.1, 1.1, shape).astype(dtype)

    def image(spatial: tuple[int, ...]) -> np.ndarray:
        return tensor(batch, *spatial, channels) if channels_last else tensor(batch, channels, *spatial)

    def grid() -> np.ndarray:
        return tensor(batch, r, *size) if planar_grid else tensor(batch, *size, r)

    def attention() -> tuple[np.ndarray, ...]:
        levels, samples = np.array([spatial, size]), (batch, 5 * scale**2, 2, 2, 4)
        value = tensor(batch, levels.prod(1).sum(), 2, channels)
        return value, levels, np.abs(tensor(*samples, r)), tensor(*samples)

    def regions() -> tuple[np.ndarray, ...]:
        count = batch * 3 * scale
        corners = np.sort((tensor(count, 2, 2) + 1) / 2 * spatial[::-1], axis=1)
        return image(spatial), corners.reshape(count, 4).astype(dtype), np.arange(count) // (3 * scale)

    def correlation() -> tuple[np.ndarray, ...]:
        queries = (batch, 5 * scale**2)
        return tensor(batch, *spatial, channels), tensor(*queries, channels), 1 + 2 * tensor(*queries, 9, r)

    makers: dict[str, Callable[[], tuple[np.ndarray, ...]]] = {
        "GridSample": lambda: (image(spatial), grid()),
        "AffineGrid": lambda: (tensor(batch, r, r + 1), np.array([batch, channels, *size])),
        "Resize": lambda: (image(spatial), np.zeros(0), np.array([1, 1, *(0.7, 1.3, 2)[-r:]])),
        "ResizeTrilinear": lambda: (image(spatial), np.array([0.7, 1.3, 2])),
        "ResizeNearest": lambda: (image(spatial), np.array(size)),
        "Resize2D": lambda: (image(spatial), np.array(size)),
        "ResizeArgMax": lambda: (image(spatial), np.array(size)),
        "ResizeSoftmaxSum": lambda: (image(spatial), np.array(size), tensor(channels)),
        "RoiAlign": regions,
        "DeformConv": lambda: (
            image(spatial),
            tensor(4, channels, 2, 3),
            tensor(batch, 12, spatial[0] - 1, spatial[1] - 2),
        ),
        "MatrixWarp": lambda: (image(spatial), tensor(batch, r, r + 1), np.array(size)),
        "FieldWarp": lambda: (image(spatial), grid()),
        "WindowSample": lambda: (image(spatial), 2 + tensor(batch, 5 * scale**2, r), tensor(9, r)),
        "DeformableAttention": attention,
        "LocalCorrelation": correlation,
        "GridSampleGrad": lambda: (image(size), image(spatial), grid()),
        "AffineGridGrad": lambda: (tensor(batch, *size, r),),
        "ResizeTrilinearGrad": lambda: (image(size), np.array(spatial), np.array(size)),
    }
    return {each.name: array for each, array in zip(operator.inputs, makers[op_type](), strict=False)}


def with_optional_input(op_type: str, inputs: Inputs) -> Inputs:
    """Returns the example with the optional input that sends the operator another way, if it has one."""
    if op_type in ("ResizeArgMax", "ResizeSoftmaxSum"):
        return inputs | {"factors": np.array([[-2, 1], [1, 0.75]], inputs["X"].dtype)}
    if op_type == "FieldWarp":
        return inputs | {"coefficients": np.array([[0.7, 0.9, 0.1]] * (inputs["X"].ndim - 2))}
    if op_type == "LocalCorrelation":
        return inputs | {"points": inputs["points"][:, :, 0], "offsets": inputs["points"][0, 0] - 1}
    if op_type == "DeformableAttention":
        locations, weights = inputs["locations"], inputs["weights"]
        shape = (*weights.shape[:3], weights.shape[3] * weights.shape[4])
        joined = {"locations": locations.reshape(*shape, -1), "weights": weights.reshape(shape)}
        return inputs | joined | {"level_points": np.array([3, shape[3] - 3])}
    return inputs
