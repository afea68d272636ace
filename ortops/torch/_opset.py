"""The operators as an onnxscript opset."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnxscript import evaluator, tensor, values

from ortops import _runtime, builders
from ortops._schema.operators import DOMAIN, DOMAIN_VERSION, OPERATORS


class _Operator(values.Op):
    def __call__(self, *arguments: Any, **attributes: Any) -> Any:
        if not isinstance(evaluator.default(), evaluator.ORTEvaluator):  # an exporter is recording the call
            return super().__call__(*arguments, **attributes)
        return self._run_eagerly(arguments, attributes)

    def _run_eagerly(self, arguments: tuple[Any, ...], attributes: dict[str, Any]) -> Any:
        """onnxscript's own eager sessions have no custom operators."""
        names = [None if argument is None else f"input_{index}" for index, argument in enumerate(arguments)]
        feeds = {name: _to_array(argument) for name, argument in zip(names, arguments, strict=True) if name}
        outputs = [output.name for output in OPERATORS[self.name].outputs]
        model = builders.make_model(builders.make_node(self.name, names, outputs, **attributes), feeds)
        session = _runtime.import_onnxruntime().InferenceSession(
            model.SerializeToString(), _runtime.session_options(), providers=["CPUExecutionProvider"]
        )
        results = [tensor.Tensor(array) for array in session.run(None, feeds)]
        return results[0] if len(results) == 1 else results


def _to_array(argument: Any) -> np.ndarray:
    if isinstance(argument, tensor.Tensor):
        return argument.value
    array = np.asarray(argument)
    is_literal = not isinstance(argument, np.ndarray)
    return array.astype(np.float32) if is_literal and array.dtype == np.float64 else array  # as in a script's graph


class _Opset(values.Opset):
    def __getattr__(self, name: str) -> values.Op:
        if name not in OPERATORS:
            raise AttributeError(f"there is no operator {name!r}, only {', '.join(OPERATORS)}")
        return _Operator(self, name)


opset = _Opset(DOMAIN, DOMAIN_VERSION)
