"""Shape(grid)  ->  the same lengths, from tensors that are needed anyway

Nothing but Shape nodes reads the tensor, so that it need not be computed any more.
"""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.builder import INT64, Tensor
from ortops._graph.facts import as_refusal, attribute, kind, required_input
from ortops._graph.nodes import readers, upstream
from ortops.rewrite.analysis.algebra import Atom, Element, Expr, Length, lift
from ortops.rewrite.analysis.operators.sources import shape_values
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.rule import Match, Verdicts, for_all
from ortops.rewrite.writing.emitter import Emitter

_RESIZES = ("ortops::Resize2D", "ortops::ResizeTrilinear", "ortops::ResizeNearest")


def _resize_by_scales(atom: Atom) -> ir.Node | None:
    """The node that gives an axis this length, if it is one of our planar resizes and takes float32 scales."""
    node = atom.value.producer() if isinstance(atom, Length) and atom.axis >= 2 else None
    if node is None or kind(node) not in _RESIZES or attribute(node, "channels_last", 0):
        return None
    return node if required_input(node, 1).dtype == ir.DataType.FLOAT else None


class LengthEmitter(Emitter):
    """Scales a length as the resize does, so that its result need not be computed only to be measured."""

    def _source(self, place: int, integer: Expr) -> object:
        return object() if integer.atom and _resize_by_scales(integer.atom) else super()._source(place, integer)

    def _integer_atom(self, atom: Atom) -> Tensor:
        if not isinstance(atom, Length) or (resize := _resize_by_scales(atom)) is None:
            return super()._integer_atom(atom)
        length = self.vector([self.shapes.length(required_input(resize, 0), atom.axis)])
        scale = self.existing(required_input(resize, 1)).take([atom.axis - 2])
        return (length.cast(scale.dtype) * scale).cast(INT64)


@for_all("Shape")
def release(nodes: Sequence[ir.Node], shapes: Shapes) -> Verdicts:
    if all(x.producer() is None or any(readers(x)) for x in {required_input(node, 0) for node in nodes}):
        return
    needed = {
        value.producer() for value in upstream(shapes.model.graph.outputs, stops=lambda node: kind(node) == "Shape")
    }

    def is_free(value: ir.Value | None) -> bool:
        return value is None or value.producer() is None or value.producer() in needed

    def is_at_hand(atom: Atom) -> bool:
        if (resize := _resize_by_scales(atom)) is not None:
            return all(map(is_free, resize.inputs))
        return not isinstance(atom, Length | Element) or is_free(atom.value)

    for node in nodes:
        if node in needed and not is_free(node.inputs[0]):
            emitter = LengthEmitter(shapes)
            try:
                dims = shape_values(shapes.site(node.outputs[0]))
                if all(is_at_hand(atom) for length in dims for atom in length.walk()):
                    emitter.finish(emitter.sized(emitter.vector(dims), [lift(len(dims))]), [lift(len(dims))])
                    yield Match(node, emitter)
            except Exception as error:
                as_refusal(error)
