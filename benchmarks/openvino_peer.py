"""OpenVINO as a peer. It runs and times itself in a child process, because it crashes on some models."""

from __future__ import annotations

import importlib.util
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import harness
import numpy as np
from workloads import Arrays, Job

_child_timers: list[harness.Timer] = []


class OpenVinoError(Exception):
    """OpenVINO cannot run this model."""


def is_installed() -> bool:
    return importlib.util.find_spec("openvino") is not None


def _load_in_child(model: bytes, inputs: Arrays, threads: int) -> np.ndarray:
    import openvino

    harness.keep_freed_memory()
    _child_timers.clear()
    core = openvino.Core()
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()

    def infer() -> np.ndarray:
        return request.infer(inputs, share_inputs=True, share_outputs=True)[0]

    _child_timers.append(harness.timer(infer))
    return infer()


def _time_in_child() -> float:
    return _child_timers[0]()


class OpenVino:
    """Holds one model at a time."""

    def __init__(self) -> None:
        self._child: ProcessPoolExecutor | None = None

    def load(self, job: Job, threads: int) -> np.ndarray:
        """Compiles the job and returns its result."""
        return self._ask(_load_in_child, job.model.SerializeToString(), job.inputs, threads)

    def time(self) -> float:
        return self._ask(_time_in_child)

    def _ask(self, function: Callable[..., Any], *arguments: object) -> Any:
        self._child = self._child or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self._child.submit(function, *arguments).result()
        except BrokenProcessPool:
            self._child = None
            raise OpenVinoError("crashes") from None
        except RuntimeError:
            raise OpenVinoError("refuses the model") from None
