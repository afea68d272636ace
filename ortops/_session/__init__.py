"""A session that optimizes its model as it loads it."""

from __future__ import annotations

import contextlib
import copy
import importlib.util
import logging
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import onnx
import onnx_ir as ir

from ortops import _runtime
from ortops._graph import files as model_files
from ortops._graph.facts import is_ours
from ortops._graph.nodes import nodes_of, root_graphs
from ortops._schema.signature import Device
from ortops._session import probes, sources
from ortops._session.providers import Provider, device_of, objection_to
from ortops.rewrite._passes.pipeline import optimize_in_place, restore_in_place
from ortops.rewrite.report import Report

if TYPE_CHECKING or importlib.util.find_spec("onnxruntime") is not None:
    from onnxruntime import InferenceSession as _StockSession
    from onnxruntime import SessionOptions
else:
    _StockSession = object  # graph tools work without a runtime, and making a session says how to install it


class InferenceSession(_StockSession):
    """An `onnxruntime.InferenceSession` of the optimized model. It also takes a ModelProto.

    `report` says what was rewritten, or why nothing was. The operators are registered on `sess_options`, which are
    otherwise left as they are.
    """

    report: Report
    _model_path: str | None
    _model_bytes: bytes | None

    def __init__(
        self,
        path_or_bytes: sources.Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes | onnx.ModelProto):
            raise TypeError(f"the model must be a path, bytes or a ModelProto, not {type(path_or_bytes).__name__}")
        if sess_options is None:
            sess_options = _runtime.session_options()
        elif not isinstance(sess_options, _runtime.import_onnxruntime().SessionOptions):
            raise TypeError(f"sess_options must be onnxruntime.SessionOptions, not {type(sess_options).__name__}")
        self._original = copy.deepcopy(path_or_bytes) if isinstance(path_or_bytes, onnx.ModelProto) else path_or_bytes
        self._options = sess_options
        self._has_operators = _runtime.ensure_registered(sess_options)
        with self._model_for(providers) as model:
            super().__init__(model, sess_options, providers, provider_options, **kwargs)

    def set_providers(
        self, providers: Sequence[Provider] | None = None, provider_options: Sequence[dict[Any, Any]] | None = None
    ) -> None:
        """Loads the model again, in the form that suits these providers."""
        with self._model_for(providers) as model:
            self._model_path, self._model_bytes = (None, model) if isinstance(model, bytes) else (model, None)
            super().set_providers(providers, provider_options)

    @contextlib.contextmanager
    def _model_for(self, providers: Sequence[Provider] | None) -> Iterator[str | bytes]:
        objection = objection_to(providers, self._options) if self._has_operators else _runtime.TAKEN
        with contextlib.ExitStack() as files:
            try:
                model = sources.read(self._original)
                self.report, changed = self._rewrite(model, objection, device_of(providers))
                rewritten = files.enter_context(sources.written(model)) if changed else None
            except (AssertionError, OSError, TypeError, ValueError, ir.serde.SerdeError) as error:
                # ONNX Runtime reads more than we do, such as its own format, and needs no temporary folder.
                # For the rest, callers expect its errors.
                self.report, rewritten = Report(note=f"the model is loaded as it is, because {error}"), None
            yield rewritten or files.enter_context(sources.unchanged(self._original))
        # The base class would keep a second copy of the weights, or the path of a file that is gone.
        self._model_path = sources.path_of(self._original)
        self._model_bytes = self._original if isinstance(self._original, bytes) else None
        if self.report.note:
            logging.getLogger("ortops").warning("ortops: %s", self.report.note)

    def _rewrite(self, model: ir.Model, objection: str, device: Device) -> tuple[Report, bool]:
        """Returns the report, and whether the model has to be written anew."""
        if objection:
            had_ours = _has_ours(model)
            report = restore_in_place(model) if had_ours else Report()
            report.note = f"the model stays standard ONNX, because {objection}"
            return report, had_ours
        if model_files.weight_files(model) and probes.replaces_weights(self._options):
            raise ValueError("the options replace weights that a rewrite may build on")
        if not probes.fix_overridden_lengths(model.graph, self._options):
            report = optimize_in_place(model, device=device)
            return report, report.has_changes
        with _output_names_set_aside(model.graph):
            report = optimize_in_place(model, device=device)
            return report, report.has_changes or _has_ours(model)


@contextlib.contextmanager
def _output_names_set_aside(graph: ir.Graph) -> Iterator[None]:
    """`optimize` keeps the names of the outputs' axes. Here, a length that it derives takes the name's place."""
    declared = {
        value: value.shape for value in graph.outputs if value.shape is not None and value.producer() is not None
    }
    for value, shape in declared.items():
        value.shape = ir.Shape([dim if isinstance(dim, int) else None for dim in shape])
    yield
    for value, shape in declared.items():
        pairs = zip(shape, value.shape or shape, strict=True)
        value.shape = ir.Shape(
            [old if isinstance(old, ir.SymbolicDim) and not isinstance(new, int) else new for old, new in pairs]
        )


def _has_ours(model: ir.Model) -> bool:
    return any(map(is_ours, nodes_of(*root_graphs(model))))
