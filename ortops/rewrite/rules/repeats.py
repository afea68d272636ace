"""ortops::GridSample(Expand(x), grid)  ->  ortops::GridSample(x, grid)

A sampler reads past whatever repeats a batch of 1, on its image or on its coordinates, if the other one gives the batch
size. Casts, arithmetic and Pads after the repeat are done once. Copies that change nothing are skipped too.
"""

from __future__ import annotations

import contextlib

import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops._graph.facts import Unsupported, element_type, kind, required_input
from ortops.rewrite.analysis import operators
from ortops.rewrite.analysis.algebra import ONE, Element, Index, names_of
from ortops.rewrite.analysis.batches import COORDINATES, has_equal_batches, note_equal_batches
from ortops.rewrite.analysis.functions import broadcast
from ortops.rewrite.analysis.operators.reshaping import RESHAPES
from ortops.rewrite.analysis.operators.slicing import pad_amounts
from ortops.rewrite.analysis.positions import axes_for, position_of
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.tracer import MovementTracer, is_movement
from ortops.rewrite.rule import Match, for_each
from ortops.rewrite.writing.assembly import assemble
from ortops.rewrite.writing.emitter import Emitter

# Their coordinates must have the batch size of another input.
_IMAGE_ONLY = ("DeformableAttention", "LocalCorrelation")
# What prepares an image for sampling, and can as well be done before it is repeated.
_ELEMENTWISE = ("Add", "Cast", "Clip", "Div", "Mul", "Sub")
_MOST_PREPARATIONS = 8
_SELECTIONS = (*RESHAPES, "Slice", "Split", "Transpose")  # They repeat no element.
_LONGEST_TRAIL = 16


class _CopyTracer(MovementTracer):
    def table(self, value: ir.Value) -> None:
        """What a constant holds does not matter here, and is slow to compute."""


class _RepeatTracer(_CopyTracer):
    """Stops at the tensor that is repeated."""

    def __init__(self, shapes: Shapes, batch: Index) -> None:
        super().__init__(shapes)
        self._batch = batch

    def enter(self, node: ir.Node, element: Element) -> None:
        if self._batch not in element.indices:
            raise Unsupported("it is not repeated")
        super().enter(node, element)


def _is_copy(value: ir.Value) -> bool:
    return (node := value.producer()) is not None and is_movement(node)


def _selected_from(value: ir.Value, shapes: Shapes) -> list[ir.Value]:
    """The value, and the tensors that it is only a part or a rearrangement of. This spares most from being traced."""
    found = [value]
    while len(found) < _LONGEST_TRAIL and (node := found[-1].producer()) is not None:
        if kind(node) not in _SELECTIONS and not (kind(node) == "Gather" and shapes.get(node.inputs[1]) == ()):
            break
        found.append(required_input(node, 0))
    return found


def _may_be_repeated(value: ir.Value, shapes: Shapes) -> bool:
    for _ in range(_MOST_PREPARATIONS):
        if _is_copy(value := _selected_from(value, shapes)[-1]):
            return True
        value = _prepared_operand(value, shapes)
    return _is_copy(value)


def _prepared_operand(value: ir.Value, shapes: Shapes) -> ir.Value:
    """The only operand with the value's batch, if the same is done to each of its images."""
    node, dims = value.producer(), shapes.of(value)
    if node is not None and kind(node) in (*_ELEMENTWISE, "Pad"):
        operators.check_described(node, shapes.opset)
        if kind(node) == "Pad" and pad_amounts(shapes.site(value))[0] == (0, 0):
            return required_input(node, 0)
        batched = {x for x in filter(None, node.inputs) if len(shapes.of(x)) == len(dims) and shapes.of(x)[0] != 1}
        if kind(node) in _ELEMENTWISE and len(batched) == 1:
            return batched.pop()
    raise Unsupported("it is not repeated")


