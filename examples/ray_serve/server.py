"""Two replicas of a model behind Ray Serve. Start it with serve.sh."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import onnxruntime
import ray
from ray import serve
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse

LOOPBACK = "127.0.0.1"
TYPES = {"FP32": np.float32, "INT64": np.int64}


def keep_grpc_on_loopback() -> None:
    """Each replica opens a port for other replicas on every interface, and Ray has no setting for it.

    Leave this out on a cluster of several machines.
    """
    for server_class in grpc.aio.Server.__subclasses__():
        bind = server_class.add_insecure_port
        server_class.add_insecure_port = lambda self, address, bind=bind: bind(self, address.replace("[::]", LOOPBACK))


@serve.deployment(num_replicas=2, ray_actor_options={"num_cpus": 1})
class Model:
    def __init__(self, model: bytes) -> None:
        # Each replica loads the library and makes its own session: neither can be pickled.
        import ortops

        keep_grpc_on_loopback()
        options = ortops.session_options()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            outputs = await run_in_threadpool(self._run, (await request.json())["inputs"])
            return JSONResponse({"outputs": outputs, "replica_pid": os.getpid()})
        except Exception as error:  # a bad request must not cost the replica
            return JSONResponse({"error": str(error)}, status_code=400)

    def _run(self, inputs: list[dict[str, Any]]) -> list[dict[str, Any]]:
        feeds = {t["name"]: np.array(t["data"], TYPES[t["datatype"]]).reshape(t["shape"]) for t in inputs}
        return [
            {"name": output.name, "datatype": "FP32", "shape": array.shape, "data": array.ravel().tolist()}
            for output, array in zip(self._session.get_outputs(), self._session.run(None, feeds), strict=True)
        ]


def main(model: Path, port: int) -> None:
    with tempfile.TemporaryDirectory() as home:
        # Even with usage statistics off, Ray asks the clouds' metadata services where it runs, unless this file says.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        os.environ["HOME"] = home
        ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
        serve.start(http_options={"host": LOOPBACK, "port": port})
        serve.run(Model.bind(model.read_bytes()), route_prefix="/v2/models/warp/infer", blocking=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
