"""What a rule sees of the node that it describes, and the tables that the rules enter themselves in."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
import onnx_ir as ir

from ortops._graph.facts import Unsupported, attribute, element_type, kind, required_input
from ortops._graph.nodes import input_at
from ortops.rewrite.analysis.algebra import Dims, Element, Expr, Position, lift
from ortops.rewrite.analysis.positions import broadcast_position, static

_LONGEST_LIST = 64

_Result = TypeVar("_Result")
Trace = Callable[[Element], Expr]


@dataclasses.dataclass
class Effort:
    """The work on the current question, by all tracers together."""

    depth: int = 0
    steps: int = 0


class Knowledge(Protocol):
    """What rules and tracers may ask about other values. `Shapes` answers, and explains each."""

    opset: int
    effort: Effort
    explained: set[ir.Value]
    tried: set[ir.Value]

    def once(self, function: Callable[..., _Result], *arguments: Hashable) -> _Result: ...
    def of(self, value: ir.Value) -> Dims: ...
    def get(self, value: ir.Value | None) -> Dims | None: ...
    def index(self, value: ir.Value, position: Position) -> Expr: ...
    def constant(self, value: ir.Value) -> np.ndarray | None: ...
    def example(self, value: ir.Value) -> np.ndarray | None: ...
    def is_length(self, expression: Expr) -> bool: ...
    def is_fixed(self, value: ir.Value) -> bool: ...
    def is_folded(self, value: ir.Value) -> bool: ...
    def assume_not_zero(self, length: Expr, value: ir.Value) -> bool: ...


@dataclasses.dataclass(slots=True)
class Site:
    """One output of one node. Inputs are named by their number."""

    shapes: Knowledge
    trace: Trace
    node: ir.Node
    output: ir.Value
    read: list[tuple[Element, Expr]] = dataclasses.field(default_factory=list)  # the operands' elements so far

    @property
    def dims(self) -> Dims:
        return self.shapes.of(self.output)

    @property
    def operands(self) -> range:
        return range(len(self.node.inputs))

    def attribute(self, name: str, default: Any = None) -> Any:
        return attribute(self.node, name, default)

    def dtype(self, operand: int) -> ir.DataType:
        return element_type(required_input(self.node, operand))

    def shape(self, operand: int) -> Dims:
        return self.shapes.of(required_input(self.node, operand))

    def axis(self, default: int = 0) -> int:
        """The attribute `axis`, counted from the front of the first input."""
        return range(len(self.shape(0)))[self.attribute("axis", default)]

    def element(self, operand: int, position: Sequence[Expr]) -> Expr:
        element = Element(required_input(self.node, operand), tuple(position))
        formula = self.trace(element)
        self.read.append((element, formula))
        return formula

    def index(self, operand: int, position: Sequence[Expr]) -> Expr:
        """An element that is used as an index, and so is followed as far as possible whatever is being traced."""
        return self.shapes.index(required_input(self.node, operand), tuple(position))

    def broadcast(self, operand: int, position: Position) -> Expr:
        """The operand's element that broadcasting brings to this position of the output."""
        dims = self.shape(operand)
        return self.element(operand, dims and broadcast_position(position, self.dims, dims))

    def values(self, operand: int, name: str = "") -> list[Expr] | None:
        """A short list that is an input, or in older opsets the attribute `name`. None if it is neither."""
        if name in self.node.attributes.data:
            return [lift(number) for number in self.attribute(name)]
        if (value := input_at(self.node, operand)) is None:
            return None
        dims = self.shapes.of(value)
        if len(dims) > 1 or (dims and static(dims[0]) > _LONGEST_LIST):
            raise Unsupported(f"its input {operand} is not a short list")
        # Far quicker than tracing each element.
        is_shape = (node := value.producer()) is not None and kind(node) == "Shape" and not node.attributes.data
        if node is not None and is_shape and (whole := self.shapes.get(node.inputs[0])):
            return list(whole)
        if (
            value.dtype == ir.DataType.INT64
            and self.shapes.is_folded(value)
            and (data := self.shapes.constant(value)) is not None
        ):
            return list(map(lift, data.ravel().tolist()))
        return [self.index(operand, [lift(i)]) for i in range(static(dims[0]))] if dims else [self.index(operand, [])]

    def constant(self, operand: int) -> np.ndarray | None:
        value = input_at(self.node, operand)
        return None if value is None else self.shapes.constant(value)

    def required_values(self, operand: int, name: str = "") -> list[Expr]:
        if (values := self.values(operand, name)) is None:
            raise Unsupported(f"its input {operand} is missing")
        return values

    def axes(self, operand: int, rank: int) -> list[int] | None:
        values = self.values(operand, "axes")
        return None if values is None else [range(rank)[static(value)] for value in values]


# A shape rule gives None for a length that it cannot tell.
ShapeRule = Callable[[Site], Sequence[Expr | None]]
ElementRule = Callable[[Site, Position], Expr]
_Rule = TypeVar("_Rule")

SHAPE_RULES: dict[str, ShapeRule] = {}
MOVEMENT_RULES: dict[str, ElementRule] = {}
ARITHMETIC_RULES: dict[str, ElementRule] = {}


def rule(table: dict[str, Any], *kinds: str) -> Callable[[_Rule], _Rule]:
    def enter(function: _Rule) -> _Rule:
        table.update(dict.fromkeys(kinds, function))
        return function

    return enter
