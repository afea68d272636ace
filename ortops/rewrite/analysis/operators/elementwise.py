"""Operators that work on one position at a time."""

from __future__ import annotations

import functools
import itertools

import onnx_ir as ir

from ortops._graph.facts import Interrupted, Unsupported, element_type, required_input
from ortops.rewrite.analysis import functions
from ortops.rewrite.analysis.algebra import ONE, ZERO, Call, Dims, Expr, Position, lift, product, total
from ortops.rewrite.analysis.functions import is_call, not_negative, reciprocal
from ortops.rewrite.analysis.site import ARITHMETIC_RULES, SHAPE_RULES, Site, rule

_BROADCASTING = """Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual
    Max Mean Min Mod Mul Or Pow PRelu Sub Sum Where Xor"""
_SHAPE_KEEPING = """Abs Acos Acosh Asin Asinh Atan Atanh Bernoulli BitwiseNot Cast CastLike Ceil Celu Clip Cos Cosh
    CumSum DequantizeLinear Dropout Elu Erf Exp EyeLike Floor Gelu HardSigmoid HardSwish Hardmax Identity IsInf IsNaN
    LeakyRelu Log LogSoftmax LpNormalization LRN MeanVarianceNormalization Mish Neg Not QuantizeLinear RandomNormalLike
    RandomUniformLike Reciprocal Relu ReverseSequence Round Scatter ScatterElements ScatterND Selu Shrink Sigmoid Sign
    Sin Sinh Softmax Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu Trilu com.microsoft::BiasGelu
    com.microsoft::FastGelu com.microsoft::Gelu com.microsoft::QuickGelu"""


def broadcast_dims(*shapes: Dims) -> Dims:
    if len(shapes) == 2 and (shapes[0] == shapes[1] or not shapes[1]):
        return shapes[0]
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=ONE)
    return tuple(functools.reduce(functions.broadcast, column) for column in columns)[::-1]


@rule(SHAPE_RULES, *_BROADCASTING.split())
def _broadcast_dims(site: Site) -> Dims:
    return broadcast_dims(*map(site.shape, site.operands))


@rule(SHAPE_RULES, *_SHAPE_KEEPING.split())
def _same_dims(site: Site) -> Dims:
    return site.shape(0)


def _operands(site: Site, position: Position) -> list[Expr]:
    return [site.broadcast(operand, position) for operand in site.operands]


def _integer_operands(site: Site, position: Position) -> list[Expr]:
    """For steps and kinks. Exact arithmetic could land on the other side of one than floating point does."""
    if not site.dtype(0).is_integer():
        raise Unsupported("it is not affine")
    return _operands(site, position)


@rule(ARITHMETIC_RULES, "Add", "Sum")
def _add(site: Site, position: Position) -> Expr:
    return total(_operands(site, position))


@rule(ARITHMETIC_RULES, "Sub")
def _subtract(site: Site, position: Position) -> Expr:
    left, right = _operands(site, position)
    return left - right


@rule(ARITHMETIC_RULES, "Neg")
def _negate(site: Site, position: Position) -> Expr:
    return site.element(0, position) * -1


@rule(ARITHMETIC_RULES, "Mul")
def _multiply(site: Site, position: Position) -> Expr:
    result = product(_operands(site, position))
    if any(len(term) > 16 for term in result.terms):
        raise Interrupted("its formula is too long")
    return result


@rule(ARITHMETIC_RULES, "Div")
def _divide(site: Site, position: Position) -> Expr:
    left, right = _operands(site, position)
    return functions.quotient(left, right) if site.dtype(0).is_integer() else left * reciprocal(right)


@rule(ARITHMETIC_RULES, "Reciprocal")
def _reciprocal(site: Site, position: Position) -> Expr:
    return reciprocal(site.element(0, position))


@rule(ARITHMETIC_RULES, "Cast", "CastLike")
def _cast(site: Site, position: Position) -> Expr:
    source, target = site.dtype(0), element_type(site.output)
    if source == target or (
        source.is_integer() and target.is_integer() and target.min <= source.min < source.max <= target.max
    ):
        return site.element(0, position)
    operand = required_input(site.node, 0)
    if source == ir.DataType.FLOAT16 and operand.producer() is not None and not site.shapes.is_fixed(operand):
        raise Unsupported("which float16 values ONNX Runtime rounds depends on the nodes around them")
    if target.is_floating_point() and (source.is_floating_point() or source.is_integer()):
        return site.element(0, position)
    if source.is_integer() and target.is_integer():
        result = site.element(0, position)
        if site.shapes.is_fixed(site.output) and target.min <= (result.number or 0) <= target.max:
            return result  # Indices and lengths, narrowed to int32.
    raise Unsupported("it rounds")


@rule(ARITHMETIC_RULES, "Max", "Min")
def _extreme(site: Site, position: Position) -> Expr:
    choose = functions.maximum if site.node.op_type == "Max" else functions.minimum
    return functools.reduce(choose, _integer_operands(site, position))


@rule(ARITHMETIC_RULES, "Equal")
def _equal(site: Site, position: Position) -> Expr:
    left, right = _integer_operands(site, position)
    if left != right and not (not_negative(left - right - 1) or not_negative(right - left - 1)):
        raise Unsupported("its outcome depends on the inputs")
    return lift(int(left == right))


@rule(ARITHMETIC_RULES, "Abs")
def _magnitude(site: Site, position: Position) -> Expr:
    operand = site.element(0, position)
    if not operand.indices:
        raise Unsupported("it is not affine")
    return Call("magnitude", (operand,)).expr


@rule(ARITHMETIC_RULES, "Greater", "Less")
def _above(site: Site, position: Position) -> Expr:
    """Only |divisor| > threshold, the test with which a perspective division is guarded."""
    large, small = _operands(site, position)[:: 1 if site.node.op_type == "Greater" else -1]
    if large.atom is None or not is_call(large.atom, "magnitude") or small.number is None or small.number <= 0:
        raise Unsupported("its outcome depends on the inputs")
    return Call("above", (*large.atom.operands, small)).expr


@rule(ARITHMETIC_RULES, "Where")
def _where(site: Site, position: Position) -> Expr:
    condition = site.broadcast(0, position)
    if condition.number is not None:
        return site.broadcast(2 if condition == ZERO else 1, position)
    if condition.atom is not None and is_call(condition.atom, "above"):
        divisor, threshold = condition.atom.operands
        safe = functions.guarded(divisor, threshold)
        chosen, otherwise = site.broadcast(1, position), site.broadcast(2, position)
        if chosen == divisor and otherwise == 1:
            return safe
        inverses = [Call("reciprocal", (each,)) for each in (divisor, safe)]
        if chosen.substitute(dict.fromkeys(inverses, ONE)) == otherwise:
            return chosen.substitute(dict.fromkeys(inverses, reciprocal(safe)))
    raise Unsupported("its choice depends on the inputs")
