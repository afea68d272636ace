"""Finds the Resizes that plainly lie between convolutions, as in a U-Net or a feature pyramid.

This is the part of `rules/runtime_layouts.py` that needs no analysis: float32, with no Cast or Transpose on the way.
"""

from __future__ import annotations

import onnx
from onnx import helper, numpy_helper

from ortops.rewrite.glance.links import Links
from ortops.rewrite.rules.runtime_layouts import KEEPING, LAYERS, RESIZES, SMALLEST_BLOCK, has_blocked_mode

_RANK = 4


def _static_lengths(links: Links, name: str) -> list[int]:
    declared = links.declaration(name)
    lengths = [dim.dim_value for dim in declared.type.tensor_type.shape.dim] if declared else []
    return lengths if all(length > 0 for length in lengths) else []


def _factors(links: Links, node: int, opset: int) -> list[float]:
    """Empty unless they are known at load, and the blocked kernel has the Resize's mode."""
    settings = {
        x.name: x.s.decode(errors="replace") or helper.get_attribute_value(x) for x in links.nodes[node].attribute
    }
    image, *others = links.inputs[node]
    if not has_blocked_mode(settings, opset) or not links.fixed.issuperset(others):
        return []
    if len(others) > 2 and others[2]:
        if any(dim.dim_value < 1 for each in links.model.graph.input for dim in each.type.tensor_type.shape.dim):
            return []
        before, after = (_static_lengths(links, name) for name in (image, *links.outputs[node][:1]))
        return [new / old for old, new in zip(before, after, strict=False)]
    scales = links.tensor(others[-1] if len(others) < 3 else others[1]) if others else None
    if scales is None or scales.data_location == onnx.TensorProto.EXTERNAL:
        return list(settings.get("scales", ()))
    return list(numpy_helper.to_array(scales).ravel().tolist())


def _has_wide_weights(links: Links, node: int) -> bool:
    weights = links.tensor(links.inputs[node][1])
    return weights is not None and weights.data_type == weights.FLOAT and min(weights.dims[:1] or [0]) >= SMALLEST_BLOCK


def between_layers(links: Links) -> set[int]:
    opset = [each.version for each in links.model.opset_import if each.domain in ("", "ai.onnx")][-1]
    blocked: dict[str, bool] = {}  # each with whether it has enough channels of float32
    keeping: dict[int, int] = {}  # the nodes that pass the layout on, each with the number of its images
    for node, kind in enumerate(links.kinds):
        inputs, is_layer = links.inputs[node], kind in LAYERS
        if not (is_layer or kind in RESIZES or (kind in KEEPING and kind != "Cast")) or not links.outputs[node]:
            continue
        images = [blocked.get(name) for name in set(inputs) - links.fixed]
        if is_layer:
            blocked[links.outputs[node][0]] = _has_wide_weights(links, node) if inputs[1:] else any(images)
        elif images and None not in images:
            if kind in RESIZES and [x % 1 for x in _factors(links, node, opset)] != [0] * _RANK:
                continue
            blocked[links.outputs[node][0]], keeping[node] = any(images), len(images)

    used: set[int] = set()
    for node in reversed(keeping):
        if any(links.kinds[x] in LAYERS or keeping.get(x, 0) > 1 or x in used for x in links.after(node)):
            used.add(node)
    resizes = (node for node in used if links.kinds[node] in RESIZES and blocked[links.outputs[node][0]])
    # The second of two may be a copy, which a rule takes out.
    return {node for node in resizes if not any(links.kinds[each] in RESIZES for each in links.before(node))}
