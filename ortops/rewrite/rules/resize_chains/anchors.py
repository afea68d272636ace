"""Reads a Resize, an Upsample or an AveragePool as the step that the others stand around."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._graph.facts import Unsupported, attribute, attributes, element_type, required_input
from ortops._graph.nodes import input_at
from ortops.rewrite.analysis import operators
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.rules.resize import check_form, count_of


@dataclasses.dataclass(frozen=True)
class Anchor:
    source: ir.Value
    result: ir.Value
    step: str
    attributes: Mapping[str, Any]
    inputs: Mapping[str, ir.Value | np.ndarray] = dataclasses.field(default_factory=dict)


def unchanged(value: ir.Value, shapes: Shapes) -> Anchor:
    """For steps that stand around no Resize."""
    mode = "linear" if value.dtype == ir.DataType.FLOAT else "nearest"
    return Anchor(value, value, "Resize", {"mode": mode}, {"scales": np.ones(len(shapes.of(value)))})


def pool(node: ir.Node, shapes: Shapes) -> Anchor:
    operators.check_described(node, shapes.opset)
    kernel, image = list(attribute(node, "kernel_shape", ())), required_input(node, 0)
    is_padded = any(attribute(node, "pads", ())) or attribute(node, "auto_pad", "NOTSET") not in ("NOTSET", "VALID")
    is_plain = list(attribute(node, "strides", ())) == kernel and set(attribute(node, "dilations", ())) <= {1}
    pairs = zip(shapes.of(image)[2:], kernel, strict=False)
    is_whole = all(length.number is not None and taps > 0 and length.number % taps == 0 for length, taps in pairs)
    if is_padded or not is_plain or (attribute(node, "ceil_mode") and not is_whole):
        raise Unsupported("it does not shrink by a whole factor")
    if element_type(image) != ir.DataType.FLOAT:
        raise Unsupported("it does not compute in float32")
    return Anchor(image, node.outputs[0], "AveragePool", {"mode": "area", "kernel_shape": kernel})


def resize(node: ir.Node, shapes: Shapes) -> Anchor:
    check_form(node, shapes.opset)
    image, given = required_input(node, 0), {"mode": "nearest", **attributes(node, tuple(node.attributes))}
    names: Sequence[str] = ("roi", "scales", "sizes")
    if shapes.opset < 11:
        names, rounding = ("scales",), "opset_10" if shapes.opset == 10 else "floor"
        given |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": rounding}
    inputs: dict[str, ir.Value | np.ndarray] = {}
    for index, name in enumerate(names, start=1):
        if (value := input_at(node, index)) is not None and count_of(value, shapes) != 0:
            data = None if name == "sizes" else shapes.constant(value)
            inputs[name] = value if data is None else data
    if "scales" in given:
        inputs["scales"] = np.array(given.pop("scales"), np.float32)
    if given.get("coordinate_transformation_mode") != "tf_crop_and_resize":
        inputs.pop("roi", None)
    anchor = Anchor(image, node.outputs[0], "Resize", given, inputs)
    _check_is_defined(node, anchor, shapes)
    return anchor


def _check_is_defined(node: ir.Node, anchor: Anchor, shapes: Shapes) -> None:
    """What ONNX Runtime refuses or gets wrong stays with it."""
    given, scales = anchor.attributes, anchor.inputs.get("scales")
    if scales is None and "sizes" not in anchor.inputs:
        raise Unsupported("it has neither scales nor sizes")
    if node.op_type == "Upsample" and isinstance(scales, np.ndarray) and (scales < 1).any():
        raise Unsupported("it has a scale below 1, which Upsample does not allow")
    if given["mode"] not in ("nearest", "linear", *["cubic"] * (shapes.opset >= 11)):
        raise Unsupported(f"there is no {given['mode']} mode in opset {shapes.opset}")
    if "roi" in anchor.inputs and (given["mode"] == "cubic" or given.get("antialias")):
        old, new = (shapes.get(value) or () for value in (anchor.source, anchor.result))
        if not old or (len(old) == 4 and old[1:2] != new[1:2]):
            raise Unsupported("it may crop channels-last, where ONNX Runtime extrapolates in the wrong places")
