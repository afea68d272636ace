"""The jobs of the pipeline graphs, as a careful user of Pillow, PyTorch or OpenCV writes them.

Each function takes a graph's inputs, and returns a call for each library that can do the job.
"""

from __future__ import annotations

from collections.abc import Callable

import cv2
import numpy as np
import torch
from PIL import Image
from torch.nn.functional import interpolate

from benchmarks.rewrite.pipeline_graphs import FRAME, MEAN, STD

Calls = dict[str, Callable[[], np.ndarray]]
Size = tuple[int, int]
_GAIN, _SHIFT = 1 / (255 * STD), -MEAN / STD


def _planar(image: np.ndarray, gain: np.ndarray = _GAIN, shift: np.ndarray = _SHIFT, order: int = 1) -> np.ndarray:
    """The fastest way that we found from interleaved bytes to scaled planes."""
    result = np.empty((1, 3, *image.shape[:2]), np.float32)
    for plane, values, factor, offset in zip(result[0], cv2.split(image)[::order], gain, shift, strict=True):
        cv2.addWeighted(values, float(factor), values, 0, float(offset), plane, cv2.CV_32F)
    return result


def _unit(image: np.ndarray) -> np.ndarray:
    return _planar(image, np.full(3, 1 / 255), np.zeros(3))


def _shrinkers(image: np.ndarray, size: Size, mode: str, antialias: bool) -> Calls:
    """OpenCV's area filter is another filter than the graph's, but is what its users antialias with."""
    tensor, photo = torch.from_numpy(image).permute(2, 0, 1)[None], Image.fromarray(image)
    calls: Calls = {
        "PyTorch": lambda: interpolate(tensor, size, mode=mode, antialias=antialias)[0].permute(1, 2, 0).numpy(),
        "OpenCV": lambda: cv2.resize(
            image, size[::-1], interpolation=cv2.INTER_AREA if antialias else cv2.INTER_LINEAR
        ),
    }
    if antialias:
        calls["Pillow"] = lambda: np.asarray(photo.resize(size[::-1], Image.Resampling[mode.upper()]))
    return calls


def _then(calls: Calls, finish: Callable[[np.ndarray], np.ndarray]) -> Calls:
    return {name: lambda call=call: finish(call()) for name, call in calls.items()}  # type: ignore[misc]


def classifier(image: np.ndarray, side: int = 256, mode: str = "bilinear") -> Calls:
    size = (side, round(side * image.shape[1] / image.shape[0]))
    top, left = ((length - 224) // 2 for length in size)
    return _then(_shrinkers(image, size, mode, True), lambda small: _planar(small[top : top + 224, left : left + 224]))


def letterbox(image: np.ndarray, antialias: bool) -> Calls:
    def boxed(small: np.ndarray) -> np.ndarray:
        return _unit(cv2.copyMakeBorder(small, 140, 140, 0, 0, cv2.BORDER_CONSTANT, value=(114, 114, 114)))

    return _then(_shrinkers(image, (360, 640), "bilinear", antialias), boxed)


def frame_scaled(frame: np.ndarray, order: int = 1) -> Calls:
    return _then(_shrinkers(frame[0], (512, 512), "bilinear", False), lambda small: _planar(small, order=order))


def area_shrink(frame: np.ndarray) -> Calls:
    photo = Image.fromarray(frame[0])
    calls: Calls = {
        "OpenCV": lambda: cv2.resize(frame[0], (480, 270), interpolation=cv2.INTER_AREA),
        "Pillow": lambda: np.asarray(photo.reduce(4)),
    }
    return _then(calls, _unit)


def _thresholded(planes: np.ndarray, size: Size, threshold: float) -> np.ndarray:
    masks, big = np.empty((1, len(planes), *size), bool), np.empty(size, np.float32)
    for mask, plane in zip(masks[0], planes, strict=True):
        np.greater(cv2.resize(plane, size[::-1], big), threshold, out=mask)
    return masks


def _grown(planes: np.ndarray, size: Size) -> torch.Tensor:
    return interpolate(torch.from_numpy(planes), size, mode="bilinear")


def sam_masks(logits: np.ndarray, size: np.ndarray) -> Calls:
    frame = (int(size[0]), int(size[1]))
    return {
        "OpenCV": lambda: _thresholded([cv2.resize(x, (1024, 1024))[:576] for x in logits[0]], frame, 0),  # type: ignore[arg-type]
        "PyTorch": lambda: (interpolate(_grown(logits, (1024, 1024))[:, :, :576], frame, mode="bilinear") > 0).numpy(),
    }


def yolo_masks(prototypes: np.ndarray, coefficients: np.ndarray, boxes: np.ndarray) -> Calls:
    def cut() -> np.ndarray:
        masks = torch.sigmoid(torch.from_numpy(coefficients) @ torch.from_numpy(prototypes).flatten(1)).view(
            -1, 160, 160
        )
        left, top, right, bottom = torch.from_numpy(boxes).T[:, :, None, None]
        xs = torch.arange(160.0)
        return (masks * ((xs >= left) & (xs < right)) * ((xs[:, None] >= top) & (xs[:, None] < bottom))).numpy()

    return {
        "OpenCV": lambda: _thresholded(cut(), (640, 640), 0.5).view(np.uint8),
        "PyTorch": lambda: (_grown(cut()[None], (640, 640)) > 0.5).numpy().view(np.uint8),
    }


def instance_masks(logits: np.ndarray) -> Calls:
    return {
        "OpenCV": lambda: _thresholded(logits[0], (720, 1280), 0),
        "PyTorch": lambda: (_grown(logits, (720, 1280)) > 0).numpy(),
    }


def matte_to_frame(logits: np.ndarray) -> Calls:
    def alpha() -> np.ndarray:
        return torch.sigmoid(torch.from_numpy(logits)).numpy()

    return {
        "OpenCV": lambda: cv2.convertScaleAbs(cv2.resize(alpha()[0, 0], FRAME[::-1]), alpha=255)[None, None],
        "PyTorch": lambda: _grown(alpha(), FRAME).mul_(255).byte().numpy(),
    }


def labels_nearest(labels: np.ndarray) -> Calls:
    photo = Image.fromarray(labels[0, 0])
    return {
        "OpenCV": lambda: cv2.resize(labels[0, 0], FRAME[::-1], interpolation=cv2.INTER_NEAREST)[None, None],
        "PyTorch": lambda: interpolate(torch.from_numpy(labels), FRAME).numpy(),
        "Pillow": lambda: np.asarray(photo.resize(FRAME[::-1], Image.Resampling.NEAREST))[None, None],
    }
