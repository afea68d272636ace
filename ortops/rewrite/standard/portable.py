"""Embeds the standard form of our nodes as local functions, which a loaded kernel of the same name overrides.

There is one function for each operator, because of IGNORED_OVERLOADS in ort_bugs.py. Where an
operator's nodes need different bodies, the function holds them all and the attribute `__variant` picks one.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.builder import INT64, Builder, Tensor
from ortops._graph.facts import kind
from ortops._graph.nodes import nodes_of, subgraphs
from ortops._schema.operators import DOMAIN, OPERATORS
from ortops._schema.signature import Operator
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.ort_bugs import VARIANT, is_spelled_out, without_shapes
from ortops.rewrite.rule import Match, Rule, Verdicts, for_all
from ortops.rewrite.standard import expand, input_types
from ortops.rewrite.writing.emitter import Emitter

FUNCTIONS_IR_VERSION = 8
BRANCHING_OPSET = 16  # CastLike, and control flow on bfloat16
_CONTROL_FLOW = ("If", "Loop", "Scan")

Variants = list[list[ir.Node]]  # an operator's nodes, grouped by the body that they can share


def is_embedded(function: ir.Function) -> bool:
    return function.domain == DOMAIN and function.name in OPERATORS


def out_of_reach(shapes: Shapes) -> set[ir.Node]:
    """The nodes that cannot call a function: see FUNCTION_IN_FUNCTION and HALF_AFFINE_GRID in ort_bugs.py."""
    nodes = nodes_of(shapes.model.graph)
    if any(is_spelled_out(node, shapes.opset) for node in nodes):
        return set(nodes)
    return set(nodes_of(*(body for node in nodes if node.op_type not in _CONTROL_FLOW for body in subgraphs(node))))


def _parameters(node: ir.Node) -> list[ir.Value]:
    return [ir.Value(name=each.name) for each in OPERATORS[node.op_type].inputs[: len(node.inputs)]]


def _plain_body(node: ir.Node, shapes: Shapes) -> ir.Graph:
    builder, parameters = Builder(shapes.opset), _parameters(node)
    result = expand(node, builder, parameters, shapes)
    return ir.Graph(parameters, [result], nodes=builder.nodes, opset_imports={"": shapes.opset})


def variants_of(nodes: Sequence[ir.Node], shapes: Shapes) -> list[Variants]:
    groups: dict[str, dict[tuple[object, ...], list[ir.Node]]] = {}
    for node in nodes:
        body = ir.to_proto(_plain_body(node, shapes)).SerializeToString()
        groups.setdefault(node.op_type, {}).setdefault((body, *input_types(node)), []).append(node)
    return [list(each.values()) for each in groups.values()]


def numbering(operators: Sequence[Variants]) -> Rule:
    """Tells each node which body is its own."""
    numbers = {node: i for each in operators if len(each) > 1 for i, nodes in enumerate(each) for node in nodes}

    @for_all(*map(kind, numbers))
    def rule(nodes: Sequence[ir.Node], shapes: Shapes) -> Verdicts:
        for node in nodes:
            (emitter := Emitter(shapes)).copy(node, None, **{VARIANT: numbers[node]})
            yield Match(node, emitter)

    return rule


def function_of(variants: Variants, shapes: Shapes) -> ir.Function:
    first, is_plain = variants[0][0], len(variants) == 1
    names = [each.name for each in OPERATORS[first.op_type].attributes] + [VARIANT] * (not is_plain)
    body = _plain_body(first, shapes) if is_plain else _switch([nodes[0] for nodes in variants], shapes)
    declared = [ir.Attr(name, ir.AttributeType.UNDEFINED, None) for name in names]
    return ir.Function(DOMAIN, first.op_type, graph=body, attributes=declared)


def _switch(nodes: list[ir.Node], shapes: Shapes) -> ir.Graph:
    builder, parameters = Builder(shapes.opset), _parameters(nodes[0])
    selector = ir.RefAttr("value_int", VARIANT, ir.AttributeType.INT)
    variant = Tensor(builder, builder.add("", "Constant", [], {"value_int": selector}), INT64)
    # ONNX Runtime checks and folds even the branches that it never takes.
    result = _choose(variant, list(enumerate(nodes)), without_shapes(builder, parameters), shapes)
    return ir.Graph(parameters, [result], nodes=builder.nodes, opset_imports={"": shapes.opset})


def _may_differ(operator: Operator) -> bool:
    """Tells whether the result's type is that of an input, and so may differ from node to node."""
    return operator.outputs[0].type_variable in ("T", "U")


def _choose(variant: Tensor, numbered: list[tuple[int, ir.Node]], inputs: list[ir.Value], shapes: Shapes) -> ir.Value:
    builder = variant.builder
    if len(numbered) == 1:
        node = numbered[0][1]
        typed = [
            builder.add("", "Cast", [value], {"to": int(dtype or 0)})
            for value, dtype in zip(inputs, input_types(node), strict=True)
        ]
        result = expand(node, builder, typed, shapes)
        operator = OPERATORS[node.op_type]
        pairs = zip(operator.inputs, inputs, strict=False)
        alike = [value for each, value in pairs if each.type_variable == operator.outputs[0].type_variable]
        return builder.add("", "CastLike", [result, *(alike or inputs)[:1]], {}) if _may_differ(operator) else result
    middle = len(numbered) // 2
    branches = {}
    for name, half in (("then_branch", numbered[:middle]), ("else_branch", numbered[middle:])):
        inner = Builder(builder.opset)
        result = _choose(dataclasses.replace(variant, builder=inner), half, inputs, shapes)
        branches[name] = ir.Graph([], [result], nodes=inner.nodes, name=name)
    return builder.add("", "If", [variant < numbered[middle][0]], branches)
