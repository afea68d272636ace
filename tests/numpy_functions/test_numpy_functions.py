import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from op_runner import CPU, run_python

import ortops
from ortops import _runtime
from ortops._numpy import sessions as _sessions
from ortops._numpy.cache import SessionCache


@pytest.fixture
def device(provider):
    return "cpu" if provider == CPU else "cuda"


@pytest.fixture
def image(rng):
    return rng.standard_normal((2, 3, 6, 9))


@pytest.fixture
def grid(rng):
    return rng.uniform(-1.2, 1.2, (2, 5, 7, 2))


@pytest.fixture
def kernel_calls(monkeypatch):
    """Records the arrays that reach a session."""
    calls, original = [], _sessions._Session.run
    monkeypatch.setattr(_sessions._Session, "run", lambda self, inputs: calls.append(inputs) or original(self, inputs))
    return calls


def stored_with(array, axis, place):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, axis, place)), place, axis)


def is_channels_last(array):
    return np.moveaxis(array, 1, -1).flags.c_contiguous


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12, strict=True)


def with_autograd(function, *arrays):
    """Returns PyTorch's result, and the gradients for that result as the output's gradient."""
    tensors = [torch.tensor(each, requires_grad=True) for each in arrays]
    output = function(*tensors)
    return output.detach().numpy(), [each.numpy() for each in torch.autograd.grad(output, tensors, output)]


@pytest.mark.parametrize(
    "settings", [("bilinear", "zeros", False), ("bicubic", "reflection", True), ("nearest", "border", None)]
)
@pytest.mark.filterwarnings("ignore:Default grid_sample")
def test_grid_sample_ports_by_renaming(device, image, grid, settings):
    expected, gradients = with_autograd(lambda *inputs: F.grid_sample(*inputs, *settings), image, grid)
    assert_close(ortops.grid_sample(image, grid, *settings, device=device), expected)
    for actual, wanted in zip(
        ortops.grid_sample_grad(expected, image, grid, *settings, device=device), gradients, strict=True
    ):
        assert_close(actual, wanted)


@pytest.mark.parametrize("size", [(2, 3, 5, 7), torch.Size([2, 1, 3, 4, 5])])
@pytest.mark.parametrize("align_corners", [False, True])
def test_affine_grid_ports_by_renaming(device, rng, size, align_corners):
    theta = rng.standard_normal((2, len(size) - 2, len(size) - 1))
    expected, (gradient,) = with_autograd(lambda each: F.affine_grid(each, size, align_corners), theta)
    assert_close(ortops.affine_grid(theta, size, align_corners, device=device), expected)
    assert_close(ortops.affine_grid_grad(expected, align_corners, device=device), gradient)


@pytest.mark.parametrize(
    "target", [{"size": 5}, {"size": (2, 9, 4)}, {"scale_factor": 2}, {"scale_factor": [1.7, 0.6, 1]}]
)
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("place", [1, -1], ids=["channels_first", "channels_last"])
def test_resize_ports_by_renaming(device, rng, target, align_corners, place):
    volume = rng.standard_normal((2, 3, 4, 6, 7))
    expected, (gradient,) = with_autograd(
        lambda each: F.interpolate(each, **target, mode="trilinear", align_corners=align_corners), volume
    )
    actual = ortops.resize_trilinear(
        stored_with(volume, 1, place), **target, align_corners=align_corners, device=device
    )
    back = ortops.resize_trilinear_grad(actual, (4, 6, 7), target.get("scale_factor"), align_corners, device=device)
    assert_close(actual, expected)
    assert_close(back, gradient)
    assert is_channels_last(actual) == is_channels_last(back) == (place == -1)


def test_output_mask(image, grid):
    output = ortops.grid_sample(image, grid)
    dx, dgrid = ortops.grid_sample_grad(output, image, grid)
    np.testing.assert_equal(ortops.grid_sample_grad(output, image, grid, output_mask=(True, False)), (dx, None))
    np.testing.assert_equal(ortops.grid_sample_grad(output, image, grid, output_mask=(False, True)), (None, dgrid))


