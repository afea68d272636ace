"""Finds how far a chain reaches on both sides of its Resize."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator

import onnx_ir as ir

from ortops._graph.facts import Unsupported, kind
from ortops._graph.nodes import consumers, readers
from ortops._schema.operators import OPERATORS
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.rule import LOWEST_OPSET
from ortops.rewrite.rules.resize_chains import neighbours
from ortops.rewrite.rules.resize_chains.anchors import Anchor
from ortops.rewrite.rules.resize_chains.chain import Chain
from ortops.rewrite.rules.resize_chains.links import links_to

_MOST_LINKS = 32  # on each side
_LONGEST_DETOUR = 4  # from a tensor to the Concat of its channels


def _is_only_for(value: ir.Value, nodes: Iterable[ir.Node]) -> bool:
    return not value.is_graph_output() and all(map(set(nodes).__contains__, readers(value)))


def _longer_at_the_end(chain: Chain) -> Iterator[Chain]:
    value = ahead = chain.result
    if chain.after and neighbours.ends_chain(chain.after[-1]):
        return
    for _ in range(_LONGEST_DETOUR):
        node = next(readers(ahead), None)
        if node is None or node.graph is not value.graph:
            return
        for link in links_to(node, chain.shapes):
            if (
                link.source is value
                and _is_only_for(value, link.nodes)
                and neighbours.may_fold(link, chain.shapes, is_after=True)
            ):
                yield dataclasses.replace(chain, after=(*chain.after, link))
        if kind(node) not in ("Split", "Slice", "Gather", "Squeeze", "Unsqueeze"):
            return
        ahead = next(filter(consumers, node.outputs), node.outputs[0])


def _longer_at_the_start(chain: Chain, first: Iterable[ir.Node]) -> Iterator[Chain]:
    value, node = chain.source, chain.source.producer()
    if chain.before and neighbours.starts_chain(chain.before[0]):
        return
    # ONNX Runtime gives each reader a DequantizeLinear of its own anyway.
    is_free = kind(node) == "DequantizeLinear" or _is_only_for(value, chain.before[0].nodes if chain.before else first)
    for link in links_to(node, chain.shapes) if is_free and value.graph is chain.result.graph else ():
        is_here = all(each.graph is value.graph for each in link.nodes)
        if (
            is_here
            and not chain.shapes.is_fixed(link.source)
            and neighbours.may_fold(link, chain.shapes, is_after=False)
        ):
            yield dataclasses.replace(chain, before=(link, *chain.before))


def _fits(chain: Chain) -> bool:
    try:
        chain.spelled()
    except Unsupported:
        return False
    return True


def _has_kernel(source: ir.DataType, result: ir.DataType) -> bool:
    return OPERATORS["Resize"].accepts([source, None, None, None, result], {})


def longest_chain(anchor: Anchor, shapes: Shapes, *, forwards: bool = True, backwards: bool = True) -> Chain:
    chain = Chain(anchor, shapes)
    own = list(readers(anchor.source) if anchor.source is anchor.result else filter(None, [anchor.result.producer()]))
    if shapes.opset < LOWEST_OPSET or not shapes.get(anchor.source) or not shapes.get(anchor.result):
        return chain
    for _ in range(_MOST_LINKS * forwards):
        if (longer := next(filter(_fits, _longer_at_the_end(chain)), None)) is None:
            break
        chain = longer
    for _ in range(_MOST_LINKS * backwards):
        if (longer := next(filter(_fits, _longer_at_the_start(chain, own)), None)) is None:
            break
        chain = longer
    while shorter := _shortened(chain):
        chain = shorter
    return chain


def _shortened(chain: Chain) -> Chain | None:
    """Takes a link off an end at which the chain must not stop."""
    if chain.before and not neighbours.may_start(chain.before[0], chain.shapes):
        at_end = False
    elif chain.transposes_long_axes:  # ONNX Runtime's Transpose does that faster.
        at_end = any(link.op_type == "Transpose" for link in chain.after) or not chain.before
    elif chain.links and not _has_kernel(*chain.types):
        at_end = bool(chain.after) and (not chain.before or _has_kernel(chain.types[0], ir.DataType.BOOL))
    else:
        return None
    return Chain(chain.anchor, chain.shapes, chain.before[not at_end :], chain.after[: -1 if at_end else None])


def stops_at_doubt(chain: Chain) -> bool:
    """Tells whether a Reshape beside it would only add or drop axes, were no length 0."""
    for node in filter(None, (chain.source.producer(), *readers(chain.result))):
        if kind(node) == "Reshape":
            site = chain.shapes.site(node.outputs[0])
            try:
                lengths = [each for each in site.required_values(1) if each.number is None]
                if lengths and set(lengths) <= set(site.shape(0)) and not set(lengths) <= set(site.dims):
                    return True
            except Unsupported:
                continue
    return False
