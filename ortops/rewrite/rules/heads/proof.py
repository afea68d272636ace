"""ResizeArgMax and ResizeSoftmaxSum: a linear resize with the node that reduces one of its axes."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.builder import INT64, Tensor
from ortops._graph.facts import Unsupported, attribute, attributes, element_type, kind, required_input
from ortops._graph.nodes import input_at, readers
from ortops.rewrite.analysis import operators
from ortops.rewrite.analysis.algebra import ONE, ZERO, Element, Expr, Index, Position, names_of, product
from ortops.rewrite.analysis.operators.contractions import CONTRACTIONS, summand
from ortops.rewrite.analysis.positions import Axes, Cut, check_block, digits, ravel
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.site import Site
from ortops.rewrite.analysis.tracer import Tracer, is_movement
from ortops.rewrite.rule import LOWEST_OPSET
from ortops.rewrite.rules.shape_reads import LengthEmitter
from ortops.rewrite.writing.delivery import shape_beforehand
from ortops.rewrite.writing.emitter import Emitter
from ortops.rewrite.writing.kernels import emit

_MOST_NODES = 64  # that are searched behind one resize
_CHOICES = ("ArgMax", "ArgMin")
_SUMS = ("Conv", "ReduceMean", *CONTRACTIONS)
_SOFTMAXES = ("Softmax", "LogSoftmax")
_SCALINGS = ("Mul", "Div", "Neg")
_ANY_OPSET = ("Cast", "Concat", "Constant", "Identity", "Mul", "Squeeze", "Transpose", "Unsqueeze")

_Factor = tuple[Expr, Expr]  # a multiplier and a divisor
_NEGATION = (ONE * -1, ONE)


@dataclasses.dataclass(frozen=True)
class Path:
    """A resize, the nodes after it that move, scale or normalize its result, and one that reduces it."""

    resize: ir.Node
    between: tuple[ir.Node, ...]
    end: ir.Node

    @property
    def softmax(self) -> ir.Node | None:
        return next((node for node in self.between if kind(node) in _SOFTMAXES), None)

    @property
    def scalings(self) -> list[ir.Node]:
        """The nodes that scale scores, and not probabilities."""
        before = itertools.takewhile(lambda node: node is not self.softmax, self.between)
        return [node for node in before if kind(node) in _SCALINGS]

    @property
    def is_sum(self) -> bool:
        return kind(self.end) in _SUMS

    @property
    def operator(self) -> str:
        return "ResizeSoftmaxSum" if self.is_sum else "ResizeArgMax"


def is_linear_resize(node: ir.Node) -> bool:
    if kind(node) not in ("ortops::Resize2D", "ortops::ResizeTrilinear") or input_at(node, 2) is not None:
        return False
    return (mode := node.attributes.get("mode")) is None or mode.value == "linear"


def _keeps_order(node: ir.Node) -> bool:
    """It moves, scales or widens scores."""
    if kind(node) == "Cast" and node.outputs[0].dtype == ir.DataType.FLOAT:
        return required_input(node, 0).dtype in (ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.BFLOAT16)
    return is_movement(node) or kind(node) in _SCALINGS


def paths_from(resize: ir.Node) -> Iterator[Path]:
    """Yields what may be heads. Only `write` tells."""
    pending: list[tuple[ir.Value, tuple[ir.Node, ...]]] = [(resize.outputs[0], ())]
    seen: set[ir.Node] = set()
    for value, between in pending:
        for node in readers(value):
            if node in seen or node.graph is not resize.graph or len(seen) >= _MOST_NODES:
                continue
            seen.add(node)
            path = Path(resize, between, node)
            if kind(node) in _CHOICES or (path.is_sum and kind(path.softmax) == "Softmax"):
                yield path
            elif _keeps_order(node) or (kind(node) in _SOFTMAXES and not path.softmax):
                pending += [(output, (*between, node)) for output in node.outputs]


def check_softmax_goes(path: Path, heads: Sequence[Path]) -> None:
    """Summing probabilities that are stored anyway costs less than computing them again."""
    fused = {node for each in heads for node in (*each.between, each.end)}
    after = path.between[path.between.index(path.softmax) :] if path.is_sum else ()
    for value in (value for node in after for value in node.outputs):
        if value.is_graph_output() or not fused.issuperset(readers(value)):
            raise Unsupported(f"'{value.name}' is needed elsewhere, so the softmax is stored anyway")


@dataclasses.dataclass(frozen=True)
class _Head:
    """An element of the result reduces the resized tensor at `position`, after `factors`, along `index`."""

    axes: Axes
    index: Index
    position: Position
    factors: list[_Factor]
    weight: Expr


class _PathTracer(Tracer):
    """Off the path, it only follows copies, so that weights and factors keep the values that the model computes.

    It stops at each scaling of the scores, because a product of factors would overflow elsewhere than they do in turn.
    """

    def __init__(self, shapes: Shapes, path: Path) -> None:
        super().__init__(shapes)
        self._between = set(path.between) - set(path.scalings)

    def enter(self, node: ir.Node, element: Element) -> None:
        if node not in self._between and not is_movement(node):
            raise Unsupported("it is not part of the head")


class _HeadEmitter(LengthEmitter):
    """Squeezes where it can, which needs no lengths and exists in every opset."""

    def reshape(self, tensor: Tensor, dims: Sequence[Expr]) -> Tensor:
        result = source = self._unreshaped.get(tensor.value, tensor)
        own = self.dims(source)
        if own == tuple(dims) or [x for x in own if x != 1] != [x for x in dims if x != 1]:
            return super().reshape(tensor, dims)
        for op_type, lengths in (("Squeeze", own), ("Unsqueeze", dims)):
            if ones := [axis for axis, length in enumerate(lengths) if length == 1]:
                result = result.op(op_type, ones) if self.shapes.opset >= 13 else result.op(op_type, axes=ones)
        self._unreshaped[result.value] = source
        return self.sized(result, dims)


def write(path: Path, shapes: Shapes) -> Emitter:
    """Returns the nodes that take the place of the path's end, or raises Unsupported."""
    operators.check_described(path.end, shapes.opset)
    axes: Axes | None = Axes.whole("head", shape_beforehand(path.end, shapes))
    while axes is not None:
        try:
            head = _require(path, axes, shapes)
        except Cut as cut:
            axes = axes.after(cut)
            continue
        emitter = _HeadEmitter(shapes)
        _emit(emitter, path, head)
        return emitter
    raise Unsupported("a Reshape mixes the resized axes")


