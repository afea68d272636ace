"""A build never loses the fast kernels in silence."""

import os
import subprocess

import pytest

AS_MSVC = "-DHWY_BROKEN_MSVC=(HWY_AVX3|(HWY_AVX3-1))"  # what Highway defines for that compiler


@pytest.mark.parametrize(
    ("options", "is_refused"), [([], False), ([AS_MSVC], True), ([AS_MSVC, "-DHWY_DISABLED_TARGETS=HWY_AVX3"], False)]
)
def test_a_compiler_without_avx512_must_be_told_to_leave_it_out(options, is_refused, checkout):
    command = [os.environ["CXX"], "-E", "-I.", "-Ibuild/native/headers/highway", *options, "cpp_ops/cpu/targets.cc"]
    result = subprocess.run(command, cwd=checkout, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    assert ("would lose fast kernels" in result.stderr, result.returncode != 0) == (is_refused,) * 2, result.stderr
