"""What tests/cuda/run reports, with stand-ins for the GPU, the build and the programs."""

import os
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.linux  # needs GNU timeout

WORKING = {
    "nvidia-smi": "echo 9.0",
    "cmake": "true",
    "compute-sanitizer": 'shift 4; exec "$@"',
    "python": 'case "$*" in *require_cuda*) exit 1;; esac; echo timings',
    "cuda_gpu_test": "echo tested",
}


@pytest.fixture
def run(tmp_path):
    def run(*stages, minutes=8, **programs):
        folder = tmp_path / "tests" / "cuda"
        folder.mkdir(parents=True)
        for name, script in (WORKING | {key.replace("__", "-"): text for key, text in programs.items()}).items():
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)
        settings = {"BUILD": tmp_path, "PYTHON": folder / "python", "MINUTES": minutes}
        environment = {"PATH": f"{folder}:{os.environ['PATH']}"} | {key: str(each) for key, each in settings.items()}
        command = [Path(__file__).with_name("run"), *stages]
        process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        summary = (tmp_path / "results" / "summary.txt").read_text()
        assert process.stdout.endswith(summary)
        return process.returncode, {line.split(": ")[0]: line.split()[1].strip(",") for line in summary.splitlines()}

    return run


def test_the_stages_run_in_order_and_leave_their_logs(run, tmp_path):
    status, outcomes = run(python=f"echo a warning >&2; {WORKING['python']}")
    assert status == 0
    passed = [stage for stage, outcome in outcomes.items() if outcome == "passed"]
    assert passed == ["build", "kernels", "benchmark", "sanitizer"]
    assert "timings" in (tmp_path / "results" / "benchmark.log").read_text()


def test_a_program_that_finds_no_device_fails_and_the_benchmark_still_runs(run):
    status, outcomes = run(cuda_gpu_test="exit 77")
    assert status == 1
    assert (outcomes["kernels"], outcomes["benchmark"], outcomes["sanitizer"]) == ("FAILED", "passed", "FAILED")


@pytest.mark.parametrize(
    ("stage", "broken"),
    [
        ("kernels", {"nvidia__smi": "exit 9"}),
        ("kernels", {"cmake": '[ "$1" = --build ]'}),
        ("sanitizer", {"compute__sanitizer": "exit 127"}),
        ("sanitizer", {"compute__sanitizer": '[ "$2" = memcheck ]'}),
        ("provider", {"python": "exit 5"}),
    ],
)
def test_a_named_stage_that_cannot_run_fails(run, stage, broken):
    status, outcomes = run(stage, **broken)
    assert (status, outcomes[stage]) == (1, "FAILED")


def test_a_stage_that_hangs_is_stopped_and_keeps_its_output(run, tmp_path):
    status, outcomes = run("kernels", "benchmark", minutes=1, cuda_gpu_test="echo begun; sleep 600")
    assert (status, outcomes["kernels"], outcomes["benchmark"]) == (1, "FAILED", "passed")
    assert "begun" in (tmp_path / "results" / "kernels.log").read_text()
