"""Evaluates constant subgraphs that no rule describes, with ONNX's reference implementation."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import onnx
import onnx_ir as ir

from ortops.rewrite._analysis.site import Site, kind, static
from ortops.rewrite._graph.facts import Unsupported
from ortops.rewrite._graph.nodes import constant_of

if TYPE_CHECKING:
    from ortops.rewrite._analysis.shapes import Shapes

_MOST_ELEMENTS = 1 << 22
_MOST_BYTES_IN_ALL = 1 << 28
_DEEPEST = 64
# Operators whose reference implementation is vectorised, and leaves no choice that a runtime might make otherwise.
_EVALUATED = frozenset(
    """Abs Add And Cast CastLike Ceil Clip Concat ConstantOfShape Cos CumSum Div Equal Expand EyeLike Flatten Floor
    Gather Greater GreaterOrEqual Identity Less LessOrEqual Max Min Mod Mul Neg Not Or Pad Pow Range Reciprocal
    ReduceMax ReduceMin ReduceProd Reshape Round Sign Sin Slice Split Sqrt Squeeze Sub Tile Transpose Unsqueeze
    Where""".split()  # noqa: SIM905
)


class Constants:
    def __init__(self, shapes: Shapes, opsets: Mapping[str, int]) -> None:
        self._shapes = shapes
        self._opsets = {"": opsets.get("", 1)}
        self._known: dict[ir.Value, np.ndarray | None] = {}
        self._bytes = 0

    def evaluate(self, value: ir.Value, depth: int = 0) -> np.ndarray | None:
        """Returns the value's data, or None if it is not constant or would cost too much."""
        if value not in self._known:
            try:
                self._known[value] = self._evaluate(value, depth)
            except Unsupported:
                self._known[value] = None
        return self._known[value]

    def _evaluate(self, value: ir.Value, depth: int) -> np.ndarray | None:
        node = value.producer()
        if node is None or kind(node) == "Constant":
            return constant_of(value)
        if not self._shapes.is_fixed(value) or depth > _DEEPEST or self._bytes > _MOST_BYTES_IN_ALL:
            return None
        if kind(node) == "Shape":
            site = Site(self._shapes.tracer, node, value)
            return np.array([static(x) for x in site.shape(0)[site.attribute("start") : site.attribute("end")]], "i8")
        if kind(node) not in _EVALUATED or math.prod(map(static, self._shapes.of(value))) > _MOST_ELEMENTS:
            return None
        feeds = {}
        for operand in filter(None, node.inputs):
            feeds[operand.name] = self.evaluate(operand, depth + 1)
            if feeds[operand.name] is None:
                return None
        result = self._run(node, feeds)[node.outputs.index(value)]
        self._bytes += result.nbytes
        return result

    def _run(self, node: ir.Node, feeds: dict) -> list[np.ndarray]:
        from onnx.reference import ReferenceEvaluator  # Slow to import, and few models need it.

        proto = ir.serde.serialize_node(node)
        inputs, outputs = ([onnx.ValueInfoProto(name=name) for name in names] for names in (feeds, proto.output))
        try:
            evaluator = ReferenceEvaluator(onnx.helper.make_graph([proto], "node", inputs, outputs), self._opsets)
            with np.errstate(all="ignore"):
                return [np.asarray(result) for result in evaluator.run(None, feeds)]
        except Exception as error:  # The reference implementation raises whatever NumPy does.
            raise Unsupported(f"it cannot be evaluated: {error}") from error
