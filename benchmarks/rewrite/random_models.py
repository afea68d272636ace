"""One small standard model for each kind of rewrite, at seeded shapes from one element to a 4K frame."""

from __future__ import annotations

import dataclasses
import math
import random
from collections.abc import Callable

import numpy as np
import onnx
from onnx import helper, numpy_helper

FRAME = (2160, 3840)
_MOST_ELEMENTS = 3 * math.prod(FRAME)  # of one tensor
_MOST_PRODUCTS = 1 << 31
_LAST, _FIRST = "perm = [0, 2, 3, 1]", "perm = [0, 3, 1, 2]"


class _TooLarge(Exception):
    pass


@dataclasses.dataclass
class Draw:
    """With `is_dynamic`, the model leaves open the axes that a family marks with a name."""

    choices: random.Random
    is_dynamic: bool
    inputs: dict[str, tuple[Callable[[], np.ndarray], list[int | str]]] = dataclasses.field(default_factory=dict)
    constants: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    lengths: dict[str, int] = dataclasses.field(default_factory=dict)
    body: str = ""

    def length(self, most: int, name: str = "") -> int:
        length = round(math.exp(self.choices.uniform(0, math.log(most))))
        self.lengths.update({name: length} if name else {})
        return length

    def axes(self, names: str) -> list[str]:
        """The spatial axes of an image or a volume. Most images are about as tall as they are wide."""
        most = FRAME if len(names) == 2 else (256,) * 3
        first = self.length(most[0], names[0])
        for name, longest in zip(names[1:], most[1:], strict=True):
            alike = min(max(round(first * 2 ** self.choices.uniform(-1, 1)), 1), longest)
            self.lengths[name] = alike if self.choices.random() < 0.7 else self.length(longest)
        return list(names)

    def batch(self) -> str:
        self.lengths["n"] = self.length(256) if self.choices.random() < 0.4 else 1
        return "n"

    def fit(self, *dims: int | str, most: int = _MOST_ELEMENTS) -> list[int]:
        shape = [dim if isinstance(dim, int) else self.lengths[dim] for dim in dims]
        if math.prod(shape) > most:
            raise _TooLarge
        return shape

    def given(self, name: str, make: Callable[[], np.ndarray], *dims: int | str) -> None:
        self.inputs[name] = make, list(dims) if self.is_dynamic else [*self.fit(*dims)]

    def noise(self, name: str, *dims: int | str, reach: float = 1) -> None:
        shape, seed = self.fit(*dims), self.choices.getrandbits(32)
        self.given(name, lambda: (np.random.default_rng(seed).random(shape, np.float32) - 0.5) * (2 * reach), *dims)

    def sampling(self, rank: int) -> str:
        mode = self.choices.choice(["linear", "linear", "nearest", *["cubic"] * (rank == 2)])
        padding = self.choices.choice(["zeros", "zeros", "border", "reflection"])
        return f'mode = "{mode}", padding_mode = "{padding}", align_corners = {self.choices.randrange(2)}'

    def image_and_size(self, most_channels: int = 1024) -> tuple[str, int, list[str], list[str]]:
        old, new = self.choices.choice([("hw", "ij")] * 3 + [("dhw", "kij")])
        return self.batch(), self.length(most_channels), self.axes(old), self.axes(new)

    def resize(self, source: str, axes: list[int], size: list[str], mode: str = "linear") -> str:
        self.constants["size"] = np.array(self.fit(*size), np.int64)
        return f'Resize<mode = "{mode}", axes = {axes}>({source}, , , size)'

    def build(self) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
        feeds = {name: make() for name, (make, _) in self.inputs.items()}
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> g () => (y) {{ {self.body} }}')
        for name, (_, dims) in self.inputs.items():
            dtype = helper.np_dtype_to_tensor_dtype(feeds[name].dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, dtype, dims))
        model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in self.constants.items())
        return onnx.shape_inference.infer_shapes(model), feeds


