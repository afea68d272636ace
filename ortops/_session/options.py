"""Session options can be neither read in full nor copied. But a session has a copy, and shows what they do."""

from __future__ import annotations

import contextlib
import glob
import os
import threading
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from ortops import _runtime
from ortops._schema.operators import DOMAIN

FOLDER = "session.model_external_initializers_file_folder_path"
_IR_VERSION, _OPSET = 10, 21
_ONLY_FATAL_MESSAGES = 4
# With these, a probe would write a file or be refused.
_NOT_FOR_PROBES = ("ep.context_enable", "session.collect_node_memory_stats_to_file", "session.disable_cpu_ep_fallback")

# A profile is named after the time at which its session was made, so no session of ours may share it with a copy's.
profiles = threading.RLock()


def entry(options: Any, key: str) -> str:
    try:
        return str(options.get_session_config_entry(key))
    except RuntimeError:
        return ""


def model_of(graph: onnx.GraphProto) -> onnx.ModelProto:
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)


_EMPTY = model_of(onnx.parser.parse_graph("empty (float x) => (float x) {}")).SerializeToString()


def declaration(tensor: onnx.TensorProto) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)


def copy_of(options: Any) -> Any:
    """It has all but the operator libraries and the providers. The session that it comes from is never started."""
    with profiles:
        earlier = glob.glob(f"{glob.escape(options.profile_file_prefix)}*") if options.enable_profiling else []
        session = _runtime.import_onnxruntime().capi._pybind_state.InferenceSession(options, _EMPTY, False, False)
        if options.enable_profiling and (profile := session.end_profiling()) not in earlier:
            with contextlib.suppress(OSError):
                os.remove(profile)
    return session.session_options


def replaced_among(names: Iterable[str], options: Any) -> set[str]:
    """Those that the options have a tensor for. They take no second one, so this offers one to a copy."""
    scratch, found = copy_of(options), set()
    tensor = _runtime.import_onnxruntime().OrtValue.ortvalue_from_numpy(np.zeros(1, np.float32))
    for name in set(names):
        try:
            scratch.add_initializer(name, tensor)
            scratch.add_external_initializers([name], [tensor])
        except Exception:  # ONNX Runtime's errors share no other base
            found.add(name)
    return found


class Probe:
    """Loads small models under a copy of the caller's options, as if they lay in `folder`."""

    def __init__(self, options: Any, folder: Path | None, disabled_optimizers: Collection[str] | None) -> None:
        self._disabled = disabled_optimizers
        self._options = probing = copy_of(options)
        probing.enable_profiling, probing.optimized_model_filepath = False, ""
        probing.intra_op_num_threads, probing.inter_op_num_threads = 1, 1
        probing.log_severity_level = _ONLY_FATAL_MESSAGES
        for key in (key for key in _NOT_FOR_PROBES if entry(options, key) not in ("", "0")):
            probing.add_session_config_entry(key, "")
        if folder is not None and not entry(options, FOLDER):
            probing.add_session_config_entry(FOLDER, str(folder))

    def load(self, model: onnx.ModelProto, external: Sequence[onnx.TensorProto] = ()) -> Any:
        """Returns None if ONNX Runtime refuses it.

        Options that replace initializers refuse a model that lacks them, so a second try has the `external` ones.
        """
        # Not `onnxruntime.InferenceSession`, which a caller may have replaced by ours.
        stock = _runtime.import_onnxruntime().capi.onnxruntime_inference_collection.InferenceSession
        if any(each.domain == DOMAIN for each in model.opset_import):
            _runtime.session_options(self._options)
        with contextlib.suppress(Exception):  # ONNX Runtime's errors share no other base
            content = model.SerializeToString()
            return stock(content, self._options, enable_fallback=False, disabled_optimizers=self._disabled)
        names = {each.name for each in (*model.graph.initializer, *model.graph.input)}
        for tensor in (missing := [each for each in external if each.name not in names]):
            model.graph.initializer.append(tensor)
            model.graph.output.append(declaration(tensor))
        return self.load(model) if missing else None
