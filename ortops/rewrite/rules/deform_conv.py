"""DeformConv(x, w, offset, b, mask)  ->  ortops::DeformConv(x, w, offset, b, mask)

It convolves an image, and the lengths that are known fit each other. The kernel checks the rest as it runs. In float16,
the node stands between Casts, as ONNX Runtime runs its own: weights are then widened once, at load.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops._graph.facts import Unsupported, attributes, check_understood, element_type, required_input
from ortops._graph.nodes import input_at
from ortops._schema.operators import OPERATORS
from ortops.rewrite.rule import Match, for_each, replacement
from ortops.rewrite.writing.emitter import Emitter
from ortops.rewrite.writing.kernels import check_not_folded, check_shapes_fit, emit

_FIRST_OPSET = 19
_ATTRIBUTES = tuple(each.name for each in OPERATORS["DeformConv"].attributes)


def emit_deform_conv(
    emitter: Emitter, node: ir.Node, inputs: Sequence[ir.Value | None], given: Mapping[str, Any]
) -> None:
    builder, dtype = emitter.builder, element_type(*filter(None, inputs), node.outputs[0])
    check_shapes_fit("DeformConv", inputs, given, emitter.shapes)
    wide = ir.DataType.FLOAT if dtype == ir.DataType.FLOAT16 else dtype
    tensors = [each and Tensor(builder, each, dtype).cast(wide) for each in inputs]
    emit(builder, "DeformConv", tensors, given).cast(dtype)


@for_each("DeformConv")
def replace(node: ir.Node, emitter: Emitter) -> Match:
    check_understood(node, _ATTRIBUTES, inputs=5)
    if emitter.shapes.opset < _FIRST_OPSET:
        raise Unsupported(f"DeformConv came with opset {_FIRST_OPSET}")
    inputs = [*(required_input(node, index) for index in range(3)), input_at(node, 3), input_at(node, 4)]
    check_not_folded(node, emitter.shapes)
    emit_deform_conv(emitter, node, inputs, attributes(node, _ATTRIBUTES))
    return replacement(node, emitter)
