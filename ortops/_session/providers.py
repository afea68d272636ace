"""Which execution providers our nodes suit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ortops import _runtime
from ortops._cuda import CUDA_PROVIDER
from ortops._schema.signature import Device
from ortops._session.options import entry

Provider = str | tuple[str, dict[Any, Any]]

_CPU_PROVIDER = "CPUExecutionProvider"
_TAKES_NO_NODES = "AzureExecutionProvider"  # first in `get_available_providers()` of the CPU package
_HARM = "the nodes of ortops would cut its graph and run on the CPU"


def _first(providers: Sequence[Provider] | None) -> object:
    # ONNX Runtime skips the providers that it does not have.
    available = _runtime.import_onnxruntime().get_available_providers()
    names = (each[0] if isinstance(each, tuple) and each else each for each in providers or ())
    return next((name for name in names if name in available and name != _TAKES_NO_NODES), _CPU_PROVIDER)


def device_of(providers: Sequence[Provider] | None) -> Device:
    return "cuda" if _first(providers) == CUDA_PROVIDER else "cpu"


def objection_to(providers: Sequence[Provider] | None, options: Any) -> str:
    """Says why a model for these providers should hold none of our nodes, if it should not."""
    if not providers and getattr(options, "has_providers", bool)():
        return f"the options choose a provider, and {_HARM} unless it is the CPU's or CUDA's: name it in `providers`"
    saved = options.optimized_model_filepath.lower()
    if saved and (entry(options, "session.save_model_format") or saved.rpartition(".")[2]).lower() == "ort":
        return "the options save it in ORT format, where the nodes of ortops would run only beside its library"
    first = _first(providers)
    if first == CUDA_PROVIDER:
        return "" if _runtime.build_info()["cuda"] else f"{first} comes first, and in a build without CUDA {_HARM}"
    return "" if first == _CPU_PROVIDER else f"{first} comes first, and {_HARM}"
