"""The command `info`: this build, and with `--check` its kernels and the machine."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import subprocess
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx

from ortops import _runtime
from ortops._selfcheck import check_everything


def _processor() -> str:
    with contextlib.suppress(OSError):
        if match := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return match[1]
    return platform.processor() or platform.machine()


def _gpus() -> list[str]:
    command = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=30).stdout.splitlines()
    return []


def _machine() -> dict[str, object]:
    variables = [
        f"{name}={value}" for name, value in os.environ.items() if name.startswith(("ORTOPS_", "CUDA_VISIBLE"))
    ]
    return {
        "python": platform.python_version(),
        "numpy": np.__version__,
        "onnx": onnx.__version__,
        "system": platform.platform(),
        "processor": _processor(),
        "gpus": _gpus(),
        "variables": variables,
    }


def _show(facts: Mapping[str, object]) -> None:
    for name, value in facts.items():
        print(f"{name}: {', '.join(map(str, value)) or 'none' if isinstance(value, list) else value}", flush=True)


def info(arguments: Namespace) -> int:
    runtime = _runtime.import_onnxruntime()
    _show(_runtime.build_info() | {"library": _runtime.get_library_path()})
    _show({"onnxruntime": runtime.__version__, "providers": runtime.get_available_providers()})
    if not arguments.check:
        return 0
    _show(_machine())
    has_problems = False
    for verdict in check_everything():
        print(f"check of {verdict.name}: {verdict.summary}", *verdict.problems, sep="\n  ", flush=True)
        has_problems = has_problems or bool(verdict.problems)
    return int(has_problems)
