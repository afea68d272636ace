"""Rules that swap one node for one of our operators. Each module here is a `Rule`."""

from __future__ import annotations

from typing import Protocol

import onnx_ir as ir

from ortops._graph.builder import Builder
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.rules import affine_grid, aten, grid_sample, plugin_sampler, resize, roi_align


class Rule(Protocol):
    def matches(self, node: ir.Node) -> bool:
        """Tells whether the node is of the kind that the rule is about."""

    def rewrite(self, node: ir.Node, builder: Builder, shapes: Shapes) -> None:
        """Builds the replacement, with one of our operators and the result last, or raises Unsupported."""


STANDARD_RULES: tuple[Rule, ...] = (grid_sample, affine_grid, resize, roi_align)
OTHER_SPELLING_RULES: tuple[Rule, ...] = (plugin_sampler, aten)
