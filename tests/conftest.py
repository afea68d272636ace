import numpy as np
import pytest

from ortops._cuda import CUDA_PROVIDER, require_cuda


@pytest.fixture(scope="session", params=["CPUExecutionProvider", CUDA_PROVIDER], ids=["cpu", "cuda"])
def provider(request):
    """The name of each execution provider in turn."""
    if request.param == CUDA_PROVIDER:
        try:
            require_cuda()
        except RuntimeError as error:
            pytest.skip(str(error))
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
