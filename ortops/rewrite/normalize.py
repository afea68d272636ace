"""Gives each value one shape: the one that the analysis derives.

ONNX Runtime plans its buffers by the shapes that a model declares, and answers Shape nodes from them. A stale one that
the original gets away with can break the rewritten model. So declarations are set aside first, and only what is proved
of them comes back. The few nodes whose shape ONNX Runtime itself infers wrongly are in `ort_bugs.py`.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Container, Mapping, Sequence

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from ortops._graph.facts import is_ours
from ortops._graph.nodes import consumers, nodes_of, subgraphs
from ortops._inference import infer_types, propagate_types
from ortops._inference.constants import note_fixed_inputs, stored_tensor
from ortops._schema.signature import Device
from ortops.rewrite import ort_bugs
from ortops.rewrite.analysis.algebra import Dims, Expr
from ortops.rewrite.analysis.shapes import Shapes

Declarations = dict[ir.Value, tuple[ir.TypeProtocol | None, ir.Shape | None]]
_Dim = int | ir.SymbolicDim | str | None


def inline(model: ir.Model, matters: Callable[[ir.Node], bool]) -> None:
    """Inlines the local functions that hold such a node, and then their callers.

    ONNX Runtime cannot infer the type of a call whose function holds a custom operator, and refuses the model.
    """
    while wanted := {each for each in model.functions.values() if any(map(matters, nodes_of(each.graph)))}:
        InlinePass(wanted.__contains__)(model)
        for function in wanted:
            model.functions.pop(function.identifier(), None)  # if nothing called it


def is_foreign(node: ir.Node) -> bool:
    return not is_ours(node) and not onnx.defs.has(node.op_type, node.domain)


def set_declarations_aside(model: ir.Model, values: Sequence[ir.Value]) -> Declarations:
    note_fixed_inputs(model)
    return {value: (value.type, value.shape) for value in values}


@functools.cache
def _unknown_lengths(rank: int) -> ir.Shape:
    return ir.Shape([None] * rank, frozen=True)


def _rank_of(shape: ir.Shape | Dims | None) -> ir.Shape | None:
    return None if shape is None else _unknown_lengths(len(shape))


def _infer(model: ir.Model, computed: Sequence[ir.Value], declared: Declarations) -> None:
    """A declared rank counts only where ONNX cannot infer one."""
    hints = {value: _rank_of(declared.get(value, (None, value.shape))[1]) for value in computed}
    for value, hint in hints.items():
        node = value.producer()
        value.shape = hint if node is None or is_foreign(node) else None
    try:
        infer_types(model)
    except onnx.shape_inference.InferenceError as error:
        raise ValueError(f"the model is not valid: {error}") from None
    for value, hint in hints.items():
        value.shape = hint if value.shape is None else _rank_of(value.shape)
        if (tensor := stored_tensor(value)) is not None:
            value.type = ir.TensorType(tensor.dtype)


def analyse(model: ir.Model, values: Sequence[ir.Value], device: Device, declared: Declarations) -> Shapes:
    """Also gives each value its type and its rank. ONNX's inference runs only if that leaves one of them open."""
    computed: list[ir.Value] = []
    for value in values:
        if value.producer() or value.graph is not model.graph:
            computed.append(value)
        if (tensor := stored_tensor(value)) is not None:
            value.type = ir.TensorType(tensor.dtype)
    infer = functools.cache(functools.partial(_infer, model, computed, declared))
    if not propagate_types(model.graph, model.opset_imports.get("", 0)):
        infer()
    shapes = Shapes(model, device, infer_ranks=infer)
    shapes.declared = {value: shape for value, (_, shape) in declared.items()}
    for value in () if infer.cache_info().currsize else computed:
        value.shape = _rank_of(shapes.get(value))
    return shapes


