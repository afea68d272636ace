"""What each value follows from: constants, shapes, data or another library's operator."""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.facts import kind
from ortops._schema.operators import DOMAIN
from ortops.rewrite.analysis.site import SHAPE_RULES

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

    def _classify(self, node: ir.Node, has_bodies: bool, reads_static_shape: bool) -> None:
        operands = [value for value in node.inputs if value is not None]
        is_known = node.domain == "" or kind(node) in SHAPE_RULES or node.op_identifier() in self.model.functions
        if self._faults and (fault := next(filter(None, map(self._faults.get, operands)), None)):
            self._faults.update(dict.fromkeys(node.outputs, fault))
        if not is_known or not self._foreign.isdisjoint(operands):
            self._foreign.update(node.outputs)
        if kind(node) in ("Shape", "Size"):
            self._fixed.update(node.outputs)
            if reads_static_shape:
                self._folded.update(node.outputs)
        elif not has_bodies and not _is_random(node):
            if node.domain == "" and self._fixed.issuperset(operands):
                self._fixed.update(node.outputs)
            # ONNX Runtime inlines functions first, and keeps quantised weights quantised.
            can_fold = is_known and node.domain != DOMAIN and node.op_type != "DequantizeLinear"
            if can_fold and self._folded.issuperset(operands):
                self._folded.update(node.outputs)
