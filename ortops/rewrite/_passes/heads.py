"""Fuses linear resizes with the nodes that reduce them."""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.facts import Unsupported, as_refusal
from ortops._graph.nodes import replace_node, root_graphs
from ortops.rewrite._passes.rewrite import Rewrite
from ortops.rewrite.rules import heads, squeezes
from ortops.rewrite.rules.resize import only_copies
from ortops.rewrite.rules.shape_reads import release_shape_reads
from ortops.rewrite.writing.emitter import Emitter


def fuse(rewrite: Rewrite) -> None:
    resizes = list(filter(heads.is_linear_resize, rewrite.nodes()))
    if not resizes:
        return
    resized = {node.outputs[0] for node in resizes}
    for node in (node for resize in resizes for node in resize.outputs[0].consumers()):
        if only_copies(node, rewrite.shapes):
            rewrite.record("fused", node, "a copy (it keeps the size)")
            replace_node(node, [ir.node("Identity", node.inputs[:1])])
    if sum(squeezes.settle(node, resized, rewrite.shapes) for node in rewrite.nodes()):
        rewrite.changed()
    if sum(_fuse_heads_of(node, rewrite) for node in resizes):
        for root in root_graphs(rewrite.model):
            release_shape_reads(root, rewrite.shapes)
        rewrite.changed()


def _fuse_heads_of(resize: ir.Node, rewrite: Rewrite) -> int:
    """Returns how many it fused."""
    found: dict[heads.Path, Emitter] = {}
    for path in heads.paths_from(resize):
        try:
            found[path] = heads.write(path, rewrite.shapes)
        except Exception as error:
            rewrite.record("not fused", path.end, str(as_refusal(error)))
    for path in list(found):
        try:
            heads.check_softmax_goes(path, list(found))
        except Unsupported as refusal:
            found.pop(path).builder.discard()
            rewrite.record("not fused", path.end, str(refusal))
    for path, emitter in found.items():
        rewrite.record("fused", path.end, path.operator)
        replace_node(path.end, emitter.builder.nodes)
    return len(found)
