"""Compares one drawn model with what `optimize`, `restore` and `portable` make of it."""

import copy
import functools
import re

import numpy as np
import onnx
import onnxruntime
from rewrite_support import all_nodes, ours

import ortops
from differential.frames import UNROUNDED
from differential.models import draw
from ortops.rewrite import optimize_with_report

TOLERANCES = {np.dtype("f2"): 1e-2}
TOLERANCE = 1e-3
FRAME_TOLERANCE = 0.01  # of one step of uint8, before the rounding
NAMES_DIFFER = "axes of one name must have one length"
FORMS = ("restore", "portable")


class Finding(AssertionError):
    pass


@functools.cache
def _options(kind):
    options = ortops.session_options() if kind == "ours" else onnxruntime.SessionOptions()
    if kind == "unoptimized":
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return options


def _load(model, kind):
    return onnxruntime.InferenceSession(model.SerializeToString(), _options(kind), ["CPUExecutionProvider"])


def _at_ties(stock, feeds, expected):
    """Where stock's own nearest sampler or ArgMax jumps when the inputs move by a rounding error."""
    jumps, random = np.zeros(expected.shape, bool), np.random.default_rng(0)
    for _ in range(16):
        moved = {
            k: v + random.uniform(-3e-6, 3e-6, v.shape).astype("f") if v.dtype == "f" else v for k, v in feeds.items()
        }
        moved = {name: np.asarray(array) for name, array in moved.items()}
        jumps |= np.abs(stock.run(None, moved)[0] - expected) > TOLERANCE
    return jumps


def _nudged_frame(model, feeds, nudge):
    """The output frame if its values were a little larger before they are rounded."""
    model = copy.deepcopy(model)
    number, node = next(each for each in enumerate(model.graph.node) if UNROUNDED in each[1].output)
    node.output[0] = "exact"
    model.graph.node.insert(number + 1, onnx.helper.make_node("Add", ["exact", "nudge"], [UNROUNDED]))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(nudge), "nudge"))
    return _load(model, "stock").run(None, feeds)[0]


def _compare(model, stock, feeds, actual, expected):
    last = model.graph.node[-1]
    is_nearest = last.op_type == "GridSample" and any(each.s == b"nearest" for each in last.attribute)
    for number, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
            raise Finding(f"output {number} is {got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}")
        distance = np.abs(got.astype(float) - wanted)
        differs = ~(distance <= TOLERANCES.get(wanted.dtype, TOLERANCE))
        if differs.any() and number == 0 and (is_nearest or last.op_type in ("ArgMax", "ArgMin")):
            differs &= ~_at_ties(stock, feeds, wanted)
        if differs.any() and number == 0 and any(UNROUNDED in node.output for node in model.graph.node):
            low, high = (_nudged_frame(model, feeds, sign * FRAME_TOLERANCE) for sign in (-1, 1))
            differs &= (got < low) | (got > high)
        if differs.any():
            raise Finding(f"output {number} is off by {distance[differs].max():.3g}")


def _has_no_one_result(model, stock, feeds, expected):
    """Where stock folds a Shape node from a wrong belief, the result depends on its level of optimization."""
    try:
        _compare(model, stock, feeds, _load(model, "unoptimized").run(None, feeds), expected)
    except Exception:
        return True
    return False


def _check_report(optimized, report):
    """What it says was made is there, and nothing of ours is computed from constants alone."""
    made = [entry for entry in report.entries if entry.outcome in ("replaced", "fused")]
    said = {
        x for entry in made if "channels_last" not in entry.detail for x in re.findall(r"[A-Z]\w+", entry.detail)[:1]
    }
    if not said <= set(ours(optimized)):
        raise Finding(f"the report names {said}, but the model has {ours(optimized)}")
    constants = {each.name for each in optimized.graph.initializer}
    constants |= {node.output[0] for node in all_nodes(optimized) if node.op_type == "Constant"}
    if any(node.domain == "ai.onnx.contrib" and constants.issuperset(node.input) for node in all_nodes(optimized)):
        raise Finding("a constant is computed at run time")


def compare(seed, forms=FORMS, draw=draw):
    """Returns what became of the model, or raises."""
    model, writer = draw(seed)
    try:
        stock = _load(model, "stock")
        expected = stock.run(None, writer.feeds)
    except Exception:
        return {"refused by stock"}  # as where it believes a stale declaration

    optimized, report = optimize_with_report(model)
    _check_report(optimized, report)
    candidates = [("optimize", optimized, "ours")]
    if "restore" in forms:
        candidates.append(("restore", ortops.restore(optimized), "stock"))
    if "portable" in forms:
        candidates.append(("portable", ortops.optimize(model, portable=True), "stock"))
    outcome = {
        "compared",
        *(name for name, _, _ in candidates),
        *ours(optimized),
        *["fused"] * bool(report.having("fused")),
    }
    names_differ = any(len(lengths) > 1 for name, lengths in writer.named_lengths.items() if name)
    for name, candidate, kind in candidates:
        try:
            _compare(model, stock, writer.feeds, _load(candidate, kind).run(None, writer.feeds), expected)
        except Exception as error:
            if names_differ and NAMES_DIFFER in str(error):
                outcome.add("error on unequal axes of one name")
            elif _has_no_one_result(model, stock, writer.feeds, expected):
                return {"stock disagrees with itself"}
            else:
                raise Finding(f"seed {seed}, {name}: {error}") from error
    return outcome
