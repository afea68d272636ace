"""The order of the steps of `optimize` and `restore`, on onnx-ir models."""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.facts import is_ours, lacks_kernel
from ortops._schema.signature import Device
from ortops.rewrite._passes import annotate, declarations, frames, gathers, heads, hiding, notes, placement, standard
from ortops.rewrite._passes import fuse as fusing
from ortops.rewrite._passes import portable as portability
from ortops.rewrite._passes.rewrite import Rewrite
from ortops.rewrite.report import Report
from ortops.rewrite.rules import OTHER_SPELLING_RULES, STANDARD_RULES, Rule, deform_conv

_RULES: tuple[Rule, ...] = (*STANDARD_RULES, deform_conv)


def _begin(model: ir.Model, *, must_be_standard: bool) -> Rewrite:
    portability.strip(model)
    rewrite = Rewrite(model)
    notes.strip(rewrite)
    if any(rule.matches(node) for rule in OTHER_SPELLING_RULES for node in rewrite.nodes()):
        # Inference stops at the other spellings, so they go first.
        rewrite.apply(OTHER_SPELLING_RULES)
        for entry in rewrite.report.having("left") if must_be_standard else ():
            raise ValueError(f"{entry.op_type} '{entry.node}' has no standard form: {entry.detail}")
        rewrite.changed()
    return rewrite


def _drop_unproved_declarations(rewrite: Rewrite) -> tuple[dict[ir.Value, ir.Shape], hiding.Exposure]:
    sums = gathers.find(rewrite.model).sums

    def may_change(node: ir.Node) -> bool:
        return is_ours(node) or node in sums or any(rule.matches(node) for rule in _RULES)

    if not any(map(may_change, rewrite.nodes())):
        return {}, hiding.Exposure()
    contested = hiding.contested_values(rewrite)
    kept = declarations.answering_shape_nodes(
        rewrite.model, rewrite.shapes, lambda node: may_change(node) or not contested.isdisjoint(node.outputs)
    )
    dropped = declarations.drop_unproved(rewrite.model, rewrite.shapes, kept)
    exposed = hiding.exposure(rewrite, {*dropped, *contested}, kept)
    if dropped:
        rewrite.changed()
    return dropped, exposed


def optimize_in_place(model: ir.Model, *, fuse: bool = True, portable: bool = False, device: Device = "cpu") -> Report:
    rewrite = _begin(model, must_be_standard=portable)
    standard.expand_in_place(rewrite, lambda node: lacks_kernel(node, device))
    dropped, exposed = _drop_unproved_declarations(rewrite)
    if fuse:
        gathers.replace(rewrite)
    rewrite.apply(_RULES, device)
    if not any(map(is_ours, rewrite.nodes())):
        for value, shape in dropped.items():
            annotate.declare(value, shape)
    else:
        if fuse:
            heads.fuse(rewrite)
            fusing.fuse(rewrite)
            frames.fold(rewrite)
        declarations.declare_proved(model, rewrite.shapes, dropped)
        noted = notes.gather(model, rewrite.shapes)
        hiding.hide_from_wrong_inference(rewrite, exposed)
        declarations.answer_shapes_beside_ifs(model, rewrite.shapes)
        if portable:
            hiding.hide_from_standard_forms(rewrite)
            rewrite.changed()
            portability.embed(rewrite)
        placement.keep_ours_on_device(model)
        notes.attach(noted)
    rewrite.finish()
    return rewrite.report


def restore_in_place(model: ir.Model) -> Report:
    rewrite = _begin(model, must_be_standard=True)
    standard.expand_in_place(rewrite)
    rewrite.finish()
    return rewrite.report
