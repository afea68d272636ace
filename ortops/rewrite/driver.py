"""The only code that edits a model. It carries out what the rules find, keeps the analysis current and reports."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import onnx_ir as ir

from ortops._graph.builder import INT64, Builder
from ortops._graph.facts import is_ours, kind, lacks_kernel, required_input
from ortops._graph.inventory import Inventory
from ortops._graph.nodes import (
    FALLBACK,
    Contents,
    contents_of,
    is_removed,
    nodes_of,
    root_graphs,
    subgraphs,
    values_in,
    values_of,
)
from ortops._inference.constants import MAX_CONSTANT_ELEMENTS
from ortops._schema.operators import DOMAIN, DOMAIN_VERSION
from ortops._schema.signature import Device
from ortops.rewrite import normalize, ort_bugs
from ortops.rewrite.analysis.algebra import Expr
from ortops.rewrite.analysis.assumptions import Assumptions
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.guards import Guard, lengths_hold
from ortops.rewrite.report import Entry, Outcome, Report, node_label
from ortops.rewrite.rule import Match, Refusal, Rule
from ortops.rewrite.writing.emitter import Emitter

_Item = TypeVar("_Item", ir.Value, ir.Node)


class _Note(NamedTuple):
    number: int
    entry: Entry
    is_aspect: bool

    def about(self, node: ir.Node) -> Entry:
        entry = self.entry
        return dataclasses.replace(entry, detail=f"{node.op_type} ({entry.detail})") if self.is_aspect else entry


def _is_unused(value: ir.Value) -> bool:
    for node, _ in reversed(tuple(value.uses())):  # Removed nodes are among the earliest.
        if node.graph is not None:
            return False
    return not value.is_graph_output()


def _shadowing(graph: ir.Graph, graphs: Contents, outer: set[str | None]) -> Iterator[ir.Value]:
    """The inputs and initializers of bodies that have an outer value's name."""
    yield from (x for x in (*graph.inputs, *graph.initializers.values()) if x.name in outer)
    if bodies := [body for node in graphs[graph] for body in subgraphs(node)] if len(graphs) > 1 else []:
        names = outer.union(value.name for value in values_in({graph: graphs[graph]}))
        yield from (value for body in bodies for value in _shadowing(body, graphs, names))


