"""The GPU benchmark's cases: one node each, its inputs, and the same computation in PyTorch."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, interpolate

from benchmarks.support import grids
from benchmarks.support.grids import Shape
from benchmarks.support.workloads import (
    FLOAT_BYTES,
    WORKLOADS,
    AffineGrid,
    AffineSample,
    Job,
    Resize,
    Sample,
    Workload,
    random_image,
)

TIE_SHARE = 1e-2  # float32 and float64 coordinates round to different neighbours near a tie
KINK_SHARE = 1e-3  # dgrid jumps at whole pixels, and float32 puts a few points on the other side
_WINDOW_RADIUS = 4
_TORCH_MODES = {"linear": "bilinear", "nearest": "nearest", "cubic": "bicubic"}
_PADDINGS = ("zeros", "border", "reflection")

Peer = Callable[[], Sequence[Tensor]]
Resized = Callable[[Shape], Shape]


@dataclass(frozen=True)
class Case:
    operator: str
    attributes: dict[str, Any]
    inputs: list[np.ndarray]  # int64 ones are sizes and indices, which stay in host memory
    bind_peer: Callable[..., Peer]  # takes the other inputs; only what it returns is timed
    outliers: tuple[float, ...] = (0,)  # for each output, the share that may differ
    touched_elements: int | None = None  # if not those of all inputs and outputs
    halves: bool = True  # whether it runs in float16 too


def _peer(function: Callable[..., Tensor]) -> Callable[..., Peer]:
    return lambda *tensors: lambda: [function(*tensors)]


@functools.cache
def _workload(name: str, resized: Resized) -> tuple[Workload, Job]:
    workload = WORKLOADS[name]
    shapes = {key: getattr(workload, key, None) for key in ("x", "size", "points")}
    workload = dataclasses.replace(workload, **{key: resized(shape) for key, shape in shapes.items() if shape})
    return workload, workload.build()


def _kernel(name: str, resized: Resized) -> Case:
    """The node that `optimize` makes of the workload."""
    workload, job = _workload(name, resized)
    match workload:
        case Sample():
            operator, attributes, sizes = "GridSample", workload.attributes, []
        case AffineSample():
            operator, attributes, sizes = "MatrixWarp", {}, [np.array(workload.x[2:])]
        case _:
            operator = "AffineGrid" if isinstance(workload, AffineGrid) else "ResizeTrilinear"
            attributes, sizes = workload.attributes, [np.array(workload.size)]
    outliers = (TIE_SHARE if attributes.get("mode") == "nearest" else 0,)
    inputs = [*job.inputs.values(), *sizes]
    return Case(operator, attributes, inputs, _peer(job.torch_call), outliers, job.touched_bytes // FLOAT_BYTES)


def _resize_gradient(workload: Resize) -> Case:
    upstream = random_image((*workload.x[:2], *workload.size), seed=2) - 0.5
    backward = torch.ops.aten.upsample_trilinear3d_backward
    peer = _peer(lambda dy: backward(dy, workload.size, workload.x, workload.corners))
    inputs = [upstream, np.array(workload.x[2:]), np.array(workload.size)]
    return Case("ResizeTrilinearGrad", workload.attributes, inputs, peer)


def _gradient(name: str, resized: Resized) -> Case:
    """The peer is PyTorch's backward kernel alone."""
    workload, job = _workload(name, resized)
    if isinstance(workload, Resize):
        return _resize_gradient(workload)
    upstream, aten = random_image(job.output_shape, seed=2) - 0.5, torch.ops.aten
    if isinstance(workload, AffineGrid):
        peer = _peer(lambda dy: aten.affine_grid_generator_backward(dy, workload.size, workload.corners))
        return Case("AffineGridGrad", workload.attributes, [upstream], peer)
    assert isinstance(workload, Sample)
    backward = aten.grid_sampler_2d_backward if len(workload.x) == 4 else aten.grid_sampler_3d_backward
    settings = list(_TORCH_MODES).index(workload.mode), _PADDINGS.index(workload.padding), workload.corners

    def bind(dy: Tensor, x: Tensor, grid: Tensor) -> Peer:
        return lambda: backward(dy, x, grid, *settings, [True, True])

    return Case("GridSampleGrad", workload.attributes, [upstream, *job.inputs.values()], bind, (0, KINK_SHARE))


