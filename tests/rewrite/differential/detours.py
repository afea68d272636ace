"""Rearrangements and arithmetic that make a new grid of the same shape."""

import numpy as np

from differential.writer import I64


def _axis(w, x):
    return w.choices.randrange(len(x.shape))


def scale(w, x):
    factor = w.given(1 + w.noise(w.pick((), x.shape[-1:], (x.shape[-2], 1)), 0.4), x.dtype)
    return w.arithmetic(w.pick("Mul", "Mul", "Div", "Sub"), x, factor)


def combine(w, x):
    other = w.pick(x, x, None) or w.given(w.noise(x.shape), x.dtype)
    return w.arithmetic("Div", w.arithmetic(w.pick("Add", "Sub", "Mul"), x, other), 2)


def bend(w, x):
    return w.op(w.pick("Neg", "Abs", "Tanh", "Identity"), x)


def flip(w, x):
    return w.op("Slice", x, [-1], [w.pick(-99, -(2**63), 2**63 - 1)], [_axis(w, x)], [-1])


def shuffle(w, x):
    axis = _axis(w, x)
    return w.op("Gather", x, w.numbers.permutation(x.shape[axis]) - w.pick(0, x.shape[axis]), axis=axis)


def transpose(w, x):
    order = w.numbers.permutation(len(x.shape))
    moved = w.transpose(x, order)
    return w.transpose(moved, np.argsort(order)) if w.chance(0.7) else w.reshape(moved, x.shape)


def flatten(w, x):
    flat = w.op("Flatten", x, shape=(), axis=_axis(w, x)) if w.chance(0.5) else w.reshape(x, (), [0, -1, x.shape[-1]])
    return w.reshape(w.op("Neg", flat), x.shape, w.op("Shape", x, shape=[len(x.shape)], dtype=I64))


def roll(w, x):
    axis, cut = _axis(w, x), w.pick(1, -1, 2)
    return w.concat([w.part(x, axis, 0, cut), w.part(x, axis, cut, 2**63 - 1)][:: w.pick(1, -1)], axis)


def repeat(w, x):
    axis = _axis(w, x)
    length, times = x.shape[axis], [1 + (each == axis) for each in range(len(x.shape))]
    doubled = w.op("Tile", x, times, shape=np.multiply(x.shape, times))
    return w.part(doubled, axis, *w.pick((0, length), (length, 99), (1, length + 1), (0, 99, 2)))


def pad(w, x):
    axis, start = _axis(w, x), w.pick(0, 1, 1, 2)
    amounts = np.array([int(each == axis) for each in range(len(x.shape))])
    padded = w.op("Pad", x, [*amounts, *amounts], shape=x.shape + 2 * amounts, mode=w.pick("constant", "edge"))
    return w.part(padded, axis, start, start + x.shape[axis])


def scatter(w, x):
    axis = w.pick(-1, -1, _axis(w, x))
    index = w.choices.randrange(x.shape[axis])
    update = w.op("Neg", w.part(x, axis, index, index + 1))
    if w.chance(0.5):
        return w.op("ScatterElements", x, np.full(update.shape, index - w.pick(0, x.shape[axis])), update, axis=axis)
    places = np.stack(np.indices(update.shape), axis=-1)
    places[..., axis] = index
    return w.op("ScatterND", x, places, update)


DETOURS = (scale, scale, combine, bend, flip, shuffle, transpose, flatten, roll, repeat, pad, scatter)
