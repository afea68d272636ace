"""Turns formulas back into standard nodes."""

from __future__ import annotations

import collections
import functools
import itertools
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._graph.builder import INT64, Builder, Tensor
from ortops._graph.facts import Unsupported, element_type, required_input
from ortops.rewrite.analysis.algebra import (
    ONE,
    Atom,
    Call,
    Dims,
    Element,
    Expr,
    Index,
    Length,
    Term,
    lift,
    product,
)
from ortops.rewrite.analysis.assumptions import Assumptions, NotZero
from ortops.rewrite.analysis.functions import INTEGER_FUNCTIONS, is_call, minimum
from ortops.rewrite.analysis.operators.reshaping import keeps_its_meaning
from ortops.rewrite.analysis.positions import digits, lengths, static
from ortops.rewrite.analysis.shapes import Shapes

_DOUBLE = ir.DataType.DOUBLE
LONGEST_STORED_RANGE = 1 << 14
_MOST_SETTINGS = 64  # A matrix for each image, or a window, is no more than this.
_SHAPE_RANGE_OPSET = 15
_OPERATORS = {"reciprocal": "Reciprocal", "max": "Max", "min": "Min"}  # Not Div: see DIV_MUL_FUSION in ort_bugs.py.


def unstretched(expression: Expr, axes: Sequence[Index]) -> Expr:
    """Writes an index that may be broadcast as the index of that name in `axes`, times 0 or 1."""
    full = {axis.name: axis for axis in axes}
    return expression.substitute(
        {
            atom: full[atom.name].expr * minimum(atom.length - 1, ONE)
            for atom in expression.factors()
            if isinstance(atom, Index) and atom != full[atom.name]
        }
    )


def _coefficients(formula: Expr, ramps: Sequence[Index]) -> dict[Term, np.ndarray]:
    """That of each product of lengths, for all values of the axes."""
    shape = [static(axis.length) for axis in ramps]
    values: dict[Atom, np.ndarray] = dict(zip(ramps, np.indices(shape, np.float64), strict=True))
    found: dict[Term, np.ndarray] = {}
    for term, coefficient in formula.terms.items() or [((), 0)]:
        rest = tuple(atom for atom in term if atom not in values)
        part = math.prod([values[atom] for atom in term if atom in values], start=np.full(shape, float(coefficient)))
        found[rest] = found.get(rest, 0) + part
    return found