def _require(path: Path, axes: Axes, shapes: Shapes) -> _Head:
    """The reduction, and the softmax if there is one, run along one whole axis. All factors are the same along it,
    except a sum's weights, which are the same for all outputs."""
    tracer, softmax = _PathTracer(shapes, path), path.softmax
    scores = [node.outputs[0] for node in (path.resize, *path.scalings)]
    site = Site(shapes, tracer.follow, path.end, path.end.outputs[0])
    index, term = _term(site, axes.position)
    weight = ONE
    if softmax is not None:
        position, weight = _factored(term, softmax.outputs[0], site, tracer)
        site = Site(shapes, tracer.follow, softmax, softmax.outputs[0])
        _check_normalizes_along(site, position, index)
        term = site.element(0, position)
        if path.is_sum and names_of([weight]) - {index.name}:
            raise Unsupported("its weights differ from one output to another")
        if not path.is_sum and (kind(path.end) != "ArgMax" or weight.number is None or weight.number <= 0):
            raise Unsupported("it does not pick the largest probability, and small ones may round to equal values")
    factors = [_NEGATION] if kind(path.end) == "ArgMin" else []
    for node in reversed(path.scalings):
        position = _copied(term, scores.pop(), site, tracer)
        site = Site(shapes, tracer.follow, node, node.outputs[0])
        term, factor = _scaling(site, position, scores[-1])
        factors.insert(0, factor)
    return _Head(axes, index, _copied(term, scores.pop(), site, tracer), factors, weight)


def _elements_of(value: ir.Value, term: Expr) -> list[Element]:
    return [atom for atom in term.walk() if isinstance(atom, Element) and atom.value is value]


def _factored(term: Expr, value: ir.Value, site: Site, tracer: Tracer) -> tuple[Position, Expr]:
    """The one element of `value` that `term` is a multiple of, and the multiplier."""
    found = _elements_of(value, term)
    parts = term.linear_in(found.__contains__)
    if len(found) != 1 or parts is None or parts[1] != 0:
        cut = tracer.cut_in(operand for operand, _ in site.read)
        raise cut or Unsupported(f"it does not read a plain multiple of '{value.name}'")
    return found[0].position, parts[0][found[0]]


def _copied(term: Expr, value: ir.Value, site: Site, tracer: Tracer) -> Position:
    position, multiplier = _factored(term, value, site, tracer)
    if multiplier != 1:
        raise Unsupported("its values are not all scaled alike")
    return position


def _scaling(site: Site, position: Position, scores: ir.Value) -> tuple[Expr, _Factor]:
    """What the node scales, and by what."""
    operators.check_described(site.node, site.shapes.opset)
    if site.dtype(0) not in (ir.DataType.FLOAT, ir.DataType.DOUBLE):
        raise Unsupported(f"it scales in {site.dtype(0).name.lower()}, and the kernel would not")
    if site.node.op_type == "Neg":
        return site.element(0, position), _NEGATION
    term, factor = (site.broadcast(operand, position) for operand in (0, 1))
    if site.node.op_type == "Mul" and (_elements_of(scores, factor) or not term.indices):
        term, factor = factor, term
    if _elements_of(scores, factor):
        raise Unsupported(f"it does not read a plain multiple of '{scores.name}'")
    if factor.indices:
        raise Unsupported("its values are not all scaled alike")
    return term, (factor, ONE) if site.node.op_type == "Mul" else (ONE, factor)


