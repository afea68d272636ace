"""Reads one node, or a few that only choose channels, as steps of the operator Resize."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.facts import Unsupported, element_type, kind, required_input
from ortops._graph.nodes import consumers, input_at
from ortops._schema.shapes.chain import NEW_AXIS
from ortops._schema.steps import ARITHMETIC, COMPARISONS, Step
from ortops.rewrite.analysis import operators
from ortops.rewrite.analysis.algebra import Element, lift
from ortops.rewrite.analysis.assumptions import Assumptions, Equal
from ortops.rewrite.analysis.operators.slicing import pad_amounts
from ortops.rewrite.analysis.positions import axes_for, position_of, static
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.site import Site
from ortops.rewrite.analysis.tracer import MovementTracer

FLOAT, HALF = ir.DataType.FLOAT, ir.DataType.FLOAT16
MOST_COLOURS = 4
_MOST_PICKS = 256
# float32 holds each of their values.
_INTEGERS = (ir.DataType.UINT8, ir.DataType.INT8, ir.DataType.UINT16, ir.DataType.INT16, ir.DataType.BOOL)
_MIRRORED = {"Greater": "Less", "Less": "Greater", "GreaterOrEqual": "LessOrEqual", "LessOrEqual": "GreaterOrEqual"}

Part = tuple[ir.Value, Sequence[int]]  # some elements of a list of integers


@dataclasses.dataclass(frozen=True)
class Link:
    """What makes `result` from `source`: first the steps, and then the axes move. Axes are those of the source."""

    nodes: tuple[ir.Node, ...]  # the result's maker comes last
    source: ir.Value
    moves: Sequence[int]  # for each axis of the result, the one that it was
    steps: Sequence[Step] = ()
    channels: int | None = None  # the axis that the steps depend on
    axes: Sequence[int] = ()  # that are cropped or padded
    amounts: Sequence[Part] = ()  # for those: two parts with starts and ends, or with pads, or one with lengths
    assumes: Assumptions = frozenset()

    @property
    def result(self) -> ir.Value:
        return self.nodes[-1].outputs[0]

    @property
    def op_type(self) -> str:
        return self.nodes[-1].op_type


def _link(site: Site, *steps: Step, channels: int | None = None) -> Link:
    return Link((site.node,), required_input(site.node, 0), range(len(site.shape(0))), steps, channels)


def _numbers(site: Site, operand: int) -> np.ndarray:
    if (data := site.constant(operand)) is None or not data.size or np.isnan(data).any():
        raise Unsupported("its operand is not constant")
    return data


def _step(op: str, numbers: np.ndarray | Sequence[float] | float) -> Step:
    return Step(op, tuple(map(float, np.ravel(numbers))))


def _require_type(site: Site, *types: ir.DataType) -> None:
    if site.dtype(0) not in types:
        raise Unsupported("it does not compute in float32")


# ---- values


def _with_constant(site: Site) -> Link:
    op, operand = site.node.op_type, int(site.shapes.is_fixed(required_input(site.node, 0)))
    _require_type(site, FLOAT, *_INTEGERS * (op in ("Min", "Max", *COMPARISONS)))
    if len(site.operands) != 2 or (operand and op == "Div"):
        raise Unsupported("it is no step")
    data, rank = _numbers(site, 1 - operand), len(site.shape(operand))
    varying = [axis + rank - data.ndim for axis, length in enumerate(data.shape) if length > 1]
    if len(varying) > 1 or min(varying, default=0) < 0:
        raise Unsupported("its constant differs from pixel to pixel")
    steps = [_step(_MIRRORED.get(op, op) if operand else op, data)]
    if operand and op == "Sub":
        steps = [_step("Mul", -1), _step("Add", data)]
    moves = [NEW_AXIS] * (data.ndim - rank) + list(range(rank))
    return Link((site.node,), required_input(site.node, operand), moves, steps, next(iter(varying), None))


def _clip(site: Site) -> Link:
    _require_type(site, FLOAT, *_INTEGERS)
    largest = float(np.finfo(np.float32).max)  # ONNX Runtime's bound where there is none
    low, high = (_numbers(site, i).item() if input_at(site.node, i) else largest * (2 * i - 3) for i in (1, 2))
    return _link(site, _step("Max", low), _step("Min", high))


def _unary(site: Site) -> Link:
    op = site.node.op_type
    _require_type(site, ir.DataType.BOOL if op == "Not" else FLOAT)
    spelled = {"Relu": _step("Max", 0), "Neg": _step("Mul", -1), "Not": _step("Equal", 0)}
    return _link(site, spelled.get(op, Step(op)))


def _cast(site: Site) -> Link:
    if (to := element_type(site.output)) == site.dtype(0):
        return _link(site)
    _require_type(site, FLOAT, HALF, *_INTEGERS)
    if to not in (FLOAT, HALF, *_INTEGERS, ir.DataType.INT32, ir.DataType.INT64):
        raise Unsupported("it is no step")
    return _link(site, Step("Cast", to=to.numpy().name))


def _softmax(site: Site) -> Link:
    _require_type(site, FLOAT)
    axis = site.axis(-1 if site.shapes.opset >= 13 else 1)
    if site.shapes.opset < 13 and axis != len(site.shape(0)) - 1:
        raise Unsupported("it runs over all axes from the given one on")
    return _link(site, Step("Softmax"), channels=axis)


def quantization_steps(op_type: str, scale: np.ndarray, zero: np.ndarray, whole: ir.DataType) -> list[Step]:
    if op_type == "DequantizeLinear":
        return [Step("Cast", to="float32"), *[_step("Sub", zero)] * bool(zero.any()), _step("Mul", scale)]
    shift = [_step("Add", zero)] * bool(zero.any())
    return [_step("Div", scale), Step("Round"), *shift, Step("Saturate", to=whole.numpy().name)]


def _quantization(site: Site) -> Link:
    real, whole = site.dtype(0), element_type(site.output)
    real, whole = (real, whole) if site.node.op_type == "QuantizeLinear" else (whole, real)
    scale, zero = _numbers(site, 1), _numbers(site, 2) if input_at(site.node, 2) else np.zeros(1)
    is_plain = not site.attribute("block_size") and site.attribute("precision", 0) in (0, FLOAT)
    if (real, site.dtype(1)) != (FLOAT, FLOAT) or whole not in _INTEGERS or not is_plain or scale.ndim > 1:
        raise Unsupported("it is no step")
    if not all(1e-30 < each < 1e30 for each in scale.ravel()):
        raise Unsupported("its integers may not come back from a round trip")
    steps = quantization_steps(site.node.op_type, scale, zero, whole)
    return _link(site, *steps, channels=site.axis(1) if max(scale.size, zero.size) > 1 else None)


# ---- axes


def _transpose(site: Site) -> Link:
    kept = range(len(site.shape(0)))
    if sorted(order := list(site.attribute("perm", kept[::-1]))) != list(kept):
        raise Unsupported("its perm is no permutation")
    return dataclasses.replace(_link(site), moves=order)


def _reshape(site: Site) -> Link:
    """It adds or drops axes of length 1."""
    old, new, op = site.shape(0), site.dims, site.node.op_type
    if op == "Squeeze" and (axes := site.axes(1, len(old))):
        return dataclasses.replace(_link(site), moves=[axis for axis in range(len(old)) if axis not in axes])
    if [length for length in old if length != 1] != [length for length in new if length != 1]:
        raise Unsupported("it mixes axes")
    unused, moves = list(range(len(old))), list[int]()
    for length in reversed(new):
        while length != 1 and old[unused[-1]] == 1:
            unused.pop()
        moves.insert(0, unused.pop() if unused and old[unused[-1]] == length else NEW_AXIS)
    return dataclasses.replace(_link(site), moves=moves)


# ---- channels


def _gather(site: Site) -> Link:
    axis, picks, dims = site.axis(), _numbers(site, 1), site.shape(0)
    if picks.ndim > 1 or picks.size > _MOST_PICKS or np.abs(picks).max() > 1 << 24:
        raise Unsupported("it does not choose channels")
    is_all = dims[axis] == 1 and picks.size == 1 and picks.item() in (0, -1)
    link = _link(site) if is_all else _link(site, _step("Gather", picks), channels=axis)
    return dataclasses.replace(link, moves=[each for each in link.moves if picks.ndim or each != axis])


def _equal_parts(site: Site) -> Link:
    """A Concat of a Split's equal parts. They are single channels if the image has as many as the model declares."""
    parts = [required_input(site.node, operand) for operand in site.operands]
    split = parts[0].producer()
    if split is None or kind(split) != "Split" or any(part.producer() is not split for part in parts):
        raise Unsupported("it does not choose channels")
    assert isinstance(site.shapes, Shapes)
    inner, source, axis = site.shapes.site(parts[0]), required_input(split, 0), site.axis()
    declared, length, count = site.shapes.declared.get(source), inner.shape(0)[axis], len(split.outputs)
    is_equal = inner.axis() == axis and inner.values(1, "split") is None and length.number is None
    if not is_equal or declared is None or len(declared) != len(site.dims) or declared[axis] != count:
        raise Unsupported("it does not choose channels")
    step, assumed = _step("Gather", [part.index() or 0 for part in parts]), frozenset([Equal(length, lift(count))])
    return Link((split, site.node), source, range(len(site.dims)), [step], axis, assumes=assumed)


