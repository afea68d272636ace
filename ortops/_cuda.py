"""Says why the CUDA kernels cannot run, where ONNX Runtime would fall back to the CPU without a word."""

from __future__ import annotations

from typing import Any

from ortops import _runtime
from ortops._schema.operators import DOMAIN, OPERATORS

CUDA_PROVIDER = "CUDAExecutionProvider"


def record_placement(options: Any) -> None:
    """Makes a session with these options keep the record that `require_cuda` reads."""
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")


def _nodes_off_cuda(session: Any) -> list[str]:
    if not hasattr(session, "get_provider_graph_assignment_info"):  # before ONNX Runtime 1.24
        return []
    parts = [part for part in session.get_provider_graph_assignment_info() if part.ep_name != CUDA_PROVIDER]
    ours = [node for part in parts for node in part.get_nodes() if node.domain == DOMAIN and node.op_type in OPERATORS]
    return [f"{node.op_type} '{node.name}'" for node in ours]


def require_cuda(session: Any = None) -> None:
    """Raises RuntimeError unless the library and the runtime have CUDA, and `session`, if given, runs our nodes there.

    The session's options must have been through `record_placement`.
    """
    if not _runtime.build_info()["cuda"]:
        raise RuntimeError(
            "this build of ortops has no CUDA kernels, so its operators would run on the CPU, with copies to and "
            "from the device: reinstall it with nvcc on the PATH"
        )
    if CUDA_PROVIDER not in _runtime.import_onnxruntime().get_available_providers():
        raise RuntimeError(
            "this ONNX Runtime has no CUDA provider: run `pip uninstall onnxruntime; pip install onnxruntime-gpu`"
        )
    if session is None:
        return
    if CUDA_PROVIDER not in session.get_providers():
        raise RuntimeError("ONNX Runtime could not start its CUDA provider: check the driver, CUDA and cuDNN")
    if nodes := _nodes_off_cuda(session):
        raise RuntimeError(
            f"ONNX Runtime runs {', '.join(nodes)} on the CPU, as it does when a node reads only the model's inputs "
            "and what the CPU computed, or has no CUDA kernel. `ortops optimize --provider cuda` prevents the latter, "
            "and the former where it is arithmetic on shapes"
        )
