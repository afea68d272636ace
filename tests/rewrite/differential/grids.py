"""Grids for an image, built as exported models build them. Each is `[N, *spatial, r]` and lies mostly inside."""

import numpy as np

from differential.writer import F16, F32, F64, I32, I64


def _roles(r):
    return "dhw"[-r:]


def _length(w, x, axis, dtype):
    scalar = w.op("Squeeze", w.lengths(x, axis, axis + 1), shape=())
    return w.cast(scalar, dtype)


def _ramps(w, x, dtype):
    """Each pixel's indices, x first, each `[1, *spatial, 1]` with length 1 where it does not vary."""
    r, ramps = len(x.shape) - 2, []
    for axis in reversed(range(r)):
        count = x.shape[2 + axis]
        if w.chance(0.3):
            ramp = w.constant(np.arange(count), dtype)
        else:
            kind = w.pick(I64, F32 if dtype == F16 else dtype)
            ramp = w.op("Range", w.constant(0, kind), _length(w, x, 2 + axis, kind), w.constant(1, kind), shape=[count])
        ramps.append(w.unsqueeze(w.cast(ramp, dtype), *(each for each in range(r + 2) if each != axis + 1)))
    return ramps


def _pixel_grid(w, x, dtype):
    r, shape = len(x.shape) - 2, (1, *x.shape[2:], 1)
    if w.chance(0.3):
        return w.constant(np.stack(np.indices(x.shape[2:])[::-1], axis=-1)[None], dtype)
    size = w.concat([w.constant([1]), w.lengths(x, 2, r + 2), w.constant([1])], 0)
    return w.concat([w.op("Expand", ramp, size, shape=shape) for ramp in _ramps(w, x, dtype)], -1)


def _normalized(w, pixels, image):
    """From pixels, all components at once or one by one."""
    r, corners = pixels.shape[-1], w.chance(0.5) and min(image.shape[2:]) > 1

    def scaled(part, length):
        if corners:
            return w.arithmetic("Div", w.arithmetic("Mul", part, 2), w.arithmetic("Sub", length, 1))
        return w.arithmetic("Div", w.arithmetic("Add", w.arithmetic("Mul", part, 2), 1), length)

    if w.chance(0.5):
        lengths = w.cast(w.part(w.lengths(image, 2, r + 2), 0, -1, -9, -1), pixels.dtype)
        return w.arithmetic("Sub", scaled(pixels, lengths), 1)
    parts = [scaled(w.part(pixels, -1, k, k + 1), _length(w, image, r + 1 - k, pixels.dtype)) for k in range(r)]
    return w.arithmetic("Sub", w.concat(parts, -1), 1)


def _size(w, image):
    return [w.pick(length, length, w.pick(1, 2, 3, 5)) for length in image.shape[2:]]


def _field(w, shape, spread, dtype, origin=0):
    r, data = shape[-1], origin + w.noise(shape, spread)
    if w.chance(0.5):
        return w.input(data, dtype, f"n{_roles(r)}.")
    return w.transpose(w.input(np.moveaxis(data, -1, 1), dtype, f"n.{_roles(r)}"), [0, *range(2, r + 2), 1])


def affine(w, image, dtype):
    n, r = image.shape[0], len(image.shape) - 2
    if w.opset < 20:
        return matrix(w, image, dtype)
    theta = w.given(np.eye(r, r + 1) + w.noise((n, r, r + 1), 0.3), dtype, "n", as_input=0.9)
    lengths = w.pick(image.shape, image.shape, (*image.shape[:2], *_size(w, image)))
    size = w.lengths(image, 0, r + 2) if lengths is image.shape else w.given(lengths, I64)
    # Stock has another base coordinate for an axis of length 1, which docs/differences.md lists.
    corners = w.chance(0.5) and min(lengths[2:]) > 2
    return w.op("AffineGrid", theta, size, shape=(n, *lengths[2:], r), align_corners=int(corners))


def matrix(w, image, dtype):
    n, r, is_perspective = image.shape[0], len(image.shape) - 2, w.chance(0.4)
    data = np.eye(r + 1) + w.noise((n, r + 1, r + 1), 0.2) * np.array([1] * r + [0.05])
    data[:, :, r] *= [0.2] * r + [1]
    columns = w.input(data, dtype, "n")
    base = _pixel_grid(w, image, dtype)
    linear = w.unsqueeze(w.part(columns, 1, 0, r), *range(1, r))
    shift = w.unsqueeze(w.part(columns, 1, r, r + 1), *range(1, r))
    if w.chance(0.2):
        base = w.arithmetic("Sub", w.arithmetic("Add", base, 4096), w.given(4096, dtype))
    moved = w.arithmetic("Add", w.op("MatMul", base, linear, shape=(n, *image.shape[2:], r + 1)), shift)
    points = w.part(moved, -1, 0, r)
    if is_perspective:
        points = w.arithmetic("Div", points, w.part(moved, -1, r, r + 1))
    return _normalized(w, points, image)


