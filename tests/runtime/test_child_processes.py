"""The package works in the children of a process that has already used it."""

import multiprocessing

import numpy as np
import onnxruntime
import pytest
from fresh_process import call_in_child

import ortops
from ortops import builders


def use_the_package():
    rng = np.random.default_rng(0)
    feeds = {"X": rng.random((1, 3, 256, 256)), "grid": rng.uniform(-1, 1, (1, 256, 256, 2))}  # enough for threads
    options = ortops.session_options()
    options.intra_op_num_threads = 2
    model = builders.make_model(builders.grid_sample(), feeds)
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, feeds)[0], ortops.grid_sample(*feeds.values())


def use_it_here_and_in_a_child(method):
    return use_the_package(), call_in_child(use_the_package, method=method), use_the_package()


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_child_gets_the_same_results(method):
    before, child, after = call_in_child(use_it_here_and_in_a_child, method)
    assert before[0].std() > 0.1
    for result in (*before, *child, *after):
        np.testing.assert_array_equal(result, before[0])
