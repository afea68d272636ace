"""A running example server, and requests for the example model."""

import contextlib
import json
import signal
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import requests

MIRROR = np.array([[[-1, 0, 0], [0, 1, 0]]], np.float32)
EXAMPLE_REQUEST = json.loads((Path(__file__).parents[2] / "examples" / "request.json").read_text())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def make_request(**arrays):
    """The example request with some inputs replaced, or left out where None."""
    inputs = {tensor["name"]: tensor for tensor in EXAMPLE_REQUEST["inputs"] if tensor["name"] not in arrays}
    for name, array in arrays.items():
        if array is not None:
            datatype = {"float32": "FP32", "int64": "INT64"}[array.dtype.name]
            inputs[name] = {"name": name, "datatype": datatype, "shape": array.shape, "data": array.ravel().tolist()}
    return {"inputs": list(inputs.values())}


def outputs_of(response):
    assert response.status_code == 200, response.text
    return [np.reshape(output["data"], output["shape"]) for output in response.json()["outputs"]]


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still waiting after {seconds} seconds"
        time.sleep(0.3)


@dataclass
class Server:
    process: psutil.Popen
    port: int

    def post(self, request):
        body = request if isinstance(request, bytes) else json.dumps(request)
        with requests.Session() as session:
            session.trust_env = False  # no proxy
            url = f"http://127.0.0.1:{self.port}/v2/models/warp/infer"
            return session.post(url, body, headers={"Content-Type": "application/json"}, timeout=60)

    def assert_mirrors(self, seed=0):
        image = np.random.default_rng(seed).random((1, 3, 20 + seed, 33), dtype=np.float32)
        response = self.post(make_request(image=image, theta=MIRROR, size=np.array(image.shape[2:])))
        np.testing.assert_allclose(outputs_of(response)[0], image[..., ::-1], atol=1e-5)
        return response

    def is_ready(self):
        assert self.process.poll() is None, "the server exited"
        try:
            return self.post(EXAMPLE_REQUEST).status_code == 200
        except (requests.ConnectionError, requests.Timeout):  # Ray holds requests while its replicas start
            return False

    def processes(self):
        return [self.process, *self.process.children(recursive=True)]

    def stop(self):
        processes = self.processes() if self.process.poll() is None else []
        if processes:
            self.process.send_signal(signal.SIGTERM)
        for survivor in psutil.wait_procs(processes, timeout=15)[1]:
            with contextlib.suppress(psutil.NoSuchProcess):
                survivor.kill()


@contextlib.contextmanager
def running(folder, *arguments, env=None):
    port = free_port()
    with tempfile.TemporaryFile("w+") as log:
        command = ["sh", folder / "serve.sh", str(port), *arguments]
        server = Server(psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT, env=env), port)
        try:
            wait_for(server.is_ready)
            yield server
        finally:
            server.stop()
            log.seek(0)
            print(log.read())
