"""The Linux wheel passes the operator tests on the oldest and the newest ONNX Runtime."""

import importlib.metadata
import os
import subprocess
import sys
import sysconfig
import venv

import pytest


@pytest.mark.parametrize("runtime", ["onnxruntime==1.20.1", "onnxruntime"], ids=["oldest", "newest"])
def test_operator_tests_pass(runtime, wheel, checkout, tmp_path):
    # The new environment borrows PyTorch and the tests' other needs from this one, but not its editable ortops.
    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv" / "bin" / "python"
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    unlocked = {name: value for name, value in os.environ.items() if not name.endswith("_CONSTRAINT")}
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-deps", wheel, runtime]
    subprocess.run(install, check=True, env=unlocked)
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    settings = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": ""}, "text": True}

    probe = "import onnxruntime as o, ortops; print(o.__version__, ortops.__file__, ortops.get_library_path(), sep='|')"
    version, *files = subprocess.check_output([python, "-c", probe], **settings).split("|")
    (installed,) = importlib.metadata.distributions(name="onnxruntime", path=[str(site)])
    assert version == installed.version
    assert all(file.startswith(str(site)) for file in files)
    if version == importlib.metadata.version("onnxruntime"):
        pytest.skip("`make test` runs these tests on this version")

    folders = [checkout / "tests" / name for name in ("kernels", "builders", "inference", "numpy_functions", "runtime")]
    folders += (checkout / "tests" / "session", checkout / "tests" / "rewrite" / "test_ort_bugs.py")
    # The runtime never learns the instruction set, and `make test` repeats these tests on the others.
    options = [
        "--quiet",
        "--tb=short",
        "--numprocesses=2",
        "--dist=loadfile",
        "-k",
        "not on_another_instruction_set and not huge_tensors and not child_processes",
    ]
    subprocess.run([python, "-m", "pytest", *options, *folders], check=True, **settings)