def grid_sample(draw: Draw) -> str:
    n, channels, old, new = draw.image_and_size()
    draw.noise("x", n, channels, *old)
    draw.noise("grid", n, *new, len(new))
    draw.fit(n, channels, *new)
    return f"y = GridSample<{draw.sampling(len(new))}>(x, grid)"


def channels_last_sample(draw: Draw) -> str:
    n, channels, old, new = draw.batch(), draw.length(1024), draw.axes("hw"), draw.axes("ij")
    draw.noise("x", n, *old, channels)
    draw.noise("grid", n, *new, 2)
    draw.fit(n, channels, *new)
    return f"a = Transpose<{_FIRST}>(x)  b = GridSample<{draw.sampling(2)}>(a, grid)  y = Transpose<{_LAST}>(b)"


def _affine(draw: Draw, n: str, channels: int, new: list[str]) -> str:
    shape, size = draw.fit(n, len(new), len(new) + 1), np.array(draw.fit(n, channels, *new), np.int64)
    draw.fit(n, *new, len(new))
    matrix = np.eye(*shape[1:]) + np.random.default_rng(draw.choices.getrandbits(32)).uniform(-0.3, 0.3, shape)
    draw.given("theta", lambda: matrix.astype(np.float32), n, *shape[1:])
    draw.given("size", lambda: size, len(size)) if draw.is_dynamic else draw.constants.update(size=size)
    return "AffineGrid(theta, size)"


def affine_grid(draw: Draw) -> str:
    n, _, _, new = draw.image_and_size()
    return f"y = {_affine(draw, n, 1, new)}"


def affine_warp(draw: Draw) -> str:
    n, channels, old, new = draw.image_and_size()
    draw.noise("x", n, channels, *old)
    return f"grid = {_affine(draw, n, channels, new)}  y = GridSample<{draw.sampling(len(new))}>(x, grid)"


def flow_warp(draw: Draw) -> str:
    n, channels, size = draw.batch(), draw.length(1024), draw.fit(*draw.axes("hw"))
    draw.noise("x", n, channels, *size)
    draw.noise("flow", n, 2, *size, reach=4 / max(size))
    rows, columns = (np.linspace(-1, 1, length, dtype=np.float32) for length in size)
    draw.constants["base"] = np.stack(np.meshgrid(columns, rows))[None]
    return f"a = Add(base, flow)  grid = Transpose<{_LAST}>(a)  y = GridSample<{draw.sampling(2)}>(x, grid)"


def _resized(draw: Draw, modes: list[str], most_channels: int = 1024) -> tuple[str, int, int]:
    """Returns the Resize, and the axis and number of its channels."""
    n, channels, old, new = draw.image_and_size(most_channels)
    if draw.choices.random() < 0.4:
        factor = draw.choices.choice([0.25, 0.5, 1, 2, 4, 8])
        draw.lengths.update((b, max(int(draw.lengths[a] * factor), 1)) for a, b in zip(old, new, strict=True))
    is_last = len(old) == 2 and draw.choices.random() < 0.3
    draw.noise("x", *((n, *old, channels) if is_last else (n, channels, *old)))
    draw.fit(n, channels, *new)
    mode = draw.choices.choice([each for each in modes if each != "cubic" or (len(old) == 2 and not is_last)])
    axes = [1, 2] if is_last else list(range(2, 2 + len(old)))
    return draw.resize("x", axes, new, mode), 3 if is_last else 1, channels


def resize(draw: Draw) -> str:
    return f"y = {_resized(draw, ['linear', 'linear', 'nearest', 'cubic'])[0]}"


def labels(draw: Draw) -> str:
    node, axis, _ = _resized(draw, ["linear"], 256)
    return f"scores = {node}  y = ArgMax<axis = {axis}>(scores)"


