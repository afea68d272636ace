"""Times the loading of models in `ortops.InferenceSession` and in ONNX Runtime's own session, and measures its memory.

The models are made here, at one size and at ten times the nodes or the weights. `--exports` takes a folder of others,
such as the one that export_models.py writes.
"""

from __future__ import annotations

import gc
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import ortops
from benchmarks.support.processes import in_fresh_process, peak_megabytes
from benchmarks.support.report import Report, Row, describe_machine, make_parser, select

# A factor on stock's time, and milliseconds beyond it.
_BUDGETS = {False: (1.3, 10), True: (2.5, 50)}
_LINEAR = 'Resize<mode = "linear">({}, , half_more)'
_NEAREST = 'Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">({}, , twice)'


def _model(inputs: str, body: str, weights: dict[str, tuple[int, ...]]) -> onnx.ModelProto:
    scales = "float[4] half_more = {1, 1, 1.5, 1.5}, float[4] twice = {1, 1, 2, 2}"
    text = f'<ir_version: 10, opset_import: ["": 20]> g ({inputs}) => (float[?, ?, ?, ?] y) <{scales}> {{ {body} }}'
    model, random = onnx.parser.parse_model(text), np.random.default_rng(0)
    model.graph.initializer.extend(
        numpy_helper.from_array(random.random(shape, np.float32), name) for name, shape in weights.items()
    )
    return model


def _convolutions(layers: int, channels: int, end: str, middle: str = "Relu({})") -> onnx.ModelProto:
    steps = [
        f"c{i} = Conv<pads = [1, 1, 1, 1]>(a{i}, w{i})  r{i} = Relu(c{i})  a{i + 1} = Add(a{i}, r{i})"
        for i in range(layers)
    ]
    i = layers // 2
    steps[i] = f"b = {middle.format(f'a{i}')}  {steps[i].replace(f'(a{i},', '(b,')}"
    body = f"{' '.join(steps)}  y = {end.format(f'a{layers}')}"
    weights: dict[str, tuple[int, ...]] = {f"w{i}": (channels, channels, 3, 3) for i in range(layers)}
    return _model(f"float[n, {channels}, h, w] a0", body, weights)


def _hourglasses(count: int) -> onnx.ModelProto:
    """As in a U-Net, each Resize is joined with an earlier layer."""
    step = """c{i} = Conv<pads = [1, 1, 1, 1]>(a{i}, down{i})  skip{i} = Relu(c{i})
        p{i} = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(skip{i})  low{i} = Conv(p{i}, low_weights{i})
        high{i} = {resize}  both{i} = Concat<axis = 1>(high{i}, skip{i})  a{j} = Conv(both{i}, up{i})"""
    steps = " ".join(step.format(i=i, j=i + 1, resize=_NEAREST.format(f"low{i}")) for i in range(count))
    shapes = {"down": (32, 32, 3, 3), "low_weights": (32, 32, 1, 1), "up": (32, 64, 1, 1)}
    weights: dict[str, tuple[int, ...]] = {f"{name}{i}": x for i in range(count) for name, x in shapes.items()}
    return _model("float[n, 32, h, w] a0", f"{steps}  y = Neg(a{count})", weights)


def _position_table(layers: int) -> onnx.ModelProto:
    step = "n{i} = LayerNormalization(a{i}, g{i})  m{i} = MatMul(n{i}, w{i})  e{i} = Gelu(m{i})  a{j} = Add(a{i}, e{i})"
    steps = " ".join(step.format(i=i, j=i + 1) for i in range(layers))
    body = f"places = {_LINEAR.format('table')}  a0 = Add(x, places)  {steps}  y = Neg(a{layers})"
    weights = {f"{name}{i}": shape for i in range(layers) for name, shape in (("g", (192,)), ("w", (192, 192)))}
    return _model("float[n, 1, 24, 192] x", body, {"table": (1, 1, 16, 128), **weights})


def _embedding(megabytes: int, end: str) -> onnx.ModelProto:
    """Stock does nothing with this weight but read it."""
    body = f"rows = Gather(table, x)  y = {end.format('rows')}"
    return _model("int64[n, 2, h] x", body, {"table": (megabytes * 1000, 250)})


def _in_nodes(model: onnx.ModelProto) -> onnx.ModelProto:
    """As Paddle exports its weights."""
    while model.graph.initializer:
        tensor = model.graph.initializer.pop()
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], [tensor.name], value=tensor))
    return model


def _warps(count: int) -> onnx.ModelProto:
    step = """c{i} = Conv<pads = [1, 1, 1, 1]>(a{i}, w{i})  p{i} = GlobalAveragePool(c{i})  t{i} = Reshape(p{i}, matrix)
        size{i} = Shape(a{i})  grid{i} = AffineGrid(t{i}, size{i})  a{j} = GridSample(a{i}, grid{i})"""
    steps = " ".join(step.format(i=i, j=i + 1) for i in range(count))
    body = f"matrix = Constant<value_ints = [-1, 2, 3]>()  {steps}  y = Neg(a{count})"
    return _model("float[n, 32, h, w] a0", body, {f"w{i}": (6, 32, 3, 3) for i in range(count)})


def _grid_from_layers(layers: int) -> onnx.ModelProto:
    """A narrow residual network, whose sums the analysis could follow."""
    step = "m{i} = MatMul(t{i}, w{i})  t{j} = Add(t{i}, m{i})"
    steps = " ".join(step.format(i=i, j=i + 1) for i in range(layers))
    weights: dict[str, tuple[int, ...]] = {f"w{i}": (48, 48) for i in range(layers)}
    body = f"{steps}  grid = MatMul(t{layers}, head)  y = GridSample(x, grid)"
    return _model("float[n, 3, h, w] x, float[n, p, q, 48] t0", body, {"head": (48, 2), **weights})


