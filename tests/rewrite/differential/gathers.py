"""Linear samplers that are written with Floor, clamps and gathers, and look-alikes with one flaw each."""

import functools
import itertools
import math

import numpy as np

from differential import grids, models
from differential.writer import F32, F64, I32, I64, Writer

BOOL = np.dtype(bool)
TESTED = ("range tests", "unchanged by the clamp", "zeroed indices", "clamped flat index")
EDGES = ("zero frame", "clamped corners", *TESTED, "clamped point", "last cell", "clamped grid")
CEILED = ("zero frame", "clamped corners", "clamped point")
# Each with the ways to treat the edges that it is a flaw of.
FLAWS = {
    "weights from clamped corners": ("clamped corners",),
    "second corner from the clamped first": ("clamped corners",),
    "truncation": EDGES[:6],
    "swapped weights": EDGES,
    "smoothstep": EDGES,
    "nearly linear weights": EDGES,
    "a corner twice": EDGES,
    "a corner of another image": EDGES,
    "a frame of ones": ("zero frame",),
    "a mirrored frame": ("zero frame",),
    "a frame on one side": ("zero frame",),
    "a corner without its test": TESTED,
    "a test that is off by one": ("range tests", "zeroed indices"),
    "one corner clamped early": ("clamped corners", "range tests"),
    "a grid that is clamped too little": ("clamped grid",),
    "a point past the last cell": ("last cell",),
    "a flat index that is clamped early": ("clamped flat index",),
    "a weight from the Ceil": CEILED,
    "negative indices": ("clamped corners",),
}


def _compared(w, op_type, left, right):
    right = w.constant(right, left.dtype)
    if w.chance(0.3):
        op_type = op_type.replace("Less", "Greater") if "Less" in op_type else op_type.replace("Greater", "Less")
        left, right = right, left
    return w.op(op_type, left, right, shape=np.broadcast_shapes(left.shape, right.shape), dtype=BOOL)


def _where(w, condition, chosen, otherwise):
    return w.op("Where", condition, w.constant(chosen, otherwise.dtype), otherwise, dtype=otherwise.dtype)


def _clamp(w, x, low, high, styles=("Clip", "Max", "Where")):
    low, high, style = w.constant(low, x.dtype), w.cast(high, x.dtype), w.pick(*styles)
    if style == "Clip":
        return w.op("Clip", x, low, high)
    if style == "Max":
        return w.arithmetic("Min", w.arithmetic("Max", x, low), high)
    x = _where(w, _compared(w, w.pick("Less", "LessOrEqual"), x, low), low, x)
    return _where(w, _compared(w, w.pick("Greater", "GreaterOrEqual"), x, high), high, x)


def _lengths(w, x, start, end):
    """Lengths that are written out for a dynamic axis prove nothing, so few are."""
    if w.dynamic and w.chance(0.98):
        return w.part(w.op("Shape", x, shape=[len(x.shape)], dtype=I64), 0, start, end)
    return w.lengths(x, start, end)


def _length(w, x, axis):
    return w.op("Squeeze", _lengths(w, x, axis, axis + 1), shape=())


def _coordinates(w, x):
    """In pixels, in the order of the image's axes, each `[N, *points]`."""
    n, _, *size = x.shape
    r, style = len(size), w.pick("maps", "maps", "flat", "grid", "grid")
    if style != "grid":
        points = [7] if style == "flat" else [w.pick(1, 3, 5) for _ in size]
        maps = [(length - 1) / 2 + w.noise((n, *points), length / 2 + 2) for length in size]
        # On a pixel, a wrong corner may have no weight, and a right one may lie outside.
        maps = [np.where(w.noise(each.shape) > 0.6, each.round(), each) for each in maps]
        stacked = w.input(np.stack(maps, 1), F32, "n." + "pqr"[: len(points)])
        return [w.op("Gather", stacked, axis, shape=(n, *points), axis=1) for axis in range(r)]
    grid, corners, found = w.pick(*grids.SOURCES)(w, x, F32), w.chance(0.5), []
    for axis in range(r):
        length = w.cast(_length(w, x, 2 + axis), F32)
        part = w.arithmetic("Add", w.op("Gather", grid, r - 1 - axis, shape=grid.shape[:-1], axis=-1), 1)
        if corners:
            found.append(w.arithmetic("Mul", w.arithmetic("Div", part, 2), w.arithmetic("Sub", length, 1)))
        else:
            found.append(w.arithmetic("Mul", w.arithmetic("Sub", w.arithmetic("Mul", part, length), 1), 0.5))
    return found


