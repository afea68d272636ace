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

    def levels(self, name: str, *dims: int | str, dtype: type = np.uint8) -> None:
        shape, seed = self.fit(*dims), self.choices.getrandbits(32)
        self.given(
            name, lambda: np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8).astype(dtype), *dims
        )

    def store(self, **arrays: object) -> None:
        """Python's floats become float32."""
        for name, array in zip(arrays, map(np.asarray, arrays.values()), strict=True):
            self.constants[name] = array.astype(np.float32) if array.dtype == np.float64 else array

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


def dynamic_flow_warp(draw: Draw) -> str:
    """The flow is in pixels, and the regular grid follows the image's shape."""
    n, channels, size = draw.batch(), draw.length(1024), draw.axes("hw")
    draw.noise("x", n, channels, *size)
    draw.noise("flow", n, *size, 2, reach=4)
    draw.store(identity=np.eye(2, 3)[None], one=[1], sides=[3, 2], two=2.0)
    return """shape = Shape(x)  rest = Shape<start = 1>(x)  single = Concat<axis = 0>(one, rest)
        base = AffineGrid(identity, single)  whole = Gather(shape, sides)  extent = Cast<to = 1>(whole)
        twice = Mul(flow, two)  shift = Div(twice, extent)  grid = Add(base, shift)  y = GridSample(x, grid)"""


def perspective_warp(draw: Draw) -> str:
    n, channels, old, new = draw.batch(), draw.length(1024), draw.axes("hw"), draw.fit(*draw.axes("ij"))
    draw.noise("x", n, channels, *old)
    draw.fit(n, max(channels, 3), *new)
    matrix = np.eye(3) + np.random.default_rng(channels).uniform(-0.2, 0.2, draw.fit(n, 1, 3, 3))
    draw.given("matrix", lambda: matrix.astype(np.float32), n, 1, 3, 3)
    columns, rows = np.meshgrid(*(np.linspace(-1, 1, length) for length in reversed(new)))
    draw.store(base=np.stack([columns, rows, np.ones(new)], -1), parts=[2, 1])
    return f"""moved = MatMul(base, matrix)  plane, depth = Split<axis = 3>(moved, parts)  grid = Div(plane, depth)
        y = GridSample<{draw.sampling(2)}>(x, grid)"""


def windows(draw: Draw) -> str:
    draw.length(1 << 14, "n")
    channels, old, radius = draw.choices.choice([1, draw.length(256)]), draw.axes("hw"), draw.length(4)
    draw.noise("x", "n", channels, *old)
    draw.noise("centres", "n", 1, 1, 2)
    draw.fit("n", channels, 2 * radius + 1, 2 * radius + 1)
    steps = (np.arange(-radius, radius + 1) * 2 / length for length in reversed(draw.fit(*old)))
    draw.store(offsets=np.stack(np.meshgrid(*steps), -1))
    return "grid = Add(centres, offsets)  y = GridSample(x, grid)"


def crops(draw: Draw) -> str:
    """All come from one repeated image."""
    count, channels, old, new = draw.length(256, "n"), draw.length(256), draw.axes("hw"), draw.axes("ij")
    draw.noise("x", 1, channels, *old)
    draw.fit(count, channels, *old)
    draw.store(times=[count, 1, 1, 1])
    grid = _affine(draw, "n", channels, new)
    return f"images = Tile(x, times)  grid = {grid}  y = GridSample<{draw.sampling(2)}>(images, grid)"


def gathered_corners(draw: Draw) -> str:
    n, channels, (height, width) = draw.batch(), draw.length(256), draw.fit(*draw.axes("hw"))
    draw.length(1 << 20, "q")
    draw.noise("x", n, height, width, channels)
    draw.fit(n, "q", 4 * max(channels, 4))
    draw.store(zero=0.0, one=1.0, high_u=height - 1.0, high_v=width - 1.0)
    steps = []
    for axis, length in (("u", height), ("v", width)):
        draw.noise(axis, n, "q", 1, reach=length)
        steps.append(f"""low{axis} = Floor({axis})  up{axis} = Add(low{axis}, one)
            share1{axis} = Sub({axis}, low{axis})  share0{axis} = Sub(one, share1{axis})""")
        for side, corner in enumerate(("low", "up")):
            steps.append(f"c{side}{axis} = Clip({corner}{axis}, zero, high_{axis})")
            steps.append(f"i{side}{axis} = Cast<to = 7>(c{side}{axis})")
    for a, b in ("00", "01", "10", "11"):
        steps.append(f"""at{a}{b} = Concat<axis = 2>(i{a}u, i{b}v)  tap{a}{b} = GatherND<batch_dims = 1>(x, at{a}{b})
            w{a}{b} = Mul(share{a}u, share{b}v)  t{a}{b} = Mul(tap{a}{b}, w{a}{b})""")
    return f"{' '.join(steps)}  y = Sum(t00, t01, t10, t11)"


def frame_warp(draw: Draw) -> str:
    n, channels, old, new = draw.batch(), draw.length(4), draw.axes("hw"), draw.axes("ij")
    draw.levels("x", n, *old, channels)
    draw.store(black=0.0, white=255.0)
    return f"""a = Transpose<{_FIRST}>(x)  b = Cast<to = 1>(a)  grid = {_affine(draw, n, channels, new)}
        c = GridSample<{draw.sampling(2)}>(b, grid)  d = Round(c)  e = Clip(d, black, white)  f = Cast<to = 2>(e)
        y = Transpose<{_LAST}>(f)"""