def _look_up(layers: int) -> onnx.ModelProto:
    """Its rounded indices resemble those of a sampler."""
    model = _convolutions(layers, 64, "Gather(table, indices)")
    start = _model("", f"rounded = Floor(a{layers})  indices = Cast<to = 7>(rounded)", {"table": (10,)}).graph
    model.graph.node.extend([*start.node, model.graph.node.pop()])
    model.graph.initializer.append(start.initializer[-1])
    return model


# Each takes 1 or 10.
MODELS: dict[str, Callable[[int], onnx.ModelProto]] = {
    "no resampling": lambda size: _convolutions(15 * size, 64, "Sigmoid({})"),
    "no resampling, thin": lambda size: _convolutions(150 * size, 8, "Sigmoid({})"),
    "no resampling, one weight": lambda size: _embedding(20 * size, "Sigmoid({})"),
    "no resampling, a look-up": lambda size: _look_up(15 * size),
    "Resize between convolutions": lambda size: _convolutions(15 * size, 64, "Sigmoid({})", _NEAREST),
    "Resize between convolutions, thin": lambda size: _convolutions(150 * size, 8, "Sigmoid({})", _NEAREST),
    "Resizes of a U-Net": lambda size: _hourglasses(4 * size),
    "Resize of a constant": lambda size: _position_table(20 * size),
    "one Resize": lambda size: _convolutions(15 * size, 64, _LINEAR),
    "one Resize, thin": lambda size: _convolutions(150 * size, 8, _LINEAR),
    "one Resize, one weight": lambda size: _embedding(20 * size, _LINEAR),
    "one Resize, weights in nodes": lambda size: _in_nodes(_convolutions(15 * size, 64, _LINEAR)),
    "grid from a network": lambda size: _grid_from_layers(15 * size),
    "warps": lambda size: _warps(10 * size),
}
_SESSIONS = {"stock": onnxruntime.InferenceSession, "ortops": ortops.InferenceSession}


def _load(kind: str, source: Path | bytes, threads: int) -> tuple[float, Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    gc.collect()
    start = time.process_time()
    session = _SESSIONS[kind](source, options, providers=["CPUExecutionProvider"])
    return (time.process_time() - start) * 1e3, session


def _first_load(kind: str, path: Path, as_bytes: bool, threads: int) -> tuple[float, float | None]:
    return _load(kind, path.read_bytes() if as_bytes else path, threads)[0], peak_megabytes()


def _measure(path: Path, as_bytes: bool, threads: int, seconds: float, has_first: bool) -> Row:
    source, until = path.read_bytes() if as_bytes else path, time.monotonic() + seconds
    times: dict[str, list[float]] = {kind: [] for kind in _SESSIONS}
    while len(times["stock"]) < 3 or time.monotonic() < until:
        for kind, found in times.items():
            milliseconds, session = _load(kind, source, threads)
            found.append(milliseconds)
    stock, ours = map(min, times.values())
    factor, extra = _BUDGETS[session.report.has_changes]
    row = {"rewritten": "yes" if session.report.has_changes else "no", "stock ms": stock, "ortops ms": ours}
    row["of budget"] = ours / (factor * stock + extra)
    if has_first:
        (stock, stock_peak), (ours, peak) = (in_fresh_process(_first_load, x, path, as_bytes, threads) for x in times)
        row |= {"first: stock ms": stock, "ortops ms ": ours, "of budget ": ours / (factor * stock + extra)}
        row |= {"stock MB": stock_peak, "ortops MB": peak}
    return row


def _cases(folder: Path, names: list[str], forms: list[str]) -> Iterator[tuple[str, Path, str]]:
    for name, make in select(MODELS, names).items():
        for form in forms:
            for size in (1, 10):
                (folder / "weights").unlink(missing_ok=True)
                onnx.save(
                    make(size), folder / "model.onnx", save_as_external_data=form == "external", location="weights"
                )
                yield f"{name} ×{size}", folder / "model.onnx", form


def main() -> None:
    parser = make_parser(__doc__, seconds=0.5, peers=False)
    forms = ["path", "bytes", "external"]
    parser.add_argument("--forms", nargs="+", choices=forms, default=forms, help="in which the model is given")
    parser.add_argument("--exports", type=Path, metavar="FOLDER", help="load these models instead")
    parser.add_argument("--later-only", action="store_true", help="skip the first load and the memory")
    arguments = parser.parse_args()
    report = Report(describe_machine(arguments.threads), arguments.json)
    with tempfile.TemporaryDirectory() as folder:
        cases = _cases(Path(folder), arguments.names, arguments.forms)
        if arguments.exports:
            paths = select({path.stem: path for path in sorted(arguments.exports.glob("*.onnx"))}, arguments.names)
            cases = ((name, path, "path") for name, path in paths.items())
        for name, path, form in cases:
            row = _measure(path, form == "bytes", arguments.threads, arguments.seconds, not arguments.later_only)
            report.add_row({"model": name, "form": form, **row})
    report.add_note("The budget is 2.5 times stock's time plus 50 ms, or with nothing rewritten 1.3 times plus 10 ms.")
    report.add_note(
        "Times are the processor's, and the least of several. The first load is a fresh process's only one."
    )
    report.add_note("MB is the peak of that process, which has imported ortops for both kinds of session.")
    report.finish()


if __name__ == "__main__":
    main()
