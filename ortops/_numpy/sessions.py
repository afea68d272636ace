"""Runs one operator on arrays, in a cached single-node session."""

from __future__ import annotations

import numbers
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx

from ortops import _runtime, builders
from ortops._cuda import CUDA_PROVIDER, record_placement, require_cuda
from ortops._numpy.bfloat16 import BFLOAT16, run_with_bfloat16
from ortops._numpy.cache import SessionCache
from ortops._schema.operators import OPERATORS

# Each session has a thread pool of its own.
CAPACITY = 32
_LOG_FATAL_ONLY = 4  # errors reach the caller as exceptions


class Request(NamedTuple):
    """All that a session depends on. Shapes and ranks are left open."""

    op_type: str
    inputs: tuple[str, ...]
    dtypes: tuple[np.dtype, ...]
    attributes: tuple[tuple[str, Any], ...]
    outputs: tuple[str, ...]
    device: str
    threads: int | None


def _element_type(request: Request, name: str, dtype: np.dtype) -> int:
    try:
        return int(onnx.helper.np_dtype_to_tensor_dtype(dtype))
    except (KeyError, ValueError):
        raise TypeError(f"{request.op_type}: there is no kernel for {name} of type {dtype}") from None


def _model(request: Request) -> bytes:
    operator = OPERATORS[request.op_type]
    pairs = zip(request.inputs, request.dtypes, strict=True)
    types = {name: _element_type(request, name, dtype) for name, dtype in pairs}
    names = [each.name if each.name in types else "" for each in operator.inputs]
    attributes = dict(request.attributes)
    node = builders.make_node(request.op_type, names, request.outputs, name=request.op_type, **attributes)
    operator.output_types([types.get(name) for name in names], attributes)
    inputs = {name: (elem_type, None) for name, elem_type in types.items()}
    return bytes(builders.make_model(node, inputs).SerializeToString())


def _cuda_index(device: str) -> int | None:
    match = re.fullmatch(r"cpu|(cuda)(?::(\d+))?", str(device))
    if match is None:
        raise ValueError(f'device must be "cpu", "cuda" or "cuda:<index>", but is {device!r}')
    return int(match[2] or 0) if match[1] else None


def _options(threads: int | None) -> Any:
    if threads is not None and not (isinstance(threads, numbers.Integral) and threads > 0):
        raise ValueError(f"threads must be a positive integer or None, but is {threads!r}")
    options = _runtime.own_options()
    options.intra_op_num_threads = threads or 0
    options.log_severity_level = _LOG_FATAL_ONLY
    # An arena would hold the largest result's memory for as long as the session is cached.
    options.enable_cpu_mem_arena = False
    options.enable_mem_pattern = False
    # The caller's next step needs the cores that idle workers would spin on.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


class _Session:
    def __init__(self, request: Request) -> None:
        runtime = _runtime.import_onnxruntime()
        model, options, index = _model(request), _options(request.threads), _cuda_index(request.device)
        self._bfloat16 = BFLOAT16 in request.dtypes
        self._outputs = [name for name in request.outputs if name]
        self._run_options = runtime.RunOptions()
        self._run_options.log_severity_level = _LOG_FATAL_ONLY
        providers: list[Any] = ["CPUExecutionProvider"]
        if index is not None:
            require_cuda()
            record_placement(options)
            providers = [(CUDA_PROVIDER, {"device_id": index, "arena_extend_strategy": "kSameAsRequested"})]
            self._run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", f"gpu:{index}")
        self._session = runtime.InferenceSession(model, options, providers=providers, enable_fallback=0)
        self._session.disable_fallback()
        if index is not None:
            require_cuda(self._session)

    def run(self, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        try:
            if self._bfloat16:
                return run_with_bfloat16(self._session, inputs, self._run_options)
            results: list[np.ndarray] = self._session.run(self._outputs, inputs, self._run_options)
            return results
        except Exception as error:
            # The runtime's exceptions share no base class, and some of its calls raise a plain RuntimeError.
            _, marker, message = str(error).partition("Status Message: ")
            if marker and "INVALID_ARGUMENT" in str(error):
                raise ValueError(message) from None
            raise


sessions = SessionCache(_Session, CAPACITY)


def make_request(
    op_type: str,
    inputs: Mapping[str, np.ndarray],
    attributes: Mapping[str, Any],
    outputs: tuple[str, ...],
    device: str,
    threads: int | None,
) -> Request:
    dtypes = tuple([array.dtype for array in inputs.values()])
    return Request(op_type, tuple(inputs), dtypes, tuple(attributes.items()), outputs, device, threads)


def run(
    op_type: str,
    inputs: Mapping[str, np.ndarray],
    attributes: Mapping[str, Any],
    outputs: tuple[str, ...],
    device: str,
    threads: int | None,
) -> list[np.ndarray]:
    """Returns the outputs that have a name. `inputs` are C-contiguous, and named as in the table."""
    return sessions.get(make_request(op_type, inputs, attributes, outputs, device, threads)).run(inputs)
