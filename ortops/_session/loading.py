"""Rewrites the model that a session is given, and offers it in the forms in which ONNX Runtime may take it."""

from __future__ import annotations

import contextlib
import functools
import io
import math
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx_ir as ir
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from ortops import _runtime, rewrite
from ortops._cached import cached
from ortops._graph import protos
from ortops._graph.facts import is_ours, required_input
from ortops._graph.files import Weights
from ortops._graph.nodes import nodes_of, root_graphs, values_of
from ortops._inference.constants import MAX_CONSTANT_ELEMENTS, READER, stored_tensor
from ortops._inference.skeleton import graphs_in
from ortops._schema.operators import DOMAIN, OPERATORS
from ortops._schema.signature import Device
from ortops._session.options import FOLDER, Probe, copy_of, declaration, entry, replaced_among
from ortops._session.outline import INLINE, Outline, span_of
from ortops._session.settings import Constants, fix_free_dimensions
from ortops._session.sharing import drop_notes, undeclare_weights, without_repeats
from ortops.rewrite.report import Report

_STATISTICS = "session.collect_node_memory_stats_to_file"
_LAYERS_BY_NOTES = "session.layer_assignment_settings"
_BUILT_IN_DOMAINS = {"", "ai.onnx", "ai.onnx.ml", "com.microsoft", DOMAIN}
# The first versions that heed FOLDER for a model in memory, and for one in a file.
_FIRST_WITH_FOLDER, _FIRST_WITH_FOLDER_FOR_PATHS = (1, 21), (1, 28)
# From bytes, ONNX Runtime holds a model twice more than from a file while it loads.
_MOST_BYTES_IN_MEMORY = 1 << 21


class Form(NamedTuple):
    source: str | bytes
    options: Any


