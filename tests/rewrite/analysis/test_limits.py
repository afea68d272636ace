"""The analysis ends, and what goes wrong in it costs one sampler. The benchmarks measure the time."""

import numpy as np
import pytest
from fusion_support import assert_fuses, noise
from rewrite_support import ours, parse, random_feeds

from ortops.rewrite import optimize_with_report
from ortops.rewrite.analysis import algebra
from ortops.rewrite.analysis.shapes import Shapes
from ortops.rewrite.analysis.site import ARITHMETIC_RULES, SHAPE_RULES
from ortops.rewrite.analysis.tracer import Tracer
from ortops.rewrite.rules import affine_grid, repeats
from ortops.rewrite.rules.samplers import attention, warps

INPUTS = "float[1, 2, 5, 7] x, float[1, 4, 4, 2] field"


def field_model(body, constants="float k0 = {0.9999999}"):
    return parse(f"g ({INPUTS}) => (float[1, 2, 4, 4] y) <{constants}> {{ {body}  y = GridSample(x, grid) }}")


@pytest.mark.parametrize("step", ["Mul(k{0}, k{0})", "Div(k{0}, inverse{0})"])
def test_constants_that_are_squared_again_and_again(step):
    steps = " ".join(f"inverse{i} = Reciprocal(k{i})  k{i + 1} = {step.format(i)}" for i in range(22))
    assert_fuses(field_model(f"{steps}  grid = Mul(field, k22)"), ["FieldWarp"])


def test_integers_that_overflow():
    steps = " ".join(f"k{i + 1} = Mul(k{i}, k{i})" for i in range(40))
    body = f"{steps}  low = Mod(k40, four)  odd = Add(low, four)  scale = Cast<to = 1>(odd)  grid = Div(field, scale)"
    assert_fuses(field_model(body, "int64 k0 = {3}, int64 four = {4}"), ["FieldWarp"])


def test_a_huge_constant_is_not_computed():
    body = "ones = Expand(k0, size)  scale = ReduceMax<keepdims = 0>(ones)  grid = Mul(field, scale)"
    _, report = optimize_with_report(field_model(body, "float k0 = {0.5}, int64[2] size = {1000000, 1000000}"))
    assert len(report.having("fused")) == 1


def test_a_grid_that_is_its_own_square():
    model = parse("""g (float[1, 1, 8, 8] x, float[1, 2, 3] theta, int64[4] size) => (float[1, 1, a, b] y) {
        plain = AffineGrid(theta, size)  grid = Mul(plain, plain)  y = GridSample(x, grid) }""")
    feeds = {"x": noise(1, 1, 8, 8), "theta": noise(1, 2, 3, scale=0.5), "size": np.array([1, 1, 5, 6])}
    assert "stopped at" in str(assert_fuses(model, ["AffineGrid", "GridSample"], feeds)[1])


def test_a_limit_is_reported():
    steps = " ".join(f"g{i + 1} = Neg(g{i})" for i in range(100))
    _, report = assert_fuses(field_model(f"g0 = Mul(field, k0) {steps}  grid = Mul(g100, k0)"), ["FieldWarp"])
    (entry,) = report.entries
    assert "it is too far from the sampler" in entry.detail


def weighted_sum(count):
    steps = " ".join(
        f"s{i} = GridSample(x, field)  t{i} = Mul(s{i}, w)  a{i + 1} = Add(a{i}, t{i})" for i in range(count)
    )
    return parse(f"""g ({INPUTS}, float[1, 1, 4, 4] w) => (float[1, 2, 4] y) <int64[1] last = {{-1}}> {{
        s = GridSample(x, field)  a0 = Mul(s, w)  {steps}  y = ReduceSum<keepdims = 0>(a{count}, last) }}""")


def test_the_work_on_a_long_sum_of_samplers_grows_linearly(monkeypatch):
    construct, counts = algebra.Expr.__init__, []

    def counted(self, terms):
        counts[-1] += 1
        construct(self, terms)

    monkeypatch.setattr(algebra.Expr, "__init__", counted)
    for count in (100, 300):
        counts.append(0)
        optimize_with_report(weighted_sum(count))
    assert counts[1] <= 3 * counts[0] <= 3 * 100 * 50


def steps_of(function, monkeypatch, owner, name):
    original, calls = getattr(owner, name), []
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, lambda *arguments: calls.append(None) or original(*arguments))
        function()
    return len(calls)


@pytest.mark.parametrize("layer", ["Relu(t{0})", "MatMul(t{0}, mix)"])
def test_a_network_before_a_grid_is_not_traced_to_its_start(layer, monkeypatch):
    steps = " ".join(f"m{i} = {layer.format(i)}  t{i + 1} = Add(t{i}, m{i})" for i in range(30))
    model = parse(f"""g (float[1, 2, 5, 7] x, float[1, 4, 4, 32] t0, float[32, 32] mix, float[32, 2] head)
        => (float[1, 2, 4, 4] y) {{ {steps}  grid = MatMul(t30, head)  y = GridSample(x, grid) }}""")
    assert 0 < steps_of(lambda: optimize_with_report(model), monkeypatch, Tracer, "_explain") < 40


