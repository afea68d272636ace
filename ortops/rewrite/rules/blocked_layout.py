"""Follows ONNX Runtime's blocked layout (NCHWc) from layer to layer, in onnx-ir or in a ModelProto."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

BETWEEN_LAYERS = "it lies between convolutions, where ONNX Runtime resizes in their blocked layout"
SMALLEST_BLOCK = 8  # A convolution of fewer channels reads them planar.
MOST_NODES = 64  # on either side of the Resize
RESIZES = ("Resize", "Upsample")
LAYERS = ("AveragePool", "Conv", "GlobalAveragePool", "GlobalMaxPool", "MaxPool", "com.microsoft::FusedConv")
# These keep the layout, or become part of the convolution before them. Div and Erf spell Gelu.
KEEPING = frozenset(
    """Add BatchNormalization Cast Clip Concat Div Dropout Erf Gelu HardSigmoid HardSwish Identity LeakyRelu Mul Relu
    Sigmoid Sum Tanh com.microsoft::Gelu com.microsoft::QuickGelu""".split()  # noqa: SIM905
)
_TRANSFORMATIONS = ("align_corners", "asymmetric", "half_pixel")

_Value = TypeVar("_Value")
_Node = TypeVar("_Node")


def has_blocked_mode(settings: Mapping[str, object], opset: int) -> bool:
    """`settings` are a Resize's attributes."""
    transformation, mode = settings.get("coordinate_transformation_mode", "half_pixel"), settings.get("mode", "nearest")
    is_repeating = opset < 11 or (transformation, settings.get("nearest_mode")) == ("asymmetric", "floor")
    return is_repeating if mode == "nearest" else mode == "linear" and transformation in _TRANSFORMATIONS


class Flow(abc.ABC, Generic[_Value, _Node]):
    @abc.abstractmethod
    def maker(self, value: _Value) -> _Node | None: ...

    @abc.abstractmethod
    def readers(self, value: _Value) -> Iterable[_Node]: ...

    @abc.abstractmethod
    def images(self, node: _Node) -> list[_Value]:
        """Its inputs that are not constant."""

    @abc.abstractmethod
    def result(self, node: _Node) -> _Value: ...

    @abc.abstractmethod
    def is_layer(self, node: _Node) -> bool: ...

    @abc.abstractmethod
    def keeps_layout(self, node: _Node) -> bool: ...

    def is_blocked(self, image: _Value) -> bool:
        found = [image]
        for value in found:
            node = self.maker(value)
            if len(found) > MOST_NODES or (node is not None and self.is_layer(node)):
                continue
            if node is None or not self.keeps_layout(node):
                return False
            found += [each for each in self.images(node) if each not in found]
        return True

    def is_used_blocked(self, result: _Value) -> bool:
        found = [result]
        for value in found:
            for reader in self.readers(value):
                if self.is_layer(reader) or len(found) > MOST_NODES:
                    return True
                if not self.keeps_layout(reader):
                    continue
                others = [each for each in self.images(reader) if each not in found]
                if others and all(map(self.is_blocked, others)):
                    return True
                if not others and self.result(reader) not in found:
                    found.append(self.result(reader))
        return False