def _term(site: Site, position: Position) -> tuple[Index, Expr]:
    """The index that the node reduces along, and what it reads there."""
    if site.node.op_type in _CHOICES:
        axis = site.axis()
        index, after = Index("reduced", site.shape(0)[axis]), axis + bool(site.attribute("keepdims", 1))
        return index, site.element(0, (*position[:axis], index.expr, *position[after:]))
    if site.node.op_type != "Conv":
        return summand(site, position)
    filters, channels, *kernel = site.shape(1)
    is_pointwise = set(site.attribute("strides", ())) <= {1} and not any(site.attribute("pads", ()))
    if product([filters, *kernel]) != 1 or not is_pointwise or input_at(site.node, 2) is not None:
        raise Unsupported("it is more than a weighted sum of the channels")
    index = Index("reduced", channels)
    weight = site.element(1, (ZERO, index.expr, *[ZERO] * len(kernel)))
    return index, site.element(0, (position[0], index.expr, *position[2:])) * weight


def _check_normalizes_along(site: Site, position: Position, index: Index) -> None:
    operators.check_described(site.node, site.shapes.opset)
    # Before opset 13, a softmax runs over all axes from the given one on.
    first = site.axis(-1 if site.shapes.opset >= 13 else 1)
    end = first + 1 if site.shapes.opset >= 13 else len(position)
    dims, others = site.dims[first:end], (*position[:first], *position[end:])
    if (ravel(position[first:end], dims), product(dims)) != (index.expr, index.length) or index.name in names_of(
        others
    ):
        raise Unsupported("its softmax does not run along the axis that is reduced")


def _emit(emitter: _HeadEmitter, path: Path, head: _Head) -> None:
    resize, shapes = path.resize, emitter.shapes
    resized, source = resize.outputs[0], required_input(resize, 0)
    image, dims = Tensor(emitter.builder, source, element_type(source, resized)), shapes.of(resized)
    order = list(range(len(dims)))
    if channels_last := attribute(resize, "channels_last", 0):
        order.insert(1, order.pop())
    reduced = _reduced_axis(head, dims, order)
    if channels_last and reduced != order[1]:
        raise Unsupported("it reduces the depth of a channels-last volume")
    image = image.cast(element_type(path.between[-1].outputs[0])) if path.between else image

    inputs: list[ir.Value | Tensor] = [image, required_input(resize, 1)]
    given = {"axis": order.index(reduced), **attributes(resize, ("coordinate_transformation_mode",))}
    given |= {"channels_last": 1} if channels_last else {}
    if path.is_sum:
        inputs.append(emitter.expand(emitter.evaluate(head.weight, [head.index], image.dtype), [head.index.length]))
    else:
        given |= attributes(path.end, ("select_last_index",)) | ({"behind_softmax": 1} if path.softmax else {})
    if head.factors:
        inputs.append(_factor_rows(emitter, head.factors, image.dtype))
    # An Unsqueeze would copy a result that is the model's output.
    keeps = len(shapes.of(path.end.outputs[0])) == len(dims)
    emit(emitter.builder, path.operator, inputs, given | ({"keepdims": 1} if keeps else {}))

    kept = [None if axis == reduced else axis for axis in range(len(dims)) if keeps or axis != reduced]
    result = Tensor(emitter.builder, emitter.builder.nodes[-1].outputs[0], image.dtype if path.is_sum else INT64)
    emitter.stands_for(result, resized, kept)
    wanted = Element(result.value, tuple(ZERO if axis is None else head.position[axis] for axis in kept))
    check_block(wanted)
    read = {axis for index in wanted.position for axis in digits(index)[0]}
    if read != {axis for axis in head.axes.flat if axis.length != 1}:
        raise Unsupported("it repeats the resized tensor, or may")
    emitter.finish(emitter.block(wanted, head.axes.flat), shapes.of(path.end.outputs[0]))
    if shapes.opset < LOWEST_OPSET and any(
        x.domain == "" and x.op_type not in _ANY_OPSET for x in emitter.builder.nodes
    ):
        raise Unsupported(f"fusing it needs opset {LOWEST_OPSET} or later")


def _factor_rows(emitter: _HeadEmitter, factors: Sequence[_Factor], dtype: ir.DataType) -> Tensor:
    if all(part.number is not None for factor in factors for part in factor):
        return emitter.constant(np.array([[float(part.number or 0) for part in factor] for factor in factors]), dtype)
    cells = [[emitter.reshape(emitter.evaluate(part, (), dtype), [ONE, ONE]) for part in factor] for factor in factors]
    return emitter.concat([emitter.concat(row, 1) for row in cells], 0)


def _reduced_axis(head: _Head, dims: Sequence[Expr], order: Sequence[int]) -> int:
    """`order` lists the axes as the operators take them. They reduce the channels, or a volume's depth."""
    along = [axis for axis, index in enumerate(head.position) if head.index.name in names_of([index])]
    if len(along) != 1 or along[0] not in order[1:-2]:
        raise Unsupported("it reduces neither the channels nor a volume's depth")
    if (head.position[along[0]], dims[along[0]]) != (head.index.expr, head.index.length):
        raise Unsupported("it does not reduce the whole axis in its order, or may not")
    return along[0]
