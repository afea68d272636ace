"""Finds the Resizes that plainly lie between convolutions, as in a U-Net or a feature pyramid.

This is the part of `rules/runtime_layouts.py` that needs no analysis: float32, with no Cast or Transpose on the way.
"""

from __future__ import annotations

import onnx
from onnx import helper, numpy_helper

from ortops._cached import cached
from ortops.rewrite.glance.links import Links
from ortops.rewrite.rules.blocked_layout import (
    KEEPING,
    LAYERS,
    MOST_NODES,
    RESIZES,
    SMALLEST_BLOCK,
    Flow,
    has_blocked_mode,
)

_RANK = 4
_KEEPING = KEEPING - {"Cast"}
_PASSING = _KEEPING.union(RESIZES, (each for each in LAYERS if "Pool" in each))  # They drop no channel.


def _static_shape(declared: onnx.ValueInfoProto) -> list[int]:
    lengths = [dim.dim_value for dim in declared.type.tensor_type.shape.dim]
    return lengths if all(length > 0 for length in lengths) else []


def _is_wide(links: Links, node: int) -> bool:
    """Tells whether the first convolution before it has enough channels of float32."""
    found = links.before(node)
    for each in found:
        if links.kinds[each] == "Conv" and (weights := links.tensor(links.inputs[each][1])) is not None:
            return weights.data_type == weights.FLOAT and min(weights.dims[:1] or [0]) >= SMALLEST_BLOCK
        if links.kinds[each] in _PASSING and len(found) < MOST_NODES:
            found += links.before(each)
    return False


class PlainFlow(Flow[str, int]):
    def __init__(self, links: Links) -> None:
        self._links = links
        self._opset = [0, *(each.version for each in links.model.opset_import if each.domain in ("", "ai.onnx"))][-1]
        self._has_kernel: dict[int, bool] = {}

    def lies_between_layers(self, node: int) -> bool:
        links = self._links
        # The second of two Resizes may be a copy, which a rule takes out.
        if links.kinds[node] not in RESIZES or any(links.kinds[each] in RESIZES for each in links.before(node)):
            return False
        is_blocked = _is_wide(links, node) and self.is_blocked(links.inputs[node][0])
        return is_blocked and self.is_used_blocked(self.result(node)) and self.keeps_layout(node)

    def maker(self, value: str) -> int | None:
        return self._links.makers.get(value)

    def readers(self, value: str) -> list[int]:
        return self._links.readers[value]

    def images(self, node: int) -> list[str]:
        return [name for name in self._links.inputs[node] if name not in self._links.fixed]

    def result(self, node: int) -> str:
        return self._links.outputs[node][0]

    def is_layer(self, node: int) -> bool:
        return self._links.kinds[node] in LAYERS

    def keeps_layout(self, node: int) -> bool:
        if self._links.kinds[node] not in RESIZES:
            return self._links.kinds[node] in _KEEPING
        if node not in self._has_kernel:
            self._has_kernel[node] = [x % 1 for x in self._factors(node)] == [0] * _RANK
        return self._has_kernel[node]

    def _factors(self, node: int) -> list[float]:
        """Empty unless they are known at load, and the blocked kernel has the Resize's mode."""
        links, attributes = self._links, self._links.nodes[node].attribute
        settings = {x.name: x.s.decode(errors="replace") or helper.get_attribute_value(x) for x in attributes}
        image, *others = links.inputs[node]
        if not has_blocked_mode(settings, self._opset) or not links.fixed.issuperset(others):
            return []
        if len(others) > 2 and others[2]:
            before, after = (self._static_shapes.get(name, ()) for name in (image, self.result(node)))
            return [new / old for old, new in zip(before, after, strict=False)]
        scales = links.tensor(others[:2][-1]) if others else None
        if scales is None or scales.data_location == onnx.TensorProto.EXTERNAL:
            return list(settings.get("scales", ()))
        return list(numpy_helper.to_array(scales).ravel().tolist())

    @cached
    def _static_shapes(self) -> dict[str, list[int]]:
        """On both sides of each Resize."""
        links = self._links
        if any(dim.dim_value < 1 for each in links.model.graph.input for dim in each.type.tensor_type.shape.dim):
            return {}
        resizes = [node for node, kind in enumerate(links.kinds) if kind in RESIZES]
        names = {name for node in resizes for name in (*links.inputs[node][:1], *links.outputs[node])}
        return {name: _static_shape(each) for name, each in links.declarations(names).items()}
