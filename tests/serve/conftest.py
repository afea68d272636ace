"""Starts the example servers on 127.0.0.1. Run these tests through .ci/serve, which installs what they need."""

import contextlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from servers import free_port, running


@pytest.fixture(scope="session")
def examples(tmp_path_factory):
    """A copy of examples/, with the model in each server's folder."""
    copy = tmp_path_factory.mktemp("serve") / "examples"
    shutil.copytree(Path(__file__).parents[2] / "examples", copy, ignore=shutil.ignore_patterns("build"))
    for script in copy.glob("*/serve.sh"):
        subprocess.run([sys.executable, copy / "make_model.py", script.with_name("model.onnx")], check=True)
    return copy


@pytest.fixture(scope="session")
def host_folder(examples):
    """Prepares the C++ host's model, and builds it against the ONNX Runtime that CMAKE_PREFIX_PATH leads to."""
    folder = examples / "cpp_host"
    standard = folder / "standard.onnx"
    subprocess.run([sys.executable, examples / "make_model.py", standard, "--standard"], check=True)
    subprocess.run(["ortops", "optimize", standard, "-o", folder / "model.onnx"], check=True)
    subprocess.run(["cmake", "-S", folder, "-B", folder / "build"], check=True)
    subprocess.run(["cmake", "--build", folder / "build"], check=True)
    return folder


@pytest.fixture(scope="session")
def start(examples):
    with contextlib.ExitStack() as stack:
        yield lambda name, *arguments: stack.enter_context(running(examples / name, *arguments))


@pytest.fixture(scope="session")
def bare_library(examples):
    """The library from the archive for hosts without Python."""
    (archive,) = Path(__file__).parents[2].glob("wheelhouse/*-linux-x86_64.tgz")
    subprocess.run(["tar", "xf", archive], cwd=examples, check=True)
    return examples / archive.stem / "lib" / "libortops.so"


@pytest.fixture(scope="session")
def cpp_host(start, host_folder, bare_library):
    return start(host_folder.name, bare_library)


@pytest.fixture(scope="session")
def mlserver(start):
    return start("mlserver", str(free_port()))


@pytest.fixture(scope="session")
def ray_serve(start):
    return start("ray_serve")
