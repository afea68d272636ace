"""The order of the steps of `optimize` and `restore`, on onnx-ir models."""

from __future__ import annotations

import onnx_ir as ir

from ortops.rewrite._expansions import is_ours
from ortops.rewrite._passes import annotate, placement, standard
from ortops.rewrite._passes import fuse as fusing
from ortops.rewrite._passes import portable as portability
from ortops.rewrite._passes.rewrite import Rewrite
from ortops.rewrite._replacements import OTHER_SPELLING_RULES, STANDARD_RULES
from ortops.rewrite.report import Report


def _begin(model: ir.Model, *, must_be_standard: bool) -> Rewrite:
    portability.strip(model)
    rewrite = Rewrite(model)
    if any(rule.matches(node) for rule in OTHER_SPELLING_RULES for node in rewrite.nodes()):
        # Inference stops at the other spellings, so they go first.
        rewrite.apply(OTHER_SPELLING_RULES)
        for entry in rewrite.report.having("left") if must_be_standard else ():
            raise ValueError(f"{entry.op_type} '{entry.node}' has no standard form: {entry.detail}")
        rewrite.changed()
    return rewrite


def optimize_in_place(model: ir.Model, *, fuse: bool = True, portable: bool = False) -> Report:
    rewrite = _begin(model, must_be_standard=portable)
    rewrite.apply(STANDARD_RULES)
    if any(map(is_ours, rewrite.nodes())):
        if fuse:
            fusing.fuse(rewrite)
        annotate.declare_proved_shapes(model, rewrite.shapes)
        if portable:
            standard.hide_wrong_beliefs(rewrite)
            rewrite.changed()
            portability.embed(rewrite)
        placement.keep_ours_on_device(model)
    rewrite.finish()
    return rewrite.report


def restore_in_place(model: ir.Model) -> Report:
    rewrite = _begin(model, must_be_standard=True)
    if any(map(is_ours, rewrite.nodes())):
        standard.expand_in_place(rewrite)
    rewrite.finish()
    return rewrite.report
