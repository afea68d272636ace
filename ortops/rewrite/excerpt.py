"""The part of a model that decides whether its resampling nodes are left, as a small model of its own.

That is what their constant inputs are computed from, and the layers around each Resize. Where it is cut off, a rule
sees an input or an output, which is no reason to leave a node. ONNX's inference gives the shapes there. Those
prove nothing, so an excerpt can only tell that a model may stay as it is, which is never wrong.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable

import onnx

from ortops._inference.skeleton import takes_bodies
from ortops.rewrite.rules.runtime_layouts import LAYERS, LOOKED_THROUGH, MOST_NODES

_RESIZES = ("Resize", "Upsample")
_REASONS_TO_LEAVE = frozenset([*LAYERS, "Transpose"])


class _Links:
    """Nodes go by their number."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.kinds: list[str] = []
        self.inputs: list[list[str]] = []
        self.outputs: list[list[str]] = []
        self.makers: dict[str, int] = {}
        self.readers: dict[str, list[int]] = defaultdict(list)
        self.fixed = {"", *(each.name for each in graph.initializer)}  # what follows from constants and shapes
        for number, node in enumerate(graph.node):
            domain, operator, inputs, outputs = node.domain, node.op_type, node.input[:], node.output[:]
            self.kinds.append(f"{domain}::{operator}" if domain else operator)
            self.inputs.append(inputs)
            self.outputs.append(outputs)
            for name in inputs:
                self.readers[name].append(number)
            for name in filter(None, outputs):
                self.makers[name] = number
            if (operator in ("Shape", "Size") or self.fixed.issuperset(inputs)) and not takes_bodies(domain, operator):
                self.fixed.update(outputs)

    def before(self, node: int) -> list[int]:
        return [self.makers[name] for name in self.inputs[node] if name in self.makers and name not in self.fixed]

    def after(self, node: int) -> list[int]:
        return [reader for name in filter(None, self.outputs[node]) for reader in self.readers.get(name, ())]

    def walk(self, start: int, step: Callable[[int], Iterable[int]], ends: Container[str] = ()) -> list[int]:
        """The nodes on one side that the rules look through, and the layers at which they stop."""
        found = list(dict.fromkeys(step(start)))
        for count, node in enumerate(found):
            if count > MOST_NODES or self.kinds[node] in ends:
                break
            if self.kinds[node] in LOOKED_THROUGH:
                found += [each for each in dict.fromkeys(step(node)) if each not in found]
        return [node for node in found if self.kinds[node] in LOOKED_THROUGH or self.kinds[node] in LAYERS]

    def around(self, node: int) -> list[int] | None:
        """None if it is plain that the node will be replaced."""
        if self.fixed.issuperset(self.inputs[node]):
            return [node]
        if self.kinds[node] == "AveragePool":
            return [node, *self.walk(node, self.before)]
        if self.kinds[node] not in _RESIZES:
            return None
        before, after = self.walk(node, self.before), self.walk(node, self.after, LAYERS)
        if any(_REASONS_TO_LEAVE.isdisjoint(self.kinds[each] for each in side) for side in (before, after)):
            return None
        # Without a layer after it, what its result is joined with decides.
        joined = () if any(self.kinds[each] in LAYERS for each in after) else after
        return [node, *before, *after, *(x for each in joined for x in self.walk(each, self.before))]


def _declarations(model: onnx.ModelProto, names: set[str]) -> list[onnx.ValueInfoProto] | None:
    try:
        graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph if names else onnx.GraphProto()
    except onnx.shape_inference.InferenceError:
        return None
    found = {x.name: x for x in (*graph.value_info, *graph.output) if x.name in names}
    is_known = len(found) == len(names) and all(x.type.tensor_type.HasField("shape") for x in found.values())
    return list(found.values()) if is_known else None


def excerpt(model: onnx.ModelProto, resampling: Container[str]) -> onnx.ModelProto | None:
    """`resampling` are the operators in question, and all lie in the main graph. None if it would spare no work."""
    graph, links, kept = model.graph, _Links(model.graph), set()
    for node in (node for node, kind in enumerate(links.kinds) if kind.rpartition("::")[2] in resampling):
        if (nodes := links.around(node)) is None:
            return None
        kept.update(nodes)
    pending = list(kept)
    while pending:
        makers = {links.makers[x] for x in links.inputs[pending.pop()] if x in links.fixed and x in links.makers}
        pending += makers - kept
        kept |= makers
    read = {name for node in kept for name in links.inputs[node]}
    cuts = {name for name in read if name in links.makers and links.makers[name] not in kept}
    if 2 * len(kept) > len(links.kinds) or (declared := _declarations(model, cuts)) is None:
        return None

    part = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
    part.graph.node.extend(graph.node[node] for node in sorted(kept))
    part.graph.initializer.extend(each for each in graph.initializer if each.name in read)
    part.graph.input.extend([*(each for each in graph.input if each.name in read), *declared])
    results = {each.name for each in graph.output}
    for name in filter(None, (name for node in sorted(kept) for name in links.outputs[node])):
        if name in results or not kept.issuperset(links.readers[name]):
            part.graph.output.add(name=name)
    return part
