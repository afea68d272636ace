"""Seeded calls of the operator Resize, each beside the standard nodes that it stands for."""

import dataclasses
import math

import numpy as np
from onnx import helper, numpy_helper

from ortops import builders
from ortops._schema.steps import Step, spell_steps

TRANSFORMATIONS = ("half_pixel", "align_corners", "pytorch_half_pixel", "asymmetric", "half_pixel_symmetric")
# The axes that ONNX Runtime interpolates, by rank.
_LINEAR_AXES = {2: [(0, 1)], 3: [(0, 1, 2), (0, 1), (1, 2), (2,)], 4: [(2, 3), (1, 2)], 5: [(2, 3, 4)]}


def _code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@dataclasses.dataclass
class Chain:
    image: np.ndarray
    inputs: dict  # the operator's others, by name
    attributes: dict
    steps: list = dataclasses.field(default_factory=lambda: [Step("Resize")])
    dtype: object = None  # of the result

    def __str__(self):
        return f"{self.image.dtype}{list(self.image.shape)} {self.inputs} {self.attributes} {self.steps} {self.dtype}"

    def _model(self, nodes, constants, dtype, shape=None):
        tensors = [numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()]
        image = helper.make_tensor_value_info("X", _code(self.image.dtype), shape or [None] * self.image.ndim)
        result = helper.make_tensor_value_info(nodes[-1].output[0], _code(dtype), None)
        graph = helper.make_graph(nodes, "chain", [image], [result], tensors)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", 19), builders.opset_import()], ir_version=9
        )

    def ours(self, shape=None):
        dtype = self.dtype or self.image.dtype
        constants = self.inputs | ({"like": np.zeros((), dtype)} if dtype != self.image.dtype else {})
        node = builders.resize(**{name: name for name in constants}, **self.attributes, **spell_steps(self.steps))
        return self._model([node], constants, dtype, shape)

    def stock(self):
        nodes, given, dtype = [], dict(self.attributes), self.image.dtype
        constants = {name: x.astype("f") if x.dtype == np.float64 else x for name, x in self.inputs.items()}
        axis, kernel = given.pop("channel_axis", 1), given.pop("kernel_shape", None)
        crop_axes, orders = given.pop("crop_axes", None), [given.pop(f"{x}_axes", None) for x in ("input", "output")]

        def add(op_type, *others, **attributes):
            names = [x if isinstance(x, str) else f"constant{len(nodes)}_{i}" for i, x in enumerate(others)]
            constants.update({name: x for name, x in zip(names, others, strict=True) if not isinstance(x, str)})
            source = nodes[-1].output[0] if nodes else "X"
            nodes.append(helper.make_node(op_type, [source, *names], [f"value{len(nodes)}"], **attributes))

        if orders[0]:
            add("Transpose", perm=orders[0])
        for op, numbers, to in self.steps:
            if op == "Resize":
                add(op, *(name * (name in constants) for name in ("roi", "scales", "sizes")), **given)
            elif op == "AveragePool":
                add(op, kernel_shape=kernel, strides=kernel)
            elif op == "Slice":
                add(op, "starts", "ends", np.int64(crop_axes))
            elif op == "CenterCropPad":
                add(op, "crop_shape", axes=crop_axes)
            elif op == "Pad":
                add(op, "pads", np.array(numbers[0], dtype))
            elif op in ("Gather", "Softmax"):
                add(op, *[np.int64(numbers)] * bool(numbers), axis=axis)
            elif op == "Saturate":
                add("QuantizeLinear", np.float32(1), np.zeros((), to))
            elif op == "Cast":
                add(op, to=_code(to))
            else:
                behind = [1] * (self.image.ndim - 1 - axis)
                add(op, *[np.array(numbers, dtype).reshape(-1, *behind)] * bool(numbers))
            dtype = to or (bool if op.startswith(("Greater", "Less")) else dtype)
        if orders[1]:
            add("Transpose", perm=orders[1])
        return self._model(nodes, constants, dtype)


def _pick(rng, *options):
    return options[rng.integers(len(options))]


def _lengths(rng, count, elements):
    """Log-uniform lengths whose product is at most `elements`."""
    shares = (
        rng.dirichlet(np.ones(count)) if rng.random() < 0.5 else np.full(count, 1 / count) * rng.uniform(0.6, 1, count)
    )
    return [max(1, round(x)) for x in math.exp(rng.uniform(0, 1) ** 0.5 * math.log(elements)) ** shares]


