"""Which node of a model makes each value, and which read it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

import onnx

from ortops._inference.constants import OVERRIDABLE_IR_VERSION
from ortops._inference.skeleton import takes_bodies


class Links:
    """Nodes go by their number. Those of the `bodies` come last."""

    def __init__(self, model: onnx.ModelProto, bodies: Sequence[onnx.GraphProto] = ()) -> None:
        self._graphs = graphs = model.graph, *bodies
        self.model, self.nodes = model, [node for graph in graphs for node in graph.node]
        self.kinds: list[str] = []
        self.inputs: list[list[str]] = []
        self.outputs: list[list[str]] = []
        self.makers: dict[str, int] = {}
        self.readers: dict[str, list[int]] = defaultdict(list)
        self._initializers = {each.name: each for graph in graphs for each in graph.initializer}
        self.fixed = {"", *self._initializers}  # what follows from constants and shapes
        if model.ir_version >= OVERRIDABLE_IR_VERSION:
            self.fixed.difference_update(each.name for each in model.graph.input)
        for number, node in enumerate(self.nodes):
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

    @property
    def has_unique_names(self) -> bool:
        names = [name for outputs in self.outputs for name in outputs if name]
        names += (name for x in self._graphs for name in {each.name for each in (*x.input, *x.initializer)})
        return len(set(names)) == len(names)

    def before(self, node: int) -> list[int]:
        return [self.makers[name] for name in self.inputs[node] if name in self.makers and name not in self.fixed]

    def after(self, node: int) -> list[int]:
        return [reader for name in filter(None, self.outputs[node]) for reader in self.readers.get(name, ())]

    def tensor(self, name: str) -> onnx.TensorProto | None:
        """That of an initializer or a Constant node."""
        if (node := self.makers.get(name)) is None or self.kinds[node] != "Constant":
            return self._initializers.get(name)
        return next((each.t for each in self.nodes[node].attribute if each.name == "value"), None)

    def declarations(self, names: Collection[str]) -> dict[str, onnx.ValueInfoProto]:
        """Those to which ONNX's inference gives a rank. It is slow, and so stops at the last node that matters."""
        model, graph = self.model, self.model.graph
        nodes = graph.node[: max((self.makers.get(name, -1) for name in names), default=-1) + 1]
        start = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import, functions=model.functions)
        start.graph.node.extend(nodes)
        start.graph.input.extend(graph.input)
        start.graph.value_info.extend(graph.value_info)
        read = {name for inputs in self.inputs[: len(nodes)] for name in inputs}
        start.graph.initializer.extend(each for name, each in self._initializers.items() if name in read)
        try:
            found = onnx.shape_inference.infer_shapes(start, data_prop=True).graph.value_info
        except onnx.shape_inference.InferenceError:
            return {}
        return {each.name: each for each in found if each.name in names and each.type.tensor_type.HasField("shape")}
