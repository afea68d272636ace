"""The comparison of kernels, with the CPU standing in for a GPU. tests/cuda/provider has the rest."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from op_examples import each_operator

import ortops
from ortops._cli import main
from ortops._cuda import CUDA_PROVIDER
from ortops._schema.operators import OPERATORS
from ortops._selfcheck import cuda, everything, objection_to_kernels
from ortops._selfcheck.cases import Kernel, cases_of, kernels_of, problem_of
from ortops._selfcheck.running import run_by_kernel

FLOAT, FLOAT16 = 1, 10


@each_operator
def test_the_cases_cover_the_table_and_notice_one_wrong_value(op_type):
    operator, cases = OPERATORS[op_type], {kernel: cases_of(kernel) for kernel in kernels_of(op_type)}
    # The others of Resize only change its tables, which all instruction sets share.
    for attribute in (x for x in operator.attributes if op_type != "Resize" or x.name in ("mode", "antialias")):
        assert {case.attributes[attribute.name] for case in cases[Kernel(op_type, FLOAT)]} >= set(attribute.values)
    for kernel, expected in run_by_kernel(cases).items():
        assert problem_of(cases[kernel], expected, expected) == ""
        for case, (result, *others) in zip(cases[kernel], expected, strict=True):
            assert result.any(), case
            spoilt = result.copy()
            spoilt.flat[-1] = (int(result.flat[-1]) + 2) % 256 if result.dtype.kind in "iu" else np.nan
            is_noticed = "differs in 1 of" in problem_of([case], [[spoilt, *others]], [[result, *others]])
            assert is_noticed or result.size >= 1000, case


@pytest.fixture
def launches(monkeypatch):
    """The kernels that each device was asked for. Device 1 adds 0.01 to every result."""
    asked = []

    def run(cases, device_id=None):
        asked.extend((device_id, str(kernel)) for kernel in cases if device_id is not None)
        outcomes = run_by_kernel(cases)
        shift = np.float32(0.01 * (device_id == 1))
        return {kernel: [[(y + shift).astype(y.dtype)] for (y,) in results] for kernel, results in outcomes.items()}

    monkeypatch.setattr(cuda, "run_by_kernel", run)
    monkeypatch.setattr(cuda, "_problems", {})
    return asked


def test_each_kernel_is_checked_once_for_each_device_whatever_the_threads(launches):
    used = [("Resize2D", FLOAT), ("Resize2D", FLOAT)]
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: objection_to_kernels(used, [CUDA_PROVIDER]), range(8))) == {""}
    assert objection_to_kernels([*used, ("Resize2D", FLOAT16)], [(CUDA_PROVIDER, {"device_id": "0"})]) == ""
    for _ in range(2):
        assert "Resize2D for float on device 1 differs" in objection_to_kernels(
            used, [CUDA_PROVIDER], [{"device_id": 1}]
        )
    assert launches == [(0, "Resize2D for float"), (0, "Resize2D for float16"), (1, "Resize2D for float")]


def test_nothing_is_checked_that_cuda_would_not_run(launches, monkeypatch):
    for providers in (None, ["CPUExecutionProvider"], [(CUDA_PROVIDER, {"device_id": "first"})]):
        assert objection_to_kernels([("Resize2D", FLOAT)], providers) == ""
    monkeypatch.setitem(OPERATORS, "Resize2D", dataclasses.replace(OPERATORS["Resize2D"], devices=("cpu",)))
    assert objection_to_kernels([("Resize2D", None)], [CUDA_PROVIDER]) == ""
    assert launches == []


@pytest.mark.cuda
@each_operator
def test_the_cuda_kernels_pass(op_type, monkeypatch):
    monkeypatch.setattr(cuda, "_problems", {})
    assert objection_to_kernels([(op_type, None)], [CUDA_PROVIDER]) == ""
    assert len(cuda._problems) == len(kernels_of(op_type)) * ("cuda" in OPERATORS[op_type].devices)


def test_the_command_compares_each_instruction_set_with_the_baseline(capsys):
    assert main(["info", "--check"]) == 0
    text, count = capsys.readouterr().out, sum(len(kernels_of(op_type)) for op_type in OPERATORS)
    *faster, baseline = ortops.build_info()["cpu_targets"]
    assert f"check of {baseline}: {count} of {count} kernels run\n" in text
    assert all(f"check of {name}: {count} of {count} kernels agree with {baseline}\n" in text for name in faster)
    assert all(f"\n{fact}: " in text for fact in ("onnxruntime", "system", "processor", "gpus", "check of cuda"))


def test_the_command_fails_on_an_instruction_set_that_differs(monkeypatch, capsys):
    cases = {kernel: cases_of(kernel) for kernel in kernels_of("AffineGrid")}

    def outcomes(name):
        found = run_by_kernel(cases)
        found[Kernel("AffineGrid", FLOAT)][-1][0].flat[3] += 0.01 * (name == "avx2")
        return found

    info = ortops.build_info() | {"cpu_targets": ["avx2", "sse2"], "cuda": False}
    monkeypatch.setattr("ortops._runtime.build_info", lambda: info)
    monkeypatch.setattr(everything, "_all_cases", lambda name: cases)
    monkeypatch.setattr(everything, "_outcomes_in_child", outcomes)
    assert main(["info", "--check"]) == 1
    assert "avx2: 3 of 4 kernels agree with sse2\n  AffineGrid for float differs in 1 of" in capsys.readouterr().out