def test_the_body_of_a_loop_is_not_derived_again_after_an_edit(monkeypatch):
    steps = " ".join(f"a{i + 1} = Softsign(a{i})" for i in range(50))
    model = parse(f"""g ({INPUTS}, int64 count) => (float[?, ?, ?, ?] y) {{ start = GridSample(x, field)
        y = Loop(count, , start) <body = b (int64 i, bool c, float[1, 2, 4, 4] a0) => (bool d, float[?, ?, ?, ?] z) {{
            d = Identity(c)  {steps}  grid = Neg(field)  z = GridSample(a50, grid) }}> }}""")
    assert 50 < steps_of(lambda: optimize_with_report(model), monkeypatch, Shapes, "_by_rule") < 100
    assert_fuses(model, ["FieldWarp", "GridSample"], random_feeds(model, count=np.array(1)))


def fail(*arguments):
    raise KeyError("planted")


TWO_WARPS = f"""g ({INPUTS}, float[1, 2, 3] theta, float[1, 1, 4, 4] w) => (float[1, 2, 4] y, float[1, 2, 5, 7] z)
    <int64[1] last = {{-1}}> {{
    grid = Neg(field)  s = GridSample(x, grid)  t = Mul(s, w)  y = ReduceSum<keepdims = 0>(t, last)
    size = Shape(x)  plain = AffineGrid(theta, size)  z = GridSample(x, plain) }}"""


@pytest.mark.parametrize(
    ("plant", "operators"),
    [
        (lambda patch: patch.setitem(ARITHMETIC_RULES, "Neg", fail), ["GridSample", "MatrixWarp"]),
        (lambda patch: patch.setattr(warps, "field_warp", fail), ["GridSample", "MatrixWarp"]),
        (lambda patch: patch.setattr(attention, "value_input", fail), ["FieldWarp", "MatrixWarp"]),
        (lambda patch: patch.setitem(SHAPE_RULES, "Neg", fail), ["GridSample", "MatrixWarp"]),
    ],
    ids=["element rule", "fusion", "attention", "shape rule"],
)
def test_a_fault_is_reported_for_its_sampler_and_is_raised_in_strict_mode(plant, operators, monkeypatch):
    plant(monkeypatch)
    with pytest.raises(KeyError, match="planted"):
        optimize_with_report(parse(TWO_WARPS))
    monkeypatch.delenv("ORTOPS_STRICT")
    _, report = assert_fuses(parse(TWO_WARPS), operators)
    assert [entry.node for entry in report.entries if "KeyError: 'planted'" in entry.detail] == ["s"]


def test_a_fault_in_the_search_for_repeats_is_reported(monkeypatch):
    monkeypatch.setattr(repeats, "_may_be_repeated", fail)
    monkeypatch.delenv("ORTOPS_STRICT")
    _, report = assert_fuses(field_model("grid = Neg(field)"), ["FieldWarp"])
    assert "planted" in str(report)


def test_a_fusion_that_equal_axes_make_needless_is_not_written(monkeypatch):
    model = parse("""g (float[n, 2, h, w] x, float[n, h, w, 2] field) => (float[n, 2, h, w] y)
        <float[1, 2, 3] identity = {1, 0, 0, 0, 1, 0}> {
        size = Shape(x)  plain = AffineGrid(identity, size)  grid = Add(plain, field)  y = GridSample(x, grid) }""")
    match, calls = warps._match, []
    monkeypatch.setattr(warps, "_match", lambda *arguments: calls.append(arguments) or match(*arguments))
    assert_fuses(model, ["FieldWarp"], {"x": noise(1, 2, 5, 7), "field": noise(1, 5, 7, 2)}, gone=["Expand"])
    assert len(calls) == 1


def test_a_fault_in_a_replacement_leaves_its_node(monkeypatch):
    monkeypatch.setattr(affine_grid, "emit", fail)
    monkeypatch.delenv("ORTOPS_STRICT")
    optimized, report = optimize_with_report(parse(TWO_WARPS), fuse=False)
    assert ours(optimized) == ["GridSample"] * 2
    assert "planted" in report.having("left")[0].detail


def warps_with_inputs_of_their_own(count):
    inputs = ", ".join(f"float[n, h, w, 2] f{i}" for i in range(count))
    steps = " ".join(f"g{i} = Add(plain, f{i})  x{i + 1} = GridSample(x{i}, g{i})" for i in range(count))
    return parse(f"""g (float[n, 2, h, w] x0, {inputs}) => (float[n, 2, h, w] x{count})
        <float[1, 2, 3] identity = {{1, 0, 0, 0, 1, 0}}> {{
        size = Shape(x0)  plain = AffineGrid(identity, size)  {steps} }}""")


def test_guards_along_a_chain_share_their_test():
    few, many = (optimize_with_report(warps_with_inputs_of_their_own(count))[0] for count in (12, 48))
    assert many.ByteSize() <= 4 * few.ByteSize()
    feeds = {"x0": noise(1, 2, 5, 7), **{f"f{i}": noise(1, 5, 7, 2, scale=0.1, seed=i) for i in range(12)}}
    broadcast = ({**feeds, name: noise(1, 1, 7, 2, scale=0.1)} for name in ("f0", "f11"))
    assert_fuses(warps_with_inputs_of_their_own(12), ["FieldWarp"] * 12, feeds, *broadcast)
