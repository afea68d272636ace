"""The packages that `make wheels` built. Run these tests through `make test-wheels`."""

from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def checkout():
    return Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def wheel(checkout):
    (path,) = checkout.glob("wheelhouse/*linux*_x86_64.whl")
    return path


@pytest.fixture(scope="session")
def sdist(checkout):
    (path,) = checkout.glob("dist/*.tar.gz")
    return path
