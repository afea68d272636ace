"""The operator Resize: a standard node for each of its steps."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops._graph.facts import Unsupported, kind, required_input
from ortops._schema.operators import OPERATORS
from ortops._schema.shapes.chain import NEW_AXIS
from ortops._schema.steps import ARITHMETIC, COMPARISONS, CROPS, RESIZES, Step, read_steps
from ortops.rewrite import ort_bugs
from ortops.rewrite.standard.call import DOUBLE, FLOAT, Call

_NARROW_FLOATS = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)
_SHORTS = (ir.DataType.INT16, ir.DataType.UINT16)
_OPSET_11_ATTRIBUTES = (
    "mode",
    "coordinate_transformation_mode",
    "nearest_mode",
    "cubic_coeff_a",
    "extrapolation_value",
)
_INPUTS = [each.name for each in OPERATORS["Resize"].inputs]


def _rearranged(tensor: Tensor, axes: Sequence[int], rank: int) -> Tensor:
    listed = [axis for axis in axes if axis != NEW_AXIS]
    if left_out := [axis for axis in range(rank) if axis not in listed]:
        tensor = tensor.op("Squeeze", left_out)
    if listed != sorted(listed):
        tensor = tensor.transpose(*map(sorted(listed).index, listed))
    return tensor.unsqueeze(*(place for place, axis in enumerate(axes) if axis == NEW_AXIS))


def _saturated(values: Tensor, dtype: ir.DataType) -> Tensor:
    limits = np.iinfo(dtype.numpy())
    return values.op("Round").where(values > limits.min, limits.min).op("Min", values.like(limits.max)).cast(dtype)


def _area_weights(length: Tensor, resized: Tensor, two_taps: Tensor) -> Tensor:
    """Returns the share of each input, by rows, in each output."""
    inputs, outputs = length.arange().unsqueeze(1), resized.arange()
    low, high = outputs * length / resized, (outputs + 1) * length / resized
    shares = (high.op("Min", inputs + 1) - low.at_least(inputs)).at_least(0) / (high - low)
    first = low.op("Floor")
    position = first + (outputs + 1 - (first + 1) * resized / length).at_least(0)
    pair = (1 - (position.op("Min", length - 1) - inputs).op("Abs")).at_least(0)
    return pair.where(two_taps, shares)


class _Chain:
    def __init__(self, call: Call, inputs: dict[str, Tensor]) -> None:
        self._call, self._inputs, self._builder = call, inputs, inputs["X"].builder

    def _list(self, name: str) -> list[int]:
        return list(self._call.attributes.get(name, ()))

    def _given(self, name: str) -> Tensor | None:
        return self._inputs[name] if name in self._inputs and self._call.length(_INPUTS.index(name), 0) != 0 else None

    def _rank(self) -> int:
        targets = [name for name in ("scales", "sizes") if name in self._inputs and not self._list("axes")]
        counts = (self._call.length(_INPUTS.index(name), 0) or None for name in targets)
        return self._call.known("rank", len(self._list("input_axes")) or None, self._call.rank_beyond(0, 0), *counts)

    def run(self) -> Tensor:
        values = self._inputs["X"]
        result_type = self._inputs.get("like", values).dtype
        if axes := self._list("input_axes"):
            values = _rearranged(values, axes, self._call.known("rank", self._call.rank_beyond(0, 0)))
        steps = read_steps(self._call.attributes)
        if self._must_not_be_transposed(steps, values.dtype):
            values = values.op("Flatten", axis=0).reshape(values.shape())  # No Transpose passes this.
        for step in steps:
            values = self._step(values.cast(FLOAT) if values.dtype in _NARROW_FLOATS else values, step)
        if axes := self._list("output_axes"):
            values = _rearranged(values, axes, self._rank())
        return values.shape() if self._call["shape_only"] else values.cast(result_type)

    def _must_not_be_transposed(self, steps: Sequence[Step], dtype: ir.DataType) -> bool:
        """See TRANSPOSED_CUBIC and TRANSPOSED_AXES in ort_bugs.py. It also rounds channels-last bytes otherwise."""
        axes, before = self._list("input_axes"), kind(required_input(self._call.node, 0).producer())
        if self._call["mode"] == "cubic" or self._list("axes") or Step("CenterCropPad") in steps:
            return axes != sorted(axes) or before in ("Transpose", "Resize", "ortops::Resize")
        first = itertools.takewhile(lambda step: step.op not in RESIZES, steps)
        is_rounded = self._call["mode"] == "linear" and dtype.is_integer() and Step("Cast", to="float32") not in first
        return is_rounded and axes != sorted(axes) and before != "Transpose"

    def _step(self, values: Tensor, step: Step) -> Tensor:
        if step.op in (*ARITHMETIC, *COMPARISONS):
            result_type = ir.DataType.BOOL if step.op in COMPARISONS else None
            result = values.cast(FLOAT).op(step.op, self._constants(step.constants), dtype=result_type)
            return result.cast(result_type or values.dtype)
        if step.op in ("Cast", "Saturate"):
            to = ir.DataType.from_numpy(np.dtype(step.to))
            return values.cast(to) if step.op == "Cast" else _saturated(values.cast(FLOAT), to)
        if step.op in ("Gather", "Softmax"):
            indices = [[int(index) for index in step.constants]] if step.constants else []
            return values.op(step.op, *indices, axis=self._call["channel_axis"])
        if step.op == "AveragePool":
            return values.op(step.op, kernel_shape=self._list("kernel_shape"), strides=self._list("kernel_shape"))
        if step.op == "Slice":
            return values.op(step.op, self._inputs["starts"], self._inputs["ends"], self._list("crop_axes") or None)
        if step.op in ("CenterCropPad", "Pad"):  # ONNX Runtime does not pad 16-bit integers
            return self._padded(values.cast(FLOAT) if values.dtype in _SHORTS else values, step).cast(values.dtype)
        return self._resized(values) if step.op == "Resize" else values.op(step.op)

    def _constants(self, constants: tuple[float, ...]) -> Tensor:
        if len(constants) == 1:
            return self._builder.lift(constants[0], FLOAT)
        axis = self._call["channel_axis"]
        behind = -1 - axis if axis < 0 else self._rank() - 1 - axis
        return self._builder.lift(np.reshape(constants, (-1, *[1] * behind)), FLOAT)

    def _padded(self, values: Tensor, step: Step) -> Tensor:
        if step.op != "Pad":
            self._builder.need(18)
            axes: dict[str, Any] = {"axes": self._list("crop_axes")} if self._list("crop_axes") else {}
            return values.op(step.op, self._inputs["crop_shape"], **axes)
        pads = self._inputs["pads"]
        if listed := self._list("pad_axes"):  # See TRANSPOSED_AXES in ort_bugs.py.
            rank, data = self._rank(), self._call.constant(_INPUTS.index("pads"))
            places = np.full((2, rank), 2 * len(listed))
            places[:, listed] = np.arange(2 * len(listed)).reshape(2, -1)
            pads = (
                pads.concat([0]).take(places.ravel()) if data is None else pads.like(np.append(data, 0)[places.ravel()])
            )
        return values.op("Pad", pads, self._builder.lift(step.constants[0], FLOAT).cast(values.dtype))

    def _may_be_misjudged(self, scales: Sequence[float]) -> bool:
        """For RESIZE_LENGTH. The rule for it would not see into a portable model's function."""
        before = itertools.takewhile(lambda step: step.op not in RESIZES, read_steps(self._call.attributes))
        if any(step.op in (*CROPS, "Pad") for step in before):
            return any(scale * 256 % 1 for scale in scales)
        pairs = itertools.product(self._call.shapes.get(self._call.node.inputs[0]) or (), scales)
        return any(itertools.starmap(ort_bugs.misjudges_scale, pairs))

    def _resized(self, values: Tensor) -> Tensor:
        mode, dtype, scales = self._call["mode"], values.dtype, self._call.constant(_INPUTS.index("scales"))
        if scales is not None and scales.size and (scales == 1).all():
            return values
        if scales is not None and self._may_be_misjudged(scales.tolist()):
            values = ort_bugs.without_lengths(values, self._rank())
        if mode == "area":
            result = self._area(values.cast(DOUBLE if dtype == DOUBLE else FLOAT))
        else:
            result = self._standard(values.cast(FLOAT) if dtype in (*_SHORTS, ir.DataType.BOOL) else values, mode)
        if result.dtype == dtype or mode == "nearest":
            return result.cast(dtype)
        return result.op("Round").cast(dtype) if dtype == ir.DataType.INT32 else _saturated(result, dtype)

    def _standard(self, values: Tensor, mode: str) -> Tensor:
        call = self._call
        given: dict[str, Any] = {name: call[name] for name in _OPSET_11_ATTRIBUTES} | {"mode": mode}
        newer = {"axes": self._list("axes"), "antialias": mode != "nearest" and call["antialias"]}
        if call["keep_aspect_ratio_policy"] != "stretch":
            newer["keep_aspect_ratio_policy"] = call["keep_aspect_ratio_policy"]
        given |= {name: value for name, value in newer.items() if value}
        given["exclude_outside"] = call["exclude_outside"] if mode == "cubic" or newer["antialias"] else 0
        self._builder.need(19 if "half_pixel_symmetric" in given.values() else 18 if any(newer.values()) else 13)
        roi, scales = (self._floats(name) for name in ("roi", "scales"))
        if call["nearest_mode"] != "opset_10":
            return values.op("Resize", roi, scales, self._given("sizes"), **given)
        if scales is None:
            raise Unsupported("opset 10 has no Resize to sizes")
        for bound, rounding in (("Min", "ceil"), ("Max", "floor")):
            given["nearest_mode"] = rounding
            values = values.op("Resize", roi, scales.op(bound, scales.like(1)), **given)
        return values

    def _floats(self, name: str) -> Tensor | None:
        tensor, data = self._given(name), self._call.constant(_INPUTS.index(name))
        return None if tensor is None else tensor.cast(FLOAT) if data is None else self._builder.lift(data, FLOAT)

    def _area(self, values: Tensor) -> Tensor:
        rank, lengths = self._rank(), values.shape().cast(DOUBLE)
        resized = self._standard(values.cast(FLOAT), "nearest").shape().cast(DOUBLE)
        two_taps = (resized - lengths).op("ReduceMax") > 0
        for axis in self._list("axes") or range(rank):
            order = list(range(rank))
            order[axis], order[-1] = order[-1], order[axis]
            weights = _area_weights(lengths.take(axis), resized.take(axis), two_taps).cast(values.dtype)
            values = values.transpose(*order).op("MatMul", weights).transpose(*order)
        return values


def resize(call: Call, *tensors: Tensor | None) -> Tensor:
    return _Chain(call, {name: each for name, each in zip(_INPUTS, tensors, strict=False) if each is not None}).run()
