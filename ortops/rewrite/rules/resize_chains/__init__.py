"""Div(Cast(Transpose(Slice(Resize(photo)))), 255)  ->  ortops::Resize<steps = "Resize Slice Cast:float32 Div">(photo)

On the CPU, for any Resize or Upsample, and for an AveragePool that shrinks a model's input by a whole factor. The nodes
on both sides become steps, in their own order, as far as each is one (`links.py`), nothing else needs what lies between
them but its shape (`measures.py`), and no neighbour gets a slower kernel (`neighbours.py`, `quantized.py`). The
operator decides at run time which steps may change places, so nothing is proved about sizes or values.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import onnx
import onnx_ir as ir

from ortops._graph.facts import Unsupported, as_refusal, required_input
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.rule import Match, Refusal, Verdicts, for_all
from ortops.rewrite.rules import runtime_layouts
from ortops.rewrite.rules.resize_chains import anchors, conversions, quantized
from ortops.rewrite.rules.resize_chains.chain import Chain
from ortops.rewrite.rules.resize_chains.links import READERS
from ortops.rewrite.rules.resize_chains.measures import measures
from ortops.rewrite.rules.resize_chains.search import longest_chain, stops_at_doubt
from ortops.rewrite.writing.emitter import Emitter
from ortops.rewrite.writing.kernels import check_not_folded

_KINDS = ("Resize", "Upsample", "AveragePool")
_STOCK_TYPES = (None, ir.DataType.FLOAT, ir.DataType.INT32, ir.DataType.UINT8, ir.DataType.INT8)


def may_pool_an_input(nodes: Sequence[onnx.NodeProto], graph: onnx.GraphProto) -> bool:
    """Tells whether only steps lead to some AveragePool. Most pools lie inside a network."""
    pending = [name for node in nodes if node.op_type == "AveragePool" for name in node.input]
    makers = {name: node for node in nodes for name in node.output}
    seen = {"", *(each.name for each in graph.initializer)}.difference(each.name for each in graph.input)
    for name in (name for name in pending if name not in seen):
        seen.add(name)
        if (node := makers.get(name)) is None or node.op_type == "DecodeImage":
            return True
        if node.op_type in (*READERS, "Split"):
            pending += node.input
    return False


def _anchor(node: ir.Node, shapes: Shapes) -> anchors.Anchor | None:
    if node.op_type != "AveragePool":
        anchor = anchors.resize(node, shapes)
        if anchor.source.dtype in _STOCK_TYPES:
            check_not_folded(node, shapes)
        return anchor
    try:
        return anchors.pool(node, shapes) if runtime_layouts.is_frame(required_input(node, 0), shapes) else None
    except Unsupported:
        return None


def _matches(node: ir.Node, shapes: Shapes, folds: bool) -> list[Match]:
    if (anchor := _anchor(node, shapes)) is None:
        return []
    chain = longest_chain(anchor, shapes) if folds else Chain(anchor, shapes)
    if folds and stops_at_doubt(chain) and shapes.optimistic is not None:
        # A Reshape alone copies nothing, and is not worth a guard.
        hoped = longest_chain(anchor, shapes.optimistic)
        chain = max(chain, hoped, key=lambda each: sum(link.op_type != "Reshape" for link in each.links))
    if node.op_type != "AveragePool":
        runtime_layouts.check_gains(node, shapes, [each for link in chain.links for each in link.nodes])
    quantized.write(chain, emitter := Emitter(chain.shapes))
    if not chain.links:
        return [Match(node, emitter, "ai.onnx.contrib::Resize", outcome="replaced")]
    return [*measures(chain), Match(chain.result.producer() or node, emitter, f"Resize (with {chain.summary})", [node])]


def _find(nodes: Sequence[ir.Node], shapes: Shapes, folds: bool) -> Verdicts:
    for node in nodes if shapes.device == "cpu" else ():
        try:
            yield from _matches(node, shapes, folds)
        except Exception as error:
            yield Refusal(node, str(as_refusal(error)), "left")


replace = for_all(*_KINDS)(functools.partial(_find, folds=False))
fuse = for_all(*_KINDS)(functools.partial(_find, folds=True))
fuse_conversions = conversions.fuse
