"""Times DeformConv beside ONNX Runtime's kernel and a sampler with a MatMul, on layers or on seeded shapes."""

from __future__ import annotations

import argparse
import dataclasses
import math

import numpy as np
import onnx
from onnx import helper, numpy_helper

import ortops
from benchmarks.support import harness

_ALLOWED_FACTOR, _ALLOWED_SECONDS = 1.1, 5e-6
_SHOWN = 20
_MOST_TAPS, _MOST_WEIGHTS, _MOST_PRODUCTS = 10_000_000, 20_000_000, 1_000_000_000


@dataclasses.dataclass(frozen=True)
class Layer:
    channels: int
    features: int
    size: tuple[int, int]  # of the output
    kernel: tuple[int, int] = (3, 3)
    offset_groups: int = 1
    groups: int = 1
    batch: int = 1
    stride: int = 1
    dilation: int = 1
    modulated: bool = True
    dynamic: bool = False
    dtype: str = "float32"

    @property
    def weights(self) -> int:
        return self.features * self.channels // self.groups * math.prod(self.kernel)

    @property
    def points(self) -> int:
        return self.batch * math.prod(self.size)

    def build(self) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
        random = np.random.default_rng(0)

        def noise(scale: float, *shape: int) -> np.ndarray:
            return (scale * (2 * random.random(shape, np.float32) - 1)).astype(self.dtype)

        depth, moved = self.channels // self.groups, self.offset_groups * math.prod(self.kernel)
        constants = {"w": noise((self.features / self.weights) ** 0.5, self.features, depth, *self.kernel)}
        feeds = {
            "x": noise(1, self.batch, self.channels, *(length * self.stride for length in self.size)),
            "offset": noise(3, self.batch, 2 * moved, *self.size),
        }
        if self.modulated:
            constants["b"], feeds["mask"] = noise(1, self.features), noise(1, self.batch, moved, *self.size)
        spans = [(taps - 1) * self.dilation for taps in self.kernel]
        node = helper.make_node(
            "DeformConv",
            ["x", "w", "offset", *["b", "mask"] * self.modulated],
            ["y"],
            dilations=[self.dilation] * 2,
            group=self.groups,
            offset_group=self.offset_groups,
            pads=[span // 2 for span in spans] + [span - span // 2 for span in spans],
            strides=[self.stride] * 2,
        )
        elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        inputs = [
            helper.make_tensor_value_info(name, elem_type, [None, x.shape[1], None, None] if self.dynamic else x.shape)
            for name, x in feeds.items()
        ]
        output = helper.make_tensor_value_info("y", elem_type, [None] * 4)
        weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
        graph = helper.make_graph([node], "layer", inputs, [output], weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10), feeds


LAYERS = {
    "vsrpp": Layer(128, 64, (96, 160), offset_groups=16),
    "edvr": Layer(64, 64, (90, 160), offset_groups=8),
    "biref-1x1": Layer(64, 256, (96, 96), (1, 1)),
    "biref-3x3": Layer(64, 256, (96, 96)),
    "biref-7x7": Layer(64, 256, (96, 96), (7, 7)),
    "resnet-stage-3": Layer(128, 128, (100, 152), stride=2),
    "resnet-stage-5": Layer(512, 512, (25, 38)),
    "resnet-7x7": Layer(512, 512, (7, 7)),
    "resnext": Layer(512, 512, (50, 76), groups=32),
    "batch-of-16": Layer(64, 64, (96, 96), batch=16, modulated=False),
    "depthwise": Layer(256, 256, (32, 32), groups=256),
    "tiny": Layer(4, 4, (4, 4), modulated=False, dynamic=True),
}


def draw(seed: int) -> Layer:
    """Every length is log-uniform, from one element up."""
    random = np.random.default_rng(seed)

    def length(most: int) -> int:
        return int((most + 1) ** random.random())

    while True:
        groups = int(random.choice([1, 1, length(2048)]))
        is_depthwise = groups > 1 and random.random() < 0.5
        channels, features = (groups * (1 if is_depthwise else length(4096 // groups)) for _ in range(2))
        divisors = [each for each in range(1, channels + 1) if channels % each == 0]
        layer = Layer(
            channels,
            features,
            (length(12), length(12)) if random.random() < 0.3 else (length(2160), length(3840)),
            ((1, 1), (3, 3), (length(11), length(11)))[random.integers(3)],
            int(random.choice([1, random.choice(divisors)])),
            groups,
            *(int(random.choice([1, 1, length(most)])) for most in (64, 4, 4)),
            *(random.random(2) < 0.5).tolist(),
            str(random.choice(["float32"] * 4 + ["float64", "float16"])),
        )
        elements = layer.points * max(channels * max(math.prod(layer.kernel), layer.stride**2), features)
        if elements <= _MOST_TAPS and layer.weights <= min(_MOST_WEIGHTS, _MOST_PRODUCTS / layer.points):
            return layer


def race(layer: Layer, threads: int, seconds: float, *, with_matmul: bool = False) -> dict[str, float]:
    model, feeds = layer.build()
    models = {"stock": model, "ortops": harness.optimize(model)}
    if with_matmul:
        models["matmul"] = ortops.optimize(ortops.restore(models["ortops"]))
    sessions = {who: harness.make_session(each, threads) for who, each in models.items()}
    actual, expected = (sessions[who].run(None, feeds)[0] for who in ("ortops", "stock"))
    harness.require_agreement(str(layer), harness.disagreement(actual, expected, 32 * np.finfo(layer.dtype).eps))
    return harness.race({who: harness.timer(each.run, None, feeds) for who, each in sessions.items()}, seconds)


def time_layers(threads: int, seconds: float) -> None:
    print("| layer | stock, ms | sampler and MatMul | ortops | GFLOP/s |\n|---|--:|--:|--:|--:|")
    for name, layer in LAYERS.items():
        times = race(layer, threads, seconds, with_matmul=True)
        cells = " | ".join(f"{times[who] * 1e3:.3f}" for who in ("stock", "matmul", "ortops"))
        print(f"| {name} | {cells} | {2e-9 * layer.weights * layer.points / times['ortops']:.0f} |", flush=True)


def sweep(seeds: range, threads: int, seconds: float) -> None:
    def is_slower(times: dict[str, float]) -> bool:
        return times["ortops"] > _ALLOWED_FACTOR * times["stock"] + _ALLOWED_SECONDS

    results = {}
    for seed in seeds:
        results[seed] = race(draw(seed), threads, 0)
        if results[seed]["ortops"] > results[seed]["stock"]:  # a longer race tells noise from a loss
            results[seed] = race(draw(seed), threads, seconds)
    speedups = {seed: times["stock"] / times["ortops"] for seed, times in results.items()}
    for seed in sorted(seeds, key=lambda seed: (not is_slower(results[seed]), speedups[seed]))[:_SHOWN]:
        print(f"{speedups[seed]:.2f}× of stock's {results[seed]['stock'] * 1e6:.0f} µs: seed {seed}, {draw(seed)}")
    mean, slower = np.exp(np.log([*speedups.values()]).mean()), sum(map(is_slower, results.values()))
    print(f"{len(seeds)} shapes, {mean:.1f}× as fast in the geometric mean, {slower} slower by over 10% and 5 µs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1, help="for each race")
    parser.add_argument("--draws", type=int, help="time so many seeded shapes, and print the worst")
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.draws:
        sweep(range(arguments.first_seed, arguments.first_seed + arguments.draws), arguments.threads, arguments.seconds)
    else:
        time_layers(arguments.threads, arguments.seconds)
