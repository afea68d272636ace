"""Builds a fused operator's input from the formulas of its entries, as a view of an existing tensor if it is one."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops._graph.facts import Unsupported
from ortops.rewrite.analysis.algebra import ONE, ZERO, Element, Expr, Index, lift, names_of, product
from ortops.rewrite.analysis.functions import is_of_lengths
from ortops.rewrite.analysis.positions import check_block, lengths, position_of, static
from ortops.rewrite.writing.emitter import LONGEST_STORED_RANGE, Emitter
from ortops.rewrite.writing.polynomials import polynomials

# Formulas by their place on the listed axes: a tuple, such as the row and column of a matrix.
Entries = Mapping[Any, Expr]

WIDE_TYPES = (ir.DataType.FLOAT, ir.DataType.DOUBLE)
_MOST_COMPONENTS = 3  # Those of a grid are each one large tensor, and so are computed one by one.


def listed_axis(name: str, length: int) -> Index:
    return Index(name, lift(length))


def common_element(entries: Entries, listed: Sequence[Index]) -> Element | None:
    """Returns one element that gives all entries as the listed axes run, if there is one."""
    atoms = {place: entry.atom for place, entry in entries.items() if isinstance(entry.atom, Element)}
    if len(atoms) < len(entries) or len({atom.value for atom in atoms.values()}) > 1:
        return None
    first = atoms[(0,) * len(listed)]
    neighbours = [atoms.get(tuple(int(other is axis) for other in listed), first) for axis in listed]
    strides = [[each.position[axis] - start for each in neighbours] for axis, start in enumerate(first.position)]

    def position(at: Sequence[Expr]) -> tuple[Expr, ...]:
        return tuple(
            sum((stride * step for stride, step in zip(own, at, strict=True) if stride.terms), start)
            for start, own in zip(first.position, strides, strict=True)
        )

    if any(position([lift(number) for number in place]) != atom.position for place, atom in atoms.items()):
        return None
    element = Element(first.value, position(position_of(listed)))
    try:
        check_block(element)
    except Unsupported:
        return None
    return element


def scaled_element(formula: Expr) -> tuple[Expr, Element, Expr] | None:
    """Reads a formula as scale × element + shift, where only the element varies."""
    elements = [atom for atom in formula.factors() if isinstance(atom, Element)]
    elements = [atom for atom in elements if atom.indices] or elements
    parts = formula.linear_in(elements.__contains__)
    if len(elements) != 1 or parts is None or parts[0][elements[0]].indices or parts[1].indices:
        return None
    return parts[0][elements[0]], elements[0], parts[1]


def assemble(
    emitter: Emitter, entries: Entries, listed: Sequence[Index], axes: Sequence[Index], dtype: ir.DataType | None = None
) -> Tensor:
    """Returns the tensor with `axes`, among which are the `listed` ones.

    Without `dtype`, a view keeps its floating type and anything else is computed in double.
    """
    source = common_element(entries, listed)
    if source is not None and dtype is None and source.value.dtype in WIDE_TYPES:
        dtype = source.value.dtype
    tensor = _broadcastable(emitter, entries, listed, axes, dtype or ir.DataType.DOUBLE)
    return emitter.expand(tensor, lengths(axes))


def _broadcastable(
    emitter: Emitter, entries: Entries, listed: Sequence[Index], axes: Sequence[Index], dtype: ir.DataType
) -> Tensor:
    if all(entry.number is not None for entry in entries.values()):
        numbers = [float(entries[place].number or 0) for place in sorted(entries)]
        return emitter.constant(np.reshape(numbers, [static(x.length) if x in listed else 1 for x in axes]), dtype)

    parts = {place: part for place, entry in entries.items() if (part := scaled_element(entry))}
    if len(parts) == len(entries) and (source := common_element({p: x[1].expr for p, x in parts.items()}, listed)):
        tensor = emitter.cast(emitter.block(source, axes), dtype)
        for op_type, number, neutral in (("Mul", 0, ONE), ("Add", 2, ZERO)):
            operands: dict = {place: part[number] for place, part in parts.items()}
            if set(operands.values()) != {neutral}:
                tensor = emitter.combine(op_type, tensor, _one_by_one(emitter, operands, listed, axes, dtype))
        return tensor
    return _one_by_one(emitter, entries, listed, axes, dtype)


def _one_by_one(
    emitter: Emitter, entries: Entries, listed: Sequence[Index], axes: Sequence[Index], dtype: ir.DataType
) -> Tensor:
    if all(entry.number is not None for entry in entries.values()):
        return _broadcastable(emitter, entries, listed, axes, dtype)
    varying, formulas = names_of(entries.values()), [entries[place] for place in sorted(entries)]
    outer, atoms = axes[: -len(listed)], {atom for each in formulas for atom in each.factors()}
    ramps, is_last = [axis for axis in axes if axis in atoms], [*outer, *listed] == [*axes]
    is_short = (product(lengths(ramps)).number or math.inf) <= LONGEST_STORED_RANGE
    if listed and is_short and (is_last or not ramps) and all(is_of_lengths(x.expr) for x in atoms.difference(ramps)):
        return emitter.table(formulas, ramps, tuple(x.length if x in (*ramps, *listed) else ONE for x in axes), dtype)
    if len(entries) > _MOST_COMPONENTS and is_last and not any(isinstance(atom, Index) for atom in atoms):
        return polynomials(emitter, formulas, outer, lengths(listed), dtype)
    dims = [axis.length if axis.name in varying else ONE for axis in axes]
    pieces = [emitter.expand(emitter.evaluate(entries[place], axes, dtype), dims) for place in sorted(entries)]
    for axis in reversed(listed):
        count, remaining = static(axis.length), iter(pieces)
        groups = [list(itertools.islice(remaining, count)) for _ in range(len(pieces) // count)]
        pieces = [emitter.concat(group, axes.index(axis)) for group in groups]
    return pieces[0]
