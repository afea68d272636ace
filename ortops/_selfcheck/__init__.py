"""Runs the kernels on a few small inputs, and compares those of one device or instruction set with another's."""

from ortops._selfcheck.cuda import objection_to_kernels
from ortops._selfcheck.everything import check_everything

__all__ = ["check_everything", "objection_to_kernels"]