class Driver:
    """Takes a model whose functions are inlined where they matter. The rules see only its main graph and the bodies."""

    def __init__(self, model: ir.Model, device: Device) -> None:
        self.model, self._device = model, device
        self.replaced: set[ir.Value] = set()  # the values that other nodes compute than before
        self._notes: dict[ir.Node, list[_Note]] = {}  # under the node that does the work now
        self._numbers = itertools.count()
        self._guards: list[Guard] = []
        self._tests: dict[Assumptions, ir.Value] = {}
        self._now = Inventory(model)
        self._declared = normalize.set_declarations_aside(model, self._now.values)
        self._values, self._nodes = set(self._declared), set(self._now.nodes)
        # They get new names, since new and moved nodes in a body must reach the outer values.
        self._values.difference_update(_shadowing(model.graph, self._now.graphs, set()))
        # They were dead before, and are not ours to remove.
        self._unused = {value for value in self._declared if value.producer() is None and _is_unused(value)}
        self._suspects: list[ir.Node | None] = []  # the nodes that may have lost their last reader
        self._domains = {node.domain for node in self._nodes}
        self._stretched: set[Expr] = set()
        self._shapes: Shapes | None = None

    @property
    def shapes(self) -> Shapes:
        if self._shapes is None:
            self._shapes = normalize.analyse(self.model, self._now.values, self._device, self._declared)
        return self._shapes

    @property
    def report(self) -> Report:
        """It leaves out what was said of a node that nothing needs any more."""
        notes = [(note, node) for node, own in self._notes.items() if node.graph is not None for note in own]
        return Report([note.about(node) for note, node in sorted(notes, key=lambda each: each[0].number)])

    def nodes(self, wanted: Callable[[ir.Node], bool], *, in_fallbacks: bool = False) -> list[ir.Node]:
        return list(filter(wanted, self._now.listed(in_fallbacks)))

    def run(self, rule: Rule, *, in_fallbacks: bool = False, device: Device | None = None) -> bool:
        """Tells whether the model has changed."""
        device, nodes = device or self._device, self._now.of_kinds(rule.kinds, in_fallbacks)
        changed: list[ir.Node] = []
        is_stale = False
        for verdict in rule.find(nodes, self.shapes) if nodes else ():
            if isinstance(verdict, Match) and any(lacks_kernel(x, device) for x in verdict.emitter.builder.nodes):
                verdict = Refusal(verdict.node, f"ortops has no {device.upper()} kernel for it", "left")
            if isinstance(verdict, Refusal):
                self._record(verdict.node, verdict.outcome, verdict.reason)
                continue
            # Nothing was known of what follows another library's operator.
            is_stale |= normalize.is_foreign(verdict.node)
            changed.append(verdict.node)
            self._carry_out(verdict)
        if changed:
            self._remove_dead()
            self._now = Inventory(self.model)
            self.refresh() if is_stale else self.shapes.update(changed)
        return bool(changed)

    def refresh(self) -> None:
        self._name_new_items()
        self._shapes = None

    def inline(self, matters: Callable[[ir.Node], bool]) -> None:
        self._name_new_items()
        normalize.inline(self.model, matters)
        self._now = Inventory(self.model)
        self.refresh()

    def set_opset(self, opset: int, ir_version: int) -> None:
        for graph in root_graphs(self.model):
            graph.opset_imports[""] = opset
        self.model.ir_version = max(self.model.ir_version, ir_version)
        self.refresh()

    def close_guards(self) -> None:
        taken: set[ir.Node | None] = set()
        constants = Builder(self.shapes.opset)
        for guard in reversed(self._guards):  # An outer one reads what the ones in it test.
            if condition := guard.finiteness(self.shapes):
                self._suspects += [required_input(guard.node, 0).producer()]
                guard.node.prepend(condition.builder.nodes)
                guard.node.replace_input_with(0, condition.value)
            guard.node.attributes.add(ir.AttrGraph("else_branch", self._fallback(guard, taken, constants)))
            guard.node.meta.clear()
        if self._guards:
            self._guards.clear()
            self._remove_dead()
            self._now = Inventory(self.model)
            self.shapes.update()

    def _fallback(self, guard: Guard, taken: set[ir.Node | None], constants: Builder) -> ir.Graph:
        """The old node, and those before it that have left the graph. Those that another has `taken` are copied."""
        own: dict[ir.Value | None, ir.Value] = {}
        nodes, pending = [], [guard.old]
        while pending:
            gone = (x for x in pending[-1].inputs if x and x not in own and (is_removed(x) or x.producer() in taken))
            if (value := next(gone, None)) is None:
                nodes.append(self._revived(old := pending.pop(), own, is_taken=old in taken))
                own.update(zip(old.outputs, nodes[-1].outputs, strict=True))
            elif (lengths := self._folded_list(value)) is not None:  # ONNX Runtime is slow to fold it in each branch.
                own[value] = constants.lift(lengths).value
                if own[value].graph is None:
                    self.model.graph[0].prepend(constants.nodes[-1])
            else:
                pending.append(value.producer())  # type: ignore[arg-type]
        taken.update(nodes)
        nodes[-1].outputs[0].type = guard.node.outputs[0].type
        return ir.Graph([], nodes[-1].outputs, nodes=nodes, name=FALLBACK)

    def _folded_list(self, value: ir.Value) -> np.ndarray | None:
        is_short = (dims := self.shapes.numbers(value)) and len(dims) == 1 and (dims[0] or 0) <= MAX_CONSTANT_ELEMENTS
        return self.shapes.constant(value) if value.dtype == INT64 and is_short else None

    def _revived(self, old: ir.Node, inputs: Mapping[ir.Value | None, ir.Value], is_taken: bool) -> ir.Node:
        """It counts as new, so nothing is reported or declared of it."""
        node = old
        if is_taken:
            node = ir.Node(old.domain, old.op_type, old.inputs, old.attributes.data, num_outputs=len(old.outputs))
        for index, value in enumerate(node.inputs):
            if inputs.get(value, value) is not value:
                node.replace_input_with(index, inputs[value])
        self._notes.pop(node, None)
        self._nodes.discard(node)
        self.replaced.difference_update(node.outputs)
        for before, value in zip(old.outputs, node.outputs, strict=True):
            value.type, value.name = before.type, "" if before.name == "" else value.name
            self._declared.pop(value, None)
        self.shapes.adopt(node, old)
        return node

    def finish(self, functions: Sequence[ir.Function] = ()) -> None:
        """Leaves the model well-formed, with only the shapes that it is meant to declare."""
        model = self.model
        for graph in self._now.graphs:
            for name, value in list(graph.initializers.items()):
                if _is_unused(value) and not value.is_graph_input() and value not in self._unused:
                    del graph.initializers[name]
        for function in functions:
            _name_uniquely([values_of(function.graph)], set(function.inputs))
        self._name_new_items()
        normalize.declare(values_in(self._now.graphs), self.shapes, self._declared, self.replaced, self._stretched)
        model.functions.update((each.identifier(), each) for each in functions)
        nodes = [*self._now.nodes, *nodes_of(*root_graphs(model)[1:])]
        domains = {"", *[node.domain for node in nodes], *(key[0] for key in model.functions)}
        for domain in self._domains - domains:
            model.opset_imports.pop(domain, None)
        if DOMAIN in domains:
            model.opset_imports.setdefault(DOMAIN, DOMAIN_VERSION)

    def _record(self, node: ir.Node, outcome: Outcome, detail: str, is_aspect: bool = False) -> None:
        """A later change of a node takes the place of a plain swap in the report."""
        notes = self._notes.setdefault(node, [])
        if outcome != "not fused":
            notes[:] = [each for each in notes if each.entry.outcome not in ("replaced", "left")]
        notes.append(_Note(next(self._numbers), Entry(outcome, node.op_type, node_label(node), detail), is_aspect))

    def _carry_out(self, match: Match) -> None:
        node, new = match.node, match.emitter.builder.nodes
        subjects, call = match.subjects or [node], next(filter(is_ours, new), None)
        for subject in subjects if match.detail else ():
            self._record(subject, match.outcome, match.detail, match.is_aspect)
        self._suspects += [*new, *_producers(node)]
        if assumptions := match.assumes:
            self._guards.append(Guard(node, new, assumptions, self.shapes, self._shared_test))
            new = self._guards[-1].nodes
            self._suspects += new
        heir = node if call in (None, new[-1]) else call
        assert heir is not None
        if subjects[0] is not heir:
            # The report and ONNX Runtime's profile find our node under the name of the one that it stands for.
            name, subjects[0].name = node_label(subjects[0]), None
            heir.name = name
            self._nodes.add(heir)
        inherited = [each for subject in subjects for each in self._notes.pop(subject, ())]
        self._notes.setdefault(heir, []).extend(inherited)
        self.replaced.update(node.outputs)
        self._stretched |= match.emitter.stretched
        _replace(node, new)

    def _shared_test(self, assumptions: Assumptions) -> ir.Value:
        """It reads only the model's inputs, and so can stand before all other nodes."""
        if assumptions not in self._tests or self._tests[assumptions].graph is None:
            condition = lengths_hold(Emitter(self.shapes), assumptions)
            assert condition is not None
            self.model.graph[0].prepend(condition.builder.nodes)
            self._tests[assumptions] = condition.value
        return self._tests[assumptions]

    def _remove_dead(self) -> None:
        """A removed node keeps its inputs, so that a guard can bring it back. It could not do that with a body.

        Constants wait too, so that all fallbacks share them.
        """
        pending, self._suspects = self._suspects, []
        for node in _in_rounds(pending):
            if node.graph is None or not all(map(_is_unused, node.outputs)):
                continue
            bodies = subgraphs(node)
            if (self._guards and (bodies or kind(node) == "Constant")) or ort_bugs.keeps_convolution_in_floats(node):
                self._suspects.append(node)
            else:
                pending += _producers(node)
                _empty_bodies(bodies)
                node.graph.remove(node)

    def _name_new_items(self) -> None:
        # onnx-ir keeps names apart within one graph only, and ONNX forbids a body to shadow an outer name.
        _name_uniquely([values_in(self._now.graphs)], self._values)
        _name_uniquely(list(self._now.graphs.values()), self._nodes)


