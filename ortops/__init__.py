"""Fast sampling, warping and resizing for ONNX Runtime."""

import importlib.util

from ortops import _inference, _runtime, builders
from ortops._inference import infer_shapes
from ortops._numpy import (
    affine_grid,
    affine_grid_grad,
    grid_sample,
    grid_sample_grad,
    resize_trilinear,
    resize_trilinear_grad,
)
from ortops._numpy.resizing import resize
from ortops._numpy.warps import field_warp, matrix_warp
from ortops._runtime import build_info, get_library_path, session_options
from ortops._session import InferenceSession
from ortops.rewrite import optimize, restore

__all__ = [
    "InferenceSession",
    "affine_grid",
    "affine_grid_grad",
    "build_info",
    "builders",
    "field_warp",
    "get_library_path",
    "grid_sample",
    "grid_sample_grad",
    "infer_shapes",
    "matrix_warp",
    "optimize",
    "resize",
    "resize_trilinear",
    "resize_trilinear_grad",
    "restore",
    "session_options",
]

_inference.register_schemas()

# Graph tools work without a runtime; whatever needs one says how to install it.
if importlib.util.find_spec("onnxruntime") is not None:
    _runtime.share_domain()
