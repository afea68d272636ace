"""A client's size cannot exhaust the server: it is refused at once, and the session goes on."""

import os
import time

import numpy as np
import onnxruntime
import pytest
from fresh_process import call_in_child, memory_bytes

import ortops
from ortops import builders

LIMIT = "ORTOPS_MAX_OUTPUT_BYTES"
VOLUME = np.ones((1, 1, 2, 2, 2), np.float32)
THETA = np.eye(3, 4, dtype=np.float32)[None]


def feeds_for_cubes(length):
    """For each operator whose output's size is an input: its node, and feeds that ask for length³ points."""
    size = np.full(3, length, np.int64)
    return {
        "AffineGrid": (builders.affine_grid(), {"theta": THETA, "size": np.array([1, 1, *size])}),
        "MatrixWarp": (builders.matrix_warp(), {"X": VOLUME, "matrix": THETA, "size": size}),
        "ResizeTrilinear": (builders.resize_trilinear(), {"X": VOLUME, "target": size}),
        "ResizeTrilinear by scales": (builders.resize_trilinear(), {"X": VOLUME, "target": size / 2}),
        "ResizeNearest": (builders.resize_nearest(), {"X": VOLUME, "target": size}),
        "ResizeTrilinearGrad": (
            builders.resize_trilinear_grad(),
            {"dY": VOLUME, "input_size": size, "target": np.full(3, 2, np.int64)},
        ),
    }


def make_session(node, feeds):
    options = ortops.session_options()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(builders.make_model(node, feeds).SerializeToString(), options)


def ask_under_a_memory_cap(length, limit):
    """Returns, by operator, the error, the processor seconds until it came, and whether the session then worked."""
    import resource

    os.environ[LIMIT] = limit
    ordinary, huge = feeds_for_cubes(4), feeds_for_cubes(length)
    sessions = {name: make_session(*case) for name, case in ordinary.items()}
    cap = memory_bytes("VmSize") + (512 << 20)
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    outcomes = {}
    for name, session in sessions.items():
        (before,) = session.run(None, ordinary[name][1])
        start, message = time.process_time(), None
        try:
            session.run(None, huge[name][1])
        except Exception as error:
            message = str(error)
        seconds = time.process_time() - start
        outcomes[name] = message, seconds, np.array_equal(session.run(None, ordinary[name][1])[0], before)
    return outcomes


@pytest.mark.linux  # needs Linux's cap on address space
@pytest.mark.parametrize(
    ("length", "limit", "named"),
    [
        pytest.param(2**62, "", "", id="a length near the largest"),
        pytest.param(2**22, "", "2^48", id="elements that wrap around to 0"),
        pytest.param(2**16, "", "2^48", id="too many bytes"),
        pytest.param(2**10, "1000000", LIMIT, id="above the limit"),
        pytest.param(2**12, "", "set by the process's address-space limit", id="above the address space"),
        pytest.param(2**12, "1000000000000", "address-space limit", id="below the limit, and above the address space"),
        pytest.param(540, "", "set by the process's address-space limit", id="more than is left of the address space"),
        pytest.param(2**12, "0", "allocate", id="without limits"),
    ],
)
def test_a_huge_output_is_refused_and_the_session_goes_on(length, limit, named):
    for name, (message, seconds, usable) in call_in_child(ask_under_a_memory_cap, length, limit).items():
        assert message is not None, name
        assert name.split()[0] in message
        assert named in message
        assert seconds < 1, name
        assert usable, name


SYSTEM_LIMIT = r"above the limit of \d+ set by the (machine's memory|cgroup's memory limit)"


def test_the_default_limit_is_what_the_system_can_hold(monkeypatch):
    monkeypatch.delenv(LIMIT, raising=False)
    for name, (node, feeds) in feeds_for_cubes(4).items():
        session = make_session(node, feeds)
        with pytest.raises(Exception, match=f"{name.split()[0]}: an output .*{SYSTEM_LIMIT}"):
            session.run(None, feeds_for_cubes(2**14)[name][1])
        assert session.run(None, feeds)[0].size >= 4**3


def test_a_small_output_of_absurd_work_is_refused(monkeypatch):
    monkeypatch.delenv(LIMIT, raising=False)
    feeds = {"X": VOLUME, "target": np.array([2**22 + 1, 1, 2])}
    session = make_session(builders.resize_arg_max(axis=2), feeds)
    assert session.run(None, feeds)[0].shape == (1, 1, 1, 2)
    with pytest.raises(Exception, match=f"ResizeArgMax: the resized tensor .*{SYSTEM_LIMIT}"):
        session.run(None, feeds | {"target": np.array([2**22, 2**11, 2**11])})


def test_the_numpy_functions_check_their_results_and_copies(monkeypatch):
    monkeypatch.delenv(LIMIT, raising=False)
    with pytest.raises(ValueError, match=f"an output .*{SYSTEM_LIMIT}"):
        ortops.resize(np.ones((2, 2), np.float32), (2**22, 2**22))
    with pytest.raises(ValueError, match=f"a copy .*{SYSTEM_LIMIT}"):
        ortops.resize(np.broadcast_to(np.float32(1), (2**22, 2**22)), (2, 2))


def sample_without_room_for_scratch_space():
    """Returns whether a sampler that would pack its image still works, and the error of one that needs the space."""
    import resource

    feeds = {"X": np.ones((1, 16, 1024, 1024), np.float32), "grid": np.zeros((1, 512, 512, 2), np.float32)}
    halves = {"X": np.ones((1, 1, 4096, 4096), np.float16), "grid": np.zeros((1, 1, 1, 2), np.float16)}
    halves["dY"] = np.ones((1, 1, 1, 1), np.float16)
    sampler, gradient = make_session(builders.grid_sample(), feeds), make_session(builders.grid_sample_grad(), halves)
    cap = memory_bytes("VmSize") + (72 << 20)
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    works = sampler.run(None, feeds)[0].min() == 1
    del sampler
    with pytest.raises(Exception, match="GridSampleGrad") as caught:
        gradient.run(None, halves)
    return works, str(caught.value)


@pytest.mark.linux  # needs Linux's cap on address space
def test_a_lack_of_scratch_space_ends_no_process():
    works, message = call_in_child(sample_without_room_for_scratch_space)
    assert works
    assert "the scratch space is too large" in message and "address-space limit" in message


def test_the_limit_is_exact_and_fixed_when_the_session_is_created(monkeypatch):
    node, at_the_limit = feeds_for_cubes(4)["ResizeTrilinear"]
    above = at_the_limit | {"target": np.array([1, 5, 13])}
    monkeypatch.setenv(LIMIT, str(4**3 * VOLUME.itemsize))
    limited = make_session(node, at_the_limit)
    monkeypatch.delenv(LIMIT)

    assert make_session(node, at_the_limit).run(None, above)[0].size == 4**3 + 1
    assert limited.run(None, at_the_limit)[0].size == 4**3
    with pytest.raises(Exception, match=f"260 bytes.*256.*{LIMIT}"):
        limited.run(None, above)


@pytest.mark.parametrize("text", ["1GB", "-1", "1e9"])
def test_an_unreadable_limit_is_refused_rather_than_ignored(monkeypatch, text):
    monkeypatch.setenv(LIMIT, text)
    with pytest.raises(Exception, match=f"{LIMIT} is '{text}'"):
        make_session(*feeds_for_cubes(4)["AffineGrid"])
