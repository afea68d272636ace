"""The bugs of ONNX Runtime that the rewriter works around.

`tests/rewrite/test_ort_bugs.py` reproduces each one. When none of its versions is supported any more, delete the entry
with the code that names it.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir

from ortops import _runtime
from ortops._graph.builder import INT64, Builder, Tensor
from ortops._graph.facts import kind, required_input
from ortops._graph.nodes import consumers, input_at
from ortops.rewrite.analysis.algebra import Expr
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.site import SHAPE_RULES
from ortops.rewrite.rule import Match, for_all, for_each
from ortops.rewrite.writing.emitter import Emitter

TESTED_VERSIONS = ("1.20", "1.32")  # the oldest that is supported, and the newest that these entries know


@dataclasses.dataclass(frozen=True)
class Bug:
    summary: str
    seen_in: tuple[str, ...] = TESTED_VERSIONS


# ---- Shapes that it infers wrongly. It then answers Shape nodes from them, and plans its buffers by them.

RESIZE_LENGTH = Bug(
    "It infers a Resize's length in double, and computes it in float32: 10 × 0.7 is 6, and then 7.", ("1.32",)
)
POOL_LENGTH = Bug("With ceil_mode, it infers a last window that starts in the padding, and drops it.")
BACKWARD_SLICE = Bug(
    "It infers that a backward Slice to the largest integer is empty, and slices to the first element."
)

_POOLS = ("AveragePool", "LpPool", "MaxPool")
_OPEN_END = 2**31 - 1


def without_shapes(builder: Builder, values: Sequence[ir.Value]) -> list[ir.Value]:
    """Passes values through a Loop of no trips, after which ONNX Runtime knows neither their shapes nor their data."""
    trip, going_on = ir.val(None, INT64, []), ir.val(None, ir.DataType.BOOL, [])
    carried = [going_on, *(ir.Value(type=value.type) for value in values)]
    copies = [ir.node("Identity", [value]) for value in carried]
    body = ir.Graph([trip, *carried], [node.outputs[0] for node in copies], nodes=copies, name="unchanged")
    inputs = [builder.lift(0).value, builder.lift(True, ir.DataType.BOOL).value, *values]
    builder.nodes.append(ir.node("Loop", inputs, {"body": body}, num_outputs=len(values)))
    return list(builder.nodes[-1].outputs)


def without_lengths(tensor: Tensor, rank: int) -> Tensor:
    """A Reshape that copies nothing, and that ONNX Runtime cannot see through."""
    (zeros,) = without_shapes(tensor.builder, [tensor.builder.lift([0] * rank).value])
    return tensor.op("Reshape", Tensor(tensor.builder, zeros, INT64))


def misjudges_scale(length: Expr, scale: float) -> bool:
    if length.number is None:
        return _may_be_inferred(length) and scale * 256 % 1 != 0
    return math.floor(np.float32(int(length.number)) * np.float32(scale)) != math.floor(length.number * scale)


def _may_be_inferred(length: Expr) -> bool:
    """ONNX Runtime may know a length that we do not, as after an If that it has inlined."""
    nodes = filter(None, (value.producer() for value in length.values))
    return length.number is not None or any(kind(node) not in SHAPE_RULES for node in nodes)


def may_be_misjudged(node: ir.Node) -> bool:
    """By the node alone."""
    return (kind(node) in _POOLS and "ceil_mode" in node.attributes) or (kind(node) == "Slice" and len(node.inputs) > 4)


@for_each("Resize", "Upsample", *_POOLS, refused=None)
def fence_misjudged_lengths(node: ir.Node, emitter: Emitter) -> Match | None:
    site = emitter.shapes.site(node.outputs[0])
    dims = site.shape(0)
    if kind(node) in _POOLS:
        pairs = zip(dims, site.dims, strict=True)
        is_wrong = any(_may_be_inferred(old) and site.output in new.values for old, new in pairs)
    else:
        scales = site.constant(1 if site.shapes.opset < 11 else 2)
        factors = site.attribute("scales", ()) if scales is None else scales.ravel().tolist()
        scaled = zip(site.attribute("axes") or range(len(dims)), factors, strict=False)
        is_wrong = any(math.isfinite(scale) and misjudges_scale(dims[axis], scale) for axis, scale in scaled)
    if not is_wrong:
        return None
    emitter.copy(node, [without_lengths(emitter.existing(required_input(node, 0)), len(dims)), *node.inputs[1:]])
    return Match(node, emitter)


@for_each("Slice", refused=None)
def mend_backward_slices(node: ir.Node, emitter: Emitter) -> Match | None:
    site = emitter.shapes.site(node.outputs[0])
    if (steps := site.constant(4)) is None or (steps > 0).all() or (ends := site.constant(2)) is None:
        return None
    if not (is_open := (steps < 0) & np.isin(ends, (_OPEN_END, 2**63 - 1))).any():
        return None
    mended = emitter.builder.lift(np.where(is_open, np.iinfo(ends.dtype).min, ends), site.dtype(2))
    emitter.copy(node, [*node.inputs[:2], mended, *node.inputs[3:]])
    return Match(node, emitter)


# ---- Slips in its constant folding, which a shape that we declare can bring about.

SHAPE_BESIDE_IF = Bug(
    "Where it folds a Shape node and inlines an If in one pass, it removes a node that only those two read."
)
SHAPE_OF_INLINED_IF = Bug("In a body, it loses the result of an If that it inlines, if it folds a Shape node of that.")
VARIANT = "__variant"  # the attribute by which a portable model's function chooses a body, with such an If


@for_all("Shape", "If")
def fold_shapes_beside_ifs(nodes: Sequence[ir.Node], shapes: Shapes) -> Iterator[Match]:
    """For SHAPE_BESIDE_IF."""
    if any(kind(node) == "If" and shapes.is_folded(required_input(node, 0)) for node in nodes):
        for node in nodes:
            if kind(node) == "Shape" and (lengths := shapes.constant(node.outputs[0])) is not None:
                (emitter := Emitter(shapes)).builder.lift(lengths)
                yield Match(node, emitter)


def must_stay_undeclared(value: ir.Value, main_graph: ir.Graph) -> bool:
    """For SHAPE_OF_INLINED_IF."""
    node = value.producer()
    is_in_body = value.graph is not main_graph and not value.is_graph_output()
    return is_in_body and node is not None and VARIANT in node.attributes.data


# ---- Quantized networks.

SATURATING_CONVOLUTION = Bug(
    "It runs a quantized convolution in integers unless another node reads the result, and on x86 without VNNI that "
    "kernel saturates. So the number of a convolution's readers decides what it computes."
)


def keeps_convolution_in_floats(node: ir.Node) -> bool:
    """Tells whether a Shape node that nothing reads must stay, because it reads a layer that is to be quantized."""
    if kind(node) not in ("Shape", "Size") or (value := input_at(node, 0)) is None:
        return False
    readers = consumers(value)
    readers += [each for x in readers if kind(x) in ("Relu", "Clip") for each in consumers(x.outputs[0])]
    return any(kind(each) == "QuantizeLinear" for each in readers)


# ---- Kernels that it lacks.

NO_DEFORM_CONV = Bug("It has no kernel for DeformConv before 1.25.", ("1.20",))


def has_no_stock_kernel(node: ir.Node) -> bool:
    return kind(node) == "DeformConv" and not _runtime.is_at_least((1, 25))


# ---- float16.

HALF_AFFINE_GRID = Bug(
    "At opset 20 alone, it spells a float16 AffineGrid out in nodes that round each step. Beside a local function, it "
    "may then refuse its own nodes."
)


def is_spelled_out(node: ir.Node, opset: int) -> bool:
    return kind(node) == "AffineGrid" and opset == 20 and required_input(node, 0).dtype == ir.DataType.FLOAT16


# ---- These are worked around by the way in which a node is written, where a comment names them.

CAST_LENGTH_IN_RANGE = Bug(
    "It takes a length that was cast to float for an integer, and refuses the Range that reads it.", ("1.32",)
)
DIV_MUL_FUSION = Bug("Its fusion of 1 / x with a Mul loses an input where both factors are such quotients.")
FUNCTION_IN_FUNCTION = Bug("It cannot inline a local function within an operator that it inlines, such as SequenceMap.")
IGNORED_OVERLOADS = Bug("It calls the last local function of a name, whatever the overload.", ("1.20",))
REORDERED_FOLDING = Bug("It folds (1 / a) × b as b / a, which may land on the other side of a whole number.")
TRANSPOSED_AXES = Bug("It moves Transposes into a Pad or a Resize as if those had no `axes`, and then fails on them.")
TRANSPOSED_CUBIC = Bug("It moves Transposes into a cubic Resize, which then refuses to shrink an image channels-last.")
