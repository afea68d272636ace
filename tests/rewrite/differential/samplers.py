"""Samplers with repeated batches, reshaped grids and sums after them, and graphs that only look so."""

import itertools
import math

import numpy as np

from differential import grids
from differential.detours import DETOURS
from differential.models import _sample, _settings, activate
from differential.writer import F32, I64, Writer


def _image(w, batch, channels, r):
    return w.input(w.noise((batch, channels, *(w.pick(2, 3, 4, 6) for _ in range(r)))), F32, "n." + "dhw"[-r:])


def _reshaped(w, x, shape):
    """Any one length may be left open, and the batch may be read from the tensor."""
    target = list(shape)
    if w.chance(0.6):
        target[w.choices.randrange(len(shape))] = -1
    if shape[0] == x.shape[0] == target[0] and w.chance(0.7):
        return w.reshape(x, shape, w.concat([w.lengths(x, 0, 1), w.constant(target[1:])], 0))
    return w.reshape(x, shape, target)


def _joined(w, x, start, end):
    """Makes one axis of several, whatever their lengths."""
    length = w.lengths(x, start, start + 1)
    for axis in range(start + 1, end):
        length = w.arithmetic("Mul", length, w.lengths(x, axis, axis + 1))
    sides = [[w.lengths(x, a, b)] if a < b else [] for a, b in ((0, start), (end, len(x.shape)))]
    shape = (*x.shape[:start], math.prod(x.shape[start:end]), *x.shape[end:])
    return w.reshape(x, shape, w.concat([*sides[0], length, *sides[1]], 0))


def _repeated(w, x, times):
    """Only a batch of 1 is the same however it is repeated."""
    shape, ones = (x.shape[0] * times, *x.shape[1:]), [1] * (len(x.shape) - 1)
    count = w.given([times], I64, as_input=0.3)
    style = w.pick("tile", "interleave", "stack", "gather", *["expand"] * 4 * (x.shape[0] == 1))
    if style in ("tile", "expand"):
        return w.op(style.title(), x, w.concat([count, w.constant(ones)], 0), shape=shape)
    if style == "interleave":
        target = w.concat([w.constant([1]), count, w.constant(ones)], 0)
        return _joined(w, w.op("Expand", w.unsqueeze(x, 1), target, shape=(x.shape[0], times, *x.shape[1:])), 0, 2)
    if style == "stack":
        return w.concat([x] * (times - 1) + [w.pick(x, x, None) or w.op("Neg", x)], 0)
    return w.op("Gather", x, w.given(w.numbers.integers(-1, x.shape[0], shape[0]), I64), shape=shape)


def _prepared(w, x):
    if w.chance(0.5):
        shape = w.pick((), (x.shape[0], *[1] * (len(x.shape) - 1)), (1, *x.shape[1:]), x.shape[-1:])
        return w.arithmetic(w.pick("Mul", "Sub", "Div"), x, w.given(1 + w.noise(shape, 0.3), F32))
    amounts, axis = np.zeros((2, len(x.shape)), int), w.choices.randrange(len(x.shape))
    amounts[:, axis] = w.pick((0, 0), (0, 0), (1, -1), (-1, 1)) if x.shape[axis] > 1 else 0
    return w.op("Pad", x, w.given(amounts.ravel(), I64, as_input=0.15), mode=w.pick("constant", "edge"))


def _spread(w, x, times):
    x = _repeated(w, w.pick(_prepared, activate)(w, x) if w.chance(0.3) else x, times)
    for _ in range(w.pick(0, 0, 1, 2)):
        x = _prepared(w, x)
    return x


def share(w, r):
    x, times, source = _image(w, w.pick(1, 1, 1, 2), w.pick(1, 2), r), w.pick(1, 2, 3, 3), w.pick(*grids.SOURCES)
    side = w.pick("image", "image", "grid", "both")
    images = w.input(w.noise((x.shape[0] * times, *x.shape[1:])), F32, "n") if side == "grid" else _spread(w, x, times)
    grid = source(w, images, F32) if side == "image" else _spread(w, source(w, x, F32), times)
    return _sample(w, images, grid, **_settings(w, r))


