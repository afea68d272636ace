"""What the MLServer runtime offers beyond the other servers."""

import asyncio

import onnx
import pytest
from mlserver.errors import InferenceError
from mlserver.settings import ModelParameters, ModelSettings
from mlserver.types import InferenceRequest, RequestInput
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


def test_strings_come_back_as_they_were_sent(tmp_path):
    text = '<ir_version: 10, opset_import: ["": 21]> g (string[n] x) => (string[n] y) { y = Identity(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    parameters = ModelParameters(uri=str(tmp_path))
    model = OrtopsModel(ModelSettings(name="echo", implementation=OrtopsModel, parameters=parameters))
    asyncio.run(model.load())

    def echo(data):
        request = InferenceRequest(inputs=[RequestInput(name="x", datatype="BYTES", shape=[2], data=data)])
        return asyncio.run(model.predict(request)).outputs[0].data.root

    assert echo([b"ab", b"cd"]) == ["ab", "cd"]
    assert echo(["a\0b", b""]) == ["a\0b", ""]
    for data in ([12, 34], [b"\xff", b"ab"]):
        with pytest.raises(InferenceError, match="input 'x'"):
            echo(data)
