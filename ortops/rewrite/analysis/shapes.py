"""The shape of every value, as polynomials in the lengths of earlier values.

A length is known only if a rule derives it from the model's inputs, whose fixed lengths ONNX Runtime enforces. Any
other is an unknown, to be read at run time. ONNX's inference gives a rank where no rule does, and nothing else.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import onnx_ir as ir

from ortops._cached import cached
from ortops._graph.facts import Interrupted, Unsupported, as_refusal, kind, required_input
from ortops._graph.nodes import is_removed, nodes_of, subgraphs, values_of
from ortops._inference.constants import Constants, stored_tensor
from ortops._schema.signature import Device
from ortops.rewrite.analysis import operators
from ortops.rewrite.analysis.algebra import Atom, Dims, Element, Expr, Length, Position, lift
from ortops.rewrite.analysis.assumptions import GUARD, AllEqual, Assumptions, Equal, NotZero, equal_axes
from ortops.rewrite.analysis.control_flow import Lengths, common, inferred_rank, loop_shapes
from ortops.rewrite.analysis.functions import estimate
from ortops.rewrite.analysis.provenance import MEASURES, Provenance
from ortops.rewrite.analysis.site import SHAPE_RULES, Effort, Site
from ortops.rewrite.analysis.tracer import Tracer

# Beyond these, a length is read at run time instead.
_HEAVIEST_LENGTH, _HEAVIEST_FACTOR, _MOST_TERMS, _MOST_OPERANDS = 400, 40, 12, 4
_SAME_RANK = ("Pad", "Resize", "Slice", "Split", "Tile", "TopK", "Upsample")
_ENFORCED_RANK = ("AffineGrid", "Conv", "ConvTranspose", "Gemm", "GridSample")
# A loop's body is visited again when a guess fails, and a function's for each call, so nesting multiplies the work.
_DEEPEST_NESTING = 3
_MOST_EQUALITIES = 16  # that are listed for one value. Along a chain with an input for each step, they would pile up.

_Result = TypeVar("_Result")


def _is_too_long(length: Expr) -> bool:
    return (
        len(length.terms) > _MOST_TERMS
        or length.weight > _HEAVIEST_LENGTH
        or any(atom.weight > _HEAVIEST_FACTOR or len(atom.operands) > _MOST_OPERANDS for atom in length.factors())
    )


class _LengthTracer(Tracer):
    def enter(self, node: ir.Node, element: Element) -> None:
        dtype = element.value.dtype
        if not self.shapes.is_fixed(element.value) and (dtype is None or dtype.is_floating_point()):
            raise Unsupported("it depends on data")


class Shapes(Provenance):
    """What is known of a model's values. It stays true through edits that keep each value's meaning.

    `aliases` make it the `optimistic` one. `infer_ranks` is called before the first rank is taken from a value.
    """

    def __init__(
        self,
        model: ir.Model,
        device: Device = "cpu",
        aliases: Mapping[Length, Length] | None = None,
        infer_ranks: Callable[[], None] | None = None,
    ) -> None:
        super().__init__(model)
        self.device, self.opset = device, model.opset_imports.get("", 0)
        self.effort = Effort()
        self.explained: set[ir.Value] = set()  # Some answer rests on how they are computed. See `precedents.py`.
        self.tried: set[ir.Value] = set()  # A tracer has begun to look through them.
        self.declared: Mapping[ir.Value, ir.Shape | None] = {}  # which proves nothing
        self._aliases, self._has_doubts = aliases, False
        self._all_equal = AllEqual(frozenset(Equal(a.expr, b.expr) for a, b in (aliases or {}).items()))
        self._assumed: dict[ir.Value | None, Assumptions] = {}
        self._tracer = _LengthTracer(self)
        self._constants = Constants(self.numbers, tables=True)
        self._examples = Constants(self._typical_lengths, tables=True)
        self._dims: dict[ir.Value, Dims] = {}
        self._results: dict[Hashable, Any] = {}
        self._lengths: set[Expr] = set()
        self._seen: set[ir.Node] = set()
        self._settled: set[ir.Node] = set()  # All their shapes are known, and they have no bodies.
        self._nesting = 0
        self._infer_ranks = infer_ranks
        self._visit(model.graph, list(map(self._enforced, model.graph.inputs)))
        self._infer_ranks = None

    def update(self, changed: Iterable[ir.Node] = ()) -> None:
        """Takes in the nodes that are new or changed, and forgets the values that are gone."""
        self.__dict__.pop("optimistic", None)
        self._tracer.forget()
        self._settled.difference_update(changed)
        if gone := {x for x in self._lengths if x.number is None and any(map(is_removed, x.values))}:
            self._lengths -= gone
            for value in [value for value, dims in self._dims.items() if not gone.isdisjoint(dims)]:
                if value.graph is not None:
                    del self._dims[value]
                    self._settled.discard(value.producer())  # type: ignore[arg-type]
        self._visit(self.model.graph, ())

    def adopt(self, copy: ir.Node, original: ir.Node) -> None:
        """A removed node that is back, or its copy, has its shapes, unless those are made of lengths that are gone."""
        for new, old in zip(copy.outputs, original.outputs, strict=True):
            if (dims := self._dims.get(old)) is not None and self._lengths.issuperset(dims):
                self._dims[new] = dims
            else:
                self._dims.pop(new, None)
                self._settled.discard(copy)
        self._seen.add(copy)

    @cached
    def optimistic(self) -> Shapes | None:
        """An analysis that knows more, because it assumes what nearly always holds. None if there is nothing to assume.

        It takes axes of one name to be equally long, and lengths that are computed for a Reshape not to be 0.
        """
        # Which axes meet shows only past the Reshapes.
        first = Shapes(self.model, self.device, {}) if self._has_doubts else None
        lengths = (length for value in self.model.graph.inputs for length in self.get(value) or ())
        names = [name for length in lengths if (name := self.name_of(length.atom))]
        nodes = nodes_of(self.model.graph) if len(set(names)) < len(names) else []
        aliases = equal_axes(nodes, (first or self).get, self.name_of)
        return Shapes(self.model, self.device, aliases) if aliases else first

    def assumed(self, value: ir.Value) -> Assumptions:
        """What it has assumed on the way to this value."""
        return self._assumed.get(value, frozenset())

    def assume_not_zero(self, length: Expr, value: ir.Value) -> bool:
        """Tells whether it does, from this value on."""
        self._has_doubts = True
        if self._aliases is None or any(each.graph is not self.model.graph for each in length.values):
            return False
        self._assumed[value] = self.assumed(value) | {NotZero(length)}
        return True

    def once(self, function: Callable[..., _Result], *arguments: Hashable) -> _Result:
        """For a function of its arguments alone. A cache of its own would keep the model alive."""
        if (result := self._results.get(key := (function, arguments))) is None:
            result = self._results[key] = function(*arguments)
        return result

    def of(self, value: ir.Value) -> Dims:
        if value not in self._dims:
            raise Unsupported(f"the rank of '{value.name}' is unknown")
        return self._dims[value]

    def get(self, value: ir.Value | None) -> Dims | None:
        return None if value is None else self._dims.get(value)

    def learn(self, value: ir.Value, dims: Sequence[Expr]) -> None:
        """Records the shape of a new value."""
        self._dims[value] = tuple(dims)

    def length(self, value: ir.Value, axis: int) -> Expr:
        """The length in the form that is cheapest to get at run time."""
        dims = self._dims.get(value, ())
        return dims[axis] if axis < len(dims) and dims[axis].weight <= 2 else Length(value, axis).expr

    def numbers(self, value: ir.Value | None) -> list[int | None] | None:
        """The lengths that are fixed."""
        dims = self.get(value)
        return None if dims is None else [None if each.number is None else int(each.number) for each in dims]

    def name_of(self, atom: Atom | None) -> str | None:
        """The name of an axis of one of the model's inputs."""
        if not isinstance(atom, Length) or atom.value.graph is not self.model.graph or not atom.value.is_graph_input():
            return None
        dim = None if atom.value.shape is None else atom.value.shape[atom.axis]
        return dim.value if isinstance(dim, ir.SymbolicDim) and dim.value not in ("", "?") else None

    def is_length(self, expression: Expr) -> bool:
        """Tells whether some tensor has an axis of this length, so that it is not negative."""
        return expression in self._lengths

    def index(self, value: ir.Value, position: Position) -> Expr:
        """An element that is used as an index or a length."""
        return self._tracer.element(value, position)

    def constant(self, value: ir.Value) -> np.ndarray | None:
        return self._constants.evaluate(value) if value in self._fixed else None

    def example(self, value: ir.Value) -> np.ndarray | None:
        """What a value that follows from constants and shapes holds at typical lengths. It proves nothing."""
        return self._examples.evaluate(value) if value in self._fixed else None

    def site(self, value: ir.Value) -> Site:
        node = value.producer()
        assert node is not None
        return Site(self, self._tracer.follow, node, value)

    def _typical_lengths(self, value: ir.Value) -> list[int | None] | None:
        if value not in self._dims:
            return None
        return [round(x) if math.isfinite(x) else None for x in map(estimate, self._dims[value])]

    def _enforced(self, value: ir.Value) -> Lengths:
        def length(axis: int, dim: object) -> Expr:
            own = Length(value, axis)
            if self._aliases and own in self._aliases:
                self._assumed[value] = self.assumed(value) | {Equal(own.expr, self._aliases[own].expr)}
                return self._aliases[own].expr
            return lift(dim) if isinstance(dim, int) and dim >= 0 else own.expr

        return None if value.shape is None else [length(*each) for each in enumerate(value.shape)]

    def _record(self, value: ir.Value, lengths: Lengths) -> None:
        if lengths is None:
            self._dims.pop(value, None)
        elif self._lengths.issuperset(lengths):
            self._dims[value] = tuple(lengths)  # type: ignore[arg-type]
        else:
            self._dims[value] = dims = tuple(
                [
                    Length(value, axis).expr if x is None or (x not in self._lengths and _is_too_long(x)) else x
                    for axis, x in enumerate(lengths)
                ]
            )
            self._lengths.update(dims)

    def _visit(self, graph: ir.Graph, inputs: Sequence[Lengths]) -> list[Lengths]:
        """Returns what holds for the graph's outputs outside of it."""
        for value, lengths in zip(graph.inputs, inputs, strict=False):
            self._record(value, lengths)
        self._enter_initializers(graph)
        for node in graph:
            if node not in self._settled:
                self._enter(node)

        def outside(length: Expr) -> Expr | None:
            return None if any(value.graph is graph for value in length.values) else length

        return [list(map(outside, self._dims[value])) if value in self._dims else None for value in graph.outputs]

    def _visit_anew(self, graph: ir.Graph, inputs: Sequence[Lengths]) -> list[Lengths]:
        """For a body, whose inputs may have other shapes than the last time."""
        if any(value in self._dims for value in (*graph.inputs, *graph.outputs) if value.graph is graph):
            self._tracer.forget()
            for value in values_of(graph):
                self._constants.forget(value)
                self._folded.discard(value)
        self._seen.difference_update(nodes := nodes_of(graph))
        self._settled.difference_update(nodes)
        return self._visit(graph, inputs)

    def _inferred_rank(self, value: ir.Value) -> Lengths:
        if self._infer_ranks:
            self._infer_ranks()
        return inferred_rank(value)

    def _enter_initializers(self, graph: ir.Graph) -> None:
        for value in graph.initializers.values():
            if value not in self._folded and (tensor := stored_tensor(value)) is not None:
                self._enter_constant(value, tensor)

    def _enter_constant(self, value: ir.Value, tensor: ir.TensorProtocol) -> None:
        self._fixed.add(value)
        self._folded.add(value)
        self._record(value, list(map(lift, tensor.shape.numpy())))

    def _enter(self, node: ir.Node) -> None:
        """A shape that is known stays, since it may say more than the node that computes the value now."""
        outputs, operator = node.outputs, kind(node)
        known = list(map(self._dims.get, outputs)) if node in self._seen else [None] * len(outputs)
        self._seen.add(node)
        if operator == "Constant" and (tensor := stored_tensor(outputs[0])) is not None:
            self._enter_constant(outputs[0], tensor)
            self._settled.add(node)
            return
        bodies = [] if operator in SHAPE_RULES else subgraphs(node)
        is_static = operator in MEASURES and None not in (self.numbers(required_input(node, 0)) or [None])
        self._classify(node, operator, bool(bodies), is_static)
        if self._assumed:
            self._pass_assumptions(node.inputs, [value for body in bodies for value in body.inputs])
        if bodies and None not in known and all(x in self._dims for body in bodies for x in body.inputs):
            for body in bodies:  # Only their new nodes need a visit. A loop's would otherwise all be derived again.
                self._visit(body, [])
        elif bodies or None in known:
            for value, old, lengths in zip(outputs, known, self._derive(node, operator, bodies), strict=True):
                self._record(value, lengths if old is None else old)
        if self._assumed:
            self._pass_assumptions([*node.inputs, *(value for body in bodies for value in body.outputs)], outputs)
        if not bodies and all(map(self._dims.__contains__, outputs)):
            self._settled.add(node)

    def _pass_assumptions(self, sources: Sequence[ir.Value | None], results: Sequence[ir.Value]) -> None:
        if found := [self._assumed[value] for value in sources if value in self._assumed]:
            self._assumed.update({value: self._shortened(self.assumed(value).union(*found)) for value in results})

    def _shortened(self, assumptions: Assumptions) -> Assumptions:
        pairs = assumptions & self._all_equal.pairs
        is_long = len(pairs) > _MOST_EQUALITIES or self._all_equal in assumptions
        return assumptions - pairs | {self._all_equal} if is_long else assumptions

    def _derive(self, node: ir.Node, operator: str, bodies: Sequence[ir.Graph]) -> list[Lengths]:
        function = functions.get(node.op_identifier()) if (functions := self.model.functions) else None
        found = self._nested(node, bodies, function) if bodies or function is not None else None
        if found is None:
            found = [self._by_rule(node, operator, value) for value in node.outputs]
        elif len(found) != len(node.outputs):
            found = [*found, *[None] * len(node.outputs)][: len(node.outputs)]
        if self._infer_ranks and None in found:
            self._infer_ranks()  # for the rules, which may make do with a rank that is not proved
        return found

    def _by_rule(self, node: ir.Node, operator: str, value: ir.Value) -> Lengths:
        if rule := SHAPE_RULES.get(operator):
            try:
                operators.check_described(node, self.opset)
                return rule(Site(self, self._tracer.follow, node, value))
            except Exception as error:
                if isinstance(refusal := as_refusal(error), Interrupted):
                    self._faults[value] = f"the shape of '{value.name}': {refusal}"
            if operator in _SAME_RANK and (dims := self.get(node.inputs[0])) is not None:
                return [None] * len(dims)
            if not self.follows_foreign(value) and node.op_type not in _ENFORCED_RANK:
                return None
        return self._inferred_rank(value)

    def _nested(self, node: ir.Node, bodies: Sequence[ir.Graph], function: ir.Function | None) -> list[Lengths] | None:
        """Visits a node's bodies, or the function that it calls, and returns its outputs' shapes if they follow."""
        operands = list(map(self.get, node.inputs))
        if GUARD in node.meta:
            # Its other branch is not written yet. Where the lengths are as assumed, it would give the same shape.
            (result,) = self._visit(bodies[0], [])
            tested: Assumptions = frozenset(
                each for each in node.meta[GUARD] if isinstance(each, Equal | AllEqual | NotZero)
            )
            if tested and self._aliases is not None:
                self._assumed[node.outputs[0]] = tested
            return [result if not tested or self._aliases is not None else self._inferred_rank(node.outputs[0])]
        if kind(node) == "If" and len(bodies) == 2:
            results = list(map(common, *(self._visit(body, []) for body in bodies)))
            if self._folded.issuperset([*filter(None, node.inputs), *(x for body in bodies for x in body.outputs)]):
                self._folded.update(node.outputs)
            return results
        if self._infer_ranks:
            self._infer_ranks()
        self._nesting += 1
        try:
            if kind(node) in ("Loop", "Scan") and len(bodies) == 1:
                return loop_shapes(node, bodies[0], operands, self._visit_anew, self._nesting <= _DEEPEST_NESTING)
            for body in bodies:
                self._visit_anew(body, list(map(inferred_rank, body.inputs)))
            if function is None or self._nesting > _DEEPEST_NESTING:
                return None
            found = self._visit_anew(function.graph, [*operands, *[None] * len(function.inputs)])
            return [x if x is not None else inferred_rank(value) for x, value in zip(found, node.outputs, strict=False)]
        finally:
            self._nesting -= 1
