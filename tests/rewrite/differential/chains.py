"""A Resize or a pool with conversions, crops and thresholds on both sides, in many spellings, and their look-alikes."""

import numpy as np
from onnx import helper

from differential.resizes import TRANSFORMATIONS
from differential.writer import F16, F32, I32, I64, Writer

U8, I8, BOOL = map(np.dtype, ("u1", "i1", "?"))


def _with(shape, axis, *lengths):
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


class Image:
    """A tensor that each method takes one step further. `roles` has a letter for each axis."""

    def __init__(self, w, x, roles):
        self.w, self.x, self.roles, self.outputs = w, x, roles, []

    def axis(self, role):
        """Now and then another one."""
        is_right = role in self.roles and self.w.chance(0.93)
        return self.roles.index(role) if is_right else self.w.choices.randrange(len(self.roles))

    def signed(self, axis):
        return axis - self.w.pick(0, 0, len(self.roles))

    def floats(self):
        self.x = self.w.cast(self.x, F32)

    def numbers(self, low, high):
        w, shape = self.w, self.x.shape
        axis = self.axis("c")
        of_channels = (shape[axis], *[1] * (len(shape) - 1 - axis))
        size = w.pick((), (), (1,), of_channels, of_channels, (1,) * axis + of_channels, w.pick((), shape[-2:]))
        return w.given(w.numbers.uniform(low, high, size), self.x.dtype, as_input=0.03)

    def scale(self):
        self.floats()
        op, operands = self.w.pick("Add", "Sub", "Mul", "Div"), [self.x, self.numbers(0.5, 1.5)]
        self.x = self.w.arithmetic(op, *operands[:: -1 if op == "Sub" and self.w.chance(0.3) else 1])

    def bend(self):
        w, op = self.w, self.w.pick("Sigmoid", "Relu", "Neg", "Clip", "Clip", "Min", "Max", "Tanh", "Softmax")
        if op not in ("Clip", "Min", "Max") or self.x.dtype not in (U8, I8):
            self.floats()
        if op == "Clip":
            bounds = (w.constant(x, self.x.dtype) if w.chance(0.8) else None for x in (0.1, w.pick(1.5, 100)))
            self.x = w.op(op, self.x, *bounds)
        elif op in ("Min", "Max"):
            self.x = w.arithmetic(op, self.x, self.numbers(0, 2 if self.x.dtype == F32 else 100))
        else:
            self.x = w.op(op, self.x, **({"axis": self.signed(self.axis("c"))} if op == "Softmax" else {}))

    def wrap(self):
        """Integers overflow and truncate."""
        if self.x.dtype == U8:
            self.x = self.w.arithmetic(self.w.pick("Add", "Mul", "Div"), self.x, 100)

    def arrange(self, roles):
        w, x = self.w, self.x
        if gone := [axis for axis, role in enumerate(self.roles) if role not in roles]:
            (axis,), way = gone, w.pick("Squeeze", "Squeeze", "Gather", "Reshape")
            shape, operand = _with(x.shape, axis), self.signed(axis)
            if way == "Reshape":
                x = w.reshape(x, shape, self._lengths(x, axis, []))
            else:
                x = (
                    w.op(way, x, [operand], shape=shape)
                    if way == "Squeeze"
                    else w.op(way, x, 0, shape=shape, axis=axis)
                )
        present = [role for role in self.roles if role in roles]
        if (order := [present.index(role) for role in roles if role in present]) != sorted(order):
            x = w.transpose(x, order)
        for axis in (axis for axis, role in enumerate(roles) if role not in present):
            shape, one = (*x.shape[:axis], 1, *x.shape[axis:]), w.constant([w.pick(1, -1)])
            x = w.unsqueeze(x, axis) if w.chance(0.6) else w.reshape(x, shape, self._lengths(x, axis, [one]))
        self.x, self.roles = x, roles

    def _lengths(self, x, axis, new):
        """Those of x, without this axis or with a new one before it."""
        ranges = (0, axis), (axis + (not new), len(x.shape))
        first, last = ([self.w.lengths(x, *each)] if each[0] < each[1] else [] for each in ranges)
        return self.w.concat([*first, *new, *last], 0)

    def move(self):
        roles = list(self.roles)
        if "n" in roles and self.x.shape[roles.index("n")] == 1 and self.w.chance(0.5):
            roles.remove("n")
        elif "n" not in roles and self.w.chance(0.5):
            roles.insert(0, "n")
        if self.w.chance(0.6):
            self.w.choices.shuffle(roles)
        self.arrange("".join(roles))

    def choose(self):
        w, x, axis = self.w, self.x, self.axis("c")
        count, way = x.shape[axis], w.pick("Gather", "Gather", "reverse", "first", "Split", "parts", "repeat")
        picks = [int(each) for each in w.numbers.integers(count, size=w.pick(1, 3, count))]
        if way == "Gather":
            indices = [each - w.pick(0, count) for each in picks]
            self.x = w.op(way, x, indices, shape=_with(x.shape, axis, len(picks)), axis=self.signed(axis))
        elif way in ("reverse", "first"):
            self.x = w.part(x, axis, *((-1, -99, -1) if way == "reverse" else (0, max(count - 1, 1))))
        elif way == "Split" and count <= 4:
            parts = [w.fresh(_with(x.shape, axis, 1), x.dtype) for _ in range(count)]
            sizes = [w.constant([1] * count).name] * w.chance(0.5)
            settings = {"num_outputs": count} if w.opset >= 18 and not sizes else {}
            w.nodes.append(
                helper.make_node(way, [x.name, *sizes], [each.name for each in parts], axis=axis, **settings)
            )
            self.x = w.concat([parts[each] for each in picks], axis)
            self.outputs += parts[:1] * w.chance(0.1)
        elif way == "repeat" and count == 1:
            shape, times = _with(x.shape, axis, 3), _with((1,) * len(x.shape), axis, 3)
            self.x = w.op(w.pick("Tile", "Expand"), x, times, shape=shape)
        elif count <= 4:

            def picked(index):
                return w.unsqueeze(w.op("Gather", x, index, shape=_with(x.shape, axis), axis=axis), axis)

            self.x = w.concat([w.part(x, axis, i, i + 1) if w.chance(0.5) else picked(i) for i in picks], axis)

    def crop(self):
        w = self.w
        for axis in {self.axis(role) for role in w.pick("h", "w", "hw", "hw")}:
            x, way = self.x, w.pick("constant", "constant", "centred", "centred", "strided", "CenterCropPad")
            kept = max(x.shape[axis] - w.pick(0, 1, 3), 1)
            if way == "CenterCropPad" and w.opset >= 18 and x.dtype != BOOL:
                kept += w.pick(0, 4)
                self.x = w.op(way, x, [kept], shape=_with(x.shape, axis, kept), axes=[axis])
            elif way == "centred":
                start = w.arithmetic("Div", w.arithmetic("Sub", w.lengths(x, axis, axis + 1), kept), 2)
                bounds = (start, w.arithmetic("Add", start, kept), w.constant([self.signed(axis)]))
                dtype = w.pick(I64, I64, I64, I32)
                self.x = w.op("Slice", x, *(w.cast(each, dtype) for each in bounds), shape=_with(x.shape, axis, kept))
            else:
                self.x = w.part(x, axis, w.pick(0, -kept), w.pick(x.shape[axis], 99), 1 + (way == "strided"))

    def pad(self):
        w, x = self.w, self.x
        axes = sorted({self.axis(role) for role in "hw"})
        listed = axes if w.opset >= 18 and w.chance(0.3) else list(range(len(x.shape)))
        before, after = ([w.pick(0, 1, 2) * (axis in axes) for axis in listed] for _ in range(2))
        before = [
            -1 if each and x.shape[axis] > 2 and w.chance(0.2) else each
            for axis, each in zip(listed, before, strict=True)
        ]
        shape = np.array(x.shape)
        shape[listed] += np.add(before, after)
        pads = w.constant(before + after)
        if w.chance(0.4):  # up to a size, as a letterbox
            lengths = w.op("Gather", w.lengths(x, 0, len(shape)), listed, shape=[len(listed)])
            pads = w.concat([w.constant(before), w.arithmetic("Sub", shape[listed] - before, lengths)], 0)
        value = w.given(w.pick(0, 1, 114), x.dtype, as_input=0.05) if w.chance(0.8) else None
        mode = w.pick(*["constant"] * 7, "edge")
        self.x = w.op("Pad", x, pads, value, *[listed] * (listed is axes), shape=shape, mode=mode)

    def threshold(self):
        w = self.w
        self.floats()
        operands = [self.x, self.numbers(0.3, 0.7)][:: w.pick(1, -1)]
        op = w.pick("Greater", "Less", "GreaterOrEqual", "LessOrEqual")
        self.x = w.op(op, *operands, shape=self.x.shape, dtype=BOOL)
        self.x = w.op("Not", self.x) if w.chance(0.2) else self.x
        self.x = w.cast(self.x, w.pick(BOOL, U8, F32, I64))

    def _quantization(self, dtype):
        w, axis = self.w, self.axis("c")
        size = w.pick((), (), (self.x.shape[axis],))
        scale, zero = w.numbers.uniform(0.01, 0.03, size), w.numbers.integers(w.pick(1, 100), size=size)
        return (w.constant(scale, F32), w.constant(zero, dtype)), {"axis": axis}

    def quantize(self):
        self.floats()
        operands, settings = self._quantization(dtype := self.w.pick(U8, I8))
        self.x = self.w.op("QuantizeLinear", self.x, *operands, dtype=dtype, **settings)

    def dequantize(self):
        if self.x.dtype in (U8, I8):
            operands, settings = self._quantization(self.x.dtype)
            self.x = self.w.op("DequantizeLinear", self.x, *operands, dtype=F32, **settings)

    def to_bytes(self):
        w = self.w
        self.floats()
        x = w.op("Clip", w.arithmetic("Mul", self.x, 97.3), w.constant(0, F32), w.constant(255, F32))
        x = w.op(w.pick("Round", "Round", "Floor", "Ceil"), x) if w.chance(0.6) else x
        self.x = w.cast(w.cast(x, I32) if w.chance(0.1) else x, w.pick(U8, U8, U8, I32, I64))

    def halve(self):
        self.x = self.w.cast(self.x, F16)

    def pool(self):
        self.floats()
        self.arrange("nchw")
        w, x = self.w, self.x
        kernel = [min(w.pick(2, 3), length) for length in x.shape[2:]]
        strides = kernel if w.chance(0.85) else [1, 1]
        size = [
            (length - taps) // stride + 1 for length, taps, stride in zip(x.shape[2:], kernel, strides, strict=True)
        ]
        self.x = w.op("AveragePool", x, shape=(*x.shape[:2], *size), kernel_shape=kernel, strides=strides)

    def resize(self):
        w, mode = self.w, self.w.pick("nearest", "linear", "linear", "linear", "cubic")
        if self.x.dtype not in (U8, I8, F16):
            self.floats()
        self.arrange(w.pick("nchw", "nchw", "nhwc", *["hwc", "chw"] * ("n" not in self.roles and mode != "cubic")))
        x, settings = self.x, {"mode": mode, "coordinate_transformation_mode": w.pick("half_pixel", *TRANSFORMATIONS)}
        if mode == "nearest":
            settings["nearest_mode"] = w.pick("round_prefer_floor", "floor", "ceil")
        elif w.opset >= 18 and w.chance(0.8 if mode == "cubic" and x.dtype != F32 else 0.4):
            settings |= {"antialias": 1, "exclude_outside": w.pick(0, 1)}
        first = self.roles.index("h")
        axes, shape, way = [first, first + 1], np.array(x.shape), w.pick("sizes", "sizes", "scales", "policy")
        if way == "policy" and w.opset >= 18:
            side, policy = w.pick(4, 9), w.pick("not_larger", "not_smaller")
            scale = (min if policy == "not_larger" else max)(np.float32(side) / np.float32(shape[axes]))
            shape[axes] = np.floor(np.float32(shape[axes]) * scale + 0.5)
            settings |= {"axes": axes, "keep_aspect_ratio_policy": policy}
            target = [None, None, [side, side]]
        elif way == "scales":
            scales = np.ones(len(shape), F32)
            scales[axes] = [w.pick(0.5, 0.7, 1.4, 2) if shape[axis] > 2 else 2 for axis in axes]
            shape, target = (np.float32(shape) * scales).astype(int), [None, w.given(scales, F32, as_input=0.3)]
        else:
            shape[axes] = w.pick(2, 5, 12), w.pick(3, 7, 19)
            size = w.given(shape[axes], I64, as_input=0.2)
            ranges = (0, first), (first + 2, len(shape))
            before, after = ([w.lengths(x, *each)] if each[0] < each[1] else [] for each in ranges)
            target = [None, None, w.concat([*before, size, *after], 0)]
        self.x = w.op("Resize", x, *target, shape=shape, **settings)

    def take(self, *steps):
        w = self.w
        for step in steps:
            step()
            if 0 in self.x.shape:
                self.x = w.op("Pad", self.x, [1] * 2 * len(self.roles), shape=np.add(self.x.shape, 2))
            # In float16, another reader would change where ONNX Runtime rounds.
            self.outputs += [self.x] * (w.chance(0.03) and self.x.dtype != F16)
            if w.chance(0.04) and self.x.dtype != F16:
                self.outputs.append(w.op("Identity", self.x) if w.chance(0.4) else w.lengths(self.x, 1, 3))


