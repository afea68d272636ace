import itertools
import os
import re
import sys

import numpy as np
import pytest

from ortops._cuda import CUDA_PROVIDER, require_cuda
from ortops._schema.operators import OPERATORS

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["ORTOPS_STRICT"] = "1"  # a fault in the rewriter's analysis fails the test, instead of being reported

# A test with one of these markers is deselected on the other systems.
SYSTEMS = {"linux": sys.platform == "linux", "posix": os.name == "posix", "windows": os.name == "nt"}
# What the group `test` has and `test-light` lacks.
PEERS = re.compile(r"No module named '(torch|cv2|scipy|PIL|matplotlib|openvino|onnxs(cript|im|lim))'")


class _NoSkips:
    """A plugin that turns each skipped test or module into a failure. With `light`, only a missing peer skips one."""

    def __init__(self, light):
        self.light = light

    def _failing_if_skipped(self, report):
        if self.light and (missing := PEERS.search(str(report.longrepr))):
            report.outcome, report.longrepr = "skipped", (report.fspath, 0, missing[0])
        elif report.skipped and not hasattr(report, "wasxfail"):
            report.outcome, report.longrepr = "failed", f"--no-skips: {report.longrepr[-1]}"
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self):
        return self._failing_if_skipped((yield))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self):
        return self._failing_if_skipped((yield))


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the tests that would be skipped")
    parser.addoption("--light", action="store_true", help="run only the tests that need no PyTorch or other peer")


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: needs ONNX Runtime's CUDA provider, and is skipped without it")
    config.addinivalue_line("markers", "heavy: --light leaves it out, as it needs gigabytes, or a peer indirectly")
    for system in SYSTEMS:
        config.addinivalue_line("markers", f"{system}: applies to that kind of system alone")
    light = config.getoption("--light", default=False)
    if light or config.getoption("--no-skips", default=False):
        config.pluginmanager.register(_NoSkips(light))


def pytest_collection_modifyitems(config, items):
    """Drops the CUDA form of each test that has, as a parameter, an operator or its fixture without a CUDA kernel."""
    cpu_only = {name for name, operator in OPERATORS.items() if "cuda" not in operator.devices}

    def has_no_kernel(item):
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        names = {value.partition("-")[0] for value in values if isinstance(value, str)}
        return CUDA_PROVIDER in names and not cpu_only.isdisjoint(names)

    items[:] = itertools.filterfalse(has_no_kernel, items)
    others = [system for system, is_here in SYSTEMS.items() if not is_here]
    others += ["cuda", "heavy"] if config.getoption("--light", default=False) else []
    items[:] = [item for item in items if not any(map(item.get_closest_marker, others))]


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        try:
            require_cuda()
        except RuntimeError as error:
            pytest.skip(str(error))


@pytest.fixture(
    scope="session",
    params=["CPUExecutionProvider", pytest.param(CUDA_PROVIDER, marks=pytest.mark.cuda)],
    ids=["cpu", "cuda"],
)
def provider(request):
    """The name of each execution provider in turn."""
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
