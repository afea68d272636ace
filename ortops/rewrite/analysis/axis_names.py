"""Which axes of the model's inputs it is worth taking to be equally long, because they have one name."""

from __future__ import annotations

from collections.abc import Iterable

import onnx_ir as ir

from ortops._schema.operators import OPERATORS
from ortops.rewrite.analysis.algebra import Length
from ortops.rewrite.analysis.shapes import Shapes


def aliases_at(nodes: Iterable[ir.Node], shapes: Shapes) -> dict[Length, Length]:
    """Maps axes to others of their name that they meet in one of these nodes.

    There the model itself needs them equal, unless one is 1 and is broadcast. Other axes that share a name often
    differ in practice, as an image's and a grid's do.
    """
    parents: dict[Length, Length] = {}

    def root(axis: Length) -> Length:
        while axis in parents:
            parents[axis] = parents.get(parents[axis], parents[axis])
            axis = parents[axis]
        return axis

    for node in nodes:
        if node.op_type in ("Resize", "Conv", "If", "Loop", "Scan"):
            continue
        axes = slice(1 if node.op_type in OPERATORS else None)
        lengths = [length for value in (*node.inputs, *node.outputs) for length in (shapes.get(value) or ())[axes]]
        first: dict[str, Length] = {}
        for atom in (atom for length in dict.fromkeys(lengths) for atom in length.walk()):
            if isinstance(atom, Length) and (name := shapes.name_of(atom)):
                other = root(first.setdefault(name, atom))
                if root(atom) != other:
                    parents[root(atom)] = other
    return {axis: root(axis) for axis in list(parents)}
