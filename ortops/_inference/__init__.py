"""Type and shape inference for graphs that hold our operators."""

from ortops._inference._annotate import annotate, describe, infer_shapes
from ortops._inference._schemas import register_schemas

__all__ = ["annotate", "describe", "infer_shapes", "register_schemas"]
