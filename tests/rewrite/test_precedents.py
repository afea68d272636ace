"""A block that repeats an earlier one is not proved again, and one that only resembles it is."""

import collections
import copy
import random

import numpy as np
import onnx
import pytest
from differential import gathers, models, samplers
from fusion_support import assert_fuses
from onnx import numpy_helper
from rewrite_support import all_nodes, assert_equal_outputs, parse, run_ours

from ortops.rewrite import optimize_with_report, precedents
from ortops.rewrite.rules.gathers import proof
from ortops.rewrite.rules.samplers import attention, correlation, warps

OPPOSITES = {"Add": "Sub", "Sub": "Add", "Mul": "Add", "Floor": "Ceil", "Min": "Max", "Max": "Min", "Less": "Greater"}


def counting(monkeypatch, module, name):
    function, calls = getattr(module, name), []
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(arguments) or function(*arguments))
    return calls


def change_something(graph, choices):
    tensors = [*graph.initializer, *(x.t for node in graph.node for x in node.attribute if x.HasField("t"))]
    numbers = [x for node in graph.node for x in node.attribute if x.name == "align_corners"]
    nodes = [node for node in graph.node if node.op_type in OPPOSITES]
    part = choices.choice([*tensors, *numbers, *nodes] or [None])
    if isinstance(part, onnx.TensorProto) and (array := numpy_helper.to_array(part).copy()).size:
        array.flat[choices.randrange(array.size)] += 1
        part.CopyFrom(numpy_helper.from_array(array, part.name))
    elif isinstance(part, onnx.AttributeProto):
        part.i = 1 - part.i
    elif isinstance(part, onnx.NodeProto):
        part.op_type = OPPOSITES[part.op_type]


def with_twin(model, feeds, choices):
    """Adds a copy with inputs of its own, which mostly differs in one place."""
    for each in model.graph.input:
        each.CopyFrom(
            onnx.helper.make_tensor_value_info(each.name, each.type.tensor_type.elem_type, feeds[each.name].shape)
        )
    twin = onnx.compose.add_prefix_graph(copy.deepcopy(model.graph), "twin_")
    if choices.random() < 0.8:
        change_something(twin, choices)
    model.graph.MergeFrom(twin)
    return {**feeds, **{f"twin_{name}": np.asarray(x * 0.9 if x.dtype == "f" else x) for name, x in feeds.items()}}


def outcome(model, feeds):
    """None if the change has made the model invalid."""
    try:
        optimized, report = optimize_with_report(model)
        onnx.checker.check_model(optimized)
    except (IndexError, ValueError, onnx.checker.ValidationError):
        return None
    written = collections.Counter(node.op_type for node in all_nodes(optimized))
    try:
        return str(report), written, [np.nan_to_num(each) for each in run_ours(optimized, feeds)]
    except Exception:  # ONNX Runtime's errors share no other base
        return str(report), written, []


def compare_twins(generator, seed):
    """Tells whether a match was repeated."""
    model, writer = generator.draw(seed)
    if not writer.feeds.keys() >= {each.name for each in model.graph.input}:
        return False
    feeds = with_twin(model, writer.feeds, random.Random(seed))
    with pytest.MonkeyPatch.context() as patch:
        repeats = counting(patch, precedents, "_repeated")
        recalled = outcome(model, feeds)
        patch.setattr(precedents.Precedents, "recall", lambda self, last: None)
        proved = outcome(model, feeds) if repeats else recalled
    assert (recalled and recalled[:2]) == (proved and proved[:2])
    assert_equal_outputs(recalled[2] if recalled else [], proved[2] if proved else [], tolerance=0)
    return bool(repeats)


@pytest.mark.parametrize("generator", [gathers, models, samplers], ids=lambda each: each.__name__)
def test_a_repeated_match_is_the_one_that_a_proof_finds(generator):
    assert sum(compare_twins(generator, seed) for seed in range(60)) >= 5


def test_a_chain_of_warps_is_proved_once(monkeypatch):
    step = "t{j} = Tanh(t{i})  s{i} = Shape(x{i})  g{i} = AffineGrid(t{j}, s{i})  x{j} = GridSample(x{i}, g{i})"
    steps = " ".join(step.format(i=i, j=i + 1) for i in range(6))
    model = parse(f"g (float[n, 2, h, w] x0, float[n, 2, 3] t0) => (float[n, 2, h, w] x6) {{ {steps} }}")
    calls = counting(monkeypatch, warps, "_match")
    assert_fuses(model, ["MatrixWarp"] * 6)
    assert len(calls) == 2  # The first reads the model's input, and the others a sampler's result.


