"""The part of a model that decides whether its resampling nodes are left, as a small model of its own.

That is what their constant inputs are computed from, and the layers around each Resize. Where it is cut off, a rule
sees an input or an output, which is no reason to leave a node. ONNX's inference gives the shapes there.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable

import onnx

from ortops.rewrite.analysis.site import MOVEMENT_RULES
from ortops.rewrite.glance.links import Links
from ortops.rewrite.rules.blocked_layout import LAYERS, MOST_NODES, RESIZES
from ortops.rewrite.rules.resize_chains.links import READERS
from ortops.rewrite.rules.runtime_layouts import LOOKED_THROUGH

_STEPS = LOOKED_THROUGH.union(MOVEMENT_RULES, READERS)
_REASONS_TO_LEAVE = frozenset([*LAYERS, "Transpose"])


def _walk(links: Links, start: int, step: Callable[[int], Iterable[int]], ends: Container[str] = ()) -> list[int]:
    """The nodes on one side that the rules look through, and the layers at which they stop."""
    found = list(dict.fromkeys(step(start)))
    for count, node in enumerate(found):
        if count > MOST_NODES or links.kinds[node] in ends:
            break
        if links.kinds[node] in _STEPS:
            found += [each for each in dict.fromkeys(step(node)) if each not in found]
    return [node for node in found if links.kinds[node] in _STEPS or links.kinds[node] in LAYERS]


def _around(links: Links, node: int) -> list[int] | None:
    """None if it is plain that the node will be replaced."""
    if links.fixed.issuperset(links.inputs[node]):
        after = _walk(links, node, links.after, _REASONS_TO_LEAVE)
        return [node, *after] if after and links.kinds[after[-1]] == "Transpose" else [node]
    if links.kinds[node] == "AveragePool":
        return [node, *_walk(links, node, links.before)]
    if links.kinds[node] == "RoiAlign" and any(each.s == b"max" for each in links.nodes[node].attribute):
        return [node]
    if links.kinds[node] not in RESIZES:
        return None
    before, after = _walk(links, node, links.before), _walk(links, node, links.after, LAYERS)
    if any(_REASONS_TO_LEAVE.isdisjoint(links.kinds[each] for each in side) for side in (before, after)):
        return None
    # What its result is joined with decides too.
    joins = (each for each in after if len(links.before(each)) > 1)
    return [node, *before, *after, *(x for each in joins for x in _walk(links, each, links.before))]


def excerpt(links: Links, resampling: Iterable[int]) -> onnx.ModelProto | None:
    """None if it would spare no work."""
    model, graph, kept = links.model, links.model.graph, set()
    for node in resampling:
        if (nodes := _around(links, node)) is None:
            return None
        kept.update(nodes)
    pending = list(kept)
    while pending:
        makers = {links.makers[x] for x in links.inputs[pending.pop()] if x in links.fixed and x in links.makers}
        pending += makers - kept
        kept |= makers
    read = {name for node in kept for name in links.inputs[node]}
    cuts = {name for name in read if name in links.makers and links.makers[name] not in kept}
    if 2 * len(kept) > len(links.kinds) or len(declared := links.declarations(cuts) if cuts else {}) < len(cuts):
        return None

    part = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
    part.graph.node.extend(graph.node[node] for node in sorted(kept))
    part.graph.initializer.extend(each for each in graph.initializer if each.name in read)
    part.graph.input.extend([*(each for each in graph.input if each.name in read), *declared.values()])
    results = {each.name for each in graph.output}
    for name in filter(None, (name for node in sorted(kept) for name in links.outputs[node])):
        if name in results or not kept.issuperset(links.readers[name]):
            part.graph.output.add(name=name)
    return part
