"""Attributes on our nodes that keep other tools' work from being lost. The library reads them in `cpp_ops/ort`.

`__lengths` lets ONNX Runtime pass on the lengths that it is given for free dimensions, since a shape function cannot
read sizes or scales. `__scales` holds the scales that a float16 converter would round.
"""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from ortops._graph.builder import Builder, Tensor
from ortops._graph.facts import is_ours
from ortops._graph.nodes import constant_of, input_at, nodes_from, nodes_of, root_graphs
from ortops._schema.operators import OPERATORS, SIZE_INPUTS
from ortops.rewrite._passes.hiding import has_wrong_inference
from ortops.rewrite._passes.rewrite import Rewrite
from ortops.rewrite.analysis.algebra import Dims, Expr
from ortops.rewrite.analysis.shapes import Shapes

_LENGTHS, _SCALES = "__lengths", "__scales"  # onnx's checker lets attributes with two underscores pass
_UNRELATED = (-1.0, 0.0)
_FLOAT, _FLOAT16 = ir.DataType.FLOAT, ir.DataType.FLOAT16


def _target_index(node: ir.Node) -> int | None:
    return next((index for index, each in enumerate(OPERATORS[node.op_type].inputs) if each.name == "target"), None)


def _target(node: ir.Node) -> ir.Value | None:
    index = _target_index(node)
    return None if index is None else input_at(node, index)


def strip(rewrite: Rewrite) -> None:
    """Takes the notes off, and undoes what a float16 converter did to scales."""
    widened = False
    for node in filter(is_ours, rewrite.nodes()):
        node.attributes.pop(_LENGTHS, None)
        noted, target = node.attributes.pop(_SCALES, None), _target(node)
        given = constant_of(target)
        if target is None or not (target.dtype == _FLOAT16 or (given is not None and given.dtype == np.float16)):
            continue
        builder = Builder(rewrite.opset)
        if given is None:
            scales = Tensor(builder, target, _FLOAT16).cast(_FLOAT)
        else:
            exact = np.array(noted.value if noted else given, np.float32)
            scales = builder.lift(exact if np.array_equal(exact.astype(np.float16), given) else given, _FLOAT)
        node.prepend(builder.nodes)
        node.replace_input_with(_target_index(node) or 0, scales.value)
        widened = True
    if widened:
        rewrite.changed()


def _float_scales(node: ir.Node, shapes: Shapes) -> np.ndarray | None:
    target = _target(node)
    scales = constant_of(target)
    scales = shapes.constant(target) if scales is None and target is not None else scales
    return scales if scales is not None and scales.dtype == np.float32 and scales.ndim == 1 else None


def _multiple(length: Expr, source: Dims) -> tuple[float, float]:
    """The axis of which `length` is a whole multiple, and the factor."""
    for axis, other in enumerate(source):
        if length.number is None and other.number is None:
            term = next(term for term in other.terms if term)
            factor = length.terms.get(term, 0) // other.terms[term]
            if factor > 0 and other * factor == length:
                return axis, float(factor)
    return _UNRELATED


def _lengths(node: ir.Node, shapes: Shapes) -> list[tuple[float, float]]:
    """For each axis of the output, an axis of the first input and a scale."""
    source, result = shapes.get(input_at(node, 0)), shapes.get(node.outputs[0])
    if source is None or result is None or not any(each.name in SIZE_INPUTS for each in OPERATORS[node.op_type].inputs):
        return []
    pairs = [_multiple(length, source) for length in result]
    scales = _float_scales(node, shapes)
    if scales is not None and not node.op_type.endswith("Grad"):
        first = 1 if node.attributes.get_int("channels_last") else 2
        pairs = [(axis, 1.0) for axis in range(len(source))]
        pairs[first : first + len(scales)] = enumerate(scales.tolist(), first)
        if len(result) < len(source):
            del pairs[node.attributes.get_int("axis") or 1]
    # Fixed lengths are declared, and the shape function passes the batch on by itself.
    is_needed = any(x.number is None and pair != _UNRELATED for x, pair in zip(result[1:], pairs[1:], strict=False))
    return pairs if is_needed else []


def gather(model: ir.Model, shapes: Shapes) -> list[tuple[ir.Node, ir.Attr]]:
    """Returns the notes without attaching them, since the analysis refuses a node with attributes of that kind."""

    def is_doubtful(node: ir.Node) -> bool:
        return any(map(shapes.is_misjudged, node.outputs)) or has_wrong_inference(shapes, node.outputs[0])

    # A length that ONNX Runtime may have wrong must not spread.
    doubtful = {value for node in nodes_from(model.graph, is_doubtful) for value in node.outputs}
    notes = []
    for node in filter(is_ours, nodes_of(*root_graphs(model))):
        scales = _float_scales(node, shapes)
        with np.errstate(over="ignore"):
            if scales is not None and not np.array_equal(scales.astype(np.float16), scales):
                notes.append((node, ir.AttrFloat32s(_SCALES, scales.tolist())))
        if input_at(node, 0) not in doubtful and (pairs := _lengths(node, shapes)):
            notes.append((node, ir.AttrFloat32s(_LENGTHS, [float(number) for pair in pairs for number in pair])))
    return notes


def attach(notes: list[tuple[ir.Node, ir.Attr]]) -> None:
    for node, note in notes:
        if is_ours(node):
            node.attributes.add(note)