def draw(seed):
    """Returns a model, and the writer that has its inputs."""
    w = Writer(seed)
    w.careless, dtype, roles = 0, w.pick(U8, U8, U8, F32, F32, I8, F16), w.pick("hwc", "nhwc", "nchw", "chw")
    lengths = {"n": w.pick(1, 1, 2), "c": w.pick(1, 3, 3, 4, 5), "h": w.pick(4, 7, 10), "w": w.pick(5, 8, 21)}
    shape = [lengths[role] for role in roles]
    data = w.noise(shape, 2) if dtype.kind == "f" else w.numbers.integers(256, size=shape).astype(dtype)
    x = Image(w, w.input(data, dtype, roles.replace("c", w.pick(".", ".", "c"))), roles)
    anywhere = (*[x.scale] * 4, x.bend, x.move, x.move, x.choose, x.choose, x.crop, x.crop, x.pad, x.floats)
    x.take(*[x.dequantize] * w.chance(0.15), *[x.wrap] * w.chance(0.05))
    for anchor in (w.pick(*[x.resize] * 7, x.pool), *[x.resize] * w.chance(0.15)):
        x.take(*(w.pick(*anywhere) for _ in range(w.pick(0, 1, 2, 4))), anchor)
    x.take(*(w.pick(*anywhere) for _ in range(w.pick(0, 1, 3, 6))))
    if w.chance(0.5):
        x.take(w.pick(x.threshold, x.threshold, x.to_bytes, x.to_bytes, x.quantize, x.halve))
        x.take(*(w.pick(x.move, x.choose, x.crop) for _ in range(w.pick(0, 0, 1, 2))))
    constants = {each.name for each in w.constants}
    return w.model([each for each in dict.fromkeys([x.x, *x.outputs]) if each.name not in constants]), w
