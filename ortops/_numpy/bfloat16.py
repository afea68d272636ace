"""Runs a session on bfloat16 arrays, which ONNX Runtime's Python API does not exchange with NumPy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np
import onnx

from ortops._numpy.arrays import copied
from ortops._runtime import import_onnxruntime

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


class _Bits:
    """Shows an OrtValue's memory as uint16. An array made from it keeps the value alive."""

    def __init__(self, value: Any) -> None:
        self._value = value
        self.__array_interface__ = {
            "version": 3,
            "shape": tuple(value.shape()),
            "typestr": np.dtype(np.uint16).str,
            "data": (value.data_ptr(), False),
        }


def _to_value(array: np.ndarray) -> Any:
    values = import_onnxruntime().OrtValue
    if array.dtype == BFLOAT16:
        return values.ortvalue_from_numpy_with_onnx_type(array.view(np.uint16), onnx.TensorProto.BFLOAT16)
    return values.ortvalue_from_numpy(array)


def _to_array(value: Any) -> np.ndarray:
    if value.element_type() != onnx.TensorProto.BFLOAT16:
        view = value.numpy()  # in some versions, it does not keep the value alive
        return copied(view, view.dtype)
    if 0 in value.shape():
        return np.empty(value.shape(), BFLOAT16)
    return np.asarray(_Bits(value)).view(BFLOAT16)


def run_with_bfloat16(session: Any, inputs: Mapping[str, np.ndarray], run_options: Any = None) -> list[np.ndarray]:
    """Like `session.run(None, inputs, run_options)`, for C-contiguous arrays."""
    values = {name: _to_value(array) for name, array in inputs.items()}
    return [_to_array(value) for value in session.run_with_ort_values(None, values, run_options)]
