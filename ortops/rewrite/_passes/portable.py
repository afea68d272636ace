"""Embeds the standard form of our nodes as local functions, which a loaded kernel of the same name overrides.

There is one function for each operator, because ONNX Runtime 1.20 ignores overloads and calls the last. Where an
operator's nodes need different bodies, the function holds them all and the attribute `__variant` picks one.
"""

from __future__ import annotations

import dataclasses

import onnx_ir as ir

from ortops._graph.builder import INT64, Builder, Tensor
from ortops._graph.facts import is_ours
from ortops._graph.nodes import nodes_of, root_graphs, subgraphs
from ortops._schema.operators import DOMAIN, OPERATORS
from ortops.rewrite._passes import annotate, hiding, optional_inputs, standard
from ortops.rewrite._passes.rewrite import Rewrite
from ortops.rewrite.standard import expand, input_types

_VARIANT = "__variant"  # onnx's checker lets attributes with two underscores pass
_FUNCTIONS_IR_VERSION = 8
_BRANCHING_OPSET = 16  # CastLike, and control flow on bfloat16
_CONTROL_FLOW = ("If", "Loop", "Scan")


def strip(model: ir.Model) -> None:
    """Undoes `embed`, so that a portable model can be rewritten again."""
    for key in [key for key in model.functions if key[0] == DOMAIN and key[1] in OPERATORS]:
        del model.functions[key]
    for node in filter(is_ours, nodes_of(*root_graphs(model))):
        node.attributes.pop(_VARIANT, None)


def embed(rewrite: Rewrite) -> None:
    nodes = standard.prepare(rewrite)
    # ONNX Runtime cannot inline a function within one that it inlines itself, such as SequenceMap.
    bodies = (body for node in rewrite.nodes() if node.op_type not in _CONTROL_FLOW for body in subgraphs(node))
    for node in dict.fromkeys(filter(is_ours, nodes_of(*bodies))):
        standard.expand_node(rewrite, node)
    nodes = list(filter(is_ours, nodes))
    groups = [group for name in OPERATORS if (group := [node for node in nodes if node.op_type == name])]
    for group in groups:
        optional_inputs.make_uniform(group, rewrite.opset)
    variants = [_variants(group, rewrite.opset) for group in groups]
    if any(len(each) > 1 for each in variants):
        standard.prepare(rewrite, _BRANCHING_OPSET)
    for each in variants:
        if len(each) > 1:
            _undeclare_in_bodies(rewrite.model, [node for nodes in each for node in nodes])
        function = _function(each, rewrite.opset)
        rewrite.model.functions[function.identifier()] = function
    rewrite.model.ir_version = max(rewrite.model.ir_version, _FUNCTIONS_IR_VERSION)
    rewrite.changed()


def _undeclare_in_bodies(model: ir.Model, calls: list[ir.Node]) -> None:
    """In a body, ONNX Runtime loses the result of an If that it inlines, if it folds a Shape node that reads it."""
    for call in calls:
        if call.graph is not model.graph and not call.outputs[0].is_graph_output():
            annotate.declare(call.outputs[0], None)


def _parameters(node: ir.Node) -> list[ir.Value]:
    return [ir.Value(name=each.name) for each in OPERATORS[node.op_type].inputs[: len(node.inputs)]]


def _plain_body(node: ir.Node, opset: int) -> ir.Graph:
    builder, parameters = Builder(opset), _parameters(node)
    result = expand(node, builder, parameters)
    return ir.Graph(parameters, [result], nodes=builder.nodes, opset_imports={"": opset})


def _variants(nodes: list[ir.Node], opset: int) -> list[list[ir.Node]]:
    """Groups the nodes that can share a body."""
    groups: dict[tuple[object, ...], list[ir.Node]] = {}
    for node in nodes:
        body = ir.to_proto(_plain_body(node, opset)).SerializeToString()
        groups.setdefault((body, *input_types(node)), []).append(node)
    return list(groups.values())


def _function(variants: list[list[ir.Node]], opset: int) -> ir.Function:
    first = variants[0][0]
    names = [each.name for each in OPERATORS[first.op_type].attributes]
    if len(variants) == 1:
        body = _plain_body(first, opset)
    else:
        for index, nodes in enumerate(variants):
            for node in nodes:
                node.attributes.add(ir.AttrInt64(_VARIANT, index))
        body = _switch([nodes[0] for nodes in variants], opset)
        names.append(_VARIANT)
    declared = [ir.Attr(name, ir.AttributeType.UNDEFINED, None) for name in names]
    return ir.Function(DOMAIN, first.op_type, graph=body, attributes=declared)


def _switch(nodes: list[ir.Node], opset: int) -> ir.Graph:
    builder, parameters = Builder(opset), _parameters(nodes[0])
    selector = ir.RefAttr("value_int", _VARIANT, ir.AttributeType.INT)
    variant = Tensor(builder, builder.add("", "Constant", [], {"value_int": selector}), INT64)
    # ONNX Runtime checks and folds even the branches that it never takes.
    result = _choose(variant, list(enumerate(nodes)), hiding.without_shapes(builder, parameters))
    return ir.Graph(parameters, [result], nodes=builder.nodes, opset_imports={"": opset})


def _choose(variant: Tensor, numbered: list[tuple[int, ir.Node]], inputs: list[ir.Value]) -> ir.Value:
    builder = variant.builder
    if len(numbered) == 1:
        node = numbered[0][1]
        typed = [
            builder.add("", "Cast", [value], {"to": int(dtype or 0)})
            for value, dtype in zip(inputs, input_types(node), strict=True)
        ]
        result = expand(node, builder, typed)
        has_image_type = OPERATORS[node.op_type].outputs[0].type_variable == "T"
        return builder.add("", "CastLike", [result, inputs[0]], {}) if has_image_type else result
    middle = len(numbered) // 2
    branches = {}
    for name, half in (("then_branch", numbered[:middle]), ("else_branch", numbered[middle:])):
        inner = Builder(builder.opset)
        result = _choose(dataclasses.replace(variant, builder=inner), half, inputs)
        branches[name] = ir.Graph([], [result], nodes=inner.nodes, name=name)
    return builder.add("", "If", [variant < numbered[middle][0]], branches)
