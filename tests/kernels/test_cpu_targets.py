"""The instruction set is chosen once per process, so each other one gets a process of its own."""

import os
from pathlib import Path

import pytest
from numpy._core._multiarray_umath import __cpu_features__ as FEATURES
from op_runner import run_python

import ortops

INFO = ortops.build_info()
VECTOR_TESTS = (
    "test_grid_sample_values.py",
    "test_grid_sample_gradients.py",
    "test_affine_grid_values.py",
    "test_resize_values.py",
    "test_fused_samplers.py",
    "test_non_finite_values.py",
    "test_kernel_threads.py",
)


def capped(target):
    return {**os.environ, "ORTOPS_CPU_TARGET": target}


def test_build_info():
    assert f'\nversion = "{INFO["version"]}"' in (Path(__file__).parents[2] / "pyproject.toml").read_text()
    assert INFO["cpu_target"] in INFO["cpu_targets"]
    assert INFO["cuda"] is bool(INFO["cuda_architectures"])


def test_the_library_finds_each_instruction_set_that_numpy_does():
    needs = {"avx512": ["AVX512_SKX"], "avx2": ["AVX2", "FMA3"], "sse2": ["SSE2"], "neon": ["ASIMD"]}
    assert INFO["cpu_targets"] == [name for name, features in needs.items() if all(map(FEATURES.get, features))]


@pytest.mark.heavy
@pytest.mark.parametrize("target", [each for each in INFO["cpu_targets"] if each != INFO["cpu_target"]])
def test_kernels_on_another_instruction_set(target, tmp_path):
    files = [str(Path(__file__).with_name(each)) for each in VECTOR_TESTS]
    code = f"""
        import sys, ortops, pytest
        assert ortops.build_info()["cpu_target"] == {target!r}
        sys.exit(pytest.main(["-q", "-x", "-p", "no:cacheprovider", "-k", "cpu", *{files!r}]))
    """
    run_python(code, tmp_path, capped(target), timeout=900)


@pytest.mark.parametrize(("cap", "index"), [("baseline", -1), ("avx512", 0)])
def test_the_variable_is_a_cap(cap, index, tmp_path):
    process = run_python("import ortops; print(ortops.build_info()['cpu_target'])", tmp_path, capped(cap))
    assert process.stdout.strip() == INFO["cpu_targets"][index]


def test_a_misspelt_cap_is_reported(tmp_path):
    code = """
        try:
            import ortops
            ortops.build_info()
        except (RuntimeError, ValueError) as error:
            print(error)
    """
    assert "ORTOPS_CPU_TARGET" in run_python(code, tmp_path, capped("avx3")).stdout
