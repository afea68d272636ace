import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.image import imread
from op_runner import run_python

SCRIPT = Path(__file__).parents[2] / "models" / "registration.py"


@pytest.fixture(scope="module")
def example():
    return SimpleNamespace(**runpy.run_path(str(SCRIPT)))


def test_affine_steps_recover_the_matrix(example):
    moving, fixed, _ = example.make_problem(bend=0)
    result = example.register(moving, fixed, affine_steps=200, joint_steps=0)
    np.testing.assert_allclose(result["new_theta"], example.TRUE_THETA, atol=1e-4)


def test_deformable_steps_recover_what_affine_ones_cannot(example):
    moving, fixed, true_grid = example.make_problem()
    affine, both = example.register(moving, fixed, joint_steps=0), example.register(moving, fixed)
    errors = [example.error_in_voxels(result["grid"], true_grid, fixed) for result in (affine, both)]
    assert errors[1] < 0.25 < errors[0]
    assert both["loss"] < affine["loss"] / 10


def test_the_script_draws_without_pytorch(tmp_path):
    code = f"""
        import runpy, sys
        sys.modules["torch"] = None  # makes it unimportable
        runpy.run_path({str(SCRIPT)!r}, run_name="__main__")
    """
    assert "last step" in run_python(code, tmp_path).stdout
    assert imread(tmp_path / "registration.png").std() > 0.1
