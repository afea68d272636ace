"""Keeps ONNX Runtime from believing shapes that may be wrong, where the original model gave it no reason to."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Set

import onnx_ir as ir

from ortops._graph.builder import INT64, Builder
from ortops._graph.facts import Unsupported, is_ours, required_input
from ortops._graph.nodes import nodes_from, subgraphs, upstream
from ortops.rewrite._passes import annotate
from ortops.rewrite._passes.rewrite import Rewrite
from ortops.rewrite.analysis.operators.layers import is_inferred_wrongly
from ortops.rewrite.analysis.shapes import Shapes, believed_lengths

_HIDING_BODY = "unchanged"


def without_shapes(builder: Builder, values: list[ir.Value]) -> list[ir.Value]:
    """Passes values through a Loop of no trips, after which ONNX Runtime believes nothing of their shapes."""
    trip, going_on = ir.val(None, INT64, []), ir.val(None, ir.DataType.BOOL, [])
    carried = [going_on, *(ir.Value() for _ in values)]
    copies = [ir.node("Identity", [value]) for value in carried]
    body = ir.Graph([trip, *carried], [node.outputs[0] for node in copies], nodes=copies, name=_HIDING_BODY)
    inputs = [builder.lift(0).value, builder.lift(True, ir.DataType.BOOL).value, *values]
    builder.nodes.append(ir.node("Loop", inputs, {"body": body}, num_outputs=len(values)))
    return list(builder.nodes[-1].outputs)


def _hide(rewrite: Rewrite, node: ir.Node, index: int) -> None:
    value, builder = required_input(node, index), Builder(rewrite.opset)
    (hidden,) = without_shapes(builder, [value])
    if value.type is not None:
        hidden.type, hidden.shape = value.type, ir.Shape([None] * len(rewrite.shapes.get(value) or value.shape or ()))
        annotate.declare(hidden, hidden.shape)
    node.prepend(builder.nodes)
    node.replace_input_with(index, hidden)


def hide_from_standard_forms(rewrite: Rewrite, wanted: Callable[[ir.Node], bool] = is_ours) -> None:
    """Standard forms read their inputs' shapes, which ONNX Runtime must not answer from a wrong belief."""
    shapes = rewrite.shapes
    for node in filter(wanted, rewrite.nodes()):
        for index, value in enumerate(node.inputs):
            if value is not None and shapes.is_misjudged(value) and not shapes.follows_foreign(value):
                _hide(rewrite, node, index)


def has_wrong_inference(shapes: Shapes, value: ir.Value) -> bool:
    with contextlib.suppress(Unsupported):
        return value.producer() is not None and is_inferred_wrongly(shapes.site(value))
    return False


def contested_values(rewrite: Rewrite) -> set[ir.Value]:
    """Where a declaration contradicts a wrong inference, ONNX Runtime takes the latter once it edits the graph."""
    is_any_wrong = any(
        has_wrong_inference(rewrite.shapes, value) for node in rewrite.nodes() for value in node.outputs[:1]
    )
    return annotate.overruling_declarations(rewrite.model) if is_any_wrong else set()


@dataclasses.dataclass(frozen=True)
class Exposure:
    """Where a rewrite may lead ONNX Runtime to other beliefs than it had of the original."""

    settled: Set[ir.Node] = frozenset()  # it knew every shape before them, so our nodes tell it nothing new
    uncovered: Set[ir.Node] = frozenset()  # a doubted declaration may have overruled what it infers of them


def exposure(rewrite: Rewrite, doubted: Collection[ir.Value], kept: set[ir.Value]) -> Exposure:
    """Takes the original, with the values whose declarations may stop counting, and those whose beliefs must stay."""
    shapes, graph = rewrite.shapes, rewrite.model.graph

    def is_doubtful(node: ir.Node) -> bool:
        operands = filter(None, node.inputs)
        return any(
            believed_lengths(x) is None or shapes.is_misjudged(x) or has_wrong_inference(shapes, x) for x in operands
        )

    unsettled = nodes_from(graph, is_doubtful)
    before = {node for value in upstream(doubted) - kept if (node := value.producer())}
    after = nodes_from(graph, lambda node: any(value in doubted for value in node.outputs))
    return Exposure(set(rewrite.nodes()).difference(unsettled), before.union(after))


def _is_hidden(value: ir.Value) -> bool:
    producer = value.producer()
    return producer is not None and any(body.name == _HIDING_BODY for body in subgraphs(producer))


def hide_from_wrong_inference(rewrite: Rewrite, exposed: Exposure) -> None:
    """Where it is exposed, ONNX Runtime may know more lengths than it did, and infer wrong ones."""
    suspects = set(nodes_from(rewrite.model.graph, is_ours)) - exposed.settled | exposed.uncovered
    for node in filter(suspects.__contains__, rewrite.nodes()):
        if has_wrong_inference(rewrite.shapes, node.outputs[0]) and not _is_hidden(required_input(node, 0)):
            _hide(rewrite, node, 0)
