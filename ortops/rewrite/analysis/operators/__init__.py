"""For each operator, the shape of its output and the formula of one element. Importing a rule enters it."""

import functools

import onnx
import onnx_ir as ir

from ortops._graph.facts import Unsupported
from ortops.rewrite.analysis.operators import (
    contractions,
    elementwise,
    layers,
    reshaping,
    samplers,
    scatter,
    slicing,
    sources,
)

__all__ = [
    "check_described",
    "contractions",
    "elementwise",
    "layers",
    "reshaping",
    "samplers",
    "scatter",
    "slicing",
    "sources",
]

# The rules describe the operators of these opsets.
_OLDEST_OPSET, _NEWEST_OPSET = 7, 24


@functools.cache
def _attribute_names(op_type: str, opset: int) -> frozenset[str]:
    opset = min(max(opset, _OLDEST_OPSET), _NEWEST_OPSET)
    defined = next((each for each in (opset, _NEWEST_OPSET) if onnx.defs.has(op_type, each)), None)
    return frozenset(onnx.defs.get_schema(op_type, defined).attributes if defined else ())


def check_described(node: ir.Node, opset: int) -> None:
    """Refuses a standard node with an attribute that its rules were not written for."""
    if (given := node.attributes.data) and node.domain == "":
        for name in given.keys() - _attribute_names(node.op_type, opset):
            raise Unsupported(f"its attribute {name} is not understood")
