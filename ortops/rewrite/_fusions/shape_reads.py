"""Frees tensors that only a Shape node still reads, by computing their shape from tensors that are needed anyway."""

from __future__ import annotations

from collections.abc import Mapping

import onnx_ir as ir

from ortops.rewrite._analysis.algebra import Length, lift
from ortops.rewrite._analysis.rules.sources import shape_values
from ortops.rewrite._analysis.shapes import Shapes
from ortops.rewrite._analysis.site import Site, kind
from ortops.rewrite._fusions.emitter import Emitter
from ortops.rewrite._graph.facts import Unsupported
from ortops.rewrite._graph.nodes import nodes_of, replace_node, subgraphs


def needed_nodes(root: ir.Graph) -> set[ir.Node]:
    """The nodes that the outputs depend on, not counting what Shape nodes read."""
    needed: set[ir.Node] = set()
    pending = list(root.outputs)
    while pending:
        node = pending.pop().producer()
        if node is not None and node not in needed:
            needed.add(node)
            pending += [] if kind(node) == "Shape" else filter(None, node.inputs)
            pending += [output for body in subgraphs(node) for output in body.outputs]
    return needed


def release_shape_reads(root: ir.Graph, opsets: Mapping[str, int]) -> None:
    needed = needed_nodes(root)

    def is_free(value: ir.Value | None) -> bool:
        return value is None or value.producer() is None or value.producer() in needed

    reads = [
        node for node in nodes_of(root) if kind(node) == "Shape" and node in needed and not is_free(node.inputs[0])
    ]
    if not reads:
        return
    shapes = Shapes(root, opsets)
    replacements = []
    for node in reads:
        emitter = Emitter(shapes)
        try:
            dims = shape_values(Site(shapes.tracer, node, node.outputs[0]))
            if all(is_free(atom.value) for length in dims for atom in length.walk() if isinstance(atom, Length)):
                emitter.finish(emitter.sized(emitter.vector(dims), [lift(len(dims))]), [lift(len(dims))])
                replacements.append((node, emitter.builder.nodes))
        except Unsupported:
            emitter.builder.discard()
    for node, new_nodes in replacements:
        replace_node(node, new_nodes)
