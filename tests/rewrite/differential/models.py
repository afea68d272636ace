"""Whole models: chains of layers, samplers, attention and control flow. Each step makes an image from an image."""

import math

import numpy as np
from onnx import helper

from differential import grids
from differential.detours import DETOURS
from differential.writer import F16, F32, F64, I64, Writer

BOOL = np.dtype(bool)


def resize(w, x):
    r, mode = len(x.shape) - 2, w.pick("linear", "linear", "nearest")
    settings = {"mode": mode, "coordinate_transformation_mode": w.pick("half_pixel", "align_corners", "asymmetric")}
    if w.chance(0.6):
        # With 0.7 and 1.4, ONNX's inference and ONNX Runtime disagree on some lengths.
        scales = np.float32([1, 1, *(w.pick(0.7, 0.7, 1, 1.4, 1.3) if n > 2 else 2 for n in x.shape[2:])])
        shape = (np.float32(x.shape) * scales).astype(int)
        return w.op("Resize", x, None, w.constant(scales, F32), shape=shape, **settings)
    size = [w.pick(2, 3, 5, 6) for _ in range(r)]
    sizes = w.concat([w.lengths(x, 0, 2), w.given(size, I64, as_input=0.2)], 0)
    return w.op("Resize", x, None, None, sizes, shape=(*x.shape[:2], *size), **settings)


