"""The order of the steps of `optimize` and `restore`, on onnx-ir models."""

from __future__ import annotations

import onnx_ir as ir

from ortops.rewrite import _fusions
from ortops.rewrite._expansions import is_ours
from ortops.rewrite._passes import annotate, standard
from ortops.rewrite._passes import portable as portability
from ortops.rewrite._passes.rewrite import Rewrite
from ortops.rewrite._replacements import OTHER_SPELLING_RULES, STANDARD_RULES
from ortops.rewrite.report import Report


def _begin(model: ir.Model) -> Rewrite:
    portability.strip(model)
    rewrite = Rewrite(model)
    # Inference stops at the other spellings, so they go first.
    rewrite.apply(OTHER_SPELLING_RULES)
    return rewrite


def optimize_in_place(model: ir.Model, *, fuse: bool = True, portable: bool = False) -> Report:
    rewrite = _begin(model)
    rewrite.apply(STANDARD_RULES)
    if any(map(is_ours, rewrite.nodes())):
        if fuse:
            rewrite.infer()
            _fusions.fuse(model, rewrite.report)
            rewrite.changed()
        rewrite.infer()
        annotate.declare_our_outputs(model)
        if portable:
            portability.embed(rewrite)
    rewrite.finish()
    return rewrite.report


def restore_in_place(model: ir.Model) -> Report:
    rewrite = _begin(model)
    for entry in rewrite.report.having("left"):
        raise ValueError(f"{entry.op_type} '{entry.node}' has no standard form: {entry.detail}")
    if any(map(is_ours, rewrite.nodes())):
        standard.expand_in_place(rewrite)
    rewrite.finish()
    return rewrite.report
