"""Compares the CUDA kernels that a model would use with the CPU's, once for each process and device."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ortops._cuda import CUDA_PROVIDER
from ortops._schema.operators import OPERATORS
from ortops._selfcheck.cases import Kernel, cases_of, kernels_of, problem_of
from ortops._selfcheck.running import NoProvider, run_by_kernel

Provider = str | tuple[str, Mapping[Any, Any]]

_problems: dict[tuple[int, Kernel], str] = {}  # by device; empty for a kernel that has passed
_lock = threading.Lock()


def _reset_lock_after_fork() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_lock_after_fork)


def _device_id(providers: Sequence[Provider], provider_options: Sequence[Mapping[Any, Any]] | None) -> int | None:
    """None without a CUDA provider that ONNX Runtime could start. Its other options only suit the caller's model."""
    for index, provider in enumerate(providers):
        try:
            name, options = (
                provider
                if isinstance(provider, tuple)
                else (provider, provider_options[index] if provider_options else {})
            )
            if name == CUDA_PROVIDER:
                return int(options.get("device_id", 0))
        except (AttributeError, LookupError, TypeError, ValueError):
            break  # ONNX Runtime says what is wrong with them
    return None


def _cuda_kernels(used: Iterable[tuple[str, int | None]]) -> list[Kernel]:
    found = {
        kernel
        for op_type, elem_type in used
        if "cuda" in OPERATORS[op_type].devices
        for kernel in kernels_of(op_type)
        if not elem_type or kernel.elem_type == elem_type
    }
    return sorted(found)


def objection_to_kernels(
    used: Iterable[tuple[str, int | None]],
    providers: Sequence[Provider] | None,
    provider_options: Sequence[Mapping[Any, Any]] | None = None,
) -> str:
    """Says why a model must not use these kernels under these providers, if it must not.

    Each of `used` is an operator and the element type of its first input, or None where that is unknown.
    """
    if (device_id := _device_id(providers or (), provider_options)) is None:
        return ""
    kernels = _cuda_kernels(used)
    with _lock:
        if cases := {kernel: cases_of(kernel) for kernel in kernels if (device_id, kernel) not in _problems}:
            try:
                actual = run_by_kernel(cases, device_id)
            except NoProvider:
                return ""  # the caller's session fails too, or runs on the CPU
            for kernel, expected in run_by_kernel(cases).items():
                _problems[device_id, kernel] = problem_of(cases[kernel], actual[kernel], expected)
        wrong = next((kernel for kernel in kernels if _problems[device_id, kernel]), None)
    if wrong is None:
        return ""
    return (
        f"compared with the CPU's, the CUDA kernel of {wrong} on device {device_id} "
        f"{_problems[device_id, wrong]}. `ortops info --check` prints what a bug report needs"
    )