def normalized_sample(draw: Draw) -> str:
    """Only one side is a frame, so the conversions become a pass of their own."""
    n, channels, old, new = draw.batch(), draw.length(4), draw.axes("hw"), draw.axes("ij")
    draw.noise("grid", n, *new, 2)
    draw.fit(n, channels, *new)
    draw.store(black=0.0, white=255.0)
    sampled = f"c = GridSample<{draw.sampling(2)}>(b, grid)"
    if draw.choices.random() < 0.5:
        draw.levels("x", n, *old, channels)
        return f"a = Transpose<{_FIRST}>(x)  f = Cast<to = 1>(a)  b = Div(f, white)  {sampled}  y = Neg(c)"
    draw.noise("b", n, channels, *old)
    return f"{sampled}  d = Mul(c, white)  e = Clip(d, black, white)  f = Cast<to = 2>(e)  y = Transpose<{_LAST}>(f)"


def photo(draw: Draw) -> str:
    n, channels, old, new = draw.batch(), draw.length(4), draw.axes("hw"), draw.axes("ij")
    draw.levels("x", n, *old, channels)
    draw.fit(n, channels, *new)
    draw.store(white=255.0, mean=np.linspace(0.4, 0.5, channels).reshape(-1, 1, 1))
    mode = draw.choices.choice(["nearest", "linear", "linear", "cubic"])
    is_smooth = mode == "cubic" or (mode == "linear" and draw.choices.random() < 0.5)
    resized = draw.resize("x", [1, 2], new, mode).replace(">", f", antialias = {int(is_smooth)}>")
    return f"a = {resized}  b = Transpose<{_FIRST}>(a)  c = Cast<to = 1>(b)  d = Div(c, white)  y = Sub(d, mean)"


def mask(draw: Draw) -> str:
    draw.store(half=0.5)
    return f"a = {_resized(draw, ['linear', 'nearest'], 100)[0]}  b = Sigmoid(a)  y = Greater(b, half)"


def pooled_frame(draw: Draw) -> str:
    n, channels, old, factor = draw.batch(), draw.length(7), draw.axes("hw"), draw.choices.choice([2, 2, 3, 4, 8])
    draw.lengths.update((axis, max(draw.lengths[axis], factor)) for axis in old)
    draw.noise("x", n, channels, *old)
    return f"y = AveragePool<kernel_shape = {[factor] * 2}, strides = {[factor] * 2}>(x)"


def quantized_resize(draw: Draw) -> str:
    n, channels, old, new = draw.batch(), draw.length(1024), draw.axes("hw"), draw.axes("ij")
    draw.levels("x", n, channels, *old)
    draw.fit(n, channels, *new)
    draw.store(scale=0.1, zero=np.uint8(128))
    resized = draw.resize("a", [2, 3], new, draw.choices.choice(["linear", "nearest"]))
    return f"a = DequantizeLinear(x, scale, zero)  b = {resized}  y = QuantizeLinear(b, scale, zero)"


def half_precision(draw: Draw) -> str:
    n, channels, old, new = draw.batch(), draw.length(1024), draw.axes("hw"), draw.axes("ij")
    draw.levels("x", n, channels, *old, dtype=np.float16)
    draw.fit(n, channels, *new)
    if draw.choices.random() < 0.5:
        return f"y = {draw.resize('x', [2, 3], new, draw.choices.choice(['linear', 'nearest', 'cubic']))}"
    draw.noise("points", n, *new, 2)
    return f"grid = Cast<to = 10>(points)  y = GridSample<{draw.sampling(2)}>(x, grid)"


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


def grouped_deform_conv(draw: Draw) -> str:
    """With a mask, a bias and a stride."""
    n, groups, offset_groups, size = draw.batch(), draw.length(32), draw.length(8), draw.axes("ij")
    channels, features, stride = groups * offset_groups * draw.length(8), groups * draw.length(32), draw.length(2)
    draw.lengths.update(h=draw.lengths["i"] * stride, w=draw.lengths["j"] * stride)
    draw.noise("x", n, channels, "h", "w")
    draw.noise("offset", n, 18 * offset_groups, *size, reach=2)
    draw.noise("mask", n, 9 * offset_groups, *size)
    draw.fit(n, max(features, channels * 9), *size)
    draw.fit(n, features, channels // groups, 9, *size, most=_MOST_PRODUCTS)
    draw.store(weights=np.full((features, channels // groups, 3, 3), 0.01), bias=np.ones(features))
    settings = f"pads = [1, 1, 1, 1], strides = {[stride] * 2}, group = {groups}, offset_group = {offset_groups}"
    return f"y = DeformConv<{settings}>(x, weights, offset, bias, mask)"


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
        dynamic_flow_warp,
        perspective_warp,
        windows,
        crops,
        gathered_corners,
        frame_warp,
        normalized_sample,
        photo,
        mask,
        pooled_frame,
        quantized_resize,
        half_precision,
        resize,
        labels,
        expectation,
        roi_align,
        deform_conv,
        grouped_deform_conv,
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
