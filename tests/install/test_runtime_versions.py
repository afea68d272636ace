"""The repaired wheel passes the operator tests on the oldest and the newest ONNX Runtime."""

import importlib.metadata
import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize("runtime", ["onnxruntime==1.20.1", "onnxruntime"], ids=["oldest", "newest"])
def test_operator_tests_pass(runtime, wheel, checkout, tmp_path):
    # The two packages go in front of this environment, which has PyTorch and the tests' other needs.
    overlay = tmp_path / "overlay"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", overlay, wheel, runtime]
    subprocess.run(install, check=True)
    settings = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(overlay)}, "text": True}

    probe = "import onnxruntime, ortops; print(onnxruntime.__version__, ortops.get_library_path())"
    version, library = subprocess.check_output([sys.executable, "-c", probe], **settings).split(maxsplit=1)
    (installed,) = importlib.metadata.distributions(name="onnxruntime", path=[str(overlay)])
    assert version == installed.version
    assert library.startswith(str(overlay))

    folders = [checkout / "tests" / "kernels", checkout / "tests" / "graphs"]
    options = ["--quiet", "--tb=short", "--numprocesses=2", "--dist=loadfile"]
    subprocess.run([sys.executable, "-m", "pytest", *options, *folders], check=True, **settings)