def flow(w, image, dtype):
    n, channels, *size = image.shape
    r = len(size)
    if image.dtype == F32 and w.chance(0.3):
        weights = w.constant(w.noise((r, channels, *[3] * r), 0.2), F32)
        planes = w.op("Conv", image, weights, shape=(n, r, *size), pads=[1] * 2 * r)
        field = w.cast(w.transpose(w.op(w.pick("Tanh", "Elu"), planes), [0, *range(2, r + 2), 1]), dtype)
    else:
        shape = (n, *(w.pick(1, *[length] * 4) for length in size), r)
        field = w.cast(_field(w, shape, 1.5, w.pick(dtype, dtype, F16, F64)), dtype)
    if w.chance(0.2):
        field = w.arithmetic("Mul", field, w.given(w.pick(0.5, 1.3), dtype))
    return _normalized(w, w.arithmetic(w.pick("Add", "Add", "Sub"), _pixel_grid(w, image, dtype), field), image)


def _near(w, far, origin):
    """Takes an origin off, at once or in two parts, which is exact for positions near it."""
    if w.chance(0.2):
        return w.arithmetic("Sub", w.arithmetic("Sub", far, w.given(origin - 3, far.dtype)), w.given(3, far.dtype))
    if w.chance(0.3):
        return w.arithmetic("Add", far, w.given(-origin, far.dtype))
    return w.arithmetic("Sub", far, w.given(np.full(w.pick((), far.shape[-1:]), origin), far.dtype))


def _far(w, dtype):
    kind = w.pick(dtype, dtype, F64, I64, I32)
    origins = {F32: (3, 100, 1e4, 1e6, 1e6 + 0.0625), F64: (100, 1e7, 1e14), I32: (7, 10**8), I64: (7, 10**8, 2**52)}
    return kind, w.pick(*origins[kind]) * w.pick(1, -1)


def positions(w, image, dtype):
    """Map coordinates, far from 0."""
    (kind, origin), r = _far(w, dtype), len(image.shape) - 2
    far = _field(w, (image.shape[0], *_size(w, image), r), 7, kind, origin)
    near = _near(w, far, origin)
    if kind.kind == "f" and w.chance(0.15):
        near = w.arithmetic("Sub", w.arithmetic("Add", near, 2.0**22), 2.0**22)  # rounds
    is_wide = kind == F64 and w.chance(0.5)
    scaled = w.arithmetic("Mul", near if is_wide else w.cast(near, dtype), w.given(0.13, F64 if is_wide else dtype))
    return w.cast(w.arithmetic("Sub", scaled, w.pick(0.0, 0.1)), dtype)


def window(w, image, dtype):
    n, r = image.shape[0], len(image.shape) - 2
    shape = (n, w.pick(1, 1, 4), *[1] * (r - 1), r)
    size = (w.pick(2, 3) if shape[1] == 1 else 1, *[3] * (r - 1))
    offsets = np.stack(np.indices(size), axis=-1) - 1 + w.noise((*size, r), w.pick(0, 0.4))
    kind, origin = _far(w, dtype) if w.chance(0.3) else (dtype, 0)
    centres = w.input(origin + 2 + w.noise(shape, 2), kind, "n")
    if origin and w.chance(0.5):
        points = w.cast(_near(w, w.arithmetic("Add", centres, np.round(offsets)), origin), dtype)
    else:
        points = w.arithmetic("Add", w.cast(_near(w, centres, origin) if origin else centres, dtype), offsets)
    return _normalized(w, points, image)


def plain(w, image, dtype):
    shape = (image.shape[0], *_size(w, image), len(image.shape) - 2)
    if w.chance(0.7):
        return _field(w, shape, 1.1, dtype)
    lines = np.meshgrid(*(np.linspace(-1, 1, length) for length in shape[1:-1]), indexing="ij")
    table = np.stack(lines[::-1], axis=-1) + w.noise(shape[1:], w.pick(0, 0, 0.2))
    return w.op("Expand", w.constant(table, dtype), shape, shape=shape)


SOURCES = (affine, affine, matrix, flow, flow, flow, positions, positions, window, plain)
