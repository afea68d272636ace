"""A Resize with links on both sides, as one node.

The steps see the tensor with the axes that the Resize itself has: the *frame*. A *view* gives the frame's axis for each
axis of a value before or after it.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._graph.builder import INT64, Tensor
from ortops._graph.facts import Unsupported, element_type
from ortops._schema.operators import OPERATORS
from ortops._schema.shapes.chain import NEW_AXIS
from ortops._schema.steps import CROPS, MOST_STEPS, Step, spell_steps
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.rules.resize import count_of
from ortops.rewrite.rules.resize_chains.anchors import Anchor
from ortops.rewrite.rules.resize_chains.links import MOST_COLOURS, Link, Part
from ortops.rewrite.rules.runtime_layouts import TO_FIRST, TO_LAST
from ortops.rewrite.writing.emitter import Emitter
from ortops.rewrite.writing.kernels import emit

_AMOUNTS = {"Slice": ("starts", "ends"), "CenterCropPad": ("crop_shape",), "Pad": ("pads", "pads")}
_INPUTS = [each.name for each in OPERATORS["Resize"].inputs]


@dataclasses.dataclass
class _Spelling:
    """Takes the links in turn, and refuses one that the operator has no room for."""

    steps: list[Step] = dataclasses.field(default_factory=list)
    attributes: dict[str, Any] = dataclasses.field(default_factory=dict)
    amounts: dict[str, list[Part]] = dataclasses.field(default_factory=dict)
    may_crop_on: bool = False  # A second Slice joins the first, unless a Resize or a Pad stands between them.

    def add(self, link: Link, view: Sequence[int]) -> None:
        axes, channels = [view[axis] for axis in link.axes], None if link.channels is None else view[link.channels]
        if NEW_AXIS in (*axes, channels):
            raise Unsupported("it works along an axis that the Resize does not have")
        if channels is not None and self.attributes.setdefault("channel_axis", channels) != channels:
            raise Unsupported("its channels lie on another axis")
        steps = link.steps
        if axes:
            op = steps[0].op
            listed = self.attributes.setdefault("crop_axes" if op in CROPS else "pad_axes", [])
            if listed and not (op == "Slice" and self.may_crop_on and set(axes).isdisjoint(listed)):
                raise Unsupported("there is room for one crop and one Pad")
            steps, self.may_crop_on = () if listed else steps, op == "Slice"
            listed += axes
            for name, part in zip(_AMOUNTS[op], link.amounts, strict=True):
                self.amounts.setdefault(name, []).append(part)
        self.steps += steps
        if self.attributes.get("channel_axis") in self.attributes.get("crop_axes", ()) or len(self.steps) >= MOST_STEPS:
            raise Unsupported("it takes another pass")


@dataclasses.dataclass(frozen=True)
class Chain:
    anchor: Anchor
    shapes: Shapes
    before: tuple[Link, ...] = ()
    after: tuple[Link, ...] = ()

    @property
    def source(self) -> ir.Value:
        return self.before[0].source if self.before else self.anchor.source

    @property
    def result(self) -> ir.Value:
        return self.after[-1].result if self.after else self.anchor.result

    @property
    def links(self) -> tuple[Link, ...]:
        return (*self.before, *self.after)

    @property
    def summary(self) -> str:
        return ", ".join(dict.fromkeys(node.op_type for link in self.links for node in link.nodes))

    @property
    def types(self) -> tuple[ir.DataType, ir.DataType]:
        own = self.anchor.source, self.anchor.result
        return element_type(self.source, *own), element_type(self.result, *own)

    def has_colours(self, axis: int) -> bool:
        """Tells whether the frame's axis is known to be short, and is not resized to a long one."""
        numbers = [self.shapes.of(value)[axis].number for value in (self.anchor.source, self.anchor.result)]
        return any(numbers) and max(filter(None, numbers)) <= MOST_COLOURS

    @property
    def transposes_long_axes(self) -> bool:
        """An axis of a photo that stays counts as short, whatever is known of it."""
        if not self.links:
            return False
        given, (old, new) = self.spelled().attributes, map(self.shapes.of, (self.anchor.source, self.anchor.result))
        is_photo = self.source.dtype == ir.DataType.UINT8
        staying = [
            axis for axis, length in enumerate(old) if is_photo and length.number is None and length == new[axis]
        ]
        axes = [axis for axis in range(len(old)) if axis not in staying and not self.has_colours(axis)]
        stored = given.get("input_axes", range(len(old)))
        places = [stored[axis] for axis in given.get("output_axes", axes) if axis in axes and stored[axis] != NEW_AXIS]
        return places != sorted(places)

    def spelled(self) -> _Spelling:
        """Raises Unsupported if the links do not fit into one node."""
        spelling = _Spelling(attributes=dict(self.anchor.attributes))
        frame = list(range(len(self.shapes.of(self.anchor.source)))) if self.links else []
        views = [frame]
        for link in reversed(self.before):
            later = dict(zip(link.moves, views[0], strict=True))
            views.insert(0, [later.get(axis, NEW_AXIS) for axis in range(len(self.shapes.of(link.source)))])
        for link, view in zip(self.before, views, strict=False):
            spelling.add(link, view)
        spelling.steps.append(Step(self.anchor.step))
        spelling.may_crop_on, view = False, frame
        for link in self.after:
            spelling.add(link, view)
            view = [NEW_AXIS if axis == NEW_AXIS else view[axis] for axis in link.moves]
        if not all((views[0], view)) and self.links:
            raise Unsupported("no list of axes stands for a scalar")
        if views[0] != frame:
            spelling.attributes["input_axes"] = [views[0].index(x) if x in views[0] else NEW_AXIS for x in frame]
        if view != frame:
            spelling.attributes["output_axes"] = view
        if (channels := spelling.attributes.get("channel_axis")) is not None and not self._may_be_channels(channels):
            raise Unsupported("it works along an axis that is resized")
        return spelling

    def _only_copies_integers(self) -> bool:
        """As nearest does between a DequantizeLinear and its inverse."""
        if [link.op_type for link in self.links] != ["DequantizeLinear", "QuantizeLinear"] or len(self.before) != 1:
            return False
        first, last = ([step.constants for step in link.steps if step.constants] for link in self.links)
        is_copied = self.anchor.attributes["mode"] == "nearest" and "roi" not in self.anchor.inputs
        return is_copied and first == last[::-1] and all(link.channels is None for link in self.links)

    def _may_be_channels(self, axis: int) -> bool:
        """Any other axis would be right too, but slow."""
        old, new = (self.shapes.of(value) for value in (self.anchor.source, self.anchor.result))
        if None not in (old[axis].number, new[axis].number) or old[axis] == new[axis]:
            return old[axis] == new[axis]
        is_short = any((length.number or np.inf) <= MOST_COLOURS for length in (old[axis], new[axis]))
        return is_short or (axis == 1 and len(old) >= 4)

    def write(
        self,
        emitter: Emitter,
        source: Tensor,
        wanted: ir.DataType | None,
        channels_last: Sequence[bool] = (False, False),
    ) -> Tensor:
        """Without a type, it gives the result's shape. `channels_last` transposes the source, or the result."""
        builder, spelling = emitter.builder, self.spelled()
        inputs: dict[str, Tensor | ir.Value] = {"X": source}
        for name, given in self.anchor.inputs.items():
            if isinstance(given, np.ndarray):
                inputs[name] = builder.lift(given, ir.DataType.DOUBLE)
            else:
                inputs[name] = given if name == "sizes" else _untyped(emitter, given).cast(ir.DataType.DOUBLE)
        inputs |= {name: _integers(emitter, parts) for name, parts in spelling.amounts.items()}
        if wanted != source.dtype:
            inputs["like"] = builder.lift(0, wanted or INT64)
        settings: dict[str, Any] = spelling.attributes | ({} if wanted else {"shape_only": 1})
        if channels_last[0]:
            axes = settings.get("input_axes", range(len(TO_FIRST)))
            settings["input_axes"] = [axis if axis == NEW_AXIS else TO_FIRST[axis] for axis in axes]
        if channels_last[1]:
            settings["output_axes"] = [settings.get("output_axes", range(len(TO_LAST)))[axis] for axis in TO_LAST]
        steps = [Step("Resize")] if wanted == source.dtype and self._only_copies_integers() else spelling.steps
        if steps != [Step("Resize")]:
            settings |= {name: each for name, each in spell_steps(steps).items() if each}
        result = emit(builder, "Resize", [inputs.get(name) for name in _INPUTS], settings)
        for link in self.links:
            emitter.assumes |= link.assumes
        return result


def _untyped(emitter: Emitter, value: ir.Value) -> Tensor:
    return Tensor(emitter.builder, value, value.dtype or ir.DataType.UNDEFINED)


def _integers(emitter: Emitter, parts: Sequence[Part]) -> Tensor:
    found = []
    for value, group in itertools.groupby(parts, key=lambda part: part[0]):
        places = [place for _, each in group for place in each]
        if (data := emitter.shapes.constant(value)) is not None:
            found.append(data.ravel()[places].tolist())
        else:
            whole = _untyped(emitter, value).cast(INT64)
            found.append(whole if places == list(range(count_of(value, emitter.shapes) or 0)) else whole.take(places))
    if all(isinstance(each, list) for each in found):
        return emitter.builder.lift(list(itertools.chain(*found)))
    first, *others = map(emitter.builder.lift, found)
    return first.concat(*others) if others else first
