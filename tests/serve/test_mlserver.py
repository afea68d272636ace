"""What the MLServer runtime offers beyond the other servers."""

import asyncio
from pathlib import Path

import pytest
from mlserver.settings import ModelParameters, ModelSettings
from servers import EXAMPLE_REQUEST

from ortops.mlserver import OrtopsModel


def test_outputs_are_chosen_by_name(mlserver):
    response = mlserver.post(EXAMPLE_REQUEST | {"outputs": [{"name": "warped"}]})
    assert [output["name"] for output in response.json()["outputs"]] == ["warped"]

    response = mlserver.post(EXAMPLE_REQUEST | {"outputs": [{"name": "straightened"}]})
    assert response.status_code == 400
    assert "straightened" in response.json()["error"]


def load(examples, providers):
    parameters = ModelParameters(uri=str(examples / "mlserver" / "model.onnx"), extra={"providers": providers})
    model = OrtopsModel(ModelSettings(name="warp", implementation=OrtopsModel, parameters=parameters))
    assert asyncio.run(model.load())
    return model


def test_providers_take_options_as_json_lists(examples, capsys):
    load(examples, [["CPUExecutionProvider", {"use_arena": 0}]])
    assert "Falling back" not in capsys.readouterr().out


def test_a_malformed_provider_fails_the_load(examples):
    with pytest.raises(ValueError, match="providers"):
        load(examples, [["CPUExecutionProvider", "use_arena"]])


def test_cuda_that_is_not_used_is_logged(examples, caplog):
    with pytest.warns(UserWarning, match="not in available provider"):
        load(examples, [["CUDAExecutionProvider", {"device_id": 0}], "CPUExecutionProvider"])
    assert "model 'warp' asks for CUDA, but this " in caplog.text


def test_a_standard_model_is_optimized():
    parameters = ModelParameters(uri=str(Path(__file__).parents[2] / "models" / "spatial_transformer.onnx"))
    model = OrtopsModel(ModelSettings(name="align", implementation=OrtopsModel, parameters=parameters))
    assert asyncio.run(model.load())
    assert model._session.report.having("fused")
