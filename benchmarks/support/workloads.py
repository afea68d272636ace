"""The kernel workloads as data. `WORKLOADS[name].build()` makes the model and its inputs.

PyTorch is imported only when `torch_call` is called, and that call works on any device and floating type.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.support import grids
from benchmarks.support.grids import Shape

if TYPE_CHECKING:
    import torch

DOMAIN = "ai.onnx.contrib"
FLOAT_BYTES = 4
_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}
_TORCH_MODES = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Job:
    """One workload, ready to run."""

    model: onnx.ModelProto  # standard operators only
    inputs: dict[str, np.ndarray]  # float32, in the order of `torch_call`'s arguments
    torch_call: Callable[..., torch.Tensor]
    output_shape: Shape
    touched_bytes: int  # read or written at least once, in float32


def make_model(
    nodes: Sequence[onnx.NodeProto], inputs: Arrays, outputs: Mapping[str, Shape], constants: Arrays | None = None
) -> onnx.ModelProto:
    """Wraps nodes in a model with fixed shapes, whose outputs have the first input's type."""
    types = {name: helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in inputs.items()}
    graph = helper.make_graph(
        nodes,
        "workload",
        [helper.make_tensor_value_info(name, types[name], array.shape) for name, array in inputs.items()],
        [helper.make_tensor_value_info(name, next(iter(types.values())), shape) for name, shape in outputs.items()],
        [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()],
    )
    opsets = {"": 20} | {node.domain: 1 for node in nodes if node.domain}
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid(*o) for o in opsets.items()])


def random_image(shape: Shape, seed: int = 0) -> np.ndarray:
    """Uniform in [0, 1), so that max|X| is 1."""
    return np.random.default_rng(seed).random(shape, dtype=np.float32)


def _functional() -> Any:
    import torch.nn.functional

    return torch.nn.functional


@dataclass(frozen=True)
class Sample:
    """GridSample on a given grid."""

    x: Shape
    grid: Callable[..., grids.Positions]
    points: Shape | None = None  # the output's spatial size, if it is not the image's
    mode: str = "linear"
    padding: str = "zeros"
    corners: bool = False

    @property
    def attributes(self) -> dict[str, Any]:
        return {"mode": self.mode, "padding_mode": self.padding, "align_corners": int(self.corners)}

    def torch_call(self, x: torch.Tensor, grid: torch.Tensor) -> torch.Tensor:
        return _functional().grid_sample(x, grid, _TORCH_MODES[self.mode], self.padding, self.corners)

    def build(self) -> Job:
        (batch, channels), image = self.x[:2], self.x[2:]
        points = self.points or image
        positions = self.grid(np.random.default_rng(1), batch, image, points)
        inputs = {"X": random_image(self.x), "grid": grids.normalize(positions, batch, image, points, self.corners)}
        output = (batch, channels, *points)
        node = helper.make_node("GridSample", ["X", "grid"], ["Y"], **self.attributes)
        read = channels * grids.count_pixels_read(positions, batch, image, _TAPS[self.mode])
        touched = FLOAT_BYTES * (read + inputs["grid"].size + math.prod(output))
        return Job(make_model([node], inputs, {"Y": output}), inputs, self.torch_call, output, touched)


@dataclass(frozen=True)
class AffineGrid:
    """AffineGrid alone."""

    size: Shape
    corners: bool = False

    @property
    def attributes(self) -> dict[str, Any]:
        return {"align_corners": int(self.corners)}

    def torch_call(self, theta: torch.Tensor) -> torch.Tensor:
        return _functional().affine_grid(theta, list(self.size), self.corners)

    def build(self) -> Job:
        batch, points = self.size[0], self.size[2:]
        inputs = {"theta": grids.rotation_theta(batch, len(points), 10)}
        output = (batch, *points, len(points))
        node = helper.make_node("AffineGrid", ["theta", "size"], ["grid"], **self.attributes)
        model = make_model([node], inputs, {"grid": output}, {"size": np.array(self.size, np.int64)})
        return Job(model, inputs, self.torch_call, output, FLOAT_BYTES * math.prod(output))