def _channels_last(make: Callable[[str, Resized], Case], name: str, resized: Resized) -> Case:
    """PyTorch gets views of the same memory, and may lay its result out as it likes."""
    case = make(name, resized)
    images = 2 if case.operator == "GridSampleGrad" else 1

    def bind(*tensors: Tensor) -> Peer:
        peer = case.bind_peer(*(x.movedim(-1, 1) for x in tensors[:images]), *tensors[images:])
        return lambda: [x.movedim(1, -1) if number == 0 else x for number, x in enumerate(peer())]

    inputs = [np.moveaxis(x, 1, -1) for x in case.inputs[:images]] + case.inputs[images:]
    return dataclasses.replace(case, attributes=case.attributes | {"channels_last": 1}, inputs=inputs, bind_peer=bind)


def _pixel_grid(size: Shape, like: Tensor) -> Tensor:
    """[..., r], x first."""
    axes = torch.meshgrid(*(torch.arange(length).to(like) for length in size), indexing="ij")
    return torch.stack(axes[::-1], dim=-1)


def _normalizer(size: Shape, like: Tensor) -> Callable[[Tensor], Tensor]:
    """From pixels to a grid with aligned corners."""
    scale = like.new_tensor([2 / (length - 1) for length in size[::-1]])
    return lambda pixels: pixels * scale - 1


def _field_warp(shape: Shape, resized: Resized) -> Case:
    shape = resized(shape)
    size = shape[2:]
    positions = grids.smooth(np.random.default_rng(1), shape[0], size, size)
    field = np.stack([each - base for each, base in zip(positions, np.indices(size, np.float32), strict=True)][::-1], 1)

    def bind(x: Tensor, shifts: Tensor) -> Peer:
        identity, normalize = _pixel_grid(size, x), _normalizer(size, x)
        return lambda: [grid_sample(x, normalize(identity + shifts.movedim(1, -1)), align_corners=True)]

    return Case("FieldWarp", {"planar_grid": 1}, [random_image(shape), field], bind)


def _window_offsets() -> np.ndarray:
    steps = np.arange(-_WINDOW_RADIUS, _WINDOW_RADIUS + 1, dtype=np.float32)
    return np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)


def _window_sample(resized: Resized) -> Case:
    workload, job = _workload("2d-correlation-lookup", resized)
    size, offsets = workload.x[2:], _window_offsets()
    centers = random_image((workload.x[0], 1, 2), seed=1) * np.float32(size[::-1])

    def bind(x: Tensor, middles: Tensor, window: Tensor) -> Peer:
        normalize = _normalizer(size, x)
        return lambda: [grid_sample(x, normalize(middles[:, :, None] + window), align_corners=True)]

    touched = len(centers) * ((2 * _WINDOW_RADIUS + 2) ** 2 + len(offsets))
    return Case("WindowSample", {}, [job.inputs["X"], centers, offsets], bind, touched_elements=touched)


def _attention(queries: int | None, resized: Resized) -> Case:
    """Without a number of queries each pixel is one, as in an encoder, and looks at its surroundings."""
    heads, channels, points, rng = 8, 32, 4, np.random.default_rng(1)
    levels = [resized((length, length)) for length in (100, 50, 25)]
    counts = [math.prod(level) for level in levels]
    own = np.concatenate([(np.indices(size)[::-1].reshape(2, -1).T + 0.5) / size[::-1] for size in levels])
    centers = rng.random((queries, 2)) if queries else own
    shape = (1, len(centers), heads, len(levels), points)
    spread = grids.DISPLACEMENT_PIXELS / np.array(levels)[:, None, ::-1]
    locations = (centers[:, None, None, None] + spread * rng.standard_normal((*shape, 2))).astype(np.float32)

    def attend(value: Tensor, places: Tensor, weights: Tensor) -> Tensor:
        places = (2 * places[0] - 1).transpose(0, 1)
        images = [part.permute(1, 2, 0) for part in value[0].split(counts)]
        samples = [
            grid_sample(image.unflatten(2, size), places[:, :, level], align_corners=False)
            for level, (image, size) in enumerate(zip(images, levels, strict=True))
        ]
        summed = (torch.cat(samples, dim=-1) * weights[0].transpose(0, 1).flatten(2)[:, None]).sum(-1)
        return summed.permute(2, 0, 1)[None]

    value, weights = random_image((1, sum(counts), heads, channels)), random_image(shape, seed=2) / points
    return Case("DeformableAttention", {}, [value, np.array(levels), locations, weights], _peer(attend))


