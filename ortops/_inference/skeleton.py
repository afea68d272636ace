"""A model without its weights, for onnx's shape inference, which serialises its argument and so stops at 2 GB."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper

from ortops._inference.constants import stored_array, stored_tensor
from ortops._schema.operators import DOMAIN, DOMAIN_VERSION

_IR_VERSION = 10


@functools.lru_cache(maxsize=1024)
def takes_bodies(domain: str, op_type: str) -> bool:
    """An operator that ONNX does not know may."""
    if not onnx.defs.has(op_type, domain):
        return True
    types = {each.type for each in onnx.defs.get_schema(op_type, domain).attributes.values()}
    return not types.isdisjoint((onnx.defs.OpSchema.AttrType.GRAPH, onnx.defs.OpSchema.AttrType.GRAPHS))


def graphs_in(holder: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.GraphProto]:
    """Yields the bodies of its nodes, at any depth."""
    for node in [node for node in holder.node if takes_bodies(node.domain, node.op_type)]:
        for body in (each.g for each in node.attribute if each.type == onnx.AttributeProto.GRAPH):
            yield body
            yield from graphs_in(body)


class Skeleton:
    """`proto` has the model's structure, and a name for each value that is unique across all of its graphs."""

    def __init__(self, model: ir.Model, folded: Mapping[ir.Value, np.ndarray]) -> None:
        self.names: dict[ir.Value, str] = {}
        self._folded = folded
        self._counter = itertools.count()
        self._opsets = {"": 21, DOMAIN: DOMAIN_VERSION, **model.opset_imports}
        self.proto = onnx.ModelProto(ir_version=_IR_VERSION)
        self.proto.opset_import.extend(helper.make_opsetid(*each) for each in self._opsets.items())
        self._add_graph(self.proto.graph, model.graph)
        for function in model.functions.values():
            self._add_function(self.proto.functions.add(), function)

    def _fresh_name(self) -> str:
        return f"v{next(self._counter)}"

    def _name(self, value: ir.Value) -> str:
        if value not in self.names:
            self.names[value] = self._fresh_name()
        return self.names[value]

    def _declare(self, value: ir.Value, name: str) -> onnx.ValueInfoProto:
        declared = onnx.ValueInfoProto(name=name)
        if value.type is not None:
            ir.serde.serialize_type_into(declared.type, value.type)
            if value.shape is not None:
                # Some exporters write -1 for a dynamic axis, and onnx would compute with it.
                dims = [None if isinstance(dim, int) and dim < 0 else dim for dim in value.shape]
                ir.serde.serialize_shape_into(declared.type, ir.Shape(dims))
        return declared

    def _use(self, value: ir.Value | None, nodes: Any, local: dict[ir.Value, str]) -> str:
        """Returns the name to read `value` by. Each graph gets its own constants, as onnx sees no outer ones."""
        if value is None:
            return ""
        if value not in local:
            array = self._folded[value] if value in self._folded else stored_array(value)
            if array is not None:
                local[value] = self._fresh_name()
                nodes.append(
                    helper.make_node("Constant", [], [local[value]], value=onnx.numpy_helper.from_array(array))
                )
            elif (tensor := stored_tensor(value)) is not None:
                # A tensor of the same type and shape that takes no room.
                noise, local[value] = self._fresh_name(), self._fresh_name()
                nodes.add(op_type="RandomNormal", output=[noise]).attribute.add(
                    name="shape", type=onnx.AttributeProto.INTS, ints=tensor.shape.numpy()
                )
                nodes.append(helper.make_node("Cast", [noise], [local[value]], to=int(tensor.dtype)))
            else:
                local[value] = self._name(value)
        return local[value]

    def _add_nodes(self, target: Any, nodes: Iterable[ir.Node], outputs: Iterable[ir.Value]) -> list[str]:
        """Adds `nodes` to a graph or function, and returns the names of its outputs."""
        local: dict[ir.Value, str] = {}
        for node in nodes:
            if node.op_type == "Constant" and stored_tensor(node.outputs[0]) is not None:
                continue
            inputs = [self._use(each, target.node, local) for each in node.inputs]
            proto = target.node.add(op_type=node.op_type, domain=node.domain, name=node.name, input=inputs)
            if node.overload:
                proto.overload = node.overload
            for value in node.outputs:
                proto.output.append("" if value.name == "" else self._name(value))
                if value.type is not None and value.name != "" and not value.is_graph_output():
                    target.value_info.append(self._declare(value, self._name(value)))
            for attribute in node.attributes.values():
                self._add_attribute(proto.attribute.add(), attribute)
        return [self.names[each] if each in self._folded else self._use(each, target.node, local) for each in outputs]

    def _add_attribute(self, proto: onnx.AttributeProto, attribute: ir.Attr) -> None:
        if attribute.is_ref():
            ir.serde.serialize_reference_attribute_into(proto, attribute)
        elif attribute.type == ir.AttributeType.GRAPH:
            proto.name, proto.type = attribute.name, onnx.AttributeProto.GRAPH
            self._add_graph(proto.g, attribute.as_graph())
        else:
            ir.serde.serialize_attribute_into(proto, attribute)

    def _add_graph(self, proto: onnx.GraphProto, graph: ir.Graph) -> None:
        proto.input.extend(self._declare(each, self._name(each)) for each in graph.inputs)
        names = self._add_nodes(proto, graph, graph.outputs)
        for value, name in zip(graph.outputs, names, strict=True):
            self.names.setdefault(value, name)
            proto.output.append(self._declare(value, name))

    def _add_function(self, proto: onnx.FunctionProto, function: ir.Function) -> None:
        proto.name, proto.domain, proto.overload = function.name, function.domain, function.overload
        opsets = {**self._opsets, **function.opset_imports}
        proto.opset_import.extend(helper.make_opsetid(*each) for each in opsets.items())
        for attribute in function.attributes.values():
            if attribute.value is None:
                proto.attribute.append(attribute.name)
            else:
                self._add_attribute(proto.attribute_proto.add(), attribute)
        proto.input.extend(self._name(each) for each in function.inputs)
        proto.output.extend(self._add_nodes(proto, function, function.outputs))
