"""ortops::Resize2D(x, scales)  <->  ortops::Resize2D<__scales = the same numbers>(x, scales)

ONNX Runtime's float16 converter rounds every constant but the scales of a standard Resize. The attribute keeps the
exact ones for the kernel (`cpp_ops/ort/narrowed_scales.cc`), and for the next rewrite.
"""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from ortops._graph.facts import attribute, required_input
from ortops._graph.nodes import constant_of
from ortops._schema.operators import OPERATORS
from ortops.rewrite.rule import Match, for_each
from ortops.rewrite.writing.emitter import Emitter

_SCALES = "__scales"  # onnx's checker lets attributes with two underscores pass
_FLOAT, _FLOAT16 = ir.DataType.FLOAT, ir.DataType.FLOAT16
_TARGETS = {name: i for name, each in OPERATORS.items() for i, x in enumerate(each.inputs) if x.name == "target"}


@for_each(*(f"ortops::{name}" for name in OPERATORS), refused=None)
def take_back(node: ir.Node, emitter: Emitter) -> Match | None:
    """Undoes what the converter did. It also takes off all other notes, which no rule knows."""
    inputs, notes = list(node.inputs), dict.fromkeys(name for name in node.attributes if name.startswith("__"))
    index = _TARGETS.get(node.op_type)
    if index is not None and (target := emitter.input(node, index)).dtype == _FLOAT16:
        given, exact = constant_of(target.value), np.array(attribute(node, _SCALES, ()), np.float32)
        is_noted = given is not None and np.array_equal(exact.astype(np.float16), given)
        scales = target.cast(_FLOAT) if given is None else emitter.builder.lift(exact if is_noted else given, _FLOAT)
        inputs[index] = scales.value
    elif not notes:
        return None
    emitter.copy(node, inputs, **notes)
    return Match(node, emitter)


@for_each(*(f"ortops::{name}" for name in _TARGETS), refused=None)
def note(node: ir.Node, emitter: Emitter) -> Match | None:
    scales = emitter.shapes.constant(required_input(node, _TARGETS[node.op_type]))
    with np.errstate(over="ignore"):
        if scales is None or scales.dtype != np.float32 or np.array_equal(scales.astype(np.float16), scales):
            return None
    emitter.copy(node, None, **{_SCALES: ir.AttrFloat32s(_SCALES, scales.ravel().tolist())})
    return Match(node, emitter)
