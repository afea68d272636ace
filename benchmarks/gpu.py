"""Times the CUDA kernels beside PyTorch's and a device copy. tests/cuda/run builds the library and calls this.

It needs neither onnxruntime-gpu nor the ortops package: the library calls the registered operators directly.
"""

from __future__ import annotations

import argparse
import ctypes
import json
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from onnx import TensorProto
from workloads import FLOAT_BYTES, WORKLOADS, AffineGrid, AffineSample, Job, Sample, Workload

_TYPES = {"float32": torch.float32, "float16": torch.float16}
_ONNX_TYPES = {torch.float32: TensorProto.FLOAT, torch.float16: TensorProto.FLOAT16, torch.int64: TensorProto.INT64}
_FLUSH_BYTES = 512 << 20  # more than any GPU's cache
_REPEATS = 50
_TIE_SHARE = 1e-2  # float32 and float64 coordinates round to different neighbours near a tie


class Node:
    """One of our CUDA operators, bound to its tensors. The library holds one at a time."""

    def __init__(
        self, library: Path, name: str, attributes: dict[str, Any], inputs: Sequence[torch.Tensor], output: torch.Tensor
    ) -> None:
        self._library = ctypes.CDLL(str(library.resolve()))
        self._inputs = inputs  # the library keeps only their addresses
        self.output = output
        for key, value in attributes.items():
            if isinstance(value, str):
                self._call("SetText", key.encode(), value.encode())
            else:
                self._call("SetNumber", key.encode(), ctypes.c_int64(value))
        for tensor in inputs:
            shape = (ctypes.c_int64 * tensor.ndim)(*tensor.shape)
            self._call("AddInput", ctypes.c_void_p(tensor.data_ptr()), _ONNX_TYPES[tensor.dtype], shape, tensor.ndim)
        self._call("Create", name.encode(), ctypes.c_void_p(output.data_ptr()))

    def __call__(self) -> None:
        stream = torch.cuda.current_stream().cuda_stream if self.output.is_cuda else None
        self._call("Compute", ctypes.c_void_p(stream))

    def _call(self, name: str, *arguments: object) -> None:
        function = getattr(self._library, name)
        function.restype = ctypes.c_char_p
        if error := function(*arguments):
            raise RuntimeError(error.decode())


def _make_node(library: Path, workload: Workload, job: Job, inputs: list[torch.Tensor]) -> Node:
    """Returns the node that `optimize` makes of the workload. Sizes stay in host memory."""
    output = inputs[0].new_full(job.output_shape, torch.nan)
    if isinstance(workload, Sample):
        return Node(library, "GridSample", workload.attributes, inputs, output)
    if isinstance(workload, AffineSample):
        return Node(library, "MatrixWarp", {}, [*inputs, torch.tensor(workload.x[2:])], output)
    name = "AffineGrid" if isinstance(workload, AffineGrid) else "ResizeTrilinear"
    return Node(library, name, workload.attributes, [*inputs, torch.tensor(workload.size)], output)


def _require_agreement(name: str, workload: Workload, job: Job, inputs: list[torch.Tensor], ours: torch.Tensor) -> None:
    """Holds our result to the documented tolerance around PyTorch's in float64."""
    expected = job.torch_call(*[tensor.double() for tensor in inputs])
    image = ours.shape[1:-1] if isinstance(workload, AffineGrid) else inputs[0].shape[2:]
    tolerance = 8 * torch.finfo(torch.float32).eps * max(image) + torch.finfo(ours.dtype).eps * expected.abs()
    wrong = 1 - float(((ours - expected).abs() <= tolerance).double().mean())
    nearest = isinstance(workload, Sample) and workload.mode == "nearest"
    if wrong > (_TIE_SHARE if nearest else 0) or bool(ours.isnan().any()):
        raise SystemExit(f"{name} in {ours.dtype}: {wrong:.3%} of the result differs from PyTorch's")


def _microseconds(call: Callable[[], object], flush: torch.Tensor) -> float:
    """The median time on a cold cache. Replaying a graph keeps Python and launch gaps out of it, for everyone."""
    call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(_REPEATS)]
    for start, stop in events:
        flush.sum()  # reading leaves no dirty cache lines for the next kernel to write back
        start.record()
        graph.replay()
        stop.record()
    torch.cuda.synchronize()
    return 1000 * statistics.median(start.elapsed_time(stop) for start, stop in events)


def _race(job: Job, inputs: list[torch.Tensor], node: Node) -> dict[str, float]:
    flush = torch.ones(_FLUSH_BYTES // FLOAT_BYTES, device="cuda")
    source = torch.rand(job.touched_bytes // FLOAT_BYTES // 2, dtype=node.output.dtype, device="cuda")
    target = torch.empty_like(source)
    ours = _microseconds(node, flush)
    peer = _microseconds(lambda: job.torch_call(*inputs), flush)
    copy = _microseconds(lambda: target.copy_(source), flush)
    return {"ortops µs": ours, "PyTorch µs": peer, "copy µs": copy, "speed-up": peer / ours, "of copy": copy / ours}


def _print_table(rows: list[dict[str, Any]]) -> None:
    print(f"\n| {' | '.join(rows[0])} |\n|{'---|' * len(rows[0])}")
    for row in rows:
        print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else cell for cell in row.values()), "|")
    for type_name in _TYPES:
        gains = [row["speed-up"] for row in rows if row["type"] == type_name]
        print(f"{type_name}: geometric mean {statistics.geometric_mean(gains):.2f}×, least {min(gains):.2f}×")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="libcuda_gpu_benchmark.so")
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help="run only these")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument("--emulated", action="store_true", help="only check results, with the emulated library")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(WORKLOADS):
        parser.error(f"{', '.join(unknown)}: the workloads are {', '.join(WORKLOADS)}")
    if not arguments.emulated and not torch.cuda.is_available():
        raise SystemExit("this PyTorch sees no GPU")

    rows = []
    for name in arguments.names or WORKLOADS:
        workload = WORKLOADS[name]
        job = workload.build()
        for type_name, dtype in _TYPES.items():
            device = "cpu" if arguments.emulated else "cuda"
            inputs = [torch.from_numpy(array).to(device, dtype).contiguous() for array in job.inputs.values()]
            node = _make_node(arguments.library, workload, job, inputs)
            node()
            _require_agreement(name, workload, job, inputs, node.output)
            print(f"{name} in {type_name} agrees with PyTorch", flush=True)
            if not arguments.emulated:
                rows.append({"workload": name, "type": type_name, **_race(job, inputs, node)})
    if rows:
        machine = f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"
        print(machine)
        _print_table(rows)
        if arguments.json:
            arguments.json.write_text(json.dumps({"machine": machine, "rows": rows}, indent=1) + "\n")


if __name__ == "__main__":
    main()