def _in_rounds(pending: list[ir.Node | None]) -> Iterator[ir.Node]:
    """Takes from a list that grows meanwhile. A node that many have read comes once in each round."""
    while pending:
        nodes = dict.fromkeys(pending)
        pending.clear()
        yield from filter(None, nodes)


def _producers(node: ir.Node) -> list[ir.Node | None]:
    """Of all that it reads, also in its bodies."""
    nodes = [node, *nodes_of(*bodies)] if (bodies := subgraphs(node)) else [node]
    return [value.producer() for each in nodes for value in each.inputs if value is not None]


def _empty_bodies(bodies: Sequence[ir.Graph]) -> None:
    """Their nodes read outer values too, which would otherwise look used."""
    for graph, nodes in contents_of(*bodies).items() if bodies else ():
        graph.remove(nodes)


def _replace(old: ir.Node, new: Sequence[ir.Node]) -> None:
    """Turns `old` into the last of the new nodes, so that it keeps its outputs and its metadata."""
    *others, last = new
    if others:
        old.prepend(others)
    _empty_bodies(subgraphs(old))
    old.domain, old.op_type, old.overload = last.domain, last.op_type, ""
    old.attributes.data, old.meta.data = last.attributes.data, last.meta.data
    old.resize_inputs(len(last.inputs))
    for index, value in enumerate(last.inputs):
        if old.inputs[index] is not value:
            old.replace_input_with(index, value)
    last.resize_inputs(0)


def _name_uniquely(scopes: Sequence[Sequence[_Item]], named: set[_Item]) -> None:
    """No new item takes the name of an old one, even if that is gone."""
    old = {item.name for item in named}
    for items in scopes:
        taken: set[str | None] = set()
        new = [item for item in items if item not in named and item.name != ""]
        present = {item.name for item in new}
        fresh = (name for i in itertools.count() if (name := f"ortops_{i}") not in old and name not in present)
        for item in new:
            if item.name is None or item.name in old or item.name in taken:
                item.name = next(fresh)
            taken.add(item.name)
