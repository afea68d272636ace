"""Times `ortops.optimize` on models of 20, 200 and 2,000 samplers, chained in the ways that are hardest for it."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable

import onnx

from benchmarks.support.processes import in_fresh_process, peak_megabytes
from benchmarks.support.report import Report, Row, describe_machine, select
from ortops.rewrite import optimize_with_report

_IMAGE = "float[n, 2, h, w] x0"
_SIZE_STEPS = "size{i} = Shape(x{i})  grid{i} = AffineGrid(theta, size{i})"


def _chain(count: int, inputs: str, step: str, start: str = "", end: str = "y = Identity(x{i})") -> str:
    """`step` makes x{j} from x{i}."""
    steps = " ".join(step.format(i=i, j=i + 1) for i in range(count))
    constants = "float k = {0.9999999}, float[1, 2, 2, 2] base = {-1, -1, 1, -1, -1, 1, 1, 1}, int64[1] last = {-1}"
    return f"g ({inputs}) => (float[] y) <{constants}> {{ {start} {steps} {end.format(i=count)} }}"


def warps(count: int) -> str:
    """Each warps the result of the one before, whose shape it reads."""
    return _chain(count, f"{_IMAGE}, float[n, 2, 3] theta", _SIZE_STEPS + "  x{j} = GridSample(x{i}, grid{i})")


def integration(count: int) -> str:
    """A field is composed with itself, so each grid depends on every sampler before it."""
    step = """f{i} = Transpose<perm = [0, 2, 3, 1]>(x{i})  grid{i} = Add(base, f{i})
        s{i} = GridSample(x{i}, grid{i})  x{j} = Add(x{i}, s{i})"""
    return _chain(count, "float[n, 2, 2, 2] x0", step)


def drifting_grid(count: int) -> str:
    """Each grid is the one before, scaled, so its exact coefficient grows without end."""
    step = "p{j} = Mul(p{i}, k)  grid{i} = Neg(p{j})  x{j} = GridSample(x{i}, grid{i})"
    return _chain(count, f"{_IMAGE}, float[n, h, w, 2] p0", step)


def squared_constants(count: int) -> str:
    """Each scale is the square of the one before."""
    step = "k{j} = Mul(k{i}, k{i})  grid{i} = Mul(field, k{j})  x{j} = GridSample(x{i}, grid{i})"
    return _chain(count, f"{_IMAGE}, float[n, h, w, 2] field", step, start="k0 = Identity(k)")


def weighted_sum(count: int) -> str:
    """All samples of one shared grid go into one chain of Adds."""
    inputs = "float[2, 3, 8, 8] image, float[2, 5, 4, 2] grid, float[2, 1, 5, 4] weights"
    step = "s{i} = GridSample(image, grid)  t{i} = Mul(s{i}, weights)  x{j} = Add(x{i}, t{i})"
    start = "s = GridSample(image, grid)  x0 = Mul(s, weights)"
    return _chain(count - 1, inputs, step, start, end="y = ReduceSum<keepdims = 0>(x{i}, last)")


def own_inputs(count: int) -> str:
    """Each sampler has an input of its own, whose axes share their names with all the others."""
    inputs = ", ".join([_IMAGE, "float[n, 2, 3] theta", *(f"float[n, h, w, 2] f{i}" for i in range(count))])
    return _chain(
        count,
        inputs,
        "grid{i} = Add(plain, f{i})  x{j} = GridSample(x{i}, grid{i})",
        start=(
            "size = Shape(x0)  identity = Constant<value = float[1, 2, 3] {1, 0, 0, 0, 1, 0}>()"
            "  plain = AffineGrid(identity, size)"
        ),
    )


def strided(count: int) -> str:
    """Pooling between the samplers makes each length a longer formula than the one before."""
    step = (
        _SIZE_STEPS
        + """  s{i} = GridSample(x{i}, grid{i})
        x{j} = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(s{i})"""
    )
    return _chain(count, f"{_IMAGE}, float[n, 2, 3] theta", step)


def crops(count: int) -> str:
    """All samplers read one repeated frame, each with a flattened grid."""
    start = """times = Constant<value_ints = [4, 1, 1, 1]>()  frames = Tile(frame, times)
        size = Constant<value_ints = [4, 2, 3, 5]>()  row = Constant<value_ints = [4, 1, 15, 2]>()  t0 = Neg(theta)"""
    step = """t{j} = Tanh(t{i})  grid{i} = AffineGrid(t{i}, size)  flat{i} = Reshape(grid{i}, row)
        s{i} = GridSample(frames, flat{i})  x{j} = Add(x{i}, s{i})"""
    return _chain(count, "float[1, 2, h, w] frame, float[4, 2, 3] theta, float[4, 2, 1, 15] x0", step, start)


def correlations(count: int) -> str:
    """Each correlation moves the centres of the next one's windows."""
    inputs = "float[n, 8, 4, 4] image, float[n, 8, 16, 1] features, float[n, 16, 1, 2] x0"
    start = "second = Constant<value_ints = [1]>()  window = Constant<value = float[2, 2] {0, 0, 0.5, 0}>()"
    step = """grid{i} = Add(x{i}, window)  s{i} = GridSample(image, grid{i})  t{i} = Mul(s{i}, features)
        c{i} = ReduceSum(t{i}, second)  x{j} = Transpose<perm = [0, 2, 1, 3]>(c{i})"""
    return _chain(count, inputs, step, start)


MODELS: dict[str, Callable[[int], str]] = {
    each.__name__: each
    for each in (
        warps,
        integration,
        drifting_grid,
        squared_constants,
        weighted_sum,
        own_inputs,
        strided,
        crops,
        correlations,
    )
}


def _measure(name: str, count: int) -> Row:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> {MODELS[name](count)}')
    start = time.process_time()
    _, report = optimize_with_report(model)
    seconds = time.process_time() - start
    return {
        "model": name,
        "samplers": count,
        "fused": len(report.having("fused")),
        "CPU s": seconds,
        "MB": peak_megabytes(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the models whose name contains one of these")
    parser.add_argument("--samplers", type=int, nargs="+", default=[20, 200, 2000])
    arguments = parser.parse_args()
    report = Report(describe_machine(threads=1), None)
    for name in select(MODELS, arguments.names):
        for count in arguments.samplers:
            report.add_row(in_fresh_process(_measure, name, count))
    report.add_note("MB is the peak of a fresh process.")
    report.finish()


if __name__ == "__main__":
    main()
