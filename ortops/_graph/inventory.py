"""What a model's main graph and its bodies hold, until the next edit. One walk serves all who ask."""

from __future__ import annotations

import itertools
from collections.abc import Collection

import onnx_ir as ir

from ortops._cached import cached
from ortops._graph.facts import kind
from ortops._graph.nodes import Contents, contents_of, nodes_in_use, values_in


class Inventory:
    def __init__(self, model: ir.Model) -> None:
        self._model = model
        self._listed: dict[bool, tuple[list[ir.Node], list[str]]] = {}

    @cached
    def graphs(self) -> Contents:
        return contents_of(self._model.graph)

    @cached
    def nodes(self) -> list[ir.Node]:
        return list(itertools.chain(*self.graphs.values()))

    @cached
    def values(self) -> list[ir.Value]:
        return values_in(self.graphs)

    def listed(self, in_fallbacks: bool) -> list[ir.Node]:
        """The nodes that call no local function."""
        return self._with_kinds(in_fallbacks)[0]

    def of_kinds(self, kinds: Collection[str], in_fallbacks: bool) -> list[ir.Node]:
        nodes, names = self._with_kinds(in_fallbacks)
        return list(itertools.compress(nodes, map(kinds.__contains__, names)))

    def _with_kinds(self, in_fallbacks: bool) -> tuple[list[ir.Node], list[str]]:
        is_whole = in_fallbacks or len(self.graphs) == 1
        if is_whole not in self._listed:
            nodes = self.nodes if is_whole else list(nodes_in_use(self.graphs[self._model.graph]))
            if functions := self._model.functions:
                nodes = [node for node in nodes if node.op_identifier() not in functions]
            self._listed[is_whole] = nodes, list(map(kind, nodes))
        return self._listed[is_whole]
