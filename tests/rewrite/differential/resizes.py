"""Models of resizes, the heads behind them and their look-alikes, RoiAlign and DeformConv."""

import math

import numpy as np

from differential.models import activate, convolve, pool
from differential.writer import F32, I64, Writer

TRANSFORMATIONS = ("half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel")


def resize(w, x, modes=("linear", "linear", "cubic")):
    r = len(x.shape) - 2
    mode = w.pick(*modes) if r == 2 else "linear"
    transformation = w.pick(*TRANSFORMATIONS, *["half_pixel_symmetric"] * (w.opset >= 19))
    settings = {"mode": mode, "coordinate_transformation_mode": transformation}
    if mode == "cubic":
        settings |= {"cubic_coeff_a": w.pick(-0.75, -0.5), "exclude_outside": w.pick(0, 0, 1)}
    if w.opset >= 18 and w.chance(0.08):
        settings["antialias"] = 1
    kept = 2
    if w.opset >= 18 and w.chance(0.2):
        kept, settings["axes"] = 0, list(range(2, r + 2))
    if w.chance(0.5):
        scales = np.float32([w.pick(0.7, 1, 1.1, 1.4, 2, 2, 3) if n > 1 else 2 for n in x.shape[2:]])
        shape = (*x.shape[:2], *(np.float32(x.shape[2:]) * scales).astype(int))
        return w.op("Resize", x, None, w.constant([*[1] * kept, *scales], F32), shape=shape, **settings)
    size = [w.pick(1, 3, 6, n, 2 * n) for n in x.shape[2:]]
    sizes = w.given(size, I64, as_input=0.2)
    sizes = w.concat([w.lengths(x, 0, 2), sizes], 0) if kept else sizes
    return w.op("Resize", x, None, None, sizes, shape=(*x.shape[:2], *size), **settings)


def resize_channels_last(w, x):
    if len(x.shape) != 4:
        return resize(w, x)
    last, (n, c, h, width) = w.transpose(x, [0, 2, 3, 1]), x.shape
    large = w.op("Resize", last, None, w.constant([1, 2, 3, 1], F32), shape=(n, 2 * h, 3 * width, c), mode="linear")
    return w.transpose(large, [0, 3, 1, 2])


def align_regions(w, x):
    if len(x.shape) != 4:
        return resize(w, x)
    count, size, scale = w.pick(1, 3), (w.pick(1, 2, 3), w.pick(1, 4)), w.pick(1.0, 0.25, 1.3)
    corners = w.numbers.uniform(-2, max(x.shape[2:]) + 2, (count, 2, 2)) / scale
    regions = w.input((np.sort(corners, 1) if w.chance(0.8) else corners).reshape(count, 4), F32, "r")
    images = w.given(w.numbers.integers(x.shape[0], size=count), I64, "r")
    settings = {"output_height": size[0], "output_width": size[1], "spatial_scale": scale}
    settings |= w.pick({}, {"sampling_ratio": 1}, {"sampling_ratio": 2}, {"mode": w.pick("avg", "max")})
    settings |= w.pick({}, *({"coordinate_transformation_mode": x} for x in ("half_pixel", "output_half_pixel")))
    return w.op("RoiAlign", x, regions, images, shape=(count, x.shape[1], *size), **settings)


