"""Exports PyTorch's grid_sample, affine_grid and trilinear interpolate as ortops operators."""

import importlib.util

if _missing := [name for name in ("torch", "onnxscript") if importlib.util.find_spec(name) is None]:
    raise ImportError(f'ortops.torch needs {" and ".join(_missing)}: run `pip install ".[torch]"` in the checkout')

from ortops.torch._dynamo import translation_table
from ortops.torch._export import export
from ortops.torch._opset import opset
from ortops.torch._torchscript import symbolics

__all__ = ["export", "opset", "symbolics", "translation_table"]