def _shares(w, point, floor, flaw):
    """The weights of the corners before and after the point."""
    after = w.arithmetic("Sub", point, floor)
    if flaw == "smoothstep":
        after = w.arithmetic(
            "Mul", w.arithmetic("Mul", after, after), w.arithmetic("Sub", 3, w.arithmetic("Add", after, after))
        )
    if flaw == "nearly linear weights":
        after = w.arithmetic("Mul", after, 0.99)
    style = "rest" if flaw else w.pick("rest", "distance", "tent")
    if style == "rest":
        before = w.arithmetic("Sub", 1, after)
    else:
        before = w.arithmetic("Sub", w.arithmetic("Add", floor, 1), point)
    if style == "tent":
        before, after = (w.arithmetic("Sub", 1, w.op("Abs", each)) for each in (after, w.op("Neg", before)))
    return [after, before] if flaw == "swapped weights" else [before, after]


def _axis(w, point, length, edges, flaw):
    """The index, the weight and perhaps the test of the corners before and after the point."""
    last, kind = w.arithmetic("Sub", length, 1), w.pick(I64, I64, I32, point.dtype)
    if edges == "clamped grid":
        reach = 1.5 if flaw == "a grid that is clamped too little" else 1
        grid = w.op(
            "Clip",
            w.arithmetic("Sub", w.arithmetic("Div", point, 2), 1),
            *(w.constant(x, point.dtype) for x in (-reach, 1)),
        )
        point = w.arithmetic("Mul", w.arithmetic("Div", w.arithmetic("Add", grid, 1), 2), w.cast(last, point.dtype))
        edges = "clamped point"
    elif flaw == "a point past the last cell":
        point = w.op("Clip", point, w.constant(0, point.dtype), w.arithmetic("Sub", w.cast(length, point.dtype), 0.5))
    elif edges in ("clamped point", "last cell"):
        point = _clamp(w, point, 0, last, ("Clip", "Max"))
    if flaw == "truncation" or (edges == "clamped point" and w.chance(0.3)):
        first = w.cast(point, I64)
        floor = w.cast(first, point.dtype)
    else:
        floor = w.op("Floor", point)
        if edges == "last cell":
            floor = _clamp(w, floor, 0, w.arithmetic("Sub", length, 2))
        first = w.cast(floor, kind)
        floor = w.pick(floor, w.cast(first, point.dtype))
    free = [first, w.arithmetic("Add", first, 1)]
    if edges in CEILED and (flaw == "a weight from the Ceil" or w.chance(0.2)):
        free[1] = w.cast(w.op("Ceil", point), first.dtype)
    if edges == "zero frame":
        top = w.arithmetic("Add", length, int(flaw != "a frame on one side"))
        indices = [_clamp(w, w.arithmetic("Add", each, 1), 0, top) for each in free]
    elif edges in ("last cell", "zeroed indices", "clamped flat index"):
        indices = free
    else:
        indices = [_clamp(w, each, -1 if flaw == "negative indices" else 0, last) for each in free]
        indices[0] = first if edges == "clamped point" and (flaw or w.chance(0.5)) else indices[0]
    if flaw == "second corner from the clamped first":
        indices[1] = _clamp(w, w.arithmetic("Add", indices[0], 1), 0, last)
    if flaw == "one corner clamped early":
        indices[0] = _clamp(w, first, 0, w.arithmetic("Sub", last, 1))
    if flaw == "a corner twice":
        indices[1] = indices[0]
    weights = _shares(w, point, floor, flaw)
    if flaw == "a weight from the Ceil":
        weights[0] = w.arithmetic("Sub", w.cast(free[1], point.dtype), point)
    if flaw == "weights from clamped corners":
        low, high = (w.cast(each, point.dtype) for each in indices)
        weights = [w.arithmetic("Sub", high, point), w.arithmetic("Sub", point, low)]

    def test(corner, index):
        if edges == "unchanged by the clamp":
            return _compared(w, "Equal", corner, index)
        below = w.pick(("Less", length), ("LessOrEqual", last))
        below = ("Less", last) if flaw == "a test that is off by one" else below
        above = _compared(w, *w.pick(("GreaterOrEqual", corner, 0), ("Greater", corner, -1)))
        return w.op("And", above, _compared(w, below[0], corner, w.cast(below[1], corner.dtype)))

    tests = list(map(test, free, indices)) if edges in TESTED else [None, None]
    return [w.cast(each, I64) for each in indices], weights, tests


