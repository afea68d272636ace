"""What a rewrite may take for granted, because the rewritten model tests it when it runs (see `guards.py`)."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable

import onnx_ir as ir

from ortops._schema.operators import OPERATORS
from ortops.rewrite.analysis.algebra import Atom, Dims, Expr, Length

GUARD = "ortops.guard"  # On an If that the rewrite has made, the assumptions that it tests.

# The tensors of these need not fit together.
_UNRELATED = ("Resize", "Conv", "If", "Loop", "Scan", "Gather", "GatherElements", "GatherND")


@dataclasses.dataclass(frozen=True)
class Equal:
    first: Expr
    second: Expr


@dataclasses.dataclass(frozen=True)
class AllEqual:
    """All that the analysis assumes of the model's inputs. One test serves every guard that would need a long list."""

    pairs: frozenset[Equal]


@dataclasses.dataclass(frozen=True)
class NotZero:
    length: Expr


@dataclasses.dataclass(frozen=True)
class Pays:
    """The new nodes are right anyway, but are faster only if this is not negative."""

    surplus: Expr


@dataclasses.dataclass(frozen=True)
class Finite:
    """The new operator's inputs after its image are finite."""


Assumptions = frozenset[Equal | AllEqual | NotZero | Pays | Finite]


def lengths_in(assumptions: Assumptions) -> list[Expr]:
    return [x for each in assumptions for x in vars(each).values() if isinstance(x, Expr)]


def equal_axes(
    nodes: Iterable[ir.Node], dims_of: Callable[[ir.Value | None], Dims | None], name_of: Callable[[Atom], str | None]
) -> dict[Length, Length]:
    """Maps axes of the model's inputs to others of their name that they meet in a node.

    ONNX Runtime does not enforce names, but there the model itself needs them equal, unless one is 1 and is broadcast.
    Other axes that share a name often differ in practice, as an image's and a grid's do.
    """
    parents: dict[Length, Length] = {}

    def root(axis: Length) -> Length:
        while axis in parents:
            parents[axis] = parents.get(parents[axis], parents[axis])
            axis = parents[axis]
        return axis

    for node in (node for node in nodes if node.op_type not in _UNRELATED):
        axes = slice(1 if node.op_type in OPERATORS else None)
        lengths = [length for value in (*node.inputs, *node.outputs) for length in (dims_of(value) or ())[axes]]
        first: dict[str, Length] = {}
        for atom in (atom for length in dict.fromkeys(lengths) for atom in length.walk()):
            if isinstance(atom, Length) and (name := name_of(atom)):
                other = root(first.setdefault(name, atom))
                if root(atom) != other:
                    parents[root(atom)] = other
    return {axis: root(axis) for axis in list(parents)}
