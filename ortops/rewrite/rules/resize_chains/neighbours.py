"""What must stay outside a chain, so that ONNX Runtime runs the nodes around it as it did."""

from __future__ import annotations

from ortops._graph.nodes import consumers
from ortops._schema.steps import ARITHMETIC
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.rules.half_precision import Runtime
from ortops.rewrite.rules.resize_chains.links import HALF, Link
from ortops.rewrite.rules.runtime_layouts import is_prepared_input

_FUSED_INTO_LAYERS = (*ARITHMETIC, "Clip", "Relu", "Sigmoid")


def may_fold(link: Link, shapes: Shapes, *, is_after: bool) -> bool:
    """Between two nodes that it runs in float32, ONNX Runtime drops both Casts, and the rounding with them."""
    if link.op_type not in ("Cast", "CastLike") or not link.steps:
        return True
    runtime = Runtime(shapes.opset)
    if link.source.dtype == HALF:
        # Behind the Resize, ONNX Runtime has rounded what the operator would not.
        return not is_after and not runtime.is_wide(link.source)
    return link.result.dtype != HALF or not any(map(runtime.reads_wide, consumers(link.result)))


def starts_chain(link: Link) -> bool:
    """What lies before it belongs to a quantized layer."""
    return link.op_type == "DequantizeLinear"


def ends_chain(link: Link) -> bool:
    return link.op_type == "QuantizeLinear"


def may_start(link: Link, shapes: Shapes) -> bool:
    """Inside a network, arithmetic is the end of a layer, a normalization or an activation, and is fused with that."""
    return link.op_type not in _FUSED_INTO_LAYERS or is_prepared_input(link.source, shapes)
