"""One of the two models, and the pieces that can be cut out of it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper

from ortops._cached import cached
from ortops._graph import protos
from ortops._graph.nodes import FALLBACK, nodes_in_use, nodes_of, subgraphs, values_of
from ortops._inference import infer_types
from ortops._inference.constants import stored_tensor

RANDOM_OPERATORS = frozenset(
    ["Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"]
)


def measures(node: ir.Node | None) -> bool:
    """Tells whether the node reads only the shape of its input."""
    return node is not None and node.domain == "" and node.op_type in ("Shape", "Size")


def reads(node: ir.Node) -> Iterator[ir.Value]:
    """Yields a node's inputs, and the outer values that its bodies use."""
    yield from filter(None, node.inputs)
    for body in subgraphs(node):
        own = set(values_of(body))
        used = [*(value for inner in nodes_of(body) for value in inner.inputs), *body.outputs]
        yield from (value for value in used if value is not None and value not in own)


def result_name(index: int) -> str:
    return f"ortops.result.{index}"


class Side:
    """A model that is no longer edited."""

    def __init__(self, model: ir.Model, title: str) -> None:
        self.model = model
        self.title = title
        self.order = {node: index for index, node in enumerate(nodes_of(model.graph))}
        self.owners = {body: node for node in self.order for body in subgraphs(node)}
        stored = (value for value in values_of(model.graph) if value.is_initializer())
        self._fixed = {value for value in stored if not value.is_graph_input()}
        for node in self.order:
            if measures(node) or (node.op_type not in RANDOM_OPERATORS and not any(map(self.varies, reads(node)))):
                self._fixed.update(node.outputs)

    def varies(self, value: ir.Value) -> bool:
        """Tells whether a value depends on more than constants and shapes."""
        return value not in self._fixed

    @cached
    def proto(self) -> onnx.ModelProto:
        return protos.to_proto(self.model)

    @cached
    def types(self) -> dict[ir.Value, ir.DataType]:
        """The element types that can be inferred."""
        declared = {value: (value.type, value.shape) for value in values_of(self.model.graph)}
        for value in (value for node in self.order for value in node.outputs):
            value.shape = None  # ONNX gives up where declarations do not fit together.
        infer_types(self.model)
        types = {value: dtype for value in declared if (dtype := (stored_tensor(value) or value).dtype)}
        for value, declaration in declared.items():
            value.type, value.shape = declaration
        return types

    def cut(self, results: Iterable[ir.Value], is_fed: Callable[[ir.Value], bool]) -> Piece:
        """Returns what computes `results` from constants and from values that are fed."""
        nodes: set[ir.Node] = set()
        fed, constants = [], []
        pending = list(results)
        seen: set[ir.Value] = set()
        while pending:
            if (value := pending.pop()) in seen:
                continue
            seen.add(value)
            if is_fed(value):
                fed.append(value)
            elif (node := value.producer()) is not None:
                nodes.add(node)
                pending += reads(node)
            elif value.const_value is not None:
                constants.append(value)
        return Piece(self, sorted(nodes, key=self.order.__getitem__), fed, constants)


@dataclasses.dataclass(frozen=True)
class Piece:
    side: Side
    outer_nodes: list[ir.Node]
    fed: list[ir.Value]
    constants: list[ir.Value]

    @cached
    def nodes(self) -> list[ir.Node]:
        """With the nodes that a guard holds."""
        guards = {node for node in self.outer_nodes if any(body.name == FALLBACK for body in subgraphs(node))}
        return [each for node in self.outer_nodes for each in (nodes_in_use([node]) if node in guards else [node])]

    def as_model(self, feeds: Mapping[str, np.ndarray], results: Sequence[tuple[str, ir.Value]]) -> onnx.ModelProto:
        """Returns a model for these feeds. Each of its outputs applies an operator, such as Identity, to a value."""
        graph = onnx.GraphProto(name="piece", node=map(ir.serde.serialize_node, self.outer_nodes))
        for name, array in feeds.items():
            element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
            graph.input.append(helper.make_tensor_value_info(name, element_type, array.shape))
        for value in self.constants:
            assert value.const_value is not None
            graph.initializer.append(onnx.numpy_helper.from_array(value.const_value.numpy(), value.name))
        for index, (op_type, value) in enumerate(results):
            graph.node.append(helper.make_node(op_type, [value.name or ""], [result_name(index)]))
            graph.output.add(name=result_name(index))

        model = self.side.model
        inner = [each for node in self.outer_nodes for each in (node, *nodes_of(*subgraphs(node)))]
        calls = any(node.op_identifier() in model.functions for node in inner)
        return helper.make_model(
            graph,
            ir_version=max(model.ir_version, onnx.IR_VERSION_2019_1_22),  # initializers need not be inputs
            opset_imports=[helper.make_opsetid(*each) for each in model.opset_imports.items()],
            functions=[ir.serde.serialize_function(each) for each in model.functions.values() if calls],
        )
