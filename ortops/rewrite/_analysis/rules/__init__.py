"""For each operator, the shape of its output and the formula of one element."""

from ortops.rewrite._analysis.rules import contractions, elementwise, reshaping, scatter, slicing, sources

__all__ = ["contractions", "elementwise", "reshaping", "scatter", "slicing", "sources"]