def _framed(w, x, flaw):
    r = len(x.shape) - 2
    after = int(flaw != "a frame on one side")
    shape = (*x.shape[:2], *(length + 1 + after for length in x.shape[2:]))
    filling = w.constant(1, x.dtype) if flaw == "a frame of ones" else w.pick(None, w.constant(0, x.dtype))
    mode = "reflect" if flaw == "a mirrored frame" else "constant"
    return w.op("Pad", x, [0, 0, *[1] * r, 0, 0, *[after] * r], filling, shape=shape, mode=mode)


def _reader(w, x, style, margin=None):
    """Returns a function from the indices on each axis to the elements there, and the axis of their channels.

    With `margin`, the index into a flattened image is clamped to that much less than its length.
    """
    n, c, *size = x.shape
    r, rows = len(size), [_length(w, x, 2 + axis) for axis in range(len(size))]

    def flat(indices, start=None):
        for index, length in zip(indices, rows, strict=True):
            start = index if start is None else w.arithmetic("Add", w.arithmetic("Mul", start, length), index)
        return start

    if style == "GatherElements":
        planes = w.reshape(x, (n, c, math.prod(size)), [0, 0, -1])

        def read(indices):
            index = flat(indices)
            if margin is not None:
                index = _clamp(
                    w,
                    index,
                    0,
                    w.arithmetic("Sub", functools.reduce(functools.partial(w.arithmetic, "Mul"), rows), margin),
                    ("Clip", "Max"),
                )
            count, points = math.prod(index.shape[1:]), _lengths(w, index, 1, len(index.shape))
            each = w.unsqueeze(w.reshape(index, (n, count), [0, -1]), 1)
            taken = w.op("Expand", each, [1, c, 1], shape=(n, c, count))
            taken = w.op("GatherElements", planes, taken, shape=taken.shape, axis=2)
            return w.reshape(taken, (n, c, *index.shape[1:]), w.concat([w.constant([0, 0]), points], 0))

        return read, 1
    pixels = w.transpose(x, [0, *range(2, r + 2), 1])
    if style == "GatherND":

        def read(indices):
            index = w.concat([w.unsqueeze(each, -1) for each in indices], -1)
            return w.op("GatherND", pixels, index, shape=(*index.shape[:-1], c), batch_dims=1)

        return read, -1
    table, images = (
        w.reshape(pixels, (n * math.prod(size), c), [-1, c]),
        w.op("Range", 0, _length(w, x, 0), 1, shape=[n]),
    )

    def read(indices):
        index = flat(indices, w.unsqueeze(images, *range(1, len(indices[0].shape))))
        return w.op("Gather", table, index, shape=(*index.shape, c))

    return read, -1