def _correlation(resized: Resized) -> Case:
    """Each pixel of one feature map looks at a window of the other, around the place that a smooth flow gives."""
    channels, size, offsets = 128, resized((56, 128)), _window_offsets()
    centers = np.stack(grids.smooth(np.random.default_rng(1), 1, size, size)[::-1], axis=-1).reshape(1, -1, 2)
    image, features = random_image((1, *size, channels)), random_image((*centers.shape[:2], channels), seed=2)

    def bind(x: Tensor, queries: Tensor, middles: Tensor, window: Tensor) -> Peer:
        planar, normalize = x.movedim(-1, 1).contiguous(), _normalizer(size, x)

        def correlate() -> list[Tensor]:
            samples = grid_sample(planar, normalize(middles[:, :, None] + window), align_corners=True)
            return [torch.einsum("ncpk,npc->npk", samples, queries)]

        return correlate

    return Case("LocalCorrelation", {}, [image, features, centers, offsets], bind)


def _crops_of_one_image(resized: Resized) -> Case:
    count, size, rng = 64, resized((112, 112)), np.random.default_rng(1)
    square = np.stack(np.meshgrid(*(np.linspace(-0.1, 0.1, length) for length in size[::-1])), axis=-1)
    grid = (square + rng.uniform(-0.9, 0.9, (count, 1, 1, 2))).astype(np.float32)
    peer = _peer(lambda x, places: grid_sample(x.expand(count, -1, -1, -1), places, align_corners=False))
    return Case("GridSample", {}, [random_image((1, 3, *resized((1080, 1920)))), grid], peer)


def _roi_align(resized: Resized) -> Case:
    """PyTorch has no such kernel, so it samples a grid that is made beforehand, and averages."""
    shape, bins, ratio = resized((1, 256, 200, 304)), 7, 2
    count, size = resized((1000,))[0], shape[2:]
    rng = np.random.default_rng(1)
    corner, extent = rng.uniform(0, 0.8, (count, 2)), rng.uniform(0.02, 0.2, (count, 2))
    rois = (np.hstack([corner, corner + extent]) * np.tile(size[::-1], 2)).astype(np.float32)

    def bind(x: Tensor, boxes: Tensor) -> Peer:
        shares = (_pixel_grid((bins * ratio,) * 2, x) + 0.5) / (bins * ratio)
        first, last = boxes[:, None, None].chunk(2, dim=-1)
        grid = _normalizer(size, x)(first + shares * (last - first) - 0.5).flatten(0, 1)[None]

        def pool() -> list[Tensor]:
            means = avg_pool2d(grid_sample(x, grid, padding_mode="border", align_corners=True), ratio)
            return [means[0].unflatten(1, (count, bins)).transpose(0, 1)]

        return pool

    attributes = {"output_height": bins, "output_width": bins, "sampling_ratio": ratio}
    return Case("RoiAlign", attributes, [random_image(shape), rois, np.zeros(count, np.int64)], bind)


def _enlarged(shape: Shape, factor: int) -> Shape:
    return tuple(factor * length for length in shape[2:])


def _resize_2d(mode: str, shape: Shape, factor: int, resized: Resized) -> Case:
    shape = resized(shape)
    size = _enlarged(shape, factor)
    peer = _peer(lambda x: interpolate(x, size, mode=_TORCH_MODES[mode]))
    return Case("Resize2D", {"mode": mode}, [random_image(shape), np.array(size)], peer)


def _segmentation_head(resized: Resized) -> Case:
    shape = resized((1, 19, 128, 256))
    size = _enlarged(shape, 8)
    peer = _peer(lambda x: interpolate(x, size, mode="bilinear").argmax(1))
    return Case("ResizeArgMax", {}, [random_image(shape), np.array(size)], peer, (TIE_SHARE,))


def _disparity_head(resized: Resized) -> Case:
    shape = resized((1, 1, 48, 64, 128))
    size = _enlarged(shape, 4)
    peer = _peer(lambda x, steps: (interpolate(x, size, mode="trilinear").softmax(2) * steps[:, None, None]).sum(2))
    inputs = [8 * random_image(shape), np.array(size), np.arange(size[0], dtype=np.float32)]
    return Case("ResizeSoftmaxSum", {"axis": 2}, inputs, peer)