def _picks(site: Site) -> Link:
    """Any copies after which each channel is one of the source's."""
    assert isinstance(site.shapes, Shapes)
    dims, op = site.dims, site.node.op_type
    changed = [axis for axis, pair in enumerate(zip(site.shape(0), dims, strict=False)) if pair[0] != pair[1]]
    (axis, *_) = [site.axis()] if op == "Concat" else changed or (op == "Slice" and site.axes(3, len(dims))) or [0]
    if not 0 < static(dims[axis]) <= (MOST_COLOURS if op == "Concat" else _MOST_PICKS):
        raise Unsupported("it does not choose channels")
    whole, tracer = position_of(axes_for("picked", dims)), MovementTracer(site.shapes)
    positions = [(*whole[:axis], lift(channel), *whole[axis + 1 :]) for channel in range(static(dims[axis]))]
    trails = [{each.value: each for each in tracer.trail(site.output, position)[1:]} for position in positions]
    source = next((value for value in trails[0] if all(value in trail for trail in trails)), None)
    if source is None or len(old := site.shapes.of(source)) != len(dims):
        raise Unsupported("it does not choose channels")
    picks = [static(trail[source].position[axis]) for trail in trails]
    wanted = (Element(source, (*whole[:axis], lift(pick), *whole[axis + 1 :])) for pick in picks)
    is_same = all(old[each] == dims[each] for each in range(len(dims)) if each != axis)
    if not is_same or any(trail[source] != each for trail, each in zip(trails, wanted, strict=True)):
        raise Unsupported("it does not choose channels")
    between = [value for trail in trails for value in itertools.takewhile(lambda x: x is not source, trail)]
    is_kept = old == dims and picks == list(range(len(picks)))
    nodes = dict.fromkeys(filter(None, (value.producer() for value in between)))
    return Link((*nodes, site.node), source, range(len(dims)), *() if is_kept else ([_step("Gather", picks)], axis))