def test_gathers_are_proved_once(monkeypatch):
    (model, writer), choices = gathers.draw(2), random.Random(0)
    calls = counting(monkeypatch, proof, "fuse")
    fused = len(optimize_with_report(model)[1].having("fused"))
    once, choices.random = len(calls), lambda: 1
    with_twin(model, writer.feeds, choices)
    assert len(optimize_with_report(model)[1].having("fused")) == 2 * fused > 0
    assert len(calls) == 2 * once


def layers_of_attention(count, last_output=""):
    """Each has a bias of its own."""
    step = """v{i} = Add(x{i}, bias{i})  t{i} = Transpose<perm = [0, 3, 1, 2]>(v{i})  g{j} = Tanh(g{i})
        s{i} = GridSample(t{i}, g{j})  m{i} = Mul(s{i}, weights)  r{i} = ReduceSum<keepdims = 0>(m{i}, last)
        q{i} = Transpose<perm = [0, 2, 1]>(r{i})  u{i} = Reshape(q{i}, size)  x{j} = Softsign(u{i})"""
    steps = " ".join(step.format(i=i, j=i + 1) for i in range(count))
    model = parse(f"""g (float[2, 4, 4, 8] x0, float[2, 16, 3, 2] g0, float[2, 1, 16, 3] weights)
        => (float[2, 4, 4, 8] x{count} {last_output}) <int64[1] last = {{-1}}, int64[4] size = {{2, 4, 4, 8}}> {{
        {steps} }}""")
    biases = np.random.default_rng(0).random((count, 8), np.float32)
    model.graph.initializer.extend(numpy_helper.from_array(each, f"bias{i}") for i, each in enumerate(biases))
    return model


def test_layers_of_attention_are_proved_once(monkeypatch):
    calls = counting(monkeypatch, attention.Attention, "_fuse_sum")
    assert_fuses(layers_of_attention(6), ["DeformableAttention"] * 6)
    assert len(calls) == 1


def test_a_layer_whose_samples_are_needed_elsewhere_repeats_no_other():
    assert_fuses(layers_of_attention(4, ", float[2, 8, 16, 3] m3"), [*["DeformableAttention"] * 3, "GridSample"])


def test_correlations_are_proved_once_for_each_kind_of_sum(monkeypatch):
    step = """g{j} = Tanh(g{i})  s{i} = GridSample(x, g{j})  m{i} = Mul(s{i}, features)
        r{i} = {total}<keepdims = 0>(m{i}, {axes})  y{i} = Identity(r{i})"""
    sums = [("ReduceSum", "second")] * 3 + [("ReduceMean", "second")] * 2 + [("ReduceSum", "last")]
    steps = " ".join(step.format(i=i, j=i + 1, total=total, axes=axes) for i, (total, axes) in enumerate(sums))
    outputs = ", ".join(f"float[?, ?, ?] y{i}" for i in range(len(sums)))
    model = parse(f"""g (float[1, 8, 4, 4] x, float[1, 8, 8, 2] g0, float[1, 8, 8, 1] features) => ({outputs})
        <int64[1] second = {{1}}, int64[1] last = {{3}}> {{ {steps} }}""")
    calls = counting(monkeypatch, correlation.Correlation, "_fuse_sum")
    assert_fuses(model, [*["LocalCorrelation"] * 5, "GridSample"])
    assert len(calls) == 3


def test_comparing_along_a_chain_does_not_walk_back_to_its_start(monkeypatch):
    def comparisons(count):
        step = "p{j} = Mul(p{i}, k)  g{i} = Neg(p{j})  x{j} = GridSample(x{i}, g{i})"
        steps = " ".join(step.format(i=i, j=i + 1) for i in range(count))
        text = f"g (float[1, 2, 4, 4] x0, float[1, 4, 4, 2] p0) => (float[1, 2, 4, 4] x{count}) <float k = {{0.75}}>"
        with monkeypatch.context() as patch:
            calls = counting(patch, precedents._Comparison, "_operands")
            optimize_with_report(parse(f"{text} {{ {steps} }}"))
        return len(calls)

    assert 0 < comparisons(120) < 2.5 * comparisons(60)
