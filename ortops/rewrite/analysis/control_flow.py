"""The shapes that hold whichever branch is taken, and however often a loop turns."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import onnx_ir as ir

from ortops._graph.facts import kind
from ortops.rewrite.analysis.algebra import Expr

# None stands for a length that is not known, or in the place of all for a rank that is not.
Lengths = Sequence[Expr | None] | None
# Derives the shapes in a body from those of its inputs, and returns those of its outputs.
Visit = Callable[[ir.Graph, Sequence[Lengths]], list[Lengths]]


def inferred_rank(value: ir.Value) -> Lengths:
    return None if value.shape is None else [None] * len(value.shape)


def common(a: Lengths, b: Lengths) -> Lengths:
    if a is None or b is None or len(a) != len(b):
        return None
    return [x if x is not None and y is not None and x == y else None for x, y in zip(a, b, strict=True)]


def loop_shapes(
    node: ir.Node, body: ir.Graph, operands: Sequence[Lengths], visit: Visit, may_guess: bool
) -> list[Lengths]:
    """Guesses that what is carried keeps its shape, and gives up whatever one turn does not bear out."""
    if kind(node) == "Loop":
        first, carried, rows = 1, list(operands[2:]), []
    else:
        count = len(operands) - (node.attributes.get_int("num_scan_inputs") or 0)
        first, carried = 0, list(operands[:count])
        axes = node.attributes.get_ints("scan_input_axes") or [0] * len(operands)
        rows = [dims and [*dims[:x], *dims[x:][1:]] for dims, x in zip(operands[count:], axes, strict=False)]
    if not may_guess:
        carried = [None] * len(carried)
    for attempt in range(4):
        counters = list(map(inferred_rank, body.inputs[: 2 * first]))
        results = visit(body, [*counters, *carried, *rows])[first:]
        kept = list(map(common, carried, results))
        if kept == [dims if dims is None else list(dims) for dims in carried]:
            break
        carried = [dims if attempt == 0 else dims and [None] * len(dims) if attempt == 1 else None for dims in kept]
    stacks_in_front = "scan_output_axes" not in node.attributes
    # After no turns, ONNX Runtime makes up the lengths of what is stacked.
    stacked = [[None] * (len(x) + 1) if x is not None and stacks_in_front else None for x in results[len(carried) :]]
    return [*carried, *stacked]