class Loading:
    """`files` holds what must last until ONNX Runtime has loaded the model."""

    def __init__(
        self, given: Form, is_configured: bool, disabled_optimizers: Collection[str] | None, files: contextlib.ExitStack
    ) -> None:
        self._options, self._is_configured, self._disabled = given.options, is_configured, disabled_optimizers
        self._files = files
        if isinstance(given.source, bytes):
            self._path, self._outline = None, Outline(io.BytesIO(given.source), "the byte string")
        else:
            self._path = Path(given.source).absolute()
            self._outline = Outline(files.enter_context(self._path.open("rb")), given.source)
        self._original = self._outline.model
        self._rewritten: onnx.ModelProto | None = None

    @cached
    def copied_options(self) -> Any:
        """Further copies are made from this one, which is quicker, since it has no operator libraries."""
        return copy_of(self._options)

    @cached
    def _probe(self) -> Probe:
        return Probe(self.copied_options, self._path and self._path.parent, self._disabled)

    @cached
    def _bodies(self) -> list[onnx.GraphProto]:
        return [body for part in (self._original.graph, *self._original.functions) for body in graphs_in(part)]

    @cached
    def _nodes(self) -> list[onnx.NodeProto]:
        return [node for part in (self._original.graph, *self._original.functions, *self._bodies) for node in part.node]

    @cached
    def _external(self) -> list[onnx.TensorProto]:
        graph = self._original.graph
        tensors = [each for part in (graph, *self._bodies) for each in part.initializer]
        tensors += (part for each in graph.sparse_initializer for part in (each.values, each.indices))
        holders = [node for node in self._nodes if node.op_type.startswith("Constant") or node.domain]
        tensors += (each.t for node in holders for each in node.attribute[:] if each.HasField("t"))
        return [each for each in tensors if uses_external_data(each) and not span_of(each)]

    def _replaced(self) -> set[str]:
        """The constants that the options have other contents for."""
        names = [each.name for part in (self._original.graph, *self._bodies) for each in part.initializer]
        names += (name for node in self._nodes if node.op_type == "Constant" for name in node.output[:])
        return replaced_among(names, self.copied_options)

    def _stored(self, value: ir.Value) -> onnx.TensorProto:
        tensor = stored_tensor(value)
        assert tensor is not None
        proto = self._outline.filled(ir.serde.serialize_tensor(tensor))
        proto.name = value.name or ""
        return proto

    def _read_from_disk(self, value: ir.Value) -> np.ndarray | None:
        if (array := self._outline.elements(ir.serde.serialize_tensor(stored_tensor(value)))) is not None:  # type: ignore[arg-type]
            return array
        tensor = ir.serde.deserialize_tensor(self._stored(value))
        if isinstance(tensor, ir.ExternalTensor):
            with contextlib.suppress(OSError, ValueError):
                return Weights(self._path).in_memory(tensor).numpy() if self._path else None
            return None
        return tensor.numpy()

    def _give_readers(self, graph: ir.Graph, replaced: set[str]) -> Constants | None:
        tensors = {value: tensor for value in values_of(graph) if (tensor := stored_tensor(value)) is not None}
        outside = {value: tensor for value, tensor in tensors.items() if type(tensor) is ir.ExternalTensor}
        read = functools.cache(self._read_from_disk)
        for value in outside:
            value.meta[READER] = functools.partial(read, value)
        if not self._is_configured:
            return None
        names = set(replaced)
        # Before, no option moves a file of weights, and a probe would look for it in the working directory.
        if self._path is None or _runtime.is_at_least(_FIRST_WITH_FOLDER):
            names.update(value.name or "" for value, tensor in outside.items() if tensor.location != INLINE)
        doubtful = {value: tensor for value, tensor in tensors.items() if value.name in names}
        return Constants(doubtful, self._probe, self._stored, self._external) if doubtful else None

    @rewrite.collector_paused()
    def rewrite(self, device: Device | None) -> tuple[Report, list[tuple[str, int | None]]]:
        """Without a device, it restores. Returns the report, and the CUDA kernels in use with their types."""
        self._rewritten = None
        if device and (report := rewrite.report_if_left(self._original, device)):
            return report, []
        had_ours = [node for node in self._nodes if node.domain == DOMAIN and node.op_type in OPERATORS]
        if not device and not had_ours:
            return Report(), []
        is_elsewhere = self._is_configured and self._path and entry(self._options, FOLDER) and self._external
        if is_elsewhere and not _runtime.is_at_least(_FIRST_WITH_FOLDER_FOR_PATHS):
            raise ValueError("the options name a folder of weights, which ONNX Runtime ignores for a path before 1.28")
        must_change = any(device not in OPERATORS[node.op_type].devices for node in had_ours)
        replaced = self._replaced() if self._is_configured else set()
        is_saved = bool(self._options.optimized_model_filepath)  # and may then be loaded without our library
        lean = without_repeats(self._original, self._bodies, replaced)
        if not is_saved and not entry(self._options, _LAYERS_BY_NOTES):
            drop_notes(lean.graph)
        model = protos.from_proto(lean)
        constants = self._give_readers(model.graph, replaced)
        given = {value: value.name for value in values_of(model.graph) if value.name in replaced} if replaced else {}
        is_fixed = self._is_configured and fix_free_dimensions(model.graph, lambda: self._probe, self._external)
        result = (
            rewrite.optimize_in_place(model, portable=is_saved, device=device)
            if device
            else rewrite.restore_in_place(model)
        )
        if constants and constants.reshaped:
            raise ValueError(f"the options give '{constants.reshaped}' another shape or type than the model does")
        if renamed := [name for value, name in given.items() if value.name != name]:
            raise ValueError(f"the options replace '{renamed[0]}', which is also the name of a value outside its body")
        ours = filter(is_ours, nodes_of(*root_graphs(model))) if device == "cuda" else ()
        used: list[tuple[str, int | None]] = [(node.op_type, required_input(node, 0).dtype) for node in ours]
        if result.report.has_changes or (had_ours and (is_fixed or must_change)):
            undeclare_weights(model.graph)
            self._rewritten, self._has_fixed_outputs = protos.to_proto(model), result.has_fixed_outputs
        return result.report, used

    def forms(self) -> Iterator[Form]:
        """The best comes first. There are none if the original is to be loaded."""
        if self._rewritten is None:
            return
        writes_beside = entry(self._options, "ep.context_enable") or entry(self._options, _STATISTICS)
        if self._path is None or entry(self._options, FOLDER) or not (self._external or writes_beside):
            yield Form(self._written(), self._options)
            return
        # A copy of the options can say where the model lies, but it lacks the caller's operator libraries.
        domains = {each.domain for each in self._rewritten.opset_import} - {x.domain for x in self._rewritten.functions}
        if _runtime.is_at_least(_FIRST_WITH_FOLDER) and domains <= _BUILT_IN_DOMAINS:
            yield Form(self._written(), self._options_at(self._path))
        if not writes_beside:
            yield Form(self._written(self._mirror(self._path)), self._options)

    def _options_at(self, path: Path) -> Any:
        options = _runtime.session_options(copy_of(self.copied_options) if self._is_configured else None)
        options.add_session_config_entry(FOLDER, str(path.parent))
        if entry(options, "ep.context_enable") == "1" and not entry(options, "ep.context_file_path"):
            options.add_session_config_entry("ep.context_file_path", str(path.with_name(f"{path.stem}_ctx.onnx")))
        return options

    def _temporary_folder(self) -> Path:
        return Path(
            self._files.enter_context(tempfile.TemporaryDirectory(prefix="ortops-", ignore_cleanup_errors=True))
        )

    def _mirror(self, path: Path) -> Path:
        """A folder with copies of the weights' files, since ONNX Runtime follows no link out of a model's folder."""
        root = self._temporary_folder()
        folder = root / path.parent.name  # A location may lead out of the folder, and back in.
        folder.mkdir(exist_ok=True)
        for location in {ExternalDataInfo(tensor).location for tensor in self._external}:
            if not (target := (folder / location).resolve()).is_relative_to(root.resolve()):
                raise ValueError(f"its weights in {location} cannot be copied")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(Weights(path).find(location), target)
        return folder

    def _written(self, folder: Path | None = None) -> str | bytes:
        assert self._rewritten is not None
        pieces = self._outline.pieces(self._rewritten)
        # Weights that lie outside are looked for beside a file.
        if folder is None and not self._external and self._outline.weight_bytes > _MOST_BYTES_IN_MEMORY:
            with contextlib.suppress(OSError):
                folder = self._temporary_folder()
        if folder is None:
            return b"".join(pieces)
        with tempfile.NamedTemporaryFile(suffix=".onnx", dir=folder, delete=False) as file:
            file.writelines(pieces)
        return os.fspath(file.name)

    def complete_saved_model(self) -> None:
        """ONNX Runtime saves a model without the functions that our kernels have overridden. This adds them again."""
        assert self._rewritten is not None
        functions = [each for each in self._rewritten.functions if each.domain == DOMAIN and each.name in OPERATORS]
        if functions and (path := self._options.optimized_model_filepath):
            kept = {(each.domain, each.name) for each in onnx.load(path, "protobuf", False).functions}
            missing = onnx.ModelProto(functions=[each for each in functions if (each.domain, each.name) not in kept])
            with open(path, "ab") as file:
                file.write(missing.SerializeToString())

    def question_for_stock(self) -> Callable[[], list[Any] | None] | None:
        """For later, since it costs a load and not every caller asks."""
        return None if self._has_fixed_outputs else functools.partial(_outputs_in_stock, self._original, self._probe)


