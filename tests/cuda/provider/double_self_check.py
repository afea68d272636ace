"""The self-check in ONNX Runtime's CUDA provider, with RoiAlign's kernel for float32 made wrong by wrong_kernel.cc."""

import numpy as np
import onnx
import pytest

import ortops
from ortops._cli import main
from ortops._cuda import CUDA_PROVIDER
from ortops._selfcheck import cuda

pytestmark = pytest.mark.cuda

POOL = """g (float[1, 2, 8, 8] x, float[1, 4] rois, int64[1] images) => (float[1, 2, 1, 1] y)
    { y = RoiAlign (x, rois, images) }"""
WARP = "g (float[1, 2, 8, 8] x, float[1, 4, 4, 2] grid) => (float[1, 2, 4, 4] y) { y = GridSample (x, grid) }"
SYMPTOMS = {"differs": "differs in", "fails": "failed on purpose"}


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> {text}')


@pytest.fixture(autouse=True)
def as_in_a_new_process(monkeypatch):
    monkeypatch.setattr(cuda, "_problems", {})


def test_right_kernels_are_used():
    session = ortops.InferenceSession(parse(POOL), providers=[CUDA_PROVIDER])
    assert session.report.has_changes and not session.report.note
    feeds = {"x": np.ones((1, 2, 8, 8), np.float32), "rois": np.float32([[1, 1, 5, 5]]), "images": np.array([0])}
    np.testing.assert_allclose(session.run(None, feeds)[0], 1)


@pytest.mark.parametrize("fault", SYMPTOMS)
def test_only_the_models_that_would_use_a_wrong_kernel_stay_standard(fault, monkeypatch, caplog):
    monkeypatch.setenv("WRONG_KERNEL", fault)
    assert "RoiAlign" in cuda.objection_to_kernels([("GridSample", 1), ("RoiAlign", None)], [CUDA_PROVIDER])
    for model in (parse(POOL), ortops.optimize(parse(POOL))):
        caplog.clear()
        session = ortops.InferenceSession(model, providers=[(CUDA_PROVIDER, {"device_id": 0})])
        assert "stays standard" in session.report.note
        assert "CUDA kernel of RoiAlign for float on device 0" in caplog.text and SYMPTOMS[fault] in caplog.text
    for text, provider in [
        (WARP, CUDA_PROVIDER),
        (POOL.replace("float", "float16"), CUDA_PROVIDER),
        (POOL, "CPUExecutionProvider"),
    ]:
        report = ortops.InferenceSession(parse(text), providers=[provider]).report
        assert report.has_changes and not report.note


def test_the_standard_model_never_calls_the_wrong_kernel(monkeypatch):
    monkeypatch.setenv("WRONG_KERNEL", "fails")
    session = ortops.InferenceSession(parse(POOL))
    session.set_providers([CUDA_PROVIDER], [{"device_id": 0}])
    session.disable_fallback()
    feeds = {"x": np.ones((1, 2, 8, 8), np.float32), "rois": np.float32([[1, 1, 5, 5]]), "images": np.array([0])}
    assert session.run(None, feeds)[0].shape == (1, 2, 1, 1)  # the double does not run ONNX Runtime's own kernel


def test_a_device_that_is_missing_is_no_fault_of_the_kernels():
    assert cuda.objection_to_kernels([("RoiAlign", 1)], [CUDA_PROVIDER], [{"device_id": "5"}]) == ""
    assert not cuda._problems


@pytest.mark.parametrize(
    ("fault", "symptom"),
    [("", "kernels agree"), ("differs", "RoiAlign for float differs"), ("crashes", "ended with status")],
)
def test_the_command(fault, symptom, monkeypatch, capsys):
    monkeypatch.setenv("WRONG_KERNEL", fault)
    info = ortops.build_info()
    monkeypatch.setattr("ortops._runtime.build_info", lambda: info | {"cpu_targets": info["cpu_targets"][-1:]})
    assert main(["info", "--check"]) == bool(fault)
    verdict = capsys.readouterr().out.partition("check of cuda: ")[2]
    assert symptom in verdict
    assert len(verdict.splitlines()) == 1 + bool(fault)
