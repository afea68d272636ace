"""A session that optimizes its model as it loads it."""

from __future__ import annotations

import contextlib
import copy
import importlib.util
import logging
import os
import tempfile
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnx

from ortops import _runtime
from ortops._graph.files import LARGEST_PROTOBUF_BYTES
from ortops._selfcheck import objection_to_kernels
from ortops._session import options as session_options
from ortops._session.loading import Form, Loading
from ortops._session.providers import Provider, device_of, objection_to
from ortops.rewrite.report import Report

if TYPE_CHECKING or importlib.util.find_spec("onnxruntime") is not None:
    from onnxruntime import InferenceSession as _StockSession
    from onnxruntime import SessionOptions
else:
    _StockSession = object  # graph tools work without a runtime, and making a session says how to install it

_SWITCH = "ORTOPS_DISABLE"


class InferenceSession(_StockSession):
    """An `onnxruntime.InferenceSession` of the optimized model. It also takes a ModelProto.

    `report` says what was rewritten, or why nothing was. The operators are registered on `sess_options`, which are
    otherwise left as they are.
    """

    report: Report
    _model_path: str | None
    _model_bytes: bytes | None
    _sess_options: SessionOptions
    _stock_outputs: list[Any] | None
    _ask_stock: Callable[[], list[Any] | None] | None

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes | onnx.ModelProto,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes | onnx.ModelProto):
            raise TypeError(f"the model must be a path, bytes or a ModelProto, not {type(path_or_bytes).__name__}")
        self._is_configured = sess_options is not None
        if sess_options is None:
            sess_options = _runtime.session_options()
        elif not isinstance(sess_options, _runtime.import_onnxruntime().SessionOptions):
            raise TypeError(f"sess_options must be onnxruntime.SessionOptions, not {type(sess_options).__name__}")
        self._has_operators = _runtime.ensure_registered(sess_options)
        super().__init__(self._readable_again(path_or_bytes), sess_options, providers, provider_options, **kwargs)

    def _readable_again(self, model: str | os.PathLike[str] | bytes | onnx.ModelProto) -> str | bytes:
        if not isinstance(model, onnx.ModelProto):
            is_pipe = not isinstance(model, bytes) and Path(model).is_fifo()
            return Path(os.fspath(model)).read_bytes() if is_pipe else os.fspath(model)  # type: ignore[arg-type]
        if sum(len(tensor.raw_data) for tensor in model.graph.initializer) <= LARGEST_PROTOBUF_BYTES:
            return model.SerializeToString()
        self._folder = tempfile.TemporaryDirectory(prefix="ortops-", ignore_cleanup_errors=True)
        onnx.save(copy.deepcopy(model), path := f"{self._folder.name}/model.onnx", save_as_external_data=True)
        return path

    def get_outputs(self) -> list[Any]:
        """With the shapes that ONNX Runtime gives for the original, since it infers less past our nodes."""
        if self._ask_stock is not None:
            self._stock_outputs, self._ask_stock = self._ask_stock(), None
        return self._stock_outputs or super().get_outputs()

    def _create_inference_session(
        self, providers: Any, provider_options: Any, disabled_optimizers: Collection[str] | None = None
    ) -> None:
        """The base class calls this also from `set_providers`, and when it falls back to other providers."""
        given = Form(self._model_path or self._model_bytes or b"", self._sess_options)
        disabled = set(disabled_optimizers or ())

        def create(form: Form) -> None:
            self._model_path, self._model_bytes = (
                (None, form.source) if isinstance(form.source, bytes) else (form.source, None)
            )
            self._sess_options = form.options
            with session_options.profiles if form.options.enable_profiling else contextlib.nullcontext():
                super(InferenceSession, self)._create_inference_session(providers, provider_options, disabled)

        self._stock_outputs = self._ask_stock = None
        try:
            if not self._create_rewritten(given, providers, provider_options, disabled, create):
                create(given)
        except BaseException:
            self._sess_options = given.options
            raise
        finally:
            self._model_path, self._model_bytes = (
                (None, given.source) if isinstance(given.source, bytes) else (given.source, None)
            )
        logger = logging.getLogger("ortops")
        if self.report.note and not _is_switched_off():
            logger.warning("ortops: %s", self.report.note)
        logger.info("ortops: %s: %s", self._model_path or "a model in memory", self.report)

    def _create_rewritten(
        self, given: Form, providers: Any, provider_options: Any, disabled: set[str], create: Callable[[Form], None]
    ) -> bool:
        """Whatever goes wrong here, ONNX Runtime gets the original, and raises its own errors if there are any."""
        if _is_switched_off() or not self._has_operators:
            reason = f"{_SWITCH} is set" if self._has_operators else _runtime.TAKEN
            self.report = Report(note=f"the model is loaded as it is, because {reason}")
            return False
        objection = objection_to(providers, given.options)
        with contextlib.ExitStack() as files:
            try:
                loading = Loading(given, self._is_configured, disabled, files)
                self.report, used = loading.rewrite(None if objection else device_of(providers))
                if not objection and (objection := objection_to_kernels(used, providers, provider_options)):
                    self.report, _ = loading.rewrite(None)
                self.report.note = objection and f"the model stays standard ONNX, because {objection}"
                failure: Exception | None = None
                for form in loading.forms():
                    try:
                        create(form)
                    except Exception as error:  # ONNX Runtime's errors share no other base
                        failure = error
                        continue
                    loading.complete_saved_model()
                    if form.options is not given.options:
                        self._sess_options = loading.copied_options
                    self._ask_stock = loading.question_for_stock()
                    return True
                if failure or self.report.has_changes:
                    raise ValueError(f"ONNX Runtime refuses the rewritten one: {failure or 'it must know its path'}")
            except Exception as error:
                self.report = Report(note=f"the model is loaded as it is, because {error}")
        return False


def _is_switched_off() -> bool:
    return os.environ.get(_SWITCH, "").lower() not in ("", "0", "false", "no", "off")
