"""Tidies up after a rewrite, without touching what the rewrite did not."""

from __future__ import annotations

import itertools

import onnx_ir as ir

from ortops._graph.nodes import nested_graphs, nodes_of, root_graphs, subgraphs, values_of
from ortops._schema.operators import DOMAIN, DOMAIN_VERSION


def _is_unused(value: ir.Value) -> bool:
    return not value.uses() and not value.is_graph_output()


class Cleanup:
    """Remembers a model as it was before the rewrite."""

    def __init__(self, model: ir.Model) -> None:
        self._model = model
        roots = root_graphs(model)
        self._original_nodes = set(nodes_of(*roots))
        self._original_values = set(values_of(*roots))
        self._domains = {node.domain for node in self._original_nodes}
        self._unused = {value for value in self._original_values if _is_unused(value)}

    def run(self) -> None:
        """Removes what became dead, makes new names unique and updates the imported domains."""
        for root in root_graphs(self._model):
            self._remove_dead(root)
            self._name_uniquely(root)
            for node in nodes_of(root):
                if node.domain == DOMAIN:
                    root.opset_imports.setdefault(DOMAIN, DOMAIN_VERSION)
                    self._model.opset_imports.setdefault(DOMAIN, DOMAIN_VERSION)
        roots = root_graphs(self._model)
        domains = {"", *(node.domain for node in nodes_of(*roots)), *(key[0] for key in self._model.functions)}
        for root, domain in itertools.product(roots, self._domains - domains):
            root.opset_imports.pop(domain, None)
        self._domains = domains

    def _remove_dead(self, graph: ir.Graph) -> None:
        for node in reversed(graph):
            if all(map(_is_unused, node.outputs)) and not self._unused.issuperset(node.outputs):
                # Its bodies read outer values too, which would otherwise look used.
                for inner in nodes_of(*subgraphs(node)):
                    inner.resize_inputs(0)
                graph.remove(node, safe=True)
            else:
                for body in subgraphs(node):
                    self._remove_dead(body)
        for name, value in list(graph.initializers.items()):
            if _is_unused(value) and not value.is_graph_input() and value not in self._unused:
                del graph.initializers[name]

    def _name_uniquely(self, root: ir.Graph) -> None:
        # onnx-ir keeps names apart within one graph only, and ONNX forbids a body to shadow an outer name.
        values = list(dict.fromkeys([*root.outputs, *values_of(root)]))
        _rename_clashes(values, self._original_values | set(root.outputs))
        for graph in nested_graphs(root):
            _rename_clashes(list(graph), self._original_nodes)


def _rename_clashes(items: list[ir.Value] | list[ir.Node], fixed: set[ir.Value] | set[ir.Node]) -> None:
    reserved = {item.name for item in items}
    taken = {item.name for item in items if item in fixed}
    fresh = (name for number in itertools.count() if (name := f"ortops_{number}") not in reserved)
    for item in items:
        if item not in fixed and item.name != "":
            if item.name is None or item.name in taken:
                item.name = next(fresh)
            taken.add(item.name)
