"""Compares one drawn model with what `optimize`, `restore`, `portable` and the drop-in session make of it.

The right result is that of stock ONNX Runtime with its optimizations off.
"""

import copy
import dataclasses
import functools
import random
import re

import numpy as np
import onnx
import onnxruntime
from rewrite_support import all_nodes, is_guarded, ours

import ortops
from differential import variants
from differential.frames import UNROUNDED
from differential.models import draw
from ortops._inference.skeleton import graphs_in
from ortops.rewrite import optimize_with_report

TOLERANCES = {np.dtype("f2"): 1e-2}
TOLERANCE = 1e-3
FLIPPED_SHARE = 0.005  # of the coordinates that stock rounds to float16, those that float32's last bit tips over
FRAME_TOLERANCE = 0.01  # of one step of uint8, before the rounding
FORMS = ("restore", "portable", "session")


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
    """Where stock's own nearest sampler jumps when the inputs move by a rounding error."""
    jumps, random = np.zeros(expected.shape, bool), np.random.default_rng(0)
    for _ in range(16):
        moved = {
            k: v + random.uniform(-3e-6, 3e-6, v.shape).astype("f") if v.dtype == "f" else v for k, v in feeds.items()
        }
        moved = {name: np.asarray(array) for name, array in moved.items()}
        jumps |= np.abs(stock.run(None, moved)[0] - expected) > TOLERANCE
    return jumps


def _with_outputs(model, feeds, names):
    model = copy.deepcopy(model)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return _load(model, "unoptimized").run(names, feeds)


def _score_alike(model, feeds, *labels):
    """Where stock's scores for the two labels are within rounding, or it has made a NaN out of an infinite score."""
    last = model.graph.node[-1]
    axis = next((each.i for each in last.attribute if each.name == "axis"), 0)
    # A Softmax turns the rounding of huge scores into 0 and 1.
    logits = [x.input[0] for x in model.graph.node if x.op_type.endswith("Softmax") and x.output[0] == last.input[0]]
    is_alike = np.zeros(labels[0].size, bool)
    for found in _with_outputs(model, feeds, [last.input[0], *logits]):
        scores = np.moveaxis(found, axis, 0).reshape(found.shape[axis], -1)
        first, second = (np.take_along_axis(scores, each.reshape(1, -1), 0)[0] for each in labels)
        rounding = 16 * np.finfo(scores.dtype).eps if scores.dtype != np.float16 else 2e-3
        is_alike |= np.isclose(first, second, rounding, rounding) | np.isnan(scores).any(0)
    return is_alike.reshape(labels[0].shape)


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
        differs = ~np.isclose(got, wanted, 0, TOLERANCES.get(wanted.dtype, TOLERANCE), equal_nan=True)
        if differs.any() and number == 0 and is_nearest:
            differs &= ~_at_ties(stock, feeds, wanted)
        if differs.any() and number == 0 and last.op_type in ("ArgMax", "ArgMin"):
            differs &= ~_score_alike(model, feeds, got, wanted)
        if differs.any() and number == 0 and any(UNROUNDED in node.output for node in model.graph.node):
            low, high = (_nudged_frame(model, feeds, sign * FRAME_TOLERANCE) for sign in (-1, 1))
            differs &= (got < low) | (got > high)
        if wanted.dtype == np.float16 and differs.sum() < differs.size * FLIPPED_SHARE:
            continue
        if differs.any():
            raise Finding(f"output {number} has {got[differs][0]} for {wanted[differs][0]}")


def _stock_is_wrong(model, feeds):
    """See docs/differences.md: a coordinate is infinite, as after dividing by 0, or an aligned grid has one row."""
    grids = [node.input[1] for node in model.graph.node if node.op_type == "GridSample"]
    aligned = [
        x.output[0] for x in model.graph.node if x.op_type == "AffineGrid" and any(each.i for each in x.attribute)
    ]
    names = list({*grids, *aligned})
    arrays = dict(zip(names, _with_outputs(model, feeds, names), strict=True)) if names else {}
    return any(not np.isfinite(arrays[x]).all() for x in grids) or any(1 in arrays[x].shape[1:] for x in aligned)


def _run(session, feeds):
    """None if it refuses them."""
    try:
        return session.run(None, feeds)
    except Exception:
        return None


def _agrees(*arguments):
    try:
        _compare(*arguments)
    except Finding:
        return False
    return True