def sampler(w, x, edges, flaw=None):
    """The result is `[N, C, *points]`. Only the last axis has the flaw."""
    r, dtype = len(x.shape) - 2, w.pick(*[F32] * 7, F64)
    points = [w.cast(each, dtype) for each in _coordinates(w, x)]
    axes = [
        _axis(w, points[i], _length(w, x, 2 + i), edges, flaw if i == r - 1 or "frame" in (flaw or "") else None)
        for i in range(r)
    ]
    image, style = w.cast(x, dtype), w.pick("GatherElements", "GatherElements", "Gather", "GatherND")
    image = _framed(w, image, flaw) if edges == "zero frame" else image
    margin = 1 + (flaw == "a flat index that is clamped early") if edges == "clamped flat index" else None
    style = "GatherElements" if margin else style
    read, channel = _reader(w, image, style, margin)

    def tap(sides):
        is_flawed = all(sides)
        source = (
            _reader(w, w.op("Neg", image), style, margin)[0]
            if is_flawed and flaw == "a corner of another image"
            else read
        )
        indices = [indices[side] for (indices, _, _), side in zip(axes, sides, strict=True)]
        if edges not in TESTED:
            return source(indices)
        tests = [tests[side] for (_, _, tests), side in zip(axes, sides, strict=True)]
        inside = functools.reduce(functools.partial(w.op, "And"), tests)
        if edges == "zeroed indices":
            indices = [
                w.arithmetic("Mul", each, w.cast(w.pick(inside, test), I64))
                for each, test in zip(indices, tests, strict=True)
            ]
        value, inside = source(indices), w.unsqueeze(inside, channel)
        if is_flawed and flaw == "a corner without its test":
            return value
        if w.chance(0.5):
            return w.arithmetic("Mul", value, w.cast(inside, dtype))
        return w.op("Where", inside, value, w.constant(0, dtype), shape=value.shape, dtype=dtype)

    def blend(sides):
        if len(sides) == r:
            return tap(sides)
        before, after = (blend((*sides, side)) for side in (0, 1))
        weights = [w.unsqueeze(each, channel) for each in axes[len(sides)][1]]
        if w.chance(0.5):
            return w.arithmetic("Add", before, w.arithmetic("Mul", w.arithmetic("Sub", after, before), weights[1]))
        return w.arithmetic("Add", w.arithmetic("Mul", before, weights[0]), w.arithmetic("Mul", after, weights[1]))

    def weighted(sides):
        weights = (weights[side] for (_, weights, _), side in zip(axes, sides, strict=True))
        weight = functools.reduce(functools.partial(w.arithmetic, "Mul"), weights)
        return w.arithmetic("Mul", tap(sides), w.unsqueeze(weight, channel))

    summing = w.pick("nested", "Add", "Add", "Sum", "ReduceSum")
    terms = [blend(())] if summing == "nested" else list(map(weighted, itertools.product((0, 1), repeat=r)))
    if summing == "ReduceSum":
        stack = w.concat([w.unsqueeze(each, 0) for each in terms], 0)
        result = w.op("ReduceSum", stack, [0], shape=terms[0].shape, keepdims=0)
    else:
        result = (
            w.op("Sum", *terms) if summing == "Sum" else functools.reduce(functools.partial(w.arithmetic, "Add"), terms)
        )
    rank = len(result.shape)
    return w.cast(result if channel == 1 else w.transpose(result, [0, rank - 1, *range(1, rank - 1)]), F32)


def draw(seed):
    """Returns a model, and the writer that has its inputs."""
    w = Writer(seed)
    w.careless, r = w.pick(0, 0, 0, 0.03), w.pick(*[2] * 7, 3)
    shape = (w.pick(1, 1, 2), w.pick(1, 2, 3), *(w.pick(1, 2, 3, 4, 5, 5, 7) for _ in range(r)))
    x = w.input(w.noise(shape), F32, "n." + "dhw"[-r:])
    x = w.pick(models.activate, models.activate, models.pool, models.resize)(w, x) if w.chance(0.3) else x
    flaw = w.pick(*FLAWS) if w.chance(0.35) else None
    edges = w.pick(*FLAWS.get(flaw, EDGES))
    if w.chance(0.9):
        return w.model([sampler(w, x, edges, flaw)]), w
    bodies = {}
    for name, how in (("else_branch", ("zero frame",)), ("then_branch", (edges, flaw))):
        with w.body(name) as bodies[name]:
            result = w.op("Flatten", sampler(w, x, *how), shape=(1, 1))
            bodies[name].output.append(w.declaration(result))
    return w.model([w.op("If", w.input(True, BOOL), shape=result.shape, dtype=F32, **bodies)]), w
