"""ONNX Runtime sessions whose failures are told in one line."""

from __future__ import annotations

import dataclasses
import statistics
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ortops import _runtime
from ortops._cli.errors import CommandError
from ortops._cli.signals import interruptibly
from ortops._cuda import CUDA_PROVIDER, record_placement, require_cuda
from ortops._numpy.bfloat16 import run_with_bfloat16

Arrays = Mapping[str, np.ndarray]

_ONLY_FATAL_MESSAGES = 4
_MOST_TIMED_RUNS = 20
_TIMING_SECONDS = 2.0


@dataclasses.dataclass(frozen=True)
class Session:
    session: Any
    title: str

    def run(self, feeds: Arrays) -> dict[str, np.ndarray]:
        """Returns the outputs by name. The elements of a sequence are called `name/0`, `name/1` and so on."""
        return interruptibly(lambda: self.run_in_this_thread(feeds))

    def run_in_this_thread(self, feeds: Arrays) -> dict[str, np.ndarray]:
        types = {each.type for each in (*self.session.get_inputs(), *self.session.get_outputs())}
        try:
            if "tensor(bfloat16)" in types:
                results = run_with_bfloat16(self.session, feeds)
            else:
                results = self.session.run(None, dict(feeds))
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise CommandError(f"{self.title} failed to run: {error}") from None
        outputs = {}
        for declared, result in zip(self.session.get_outputs(), results, strict=True):
            if isinstance(result, list):
                outputs.update({f"{declared.name}/{index}": item for index, item in enumerate(result)})
            elif result is not None:
                outputs[declared.name] = result
        for name, result in outputs.items():
            if not isinstance(result, np.ndarray):
                raise CommandError(f"the output '{name}' of {self.title} is not a tensor")
        return outputs


@dataclasses.dataclass(frozen=True)
class Runner:
    provider: str
    threads: int

    def __post_init__(self) -> None:
        if self.provider == "cuda":
            require_cuda()

    @property
    def device(self) -> str:
        return "CUDA" if self.provider == "cuda" else f"CPU, {_runtime.build_info()['cpu_target']}"

    def load(self, path: Path, title: str, *, sizes_first: bool = False, profile: Path | None = None) -> Session:
        """With `sizes_first`, Shape and Size run as early as they can, and so keep no tensor alive.

        With `profile`, the session records its nodes' times in a file whose name starts so.
        """
        runtime = _runtime.import_onnxruntime()
        options = _runtime.session_options()
        if sizes_first:
            options.execution_order = runtime.ExecutionOrder.PRIORITY_BASED
        if profile is not None:
            options.enable_profiling, options.profile_file_prefix = True, str(profile)
        options.intra_op_num_threads = self.threads
        options.log_severity_level = _ONLY_FATAL_MESSAGES
        # The idle threads of one session would otherwise take the cores from the one that is being timed.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry("session.load_model_format", "ONNX")  # whatever the name ends in
        record_placement(options)
        providers = [CUDA_PROVIDER] * (self.provider == "cuda") + ["CPUExecutionProvider"]
        try:
            session = interruptibly(
                lambda: runtime.InferenceSession(str(path), options, providers=providers, enable_fallback=False)
            )
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise CommandError(f"{title} does not load in ONNX Runtime: {error}") from None
        if self.provider == "cuda":
            require_cuda(session)
        return Session(session, title)


def median_seconds(sessions: Sequence[Session], feeds: Arrays) -> list[float]:
    """The sessions take turns, so that a busy machine slows them alike."""
    rounds: list[list[float]] = []
    while len(rounds) < _MOST_TIMED_RUNS and sum(map(sum, rounds)) < _TIMING_SECONDS:
        rounds.append([])
        for session in sessions:
            start = time.perf_counter()
            session.run_in_this_thread(feeds)
            rounds[-1].append(time.perf_counter() - start)
    return [statistics.median(times) for times in zip(*rounds, strict=True)]