def _outputs_in_stock(model: onnx.ModelProto, probe: Probe) -> list[Any] | None:
    """What ONNX Runtime says of a model's outputs. It learns that with inputs in the place of the weights."""

    def is_weight(tensor: onnx.TensorProto) -> bool:
        return uses_external_data(tensor) and math.prod(tensor.dims) > MAX_CONSTANT_ELEMENTS

    def copy_of_input(name: str, tensor: onnx.TensorProto) -> onnx.NodeProto:
        tensor.name = f"ortops weight {len(inputs)}"
        inputs.append(declaration(tensor))
        return onnx.helper.make_node("Identity", [tensor.name], [name])

    inputs, given = model.graph.input, {each.name for each in model.graph.input}
    for graph in reversed([model.graph, *graphs_in(model.graph)]):
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute and is_weight(node.attribute[0].t):
                node.CopyFrom(copy_of_input(node.output[0], node.attribute[0].t))
        for index in reversed(range(len(graph.initializer))):
            if is_weight(tensor := graph.initializer[index]):
                if graph is not model.graph:
                    graph.node.insert(0, copy_of_input(tensor.name, tensor))
                elif tensor.name not in given:
                    inputs.append(declaration(tensor))
                del graph.initializer[index]
    session = probe.load(model)
    return session and session.get_outputs()