@dataclass(frozen=True)
class AffineSample:
    """AffineGrid → GridSample. The grid need not be stored, so it is not among the bytes touched."""

    x: Shape
    degrees: float = 10

    def torch_call(self, x: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
        grid = _functional().affine_grid(theta, list(self.x), align_corners=False)
        return _functional().grid_sample(x, grid, align_corners=False)

    def build(self) -> Job:
        (batch, channels), image = self.x[:2], self.x[2:]
        inputs = {"X": random_image(self.x), "theta": grids.rotation_theta(batch, len(image), self.degrees)}
        nodes = [
            helper.make_node("AffineGrid", ["theta", "size"], ["grid"]),
            helper.make_node("GridSample", ["X", "grid"], ["Y"]),
        ]
        model = make_model(nodes, inputs, {"Y": self.x}, {"size": np.array(self.x, np.int64)})
        positions = grids.rotate(np.random.default_rng(1), 1, image, image, self.degrees)
        read = batch * channels * grids.count_pixels_read(positions, 1, image, _TAPS["linear"])
        return Job(model, inputs, self.torch_call, self.x, FLOAT_BYTES * (read + math.prod(self.x)))


@dataclass(frozen=True)
class Resize:
    """Resize of the spatial axes to given sizes."""

    x: Shape
    size: Shape
    corners: bool = False
    mode: str = "linear"

    @property
    def attributes(self) -> dict[str, Any]:
        return {"coordinate_transformation_mode": "align_corners" if self.corners else "half_pixel"}

    def torch_call(self, x: torch.Tensor) -> torch.Tensor:
        mode = "trilinear" if len(self.size) == 3 else _TORCH_MODES[self.mode]
        return _functional().interpolate(x, self.size, mode=mode, align_corners=self.corners)

    def build(self) -> Job:
        inputs = {"X": random_image(self.x)}
        output = (*self.x[:2], *self.size)
        node = helper.make_node("Resize", ["X", "", "", "sizes"], ["Y"], mode=self.mode, **self.attributes)
        model = make_model([node], inputs, {"Y": output}, {"sizes": np.array(output, np.int64)})
        read = math.prod(min(n, _TAPS[self.mode] * m) for n, m in zip(self.x, output, strict=True))
        return Job(model, inputs, self.torch_call, output, FLOAT_BYTES * (read + math.prod(output)))


Workload = Sample | AffineGrid | AffineSample | Resize

WORKLOADS: dict[str, Workload] = {
    "2d-frame-warp": Sample((1, 3, 1088, 1920), grids.smooth, padding="border", corners=True),
    "2d-feature-warp": Sample((1, 64, 180, 320), grids.smooth, corners=True),
    "2d-correlation-lookup": Sample((7040, 1, 55, 128), grids.window, (9, 9), corners=True),
    "2d-attention-decoder": Sample((8, 32, 80, 80), grids.random, (300, 4)),
    "2d-attention-encoder": Sample((8, 32, 100, 100), grids.local, (13125, 4)),
    "2d-cubic-rotate": Sample((1, 3, 720, 1280), grids.rotate, mode="cubic", padding="reflection"),
    "2d-nearest-rotate": Sample((4, 1, 512, 512), grids.rotate, mode="nearest"),
    "3d-volume-warp": Sample((1, 1, 160, 192, 224), grids.smooth, padding="border", corners=True),
    "3d-field-compose": Sample((1, 3, 80, 96, 112), grids.smooth, corners=True),
    "3d-feature-warp": Sample((1, 32, 16, 64, 64), grids.smooth),
    "3d-label-warp": Sample((1, 1, 128, 128, 128), grids.rotate, mode="nearest"),
    "affine-grid-2d": AffineGrid((8, 1, 512, 512)),
    "affine-grid-3d": AffineGrid((1, 1, 128, 128, 128), corners=True),
    "affine-sample-2d": AffineSample((32, 3, 224, 224)),
    "affine-sample-3d": AffineSample((1, 1, 128, 128, 128)),
    "resize-decoder-x2": Resize((1, 32, 48, 48, 48), (96, 96, 96)),
    "resize-cost-volume-x4": Resize((1, 1, 48, 96, 312), (192, 384, 1248)),
    "resize-spacing": Resize((1, 2, 90, 160, 160), (141, 203, 208), corners=True),
    "resize-half": Resize((1, 3, 160, 192, 224), (80, 96, 112), corners=True),
}
