"""OpenVINO and ncnn as peers. Each runs and times itself in a child process, so that a crash costs one figure."""

from __future__ import annotations

import functools
import importlib.util
import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import numpy as np
import onnx

from benchmarks.support import harness
from benchmarks.support.workloads import Arrays, Job

_NCNN_MAX_BATCH = 64  # it goes image by image, and beyond this the time would be Python's
_NCNN_MODES = {b"linear": 1, b"nearest": 2, b"cubic": 3}
_NCNN_PADDINGS = {b"zeros": 1, b"border": 2, b"reflection": 3}

Loader = Callable[[onnx.ModelProto, Arrays, int], tuple[harness.Timer, np.ndarray]]

_child_timers: list[harness.Timer] = []


class PeerError(Exception):
    """The peer cannot run this model."""

    def __init__(self, peer: str, problem: str) -> None:
        super().__init__(f"{peer} {problem}")
        self.peer = peer


def _load_openvino(model: onnx.ModelProto, inputs: Arrays, threads: int) -> tuple[harness.Timer, np.ndarray]:
    sys.modules["openvino.tools.ovc"] = None  # its converter, which would send telemetry when it is imported
    import openvino

    core = openvino.Core()
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(core.read_model(model.SerializeToString()), "CPU", settings).create_infer_request()

    def infer() -> np.ndarray:
        return request.infer(inputs, share_inputs=True, share_outputs=True)[0]

    return harness.timer(infer), infer()


def _ncnn_network(node: onnx.NodeProto, threads: int, is_packed: bool, pool: Any) -> Any:
    import ncnn

    net = ncnn.Net()
    for option in dir(net.opt):
        if option.startswith(("use_fp16", "use_bf16", "use_vulkan")):
            setattr(net.opt, option, False)
    net.opt.num_threads, net.opt.openmp_blocktime, net.opt.use_packing_layout = threads, 0, is_packed
    net.opt.blob_allocator = pool  # a result in its own pool would be copied out
    given = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
    settings = f"0={_NCNN_MODES[given['mode']]} 1={_NCNN_PADDINGS[given['padding_mode']]} 2={given['align_corners']}"
    net.load_param_mem(f"7767517\n3 3\nInput a 0 1 X\nInput b 0 1 grid\nGridSample c 2 1 X grid Y {settings}\n")
    net.load_model(ncnn.DataReaderFromEmpty())
    return net


def _load_ncnn(model: onnx.ModelProto, inputs: Arrays, threads: int) -> tuple[harness.Timer, np.ndarray]:
    """The inputs are in ncnn's own memory beforehand, and it gets the faster of its two channel layouts."""
    import ncnn

    batch = [(ncnn.Mat(x).clone(), ncnn.Mat(grid).clone()) for x, grid in zip(*inputs.values(), strict=True)]

    def infer(net: Any) -> list[Any]:
        results = [ncnn.Mat() for _ in batch]
        for (x, grid), result in zip(batch, results, strict=True):
            with net.create_extractor() as extractor:
                if extractor.input("X", x) or extractor.input("grid", grid) or extractor.extract("Y", result):
                    raise RuntimeError
        return results

    nets = [_ncnn_network(model.graph.node[0], threads, is_packed, _ncnn_pool()) for is_packed in (False, True)]
    net = min(nets, key=lambda net: min(harness.timer(infer, net)() for _ in range(3)))
    return harness.timer(infer, net), np.stack([np.array(result) for result in infer(net)])


@functools.cache
def _ncnn_pool() -> Any:
    import ncnn

    return ncnn.PoolAllocator()


def _ncnn_takes(job: Job) -> bool:
    return [node.op_type for node in job.model.graph.node] == ["GridSample"] and job.output_shape[0] <= _NCNN_MAX_BATCH


def _load_in_child(load: Loader, model: onnx.ModelProto, inputs: Arrays, threads: int) -> np.ndarray:
    harness.keep_freed_memory()
    _child_timers.clear()
    timer, result = load(model, inputs, threads)
    _child_timers.append(timer)
    return result


def _time_in_child() -> float:
    return _child_timers[0]()


class ChildPeer:
    """Holds one model at a time."""

    def __init__(self, name: str, load: Loader, takes: Callable[[Job], bool]) -> None:
        self.name, self.distribution, self.takes = name, name.lower(), takes
        self._load = load
        self._child: ProcessPoolExecutor | None = None

    def load(self, job: Job, threads: int) -> np.ndarray:
        """Compiles the job and returns its result."""
        return self._ask(_load_in_child, self._load, job.model, job.inputs, threads)

    def time(self) -> float:
        return self._ask(_time_in_child)

    def _ask(self, function: Callable[..., Any], *arguments: object) -> Any:
        self._child = self._child or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self._child.submit(function, *arguments).result()
        except BrokenProcessPool:
            self._child = None
            raise PeerError(self.name, "crashes") from None
        except RuntimeError:
            raise PeerError(self.name, "refuses the model") from None


def installed() -> list[ChildPeer]:
    peers = [ChildPeer("OpenVINO", _load_openvino, lambda job: True), ChildPeer("ncnn", _load_ncnn, _ncnn_takes)]
    return [peer for peer in peers if importlib.util.find_spec(peer.distribution)]