def _unrepeated(emitter: Emitter, value: ir.Value, preparations: int = _MOST_PREPARATIONS) -> Tensor:
    """A tensor that gives the value when its batch is broadcast. Only the run may tell whether that batch is 1."""
    shapes = emitter.shapes
    if not (_is_copy(value) or kind(value.producer()) in _ELEMENTWISE) or shapes.of(value)[:1] in ((), (ONE,)):
        raise Unsupported("it is not repeated")
    batch, *axes = axes_for("copy", shapes.of(value))
    source = _RepeatTracer(shapes, batch).element(value, position_of([batch, *axes])).atom
    if not isinstance(source, Element):
        raise Unsupported("it is a constant")
    own = next((index for index in source.indices if index.name == batch.name), Index(batch.name, ONE))
    if own == batch:
        (first, *others), dims, node = source.position, shapes.of(source.value), source.value.producer()
        if node is None or not preparations or (first, dims[0]) != (batch.expr, batch.length):
            raise Unsupported("it is not repeated")
        if batch.name in names_of(others):
            raise Unsupported("it reads along a diagonal")
        operand = _prepared_operand(source.value, shapes)
        single = _unrepeated(emitter, operand, preparations - 1)
        inputs = [single if each is operand else each for each in node.inputs]
        result = emitter.builder.add("", node.op_type, inputs, dict(node.attributes))
        own = Index(batch.name, emitter.dims(single)[0])
        emitter.sized(Tensor(emitter.builder, result, element_type(source.value)), [own.length, *dims[1:]])
        source = Element(result, (*position_of([own]), *others))
    else:
        source = Element(_original(source.value, shapes), source.position)
    return assemble(emitter, {(): source.expr}, [], [own, *axes], element_type(value))


@for_each(*(f"ortops::{name}" for name in COORDINATES), refused=None)
def skip_repeats(node: ir.Node, first: Emitter) -> Match | None:
    shapes, inputs = first.shapes, list(node.inputs)
    sides = [("image", 0, COORDINATES[node.op_type], first), ("grid", COORDINATES[node.op_type], 0, Emitter(shapes))]
    for name, index, other, emitter in sides[: 1 if node.op_type in _IMAGE_ONLY else 2]:
        with contextlib.suppress(Unsupported):
            if not _may_be_repeated(value := required_input(node, index), shapes):
                continue
            single, batch = _unrepeated(emitter, value), shapes.of(value)[0]
            given = batch if has_equal_batches(node) else (shapes.get(required_input(node, other)) or [ONE])[0]
            if broadcast(emitter.dims(single)[0], given) == broadcast(batch, given):
                inputs[index] = single.value
                emitter.copy(node, inputs)
                return Match(node, emitter, f"one {name} for the batch", is_aspect=True)
    return None


def _original(value: ir.Value, shapes: Shapes) -> ir.Value:
    """The earliest tensor that the value is an unchanged copy of."""
    dims = shapes.get(value)
    if not dims or not _is_copy(value):
        return value
    earlier = _selected_from(value, shapes)
    if not _is_copy(earlier[-1]) and dims not in map(shapes.get, earlier[1:]):
        return value
    position = position_of(axes_for("copy", dims))
    trail = _CopyTracer(shapes).trail(value, position)
    last = max(i for i, x in enumerate(trail) if x.position == position and shapes.get(x.value) == dims)
    # A Reshape copies nothing, and may be there to keep the sampler on its device.
    is_copied = any(kind(node) not in RESHAPES for x in trail[:last] if (node := x.value.producer()))
    return trail[last].value if is_copied else value


@for_each(*(f"ortops::{name}" for name in COORDINATES), refused=None)
def skip_copies(node: ir.Node, emitter: Emitter) -> Match | None:
    inputs = list(node.inputs)
    for index in (0, COORDINATES[node.op_type]):
        inputs[index] = _original(required_input(node, index), emitter.shapes)
    if inputs == list(node.inputs):
        return None
    emitter.copy(node, inputs)
    if has_equal_batches(node):
        note_equal_batches(emitter.builder.nodes[-1])
    return Match(node, emitter)