@pytest.mark.parametrize("image_place", [1, -1])
@pytest.mark.parametrize("grid_place", [-1, 1])
def test_layouts_are_used_without_a_copy(image, grid, kernel_calls, image_place, grid_place):
    expected = ortops.grid_sample(image, grid)
    expected_gradients = ortops.grid_sample_grad(expected, image, grid)
    image, grid = stored_with(image, 1, image_place), stored_with(grid, -1, grid_place)
    output = ortops.grid_sample(image, grid)
    dx, dgrid = ortops.grid_sample_grad(output, image, grid)
    for actual, wanted in zip((output, dx, dgrid), (expected, *expected_gradients), strict=True):
        assert_close(actual, wanted)
    assert is_channels_last(output) == (image_place == -1)
    assert (dx.strides, dgrid.strides) == (image.strides, grid.strides)
    originals = {"X": image, "grid": grid, "dY": output}
    for inputs in kernel_calls[-2:]:
        assert all(
            array.flags.c_contiguous and np.shares_memory(array, originals[name]) for name, array in inputs.items()
        )


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "view",
    [
        np.asfortranarray,
        unaligned,
        np.ndarray.tolist,
        lambda array: array[::-1, ::2, ::-1],
        lambda array: array.swapaxes(1, 2),
        lambda array: array[:, :1, :1],
        lambda array: np.broadcast_to(array[:1, :1], array.shape),
        lambda array: array.astype(array.dtype.newbyteorder()),
    ],
    ids=["fortran", "unaligned", "list", "stepped", "swapped", "thin", "broadcast", "byte_swapped"],
)
def test_any_strides(image, grid, view):
    arrays = [view(image), view(grid)]
    plain = [np.array(each, np.float64, order="C") for each in arrays]
    output = ortops.grid_sample(*plain)
    assert_close(ortops.grid_sample(*arrays), output)
    assert_close(
        ortops.grid_sample_grad(np.asfortranarray(output), *arrays)[0], ortops.grid_sample_grad(output, *plain)[0]
    )


def test_a_crop_of_a_channels_last_image_stays_channels_last(image, grid):
    output = ortops.grid_sample(stored_with(image, 1, -1)[:, :, 1:, 2:], grid)
    assert is_channels_last(output)
    assert_close(output, ortops.grid_sample(image[:, :, 1:, 2:], grid))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.uint8, np.int64])
def test_the_result_has_the_images_type(device, image, grid, dtype):
    labels = np.round(np.abs(image) * 10)
    actual = ortops.grid_sample(stored_with(labels.astype(dtype), 1, -1), grid, "nearest", device=device)
    np.testing.assert_array_equal(actual, ortops.grid_sample(labels, grid, "nearest").astype(dtype), strict=True)
    assert actual.flags.writeable


def test_bfloat16_results_own_their_memory(image, grid):
    image, grid = image.astype(ml_dtypes.bfloat16), grid.astype(np.float32)
    gradient = ortops.grid_sample(image, grid)
    results = ortops.grid_sample_grad(gradient, image, grid)
    copies = [each.copy() for each in results]
    ortops.grid_sample_grad(-gradient, image, grid)
    for result, copy, like in zip(results, copies, (image, grid), strict=True):
        assert result.dtype == like.dtype and result.tobytes() == copy.tobytes()
    assert ortops.grid_sample(image[:0], grid[:0]).shape == (0, 3, 5, 7)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x, g: ortops.grid_sample(x, g, "area"), ValueError, "mode must be one of"),
        (lambda x, g: ortops.grid_sample(x, g[[0] * (len(x) + 1)]), ValueError, "^GridSample: .*batch size"),
        (lambda x, g: ortops.grid_sample(x[0], g), ValueError, "^GridSample: .*rank 3"),
        (lambda x, g: ortops.grid_sample(1.0, g), ValueError, "^GridSample: .*rank 0"),
        (
            lambda x, g: ortops.grid_sample(x.astype(ml_dtypes.bfloat16), g[[0] * (len(x) + 1)]),
            ValueError,
            "^GridSample: .*batch",
        ),
        (lambda x, g: ortops.grid_sample(x.astype(np.int32), g), TypeError, "int32.*except with mode nearest"),
        (lambda x, g: ortops.grid_sample(x, g.astype(np.float16)), TypeError, "grid of type float16"),
        (lambda x, g: ortops.grid_sample(x.astype("m8[s]"), g), TypeError, "X of type timedelta64"),
        (lambda x, g: ortops.grid_sample(x, g, threads=0), ValueError, "threads"),
        (lambda x, g: ortops.grid_sample(x, g, device="gpu"), ValueError, "device must be"),
        (lambda x, g: ortops.grid_sample_grad(x, x, g), ValueError, "^GridSampleGrad: .*dY"),
        (lambda x, g: ortops.grid_sample_grad(x, x, g, output_mask=(False, False)), ValueError, "output_mask"),
        (lambda x, g: ortops.affine_grid(g[:, :2, :3, 0], (2, 3, 4.5, 6)), TypeError, "size must hold"),
        (lambda x, g: ortops.resize_trilinear(x[None]), ValueError, "exactly one"),
        (lambda x, g: ortops.resize_trilinear(x[None], 2, 2), ValueError, "exactly one"),
        (lambda x, g: ortops.resize_trilinear(x[None], (2, 2)), ValueError, "3 elements"),
        (lambda x, g: ortops.resize_trilinear(x[None], 2, align_corners="no"), ValueError, "align_corners"),
        (lambda x, g: ortops.resize_trilinear(x[None], 2**20), ValueError, "too large"),
    ],
)
def test_bad_arguments(image, grid, capfd, call, error, message):
    with pytest.raises(error, match=message):
        call(image, grid)
    assert not capfd.readouterr().err


