"""A long-lived process does not grow."""

import gc

import numpy as np
import onnxruntime
import pytest
from fresh_process import call_in_child, memory_bytes

import ortops
from ortops import _runtime, builders

pytestmark = pytest.mark.linux  # reads /proc

MIB = 1 << 20
FEEDS = {
    "X": np.ones((1, 2, 2, 3, 4), np.float32),
    "theta": np.eye(3, 4, dtype=np.float32)[None],
    "size": np.array([1, 2, 2, 3, 4]),
    "target": np.array([3, 2, 5]),
}
NODES = [
    builders.affine_grid(),
    builders.grid_sample(),
    builders.grid_sample_grad("Y"),
    builders.field_warp("dX", "dgrid", "moved"),
    builders.resize_trilinear("moved", "target", "resized"),
]


def make_session(model, options):
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def growth(step, count):
    """The resident bytes gained in `count` steps, once the allocators have settled."""

    def resident_after(steps):
        for index in range(steps):
            step(index)
        gc.collect()
        return memory_bytes("VmRSS")

    settled = resident_after(count // 10)
    return resident_after(count) - settled


def growth_over_runs(model):
    session = make_session(model, ortops.session_options())
    refused = FEEDS | {"target": np.array([3, -2, 5])}

    def step(index):
        session.run(None, FEEDS)
        if index % 10 == 0 and _runtime.is_at_least((1, 23)):  # before, ONNX Runtime keeps each error's message
            with pytest.raises(Exception, match="ResizeTrilinear"):
                session.run(None, refused)

    return growth(step, 100_000)


def growth_over_sessions(model):
    def step(_):
        direct = onnxruntime.SessionOptions()
        direct.register_custom_ops_library(ortops.get_library_path())
        for options in (ortops.session_options(), direct):
            make_session(model, options).run(None, FEEDS)

    return growth(step, 1000)


def growth_over_options(path):
    register = (lambda options: options.register_custom_ops_library(path)) if path else ortops.session_options
    return growth(lambda _: register(onnxruntime.SessionOptions()), 10_000)


@pytest.fixture
def model():
    return builders.make_model(NODES, FEEDS).SerializeToString()


def test_memory_is_flat_over_100_000_runs(model):
    assert call_in_child(growth_over_runs, model) < MIB  # the smallest allocation, leaked in each run, makes 3 MiB


def test_memory_is_flat_over_1000_sessions_of_each_kind(model):
    assert call_in_child(growth_over_sessions, model) < MIB / 2


@pytest.mark.parametrize("path", [None, _runtime._extensions_path()], ids=["session_options", "extensions"])
def test_memory_is_flat_over_10_000_options_of_the_callers(path):
    # onnxruntime-extensions keeps 32 bytes for each, in a vector that doubles. Domains of their own would make 25 MiB.
    assert call_in_child(growth_over_options, path) < MIB
