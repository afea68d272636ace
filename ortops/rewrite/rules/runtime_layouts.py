"""Foresees where ONNX Runtime resizes an image in another layout: blocked (NCHWc), or channels-last.

One of our nodes there would cost two changes of layout, which is more than it gains. The layout depends on the CPU and
on the runtime's version, so in doubt a value counts as blocked. Only speed depends on the answer.
"""

from __future__ import annotations

from collections.abc import Callable

import onnx_ir as ir

from ortops._graph.facts import attribute, kind, required_input
from ortops._graph.nodes import consumers, input_at
from ortops.rewrite.analysis.shapes import Shapes

_SMALLEST_BLOCK = 8  # A convolution of fewer channels reads them planar.
_MOST_NODES = 64  # on either side of the Resize
_CONVOLUTIONS = ("Conv", "com.microsoft::FusedConv")
_POOLS = ("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool")
_TRANSFORMATIONS = ("align_corners", "asymmetric", "half_pixel")
# These keep the layout, or become part of the convolution before them. Div and Erf spell Gelu.
_KEEPING = frozenset(
    """Add BatchNormalization Cast Clip Concat Div Dropout Erf Gelu HardSigmoid HardSwish Identity LeakyRelu Mul Relu
    Sigmoid Sum Tanh com.microsoft::Gelu com.microsoft::QuickGelu""".split()  # noqa: SIM905
)


def stays_blocked(resize: ir.Node, shapes: Shapes) -> bool:
    """Tells whether a linear resize would read a blocked image, and its result would be used as one."""
    image = resize.inputs[0]
    if image is None or image.dtype == ir.DataType.DOUBLE or not _has_blocked_kernel(resize, shapes):
        return False
    return _is_blocked(image, shapes) and _is_used_blocked(resize.outputs[0], shapes)


def cancels_transposes(resize: ir.Node) -> bool:
    """Tells whether only elementwise nodes part it from a pair of Transposes. An adjacent pair is ours to fold."""

    def distance(step: Callable[[ir.Node], ir.Node | None], perm: list[int]) -> int | None:
        node, count = step(resize), 0
        while node is not None and kind(node) in (*_KEEPING, "Sub") and count < _MOST_NODES:
            node, count = step(node), count + 1
        is_found = node is not None and kind(node) == "Transpose" and list(attribute(node, "perm", ())) == perm
        return count if is_found else None

    before = distance(lambda node: required_input(node, 0).producer(), [0, 3, 1, 2])
    after = distance(lambda node: next(iter(consumers(node.outputs[0])), None), [0, 2, 3, 1])
    return before is not None and after is not None and before + after > 0 and not reads_frame(resize)


def reads_frame(resize: ir.Node) -> bool:
    """The conversions of a uint8 frame are ours to fold too, with their Transposes."""
    value = required_input(resize, 0)
    for _ in range(_MOST_NODES):
        node = value.producer()
        if node is None or value.dtype == ir.DataType.UINT8 or kind(node) not in (*_KEEPING, "Sub", "Transpose"):
            break
        value = required_input(node, 0)
    return value.dtype == ir.DataType.UINT8


def _has_blocked_kernel(resize: ir.Node, shapes: Shapes) -> bool:
    """That takes whole factors which are known when the model is loaded."""
    transformation = attribute(resize, "coordinate_transformation_mode", "half_pixel")
    if attribute(resize, "mode") == "cubic" or transformation not in _TRANSFORMATIONS:
        return False
    if not all(map(shapes.is_folded, filter(None, resize.inputs[1:]))):
        return False
    scales = input_at(resize, 1 if shapes.opset < 11 else 2)
    factors = attribute(resize, "scales") if scales is None else shapes.constant(scales)
    if factors is not None and len(factors):
        return all(factor % 1 == 0 for factor in factors)
    before, after = (shapes.get(value) or () for value in (resize.inputs[0], resize.outputs[0]))
    pairs = ((old.number, new.number) for old, new in zip(before[2:], after[2:], strict=False))
    return all(old and new and new % old == 0 for old, new in pairs)


def _keeps_layout(node: ir.Node, shapes: Shapes) -> bool:
    return _has_blocked_kernel(node, shapes) if kind(node) in ("Resize", "Upsample") else kind(node) in _KEEPING


def _images(node: ir.Node, shapes: Shapes) -> list[ir.Value]:
    return [value for value in filter(None, node.inputs) if not shapes.is_folded(value)]


def _is_blocked(image: ir.Value, shapes: Shapes) -> bool:
    found = [image]
    for value in found:
        node = value.producer()
        if kind(node) in (*_CONVOLUTIONS, *_POOLS) or len(found) > _MOST_NODES:
            continue
        if node is None or not _keeps_layout(node, shapes):
            return False
        found += [each for each in _images(node, shapes) if each not in found]
    return True


def _is_used_blocked(result: ir.Value, shapes: Shapes) -> bool:
    dims = shapes.get(result)
    if dims and dims[1].number is not None and dims[1].number < _SMALLEST_BLOCK:
        return False
    found = [result]
    for value in found:
        for reader in consumers(value):
            if kind(reader) in (*_CONVOLUTIONS, *_POOLS) or len(found) > _MOST_NODES:
                return True
            if not _keeps_layout(reader, shapes):
                continue
            others = [each for each in _images(reader, shapes) if each not in found]
            if others and all(_is_blocked(each, shapes) for each in others):
                return True
            if not others and reader.outputs[0] not in found:
                found.append(reader.outputs[0])
    return False
