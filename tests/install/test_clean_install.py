"""Each way to install works in a new environment outside the checkout, and runs the main job."""

import os
import subprocess
import sys

import pytest


class Environment:
    def __init__(self, folder, python=None):
        """`python` is a version from conda-forge, for which the locked versions do not hold."""
        self.folder, self.variables = folder, dict(os.environ)
        if python is None:
            subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
            return
        self.variables = {name: value for name, value in os.environ.items() if not name.endswith("_CONSTRAINT")}
        create = ["micromamba", "create", "--yes", "--quiet", "--no-pyc", "--channel", "conda-forge"]
        subprocess.run([*create, "--prefix", folder / "venv", f"python={python}", "pip"], check=True)

    def run(self, program, *arguments, system_tools=False):
        """Without `system_tools`, PATH holds only the environment's own programs: there is no compiler."""
        programs = self.folder / "venv" / "bin"
        path = f"{programs}:{os.environ['PATH']}" if system_tools else str(programs)
        env = self.variables | {"PATH": path, "PYTHONPATH": ""}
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
    assert "cuda: True" in environment.run("ortops", "info").stdout.splitlines()


@pytest.mark.parametrize(("python", "has_extensions"), [("3.10", True), ("3.14", False)])
def test_the_wheel_at_both_ends_of_the_python_range(python, has_extensions, wheel, checkout, tmp_path):
    """The upper end is the newest Python that ONNX Runtime has wheels for."""
    environment = Environment(tmp_path.resolve(), python)
    environment.install("--only-binary", ":all:", f"{wheel}[cpu]")
    environment.assert_runs_the_main_job(checkout)
    code = f"""if True:
        import importlib.util, sys, ortops
        session = ortops.InferenceSession({str(checkout / "models" / "spatial_transformer.onnx")!r})
        print(*sys.version_info[:2], sep=".")
        print(bool(importlib.util.find_spec("onnxruntime_extensions")), session.report.has_changes)
        print(*ortops.resize([[1.0, 3.0]], (1, 1)).ravel())
    """
    result = environment.run("python", "-c", code)
    assert result.stdout.split() == [python, str(has_extensions), "True", "2.0"], result.stderr


def test_the_sdist(environment, sdist, checkout):
    environment.install(f"{sdist}[cpu]", system_tools=True)
    environment.assert_runs_the_main_job(checkout)


def test_a_git_url(environment, checkout):
    url = checkout.as_uri().replace("file://", "git+file://localhost")  # older pips refuse a URL without a host
    environment.install(f"ortops[cpu] @ {url}", system_tools=True)
    environment.assert_runs_the_main_job(checkout)
