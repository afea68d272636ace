"""GridSample(x, Add(base, flow)), in float16  ->  GridSample(x, Add(Cast(base), Cast(flow))), with the Add in float32

ONNX Runtime's CPU provider has few float16 kernels. It runs the other nodes in float32, and does not round between two
of them. Our kernels do take float16, so in front of them it would round a grid, by up to half a pixel of a large frame.
This writes its float32 out, for the nodes around a resampling node, which the other rules can then fuse.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence

import onnx_ir as ir

from ortops._graph.facts import kind, required_input
from ortops._graph.nodes import consumers, nodes_of
from ortops.rewrite import ort_bugs
from ortops.rewrite.analysis.batches import has_equal_batches
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.site import SHAPE_RULES
from ortops.rewrite.rule import Match, for_all
from ortops.rewrite.writing.emitter import Emitter

_FLOAT, _HALF = ir.DataType.FLOAT, ir.DataType.FLOAT16
HALF_KERNELS = frozenset(
    """Cast CastLike Clip Compress Concat ConstantOfShape DequantizeLinear Expand Flatten Gather GatherElements GatherND
    Identity If IsInf IsNaN LayerNormalization Loop Max Min Mod Optional OptionalGetElement OptionalHasElement
    QuantizeLinear RandomNormalLike RandomUniformLike Reshape ReverseSequence Round Scan ScatterElements ScatterND
    SequenceAt SequenceConstruct Shape Shrink Sign Slice Split SplitToSequence Squeeze Transpose
    Unsqueeze""".split()  # noqa: SIM905
)
_MAY_STAY_HALF = ("GridSample", "Resize", "Upsample")
# A Cast of their weights would be stored beside them. ONNX Runtime drops the one that we put after them.
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_MOST_WEIGHTS = 4096


def _halves(values: Sequence[ir.Value | None]) -> list[ir.Value]:
    return [value for value in values if value is not None and value.dtype == _HALF]


def _neighbours(node: ir.Node) -> list[ir.Node]:
    """Those in the node's graph that share a float16 value with it. ONNX Runtime's constants are no nodes."""
    before = (value.producer() for value in _halves(node.inputs))
    after = (each for value in _halves(node.outputs) for each in consumers(value))
    return [each for each in (*before, *after) if each and each.graph is node.graph and kind(each) != "Constant"]


class Runtime:
    """What ONNX Runtime would do with the graph as it stands."""

    def __init__(self, opset: int) -> None:
        self._opset = opset

    def lacks_kernel(self, node: ir.Node | None) -> bool:
        if node is None or not _halves(node.inputs) or ort_bugs.is_spelled_out(node, self._opset):
            return False
        return has_equal_batches(node) or (node.domain == "" and node.op_type not in HALF_KERNELS)

    def runs_wide(self, node: ir.Node | None) -> bool:
        """A node with a kernel does too, if it stands alone between nodes without one."""
        if node is None or self.lacks_kernel(node):
            return node is not None
        is_fed = any(self.lacks_kernel(value.producer()) for value in _halves(node.inputs))
        is_output = any(value.is_graph_output() for value in node.outputs)
        is_alone = is_fed and not is_output and all(map(self.lacks_kernel, _neighbours(node)))
        return is_alone and bool(_halves(node.outputs)) and node.op_type in HALF_KERNELS

    def unrounded(self, value: ir.Value) -> ir.Value | None:
        """It skips a Cast from float32 that another takes back, and any Cast that only others follow."""
        node = value.producer()
        if node is None or kind(node) != "Cast" or (source := required_input(node, 0)).dtype == _HALF:
            return None
        is_only_cast = not value.is_graph_output() and all(map(self.reads_wide, consumers(value)))
        return source if source.dtype == _FLOAT or is_only_cast else None

    def reads_wide(self, node: ir.Node) -> bool:
        return kind(node) == "Cast" or self.runs_wide(node)

    def is_wide(self, value: ir.Value) -> bool:
        return self.runs_wide(value.producer()) or self.unrounded(value) is not None

    def may_stay_half(self, node: ir.Node) -> bool:
        """Its image and its result are rounded anyway, and our kernel spares converting them."""
        is_read_wide = any(map(self.reads_wide, consumers(node.outputs[0])))
        return node.op_type in _MAY_STAY_HALF and not is_read_wide and not self.is_wide(required_input(node, 0))


def _can_widen(node: ir.Node, shapes: Shapes) -> bool:
    if kind(node) == "CenterCropPad":  # It is spelled out, and ends in a Slice, which rounds.
        return False
    if kind(node) not in SHAPE_RULES or "dtype" in node.attributes or (len(node.outputs) > 1 and kind(node) != "Split"):
        return False
    constants = (shapes.numbers(value) or () for value in _halves(node.inputs) if shapes.is_folded(value))
    return kind(node) not in _LAYERS or all(math.prod(filter(None, each)) <= _MOST_WEIGHTS for each in constants)


class _Region:
    """Nodes that ONNX Runtime runs in float32. What it skips is noted first, since each edit changes the neighbours."""

    def __init__(self, nodes: Collection[ir.Node], runtime: Runtime) -> None:
        self._nodes = nodes
        read = {value for node in nodes for value in _halves(node.inputs)}
        self._sources = {value: runtime.unrounded(value) for value in read}

    def _wide(self, emitter: Emitter, value: ir.Value) -> ir.Value:
        node = value.producer()
        if node is None or kind(node) != "Split" or node not in self._nodes:
            return emitter.existing(self._sources.get(value) or value).cast(_FLOAT).value
        # A match has one result, so each reader gets a Split of its own, which ONNX Runtime merges again.
        inputs = [self._wide(emitter, required_input(node, 0)), *node.inputs[1:]]
        parts = [ir.Value(type=ir.TensorType(_FLOAT)) for _ in node.outputs]
        emitter.builder.nodes.append(ir.Node("", "Split", inputs, list(node.attributes.values()), outputs=parts))
        return parts[value.index() or 0]

    def widened(self, node: ir.Node, emitter: Emitter, keeps_image: bool) -> Match:
        halves = _halves(node.inputs)
        inputs = [
            self._wide(emitter, x) if x and x in halves and i >= keeps_image else x for i, x in enumerate(node.inputs)
        ]
        result = emitter.copy(node, inputs)
        emitter.builder.nodes[-1].meta.update(node.meta)
        if result.dtype == _HALF and not keeps_image and kind(node) != "Cast":
            result.value.dtype, self._sources[node.outputs[0]] = _FLOAT, result.value
            emitter.existing(result.value).cast(_HALF)
        return Match(node, emitter)


@for_all("GridSample", "ortops::GridSample", "AffineGrid", "Resize", "Upsample", "RoiAlign", "DeformConv")
def widen(nodes: Sequence[ir.Node], shapes: Shapes) -> Iterator[Match]:
    runtime = Runtime(shapes.opset)
    pending = list(filter(runtime.lacks_kernel, nodes)) if shapes.device == "cpu" else []
    half, found = set(filter(runtime.may_stay_half, pending)), set()
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += (each for each in _neighbours(node) if runtime.runs_wide(each) and _can_widen(each, shapes))
    found.update(
        each for node in found - half for each in _neighbours(node) if kind(each) == "Cast" and _halves(each.inputs)
    )
    # A sampler that stays in float16 still takes its grid in float32, where ONNX Runtime has it so.
    found -= {node for node in half if node.op_type != "GridSample" or not runtime.is_wide(required_input(node, 1))}
    region = _Region(found, runtime)
    for node in nodes_of(shapes.model.graph) if found else ():
        if node in found and kind(node) != "Split":
            yield region.widened(node, Emitter(shapes), keeps_image=node in half)
