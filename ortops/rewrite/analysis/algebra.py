"""Polynomials with exact rational coefficients, and the unknowns that they are made of."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction

import onnx_ir as ir

from ortops._cached import cached
from ortops._graph.facts import Interrupted

Number = int | Fraction

_LONGEST_DIVISION = 64
_LARGEST_PRODUCT = 4096  # in terms


class Atom:
    """An unknown, which is never changed. `key` orders the factors of a term, so that equal polynomials look alike."""

    def __post_init__(self) -> None:
        # Atoms nest, and are hashed and compared all the time.
        self._fields = (type(self), *self.__dict__.values())
        self._hash = hash(self._fields)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self._hash == other._hash and self._fields == other._fields

    @property
    def operands(self) -> tuple[Expr, ...]:
        return ()

    @cached
    def weight(self) -> int:
        return 1 + sum([operand.weight for operand in self.operands])

    @cached
    def key(self) -> str:
        return repr(self)

    @cached
    def indices(self) -> frozenset[Index]:
        """The indices that it varies with."""
        return frozenset([self]) if isinstance(self, Index) else indices_of(self.operands)

    @cached
    def expr(self) -> Expr:
        return Expr({(self,): 1})


@dataclasses.dataclass(eq=False)
class Index(Atom):
    """A position from 0 to `length` - 1.

    Indices of one name are equal, except that one whose length turns out to be 1 stays 0. That is how an axis is
    broadcast when only the run tells whether it is.
    """

    name: str
    length: Expr


@dataclasses.dataclass(eq=False)
class Length(Atom):
    """The length of a tensor's axis."""

    value: ir.Value
    axis: int

    def __repr__(self) -> str:
        return f"len({self.value.name}, {self.axis})"


@dataclasses.dataclass(eq=False)
class Element(Atom):
    """One element of a tensor that the analysis does not look into."""

    value: ir.Value
    position: Position

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.position

    @property
    def is_length(self) -> bool:
        """Tells whether it is read from a Shape node."""
        return (node := self.value.producer()) is not None and (node.domain, node.op_type) == ("", "Shape")

    def __repr__(self) -> str:
        return f"{self.value.name}{list(self.position)}"


@dataclasses.dataclass(eq=False)
class Call(Atom):
    """A function that is no polynomial. `functions` makes them."""

    function: str
    arguments: tuple[Expr, ...]

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.arguments


Term = tuple[Atom, ...]


