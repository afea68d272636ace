"""What each value follows from: constants, shapes, data or another library's operator."""

from __future__ import annotations

import onnx_ir as ir

from ortops._schema.operators import DOMAIN
from ortops.rewrite.analysis.site import SHAPE_RULES

MEASURES = ("Shape", "Size")
RANDOM = ("Random", "Bernoulli", "Multinomial")


def _is_random(node: ir.Node) -> bool:
    return node.op_type.startswith(RANDOM) or (node.op_type == "Dropout" and any(node.inputs[2:]))


class Provenance:
    """`Shapes` fills it in, node by node."""

    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self._fixed: set[ir.Value] = set()
        self._folded: set[ir.Value] = set()
        self._foreign: set[ir.Value | None] = set()
        self._faults: dict[ir.Value | None, str] = {}

    def is_fixed(self, value: ir.Value) -> bool:
        """Tells whether the value follows from constants and shapes alone."""
        return value in self._fixed

    def is_folded(self, value: ir.Value) -> bool:
        """Tells whether ONNX Runtime computes the value once, when it loads the model."""
        return value in self._folded

    def follows_foreign(self, value: ir.Value) -> bool:
        """Tells whether it comes after another library's operator, where declarations are all that anyone knows."""
        return value in self._foreign

    def fault_before(self, value: ir.Value) -> str | None:
        """A limit or a fault that left a shape on the way to this value unknown."""
        return self._faults.get(value)

    def _classify(self, node: ir.Node, operator: str, has_bodies: bool, reads_static_shape: bool) -> None:
        operands, outputs, domain = set(node.inputs) - {None}, node.outputs, node.domain
        is_known = not domain or operator in SHAPE_RULES or node.op_identifier() in self.model.functions
        if self._faults and (fault := next(filter(None, map(self._faults.get, node.inputs)), None)):
            self._faults.update(dict.fromkeys(outputs, fault))
        if not is_known or not self._foreign.isdisjoint(operands):
            self._foreign.update(outputs)
        if operator in MEASURES:
            self._fixed.update(outputs)
            if reads_static_shape:
                self._folded.update(outputs)
            return
        is_fixed = not domain and operands <= self._fixed
        # ONNX Runtime inlines functions first, and keeps quantised weights quantised.
        is_folded = operands <= self._folded and is_known and domain != DOMAIN and node.op_type != "DequantizeLinear"
        if (is_fixed or is_folded) and not has_bodies and not _is_random(node):
            self._fixed.update(outputs if is_fixed else ())
            self._folded.update(outputs if is_folded else ())
