"""A runtime for MLServer: set a model's `implementation` to `ortops.mlserver.OrtopsModel`."""

from __future__ import annotations

import asyncio
import importlib.util
import logging
from typing import Any

import ortops
from ortops._cuda import CUDA_PROVIDER, record_placement, require_cuda

if importlib.util.find_spec("mlserver") is None:
    raise ImportError('ortops.mlserver needs MLServer: run `pip install ".[mlserver]"` in the checkout')

from mlserver import MLModel
from mlserver.errors import InferenceError
from mlserver.types import InferenceRequest, InferenceResponse, MetadataTensor, RequestOutput, ResponseOutput
from mlserver.utils import get_model_uri

from ortops.mlserver import _tensors

__all__ = ["OrtopsModel"]

_UNNAMED_INPUT = "input-1"  # as MLServer's request codecs call it


class OrtopsModel(MLModel):
    """Serves the ONNX model at `parameters.uri` through `ortops.InferenceSession`.

    `parameters.extra` may hold `providers`, each a name or `[name, options]`, and `threads`, the number that each
    operator may use.
    """

    inputs: list[MetadataTensor]
    outputs: list[MetadataTensor]

    async def load(self) -> bool:
        await asyncio.to_thread(self._load, await get_model_uri(self.settings, wellknown_filenames=["model.onnx"]))
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        # Off the event loop, so that requests overlap and health checks are answered meanwhile.
        outputs = await asyncio.to_thread(self._run, payload)
        return InferenceResponse(model_name=self.name, model_version=self.version, outputs=outputs)

    def _load(self, path: str) -> None:
        extra = self.settings.parameters.extra or {}
        options = ortops.session_options()
        options.intra_op_num_threads = extra.get("threads", 0)
        record_placement(options)
        # JSON has no tuples, and ONNX Runtime takes no lists.
        listed = extra.get("providers", ["CPUExecutionProvider"])
        providers = [each if isinstance(each, str) else tuple(each) for each in listed]
        self._session = session = ortops.InferenceSession(path, options, providers=providers, enable_fallback=False)
        if any(CUDA_PROVIDER in (each, each[0]) for each in providers):
            try:
                require_cuda(session)
            except RuntimeError as error:
                logging.getLogger("mlserver").warning("model '%s' asks for CUDA, but %s", self.name, error)

        self._declared = _tensors.declarations(session, path)
        self.inputs = self.inputs or self._metadata_of(session.get_inputs())
        self.outputs = self.outputs or self._metadata_of(session.get_outputs())

    def _metadata_of(self, arguments: list[Any]) -> list[MetadataTensor]:
        return [tensor for each in arguments if (tensor := _tensors.describe(each.name, self._declared[each.name]))]

    def _run(self, payload: InferenceRequest) -> list[ResponseOutput]:
        feeds = self._feeds(payload)
        wanted = payload.outputs or [RequestOutput(name=each.name) for each in self._session.get_outputs()]
        try:
            results = self._session.run([output.name for output in wanted], feeds)
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            raise InferenceError(str(error)) from None
        float16 = self._carries_float16(payload)
        return [
            _tensors.encode(output.name, result, base64=_is_base64(output, self.outputs), float16=float16)
            for output, result in zip(wanted, results, strict=True)
            if result is not None  # an optional output without a value
        ]

    def _feeds(self, payload: InferenceRequest) -> dict[str, Any]:
        feeds, inputs = {}, self._session.get_inputs()
        for tensor in payload.inputs:
            name = inputs[0].name if tensor.name == _UNNAMED_INPUT and len(inputs) == 1 else tensor.name
            if name not in self._declared:
                raise InferenceError(f"the model has no input '{name}', only {[each.name for each in inputs]}")
            if name in feeds:
                raise InferenceError(f"input '{name}' is given twice")
            try:
                feeds[name] = _tensors.decode(tensor, self._declared[name], base64=_is_base64(tensor, self.inputs))
            except (OverflowError, RecursionError, TypeError, ValueError) as error:
                raise InferenceError(f"input '{name}' is not {tensor.datatype} {tensor.shape}: {error}") from None
        return feeds

    def _carries_float16(self, payload: InferenceRequest) -> bool:
        """gRPC has no field for float16, except in the raw form, in which MLServer answers a raw request."""
        if any(tensor.datatype == "FP16" for tensor in payload.inputs):
            return True
        is_http = "host" in ((payload.parameters and payload.parameters.headers) or {})
        return is_http and self.settings.max_batch_size <= 1  # a batch has the headers of one of its requests


def _is_base64(tensor: Any, metadata: list[MetadataTensor]) -> bool:
    """The request's content type goes before that in the model's settings."""
    sources = [tensor, *(each for each in metadata if each.name == tensor.name)]
    given = (each.parameters.content_type for each in sources if each.parameters)
    return next(filter(None, given), None) == "base64"
