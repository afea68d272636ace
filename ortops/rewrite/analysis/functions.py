"""The functions beyond polynomials that lengths and coordinates need, simplified where their value is certain."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

from ortops._graph.facts import Unsupported
from ortops.rewrite.analysis.algebra import (
    ONE,
    Atom,
    Call,
    Element,
    Expr,
    Index,
    Length,
    Number,
    Term,
    exact_quotient,
    lift,
    product,
    total,
)

INTEGER_FUNCTIONS = ("max", "min", "quotient", "broadcast")

_ESTIMATES: dict[str, Callable[..., float]] = {
    "reciprocal": lambda x: 1 / x if x else math.inf,
    "quotient": lambda x, y: x // y if y else math.inf,
    "max": max,
    "min": min,
    "broadcast": max,
}


def is_call(atom: Atom | None, *functions: str) -> bool:
    return isinstance(atom, Call) and atom.function in functions


def _is_integer_atom(atom: Atom) -> bool:
    if isinstance(atom, Element):
        return atom.value.dtype is not None and atom.value.dtype.is_integer()
    return isinstance(atom, (Index, Length)) or is_call(atom, *INTEGER_FUNCTIONS)


def is_integer(expression: Expr) -> bool:
    if expression.number is not None:
        return expression.number.denominator == 1
    return all(c.denominator == 1 and all(map(_is_integer_atom, term)) for term, c in expression.terms.items())


def is_of_lengths(formula: Expr) -> bool:
    """Tells whether it holds only whole numbers that do not vary, and their reciprocals."""
    return not formula.indices and all(_is_integer_atom(x) or is_call(x, "reciprocal") for x in formula.walk())


def _atom_not_negative(atom: Atom) -> bool:
    if is_call(atom, "max"):
        return any(map(not_negative, atom.operands))
    if is_call(atom, "min", "quotient"):
        return all(map(not_negative, atom.operands))
    return atom.is_length if isinstance(atom, Element) else not isinstance(atom, Call) or is_call(atom, "broadcast")


def not_negative(expression: Expr) -> bool:
    """True if that is certain."""
    if expression.number is not None:
        return expression.number >= 0
    return all(c > 0 and all(map(_atom_not_negative, term)) for term, c in expression.terms.items())


def _symmetric(function: str, *arguments: Expr) -> Expr:
    return Call(function, tuple(sorted(arguments, key=repr))).expr


def maximum(a: Expr, b: Expr) -> Expr:
    return a if not_negative(a - b) else b if not_negative(b - a) else _symmetric("max", a, b)


def as_factor(length: Expr | None) -> Expr | None:
    """Makes a length that is a sum one unknown, which can cancel against its reciprocal."""
    return length if length is None or len(length.terms) < 2 else _symmetric("max", length, lift(0))


def minimum(a: Expr, b: Expr) -> Expr:
    return b if not_negative(a - b) else a if not_negative(b - a) else _symmetric("min", a, b)


def quotient(a: Expr, b: Expr) -> Expr:
    """Integer division, towards zero."""
    if b.number == 0:
        raise Unsupported("it divides by zero")
    if b.number == 1 and is_integer(a):
        return a
    if a.number is not None and b.number is not None:
        return lift(math.trunc(Fraction(a.number) / b.number))
    exact = exact_quotient(a, b)
    return exact if exact is not None and is_integer(exact) else Call("quotient", (a, b)).expr


def is_never_one(length: Expr) -> bool:
    """Such an axis is not broadcast. Besides numbers, that holds for a length like 720 × N."""
    if length.number is not None:
        return length != 1
    return is_integer(length) and math.gcd(*map(int, length.terms.values())) > 1


def broadcast(a: Expr, b: Expr) -> Expr:
    """The length that two axes broadcast to, given that they do."""
    if a is b or b.number == 1 or a.number not in (None, 1) or a == b:
        return a
    if b.number is not None or a == 1 or is_never_one(b):
        return b
    if is_never_one(a):
        return a
    parts = {part for x in (a, b) for part in (x.atom.operands if x.atom and is_call(x.atom, "broadcast") else [x])}
    return _symmetric("broadcast", *parts)


def reciprocal(divisor: Expr) -> Expr:
    if divisor == 0:
        raise Unsupported("it divides by zero")
    if len(divisor.terms) > 1:
        return Call("reciprocal", (divisor,)).expr
    ((term, coefficient),) = divisor.terms.items()
    return product(Call("reciprocal", (atom.expr,)).expr for atom in term) * (1 / Fraction(coefficient))


def guarded(divisor: Expr, threshold: Expr) -> Expr:
    """`divisor` where its magnitude is above `threshold`, and 1 elsewhere."""
    return Call("guarded", (divisor, threshold)).expr


def cancel_lengths(expression: Expr) -> Expr:
    """Cancels n × 1/n for a length n. It is not 0, or else nothing would be sampled."""

    def cancelled(term: Term) -> Term:
        factors = list(term)
        for inverse in (each for each in term if is_call(each, "reciprocal")):
            atom = inverse.operands[0].atom
            if atom is not None and atom in factors and _is_integer_atom(atom) and not atom.indices:
                factors.remove(atom)
                factors.remove(inverse)
        return tuple(factors)

    if not any(is_call(atom, "reciprocal") for atom in expression.factors()):
        return expression
    return total(Expr({cancelled(term): coefficient}) for term, coefficient in expression.terms.items())


def estimate(expression: Expr, of_element: Callable[[Element], float] | None = None, length: float = 256.0) -> float:
    """The value at the far end of each axis, if those that are not known have this `length`, or else NaN."""
    return sum([estimate_term(term, each, of_element, length) for term, each in expression.terms.items()])


def estimate_term(
    term: Term, coefficient: Number, of_element: Callable[[Element], float] | None, length: float
) -> float:
    def of_atom(atom: Atom) -> float:
        if isinstance(atom, Call):
            arguments = [estimate(each, of_element, length) for each in atom.arguments]
            is_known = atom.function in _ESTIMATES and not any(map(math.isnan, arguments))
            return _ESTIMATES[atom.function](*arguments) if is_known else math.nan
        if isinstance(atom, Index):
            return estimate(atom.length, None, length)
        return of_element(atom) if of_element and isinstance(atom, Element) and not atom.is_length else length

    return coefficient.numerator / coefficient.denominator * math.prod(map(of_atom, term))


def base_spacing(length: Expr, align_corners: bool) -> Expr:
    """AffineGrid's base coordinate of index i is (2i + 1 - length) over this."""
    return maximum(length - 1, ONE) if align_corners else length
