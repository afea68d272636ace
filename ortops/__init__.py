"""Fast GridSample, AffineGrid and trilinear Resize, with gradients, for ONNX Runtime."""

import importlib.util

from ortops import _runtime
from ortops._runtime import build_info, get_library_path, session_options
from ortops.rewrite import optimize, restore

__all__ = ["build_info", "get_library_path", "optimize", "restore", "session_options"]

# Graph tools work without a runtime; whatever needs one says how to install it.
if importlib.util.find_spec("onnxruntime") is not None and _runtime.Path(__file__).with_name("_lib").is_dir():
    _runtime.register()
