"""Times warps of height × width × channels images beside OpenCV, which writes into a given array."""

from __future__ import annotations

import argparse
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx

from benchmarks.cpu.comparison import make_row, summarize
from benchmarks.support import grids, harness
from benchmarks.support.grids import Shape
from benchmarks.support.report import Report, describe_machine, make_parser, select
from benchmarks.support.workloads import Arrays, make_model, random_image
from ortops import builders

FRAME = (1080, 1920)
_PERSPECTIVE = 0.05  # by how much the divisor grows along each axis
_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}
_TIE_SHARE = 1e-3  # the two round the ties of nearest differently


@dataclass(frozen=True)
class Warp:
    """One of OpenCV's functions, on one image with zeros around it."""

    function: str
    dtype: type
    channels: int
    degrees: float = 10
    mode: str = "linear"
    image: Shape = FRAME
    crop: Shape | None = None  # the output's size, if it is not the image's
    step: float = 1  # pixels of the image from one pixel of the output to the next

    @property
    def size(self) -> Shape:
        return self.crop or self.image

    def pixels(self) -> np.ndarray:
        image = random_image((1, *self.image, self.channels))
        return (image * 256).astype(np.uint8) if self.dtype is np.uint8 else image

    def matrix(self) -> np.ndarray:
        """From the output's pixels to the image's, turning about their centres."""
        cos, sin = (self.step * part(math.radians(self.degrees)) for part in (math.cos, math.sin))
        matrix = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        matrix[:2, 2] = (np.array(self.image[::-1]) - 1) / 2 - matrix[:2, :2] @ (np.array(self.size[::-1]) - 1) / 2
        if self.function == "warpPerspective":
            matrix[2, :2] = _PERSPECTIVE / np.array(self.size[::-1])
        return matrix.astype(np.float32)

    def positions(self) -> grids.Positions:
        if self.function == "remap":
            return grids.smooth(np.random.default_rng(1), 1, self.image, self.size)
        rows, columns = np.indices(self.size, np.float32, sparse=True)
        x, y, divisor = (a * columns + b * rows + c for a, b, c in self.matrix())
        return [(y / divisor)[None], (x / divisor)[None]]

    def build(self) -> tuple[onnx.ModelProto, Arrays, int]:
        """Returns the model, its inputs and the bytes that it must touch."""
        positions, output = self.positions(), (1, *self.size, self.channels)
        settings = {"mode": self.mode, "units": "pixels", "channels_last": True}
        inputs, constants = {"X": self.pixels()}, {}
        if self.function == "remap":
            node = builders.field_warp(displacement=False, **settings)
            inputs["field"] = coordinates = np.stack(positions[::-1], axis=-1).astype(np.float32)
        else:
            node = builders.matrix_warp(**settings)
            inputs["matrix"] = coordinates = self.matrix()[None, : 2 if self.function == "warpAffine" else 3]
            constants["size"] = np.array(self.size, np.int64)
        read = self.channels * grids.count_pixels_read(positions, 1, self.image, _TAPS[self.mode])
        touched = inputs["X"].itemsize * (read + math.prod(output)) + coordinates.nbytes
        return make_model([node], inputs, {"Y": output}, constants), inputs, touched

    def opencv_call(self, inputs: Arrays, result: np.ndarray) -> Callable[[], object]:
        import cv2

        image, coordinates = (array[0] for array in inputs.values())
        mode = getattr(cv2, f"INTER_{self.mode.upper()}")
        if self.function == "remap":
            return functools.partial(cv2.remap, image, coordinates, None, mode, result[0])
        function = getattr(cv2, self.function)
        return functools.partial(function, image, coordinates, self.size[::-1], result[0], mode | cv2.WARP_INVERSE_MAP)


CASES = {
    "affine-uint8-1": Warp("warpAffine", np.uint8, 1),
    "affine-uint8-3": Warp("warpAffine", np.uint8, 3),
    "affine-uint8-4": Warp("warpAffine", np.uint8, 4),
    "affine-float32-1": Warp("warpAffine", np.float32, 1),
    "affine-float32-3": Warp("warpAffine", np.float32, 3),
    "affine-uint8-mask": Warp("warpAffine", np.uint8, 1, degrees=30, mode="nearest"),
    "affine-uint8-cubic": Warp("warpAffine", np.uint8, 3, mode="cubic", image=(720, 1280)),
    "affine-uint8-crop": Warp("warpAffine", np.uint8, 3, degrees=17, crop=(256, 256), step=1.7),
    "perspective-uint8-3": Warp("warpPerspective", np.uint8, 3, degrees=5),
    "remap-uint8-3": Warp("remap", np.uint8, 3),
    "remap-float32-1": Warp("remap", np.float32, 1),
    "remap-float32-3": Warp("remap", np.float32, 3),
}


def _opencv_timer(name: str, warp: Warp, inputs: Arrays, ours: np.ndarray, threads: int) -> harness.Timer:
    """Checks our result against OpenCV's, and returns its timer."""
    import cv2

    cv2.setNumThreads(threads)
    expected = np.zeros_like(ours)
    timer = harness.timer(warp.opencv_call(inputs, expected))
    timer()
    tolerance = 1 if warp.dtype is np.uint8 else harness.float32_tolerance((1, 1, *warp.image))
    outliers = _TIE_SHARE if warp.mode == "nearest" else 0
    harness.require_agreement(name, harness.disagreement(ours.astype(np.float32), expected, tolerance, outliers))
    return timer


def _measure(name: str, warp: Warp, arguments: argparse.Namespace) -> dict[str, float]:
    model, inputs, touched = warp.build()
    session, timers = harness.our_timers(model, inputs, arguments.threads, arguments.baseline)
    timers["copy"] = harness.copy_timer(touched, arguments.threads)
    if arguments.ours_only:
        return harness.race(timers, arguments.seconds / 4)
    timers["OpenCV"] = _opencv_timer(name, warp, inputs, session.run(None, inputs)[0], arguments.threads)
    return harness.race(timers, arguments.seconds)


def main() -> None:
    arguments = make_parser(__doc__, seconds=1).parse_args()
    selected = select(CASES, arguments.names)
    harness.keep_freed_memory()
    peers = () if arguments.ours_only else ("OpenCV",)
    report = Report(describe_machine(arguments.threads, ["opencv-python-headless"] if peers else []), arguments.json)
    for name, warp in selected.items():
        report.add_row(make_row(name, _measure(name, warp, arguments), peers))
    summarize(report)


if __name__ == "__main__":
    main()
