"""Reads values from inside a model, a few at a time."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper

from ortops._cli.check.bench import Bench
from ortops._cli.check.graphs import Side, result_name
from ortops._cli.errors import CommandError
from ortops._cli.session import Arrays

# The model runs once for each batch of this many elements, which are held at the same time.
_BATCH_ELEMENTS = 1 << 26
_LOOP_CONTROLS = 2  # the trip count and the condition
_LAST = "ortops.last"

Values = dict[ir.Value, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Tap:
    """Values as they were when `graph` last ran. It is the main graph or a body, and they may come from outside it."""

    graph: ir.Graph
    values: Sequence[ir.Value]


@dataclasses.dataclass(frozen=True)
class Taps:
    side: Side
    bench: Bench
    feeds: Arrays
    element_type: Callable[[ir.Value], ir.DataType | None] = lambda value: None  # needed only for bodies

    def read(self, taps: Sequence[Tap]) -> Iterator[Values | str]:
        """Yields each tap's arrays, or the reason why there are none."""
        batch: list[Tap] = []
        held: dict[ir.Value, int] = {}
        for tap, sizes in zip(taps, self._sizes(taps), strict=True):
            if batch and sum((held | sizes).values()) > _BATCH_ELEMENTS:
                yield from self._read_batch(batch, "Identity")
                batch, held = [], {}
            batch.append(tap)
            held |= sizes
        if batch:
            yield from self._read_batch(batch, "Identity")

    def _sizes(self, taps: Sequence[Tap]) -> Iterator[dict[ir.Value, int]]:
        for sizes in self._read_batch(taps, "Size") if len(taps) > 1 else [{} for _ in taps]:
            yield {} if isinstance(sizes, str) else {value: int(size) for value, size in sizes.items()}

    def _read_batch(self, taps: Sequence[Tap], op_type: str) -> Iterator[Values | str]:
        try:
            model = _TappedModel(self.side, taps, op_type, self.element_type)
            arrays = self.bench.run(model.proto, self.side.title, self.feeds)[1]
        except CommandError as error:
            if len(taps) == 1:
                yield str(error)
                return
        else:
            yield from (model.unpack(tap, arrays) for tap in taps)
            return
        # One tap that cannot be read must not hide the others.
        yield from self._read_batch(taps[: len(taps) // 2], op_type)
        yield from self._read_batch(taps[len(taps) // 2 :], op_type)


class _TappedModel:
    """A copy whose outputs are an operator's results on the tapped values, without the nodes that these do not need."""

    def __init__(
        self, side: Side, taps: Sequence[Tap], op_type: str, element_type: Callable[[ir.Value], ir.DataType | None]
    ) -> None:
        self._side, self._op_type, self._element_type = side, op_type, element_type
        self.proto = copy.deepcopy(side.proto)
        self.proto.ir_version = max(self.proto.ir_version, onnx.IR_VERSION_2019_1_22)
        graph = self.proto.graph
        del graph.output[:]
        graph.initializer.append(onnx.numpy_helper.from_array(np.array(-1, np.int64), _LAST))

        # No value stands for a constant, which tells whether the graph ran.
        self._names: dict[tuple[ir.Graph, ir.Value | None], str] = {}
        for key in dict.fromkeys((tap.graph, value) for tap in taps for value in (None, *tap.values)):
            self._names[key] = self._expose(*key, result_name(len(self._names)))

        wanted = [value for tap in taps for value in tap.values]
        wanted += [value for tap in taps for owner, _ in self._path(tap.graph) for value in owner.outputs]
        needed = set(side.cut(wanted, lambda value: False).nodes)
        for index, node in reversed(list(enumerate(side.model.graph))):
            if node not in needed:
                del graph.node[index]

    def unpack(self, tap: Tap, arrays: Arrays) -> Values | str:
        if not arrays[self._names[tap.graph, None]].size:
            return "its branch or loop never ran"
        if any(self._names[tap.graph, value] not in arrays for value in tap.values):
            return "it reads a value that is not a tensor"
        return {value: arrays[self._names[tap.graph, value]] for value in tap.values}

    def _path(self, graph: ir.Graph) -> list[tuple[ir.Node, ir.Graph]]:
        """The control flow around a graph, outermost first, with the bodies that lead to it."""
        owner = self._side.owners.get(graph)
        return [] if owner is None or owner.graph is None else [*self._path(owner.graph), (owner, graph)]

    def _expose(self, site: ir.Graph, value: ir.Value | None, name: str) -> str:
        graph, path = self.proto.graph, self._path(site)
        dtype: ir.DataType | None = ir.DataType.INT64
        if path and value is not None and self._op_type != "Size" and not (dtype := self._element_type(value)):
            raise CommandError(f"the type of '{value.name}' is unknown")
        nothing = f"{name}.nothing"
        if path:
            graph.initializer.append(helper.make_tensor(nothing, dtype or 0, [0], []))
        source = _LAST if value is None else value.name or ""
        _carry_out(graph, path, helper.make_node(self._op_type, [source], []), name, nothing, dtype or 0)
        graph.output.add(name=name)
        return name


def _carry_out(
    graph: onnx.GraphProto,
    path: Sequence[tuple[ir.Node, ir.Graph]],
    read: onnx.NodeProto,
    name: str,
    previous: str,
    dtype: int,
) -> None:
    """Makes `name` in `graph` the last result of `read` at the end of `path`, or `previous` if it never gets there."""
    if not path:
        read.output.append(name)
        graph.node.append(read)
        return
    owner, inner = path[0]
    assert owner.graph is not None
    node = graph.node[list(owner.graph).index(owner)]
    bodies = {each.name: each.g for each in node.attribute if each.HasField("g")}
    body = bodies.pop(next(key for key in bodies if owner.attributes[key].value is inner))
    latest = helper.make_tensor_value_info(f"{name}.latest", dtype, None)
    if node.op_type == "Loop":
        node.input.extend([""] * (_LOOP_CONTROLS - len(node.input)))
        carried = len(node.input) - _LOOP_CONTROLS
        node.input.append(previous)
        node.output.insert(carried, name)
        previous = f"{name}.previous"
        body.input.append(helper.make_tensor_value_info(previous, dtype, None))
        body.output.insert(1 + carried, latest)
    elif node.op_type == "If":
        node.output.append(name)
        body.output.append(latest)
        for other in bodies.values():
            other.node.append(helper.make_node("Identity", [previous], [latest.name]))
            other.output.append(latest)
    elif node.op_type in ("Scan", "SequenceMap"):
        node.output.append(f"{name}.all")
        body.output.append(latest)
        for attribute in node.attribute:
            if attribute.name in ("scan_output_axes", "scan_output_directions"):
                attribute.ints.append(0)
        graph.node.append(
            helper.make_node("Gather" if node.op_type == "Scan" else "SequenceAt", [f"{name}.all", _LAST], [name])
        )
    else:
        raise CommandError(f"it is in the body of a {node.op_type}")
    _carry_out(body, path[1:], read, latest.name, previous, dtype)
