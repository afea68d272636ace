"""Samplers, resizes and colour tables between the casts, scalings, roundings and Transposes of uint8 frames."""

import dataclasses

import numpy as np

from differential import grids, models
from differential.models import _sample, _settings
from differential.writer import F32, I32, Writer

U8 = np.dtype("u1")
UNROUNDED = "unrounded"  # the value that becomes the output frame
# The steps into the model's own range, and those back.
SCALINGS = (
    ((), ()),
    ((("Div", 255),), (("Mul", 255),)),
    ((("Div", 255),), (("Mul", 255),)),
    ((("Mul", 1 / 255),), (("Div", 1 / 255),)),
    ((("Div", 127.5), ("Sub", 1)), (("Add", 1), ("Mul", 127.5))),
    ((("Sub", 128),), (("Add", 128),)),
    ((("Div", 256),), (("Mul", 255),)),
    ((("Div", 255),), (("Mul", 255), ("Add", 0.3))),
    ((("Div", 255),), (("Mul", 300),)),
    ((("Div", -255),), (("Mul", -255),)),
)


def _shuffled(w, x, steps, order):
    """Applies the steps, with a Transpose anywhere among them."""
    steps = list(steps)
    if order:
        steps.insert(w.choices.randint(0, len(steps)), lambda x: w.transpose(x, order))
    for step in steps:
        x = step(x)
    return x


def _scalings(w, steps):
    return [lambda x, step=step: w.arithmetic(step[0], x, w.given(step[1], F32, as_input=0.03)) for step in steps]


def _from_frame(w, size, channels, steps):
    r, n, is_last = len(size), w.pick(1, 1, 2), w.chance(0.7)
    pixels = w.numbers.integers(-20, 276, (n, *size, channels) if is_last else (n, channels, *size)).clip(0, 255)
    frame = w.input(pixels, U8, f"n{'dhw'[-r:]}." if is_last else f"n.{'dhw'[-r:]}")
    steps = [lambda x: w.cast(x, F32), *_scalings(w, steps)]
    return _shuffled(w, frame, steps, is_last and [0, r + 1, *range(1, r + 1)])


def _to_frame(w, x, steps):
    rounding, r = w.pick("Round", "Round", "Round", "half", "Floor", "Cast"), len(x.shape) - 2
    order = w.chance(0.7) and [0, *range(2, r + 2), 1]
    is_early = w.chance(0.3)
    x = _shuffled(w, x, _scalings(w, [*steps, *[("Add", 0.5)] * (rounding == "half")]), is_early and order)
    w.nodes[-1].output[0], x = UNROUNDED, dataclasses.replace(x, name=UNROUNDED)
    low, high = (w.constant(each, F32) for each in w.pick(*[(0, 255)] * 5, (16, 235), (0.4, 254.4)))
    steps = [w.pick(lambda x: w.op("Clip", x, low, high), lambda x: w.op("Min", w.op("Max", x, low), high))]
    if rounding in ("Round", "Floor"):
        steps.insert(w.pick(0, 1), lambda x: w.op(rounding, x))
    steps += [lambda x: w.cast(x, I32)] * w.chance(0.1)
    return _shuffled(w, x, [*steps, lambda x: w.cast(x, U8)], not is_early and order)


def _warp(w, x):
    r = len(x.shape) - 2
    if w.chance(0.2):
        grid, modes = w.input(w.noise((x.shape[0], *[4] * r, r), 1.3), F32, "n"), ["nearest"]
    else:
        grid, modes = w.pick(*grids.SOURCES)(w, x, F32), ["linear", "linear", "cubic"]
    return _sample(w, x, grid, **_settings(w, r, modes))


def _look_up(w, colours):
    """A table with an axis for each channel of a frame in 0 to 1."""
    n, r, *size = colours.shape
    table = w.given(w.noise((n, w.pick(1, 3), *[4] * r), 0.6) + 0.5, F32, as_input=0.3)
    grid = w.transpose(w.arithmetic("Sub", w.arithmetic("Mul", colours, 2), 1), [0, 2, 3, 1])
    settings = _settings(w, r)
    if r == 2:
        return _sample(w, table, grid, **settings)
    result = _sample(w, table, w.unsqueeze(grid, 1), **settings)
    shape = (*result.shape[:2], *size)
    return (
        w.op("Gather", result, 0, shape=shape, axis=2) if w.chance(0.5) else w.op("Squeeze", result, [2], shape=shape)
    )


def draw(seed):
    """Returns a model, and the writer that has its inputs."""
    w = Writer(seed)
    job, rank = w.pick(_warp, _warp, _warp, models.resize, _look_up), w.pick(2, 2, 3) if w.opset >= 20 else 2
    into, back = SCALINGS[1] if job is _look_up else w.pick(*SCALINGS)
    size = [w.pick(2, 4, 5, 7) for _ in range(2 if job is _look_up else rank)]
    x = _from_frame(w, size, rank if job is _look_up else w.pick(1, 3, 4), into)
    outputs = [x] * w.chance(0.1)
    x = models.activate(w, x) if w.chance(0.1) else x
    y = job(w, x)
    is_small = any(op_type in ("Mul", "Div") for op_type, _ in into)  # as the tolerance for floats assumes
    if is_small and w.chance(0.25):
        return w.model([y, *outputs]), w
    return w.model([_to_frame(w, y, back), *outputs, *[y] * (is_small and w.chance(0.1))]), w