def expectation(draw: Draw) -> str:
    node, axis, channels = _resized(draw, ["linear"], 256)
    after = len(draw.inputs["x"][1]) - axis - 1
    draw.constants["steps"] = np.arange(channels, dtype=np.float32).reshape(-1, *[1] * after)
    draw.constants["axis"] = np.array([axis])
    return f"a = {node}  p = Softmax<axis = {axis}>(a)  b = Mul(p, steps)  y = ReduceSum(b, axis)"


def roi_align(draw: Draw) -> str:
    n, channels, old, count, bins = (
        draw.batch(),
        draw.length(1024),
        draw.axes("hw"),
        draw.length(1000, "r"),
        draw.length(28),
    )
    draw.noise("x", n, channels, *old)
    rng, extent, ratio = np.random.default_rng(count), np.array(draw.fit(*old)[::-1]), draw.choices.choice([0, 2])
    sides = np.minimum(draw.length(256) * rng.uniform(0.5, 1, (count, 2)), extent)
    starts = rng.random((count, 2)) * (extent - sides)
    draw.fit(count, channels, bins, bins)
    draw.fit(count, channels, *[int(sides.max()) + 1 if ratio == 0 else 1] * 2, most=8 * _MOST_ELEMENTS)
    draw.given("rois", lambda: np.hstack([starts, starts + sides]).astype(np.float32), "r", 4)
    draw.given("images", lambda: rng.integers(draw.lengths[n], size=count), "r")
    return f"y = RoiAlign<output_height = {bins}, output_width = {bins}, sampling_ratio = {ratio}>(x, rois, images)"


def deform_conv(draw: Draw) -> str:
    n, channels, features, size = draw.batch(), draw.length(512), draw.length(512), draw.axes("hw")
    side = draw.choices.choice([1, 3, 3, 7])
    draw.noise("x", n, channels, *size)
    draw.noise("offset", n, 2 * side**2, *size, reach=2)
    draw.fit(n, max(features, channels * side**2), *size)
    draw.fit(n, features, channels, side**2, *size, most=_MOST_PRODUCTS)
    draw.constants["weights"] = np.full((features, channels, side, side), 0.01, np.float32)
    return f"y = DeformConv<pads = {[side // 2] * 4}>(x, weights, offset)"


def correlation(draw: Draw) -> str:
    n, channels, old, points = draw.batch(), draw.length(256), draw.axes("hw"), draw.length(81)
    draw.length(1 << 15, "q")
    draw.noise("x", n, channels, *old)
    draw.noise("grid", n, "q", points, 2)
    draw.noise("features", n, channels, "q", 1)
    draw.fit(n, channels, "q", points)
    draw.constants["axis"] = np.array([1])
    return "a = GridSample(x, grid)  b = Mul(a, features)  y = ReduceSum<keepdims = 0>(b, axis)"


def attention(draw: Draw) -> str:
    n, channels, old, points = draw.batch(), draw.length(128), draw.axes("hw"), draw.length(32)
    draw.length(1 << 15, "q")
    draw.noise("x", n, channels, *old)
    draw.noise("grid", n, "q", points, 2)
    draw.noise("weights", n, 1, "q", points)
    draw.fit(n, channels, "q", points)
    draw.constants["axis"] = np.array([3])
    return "a = GridSample(x, grid)  b = Mul(a, weights)  y = ReduceSum<keepdims = 0>(b, axis)"


FAMILIES = {
    each.__name__: each
    for each in (
        grid_sample,
        channels_last_sample,
        affine_grid,
        affine_warp,
        flow_warp,
        resize,
        labels,
        expectation,
        roi_align,
        deform_conv,
        correlation,
        attention,
    )
}


def drawn(family: str, seed: int) -> Draw:
    choices = random.Random(f"{family} {seed}")
    while True:
        draw = Draw(choices, is_dynamic=seed % 2 == 1)
        try:
            draw.body = FAMILIES[family](draw)
        except _TooLarge:
            continue
        return draw
