"""A runtime for MLServer: set a model's `implementation` to `ortops.mlserver.OrtopsModel`."""

from __future__ import annotations

import asyncio
import importlib.util
import logging

import numpy as np

from ortops import _runtime
from ortops._cuda import CUDA_PROVIDER, record_placement, require_cuda

if importlib.util.find_spec("mlserver") is None:
    raise ImportError('ortops.mlserver needs MLServer: run `pip install ".[mlserver]"` in the checkout')

from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.errors import InferenceError
from mlserver.types import InferenceRequest, InferenceResponse, RequestInput, ResponseOutput
from mlserver.utils import get_model_uri

__all__ = ["OrtopsModel"]


class OrtopsModel(MLModel):
    """Serves the ONNX model at `parameters.uri`, with the operators of ortops and onnxruntime-extensions.

    `parameters.extra` may hold `providers`, each a name or `[name, options]`, and `threads`, the number that each
    operator may use.
    """

    async def load(self) -> bool:
        path = await get_model_uri(self.settings, wellknown_filenames=["model.onnx"])
        extra = self.settings.parameters.extra or {}
        options = _runtime.session_options()
        options.intra_op_num_threads = extra.get("threads", 0)
        record_placement(options)
        # JSON has no tuples, and ONNX Runtime takes no lists.
        listed = extra.get("providers", ["CPUExecutionProvider"])
        providers = [each if isinstance(each, str) else tuple(each) for each in listed]
        self._session = await asyncio.to_thread(
            _runtime.import_onnxruntime().InferenceSession, path, options, providers=providers, enable_fallback=False
        )
        if any(CUDA_PROVIDER in (each, each[0]) for each in providers):
            try:
                require_cuda(self._session)
            except RuntimeError as error:
                logging.getLogger("mlserver").warning("model '%s' asks for CUDA, but %s", self.name, error)
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        # Off the event loop, so that requests overlap and health checks are answered meanwhile.
        outputs = await asyncio.to_thread(self._run, payload)
        return InferenceResponse(model_name=self.name, model_version=self.version, outputs=outputs)

    def _run(self, payload: InferenceRequest) -> list[ResponseOutput]:
        feeds = {tensor.name: _decode(tensor) for tensor in payload.inputs}
        names = [output.name for output in payload.outputs or self._session.get_outputs()]
        try:
            results = self._session.run(names, feeds)
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            raise InferenceError(str(error)) from None
        return [_encode(name, result) for name, result in zip(names, results, strict=True)]


def _decode(tensor: RequestInput) -> np.ndarray:
    try:
        if tensor.datatype == "BYTES":
            # Only objects are safe: ONNX Runtime reads an array of fixed-width bytes up to a NUL, past its end.
            return np.array([_text(each) for each in np.array(tensor.data.root, object).flat], object).reshape(
                tensor.shape
            )
        return NumpyCodec.decode_input(tensor)
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise InferenceError(f"input '{tensor.name}' is not {tensor.datatype} {tensor.shape}: {error}") from None


def _text(element: object) -> str:
    if not isinstance(element, str | bytes):
        raise TypeError(f"it holds a {type(element).__name__}")
    return element if isinstance(element, str) else element.decode()


def _encode(name: str, array: np.ndarray) -> ResponseOutput:
    output = NumpyCodec.encode_output(name, array)
    output.shape = list(array.shape)  # the codec adds an axis to vectors
    return output