def pool(w, x):
    r, (kernel, padding), ceil = len(x.shape) - 2, w.pick((2, 1), (2, 1), (3, 1), (2, 0)), w.pick(0, 1, 1)
    if min(x.shape[2:]) < 2:
        return x
    counts = [(n + 2 * padding - kernel + ceil) // 2 + 1 for n in x.shape[2:]]
    counts = [count - (2 * (count - 1) >= n + padding) for count, n in zip(counts, x.shape[2:], strict=True)]
    settings = {"kernel_shape": [kernel] * r, "strides": [2] * r, "pads": [padding] * 2 * r, "ceil_mode": ceil}
    return w.op(w.pick("MaxPool", "AveragePool"), x, shape=(*x.shape[:2], *counts), **settings)


def convolve(w, x):
    r, stride = len(x.shape) - 2, w.pick(1, 1, 2)
    weights = w.constant(w.noise((2, x.shape[1], *[3] * r), 0.2), F32)
    shape = (x.shape[0], 2, *(math.ceil(n / stride) for n in x.shape[2:]))
    padding = w.pick({"pads": [1] * 2 * r}, {"auto_pad": "SAME_UPPER"})
    return w.op("Conv", x, weights, shape=shape, strides=[stride] * r, **padding)


def activate(w, x):
    return w.op(w.pick("Elu", "Neg", "Softsign", "Identity"), x)


def _settings(w, r, modes=("linear", "linear", "cubic")):
    mode = w.pick(*modes) if r == 2 else modes[0]
    mode = mode if w.opset >= 20 or mode == "nearest" else f"bi{mode}"
    return {"mode": mode, "padding_mode": w.pick("zeros", "border", "reflection"), "align_corners": w.pick(0, 1)}


def _sample(w, x, grid, **settings):
    return w.op("GridSample", x, grid, shape=(*x.shape[:2], *grid.shape[1:-1]), **settings)


def warp(w, x, outputs=None):
    """With `outputs`, it may add to them."""
    r, dtype = len(x.shape) - 2, F64 if w.opset >= 20 and w.chance(0.12) else F32
    grid = w.pick(*grids.SOURCES)(w, x, dtype)
    for _ in range(w.pick(0, 0, 0, 1, 1, 3)):
        grid = w.pick(*DETOURS)(w, grid)
    x, is_last = w.cast(x, dtype), w.chance(0.1)
    if is_last:
        x = w.transpose(w.op("Neg", w.transpose(x, [0, *range(2, r + 2), 1])), [0, r + 1, *range(1, r + 1)])
    result = _sample(w, x, grid, **_settings(w, r))
    if is_last:
        result = w.transpose(w.op("Neg", w.transpose(result, [0, *range(2, r + 2), 1])), [0, r + 1, *range(1, r + 1)])
    if w.chance(0.1):
        result = w.arithmetic("Sub", result, _sample(w, w.op("Abs", x), grid, **_settings(w, r)))
    if outputs is not None and w.chance(0.1):
        outputs.append(w.pick(grid, w.op("Shape", grid, shape=[r + 2], dtype=I64)))
    return w.cast(result, F32)


def attend(w, x):
    """Deformable attention over the image and a pooled copy, or over levels that lie in one sequence."""
    if len(x.shape) != 4:
        return warp(w, x)
    n, queries, points, heads = x.shape[0], w.pick(3, 9), w.pick(1, 2, 3), w.pick(1, 2)
    if w.chance(0.5):
        heads, images = 1, [x, pool(w, x)][: w.pick(1, 2, 2)]
    else:
        value, images = w.input(w.noise((n, 16, heads, 2)), F32, "n"), []
        for start, size in ((0, (3, 4)), (12, (2, 2))):
            level = w.transpose(w.part(value, 1, start, start + math.prod(size)), [0, 2, 3, 1])
            target = w.concat([w.arithmetic("Mul", w.lengths(value, 0, 1), heads), w.constant([2, *size])], 0)
            images.append(w.reshape(level, (n * heads, 2, *size), target))
    shape, origin = (n, queries, heads, len(images), points), w.pick(0, 0, 0, 1e5)
    located = w.input(origin + 0.5 + w.noise((*shape, 2), 0.6), F32, "nq")
    located = w.arithmetic("Sub", located, w.given(origin, F32)) if origin else located
    located = w.arithmetic("Sub", w.arithmetic("Mul", located, w.pick(2, 2, 1.9)), 1)
    weights = w.input(w.noise(shape, 0.5), F32, "nq")
    settings, samples = _settings(w, 2), []
    for level, image in enumerate(images):
        grid = w.transpose(
            w.op("Gather", located, level, shape=(n, queries, heads, points, 2), axis=3), [0, 2, 1, 3, 4]
        )
        target = w.concat([w.constant([-1]), w.lengths(grid, 2, 5)], 0)
        samples.append(_sample(w, image, w.reshape(grid, (n * heads, queries, points, 2), target), **settings))
    target = w.concat([w.lengths(images[0], 0, 1), w.constant([1]), w.lengths(weights, 1, 2), w.constant([-1])], 0)
    weights = w.reshape(w.transpose(weights, [0, 2, 1, 3, 4]), (n * heads, 1, queries, len(images) * points), target)
    products = w.arithmetic("Mul", w.concat(samples, -1), weights)
    return w.op("ReduceSum", products, [-1], shape=(*products.shape[:3], 1))


def add_constant(w, x):
    """A resampled constant, which ONNX Runtime computes when it loads the model."""
    table = w.constant(w.noise((1, 1, *[3] * (len(x.shape) - 2))), F32)
    if w.chance(0.5):
        table = resize(w, table)
    else:
        grid = w.constant(w.noise((1, *table.shape[2:], len(x.shape) - 2)), F32)
        table = _sample(w, table, grid, **_settings(w, len(x.shape) - 2))
    return w.arithmetic("Add", x, w.op("ReduceMean", table, shape=(), keepdims=0))


def _steps(w, x):
    for _ in range(w.pick(1, 1, 2)):
        x = w.pick(warp, warp, warp, resize, pool)(w, x)
    return w.op("Identity", x)


def branch(w, x):
    taken, results, bodies = w.chance(0.5), {}, {}
    for name, condition in (("then_branch", True), ("else_branch", False)):
        with w.body(name) as bodies[name]:
            results[condition] = _steps(w, x) if condition == taken else w.pick(pool, activate)(w, activate(w, x))
            bodies[name].output.append(w.declaration(results[condition]))
    return w.op("If", w.given(taken, BOOL, as_input=0.9), shape=results[taken].shape, dtype=F32, **bodies)


def loop(w, x):
    """Takes two turns if the image keeps its shape, since the body is written for one."""
    carried, going_on = w.fresh(x.shape, F32), w.fresh((), BOOL)
    with w.body("turn", [w.fresh((), I64), going_on, carried]) as body:
        result = _steps(w, carried)
        body.output.extend(map(w.declaration, [w.op("Identity", going_on), result]))
    turns = 2 if result.shape == x.shape else 1
    return w.op("Loop", turns, w.constant(True, BOOL), x, shape=result.shape, dtype=F32, body=body)


def map_over(w, x):
    if w.opset < 17:
        return loop(w, x)
    each = w.fresh(x.shape, F32)
    with w.body("each", [each]) as body:
        result = _steps(w, each)
        body.output.append(w.declaration(result))
    mapped = w.op("SequenceMap", w.op("SequenceConstruct", x, shape=()), body=body)
    return w.op("SequenceAt", mapped, 0, shape=result.shape)


def call(w, x):
    parameter, known, w.in_function = w.fresh(x.shape, F32), len(w.inputs), True
    with w.body("function") as body:
        result = _steps(w, parameter)
    w.in_function, name, more = False, f"Function{len(w.functions)}", [each.name for each in w.inputs[known:]]
    w.functions.append(
        helper.make_function("local", name, [parameter.name, *more], [result.name], body.node, w.imports())
    )
    output = w.op(name, x, shape=result.shape, domain="local")
    w.nodes[-1].input.extend(more)
    return output


def finish(w, x):
    """Samplers whose results must not be sampled again: nearest ones, and those that round to float16."""
    r = len(x.shape) - 2
    if w.chance(0.5):
        return _sample(w, x, grids.matrix(w, x, F32), **{**_settings(w, r, ["nearest"]), "padding_mode": "border"})
    return _sample(w, w.cast(x, F16), w.pick(*grids.SOURCES)(w, x, F32), **_settings(w, r))


def draw(seed):
    """Returns a model, and the writer that has its inputs."""
    w = Writer(seed)
    r = w.pick(2, 2, 3) if w.opset >= 20 else 2
    shape = (w.pick(1, 1, 2), w.pick(1, 2), *(w.pick(2, 4, 5, 5, 7, 10) for _ in range(r)))
    x, outputs = w.input(w.noise(shape), F32, "n." + "dhw"[-r:]), []
    for _ in range(w.pick(0, 1, 1, 2)):
        x = w.pick(resize, resize, pool, pool, convolve, activate, add_constant)(w, x)
        outputs += [x] * w.chance(0.15)
    for _ in range(w.pick(1, 1, 1, 1, 2)):
        step = w.pick(*[warp] * 12, attend, attend, branch, loop, call, map_over, finish)
        x = warp(w, x, outputs) if step is warp else step(w, x)
        if step is finish:
            break
    outputs = list(dict.fromkeys([x, *outputs]))
    return w.model(outputs), w
