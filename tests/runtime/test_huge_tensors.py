"""Samples from the far end of uint8 tensors of 2^32 elements. Their untouched pages of zeros take no memory."""

import numpy as np
import onnxruntime
import pytest

import ortops
from ortops import builders

pytestmark = pytest.mark.heavy

POINTS = 37  # whole vectors and a tail


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("grid_type", [np.float32, np.float64])
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize(
    "shape", [(1, 1, 2**16, 2**16), (1, 4, 2**15, 2**15), (4, 1, 2**15, 2**15), (1, 1, 2**11, 2**11, 2**10)], ids=str
)
def test_the_far_corner_reads_like_a_small_copy_of_it(shape, mode, grid_type, channels_last):
    batch, channels, *image = shape
    rank = len(image)
    rng = np.random.default_rng(0)
    corner = rng.integers(1, 256, (batch, channels, *[8] * rank), dtype=np.uint8)
    # Quarter pixels from the far edge, on both sides of it. With lengths that are powers of two they are exact.
    from_the_end = rng.integers(-22, 6, (batch, *[1] * (rank - 1), POINTS, rank)) / 4

    def sample(lengths):
        x = np.zeros((batch, *lengths, channels) if channels_last else (batch, channels, *lengths), np.uint8)
        (np.moveaxis(x, -1, 1) if channels_last else x)[(..., *[slice(-8, None)] * rank)] = corner
        feeds = {"X": x, "grid": (1 + 2 * from_the_end / lengths[::-1]).astype(grid_type)}
        model = builders.make_model(builders.grid_sample(mode=mode, channels_last=channels_last), feeds)
        return onnxruntime.InferenceSession(model.SerializeToString(), ortops.session_options()).run(None, feeds)[0]

    expected = sample([8] * rank)
    assert np.count_nonzero(expected) > expected.size / 4
    np.testing.assert_array_equal(sample(image), expected)
