"""Reads from ONNX Runtime's profile how much of an optimized model's time is not resampling."""

from __future__ import annotations

import json
from pathlib import Path

import onnx

from benchmarks.support.workloads import DOMAIN

_RESAMPLERS = ("AffineGrid", "DeformConv", "GatherElements", "GridSample", "Resize", "RoiAlign", "Upsample")
_PRODUCTS = ("Conv", "Gemm", "MatMul")  # DeformConv's product stays, however its samples are made


def added_nodes(original: onnx.ModelProto, optimized: onnx.ModelProto) -> set[str]:
    """The names of our nodes, and of the standard ones that `optimize` wrote around them."""
    known = {(node.name, node.op_type) for node in original.graph.node}
    new = (node for node in optimized.graph.node if node.domain == DOMAIN or (node.name, node.op_type) not in known)
    return {node.name for node in new if node.op_type not in _PRODUCTS}


def share_without_resampling(profile: Path, added: set[str]) -> float:
    """Each node counts with its best time."""
    best: dict[tuple[str, str], float] = {}
    for event in json.loads(profile.read_text()):
        if event["cat"] == "Node" and event["name"].endswith("_kernel_time"):
            node = event["name"].removesuffix("_kernel_time"), event["args"]["op_name"]
            best[node] = min(best.get(node, event["dur"]), event["dur"])
    rest = (time for (name, op_type), time in best.items() if name not in added and op_type not in _RESAMPLERS)
    return sum(rest) / sum(best.values())