class Expr:
    """A sum of terms, each a product of atoms with a coefficient. Immutable; compares equal to the number it is."""

    def __init__(self, terms: dict[Term, Number]) -> None:
        self.terms = terms = terms if all(terms.values()) else {term: each for term, each in terms.items() if each}
        self.number: Number | None = None if any(terms) else terms.get((), 0)
        self.atom: Atom | None = None  # that this is, if it is nothing else
        if len(terms) == 1:
            ((term, coefficient),) = terms.items()
            if len(term) == 1 and coefficient == 1:
                self.atom = term[0]
        self._hash: int | None = None
        self._factors: Sequence[Atom] | None = None
        self._atoms: Sequence[Atom] | None = None

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()) if self.number is None else self.number)
        return self._hash

    def __eq__(self, other: object) -> bool:
        return (
            self.terms == other.terms if isinstance(other, Expr) else self.number is not None and self.number == other
        )

    def __repr__(self) -> str:
        return " + ".join(sorted("*".join([str(c), *(atom.key for atom in t)]) for t, c in self.terms.items())) or "0"

    def __add__(self, other: Expr | Number) -> Expr:
        number = other.number if isinstance(other, Expr) else other
        if number == 0:
            return self
        if number is not None and self.number is not None:
            return _number(self.number + number)
        return lift(other) if self.number == 0 else total([self, lift(other)])

    def __sub__(self, other: Expr | Number) -> Expr:
        if (number := other.number if isinstance(other, Expr) else other) is not None:
            return self + -number
        return ZERO if self == other else self + other * -1

    def __mul__(self, other: Expr | Number) -> Expr:
        if (scale := other.number if isinstance(other, Expr) else other) is not None:
            if scale in (1, 0):
                return self if scale else ZERO
            if self.number is not None:
                return _number(self.number * scale)
            return Expr({term: _plain(each * scale) for term, each in self.terms.items()})
        if self.number is not None:
            return lift(other) * self.number
        if len(self.terms) * len(lift(other).terms) > _LARGEST_PRODUCT:
            raise Interrupted("its formula is too long")
        terms: dict[Term, Number] = {}
        for right, factor in lift(other).terms.items():
            for left, coefficient in self.terms.items():
                term = tuple(sorted(left + right, key=lambda atom: atom.key)) if left and right else left + right
                part = coefficient if factor == 1 else coefficient * factor
                terms[term] = terms[term] + part if term in terms else part
        return Expr(terms)

    @cached
    def indices(self) -> frozenset[Index]:
        return frozenset().union(*[atom.indices for atom in self.factors()])

    @cached
    def weight(self) -> int:
        """How long it is when written out, with a long coefficient counting for many words."""
        bits = words = 0
        for term, each in self.terms.items():
            bits += each.numerator.bit_length() + each.denominator.bit_length()
            words += 1
            for atom in term:
                words += atom.weight
        return bits // 64 + words

    @cached
    def values(self) -> frozenset[ir.Value]:
        """The tensors whose lengths or elements it holds."""
        return frozenset(atom.value for atom in self.walk() if isinstance(atom, Length | Element))

    def factors(self) -> Sequence[Atom]:
        if self._factors is None:
            self._factors = (self.atom,) if self.atom else tuple(dict.fromkeys(itertools.chain(*self.terms)))
        return self._factors

    def walk(self) -> Sequence[Atom]:
        """The factors, each followed by the atoms inside it."""
        if self._atoms is None:
            atoms = []
            for atom in self.factors():
                atoms.append(atom)
                for operand in atom.operands:
                    atoms += operand.walk()
            self._atoms = tuple(atoms)
        return self._atoms

    def linear_in(self, chosen: Callable[[Atom], bool]) -> tuple[dict[Atom, Expr], Expr] | None:
        """Returns the coefficient of each chosen factor and the rest, or None if a term holds two of them."""
        groups: dict[Term, dict[Term, Number]] = {(): {}}
        for term, coefficient in self.terms.items():
            picked = tuple(filter(chosen, term))
            if len(picked) > 1:
                return None
            groups.setdefault(picked, {})[tuple(atom for atom in term if atom not in picked)] = coefficient
        return {picked[0]: Expr(terms) for picked, terms in groups.items() if picked}, Expr(groups[()])

    def is_multiple_of(self, atom: Atom) -> bool:
        return all(atom in term for term in self.terms)

    def substitute(self, replacements: Mapping[Atom, Expr]) -> Expr:
        """Replaces factors. It does not look inside them."""
        if replacements.keys().isdisjoint(self.factors()):
            return self
        return total(
            product(replacements.get(atom, atom.expr) for atom in term) * coefficient
            for term, coefficient in self.terms.items()
        )

    def reindexed(self, replacements: Mapping[Atom, Expr]) -> Expr:
        """Replaces indices, also inside other atoms."""

        def replaced(atom: Atom) -> Expr:
            operands = tuple(each.reindexed(replacements) for each in atom.operands)
            if isinstance(atom, Element):
                return Element(atom.value, operands).expr
            return Call(atom.function, operands).expr if isinstance(atom, Call) else replacements.get(atom, atom.expr)

        return self.substitute({atom: replaced(atom) for atom in self.factors() if atom.indices})


Position = tuple[Expr, ...]
Dims = tuple[Expr, ...]


def lift(value: Expr | Number) -> Expr:
    return value if isinstance(value, Expr) else _number(value)


def _plain(value: Number) -> Number:
    """Fractions are slow."""
    return value.numerator if value.denominator == 1 else value


@functools.lru_cache(maxsize=1024)
def _number(value: Number) -> Expr:
    return Expr({(): _plain(value)})


ZERO, ONE = lift(0), lift(1)
HALF = Fraction(1, 2)


def total(summands: Iterable[Expr]) -> Expr:
    terms: dict[Term, Number] = {}
    for summand in summands:
        for term, coefficient in summand.terms.items():
            terms[term] = terms[term] + coefficient if term in terms else coefficient
    return Expr(terms)


def product(factors: Iterable[Expr]) -> Expr:
    return functools.reduce(Expr.__mul__, factors, ONE)


def indices_of(expressions: Iterable[Expr]) -> frozenset[Index]:
    return frozenset().union(*[expression.indices for expression in expressions])


def names_of(items: Iterable[Expr | Atom]) -> set[str]:
    """The names of the indices that they vary with."""
    return {index.name for item in items for index in item.indices}


def exact_quotient(dividend: Expr, divisor: Expr) -> Expr | None:
    """Long division. Returns None if there is a remainder."""

    def leading(expression: Expr) -> Term:
        return max(expression.terms, key=lambda term: (len(term), [atom.key for atom in term]))

    if divisor.number == 1:
        return dividend
    if divisor.number is not None:
        return dividend * Fraction(1, divisor.number) if divisor.number else None
    quotient, lead = ZERO, leading(divisor)
    for _ in range(_LONGEST_DIVISION):
        if dividend == 0:
            return quotient
        top = leading(dividend)
        rest = list(top)
        for atom in lead:
            if atom not in rest:
                return None
            rest.remove(atom)
        step = Expr({tuple(rest): Fraction(dividend.terms[top]) / divisor.terms[lead]})
        quotient, dividend = quotient + step, dividend - step * divisor
    return None