@dataclass(frozen=True)
class _Image:
    """A warp of height × width × channels, in pixels. PyTorch's grid is made beforehand, and is not timed."""

    dtype: type
    channels: int
    degrees: float | None = 10  # None is a smooth map in place of a matrix
    mode: str = "linear"
    size: Shape = (1080, 1920)
    crop: Shape | None = None
    step: float = 1
    perspective: bool = False

    def _matrix(self, size: Shape, output: Shape) -> np.ndarray:
        """Turns about the centres."""
        matrix = np.vstack([grids.rotation_theta(1, 2, self.degrees or 0)[0] * self.step, [0, 0, 1]])
        matrix[:2, 2] = (np.array(size[::-1]) - 1) / 2 - matrix[:2, :2] @ (np.array(output[::-1]) - 1) / 2
        matrix[2, :2] = np.array([0.05, -0.03]) / output[::-1]
        return matrix[None, : 3 if self.perspective else 2].astype(np.float32)

    def __call__(self, resized: Resized) -> Case:
        size, output = resized(self.size), resized(self.crop or self.size)
        is_uint8 = self.dtype is np.uint8
        image = (random_image((1, *size, self.channels)) * (255 if is_uint8 else 1)).astype(self.dtype)
        attributes = {"units": "pixels", "channels_last": 1, "mode": self.mode}
        if self.degrees is None:
            operator, attributes = "FieldWarp", attributes | {"displacement": 0}
            others = [np.stack(grids.smooth(np.random.default_rng(1), 1, size, size)[::-1], axis=-1)]
        else:
            operator, others = "MatrixWarp", [self._matrix(size, output), np.array(output)]

        def bind(x: Tensor, places: Tensor) -> Peer:
            if self.degrees is not None:
                moved = _pixel_grid(output, places) @ places[0, :, :2].T + places[0, :, 2]
                places = (moved[..., :2] / moved[..., 2:] if self.perspective else moved)[None]
            grid = _normalizer(size, places)(places)

            def warp() -> list[Tensor]:
                y = grid_sample(x.movedim(-1, 1).to(grid.dtype), grid, _TORCH_MODES[self.mode], align_corners=True)
                y = y.clamp(0, 255) if is_uint8 and self.mode == "cubic" else y
                return [(y.round().byte() if x.dtype == torch.uint8 else y).movedim(1, -1)]

            return warp

        touched = int(math.prod(output) * self.channels * (1 + self.step**2)) if self.crop else None
        outliers = (TIE_SHARE if self.mode == "nearest" else 0,)
        return Case(operator, attributes, [image, *others], bind, outliers, touched, halves=False)


_GRADIENTS = (
    "2d-feature-warp",
    "2d-attention-decoder",
    "2d-cubic-rotate",
    "3d-volume-warp",
    "3d-field-compose",
    "affine-grid-3d",
    "resize-decoder-x2",
    "resize-half",
)
_MANY_CHANNELS = ("2d-feature-warp", "3d-feature-warp", "resize-decoder-x2")

# By group and name. Each takes a function that it passes its shapes through.
CASES: dict[str, dict[str, Callable[[Resized], Case]]] = {
    "kernels": {name: functools.partial(_kernel, name) for name in WORKLOADS},
    "gradients": {
        **{f"{name}-grad": functools.partial(_gradient, name) for name in _GRADIENTS},
        "resize-x8-grad": lambda resized: _resize_gradient(Resize((1, 3, 12, 14, 16), resized((96, 112, 128)))),
    },
    "fused": {
        "field-warp-2d": functools.partial(_field_warp, (1, 3, 1088, 1920)),
        "field-warp-3d": functools.partial(_field_warp, (1, 1, 160, 192, 224)),
        "window-lookup": _window_sample,
        "attention-decoder": functools.partial(_attention, 300),
        "attention-encoder": functools.partial(_attention, None),
        "local-correlation": _correlation,
        "crops-of-one-image": _crops_of_one_image,
    },
    "heads": {
        "resize-bilinear-x2": functools.partial(_resize_2d, "linear", (1, 64, 128, 256), 2),
        "resize-bicubic-x4": functools.partial(_resize_2d, "cubic", (1, 3, 270, 480), 4),
        "segmentation-head": _segmentation_head,
        "disparity-head": _disparity_head,
        "roi-align": _roi_align,
    },
    "channels-last": {
        f"{name}{suffix}-last": functools.partial(_channels_last, make, name)
        for suffix, make in (("", _kernel), ("-grad", _gradient))
        for name in _MANY_CHANNELS
    },
    "images": {
        **{f"image-affine-uint8x{channels}": _Image(np.uint8, channels) for channels in (1, 3, 4)},
        **{f"image-affine-float32x{channels}": _Image(np.float32, channels) for channels in (1, 3)},
        "image-mask-nearest": _Image(np.uint8, 1, 30, "nearest"),
        "image-cubic": _Image(np.uint8, 3, mode="cubic", size=(720, 1280)),
        "image-crop": _Image(np.uint8, 3, 17, crop=(256, 256), step=1.7),
        "image-perspective": _Image(np.uint8, 3, 5, perspective=True),
        "image-remap-uint8x3": _Image(np.uint8, 3, None),
        **{f"image-remap-float32x{channels}": _Image(np.float32, channels, None) for channels in (1, 3)},
    },
}