@pytest.mark.parametrize(("has_kernels", "message"), [(False, "no CUDA kernels"), (True, "onnxruntime-gpu")])
def test_cuda_never_falls_back_in_silence(monkeypatch, image, grid, has_kernels, message):
    monkeypatch.setattr(_runtime, "build_info", lambda: {"cuda": has_kernels})
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: [CPU])
    with pytest.raises(RuntimeError, match=message):
        ortops.grid_sample(image, grid, device="cuda:7")


def test_the_cache_drops_the_session_used_longest_ago():
    created = []
    cache = SessionCache(lambda key: created.append(key) or key, capacity=2)
    assert [cache.get(key) for key in "abacab"] == list("abacab")
    assert created == list("abcb") and len(cache) == 2


def test_many_threads_share_the_cache_while_it_evicts(monkeypatch, image, grid):
    monkeypatch.setattr(_sessions, "sessions", SessionCache(_sessions._Session, capacity=2))
    modes = ["bilinear", "nearest", "bicubic"] * 10
    expected = {mode: ortops.grid_sample(image, grid, mode, threads=1) for mode in modes[:3]}
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda mode: ortops.grid_sample(image, grid, mode, threads=2), modes))
    np.testing.assert_equal(results, [expected[mode] for mode in modes])


def test_one_session_serves_every_shape(monkeypatch, image, grid):
    monkeypatch.setattr(_sessions, "sessions", SessionCache(_sessions._Session, capacity=2))
    ortops.grid_sample(image, grid)
    ortops.grid_sample(image[None], np.zeros((1, 2, 2, 2, 3)))
    assert len(_sessions.sessions) == 1


@pytest.mark.posix
def test_a_forked_child_computes_and_exits(tmp_path):
    code = """
        import os, signal, sys, numpy, ortops
        volume = numpy.random.default_rng(0).random((1, 2, 30, 40, 50))
        expected = ortops.resize_trilinear(volume, 70, threads=3)
        if os.fork() == 0:
            signal.alarm(120)
            sys.exit(int((ortops.resize_trilinear(volume, 70, threads=3) != expected).any()))
        assert os.wait()[1] == 0
        assert (ortops.resize_trilinear(volume, 70, threads=3) == expected).all()
    """
    run_python(code, tmp_path)


@pytest.mark.linux  # reads /proc
def test_a_cached_session_does_not_hold_on_to_a_large_result():
    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    volume = np.ones((1, 1, 2, 2, 2), np.float32)
    result = ortops.resize_trilinear(volume, (128, 512, 512), threads=1)
    held, size = resident_bytes(), result.nbytes
    del result
    assert held - resident_bytes() > 0.9 * size
