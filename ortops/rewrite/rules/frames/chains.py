"""Runs of nodes that convert between uint8 frames and floats: casts, scalings, roundings and rearrangements."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Container, Sequence

import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops._graph.facts import Unsupported, element_type, kind, required_input
from ortops._graph.nodes import input_at, only_consumer
from ortops.rewrite.analysis import operators
from ortops.rewrite.analysis.algebra import Element, Expr, Position, product
from ortops.rewrite.analysis.bounds import CLAMPS, SCALINGS
from ortops.rewrite.analysis.positions import axes_for, position_of
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.site import Site
from ortops.rewrite.analysis.tracer import Tracer, is_movement

UINT8, FLOAT = ir.DataType.UINT8, ir.DataType.FLOAT
_TYPES = (UINT8, FLOAT, ir.DataType.INT32, ir.DataType.INT64)
_CASTS = ("Cast", "CastLike")
_LONGEST_CHAIN = 24
# Within these, no step of a scaling rounds a frame's values visibly.
_LARGEST_SCALE, _LARGEST_SHIFT = 2.0**20, 1024


@dataclasses.dataclass(frozen=True)
class Step:
    """A node that treats every element alike, so that it can be repeated in any layout."""

    op_type: str
    numbers: tuple[float | None, ...]  # its other inputs
    dtype: ir.DataType

    def apply(self, tensor: Tensor) -> Tensor:
        if self.op_type in _CASTS:
            return tensor.cast(self.dtype)
        return tensor.op(self.op_type, *(None if each is None else tensor.like(each) for each in self.numbers))


@dataclasses.dataclass(frozen=True)
class Conversion:
    """x × scale + shift, kept between two bounds, and then perhaps rounded."""

    scale: float = 1
    shift: float = 0
    low: float = -math.inf
    high: float = math.inf
    rounding: str = ""  # "nearest" or "down"

    def then(self, step: Step) -> Conversion:
        first, second, *_ = (*step.numbers, None, None)
        if step.op_type in _CASTS and step.dtype == FLOAT:
            return self
        if step.op_type in (*_CASTS, "Round", "Floor"):
            return self._rounded("nearest" if step.op_type == "Round" else "down")
        if step.op_type in CLAMPS:
            low, high = (None, first) if step.op_type == "Min" else (first, second)
            return self._clamped(-math.inf if low is None else low, math.inf if high is None else high)
        if step.op_type in ("Add", "Sub") and first is not None:
            return self._scaled(1, first if step.op_type == "Add" else -first)
        if not first:
            raise Unsupported("it is no plain scaling")
        return self._scaled(first if step.op_type == "Mul" else 1 / first, 0)

    def _scaled(self, scale: float, shift: float) -> Conversion:
        low, high = self.low * scale + shift, self.high * scale + shift
        result = Conversion(self.scale * scale, self.shift * scale + shift, low, high)
        is_mild = 1 / _LARGEST_SCALE < result.scale < _LARGEST_SCALE
        if self.rounding or not is_mild or not abs(result.shift) <= _LARGEST_SHIFT * max(result.scale, 1 / 255):
            raise Unsupported("it is no plain scaling")
        return result

    def _clamped(self, low: float, high: float) -> Conversion:
        if not max(self.low, low) < min(self.high, high) or math.isnan(low) or math.isnan(high):
            raise Unsupported("its bounds cross")
        result = dataclasses.replace(self, low=max(self.low, low), high=min(self.high, high))
        if self.rounding and result != result._rounded(self.rounding):
            raise Unsupported("it clamps whole numbers to a fraction")
        return result

    def _rounded(self, rounding: str) -> Conversion:
        whole = math.floor if rounding == "down" else round
        low, high = (whole(each) if math.isfinite(each) else each for each in (self.low, self.high))
        return dataclasses.replace(self, low=low, high=high, rounding=self.rounding or rounding)


def is_cast(node: ir.Node | None) -> bool:
    return kind(node) in _CASTS


def _data_operand(shapes: Shapes, node: ir.Node) -> int | None:
    """The one input that a node of a chain passes on."""
    operator, result = kind(node), node.outputs[0]
    if len(node.outputs) != 1 or result.dtype not in _TYPES:
        return None
    if not (is_movement(node) or operator in (*SCALINGS, *CLAMPS, *_CASTS, "Round", "Floor")):
        return None
    operands = node.inputs[:1] if operator == "CastLike" else node.inputs
    data = [number for number, value in enumerate(operands) if value is not None and not shapes.is_fixed(value)]
    return data[0] if data == [0] or (data == [1] and operator in ("Add", "Mul", "Max", "Min")) else None


def _step(site: Site, operand: int) -> Step:
    def number(other: int) -> float | None:
        if input_at(site.node, other) is None:
            return None
        if (data := site.constant(other)) is None or data.size != 1:
            raise Unsupported("its operand is not one constant number")
        return data.item()

    operator = kind(site.node)
    operators.check_described(site.node, site.shapes.opset)
    if operator in ("Max", "Min") and len(site.operands) != 2:
        raise Unsupported("it is no plain clamp")
    others = [] if operator in _CASTS else [each for each in site.operands if each != operand]
    return Step(operator, tuple(map(number, others)), element_type(site.output))


class Chain(Tracer):
    """Each node reads the one before it. It traces only where an element comes from, and not its value."""

    def __init__(self, shapes: Shapes, steps: Sequence[tuple[ir.Node, int]]) -> None:
        super().__init__(shapes)
        self._operands = dict(steps)
        self.nodes = list(self._operands)
        self.start, self.end = required_input(*steps[0]), self.nodes[-1].outputs[0]
        self.steps = [_step(shapes.site(node.outputs[0]), operand) for node, operand in steps if not is_movement(node)]
        self.conversion = functools.reduce(Conversion.then, self.steps, Conversion())
        self.source(position_of(axes_for("end", shapes.of(self.end))))

    def enter(self, node: ir.Node, element: Element) -> None:
        if node not in self._operands:
            raise Unsupported("it is not in the chain")

    def apply_rule(self, site: Site, element: Element) -> Expr:
        if is_movement(site.node):
            return super().apply_rule(site, element)
        return site.broadcast(self._operands[site.node], element.position)

    def source(self, position: Position) -> Element:
        """The element of the start that becomes this one of the end."""
        found = self.element(self.end, position).atom
        if not isinstance(found, Element) or found.value is not self.start:
            raise Unsupported("it rearranges the frame irregularly")
        return found


def from_frame(shapes: Shapes, value: ir.Value, replaced: Container[ir.Node]) -> Chain:
    """The nodes that make a float32 value from a uint8 frame."""
    steps: list[tuple[ir.Node, int]] = []
    while len(steps) < _LONGEST_CHAIN and (node := value.producer()) is not None and node not in replaced:
        operand = _data_operand(shapes, node)
        if operand is None or (value.dtype == UINT8 and kind(node) not in ("Transpose", "Unsqueeze")):
            break
        steps.insert(0, (node, operand))
        value = required_input(node, operand)
    if not steps or value.dtype != UINT8 or any(node.outputs[0].dtype not in (UINT8, FLOAT) for node, _ in steps):
        raise Unsupported("it is not made from a uint8 frame")
    chain = Chain(shapes, steps)
    if chain.conversion.rounding or (chain.conversion.low, chain.conversion.high) != (-math.inf, math.inf):
        raise Unsupported("it is not only scaled")
    return chain


def _squeezes(shapes: Shapes, node: ir.Node) -> bool:
    """Also as `frames[0]` does to a batch of one."""
    if kind(node) != "Gather":
        return kind(node) == "Squeeze"
    before, after = shapes.get(node.inputs[0]), shapes.get(node.outputs[0])
    return before is not None and after is not None and len(after) < len(before) and product(after) == product(before)


def to_frame(shapes: Shapes, value: ir.Value) -> Chain:
    """The nodes that make a uint8 frame from a float32 value, which nothing else reads on the way."""
    steps: list[tuple[ir.Node, int]] = []
    while len(steps) < _LONGEST_CHAIN and (node := only_consumer(value)) is not None:
        operand = _data_operand(shapes, node)
        if operand is None or node.inputs[operand] is not value:
            break
        if value.dtype == UINT8 and kind(node) != "Transpose" and not _squeezes(shapes, node):
            break
        steps.append((node, operand))
        value = node.outputs[0]
    if not steps or value.dtype != UINT8:
        raise Unsupported("it does not become a uint8 frame")
    return Chain(shapes, steps)