def _settled(
    value: ir.Value, declared: ir.Shape, dims: Dims | None, shapes: Shapes, named: dict[str, Expr]
) -> ir.Shape | None:
    """The model's outputs are its interface. After another library's operator, declarations are all there is."""
    if dims is not None and list(declared.dims) == [length.number for length in dims]:
        return declared
    is_output = value.is_graph_output() and value.graph is shapes.model.graph
    is_stale = any(
        isinstance(a, int) and a >= 0 and b.number not in (None, a) for a, b in zip(declared, dims or (), strict=False)
    )
    is_trusted = shapes.follows_foreign(value) or (is_output and not consumers(value) and not is_stale)

    def settled(dim: _Dim, length: Expr) -> _Dim:
        name = getattr(dim, "value", None)
        if length.number is not None:
            return int(length.number)
        if isinstance(dim, int):
            return dim if is_trusted or dim < 0 else None
        is_right = name and (shapes.name_of(length.atom) == name or named.setdefault(name, length) == length)
        # ONNX Runtime would let a value that is read on share a buffer with any other of the same names.
        return dim if is_right or is_trusted or (is_output and not consumers(value)) else None

    if dims is None or len(dims) != len(declared):
        return declared if is_trusted or is_output else None
    shape = declared.copy()  # with its denotations
    for axis, pair in enumerate(zip(declared, dims, strict=True)):
        shape[axis] = settled(*pair)
    return shape


def _new_shape(node: ir.Node, dims: Dims, shapes: Shapes, uses: Mapping[str | None, int]) -> ir.Shape:
    """Input axes of one name may differ at run time, and ONNX Runtime shares buffers by the names.

    So such a name goes only where ONNX's own inference would take it: from an image's batch to the result's.
    """
    batch = (shapes.get(node.inputs[0]) or ())[:1] if is_ours(node) and node.op_type != "AffineGrid" else ()
    names = [name if uses[name := shapes.name_of(x.atom)] == 1 or x in batch else None for x in dims]
    return ir.Shape([name if x.number is None else int(x.number) for name, x in zip(names, dims, strict=True)])


def _aliases(shapes: Shapes, stretched: Container[Expr]) -> dict[Expr, str]:
    """An input's axis that is broadcast need not be as long as its name says, and ONNX Runtime shares buffers by names.

    So what has this axis is declared with another name, which ONNX Runtime prefers to the one that it infers.
    """
    axes = ((value, axis, x) for value in shapes.model.graph.inputs for axis, x in enumerate(shapes.get(value) or ()))
    return {x: f"{value.name}[{axis}]" for value, axis, x in axes if x in stretched and shapes.name_of(x.atom)}


def declare(
    values: Sequence[ir.Value],
    shapes: Shapes,
    declared: Declarations,
    replaced: Container[ir.Value],
    stretched: Container[Expr],
) -> None:
    """Puts back what is proved of the declarations, and declares what ONNX Runtime cannot infer: our nodes' outputs."""
    graph = shapes.model.graph
    named = {shapes.name_of(x.atom) or "": x for value in graph.inputs for x in shapes.get(value) or ()}
    uses = collections.Counter(shapes.name_of(x.atom) for value in graph.inputs for x in shapes.get(value) or ())
    aliases = _aliases(shapes, stretched)
    for value in values:
        (dtype, shape), dims, node = declared.get(value, (None, None)), shapes.get(value), value.producer()
        is_new = value in replaced or value not in declared
        is_opaque = node is not None and (is_ours(node) or (is_new and bool(subgraphs(node))))
        may_alias = aliases and node is not None and value.type is not None and not value.is_graph_output()
        is_aliased = may_alias and not aliases.keys().isdisjoint(dims or ())
        if node is None and (value.graph is graph or is_new):
            value.type, value.shape = declared.get(value, (value.type, value.shape))
        elif ort_bugs.must_stay_undeclared(value, graph):
            value.shape, is_aliased = None, False
        elif shape is not None:
            value.shape = _settled(value, shape, dims, shapes, named)
        elif node is not None and is_opaque and dims is not None and value.type is not None:
            value.shape = _new_shape(node, dims, shapes, uses)
        else:
            value.type, value.shape = value.type if is_aliased else dtype, None
        if is_aliased and dims:
            others = value.shape if value.shape and len(value.shape) == len(dims) else [None] * len(dims)
            value.shape = ir.Shape(map(aliases.get, dims, others))
