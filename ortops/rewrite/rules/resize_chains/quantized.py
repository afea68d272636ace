"""Writes a chain between quantized layers, so that ONNX Runtime goes on running those as it did.

It runs them channels-last, between Transposes that it cancels against any others. So ours is written between such too.

On x86 it turns each int8 pair of QuantizeLinear and DequantizeLinear into uint8, and runs a layer in integers only if
that happened on both of its sides. So those pairs stay. Ours reads and writes uint8 through further nodes, which lose
nothing, and which ONNX Runtime then finds to undo the pairs' own.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable

import numpy as np
import onnx_ir as ir

from ortops._graph.builder import Tensor
from ortops._graph.facts import kind, required_input
from ortops._graph.nodes import consumers
from ortops.rewrite.rules.resize_chains.chain import Chain
from ortops.rewrite.rules.resize_chains.links import FLOAT, Link, quantization_steps
from ortops.rewrite.rules.runtime_layouts import TO_FIRST, TO_LAST
from ortops.rewrite.writing.emitter import Emitter

_INT8, _UINT8 = ir.DataType.INT8, ir.DataType.UINT8
_QUANTIZE, _DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
_MOST_NODES = 32  # on either side
_KEEPING = frozenset(
    """Add AveragePool Clip Concat DequantizeLinear LeakyRelu MaxPool Mul QuantizeLinear Relu Resize
    Sigmoid""".split()  # noqa: SIM905
)


def _is_shared(value: ir.Value) -> bool:
    """ONNX Runtime leaves such a pair in int8."""
    pairs = (node.outputs[0] for node in consumers(value) if kind(node) == _DEQUANTIZE)
    return value.dtype == _INT8 and len([*consumers(value), *(each for x in pairs for each in consumers(x)[1:])]) > 1


def is_half_of_signed_pair(link: Link) -> bool:
    whole = link.source if link.op_type == _DEQUANTIZE else link.result
    is_pair = kind(whole.producer()) == _QUANTIZE and _DEQUANTIZE in map(kind, consumers(whole))
    return link.op_type in (_QUANTIZE, _DEQUANTIZE) and whole.dtype == _INT8 and is_pair and not _is_shared(whole)


def _is_quantized_convolution(node: ir.Node) -> bool:
    if kind(node) != "Conv":
        return kind(node) == "QLinearConv"
    makers = [value.producer() for value in filter(None, node.inputs[:2])]
    integers = [required_input(each, 0) for each in makers if each is not None and kind(each) == _DEQUANTIZE]
    results = [each.outputs[0] for each in consumers(node.outputs[0])]
    return len(integers) == 2 and not any(map(_is_shared, (integers[0], *results)))


def _meets_convolution(first: Iterable[ir.Node | None], beyond: Callable[[ir.Node], Iterable[ir.Node | None]]) -> bool:
    found = list(filter(None, first))
    for node in found:
        if (kind(node) in _KEEPING or kind(node).startswith("com.microsoft::QLinear")) and len(found) < _MOST_NODES:
            found += [each for each in beyond(node) if each is not None and each not in found]
    return any(map(_is_quantized_convolution, found))


def _are_channels_last(chain: Chain) -> tuple[bool, bool]:
    if len(chain.shapes.get(chain.anchor.source) or ()) != len(TO_LAST) or not chain.shapes.get(chain.anchor.result):
        return False, False

    def is_image(value: ir.Value) -> bool:
        return value.dtype in (_INT8, _UINT8) and len(chain.shapes.get(value) or ()) == len(TO_LAST)

    def makers(node: ir.Node) -> list[ir.Node | None]:
        return [value.producer() for value in filter(None, node.inputs) if not chain.shapes.is_fixed(value)]

    source, result = chain.source, chain.result
    before = is_image(source) and _meets_convolution([source.producer()], makers)
    after = is_image(result) and _meets_convolution(consumers(result), lambda node: consumers(node.outputs[0]))
    # ONNX Runtime turns many channels faster.
    return (before, after) if chain.has_colours(1) else (before and after,) * 2


def _unsigned(link: Link, emitter: Emitter) -> tuple[Link, Callable[[Tensor], Tensor]]:
    """The link on uint8, and its inverse as a standard node."""
    site = emitter.shapes.site(link.result)
    scale, zero = site.constant(1), site.constant(2)
    assert scale is not None
    shifted = np.asarray((np.zeros(scale.shape) if zero is None else zero.astype(int)) + 128)
    op_type, dtype = (_QUANTIZE, _UINT8) if link.op_type == _DEQUANTIZE else (_DEQUANTIZE, FLOAT)
    given = {} if link.channels is None else {"axis": link.channels}

    def inverse(tensor: Tensor) -> Tensor:
        operands = emitter.input(site.node, 1), emitter.builder.lift(shifted, _UINT8)
        return tensor.op(op_type, *operands, dtype=dtype, **given)

    return dataclasses.replace(link, steps=quantization_steps(link.op_type, scale, shifted, _UINT8)), inverse


def write(chain: Chain, emitter: Emitter) -> None:
    (own, wanted), layouts, restore = chain.types, _are_channels_last(chain), None
    source = Tensor(emitter.builder, chain.source, own)
    if chain.before and is_half_of_signed_pair(chain.before[0]):
        link, requantize = _unsigned(chain.before[0], emitter)
        chain = dataclasses.replace(chain, before=(link, *chain.before[1:]))
        source = requantize(emitter.copy(link.nodes[0]))
    if chain.after and is_half_of_signed_pair(chain.after[-1]):
        link, restore = _unsigned(chain.after[-1], emitter)
        chain, wanted = dataclasses.replace(chain, after=(*chain.after[:-1], link)), _UINT8
    result = chain.write(emitter, source.transpose(*TO_LAST) if layouts[0] else source, wanted, layouts)
    result = result.transpose(*TO_FIRST) if layouts[1] else result
    if restore is not None:
        last = chain.after[-1].nodes[0]
        emitter.copy(last, [restore(result), *last.inputs[1:]])
