"""Types and shapes for a model that is being rewritten."""

from __future__ import annotations

from collections import defaultdict

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from ortops._inference import annotate
from ortops._inference._constants import stored_tensor
from ortops._operators import DOMAIN
from ortops.rewrite._graph import nodes_of, root_graphs, values_of

_ORIGIN = "ortops.origin"
_DECLARED = "ortops.declared"


def _annotate_with_constants(model: ir.Model) -> None:
    annotate(model)
    for value in values_of(*root_graphs(model)):
        if (tensor := stored_tensor(value)) is not None:
            value.type, value.shape = ir.TensorType(tensor.dtype), ir.Shape(tensor.shape)


def _annotate_functions(model: ir.Model) -> None:
    """Gives the values in function bodies what all calls agree on, as seen in an inlined copy of the model."""
    originals = nodes_of(*root_graphs(model)[1:])
    inlined = model.clone()
    for index, node in enumerate(nodes_of(*root_graphs(inlined)[1:])):
        node.metadata_props[_ORIGIN] = str(index)
    try:
        InlinePass()(inlined)
    except ValueError:
        return  # A function of another opset cannot be inlined. Its values keep their declared types.
    _annotate_with_constants(inlined)

    copies: dict[ir.Value, list[ir.Value]] = defaultdict(list)
    for node in nodes_of(inlined.graph):
        if _ORIGIN in node.metadata_props:
            original = originals[int(node.metadata_props[_ORIGIN])]
            for value, copy in zip((*original.inputs, *original.outputs), (*node.inputs, *node.outputs), strict=False):
                if value is not None and copy is not None:
                    copies[value].append(copy)
    for value, (first, *others) in copies.items():
        if value.type is None and all(other.type == first.type for other in others):
            value.type = first.type
        shapes = [copy.shape for copy in (first, *others) if copy.shape is not None]
        if value.shape is None and len(shapes) > len(others) and len(set(map(len, shapes))) == 1:
            agreed = [dims[0] if all(dim == dims[0] for dim in dims) else None for dims in zip(*shapes, strict=True)]
            value.shape = ir.Shape(agreed)


def _was_corrected(value: ir.Value) -> bool:
    """Tells whether inference dropped a declared length, as it does where onnx rounds a Resize wrongly."""
    _, declared = value.meta.get(_DECLARED, (None, None))
    if declared is None:
        return False
    if value.shape is None or len(value.shape) != len(declared):
        return True
    return any(isinstance(old, int) and 0 <= old != new for old, new in zip(declared, value.shape, strict=True))


def _declare(value: ir.Value) -> None:
    # In `meta`, so that it passes to whichever value takes this one's place.
    value.meta[_DECLARED] = (value.type, value.shape)


def remember(model: ir.Model) -> None:
    """Takes the present types and shapes as the ones that the model declares."""
    for value in values_of(*root_graphs(model)):
        _declare(value)


def forget(model: ir.Model) -> None:
    """Goes back to what the model declares."""
    for value in values_of(*root_graphs(model)):
        if _DECLARED in value.meta or value.producer() is not None:
            value.type, value.shape = value.meta.get(_DECLARED, (None, None))


def infer(model: ir.Model) -> None:
    """Starts afresh, because a rewrite can change what inference says, as for Resize by a scale."""
    forget(model)
    _annotate_with_constants(model)
    if model.functions:
        _annotate_functions(model)


def declare_our_outputs(model: ir.Model) -> None:
    """Keeps what was inferred for our nodes, since ONNX Runtime cannot work it out from constants."""
    for node in nodes_of(model.graph):
        for value in node.outputs:
            ours = node.domain == DOMAIN and not value.is_graph_output()
            if value.type is not None and (ours or _was_corrected(value)):
                _declare(value)