# ---- crops and padding


def _region(site: Site, step: Step, axes: Sequence[int], stay: Sequence[bool], *amounts: tuple[int, int]) -> Link:
    """`amounts` name an operand, and where in it those of the axes begin."""
    changed = [number for number, stays in enumerate(stay) if not stays]
    parts = [(required_input(site.node, operand), [first + i for i in changed]) for operand, first in amounts]
    link = dataclasses.replace(_link(site, step), axes=[axes[number] for number in changed], amounts=parts)
    return link if changed else _link(site)


def _crop(site: Site) -> Link:
    old, count = site.shape(0), static(*site.shape(1)[:1])
    if any(step != 1 for step in site.values(4) or ()):
        raise Unsupported("it skips pixels")
    axes = site.axes(3, len(old)) or range(count)
    return _region(site, Step("Slice"), axes, [old[axis] == site.dims[axis] for axis in axes], (1, 0), (2, 0))


def _centre(site: Site) -> Link:
    old = site.shape(0)
    axes = [range(len(old))[axis] for axis in site.attribute("axes") or range(len(old))]
    return _region(site, Step("CenterCropPad"), axes, [old[axis] == site.dims[axis] for axis in axes], (1, 0))


def _pad(site: Site) -> Link:
    _require_type(site, FLOAT, *_INTEGERS)
    if site.attribute("mode", "constant") != "constant":
        raise Unsupported("it does not pad with a constant")
    amounts, value = pad_amounts(site), _numbers(site, 2).item() if input_at(site.node, 2) else 0
    axes = site.axes(3, len(amounts)) or range(len(amounts))
    return _region(site, _step("Pad", value), axes, [amounts[axis] == (0, 0) for axis in axes], (1, 0), (1, len(axes)))


def _colours(site: Site) -> Link:
    """A Slice of a few channels leaves room for a crop, and for constants of each channel."""
    if not any(
        old != new and (old.number or np.inf) <= MOST_COLOURS for old, new in zip(site.shape(0), site.dims, strict=True)
    ):
        raise Unsupported("it does not choose colours")
    return _picks(site)


READERS: dict[str, Sequence[Callable[[Site], Link]]] = {
    **dict.fromkeys((*ARITHMETIC, *COMPARISONS), (_with_constant,)),
    **dict.fromkeys(("Sigmoid", "Round", "Floor", "Ceil", "Relu", "Neg", "Not"), (_unary,)),
    **dict.fromkeys(("Cast", "CastLike"), (_cast,)),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), (_quantization,)),
    **dict.fromkeys(("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"), (_reshape,)),
    **dict.fromkeys(("Expand", "Tile"), (_picks,)),
    "Clip": [_clip],
    "Softmax": [_softmax],
    "Transpose": [_transpose],
    "Gather": [_gather],
    "Concat": [_picks, _equal_parts],
    "Slice": [_colours, _crop, _picks],
    "CenterCropPad": [_centre],
    "Pad": [_pad],
}


def links_to(node: ir.Node | None, shapes: Shapes) -> Iterator[Link]:
    """Yields the ways to read what ends in this node, the best first."""
    if node is None or node.op_identifier() in shapes.model.functions:
        return
    for read in READERS.get(kind(node), ()):
        try:
            operators.check_described(node, shapes.opset)
            link = read(shapes.site(node.outputs[0]))
        except Unsupported:
            continue
        inner = [value for each in link.nodes[:-1] for value in each.outputs]
        if all(not value.is_graph_output() and set(consumers(value)) <= set(link.nodes) for value in inner):
            yield link
