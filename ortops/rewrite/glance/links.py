"""Which node of a model's main graph makes each value, and which read it."""

from __future__ import annotations

from collections import defaultdict

import onnx

from ortops._cached import cached
from ortops._inference.skeleton import takes_bodies


class Links:
    """Nodes go by their number."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, self.nodes = model, model.graph.node[:]
        self.kinds: list[str] = []
        self.inputs: list[list[str]] = []
        self.outputs: list[list[str]] = []
        self.makers: dict[str, int] = {}
        self.readers: dict[str, list[int]] = defaultdict(list)
        self._initializers = {each.name: each for each in model.graph.initializer}
        self.fixed = {"", *self._initializers}  # what follows from constants and shapes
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

    def before(self, node: int) -> list[int]:
        return [self.makers[name] for name in self.inputs[node] if name in self.makers and name not in self.fixed]

    def after(self, node: int) -> list[int]:
        return [reader for name in filter(None, self.outputs[node]) for reader in self.readers.get(name, ())]

    def tensor(self, name: str) -> onnx.TensorProto | None:
        """That of an initializer or a Constant node."""
        if (node := self.makers.get(name)) is None or self.kinds[node] != "Constant":
            return self._initializers.get(name)
        return next((each.t for each in self.nodes[node].attribute if each.name == "value"), None)

    def declaration(self, name: str) -> onnx.ValueInfoProto | None:
        """What ONNX infers, if that has a rank. The first question costs a quarter of what a load does."""
        found = self._inferred.get(name)
        return found if found is not None and found.type.tensor_type.HasField("shape") else None

    @cached
    def _inferred(self) -> dict[str, onnx.ValueInfoProto]:
        try:
            graph = onnx.shape_inference.infer_shapes(self.model, data_prop=True).graph
        except onnx.shape_inference.InferenceError:
            return {}
        return {each.name: each for each in (*graph.value_info, *graph.output)}