def deform(w, x):
    if len(x.shape) != 4 or w.opset < 19:
        return convolve(w, x)
    n, channels, *spatial = x.shape
    groups, offset_groups = (w.pick(*(each for each in (1, 2, 3, 4) if channels % each == 0)) for _ in range(2))
    kernel, strides, dilations = ([w.pick(1, 1, 2, top) for _ in spatial] for top in (3, 1, 1))
    extents = [(taps - 1) * dilation + 1 for taps, dilation in zip(kernel, dilations, strict=True)]
    before = [w.pick(0, 1, 2) for _ in spatial]
    after = [max(w.pick(0, 1), e - length - b) for e, length, b in zip(extents, spatial, before, strict=True)]
    size = [(m + b + a - e) // s + 1 for m, b, a, e, s in zip(spatial, before, after, extents, strides, strict=True)]
    features, taps = groups * w.pick(1, 2), offset_groups * math.prod(kernel)
    weights = w.given(w.noise((features, channels // groups, *kernel), 0.4), F32, as_input=0.2)
    offsets = w.input(w.noise((n, 2 * taps, *size), 2), F32, "n.yx")
    bias = w.given(w.noise(features), F32, as_input=0.2) if w.chance(0.6) else None
    mask = [w.input(w.noise((n, taps, *size)), F32, "n.yx")] if w.chance(0.6) else []
    settings = {"strides": strides, "dilations": dilations, "pads": before + after, "group": groups}
    settings |= {"offset_group": offset_groups, **w.pick({}, {"kernel_shape": kernel})}
    return w.op("DeformConv", x, weights, offsets, bias, *mask, shape=(n, features, *size), **settings)


def _moved(w, x, axis):
    """Returns a rearrangement or a multiple of the tensor, and where the axis has gone."""
    rank, way = len(x.shape), w.pick("transpose", "transpose", "flatten", "crop", "reverse", "scale", "scale", "other")
    if way == "transpose":
        order = list(w.numbers.permutation(rank))
        return w.transpose(x, order), order.index(axis)
    if way == "flatten" and axis < rank - 2:
        shape = (*x.shape[:-2], x.shape[-2] * x.shape[-1])
        return w.reshape(x, shape, w.concat([w.lengths(x, 0, rank - 2), w.constant([-1])], 0)), axis
    along = w.choices.randrange(rank)
    if way == "crop" and x.shape[along] > 2:
        return w.part(x, along, 1, 99), axis
    if way == "reverse":
        return w.part(x, along, -1, -99, -1), axis
    if way == "other":
        factors = 1.5 + w.noise([length if i == along else 1 for i, length in enumerate(x.shape)])
        return w.pick(w.op("Abs", x), w.arithmetic("Mul", x, w.constant(factors, F32))), axis
    factor = w.given(w.pick(2, -3, 0.3), F32, as_input=0.3)
    return w.op("Neg", x) if w.chance(0.3) else w.arithmetic(w.pick("Mul", "Div"), x, factor), axis


def _without(x, axis, keeps):
    return (*x.shape[:axis], *[1] * keeps, *x.shape[axis + 1 :])


def _choose(w, x, axis):
    keeps = w.pick(0, 1)
    settings = {"axis": axis - w.pick(0, len(x.shape)), "keepdims": keeps, "select_last_index": w.pick(0, 0, 1)}
    return w.op(w.pick(*["ArgMax"] * 5, "ArgMin"), x, shape=_without(x, axis, keeps), dtype=I64, **settings)


def _regress(w, x, axis):
    rank, length, way = len(x.shape), x.shape[axis], w.pick("sum", "sum", "sum", "einsum", "matmul", "conv")
    values = w.pick(np.arange(length) / 4, w.noise(length))
    if way == "einsum":
        letters = "abcde"[:rank]
        equation = f"{letters},{letters[axis]}->{letters.replace(letters[axis], '')}"
        return w.op("Einsum", x, w.given(values, F32), shape=_without(x, axis, 0), equation=equation)
    if way == "matmul":
        last = w.transpose(x, [*(i for i in range(rank) if i != axis), axis])
        return w.op("MatMul", last, w.given(values[:, None], F32), shape=(*last.shape[:-1], 1))
    shape = [length if i == axis else 1 for i in range(rank)]
    if way == "conv" and axis == 1 and rank > 2:
        return w.op("Conv", x, w.constant(values.reshape(shape), F32), shape=_without(x, 1, 1))
    weights = w.given(values.reshape(shape) if w.chance(0.9) else w.noise(x.shape), F32, "n" * w.pick(0, 0, rank))
    if w.chance(0.2) and weights.shape != x.shape:
        repeats = [w.constant([1]) if i == axis else w.lengths(x, i, i + 1) for i in range(rank)]
        weights = w.op("Tile", weights, w.concat(repeats, 0), shape=x.shape)
    keeps = w.pick(0, 1)
    return w.op("ReduceSum", w.arithmetic("Mul", x, weights), [axis], shape=_without(x, axis, keeps), keepdims=keeps)


def head(w, x, outputs):
    """Mostly one that can be fused. It may add to `outputs`."""
    x, axis = w.pick(*[lambda w, x: resize(w, x, ["linear"])] * 6, resize, resize_channels_last)(w, x), 1
    if len(x.shape) == 5 and w.chance(0.6):
        axis = 2
        if w.chance(0.6):
            x, axis = w.op("Gather", x, x.shape[1] - 1, shape=_without(x, 1, 0), axis=1), 1
    is_sum = w.chance(0.5)
    for normalizes in (is_sum or w.chance(0.5), False):
        for _ in range(w.pick(0, 0, 0, 1, 2)):
            x, axis = _moved(w, x, axis)
        axis = axis if w.chance(0.95) else w.choices.randrange(len(x.shape))
        outputs += [x] * w.chance(0.08) + [w.op("Shape", x, shape=[len(x.shape)], dtype=I64)] * w.chance(0.08)
        if normalizes:
            x = w.op(w.pick(*["Softmax"] * 5, "LogSoftmax"), x, axis=axis)
    return (_regress if is_sum else _choose)(w, x, axis)


def draw(seed):
    """Returns a model, and the writer that has its inputs."""
    w = Writer(seed)
    r = w.pick(2, 2, 2, 3)
    shape = (w.pick(1, 1, 2), w.pick(1, 2, 3, 4, 6), *(w.pick(1, 2, 4, 5, 7, 10) for _ in range(r)))
    x, outputs = w.input(w.noise(shape), F32, "n." + "dhw"[-r:]), []
    for _ in range(w.pick(0, 0, 1)):
        x = w.pick(resize, pool, convolve, activate, deform)(w, x)
    step = w.pick(*[head] * 5, resize, resize_channels_last, align_regions, deform, deform)
    x = head(w, x, outputs) if step is head else step(w, x)
    return w.model(list(dict.fromkeys([x, *outputs]))), w