class Emitter:
    """Writes no node that would change nothing, and counts those that pass over data."""

    def __init__(self, shapes: Shapes, most_passes: float = math.inf) -> None:
        self._most_passes = most_passes
        self.shapes = shapes
        self.builder = Builder(shapes.opset)
        self.assumes: Assumptions = frozenset()  # beyond what `shapes` does
        self.stretched: frozenset[Expr] = frozenset()  # the lengths that the new nodes broadcast if they are 1
        self.passes, self.is_cut_short = 0, False
        self.copies = 0  # the passes over more than a few numbers for each image
        self._stand_ins: dict[Atom, Atom] = {}
        self._measured: dict[Expr, Expr] = {}
        self._arrays: dict[ir.Value, np.ndarray] = {}
        self._unreshaped: dict[ir.Value, Tensor] = {}
        self._atoms: dict[tuple[Atom, tuple[Index, ...], ir.DataType], Tensor] = {}
        self._lists: dict[tuple[tuple[Expr, ...], ir.DataType], Tensor] = {}

    @property
    def cost(self) -> tuple[int, int]:
        return self.passes, len(self.builder.nodes)

    def dims(self, tensor: Tensor) -> Dims:
        return self.shapes.of(tensor.value)

    def sized(self, tensor: Tensor, dims: Sequence[Expr]) -> Tensor:
        self.shapes.learn(tensor.value, dims)
        return tensor

    def stands_for(self, tensor: Tensor, value: ir.Value, axes: Sequence[int | None]) -> Tensor:
        """The new tensor has these axes of a value that is to go, so their lengths are read from it instead.

        None is a new axis of length 1.
        """
        self._stand_ins |= {Length(value, x): Length(tensor.value, i) for i, x in enumerate(axes) if x is not None}
        return self.sized(tensor, [ONE if axis is None else self.shapes.of(value)[axis] for axis in axes])

    def measure(self, value: ir.Value) -> None:
        """The new nodes read this tensor anyway. So one Shape node gives its lengths, however long their formulas."""
        for axis, length in enumerate(self.shapes.get(value) or ()):
            if length.number is None and not isinstance(length.atom, Length):
                self._measured.setdefault(length, Length(value, axis).expr)

    def existing(self, value: ir.Value) -> Tensor:
        return Tensor(self.builder, value, element_type(value))

    def input(self, node: ir.Node, index: int) -> Tensor:
        """Its type may be unknown."""
        value = required_input(node, index)
        return Tensor(self.builder, value, value.dtype or ir.DataType.UNDEFINED)

    def copy(self, node: ir.Node, inputs: Sequence[Any] | None = None, **attributes: Any) -> Tensor:
        """Repeats a node, with other inputs or attributes. None takes an attribute away."""
        settings = {name: each for name, each in {**node.attributes, **attributes}.items() if each is not None}
        result = self.builder.add(node.domain, node.op_type, node.inputs if inputs is None else inputs, settings)
        return Tensor(self.builder, result, node.outputs[0].dtype or ir.DataType.UNDEFINED)

    def constant(self, array: np.ndarray, dtype: ir.DataType) -> Tensor:
        tensor = self.builder.lift(array, dtype)
        self._arrays[tensor.value] = np.asarray(array, dtype.numpy())
        return self.sized(tensor, [lift(length) for length in array.shape])

    def _check_may_pass(self) -> None:
        if self.passes >= self._most_passes:
            self.is_cut_short = True
            raise Unsupported("another way is cheaper")

    def counted(self, tensor: Tensor, dims: Sequence[Expr]) -> Tensor:
        """Counts its node as a pass over a tensor of this shape."""
        self._check_may_pass()
        self.passes += 1
        count = product(dims[1:]).number
        self.copies += count is None or count > _MOST_SETTINGS
        return tensor

    def _pass(self, tensor: Tensor, dims: Sequence[Expr]) -> Tensor:
        return self.sized(self.counted(tensor, dims), dims)

    def vector(self, integers: Sequence[Expr]) -> Tensor:
        """Each node costs a tiny model a few percent, so neighbours that one tensor holds are read together."""
        if all(each.number is not None for each in integers):
            return self.builder.lift([int(each.number or 0) for each in integers])
        integers = tuple(map(self._measured.get, integers, integers))
        if (key := (integers, INT64)) not in self._lists:
            groups = itertools.groupby(enumerate(integers), lambda each: self._source(*each))
            runs = [(source, [integer for _, integer in run]) for source, run in groups]
            if len(runs) > 1:
                self._lists[key] = Tensor.concat(*(self.vector(run) for _, run in runs))
            else:
                self._lists[key] = self._read(integers) if isinstance(runs[0][0], tuple) else self._integer(*integers)
        return self._lists[key]

    def _source(self, place: int, integer: Expr) -> object:
        """A tuple that is equal for neighbours which one node reads. Numbers share None."""
        atom = integer.atom and self._stand_ins.get(integer.atom, integer.atom)
        if isinstance(atom, Length):
            return atom.value, atom.axis - place if self.shapes.opset >= _SHAPE_RANGE_OPSET else None
        if isinstance(atom, Element) and [index.number is None for index in atom.position] == [False]:
            return (atom.value,)
        return object() if integer.number is None else None

    def _read(self, integers: Sequence[Expr]) -> Tensor:
        atoms: list[Any] = [self._stand_ins.get(x.atom, x.atom) for x in integers if x.atom]
        if isinstance(atoms[0], Element):
            return self.existing(atoms[0].value).take([int(x.position[0].number) for x in atoms]).cast(INT64)
        tensor, axes = Tensor(self.builder, atoms[0].value, INT64), [atom.axis for atom in atoms]
        if self.shapes.opset < _SHAPE_RANGE_OPSET:
            return tensor.shape().take(axes)
        return tensor.op("Shape", start=axes[0], end=axes[-1] + 1)

    def table(self, formulas: Sequence[Expr], ramps: Sequence[Index], dims: Dims, dtype: ir.DataType) -> Tensor:
        """Formulas of lengths, listed for all values of some short axes, and computed in double.

        They are mostly alike, so each node does one step of all.
        """
        rows = [_coefficients(each, ramps) for each in formulas]
        if not any(term for row in rows for term in row):
            return self.constant(np.stack([row[()] for row in rows], -1).reshape(list(map(static, dims))), dtype)
        self._check_may_pass()
        return self.sized(self.counted(self._in_step(rows).cast(dtype).op("Reshape", self.vector(dims)), ()), dims)

    def _in_step(self, rows: Sequence[Mapping[Term, Any]]) -> Tensor:
        summands = []
        ordered = (sorted(row.items(), key=lambda item: -len(item[0])) for row in rows)
        for terms in list(itertools.zip_longest(*ordered, fillvalue=((), 0))) or [(((), 0),) * len(rows)]:
            columns: dict[tuple[str | None, int], list[Expr]] = collections.defaultdict(lambda: [ONE] * len(rows))
            for row, (term, _) in enumerate(terms):
                steps = list(map(self._step_of, term))
                for number, step in enumerate(steps):
                    columns[step, steps[:number].count(step)][row] = term[number].expr
            factors = [self._column(step, tuple(column)) for (step, _), column in columns.items()]
            coefficients = np.stack(np.broadcast_arrays(*(np.float64(each) for _, each in terms)), -1)
            if coefficients.ndim > 1 or (coefficients != 1).any() or not factors:
                factors.insert(0, self.builder.lift(coefficients, _DOUBLE))
            summands.append(functools.reduce(operator.mul, factors))
        return functools.reduce(operator.add, summands)

    def _step_of(self, atom: Atom) -> str | None:
        return _OPERATORS.get(atom.function) if isinstance(atom, Call) and atom.expr not in self._measured else None

    def _column(self, step: str | None, factors: tuple[Expr, ...]) -> Tensor:
        """Each is an unknown, or 1, which every step makes of operands that are 1."""
        if (key := (factors, _DOUBLE)) not in self._lists:
            operands = itertools.zip_longest(*(x.atom.operands if x.atom else () for x in factors), fillvalue=ONE)
            steps = (self._in_step([each.terms for each in operand]) for operand in operands)
            first, *others = steps if step else [self.vector(factors).cast(_DOUBLE)]
            self._lists[key] = first.op(step, *others) if step else first
        return self._lists[key]

    def reshape(self, tensor: Tensor, dims: Sequence[Expr]) -> Tensor:
        source = self._unreshaped.get(tensor.value, tensor)
        if self.dims(source) == tuple(dims):
            return source
        old, dynamic = self.dims(source), [axis for axis, length in enumerate(dims) if length.number is None]
        if dynamic and 0 not in dims and all(old[axis : axis + 1] == (dims[axis],) for axis in dynamic):
            result = source.op("Reshape", [int(length.number or 0) for length in dims])  # A 0 keeps the length.
        elif self.shapes.opset >= 14:
            result = source.reshape(self.vector(dims))
        else:  # There is no `allowzero` yet.
            result = source.op("Reshape", self.vector(dims))
            self.assumes |= {NotZero(x) for axis, x in enumerate(dims) if not keeps_its_meaning(x, axis, old)}
        self._unreshaped[result.value] = source
        return self.sized(result, dims)

    def join(self, tensor: Tensor, runs: Iterable[Sequence[Index]]) -> Tensor:
        """Makes one axis of each run of the tensor's axes."""
        return self.reshape(tensor, [product(lengths(run)) for run in runs])

    def finish(self, tensor: Tensor, dims: Sequence[Expr]) -> None:
        """Makes the last node's output this tensor with this shape."""
        result = self.reshape(tensor, dims)
        if result.value is not self.builder.nodes[-1].outputs[0]:
            result.op("Identity")

    def expand(self, tensor: Tensor, dims: Sequence[Expr]) -> Tensor:
        if self.dims(tensor) == tuple(dims):
            return tensor
        wanted = [ONE if own == full else full for own, full in zip(self.dims(tensor), dims, strict=True)]
        return self._pass(tensor.op("Expand", self.vector(wanted)), dims)

    def cast(self, tensor: Tensor, dtype: ir.DataType) -> Tensor:
        return tensor if tensor.dtype == dtype else self._pass(tensor.cast(dtype), self.dims(tensor))

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        dims = list(self.dims(parts[0]))
        dims[axis] = functools.reduce(operator.add, (self.dims(part)[axis] for part in parts))
        return parts[0] if len(parts) == 1 else self._pass(parts[0].concat(*parts[1:], axis=axis), dims)

    def combine(self, op_type: str, left: Tensor, right: Tensor) -> Tensor:
        """Applies a binary operator to tensors of one rank."""
        dims = [b if a == 1 else a for a, b in zip(self.dims(left), self.dims(right), strict=True)]
        return self._pass(left.op(op_type, right), dims)

    def block(self, element: Element, axes: Sequence[Index]) -> Tensor:
        """The elements for all values of `axes`, with length 1 along those that they do not vary with."""
        tensor = self.existing(element.value)
        runs = [digits(index) for index in element.position]
        counts = [product(lengths(found)) for found, _ in runs]
        self.stretched |= {index.length for found, _ in runs for index in found if index not in axes}
        if cut := [
            axis for axis, length in enumerate(self.dims(tensor)) if (runs[axis][1], counts[axis]) != (0, length)
        ]:
            starts, ends = [runs[axis][1] for axis in cut], [runs[axis][1] + counts[axis] for axis in cut]
            tensor = self._pass(tensor.op("Slice", self.vector(starts), self.vector(ends), cut), counts)
        return self.reorder(tensor, [axis for found, _ in runs for axis in found], axes)

    def reorder(self, tensor: Tensor, present: Sequence[Index], axes: Sequence[Index]) -> Tensor:
        """Gives `axes` to a tensor whose elements run over those of them that are `present`, in that order."""
        names = [axis.name for axis in axes]
        order = sorted(range(len(present)), key=lambda number: names.index(present[number].name))
        if order != sorted(order):
            tensor = self.reshape(tensor, lengths(present)).transpose(*order)
            self._pass(tensor, [present[number].length for number in order])
        own = {axis.name: axis.length for axis in present}
        return self.reshape(tensor, [own.get(name, ONE) for name in names])

    def evaluate(self, expression: Expr, axes: Sequence[Index], dtype: ir.DataType) -> Tensor:
        """The formula for all values of `axes`, with length 1 along those that it does not vary with."""
        summands = []
        for term, coefficient in unstretched(expression, axes).terms.items() or [((), 0)]:
            factors = [self._atom(atom, tuple(axes), dtype) for atom in sorted(term, key=lambda x: len(x.indices))]
            if coefficient != 1 or not factors:
                factors.insert(0, self.constant(np.full([1] * len(axes), float(coefficient)), dtype))
            summands.append(functools.reduce(functools.partial(self._arithmetic, "Mul"), factors))
        return functools.reduce(functools.partial(self._arithmetic, "Add"), summands)

    def _arithmetic(self, op_type: str, left: Tensor, right: Tensor) -> Tensor:
        data = [self._arrays.get(each.value) for each in (left, right)]
        if data[0] is None or data[1] is None:
            return self.combine(op_type, left, right)
        return self.constant(data[0] * data[1] if op_type == "Mul" else data[0] + data[1], left.dtype)

    def _atom(self, atom: Atom, axes: tuple[Index, ...], dtype: ir.DataType) -> Tensor:
        if (atom, axes, dtype) not in self._atoms:
            self._atoms[atom, axes, dtype] = self.cast(self._new_atom(atom, axes, dtype), dtype)
        return self._atoms[atom, axes, dtype]

    def _new_atom(self, atom: Atom, axes: tuple[Index, ...], dtype: ir.DataType) -> Tensor:
        if isinstance(atom, Element):
            return self.block(atom, axes)
        if isinstance(atom, Index):
            dims = [axis.length if axis == atom else ONE for axis in axes]
            if atom.length.number is not None and atom.length.number <= LONGEST_STORED_RANGE:
                return self.constant(
                    np.arange(int(atom.length.number)).reshape([-1 if x != 1 else 1 for x in dims]), dtype
                )
            limit = self.vector([atom.length]).op("Squeeze")
            return self.reshape(self.sized(limit.arange(), [atom.length]), dims)
        if is_call(atom, "reciprocal"):
            # Not Div: see DIV_MUL_FUSION in ort_bugs.py.
            divisor = self.evaluate(atom.operands[0], axes, dtype)
            return self._pass(divisor.op("Reciprocal"), self.dims(divisor))
        return self.reshape(self.sized(self.vector([atom.expr]), [ONE]), [ONE] * len(axes))

    def _integer(self, expression: Expr) -> Tensor:
        """A whole number, as int64 of shape [1]."""
        if expression.atom is not None:
            return self._integer_atom(expression.atom)
        denominator = math.lcm(*(coefficient.denominator for coefficient in expression.terms.values()))
        summands = []
        for term, coefficient in (expression * denominator).terms.items() or [((), 0)]:
            factors = [self.vector([atom.expr]) for atom in term]
            if coefficient != 1 or not factors:
                factors.append(self.builder.lift([int(coefficient)]))
            summands.append(functools.reduce(operator.mul, factors))
        result = functools.reduce(operator.add, summands)
        return result if denominator == 1 else result / denominator

    def _integer_atom(self, atom: Atom) -> Tensor:
        if isinstance(atom, Element) and not atom.indices:
            return self.reshape(self.block(atom, ()), [ONE]).cast(INT64)
        if not isinstance(atom, Call) or atom.function not in INTEGER_FUNCTIONS or atom.indices:
            raise Unsupported("its coordinates are not affine")
        a, b, *more = (self.vector([each]) for each in atom.arguments)
        if atom.function == "broadcast":
            return functools.reduce(lambda x, y: y.where(x.op("Equal", [1], dtype=ir.DataType.BOOL), x), [a, b, *more])
        return a / b if atom.function == "quotient" else a.where(a > b if atom.function == "max" else a < b, b)
