"""Each way to install works in a new environment outside the checkout, and runs the main job."""

import os
import subprocess
import sys

import pytest


class Environment:
    def __init__(self, folder):
        self.folder = folder
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)

    def run(self, program, *arguments, system_tools=False):
        """Without `system_tools`, PATH holds only the environment's own programs: there is no compiler."""
        programs = self.folder / "venv" / "bin"
        path = f"{programs}:{os.environ['PATH']}" if system_tools else str(programs)
        env = os.environ | {"PATH": path, "PYTHONPATH": ""}
        return subprocess.run(
            [programs / program, *arguments], cwd=self.folder, env=env, capture_output=True, text=True, check=False
        )

    def install(self, *arguments, system_tools=False):
        result = self.run("pip", "install", "--quiet", "--no-compile", *arguments, system_tools=system_tools)
        assert result.returncode == 0, result.stdout + result.stderr

    def assert_runs_the_main_job(self, checkout):
        model = checkout / "models" / "spatial_transformer.onnx"
        result = self.run("ortops", "optimize", model, "-o", "fast.onnx", "--check")
        assert result.returncode == 0, result.stdout + result.stderr
        assert b"ai.onnx.contrib" in (self.folder / "fast.onnx").read_bytes()
        library = self.run("python", "-c", "import ortops; print(ortops.get_library_path())").stdout
        assert library.startswith(str(self.folder))


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path.resolve())


def test_the_wheel_needs_no_compiler_and_asks_for_a_runtime(environment, wheel, checkout):
    environment.install("--only-binary", ":all:", wheel)
    result = environment.run("python", "-c", "import ortops; ortops.session_options()")
    assert "pip install onnxruntime" in result.stderr

    environment.install("--only-binary", ":all:", f"{wheel}[cpu]")
    environment.assert_runs_the_main_job(checkout)


def test_the_sdist(environment, sdist, checkout):
    environment.install(f"{sdist}[cpu]", system_tools=True)
    environment.assert_runs_the_main_job(checkout)


def test_a_git_url(environment, checkout):
    url = checkout.as_uri().replace("file://", "git+file://localhost")  # older pips refuse a URL without a host
    environment.install(f"ortops[cpu] @ {url}", system_tools=True)
    environment.assert_runs_the_main_job(checkout)
