"""Short sums of products, written out term by term. Each operator is read as an Einsum."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence

from ortops._graph.facts import Unsupported
from ortops.rewrite.analysis.algebra import ONE, ZERO, Expr, Index, Position, lift, product, total
from ortops.rewrite.analysis.functions import broadcast, maximum, reciprocal
from ortops.rewrite.analysis.positions import broadcast_position, static
from ortops.rewrite.analysis.site import ARITHMETIC_RULES, SHAPE_RULES, Site, rule

CONTRACTIONS = ("ReduceSum", "MatMul", "Einsum")
_OTHER_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")
_LONGEST_SUM = 64

# The labels of each operand's axes, and of the output's. An output label that no operand has is an axis of length 1.
Labels = tuple[Sequence[Sequence[Hashable]], Sequence[Hashable]]


def _reduction_labels(site: Site) -> Labels:
    every = range(len(site.shape(0)))
    summed = site.axes(1, len(every)) or ([] if site.attribute("noop_with_empty_axes", 0) else every)
    keeps = site.attribute("keepdims", 1)
    return [every], [None if axis in summed else axis for axis in every if keeps or axis not in summed]


def _matmul_labels(site: Site) -> Labels:
    left, right = len(site.shape(0)), len(site.shape(1))
    rows, columns = ["row"] * (left > 1), ["column"] * (right > 1)
    operands: list[list[Hashable]] = [[*range(2 - left, 0), *rows, "inner"], [*range(2 - right, 0), "inner", *columns]]
    return operands, [*range(2 - max(left, right), 0), *rows, *columns]


def _einsum_labels(site: Site) -> Labels:
    def spelled(text: str, dots: int) -> list[Hashable]:
        before, ellipsis, after = text.partition("...")
        return [*before, *range(-dots if ellipsis else 0, 0), *after]

    inputs, arrow, output = site.attribute("equation").replace(" ", "").partition("->")
    texts = inputs.split(",")
    dots = [len(site.shape(operand)) - len(text.replace("...", "")) for operand, text in enumerate(texts)]
    if not arrow:
        output = "..." + "".join(sorted(letter for letter in inputs if letter.isalpha() and inputs.count(letter) == 1))
    return list(map(spelled, texts, dots)), spelled(output, max(dots))


def _labels(site: Site) -> tuple[Labels, dict[Hashable, Expr]]:
    readers = {"MatMul": _matmul_labels, "MatMulInteger": _matmul_labels, "Einsum": _einsum_labels}
    labels = readers.get(site.node.op_type, _reduction_labels)(site)
    lengths: dict[Hashable, Expr] = {}
    for operand, names in enumerate(labels[0]):
        for name, length in zip(names, site.shape(operand), strict=True):
            lengths[name] = broadcast(lengths.get(name, ONE), length)
    return labels, lengths


@rule(SHAPE_RULES, *CONTRACTIONS, "MatMulInteger", *(f"Reduce{name}" for name in _OTHER_REDUCTIONS))
def _contraction_dims(site: Site) -> list[Expr]:
    (_, output), lengths = _labels(site)
    return [lengths.get(name, ONE) for name in output]


def _term(site: Site, labels: Labels, lengths: Mapping[Hashable, Expr], at: Mapping[Hashable, Expr]) -> Expr:
    factors = []
    for operand, names in enumerate(labels[0]):
        # The inner axis of a MatMul is never broadcast, even where its length is unknown.
        own = tuple(lengths[x] if x == "inner" else n for x, n in zip(names, site.shape(operand), strict=True))
        where = broadcast_position(tuple(at[x] for x in names), tuple(lengths[x] for x in names), own)
        factors.append(site.element(operand, where))
    return product(factors)


@rule(ARITHMETIC_RULES, *CONTRACTIONS)
def _contraction(site: Site, position: Position) -> Expr:
    labels, lengths = _labels(site)
    summed = {name: static(length) for name, length in lengths.items() if name not in labels[1]}
    if math.prod(summed.values()) > _LONGEST_SUM:
        raise Unsupported("it sums too many terms")
    places = ((*position, *map(lift, numbers)) for numbers in itertools.product(*map(range, summed.values())))
    return total(_term(site, labels, lengths, dict(zip((*labels[1], *summed), x, strict=True))) for x in places)


def summand(site: Site, position: Position) -> tuple[Index, Expr]:
    """Reads a contraction or a mean along one axis of any length: the index that it runs over, and its term."""
    labels, lengths = _labels(site)
    summed = [name for name, length in lengths.items() if name not in labels[1] and length != 1]
    if len(summed) != 1:
        raise Unsupported("it does not sum along one axis")
    index = Index("summed", lengths[summed[0]])
    at = {**dict.fromkeys(lengths, ZERO), **dict(zip(labels[1], position, strict=True)), summed[0]: index.expr}
    term = _term(site, labels, lengths, at)
    count = maximum(index.length, ONE)  # ONNX Runtime's mean of nothing is 0.
    return index, term * reciprocal(count) if site.node.op_type == "ReduceMean" else term