def _factors(w, number, count):
    if count == 1:
        return [number]
    first = w.pick(*(each for each in range(1, number + 1) if number % each == 0))
    return [first, *_factors(w, number // first, count - 1)]


def reshape_grid(w, r):
    x = _image(w, w.pick(1, 2, 3), w.pick(1, 2, 5), r)
    grid, style = w.pick(*grids.SOURCES)(w, x, F32), w.pick("flat", "any", "any", "stacked", "other batch")
    n, count = x.shape[0], math.prod(grid.shape[1:-1])
    if style == "flat":
        grid = w.unsqueeze(_joined(w, grid, 1, r + 1), *w.pick(range(1, r), range(2, r + 1)))
    elif style == "stacked":
        x, grid = w.part(x, 0, 0, 1), w.unsqueeze(_joined(w, grid, 0, 2), 0)
    else:
        shape = [n, *_factors(w, count, r)] if style == "any" else _factors(w, n * count, r + 1)
        x, grid = x if style == "any" else _image(w, shape[0], 2, r), _reshaped(w, grid, (*shape, r))
    for _ in range(w.pick(0, 0, 1, 2)):
        grid = w.arithmetic("Mul", grid, 0.75) if w.chance(0.6) else w.pick(*DETOURS)(w, grid)
    result = _sample(w, x, grid, **_settings(w, r))
    if style == "stacked" and w.chance(0.7):
        crops = _reshaped(w, result, (x.shape[1], n, result.shape[2] // n, *result.shape[3:]))
        return w.transpose(crops, [1, 0, *range(2, r + 2)]) if w.chance(0.8) else crops
    return result


def _windows(w, x):
    """`[N, P, K, r]`: a window around each of the image's pixels, or around as many other points."""
    r = len(x.shape) - 2
    centres = grids._pixel_grid(w, x, F32)
    flow = w.input(w.noise((x.shape[0], *x.shape[2:], r), 1.5), F32, f"n{'dhw'[-r:]}.")
    offsets = np.stack(np.indices([w.pick(1, 2, 3, 3) for _ in range(r)])[::-1], -1).reshape(-1, r) - 1.0
    offsets = w.given(offsets * w.pick(1, 1, 2) + w.noise(offsets.shape, w.pick(0, 0, 0.3)), F32, as_input=0.15)
    style = w.pick("flow first", "flow first", "flow last", "positions", "fixed")
    if style in ("flow first", "positions"):
        centres = w.arithmetic("Add", centres if style == "flow first" else 1.5, flow)
    points = w.arithmetic("Add", w.unsqueeze(_joined(w, centres, 1, r + 1), 2), offsets)
    if style == "flow last":
        points = w.arithmetic("Add", points, w.unsqueeze(_joined(w, flow, 1, r + 1), 2))
    points = grids._normalized(w, points, x)
    return points if points.shape[0] == x.shape[0] else _repeated(w, points, x.shape[0])


def correlate(w, r):
    x, times = _image(w, w.pick(1, 1, 2), w.pick(2, 6, 7, 12, 12), r), w.pick(1, 1, 1, 2)
    x = _repeated(w, x, times) if times > 1 else x
    grid = _windows(w, x)
    grid = w.pick(*DETOURS)(w, grid) if w.chance(0.2) else grid
    samples = _sample(w, x, w.unsqueeze(grid, 1) if r == 3 else grid, **_settings(w, r))
    samples = _joined(w, samples, 2, 4) if r == 3 else samples
    n, c, p, k = samples.shape
    if w.chance(0.25):
        samples = activate(w, samples) if w.chance(0.3) else _prepared(w, samples)
    features = _joined(w, w.input(w.noise((w.pick(n, n, 1), *x.shape[1:])), F32, f"n.{'dhw'[-r:]}"), 2, r + 2)
    style = w.pick("matmul", "matmul", "einsum", "sum", "sum", "groups")
    if style == "matmul":
        rows = w.unsqueeze(w.transpose(features, [0, 2, 1]), 2)
        return w.op("MatMul", rows, w.transpose(samples, [0, 2, 1, 3]), shape=(n, p, 1, k))
    if style == "einsum":
        kept = w.pick("npk", "npk", "nkp", "kpn", "nck", "ncp")
        shape = [samples.shape["ncpk".index(letter)] for letter in kept]
        return w.op("Einsum", samples, features, shape=shape, equation=f"ncpk,ncp->{kept}")
    products = w.arithmetic(w.pick(*["Mul"] * 6, "Sub"), samples, w.unsqueeze(features, 3))
    if style == "groups":
        products = _reshaped(w, products, (n, *w.pick(_factors(w, c, 2), (2, 6) if c == 12 else (1, c)), p, k))
    axis = w.pick(1, 2, -3, -3, -3)
    shape = [1 if each == axis % len(products.shape) else length for each, length in enumerate(products.shape)]
    if w.opset >= 18 and w.chance(0.4):
        return w.op("ReduceMean", products, [axis], shape=shape)
    return w.op("ReduceSum", products, [axis], shape=shape)


def attend_unequally(w, r):
    sizes = [(2, 2, 3)[-r:], (1, 3, 2)[-r:], (2, 1, 2)[-r:]][: w.pick(2, 3)]
    counts, (n, queries, heads) = [w.pick(1, 2, 4) for _ in sizes], (w.pick(1, 2, 3), w.pick(3, 9), w.pick(1, 2))
    batches = [w.pick(n, n, n, 1), w.pick(n, n, n, 1)]
    value = w.input(w.noise((batches[0], sum(map(math.prod, sizes)), heads, 2)), F32, "n")
    located = w.input(0.5 + w.noise((batches[1], queries, heads, sum(counts), r), 0.6), F32, "nq")
    value, located = (x if x.shape[0] == n else _repeated(w, x, n) for x in (value, located))
    value = _joined(w, w.transpose(value, [0, 2, 3, 1]), 0, 2)
    located = w.arithmetic("Sub", w.arithmetic("Mul", located, 2), 1)
    located = _joined(w, w.transpose(located, [0, 2, 1, 3, 4]), 0, 2)
    weights = w.input(w.noise((w.pick(n, n, 1) if heads == 1 else n, queries, heads, sum(counts)), 0.5), F32, "nq")
    weights = w.unsqueeze(_joined(w, w.transpose(weights, [0, 2, 1, 3]), 0, 2), 1)
    pixels, points = ([0, *itertools.accumulate(each)] for each in (map(math.prod, sizes), counts))
    settings, samples = _settings(w, r), []
    for level, size in enumerate(sizes):
        image = _reshaped(w, w.part(value, 2, *pixels[level : level + 2]), (n * heads, 2, *size))
        grid = w.part(located, 2, *points[level : level + 2])
        own = _settings(w, r) if w.chance(0.05) else settings
        found = _sample(w, image, w.unsqueeze(grid, 1) if r == 3 else grid, **own)
        samples.append(_joined(w, found, 2, 4) if r == 3 else found)
    products = w.arithmetic("Mul", w.concat(samples[:: w.pick(1, 1, -1)], -1), weights)
    return w.op("ReduceSum", products, [-1], shape=(*products.shape[:3], 1))


def draw(seed):
    """Returns a model, and the writer that has its inputs."""
    w = Writer(seed)
    result = (share, reshape_grid, correlate, attend_unequally)[seed % 4](w, w.pick(2, 2, 3) if w.opset >= 20 else 2)
    return w.model([result]), w
