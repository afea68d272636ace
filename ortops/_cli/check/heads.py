"""The original's nodes for a resize that reduces, and whether rounding could have made them choose another label."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from ortops._cli.check.compare import magnitudes, numbers, relative_rounding
from ortops._cli.check.graphs import Piece
from ortops._graph.facts import required_input

_RESIZES = ("Resize", "Upsample", "Resize2D", "ResizeTrilinear")
_REDUCING = ("ResizeArgMax", "ResizeSoftmaxSum")

# Computes a value of the original, with these arrays in place of some that lead to it.
Evaluate = Callable[[ir.Value, dict[ir.Value, np.ndarray]], np.ndarray]


def reduces(piece: Piece) -> bool:
    return any(node.op_type in _REDUCING for node in piece.nodes)


@dataclasses.dataclass(frozen=True)
class Head:
    path: tuple[ir.Node, ...]  # from the resize to the node that reduces it

    @staticmethod
    def ending_in(result: ir.Value, varies: Callable[[ir.Value], bool]) -> Head | None:
        """Goes back to the nearest resize."""
        pending: list[tuple[ir.Value, tuple[ir.Node, ...]]] = [(result, ())]
        seen: set[ir.Node] = set()
        for value, later in pending:
            if (node := value.producer()) is None or node in seen or not varies(value):
                continue
            if node.op_type in _RESIZES:
                return Head((node, *later))
            seen.add(node)
            pending += [(each, (node, *later)) for each in filter(None, node.inputs)]
        return None

    @property
    def values(self) -> set[ir.Value]:
        return {value for node in self.path for value in node.outputs}

    @property
    def gives_labels(self) -> bool:
        return self.path[-1].op_type in ("ArgMax", "ArgMin")

    def ties(self, evaluate: Evaluate, expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
        """Marks where the original's scores for the two labels are within rounding of each other."""
        source = evaluate(required_input(self.path[0], 0), {})
        labels = np.stack([expected, actual])
        scores = self._at(labels, self._scores(evaluate, source, lambda logits: logits))
        # A score's error is a share of the magnitudes that it mixes. A softmax's is a fixed step of its input.
        terms = self._at(labels, self._scores(evaluate, np.abs(source), lambda logits: np.abs(logits) + 1))
        errors = relative_rounding(scores.dtype) / 2 * magnitudes(terms).sum(0)
        with np.errstate(invalid="ignore", over="ignore"):
            return np.asarray(np.abs(numbers(scores[0]) - numbers(scores[1])) <= errors)

    def _scores(
        self, evaluate: Evaluate, source: np.ndarray, in_place_of_softmax: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        given = {required_input(self.path[0], 0): source}
        for node in self.path:
            if node.op_type in ("Softmax", "LogSoftmax"):
                given[node.outputs[0]] = in_place_of_softmax(evaluate(required_input(node, 0), given))
        return evaluate(required_input(self.path[-1], 0), given)

    def _at(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Returns the score that each label names, or NaN where it names none."""
        rows = np.moveaxis(scores, self.path[-1].attributes.get_int("axis", 0), 0)
        indices = labels.reshape(len(labels), *rows.shape[1:])
        inside = np.clip(indices, 0, len(rows) - 1)
        picked = np.take_along_axis(rows, inside, 0)
        picked[inside != indices] = np.nan
        return picked.reshape(labels.shape)
