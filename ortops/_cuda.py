"""Says why the CUDA kernels cannot run, where ONNX Runtime would fall back to the CPU without a word."""

from __future__ import annotations

from typing import Any

from ortops import _runtime

CUDA_PROVIDER = "CUDAExecutionProvider"


def require_cuda(session: Any = None) -> None:
    """Raises RuntimeError unless the library and the runtime have CUDA, and `session`, if given, got a device."""
    if not _runtime.build_info()["cuda"]:
        raise RuntimeError(
            "this build of ortops has no CUDA kernels, so its operators would run on the CPU, with copies to and "
            "from the device: reinstall it with nvcc on the PATH"
        )
    if CUDA_PROVIDER not in _runtime.import_onnxruntime().get_available_providers():
        raise RuntimeError(
            "this ONNX Runtime has no CUDA provider: run `pip uninstall onnxruntime; pip install onnxruntime-gpu`"
        )
    if session is not None and CUDA_PROVIDER not in session.get_providers():
        raise RuntimeError("ONNX Runtime could not start its CUDA provider: check the driver, CUDA and cuDNN")
