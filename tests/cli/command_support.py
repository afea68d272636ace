"""Calls the `ortops` command, for its tests."""

from pathlib import Path

import onnx
import pytest
from rewrite_support import parse

from ortops._cli import main

MODELS = Path(__file__).parents[2] / "models"
SAMPLER = """g (float[n, 2, h, 6] x, float[n, 4, 4, 2] grid) => (float[n, 2, 4, 4] y)
    { [sampler] y = GridSample (x, grid) }"""


@pytest.fixture(name="cli")
def cli_fixture(capfd, tmp_path, monkeypatch):
    """Runs the command in an empty folder. Returns what it printed, once the status is as expected."""
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(SAMPLER), "in.onnx")

    def run(*arguments, status=0):
        assert main([str(each) for each in arguments]) == status, capfd.readouterr()
        printed = capfd.readouterr()
        assert not list(tmp_path.rglob(".ortops-*"))
        if status == 2:
            assert printed.err.count("\n") == 1
            return printed.err
        return printed.out

    return run


def check(cli, text, *arguments, status=0, opset=20):
    onnx.save(parse(text, opset), "in.onnx")
    return cli("optimize", "in.onnx", "-o", "out.onnx", "--check", *arguments, status=status)