@dataclasses.dataclass
class Stock:
    model: onnx.ModelProto
    plain: onnxruntime.InferenceSession
    optimizing: onnxruntime.InferenceSession

    def results(self, feeds):
        """Those that count as right, or none if it refuses the inputs. Its optimizations may change ours as its own."""
        found = [_run(each, feeds) for each in (self.plain, self.optimizing)]
        return [] if None in found else found[: 1 + (not _agrees(self.model, self.plain, feeds, *found))]

    def judge(self, session, feeds, results):
        actual = session.run(None, feeds)
        if not any(_agrees(self.model, self.optimizing, feeds, actual, each) for each in results[1:]):
            _compare(self.model, self.plain, feeds, actual, results[0])


def _check_session(model, feeds, choices):
    make_options, content = variants.configured(model, feeds, choices), model.SerializeToString()
    plain = make_options()
    plain.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        stock = Stock(model, *(onnxruntime.InferenceSession(content, each) for each in (plain, make_options())))
    except Exception:
        return
    session = ortops.InferenceSession(content, make_options())
    if session.report.note:
        raise Finding(session.report.note)
    if len(results := stock.results(feeds)) != 1 or not all(np.isfinite(each).all() for each in results[0]):
        return
    stock.judge(session, feeds, results)
    described = [
        [(x.name, x.type, x.shape) for x in (*each.get_inputs(), *each.get_outputs())]
        for each in (session, stock.optimizing)
    ]
    true_shapes = [None] * len(session.get_inputs()) + [list(each.shape) for each in results[0]]
    for got, wanted, true in zip(*described, true_shapes, strict=True):
        if got != wanted and got != (*wanted[:2], true):
            raise Finding(f"the session describes {got}, and stock {wanted}")


def _check_report(optimized, report):
    """What it says was made is there, and nothing of ours is computed from constants alone."""
    made = [entry for entry in report.entries if entry.outcome in ("replaced", "fused")]
    said = {name for entry in made for name in re.findall(r"[A-Z]\w+", entry.detail)[:1]}
    if not said <= set(ours(optimized)):
        raise Finding(f"the report names {said}, but the model has {ours(optimized)}")
    constants = {each.name for each in optimized.graph.initializer}
    constants |= {node.output[0] for node in all_nodes(optimized) if node.op_type == "Constant"}
    if any(node.domain == "ai.onnx.contrib" and constants.issuperset(node.input) for node in all_nodes(optimized)):
        raise Finding("a constant is computed at run time")


def compare(seed, forms=FORMS, draw=draw):
    """Returns what became of the model, or raises."""
    model, writer = draw(seed)
    return compare_model(model, writer.feeds, forms, seed)


def compare_model(model, feeds, forms=FORMS, seed=0):
    try:
        stock = Stock(model, _load(model, "unoptimized"), _load(model, "stock"))
    except Exception:
        return {"refused by stock"}
    if not (results := stock.results(feeds)):
        return {"refused by stock"}  # as where it believes a stale declaration

    optimized, report = optimize_with_report(model)
    _check_report(optimized, report)
    outcome = {"compared", "optimize", *forms, *ours(optimized), *["fused"] * bool(report.having("fused"))}
    outcome.update(["stock disagrees with itself"] * (len(results) > 1), ["guarded"] * is_guarded(optimized))
    choices, step = random.Random(seed), "optimize"

    @functools.cache
    def unfused():
        replaced = ortops.optimize(model, fuse=False)
        return _load(replaced, "ours") if ours(replaced) else stock.plain

    try:
        session = _load(optimized, "ours")
        stock.judge(session, feeds, results)
        others = [*variants.other_shapes(model, feeds, choices)]
        if "ResizeArgMax" in outcome:
            others += (("masked", each) for each in variants.with_masked_scores(model, feeds, choices))
        for step, other in others if len(results) == 1 else ():
            if len(found := stock.results(other)) == 1 and not _stock_is_wrong(model, other):
                outcome.add(step)
                # In a body, _stock_is_wrong sees nothing. What a length of 1 can spoil is a fusion.
                is_hidden = step == "broadcast" and any(
                    x.op_type == "GridSample" for body in graphs_in(model.graph) for x in body.node
                )
                stock.judge(session, other, [unfused().run(None, other)] if is_hidden else found)
        for other in variants.with_nan(model, feeds, choices) if "fused" in outcome else ():
            # Stock's samplers make up a value for a NaN coordinate, so here our kernels without fusion are right.
            if found := _run(unfused(), other):
                outcome.add(step := "nan")
                _compare(model, unfused(), other, session.run(None, other), found)
        for step in forms:
            if step == "session":
                _check_session(model, feeds, choices)
            else:
                standard = ortops.restore(optimized) if step == "restore" else ortops.optimize(model, portable=True)
                stock.judge(_load(standard, "stock"), feeds, results)
    except Exception as error:
        raise Finding(f"seed {seed}, {step}: {error}") from error
    return outcome