def random_image(rng, shape, dtype):
    """Noise, or areas that are even, or ramps: the latter two make sums that lie on a tie or a whole number."""
    kind = rng.integers(3)
    values = (
        rng.integers(0, 256, shape) if kind == 0 else sum(np.indices(shape, sparse=True)) // (1 if kind == 1 else 24)
    )
    values = (values * _pick(rng, 1, 51) + 255) % 256
    if np.dtype(dtype).kind == "f":
        return ((values - 100) / 37).astype(dtype)
    return (values - 128 * (np.dtype(dtype).kind == "i")).astype(dtype)


def _draw_form(rng, dtype):
    """Returns a rank, the axes to resize, and the attributes of the filter: any that ONNX Runtime has."""
    mode = _pick(rng, "nearest", "linear", "linear", "linear", "cubic")
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": _pick(rng, "half_pixel", _pick(rng, *TRANSFORMATIONS)),
    }
    if mode == "nearest":
        rank = _pick(rng, 1, 2, 3, 4, 4, 4, 5, 6)
        attributes["nearest_mode"] = _pick(rng, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
        return (
            rank,
            _pick(rng, range(rank), range(rank)[-2:], range(rank)[-3:-1] or [0], [rng.integers(rank)]),
            attributes,
        )
    rank = _pick(rng, 2, 4, 4) if mode == "cubic" else _pick(rng, 2, 3, 4, 4, 4, 5)
    axes = _pick(rng, *_LINEAR_AXES[rank])
    if rng.random() < 0.4 or (mode == "cubic" and (np.dtype(dtype).kind != "f" or axes == (1, 2))):
        attributes["antialias"] = 1
    if mode == "cubic" or "antialias" in attributes:
        attributes |= {"exclude_outside": _pick(rng, 0, 1), "cubic_coeff_a": _pick(rng, -0.75, -0.5)}
    return rank, axes, attributes


def draw_resize(rng, elements, dtype=None):
    """A Resize alone. Neither its input nor its output has many more than `elements`."""
    dtype = dtype or _pick(rng, "float32", "float32", "float32", "uint8", "uint8", "int8", "float16", "int32")
    rank, axes, attributes = _draw_form(rng, dtype)
    axes = [int(axis) for axis in axes]
    others = [axis for axis in range(rank) if axis not in axes]
    shape = np.ones(rank, np.int64)
    if others:
        shape[others[-1]] = _pick(rng, 1, 2, 3, 3, 4, *_lengths(rng, 1, elements**0.7) * 3)
        shape[others[0]] *= _pick(rng, 1, 1, 1, 2, 3)
    room = max(elements // shape.prod(), 1)
    shape[axes] = _lengths(rng, len(axes), room)
    sizes, factor = shape.copy(), _pick(rng, None, None, 2, 0.5, 1.5, 0.75, 1 / 3, 4)
    if factor and factor > 1:
        shape[axes] = np.ceil(shape[axes] / factor)
    sizes[axes] = np.ceil(shape[axes] * factor) if factor else _lengths(rng, len(axes), room)
    if rng.random() < 0.1:
        sizes[axes[-1]] = shape[axes[-1]]
    listed = axes if rng.random() < 0.3 else list(range(rank))
    if listed is axes:
        attributes["axes"] = axes
    inputs = {"sizes": sizes[listed]}
    if rng.random() < 0.3:
        extra = _pick(rng, 0.01, 0.4) * (sizes != shape)
        inputs = {"scales": np.float32((sizes + extra) / shape)[listed].astype(np.float64)}
    elif listed is axes and rng.random() < 0.5:
        attributes["keep_aspect_ratio_policy"] = "not_larger" if factor is None else "not_smaller"
    # There, ONNX Runtime extrapolates as if the channels came first.
    is_misplaced = rank == 4 and axes == [1, 2] and ("antialias" in attributes or attributes["mode"] == "cubic")
    if rng.random() < 0.15 and not is_misplaced:
        attributes |= {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.5}
        ends = np.float32([rng.uniform(-0.2, 0.5, len(listed)), rng.uniform(0.5, 1.2, len(listed))])
        inputs["roi"] = ends[:: _pick(rng, 1, 1, -1)].ravel().astype(np.float64)
    return Chain(random_image(rng, tuple(shape), dtype), inputs, attributes)


class _Steps:
    """Draws steps that fit the values before them."""

    def __init__(self, rng, chain, shape):
        self.rng, self.chain, self.shape, self.dtype = rng, chain, list(shape), chain.image.dtype.name
        self.axis, chain.steps = chain.attributes["channel_axis"], []

    def add(self, op, *constants, to=""):
        self.chain.steps.append(Step(op, tuple(float(np.float32(x)) for x in constants), to))
        self.dtype = to or ("bool" if op.startswith(("Greater", "Less")) else self.dtype)

    def maybe(self, chance):
        return self.rng.random() < chance

    def affine(self):
        if self.dtype != "float32":
            self.add("Cast", to="float32")
            self.add("Div", 64)
        for op in ("Mul", "Sub", "Div", "Add"):
            if self.maybe(0.4):
                self.add(op, *self.rng.uniform(0.5, 1.5, _pick(self.rng, 1, max(self.shape[self.axis], 1))))

    def gather(self, count):
        self.add("Gather", *self.rng.integers(-self.shape[self.axis], self.shape[self.axis], count))
        self.shape[self.axis] = count

    def crop(self):
        rng, inputs = self.rng, self.chain.inputs
        axes = self.chain.attributes["crop_axes"] = rng.permutation(len(self.shape))[: rng.integers(1, 3)].tolist()
        lengths = np.int64(self.shape)[axes]
        if self.maybe(0.3):
            lengths = inputs["crop_shape"] = rng.integers(1, lengths + 3)
            self.add("CenterCropPad")
        else:
            starts = rng.integers(0, lengths // 2 + 1)
            ends = rng.integers(starts + 1, lengths + 3)
            inputs |= {"starts": starts - lengths * rng.integers(2), "ends": ends}
            lengths = np.minimum(ends, lengths) - starts
            self.add("Slice")
        for axis, length in zip(axes, lengths.tolist(), strict=True):
            self.shape[axis] = length

    def pad(self):
        rank = len(self.shape)
        pads = self.rng.integers(0, 4, (2, rank)) * (self.rng.random(rank) < 0.5)
        pads[0] -= (np.int64(self.shape) > 1) * self.maybe(0.2)
        self.chain.inputs["pads"] = pads.ravel()
        self.shape = (self.shape + pads.sum(0)).tolist()
        self.add("Pad", 3)

    def end(self):
        ending = self.rng.integers(9)
        if ending < 6:
            self.affine()
        if ending == 0:
            self.add("Sigmoid")
        if ending <= 1:
            self.add(_pick(self.rng, "Greater", "GreaterOrEqual", "Less", "LessOrEqual"), 0.61803)
        if ending == 1:
            self.add("Cast", to=_pick(self.rng, "uint8", "float32"))
        if ending == 2:
            self.add("Max", 0), self.add("Min", 1), self.add("Mul", 255)
            if self.maybe(0.5):
                self.add(_pick(self.rng, "Round", "Floor", "Ceil"))
            self.add("Cast", to=_pick(self.rng, "uint8", "uint8", "int32", "int64"))
        if ending == 3:
            self.add("Div", 0.0473), self.add("Round"), self.add("Add", 3)
            self.add("Saturate", to=_pick(self.rng, "uint8", "int8"))
        if ending == 4:
            self.add("Cast", to="float16")


def draw_chain(rng, elements, resized_shape):
    """A Resize with steps around it. resized_shape(chain) runs one that has none."""
    chain = draw_resize(rng, elements, _pick(rng, "float32", "uint8", "uint8", "int8"))
    shape, resized = chain.image.shape, list(resized_shape(chain))
    if 0 in resized:
        return chain
    staying = [axis for axis in range(len(shape)) if shape[axis] == resized[axis]]
    axis = chain.attributes["channel_axis"] = (
        staying[-1] if staying and rng.random() < 0.9 else int(rng.integers(len(shape)))
    )
    steps = _Steps(rng, chain, shape)
    if steps.maybe(0.2):
        steps.gather(shape[axis])
    if steps.maybe(0.5):
        steps.affine()
    steps.add("Resize")
    steps.shape = resized
    for index in rng.permutation(5):
        if steps.maybe(0.3):
            if index == 4:
                steps.affine(), steps.add("Softmax")
            else:
                (steps.crop, steps.pad, steps.affine, lambda: steps.gather(int(rng.integers(1, 5))))[index]()
    steps.end()
    chain.dtype = steps.dtype
    for name in ("input_axes", "output_axes"):
        if steps.maybe(0.4):
            order = [k for k in range(len(shape)) if k != axis]
            order.insert(_pick(rng, len(order), min(1, len(order))), axis)
            order = order if steps.maybe(0.8) else rng.permutation(len(shape)).tolist()
            if name == "input_axes":
                chain.image, order = np.ascontiguousarray(chain.image.transpose(order)), np.argsort(order).tolist()
            chain.attributes[name] = order
    return chain
