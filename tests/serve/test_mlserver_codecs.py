"""The MLServer runtime as its clients see it: through MLServer's codecs, over REST and both forms of gRPC."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import grpc
import numpy as np
import onnx
import pandas as pd
import pytest
import requests
from mlserver.codecs import Base64Codec, NumpyCodec, NumpyRequestCodec, PandasCodec, StringCodec
from mlserver.grpc import converters, dataplane_pb2, dataplane_pb2_grpc
from mlserver.types import InferenceRequest, InferenceResponse, Parameters, RequestInput, RequestOutput
from servers import free_port, running, wait_for

NUMBERS = {
    "bool": "?",
    "uint8": "B",
    "int8": "b",
    "int32": "i",
    "int64": "q",
    "uint64": "Q",
    "float": "f",
    "double": "d",
}
ECHOES = {
    **{name: f"{name}[n]" for name in [*NUMBERS, "float16", "string", "bfloat16"]},
    "scalar": "float",
    "column": "float[n, 1]",
    "any_rank": "float[]",
    "text_table": "string[n, m]",
    "sequence": "seq(int64[n])",
    "optional": "optional(float[n])",
}
MODELS = {name: f"({type_} x) => ({type_} y) {{ y = Identity(x) }}" for name, type_ in ECHOES.items()} | {
    "to_half": "(float[n] x) => (float16[n] y) { y = Cast<to = 10>(x) }",
    "inverse": "(float[n] x) => (float[n] y) { y = Reciprocal(x) }",
    "two": "(float[n] a, float[n] b) => (float[n] sum, float[n] product) { sum = Add(a, b)  product = Mul(a, b) }",
    "default": "(float[n] x, float[1] k) => (float[n] y) <float[1] k = {2}> { y = Mul(x, k) }",
    "classes": """(float[n, 2] x) => (seq(map(string, float)) y) {
        y = ai.onnx.ml.ZipMap<classlabels_strings = ["cat", "dog"]>(x) }""",
    "features": """(map(int64, float) x) => (float[1, 2] y) {
        y = ai.onnx.ml.DictVectorizer<int64_vocabulary = [7, 9]>(x) }""",
}
SETTINGS = {
    "batched": {"max_batch_size": 4, "max_batch_time": 0.2},
    "encoded": {
        "inputs": [{"name": "x", "datatype": "BYTES", "shape": [-1], "parameters": {"content_type": "base64"}}]
    },
}
MODELS |= {"batched": MODELS["inverse"], "encoded": MODELS["string"]}


class Refused(Exception):
    """Status 400, or INVALID_ARGUMENT."""


@dataclass
class Client:
    transport: str
    http: requests.Session
    url: str
    stub: dataplane_pb2_grpc.GRPCInferenceServiceStub

    def send(self, model, request):
        if self.transport == "rest":
            body, headers = request.model_dump_json(), {"Content-Type": "application/json"}
            response = self.http.post(f"{self.url}/{model}/infer", body.encode(), headers=headers, timeout=60)
            if response.status_code == 400:
                raise Refused(response.json()["error"])
            assert response.ok, response.text
            return InferenceResponse.model_validate_json(response.content)
        message = converters.ModelInferRequestConverter.from_types(request, model, use_raw=self.transport == "raw")
        try:
            return converters.ModelInferResponseConverter.to_types(self.stub.ModelInfer(message, timeout=60))
        except grpc.RpcError as error:
            assert error.code() == grpc.StatusCode.INVALID_ARGUMENT, error
            raise Refused(error.details()) from None

    def infer(self, model, *inputs, outputs=None):
        return self.send(model, InferenceRequest(inputs=list(inputs), outputs=outputs)).outputs

    def run(self, model, **arrays):
        outputs = self.infer(model, *(NumpyCodec.encode_input(name, array) for name, array in arrays.items()))
        return NumpyCodec.decode_output(outputs[0])

    def metadata(self, model):
        if self.transport == "rest":
            listed = self.http.get(f"{self.url}/{model}", timeout=60).json()
        else:
            message = self.stub.ModelMetadata(dataplane_pb2.ModelMetadataRequest(name=model), timeout=60)
            listed = converters.ModelMetadataResponseConverter.to_types(message).model_dump()
        tensors = [*listed.get("inputs", []), *listed.get("outputs", [])]
        return [(each["name"], each["datatype"], each["shape"]) for each in tensors]


@pytest.fixture(scope="module")
def ends(examples):
    """One server for all models. It runs them in a worker process, as MLServer does by default."""
    folder = examples / "mlserver_codecs"
    shutil.copytree(examples / "mlserver", folder / "warp")
    shutil.move(folder / "warp" / "serve.sh", folder)
    settings = json.loads((folder / "warp" / "settings.json").read_text())
    (folder / "settings.json").write_text(json.dumps(settings | {"parallel_workers": 1}))
    for name, graph in MODELS.items():
        (folder / name).mkdir()
        text = f'<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]> g {graph}'
        onnx.save(onnx.parser.parse_model(text), folder / name / "model.onnx")
        settings = {"name": name, "implementation": "ortops.mlserver.OrtopsModel", "parameters": {"uri": "."}}
        (folder / name / "model-settings.json").write_text(json.dumps(settings | SETTINGS.get(name, {})))
    port = free_port()
    with (
        running(folder, str(port)) as server,
        requests.Session() as http,
        grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        http.trust_env = False  # no proxy
        url = f"http://127.0.0.1:{server.port}/v2/models"
        wait_for(lambda: all(http.get(f"{url}/{name}/ready", timeout=60).ok for name in MODELS))
        yield http, url, dataplane_pb2_grpc.GRPCInferenceServiceStub(channel)


@pytest.fixture(params=["rest", "grpc", "raw"])
def client(request, ends):
    return Client(request.param, *ends)


def tensor(datatype, data, shape=None):
    return RequestInput(name="x", datatype=datatype, shape=[len(data)] if shape is None else shape, data=data)


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize("name", NUMBERS)
def test_vectors_of_every_type_come_back(client, name):
    dtype = np.dtype(NUMBERS[name])
    limits = (np.finfo if dtype.kind == "f" else np.iinfo)(np.uint8 if name == "bool" else dtype)
    vector = np.array([limits.min, 1, limits.max], dtype)
    for length in (3, 1, 0):
        assert_same(client.run(name, x=vector[:length]), vector[:length])


def test_only_the_axis_that_the_codec_added_is_dropped(client):
    assert_same(client.run("scalar", x=np.array(2, np.float32)), np.array(2, np.float32))
    assert_same(client.run("column", x=floats([1], [2])), floats([1], [2]))
    assert_same(client.run("any_rank", x=floats([1])), floats([1]))
    with pytest.raises(Refused, match="rank"):
        client.run("float", x=floats([1, 2], [3, 4]))


def test_values_that_are_not_finite(client):
    assert_same(client.run("inverse", x=floats(0, -0.0, 2)), floats(np.inf, -np.inf, 0.5))
    nan = None if client.transport == "rest" else np.nan
    (output,) = client.infer("inverse", tensor("FP32", [nan, 2]))
    assert_same(NumpyCodec.decode_output(output), floats(np.nan, 0.5))


def test_json_takes_what_it_gives_for_infinity(ends):
    (output,) = Client("rest", *ends).infer("float", tensor("FP32", ["Infinity", "-Infinity", None]))
    assert output.data.root == ["Infinity", "-Infinity", None]


def test_float16_is_widened_only_where_it_cannot_be_sent(client):
    half = np.array([0.1, -65504], np.float16)
    sent = half.astype(np.float32) if client.transport == "grpc" else half
    assert_same(client.run("float16", x=sent), sent)
    want = np.array([0.1, np.inf], np.float16).astype(np.float16 if client.transport == "rest" else np.float32)
    assert_same(client.run("to_half", x=floats(0.1, 1e9)), want)


@pytest.mark.parametrize("texts", [["ab", "cd"], ["a\0b", "c\0", "", "größer 🙂"], []])
def test_strings_come_back_and_nothing_else(client, texts):
    for sent in (StringCodec.encode_input("x", texts), tensor("BYTES", [text.encode() for text in texts])):
        (output,) = client.infer("string", sent)
        assert (output.shape, StringCodec.decode_output(output)) == ([len(texts)], texts)


@pytest.mark.parametrize("dtype", ["S", "U"])
def test_numpy_arrays_of_strings(client, dtype):
    (output,) = client.infer("text_table", NumpyCodec.encode_input("x", np.array([["a", "bcd"], ["", "ef"]], dtype)))
    assert (output.shape, StringCodec.decode_output(output)) == ([2, 2], ["a", "bcd", "", "ef"])


def test_base64_by_the_request_or_by_the_settings(client):
    wanted = [RequestOutput(name="y", parameters=Parameters(content_type="base64"))]
    (output,) = client.infer("string", Base64Codec.encode_input("x", [b"a\0", b"bc"]), outputs=wanted)
    assert StringCodec.decode_output(output) == ["YQA=", "YmM="]
    (output,) = client.infer("encoded", tensor("BYTES", [b"YmM="]))
    assert StringCodec.decode_output(output) == ["bc"]
    with pytest.raises(Refused, match=r"input 'x'.*utf-8"):
        client.infer("string", Base64Codec.encode_input("x", [b"\xff"]))


def test_sequences_and_maps_are_json(client):
    def column(model, sent):
        return PandasCodec.decode_response(client.send(model, InferenceRequest(inputs=[sent])))["y"].tolist()

    assert column("sequence", tensor("BYTES", [b"[1, 2]", b"[3]"])) == [[1, 2], [3]]
    scores = NumpyCodec.encode_input("x", floats([0.25, 0.75], [1, 0]))
    assert column("classes", scores) == [{"cat": 0.25, "dog": 0.75}, {"cat": 1, "dog": 0}]
    (output,) = client.infer("features", tensor("BYTES", [b'{"9": 3}']))
    assert_same(NumpyCodec.decode_output(output), floats([0, 3]))


def test_inputs_that_may_be_left_out(client):
    assert_same(client.run("optional", x=floats(1, 2)), floats(1, 2))
    assert client.infer("optional") == []
    assert_same(client.run("default", x=floats(1, 2)), floats(2, 4))
    assert_same(client.run("default", x=floats(1, 2), k=floats(3)), floats(3, 6))


def test_whole_requests_from_the_codecs(client):
    response = client.send("inverse", NumpyRequestCodec.encode_request(floats(2, 4)))
    assert_same(NumpyRequestCodec.decode_response(response), floats(0.5, 0.25))
    request = PandasCodec.encode_request(pd.DataFrame({"a": floats(1, 2), "b": floats(3, 4)}))
    request.outputs = [RequestOutput(name="product")]
    assert PandasCodec.decode_response(client.send("two", request)).to_dict("list") == {"product": [3, 8]}


def test_a_batch_may_mix_the_transports(ends):
    def run(index):
        return Client(["rest", "grpc", "raw"][index % 3], *ends).run("batched", x=floats(0, 2**index))

    with ThreadPoolExecutor(6) as pool:
        assert_same(np.stack(list(pool.map(run, range(6)))), floats(*([np.inf, 0.5**index] for index in range(6))))


def test_the_metadata_comes_from_the_model(client):
    assert client.metadata("column") == [("x", "FP32", [-1, 1]), ("y", "FP32", [-1, 1])]
    assert client.metadata("scalar") == [("x", "FP32", []), ("y", "FP32", [])]
    assert client.metadata("any_rank") == [("x", "FP32", [-1]), ("y", "FP32", [-1])]
    assert client.metadata("classes") == [("x", "FP32", [-1, 2]), ("y", "BYTES", [-1])]
    assert client.metadata("bfloat16") == []


@pytest.mark.parametrize(
    ("transport", "model", "inputs", "named"),
    [
        ("rest", "string", [tensor("BYTES", [12, 34])], "not a string"),
        ("rest", "string", [tensor("BYTES", ["a", None])], "not a string"),
        ("grpc", "string", [tensor("BYTES", [b"\xff"])], "utf-8"),
        ("grpc", "string", [tensor("BYTES", [b"abcd"], [2])], "shape"),
        ("grpc", "float16", [tensor("FP16", [b"12"])], "not float16"),
        ("grpc", "int8", [tensor("INT8", [300])], "int8"),
        ("rest", "int64", [tensor("INT64", [1.5])], "not int64"),
        ("rest", "bool", [tensor("BOOL", ["false"])], "not bool"),
        ("rest", "float", [tensor("FP32", [1]), tensor("FP32", [2])], "twice"),
        ("rest", "sequence", [tensor("INT64", [1])], "JSON"),
        ("rest", "sequence", [tensor("BYTES", ["[" * 100_000])], "input 'x'"),
        ("rest", "features", [tensor("BYTES", ["[1]"])], "input 'x'"),
        ("rest", "bfloat16", [tensor("FP32", [1])], "bfloat16"),
    ],
)
def test_what_would_be_misread_is_refused(ends, transport, model, inputs, named):
    with pytest.raises(Refused, match=named):
        Client(transport, *ends).infer(model, *inputs)
