"""The output shapes of each operator, from whatever is known of its inputs.

A rule keeps symbolic dimensions, and raises ValueError only for what is wrong whatever the unknowns turn out to be.
"""

from ortops._schema.shapes.resizes import scaled_length
from ortops._schema.shapes.tensors import Dim, Known, Shape, Shapes

__all__ = ["Dim", "Known", "Shape", "Shapes", "scaled_length"]
