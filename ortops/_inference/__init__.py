"""Type and shape inference for graphs that hold our operators."""

from ortops._inference.annotation import annotate, describe, infer_shapes, infer_types
from ortops._inference.propagation import propagate_types
from ortops._inference.schemas import register_schemas

__all__ = ["annotate", "describe", "infer_shapes", "infer_types", "propagate_types", "register_schemas"]
