"""Computes a matrix or a list of polynomials in a few numbers, with about as many nodes as one entry would take.

    Gather(the numbers and a 1, a place for each term of each entry) × the terms' coefficients, summed over the terms

A MatMul would be shorter, but would carry one entry's NaN into all others.
"""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops.rewrite.analysis.algebra import ONE, ZERO, Atom, Dims, Element, Expr, Index, Number, Term, lift
from ortops.rewrite.analysis.functions import is_of_lengths
from ortops.rewrite.analysis.positions import position_of, static
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.tracer import MovementTracer
from ortops.rewrite.writing.emitter import Emitter

_MOST_NUMBERS = 64  # that are taken from a tensor at once, for each matrix
_AXES_INPUT_OPSET = 13


def _by_data(formula: Expr) -> list[tuple[Term, Expr]]:
    """Each product of data, with the formula of lengths that it is multiplied by."""
    groups: dict[Term, dict[Term, Number]] = collections.defaultdict(dict)
    for term, coefficient in formula.terms.items():
        data = tuple(atom for atom in term if not is_of_lengths(atom.expr))
        groups[data][tuple(atom for atom in term if atom not in data)] = coefficient
    return [(data, Expr(terms)) for data, terms in groups.items()]


def _with_neighbours(element: Element, shapes: Shapes) -> tuple[Element, list[Index], int]:
    """The element that also runs along its tensor's short axes, those axes, and this one's place along them."""
    position, inner, place, count = list(element.position), list[Index](), 0, 1
    for axis, length in reversed(list(enumerate(shapes.of(element.value)))):
        if (index := position[axis].number) is not None and length.number and count * length.number <= _MOST_NUMBERS:
            inner.insert(0, Index(f"number{axis}", length))
            (position[axis],) = position_of(inner[:1])
            place, count = place + int(index) * count, count * static(length)
    return Element(element.value, tuple(position)), inner, place


def _numbers(
    emitter: Emitter, atoms: Sequence[Atom], outer: Sequence[Index], dtype: ir.DataType
) -> tuple[Tensor, dict[Atom, int]]:
    """A tensor that lists atoms which vary alike, after the `outer` axes, and the place of each."""
    moves, parts, places, count = MovementTracer(emitter.shapes), [], {}, 0
    starts: dict[Atom, int] = {}
    for atom in atoms:
        source = moves.follow(atom).atom if isinstance(atom, Element) else None
        source = source if isinstance(source, Element) and source.indices == atom.indices else atom
        whole, inner, place = _with_neighbours(source, emitter.shapes) if isinstance(source, Element) else (atom, [], 0)
        if whole not in starts:
            axes = [*outer, *inner]
            part = (
                emitter.block(whole, axes) if isinstance(whole, Element) else emitter.evaluate(whole.expr, axes, dtype)
            )
            starts[whole], size = count, math.prod(static(axis.length) for axis in inner)
            parts.append(emitter.reshape(part, [*emitter.dims(part)[: len(outer)], lift(size)]))
            count += size
        places[atom] = starts[whole] + place
    if len({part.dtype for part in parts}) > 1:
        parts = [emitter.cast(part, dtype) for part in parts]
    return emitter.cast(emitter.concat(parts, len(outer)), dtype), places


def polynomials(
    emitter: Emitter, formulas: Sequence[Expr], outer: Sequence[Index], dims: Dims, dtype: ir.DataType
) -> Tensor:
    """Returns them with the shape `dims` after the `outer` axes that they vary with."""
    entries = list(map(_by_data, formulas))
    width = max(map(len, entries))
    terms = [term for entry in entries for term in (*entry, *[((), ZERO)] * (width - len(entry)))]
    shape, last = (*dims, *[lift(width)] * (width > 1)), len(outer)
    groups: dict[frozenset[Index], list[Atom]] = collections.defaultdict(list)
    for atom in dict.fromkeys(atom for data, _ in terms for atom in data):
        groups[atom.indices].append(atom)

    def counted(tensor: Tensor) -> Tensor:
        return emitter.counted(tensor, [*lengths, *dims])

    factors, lengths = [], [ONE] * last
    for atoms in groups.values():
        numbers, places = _numbers(emitter, atoms, outer, dtype)
        *own, count = emitter.dims(numbers)
        lengths = [b if a == 1 else a for a, b in zip(lengths, own, strict=True)]
        rows = [[places[atom] for atom in data if atom in places] for data, _ in terms]
        if len(set(map(len, rows))) > 1:
            numbers = counted(numbers.op("Pad", [0] * (2 * last + 1) + [1], numbers.like(1)))
        for column in itertools.zip_longest(*rows, fillvalue=static(count)):
            factors.append(counted(numbers.take(np.reshape(column, list(map(static, shape))), axis=last)))
    if any(coefficient != 1 for _, coefficient in terms):
        factors.append(emitter.table([coefficient for _, coefficient in terms], (), shape, dtype))
    result = factors[0]
    for factor in factors[1:]:
        result = counted(result * factor)
    if width > 1:
        axes = [last + len(dims)]
        is_input = emitter.shapes.opset >= _AXES_INPUT_OPSET
        summed = result.op("ReduceSum", axes, keepdims=0) if is_input else result.op("ReduceSum", axes=axes, keepdims=0)
        result = counted(summed)
    return emitter.sized(result, [*lengths, *dims])
