"""An operator without a CUDA kernel stays out of models for CUDA. Here, RoiAlign stands for one."""

import dataclasses
from pathlib import Path

import onnx
import onnxruntime
import pytest
from rewrite_support import assert_equal_outputs, ours, parse, random_feeds, run_ours, run_stock

import ortops
from ortops import _runtime
from ortops._cuda import CUDA_PROVIDER
from ortops._schema.operators import OPERATORS
from ortops.rewrite import optimize_with_report

MODEL = parse("""g (float[1, 2, 5, 6] x, float[1, 4, 4, 2] grid) => (float[1, 2, 1, 1] y)
    <float[1, 4] rois = {0, 0, 3, 2}, int64[1] images = {0}> {
    warped = GridSample (x, grid)  y = RoiAlign (warped, rois, images) }""")


@pytest.fixture(autouse=True)
def regions_on_the_cpu_only(monkeypatch):
    monkeypatch.setitem(OPERATORS, "RoiAlign", dataclasses.replace(OPERATORS["RoiAlign"], devices=("cpu",)))


@pytest.mark.parametrize("is_optimized", [False, True])
def test_optimize_for_cuda(is_optimized):
    for_the_cpu = ortops.optimize(MODEL)
    assert ours(for_the_cpu) == ["GridSample", "RoiAlign"]
    for_cuda, report = optimize_with_report(for_the_cpu if is_optimized else MODEL, device="cuda")
    assert ours(for_cuda) == ["GridSample"]
    assert [entry.detail for entry in report.having("left")] == ["ortops has no CUDA kernel for it"]
    feeds = random_feeds(MODEL)
    assert_equal_outputs(run_ours(for_cuda, feeds), run_stock(MODEL, feeds))


@pytest.mark.parametrize("is_optimized", [False, True])
def test_a_session_follows_its_first_provider(is_optimized, monkeypatch):
    loaded = []
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA_PROVIDER, "CPUExecutionProvider"])
    monkeypatch.setattr(_runtime, "build_info", lambda: {"cuda": True})
    monkeypatch.setattr("ortops._session.objection_to_kernels", lambda *_: "")

    def load(self, *_):
        model = self._model_bytes
        loaded.append(ours(onnx.load_from_string(model) if model else onnx.load(self._model_path)))
        return create(self, ["CPUExecutionProvider"], None)

    create = onnxruntime.InferenceSession._create_inference_session
    monkeypatch.setattr(onnxruntime.InferenceSession, "_create_inference_session", load)
    for provider in (CUDA_PROVIDER, "CPUExecutionProvider"):
        ortops.InferenceSession(ortops.optimize(MODEL) if is_optimized else MODEL, providers=[provider])
    assert loaded == [["GridSample"], ["GridSample", "RoiAlign"]]


def test_an_unknown_device_is_refused():
    with pytest.raises(ValueError, match="'cpu' or 'cuda', but is 'gpu'"):
        ortops.optimize(MODEL, device="gpu")


@pytest.mark.parametrize("name", ["registration_step", "volume_upsampler"])
def test_a_model_for_the_cpu_gets_the_resizes_that_cuda_has(name):
    model = onnx.load(Path(__file__).parents[2] / "models" / f"{name}.onnx")
    for_the_cpu, for_cuda = ortops.optimize(model), ortops.optimize(model, device="cuda")
    assert "Resize" in ours(for_the_cpu) and "ResizeTrilinear" in ours(for_cuda)
    assert ours(ortops.optimize(for_the_cpu, device="cuda")) == ours(for_cuda)
