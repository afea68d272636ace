"""Compares all kernels of each instruction set, and of CUDA, with the baseline's.

Each runs in a process of its own: a process has one instruction set, and a kernel that crashes must be reported too.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from onnx import TensorProto

from ortops import _runtime
from ortops._cuda import require_cuda
from ortops._schema.operators import OPERATORS
from ortops._selfcheck.cases import Case, Kernel, Outcome, cases_of, kernels_of, problem_of
from ortops._selfcheck.running import NoProvider, run_by_kernel

# The scale and the ranks of images that are large enough for the CPU's packs and squares, and for its fixed point.
_LARGE: dict[int, tuple[int, tuple[int, ...]]] = {TensorProto.FLOAT: (12, (2, 3)), TensorProto.UINT8: (44, (2,))}
_MOST_SECONDS = 600
_CUDA = "cuda"


class Verdict(NamedTuple):
    name: str  # an instruction set, or cuda
    summary: str
    problems: tuple[str, ...] = ()


def _all_cases(name: str) -> dict[Kernel, list[Case]]:
    operators = [each.name for each in OPERATORS.values() if name != _CUDA or _CUDA in each.devices]
    cases = {kernel: cases_of(kernel) for op_type in operators for kernel in kernels_of(op_type)}
    for kernel, group in cases.items():
        group += cases_of(kernel, *_LARGE[kernel.elem_type]) if kernel.elem_type in _LARGE else []
    return cases


def _save_outcomes(name: str, path: str) -> None:
    outcomes: dict[Kernel, Outcome] | NoProvider
    try:
        outcomes = run_by_kernel(_all_cases(name), 0 if name == _CUDA else None)
    except NoProvider as error:
        outcomes = error
    Path(path).write_bytes(pickle.dumps(outcomes))


def _outcomes_in_child(name: str) -> dict[Kernel, Outcome]:
    code = f"import sys; sys.path[:] = sys.argv[3:]; import {__name__} as check; check._save_outcomes(*sys.argv[1:3])"
    environment = os.environ | ({} if name == _CUDA else {"ORTOPS_CPU_TARGET": name})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "outcomes")
        command = [sys.executable, "-c", code, name, str(path), *sys.path]
        subprocess.run(command, env=environment, capture_output=True, check=True, timeout=_MOST_SECONDS)
        outcomes: dict[Kernel, Outcome] | NoProvider = pickle.loads(path.read_bytes())
    if isinstance(outcomes, NoProvider):
        raise outcomes
    return outcomes


def check_everything() -> Iterator[Verdict]:
    """Yields the baseline's verdict first."""
    *faster, baseline = _runtime.build_info()["cpu_targets"]
    cases, expected = _all_cases(baseline), dict[Kernel, Outcome]()
    for name in (baseline, *faster, _CUDA):
        try:
            if name == _CUDA:
                require_cuda()
            actual = _outcomes_in_child(name)
        except subprocess.SubprocessError as error:
            ending = (
                f"ended with status {error.returncode}" if isinstance(error, subprocess.CalledProcessError) else "hangs"
            )
            last_words = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip().splitlines()[-1:]
            yield Verdict(name, "failed", (": ".join([f"the process {ending}", *last_words]),))
            continue
        except RuntimeError as error:
            start = "ONNX Runtime could not start its CUDA provider: " * isinstance(error, NoProvider)
            yield Verdict(name, f"not checked, because {start}{' '.join(str(error).split())}")
            continue
        expected = actual if name == baseline else expected
        found = {each: problem_of(cases[each], actual[each], expected.get(each, "it has no result")) for each in actual}
        problems = tuple(f"{kernel} {problem}" for kernel, problem in found.items() if problem)
        verb = "run" if name == baseline else f"agree with {baseline}"
        yield Verdict(name, f"{len(found) - len(problems)} of {len(found)} kernels {verb}", problems)
