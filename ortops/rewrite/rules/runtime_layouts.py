"""Foresees where ONNX Runtime resizes an image in another layout: blocked (NCHWc), or channels-last.

One of our nodes there would cost two changes of layout, which is more than it gains. The layout depends on the CPU and
on the runtime's version, so in doubt a value counts as blocked. Only speed depends on the answer.
"""

from __future__ import annotations

from collections.abc import Callable, Container

import onnx_ir as ir

from ortops._graph.facts import Unsupported, attribute, attributes, kind, required_input
from ortops._graph.nodes import consumers, input_at
from ortops.rewrite.analysis.bounds import CLAMPS, SCALINGS
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.tracer import is_movement
from ortops.rewrite.rules.blocked_layout import (
    BETWEEN_LAYERS,
    KEEPING,
    LAYERS,
    MOST_NODES,
    RESIZES,
    SMALLEST_BLOCK,
    Flow,
    has_blocked_mode,
)

TO_LAST, TO_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
_CONVERSIONS = (*SCALINGS, *CLAMPS, "Cast", "CastLike", "CenterCropPad")
LOOKED_THROUGH = KEEPING.union(_CONVERSIONS, ("Pad", "Resize", "Slice", "Transpose", "Upsample"))


def check_gains(resize: ir.Node, shapes: Shapes, folded: Container[ir.Node | None]) -> None:
    """`folded` are the nodes that ours would take in."""
    image = required_input(resize, 0)
    is_plain = image.dtype in (None, ir.DataType.FLOAT, ir.DataType.FLOAT16) and _has_blocked_kernel(resize, shapes)
    flow, channels = _Flow(shapes), next(iter((shapes.numbers(resize.outputs[0]) or [])[1:]), None)
    is_wide = channels is None or channels >= SMALLEST_BLOCK
    if is_plain and is_wide and flow.is_blocked(image) and flow.is_used_blocked(resize.outputs[0]):
        raise Unsupported(BETWEEN_LAYERS)
    stay = [node not in folded for node in _transposes_around(resize)]
    # The conversions of a frame gain more than its second Transpose costs.
    if any(stay) and (_origin(image, shapes).dtype != ir.DataType.UINT8 or (stay[0] and shapes.device == "cpu")):
        raise Unsupported("it lies between Transposes, which ONNX Runtime cancels through its own Resize")


def is_prepared_input(value: ir.Value, shapes: Shapes) -> bool:
    """Tells whether no layer has made it: it is one of the model's inputs or an image of integers, converted."""
    origin = _origin(value, shapes)
    return origin.producer() is None or (origin.dtype or ir.DataType.FLOAT).is_integer()


def is_frame(value: ir.Value, shapes: Shapes) -> bool:
    """It also has too few channels for the blocked layout."""
    channels = next(iter((shapes.numbers(value) or [])[1:]), None)
    is_narrow = _origin(value, shapes).dtype == ir.DataType.UINT8 if channels is None else channels < SMALLEST_BLOCK
    return is_narrow and is_prepared_input(value, shapes) and not shapes.is_fixed(value)


def _origin(value: ir.Value, shapes: Shapes) -> ir.Value:
    for _ in range(MOST_NODES):
        node = value.producer()
        if node is None or not (is_movement(node) or kind(node) in _CONVERSIONS):
            break
        operands = [each for each in filter(None, node.inputs) if not shapes.is_fixed(each)]
        if (value.dtype or ir.DataType.FLOAT).is_integer() or not operands or (operands[1:] and not is_movement(node)):
            break
        value = operands[0]
    return value


def _transposes_around(resize: ir.Node) -> list[ir.Node]:
    """A pair that ONNX Runtime joins, by moving the first through the nodes between them."""

    def find(step: Callable[[ir.Node], ir.Node | None]) -> ir.Node | None:
        node, count = step(resize), 0
        while node is not None and kind(node) in (*KEEPING, *_CONVERSIONS, "Pad", "Slice") and count < MOST_NODES:
            node, count = step(node), count + 1
        return node if kind(node) == "Transpose" else None

    before = find(lambda node: required_input(node, 0).producer())
    after = find(lambda node: next(iter(consumers(node.outputs[0])), None))
    is_moved = before is not None and list(attribute(before, "perm", ())) in (TO_LAST, TO_FIRST)
    return [before, after] if before and after and is_moved else []


def _has_blocked_kernel(resize: ir.Node, shapes: Shapes) -> bool:
    """That takes whole factors which are known when the model is loaded."""
    is_known = has_blocked_mode(attributes(resize, tuple(resize.attributes)), shapes.opset)
    if not is_known or len(shapes.get(resize.inputs[0]) or TO_LAST) != len(TO_LAST):
        return False
    if not all(map(shapes.is_folded, filter(None, resize.inputs[1:]))):
        return False
    scales = input_at(resize, 1 if shapes.opset < 11 else 2)
    factors = attribute(resize, "scales") if scales is None else shapes.constant(scales)
    if factors is not None and len(factors):
        return all(factor % 1 == 0 for factor in factors)
    before, after = (shapes.get(value) or () for value in (resize.inputs[0], resize.outputs[0]))
    pairs = ((old.number, new.number) for old, new in zip(before[1:], after[1:], strict=False))
    return all(old and new and new % old == 0 for old, new in pairs)


def _reads_halves(node: ir.Node) -> bool:
    before = (value := required_input(node, 0)).producer()
    return (required_input(before, 0) if before and kind(before) == "Cast" else value).dtype == ir.DataType.FLOAT16


class _Flow(Flow[ir.Value, ir.Node]):
    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes

    def maker(self, value: ir.Value) -> ir.Node | None:
        return value.producer()

    def readers(self, value: ir.Value) -> list[ir.Node]:
        return consumers(value)

    def images(self, node: ir.Node) -> list[ir.Value]:
        return [value for value in filter(None, node.inputs) if not self._shapes.is_folded(value)]

    def result(self, node: ir.Node) -> ir.Value:
        return node.outputs[0]

    def is_layer(self, node: ir.Node) -> bool:
        return kind(node) in LAYERS

    def keeps_layout(self, node: ir.Node) -> bool:
        if kind(node) in RESIZES:
            return _has_blocked_kernel(node, self._shapes)
        if kind(node) == "Relu" and self._shapes.opset >= 18 and _reads_halves(node):
            return False  # It has no float16 kernel, and is spelled out with Max.
        # Models from TensorFlow have such Transposes around each convolution, which cancel.
        return kind(node) in KEEPING or (
            kind(node) == "Transpose" and list(attribute(node, "perm", ())) in (TO_LAST, TO_FIRST)
        )
