"""Writes a sampler of uint8 frames, or for them, with as few passes over the frames as give the same result."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Container, Sequence
from fractions import Fraction
from typing import TypeVar

import numpy as np
import onnx_ir as ir

from ortops._cached import cached
from ortops._graph.builder import Tensor
from ortops._graph.facts import Unsupported, attributes, kind, required_input
from ortops._graph.nodes import readers
from ortops._schema.operators import OPERATORS
from ortops.rewrite.analysis.algebra import Atom, Element, Expr, Length, product
from ortops.rewrite.analysis.bounds import SCALINGS
from ortops.rewrite.analysis.functions import estimate
from ortops.rewrite.analysis.operators.reshaping import RESHAPES
from ortops.rewrite.analysis.positions import axes_for, lengths, position_of
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.tracer import is_movement
from ortops.rewrite.rule import Match
from ortops.rewrite.rules.frames import chains
from ortops.rewrite.rules.frames.chains import UINT8, Chain, Conversion, Step, is_cast
from ortops.rewrite.writing.emitter import Emitter

_WHITE = 255
_UNNOTICED = 1e-4  # of one step of uint8: what rounded constants such as 1/255 leave of a scaling and its inverse

_Item = TypeVar("_Item")


def _relaid(items: Sequence[_Item], is_last: bool, wants_last: bool) -> tuple[_Item, ...]:
    """Moves the channels from one end of the spatial axes to the other."""
    if is_last == wants_last:
        return tuple(items)
    return (items[0], *items[2:], items[1]) if wants_last else (items[0], items[-1], *items[1:-1])


def is_read_once(chain: Chain) -> bool:
    values = [node.outputs[0] for node in chain.nodes]
    return all(len(list(readers(each))) == 1 and not each.is_graph_output() for each in values)


def _quantizes(conversion: Conversion) -> bool:
    return (conversion.rounding, conversion.low, conversion.high) == ("nearest", 0, _WHITE)


class Framed:
    """One of our operators on a float32 image, with the conversions from and to uint8 around it."""

    def __init__(self, node: ir.Node, shapes: Shapes, replaced: Container[ir.Node]) -> None:
        self._node, self._shapes = node, shapes
        self._image, self._result = required_input(node, 0), node.outputs[0]
        self._before: Chain | None = None
        self._after: Chain | None = None
        with contextlib.suppress(Unsupported):
            self._before = chains.from_frame(shapes, self._image, replaced)
        with contextlib.suppress(Unsupported):
            self._after = chains.to_frame(shapes, self._result)

        given = attributes(node, tuple(node.attributes)) if self._before or self._after else {}
        try:
            self._settings = OPERATORS[node.op_type].resolve_attributes(given)
        except ValueError as error:
            raise Unsupported(str(error)) from None
        self._mode = "nearest" if node.op_type == "ResizeNearest" else str(self._settings.get("mode", "linear"))
        self.refusal = self._before and self._after and self._why_not_uint8(self._before, self._after)
        self.keeps_uint8 = bool(self._before and self._after and not self.refusal)
        if self._before and not self.keeps_uint8 and not is_read_once(self._before):
            self._before = None

    def _commutes(self, conversion: Conversion) -> bool:
        """A shift does not reach the zeros around the image."""
        return not conversion.shift or self._settings.get("padding_mode") != "zeros"

    def _why_not_uint8(self, before: Chain, after: Chain) -> str | None:
        """The uint8 kernels round half to even and saturate. The conversions must come to just that."""
        first, last = before.conversion, after.conversion
        if not self._commutes(first):
            return "its padding is not the frame's 0"
        if last.low > 0 or last.high < _WHITE:
            return "its result is clamped to less than the range of uint8"
        if "cubic" in self._mode and (last.low, last.high) != (0, _WHITE):
            return "its result may overshoot, and is not clamped to the range of uint8"
        if self._mode == "nearest" and not any(step.op_type in SCALINGS for step in (*before.steps, *after.steps)):
            return None
        shift = first.shift * last.scale + last.shift - 0.5 * (last.rounding == "down")
        if abs(first.scale * last.scale - 1) * _WHITE + abs(shift) >= _UNNOTICED:
            return "its result is truncated" if last.rounding == "down" else "its result is on another scale"
        # After any other scale, it is rounding errors that decide a tie.
        if last.rounding == "down" and self._mode != "nearest" and math.log2(first.scale).is_integer():
            return "its result's ties are rounded up"
        return None

    def fuse(self) -> Match | None:
        """Takes the layout, and the place for the frame's scaling, that pass over the fewest elements."""
        nodes = [node for chain in (self._before, self._after) if chain for node in chain.nodes]
        if not nodes:
            return None
        passes = (node for node in nodes if kind(node) not in RESHAPES and not (is_cast(node) and is_movement(node)))
        least = math.inf if self.keeps_uint8 else sum(self._size(node.outputs[0]) for node in passes)
        is_last = bool(self._settings["channels_last"])
        may_wait = self._before is not None and self._commutes(self._before.conversion)
        best = None
        for waits, wants_last in itertools.product({False, may_wait}, (is_last, not is_last)):
            emitter = Emitter(self._shapes)
            if (cost := self._write(emitter, wants_last, waits)) < least:
                best, least = emitter, cost
        last = self._after.nodes[-1] if self._after else self._node
        detail = "uint8 frames" if self.keeps_uint8 else "fewer conversions"
        return Match(last, best, detail, [self._node], is_aspect=True) if best else None

    def _size(self, value: ir.Value) -> float:
        return estimate(product(self._shapes.of(value)).substitute(self._scaled_lengths))

    @cached
    def _scaled_lengths(self) -> dict[Atom, Expr]:
        """About how long a resize by scales makes dynamic axes."""
        scales = self._shapes.constant(required_input(self._node, 1)) if "Resize" in self._node.op_type else None
        if scales is None or scales.dtype.kind != "f" or not np.isfinite(scales).all():
            return {}
        first, dims = 1 if self._settings["channels_last"] else 2, self._shapes.of(self._image)
        return {Length(self._result, axis): dims[axis] * Fraction(x) for axis, x in enumerate(scales.tolist(), first)}

    def _steps(self, waits: bool) -> tuple[list[Step], list[Step]]:
        """Those before the operator and those after it. With `waits`, it samples the frame's own values."""
        if self.keeps_uint8:
            return [], []
        early, late = (list(chain.steps) if chain else [] for chain in (self._before, self._after))
        if self._after and _quantizes(self._after.conversion):
            late = [step for step in late if step.op_type in SCALINGS]
        if waits:
            count = int(self._mode != "nearest")  # the Cast
            return early[:count], early[count:] + late
        if self._shapes.is_folded(self._image) and late and late[0].op_type in ("Mul", "Div"):
            return early + late[:1], late[1:]
        return early, late

    def _write(self, emitter: Emitter, wants_last: bool, waits: bool) -> float:
        """Returns how many elements the new nodes pass over."""
        layouts = bool(self._settings["channels_last"]), wants_last
        early, late = self._steps(waits)
        axes = axes_for("image", self._shapes.of(self._image))
        source = self._before.source(position_of(axes)) if self._before else Element(self._image, position_of(axes))
        axes = _relaid(axes, *layouts)
        image = emitter.expand(emitter.block(source, axes), lengths(axes))
        for step in early:
            image = step.apply(image)
        # ONNX Runtime converts a constant once, when it loads the model.
        cost = 0 if self._shapes.is_folded(source.value) else (emitter.passes + len(early)) * self._size(self._image)

        value = emitter.copy(self._node, [image, *self._node.inputs[1:]], channels_last=int(wants_last)).value
        emitter.builder.nodes[-1].meta.update(self._node.meta)
        value.dtype = image.dtype
        samples = Tensor(emitter.builder, value, image.dtype)
        emitter.stands_for(samples, self._result, _relaid(range(len(self._shapes.of(self._result))), *layouts))
        for step in late:
            samples = step.apply(samples)
        if quantizes := self._after is not None and samples.dtype != UINT8:
            # Round, Clip and Cast in one pass. After a Reshape, ONNX Runtime would repeat it before that.
            samples = samples.op("QuantizeLinear", samples.like(1), emitter.builder.lift(0, UINT8), dtype=UINT8)
        emitter.sized(samples, _relaid(self._shapes.of(self._result), *layouts))

        axes = axes_for("output", self._shapes.of(self._after.end if self._after else self._result))
        passes = emitter.passes
        position = self._after.source(position_of(axes)).position if self._after else position_of(axes)
        result = emitter.block(Element(samples.value, _relaid(position, *layouts)), axes)
        emitter.finish(emitter.expand(result, lengths(axes)), lengths(axes))
        return cost + (emitter.passes - passes + len(late) + quantizes) * self._size(self._result)
