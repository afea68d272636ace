"""Frees tensors that only a Shape node still reads, by computing their shape from tensors that are needed anyway."""

from __future__ import annotations

import onnx_ir as ir

from ortops.rewrite._analysis.algebra import Element, Length, lift
from ortops.rewrite._analysis.rules.sources import shape_values
from ortops.rewrite._analysis.shapes import Shapes
from ortops.rewrite._fusions.emitter import Emitter
from ortops.rewrite._graph.facts import as_refusal, kind
from ortops.rewrite._graph.nodes import nodes_of, replace_node, upstream


def release_shape_reads(root: ir.Graph, shapes: Shapes) -> None:
    needed = {value.producer() for value in upstream(root.outputs, stops=lambda node: kind(node) == "Shape")}

    def is_free(value: ir.Value | None) -> bool:
        return value is None or value.producer() is None or value.producer() in needed

    for node in nodes_of(root):
        if kind(node) == "Shape" and node in needed and not is_free(node.inputs[0]):
            emitter = Emitter(shapes)
            try:
                dims = shape_values(shapes.site(node.outputs[0]))
                if all(is_free(x.value) for length in dims for x in length.walk() if isinstance(x, Length | Element)):
                    emitter.finish(emitter.sized(emitter.vector(dims), [lift(len(dims))]), [lift(len(dims))])
                    replace_node(node, emitter.builder.nodes)
            except Exception as error:
                as_refusal(error)
                emitter.builder.discard()
