"""DeformConv, as a sampler that gathers each filter's taps and a MatMul."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops._graph.facts import Unsupported, attribute, check_understood, element_type, required_input
from ortops._graph.nodes import input_at
from ortops.rewrite.analysis.algebra import ONE, Expr, lift, product
from ortops.rewrite.analysis.functions import quotient
from ortops.rewrite.analysis.positions import axes_for, lengths, position_of
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.rule import Match, for_each, replacement
from ortops.rewrite.writing.emitter import Emitter
from ortops.rewrite.writing.kernels import check_not_folded, emit

_FIRST_OPSET = 19
_ATTRIBUTES = ("dilations", "group", "kernel_shape", "offset_group", "pads", "strides")
_TYPES = (ir.DataType.FLOAT, ir.DataType.DOUBLE, ir.DataType.FLOAT16)
_TWO = lift(2)


class _Geometry:
    """The node's lengths, checked against each other as far as they are known."""

    def __init__(self, node: ir.Node, shapes: Shapes) -> None:
        image, filters = required_input(node, 0), required_input(node, 1)
        if (len(shapes.of(image)), len(shapes.of(filters))) != (4, 4):
            raise Unsupported("it does not convolve an image")
        self.batch, self.channels, *self.pixels = (shapes.length(image, axis) for axis in range(4))
        self.features, depth, *kernel = (shapes.length(filters, axis) for axis in range(4))
        self.strides, self.dilations = (_numbers(node, name, [1, 1], 1) for name in ("strides", "dilations"))
        self.pads = _numbers(node, "pads", [0] * 4, 0)
        self.groups, self.offset_groups = (lift(_numbers(node, name, [1], 1)[0]) for name in ("group", "offset_group"))
        self.kernel = (
            [*map(lift, _numbers(node, "kernel_shape", [1, 1], 1))] if "kernel_shape" in node.attributes else kernel
        )
        if any(length.number is None for length in self.kernel):
            raise Unsupported("the size of its filters is not fixed")
        self.taps, self.size = product(self.kernel), [self._output_length(axis) for axis in range(2)]
        self.sampled_channels = quotient(self.channels, self.offset_groups)
        self.group_features = quotient(self.features, self.groups)

        moved = self.offset_groups * self.taps
        expected = {
            0: [self.batch, depth * self.groups, *self.pixels],
            1: [self.group_features * self.groups, depth, *self.kernel],
            2: [self.batch, moved * 2, *self.size],
            3: [self.features],
            4: [self.batch, moved, *self.size],
        }
        for index, wanted in expected.items():
            if (value := input_at(node, index)) and not _may_be_equal(shapes.of(value), wanted):
                raise Unsupported(f"the shape of '{value.name}' does not fit its attributes and other inputs")
        if not _may_be_equal([self.sampled_channels * self.offset_groups], [self.channels]):
            raise Unsupported("its offset_group does not divide the channels")
        self.depth = depth

    def _output_length(self, axis: int) -> Expr:
        padded = self.pixels[axis] + self.pads[axis] + self.pads[axis + 2]
        slack = padded - (self.kernel[axis] - 1) * self.dilations[axis] - 1
        if slack.number is not None and slack.number < 0:
            raise Unsupported("its filters are larger than the padded image")
        return quotient(slack, lift(self.strides[axis])) + 1


def _numbers(node: ir.Node, name: str, default: list[int], lowest: int) -> list[int]:
    given = attribute(node, name, default)
    numbers = [given] if isinstance(given, int) else list(given)
    if len(numbers) != len(default) or not all(isinstance(each, int) and each >= lowest for each in numbers):
        raise Unsupported(f"its {name} cannot be {given}")
    return numbers


def _may_be_equal(first: Sequence[Expr], second: Sequence[Expr]) -> bool:
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(None in (a.number, b.number) or a == b for a, b in pairs)


@for_each("DeformConv")
def replace(node: ir.Node, emitter: Emitter) -> Match:
    builder, shapes = emitter.builder, emitter.shapes
    check_understood(node, _ATTRIBUTES, inputs=5)
    if builder.opset < _FIRST_OPSET:
        raise Unsupported(f"DeformConv came with opset {_FIRST_OPSET}")
    dtype = element_type(required_input(node, 0), required_input(node, 1), node.outputs[0])
    if dtype not in _TYPES:
        raise Unsupported(f"ONNX Runtime has no MatMul for {dtype.name.lower()}")
    check_not_folded(node, shapes)
    at = _Geometry(node, shapes)

    def operand(index: int, *dims: Expr) -> Tensor:
        return emitter.reshape(Tensor(builder, required_input(node, index), dtype), dims)

    # Each offset group is an image of its own, and the taps' points lie one below the other.
    images, (height, width) = at.batch * at.offset_groups, at.size
    rows = at.taps * height
    offsets = emitter.sized(
        operand(2, images, *at.kernel, _TWO, height, width).transpose(0, 3, 1, 2, 4, 5),
        [images, _TWO, *at.kernel, height, width],
    )
    offsets = emitter.cast(offsets, dtype if dtype == ir.DataType.DOUBLE else ir.DataType.FLOAT)
    points = emitter.combine("Add", offsets, _undeformed(emitter, at, offsets.dtype))
    inputs = [operand(0, images, at.sampled_channels, *at.pixels), emitter.reshape(points, [images, _TWO, rows, width])]
    emit(builder, "FieldWarp", inputs, {"displacement": 0, "reverse_components": 1, "planar_grid": 1})
    samples = Tensor(builder, builder.nodes[-1].outputs[0], dtype)
    emitter.sized(samples, [images, at.sampled_channels, rows, width])
    if input_at(node, 4) is not None:
        samples = emitter.combine("Mul", samples, operand(4, images, ONE, rows, width))

    # Without leading axes, ONNX Runtime joins the product and the bias in a Gemm.
    groups = [at.groups] * (at.groups != 1)
    outer, inner = [at.batch] * (at.batch != 1) + groups, at.depth * at.taps
    columns = emitter.reshape(samples, [*outer, inner, height * width])
    result = operand(1, *groups, at.group_features, inner).op("MatMul", columns)
    if input_at(node, 3) is not None:
        result += operand(3, *groups, at.group_features, ONE)
    emitter.sized(result, [*outer, at.group_features, height * width])
    emitter.finish(result, [at.batch, at.features, height, width])
    return replacement(node, emitter)


def _undeformed(emitter: Emitter, at: _Geometry, dtype: ir.DataType) -> Tensor:
    """Where a plain convolution reads: (y, x), for each tap and output. ONNX Runtime computes it at load if it can."""
    axes = axes_for("deform", (ONE, ONE, *at.kernel, *at.size))
    taps, outputs = position_of(axes[2:4]), position_of(axes[4:])
    places = (outputs[i] * at.strides[i] + taps[i] * at.dilations[i] - at.pads[i] for i in range(2))
    return emitter.concat([emitter.expand(emitter.evaluate(x, axes, dtype), lengths(axes)) for x in places], axis=1)
