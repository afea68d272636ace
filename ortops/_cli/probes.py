"""Variants of the original model that show how much a comparison of outputs is worth."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from ortops._cli.files import load_model
from ortops._operators import OPERATORS
from ortops.rewrite._expansions import is_ours
from ortops.rewrite._graph.builder import Builder, Tensor
from ortops.rewrite._graph.facts import rank
from ortops.rewrite._passes.pipeline import optimize_in_place
from ortops.rewrite._passes.rewrite import Rewrite

# The operator reference allows this many epsilons for the rounding of a coordinate.
_ROUNDING = 8
_AXES_AS_INPUT_OPSET = 18


def _is_sampler(node: ir.Node) -> bool:
    return is_ours(node) and any(each.name == "padding_mode" for each in OPERATORS[node.op_type].attributes)


class Probe:
    """The original with every spelling of GridSample turned into ours, and nothing fused, so that grids exist."""

    def __init__(self, path: Path) -> None:
        self.model = load_model(path)
        optimize_in_place(self.model, fuse=False)
        self._rewrite = Rewrite(self.model)
        self._rewrite.inline(_is_sampler)
        self._rewrite.infer()
        self.samplers = list(filter(_is_sampler, self._rewrite.nodes()))
        self._grids = {
            node: grid
            for node in self.samplers
            if node.op_type == "GridSample" and (grid := node.inputs[1]) is not None and grid.dtype
        }
        self._nearest = [node for node in self._grids if node.attributes.get_string("mode") == "nearest"]

    def _grid(self, node: ir.Node) -> Tensor:
        grid = self._grids[node]
        return Tensor(Builder(self._rewrite.opset), grid, grid.dtype or ir.DataType.FLOAT)

    def output_inside_shares(self) -> int:
        """Makes the share of each grid's points that lie inside the image the outputs. Returns their number."""
        shares = []
        for node in self._grids:
            if node.graph is self.model.graph:
                grid = self._grid(node)
                inside = (grid.cast(ir.DataType.FLOAT).op("Abs") < 1.001).cast(ir.DataType.FLOAT)
                axes = [1 if node.attributes.get_int("planar_grid") else -1]
                new_form = self._rewrite.opset >= _AXES_AS_INPUT_OPSET
                every = inside.op("ReduceMin", axes) if new_form else inside.op("ReduceMin", axes=axes)
                shares.append(every.op("ReduceMean", keepdims=0).value)
                node.prepend(grid.builder.nodes)
        self.model.graph.outputs.clear()
        self.model.graph.outputs.extend(shares)
        self._rewrite.finish()
        return len(shares)

    def has_computed_float16_grid(self) -> bool:
        return any(grid.dtype == ir.DataType.FLOAT16 and grid.producer() for grid in self._grids.values())

    def nearest_axes(self) -> int:
        """Returns the largest number of coordinates among the nearest samplers, or 0 if there is none."""
        return max(((rank(self._grids[node]) or 5) - 2 for node in self._nearest), default=0)

    def nudge_nearest(self, signs: Sequence[int]) -> None:
        """Moves the points of nearest samplers by a rounding error, which changes only the ties."""
        for node in self._nearest:
            grid = self._grid(node)
            r = (rank(grid.value) or 3) - 2
            step = np.array(signs[:r]) * _ROUNDING * float(grid.dtype.eps)
            if node.attributes.get_int("planar_grid"):
                step = step.reshape(r, *[1] * r)
            wide = grid.cast(ir.DataType.DOUBLE)
            node.replace_input_with(1, (wide + (wide.op("Abs") + 1) * step).cast(grid.dtype).value)
            node.prepend(grid.builder.nodes)
        self._rewrite.finish()
