"""Times rival implementations of one job on equal terms."""

from __future__ import annotations

import ctypes
import functools
import os
import platform
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

# Read when the libraries load. Idle threads must sleep, or they take time from the next in turn.
os.environ.update(OMP_WAIT_POLICY="PASSIVE", KMP_BLOCKTIME="0", ORT_DISABLE_TELEMETRY="1")

import numpy as np
import onnx
import onnxruntime

import ortops

Timer = Callable[[], float]  # does the job once and returns the seconds it took

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # glibc's malloc.h
_MIN_ROUNDS = 3
_MIN_COPY_BYTES_PER_THREAD = 1 << 20


def keep_freed_memory() -> None:
    """Spares PyTorch the page faults on every call that ONNX Runtime's arena avoids."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def import_torch(threads: int) -> ModuleType:
    import torch

    torch.set_num_threads(threads)
    return torch


def make_session(
    model: onnx.ModelProto,
    threads: int,
    *,
    arena: bool = True,
    library: Path | None = None,
    profile: Path | None = None,
) -> onnxruntime.InferenceSession:
    """Returns a CPU session whose threads sleep when idle. Standard nodes run on the stock kernels.

    Our nodes run on the installed library, or on another build of it. `profile` is how a profile's name starts.
    """
    options = onnxruntime.SessionOptions() if library else ortops.session_options()
    if library:
        options.register_custom_ops_library(str(library.resolve()))
    if profile:
        options.enable_profiling, options.profile_file_prefix = True, str(profile)
    options.intra_op_num_threads = threads
    options.enable_cpu_mem_arena = arena
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def optimize(model: onnx.ModelProto) -> onnx.ModelProto:
    """Runs `ortops.optimize`, and refuses to pass a stock kernel's time off as ours."""
    optimized = ortops.optimize(model)
    if left := [n.op_type for n in optimized.graph.node if not n.domain and n in model.graph.node]:
        raise RuntimeError(f"ortops.optimize left {left} in place")
    return optimized


def timer(call: Callable[..., object], *arguments: object) -> Timer:
    def run() -> float:
        start = time.perf_counter()
        call(*arguments)
        return time.perf_counter() - start

    return run


def our_timers(
    model: onnx.ModelProto, inputs: Mapping[str, np.ndarray], threads: int, baseline: Path | None
) -> tuple[onnxruntime.InferenceSession, dict[str, Timer]]:
    """Returns our session, and the timers of "ortops" and, given another build of the library, "baseline"."""
    sessions = {"ortops": make_session(model, threads)}
    if baseline:
        sessions["baseline"] = make_session(model, threads, library=baseline)
    return sessions["ortops"], {who: timer(session.run, None, inputs) for who, session in sessions.items()}


@functools.cache
def _copy_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor()


def copy_timer(touched_bytes: int, threads: int) -> Timer:
    """A plain copy that touches as many bytes as the job does: it reads one half and writes the other."""
    source = np.ones(touched_bytes // 2, np.uint8)
    parts = max(1, min(threads, source.size // _MIN_COPY_BYTES_PER_THREAD))
    first, *others = zip(np.array_split(source.copy(), parts), np.array_split(source, parts), strict=True)

    def copy() -> None:
        pending = [_copy_pool().submit(np.copyto, *pair) for pair in others]
        np.copyto(*first)
        for future in pending:
            future.result()

    return timer(copy)


def race(timers: Mapping[str, Timer], seconds: float) -> dict[str, float]:
    """Returns each timer's best time. They take turns, so all get as many calls and the same machine noise.

    A turn is two calls, because the first finds the caches as its predecessor left them.
    """
    best = dict.fromkeys(timers, float("inf"))
    deadline = time.perf_counter() + seconds
    rounds = 0
    while rounds < _MIN_ROUNDS or time.perf_counter() < deadline:
        # Whichever of two builds goes second finds the runtime's code and the inputs in the caches.
        for name, run in reversed(list(timers.items())) if "baseline" in timers and rounds % 2 else timers.items():
            best[name] = min(best[name], run(), run())
        rounds += 1
    return best


def float32_tolerance(*shapes: tuple[int, ...]) -> float:
    """The operator reference's bound for values up to 1."""
    return 8 * float(np.finfo(np.float32).eps) * max(length for shape in shapes for length in shape[2:])


def disagreement(actual: np.ndarray, expected: np.ndarray, tolerance: float, outliers: float = 0) -> str | None:
    """Says how two results differ, if more than the share `outliers` of their elements is beyond `tolerance`."""
    if actual.shape != expected.shape:
        return f"the shape is {actual.shape}, not {expected.shape}"
    difference = actual - expected
    beyond = actual.size - np.count_nonzero(np.abs(difference, out=difference) <= tolerance)
    if beyond > outliers * actual.size:
        return f"{beyond} of {actual.size} elements differ by over {tolerance:.1e}, at most by {difference.max():.1e}"
    return None


def require_agreement(name: str, problem: str | None) -> None:
    if problem:
        raise SystemExit(f"{name}: ortops disagrees with the reference: {problem}")
