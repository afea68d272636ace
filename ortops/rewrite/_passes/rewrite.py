"""One rewrite of one model: what `optimize` and `restore` have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from ortops._graph.builder import Builder
from ortops._graph.facts import Unknown, Unsupported, as_refusal, is_ours, lacks_kernel
from ortops._graph.nodes import nodes_of, replace_node, root_graphs
from ortops._inference.constants import note_fixed_inputs
from ortops._schema.signature import Device
from ortops.rewrite._passes import annotate
from ortops.rewrite._passes.cleanup import Cleanup
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.report import Outcome, Report
from ortops.rewrite.rules import Rule


class Rewrite:
    """A model that is being changed in place, with the report of the changes."""

    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self.report = Report()
        self._swaps: dict[ir.Node, int] = {}
        self._subjects: list[ir.Node | None] = []  # for each entry, the node that it is about
        self._heirs: dict[ir.Node | None, ir.Node] = {}
        note_fixed_inputs(model)
        annotate.remember(model)
        self._cleanup = Cleanup(model)
        self._inferred = False
        self._shapes: Shapes | None = None

    @property
    def opset(self) -> int:
        return self.model.opset_imports.get("", 0)

    @property
    def shapes(self) -> Shapes:
        if self._shapes is None:
            self.infer()
            self._shapes = Shapes(self.model)
        return self._shapes

    def nodes(self) -> list[ir.Node]:
        return nodes_of(*root_graphs(self.model))

    def infer(self) -> None:
        """Brings types and shapes up to date."""
        if not self._inferred:
            annotate.infer(self.model)
            self._inferred = True

    def changed(self) -> None:
        """Makes the model well-formed again after an edit."""
        self._cleanup.run()
        self._inferred, self._shapes = False, None

    def finish(self) -> None:
        """Leaves the model well-formed, with only the types and shapes that it is meant to declare."""
        self.changed()
        annotate.forget(self.model)
        # What is said of a node that went into a fusion, or that nothing needs any more, is not true of the result.
        entries = zip(self.report.entries, (self._heirs.get(each, each) for each in self._subjects), strict=True)
        self.report.entries = [entry for entry, node in entries if node is not None and node.graph is not None]

    def record(self, outcome: Outcome, node: ir.Node, detail: str, becomes: ir.Node | None = None) -> None:
        """Reports what is about to happen to a node. A later change of it takes the place of a plain swap."""
        getattr(self.report, outcome.replace(" ", "_"))(node, detail)
        if outcome != "not fused" and node in self._swaps:
            self._subjects[self._swaps.pop(node)] = None
        if outcome in ("replaced", "left") and not is_ours(node):
            self._swaps[node] = len(self._subjects)
        self._subjects.append(becomes or node)

    def hand_over(self, node: ir.Node, heir: ir.Node) -> None:
        """Keeps what is said of a node that goes, because another does its work."""
        self._heirs[node] = heir

    def inline(self, holds: Callable[[ir.Node], bool]) -> None:
        """Inlines the local functions that hold such a node, and then their callers if those still do."""
        while wanted := {each for each in self.model.functions.values() if any(map(holds, nodes_of(each.graph)))}:
            annotate.forget(self.model)
            modified = InlinePass(wanted.__contains__)(self.model).modified
            annotate.remember(self.model)
            self.changed()
            self.infer()
            if not modified:
                return

    def apply(self, rules: Iterable[Rule], device: Device = "cpu") -> None:
        """Replaces every node that one of the rules can rewrite, and reports the ones that they decline."""

        def rule_for(node: ir.Node) -> Rule | None:
            is_call = node.op_identifier() in self.model.functions
            return None if is_call else next((rule for rule in rules if rule.matches(node)), None)

        def may_be_replaced(node: ir.Node) -> bool:
            rule = rule_for(node)
            return rule is not None and isinstance(self._attempt(rule, node, device, keep=False), Unknown | None)

        if not any(map(rule_for, self.nodes())):
            return
        self.infer()
        # ONNX Runtime cannot infer the type of a call whose function holds a custom operator, and refuses the model.
        self.inline(may_be_replaced)
        for node in self.nodes():
            if (rule := rule_for(node)) and (refusal := self._attempt(rule, node, device, keep=True)):
                self.record("left", node, str(refusal))

    def _attempt(self, rule: Rule, node: ir.Node, device: Device, *, keep: bool) -> Unsupported | None:
        builder, shapes = Builder(self.opset), self.shapes
        try:
            rule.rewrite(node, builder, shapes)
            if any(lacks_kernel(each, device) for each in builder.nodes):
                raise Unsupported(f"ortops has no {device.upper()} kernel for it")
        except Exception as error:
            builder.discard()
            return as_refusal(error)
        if keep:
            (call,) = filter(is_ours, builder.nodes)
            self.record("replaced", node, f"{call.domain}::{call.op_type}")
            replace_node(node, builder.nodes)
        else:
            builder.discard()
        return None
