"""Shape(a value inside a chain)  ->  the same lengths, from the chain's source

They are written as arithmetic where the analysis knows them. Otherwise our operator gives them, and computes nothing.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import onnx_ir as ir

from ortops._graph.facts import Unsupported, attribute, kind
from ortops._graph.nodes import consumers
from ortops.rewrite.analysis.algebra import Element, Expr, Length, lift
from ortops.rewrite.analysis.operators.sources import shape_values
from ortops.rewrite.rule import Match
from ortops.rewrite.rules.resize_chains import anchors
from ortops.rewrite.rules.resize_chains.chain import Chain
from ortops.rewrite.rules.resize_chains.quantized import is_half_of_signed_pair
from ortops.rewrite.writing.emitter import Emitter

_MOST_NODES = 8


def _beginnings(chain: Chain) -> Iterator[Chain]:
    """Yields the chain up to each value inside it."""
    for count, link in enumerate(chain.before, start=1):
        if not is_half_of_signed_pair(link):
            yield Chain(anchors.unchanged(link.result, chain.shapes), chain.shapes, chain.before[:count])
    for count in range(len(chain.after)):
        yield dataclasses.replace(chain, after=chain.after[:count])


def _at_hand(length: Expr, chain: Chain) -> Expr:
    """To measure any other tensor may keep it alive, or change the kernel that makes it."""
    if length.number is None and length in (dims := chain.shapes.of(chain.source)):
        return Length(chain.source, dims.index(length)).expr
    for atom in length.walk():
        is_given = not isinstance(atom, Length | Element) or atom.value is chain.source or not atom.value.producer()
        if not is_given and not isinstance(atom, Element):
            raise Unsupported("it is the length of another tensor")
    return length


def _measure(node: ir.Node, chain: Chain) -> Emitter:
    emitter = Emitter(chain.shapes)
    try:
        dims, own = shape_values(chain.shapes.site(node.outputs[0])), chain.shapes.of(chain.source)
        if set(dims) <= set(own) and any(length.number is None for length in dims):
            whole = emitter.existing(chain.source).shape()
            vector = whole if dims == own else whole.take(list(map(own.index, dims)))
        else:
            vector = emitter.vector([_at_hand(length, chain) for length in dims])
        if sum(kind(each) != "Constant" for each in emitter.builder.nodes) > _MOST_NODES:
            raise Unsupported("our operator is quicker")
        emitter.finish(emitter.sized(vector, [lift(len(dims))]), [lift(len(dims))])
    except Unsupported:
        emitter.builder.discard()
        whole = chain.write(emitter := Emitter(chain.shapes), emitter.existing(chain.source), None)
        axes = range(len(chain.shapes.of(chain.result)))
        if (wanted := axes[attribute(node, "start") : attribute(node, "end")]) != axes:
            whole.take(list(wanted))
    return emitter


def measures(chain: Chain) -> list[Match]:
    found = ((node, part) for part in _beginnings(chain) for node in consumers(part.result) if kind(node) == "Shape")
    inside = [(node, part) for node, part in found if part.result not in (chain.source, chain.result)]
    return [Match(node, _measure(node, part)) for node, part in inside]
