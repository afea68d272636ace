"""A rewrite is never worse than the original, and the report says only what happened."""

import numpy as np
import pytest
from fusion_support import noise
from rewrite_support import assert_equal_outputs, ours, parse, random_feeds, run_ours, run_stock

import ortops
from ortops.rewrite import optimize_with_report

CONSTANTS = """float[1, 1, 2, 2, 2] table = {1, 2, 3, 4, 5, 6, 7, 8}, float[5] scales = {1, 1, 2, 2, 2},
    float[1, 3, 4] theta = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0.5}"""


@pytest.mark.parametrize(
    "body",
    [
        'big = Resize<mode = "linear">(table, , scales)',
        "bent = Erf(table)  size = Shape(x)  big = Resize(bent, , , size)",
        "copy = Dropout(table)  big = Resize(copy, , scales)",
        """yes = Constant<value = bool {1}>()  either = If(yes) <then_branch = a () => (p) { p = Neg(table) },
            else_branch = b () => (q) { q = Abs(table) }>  big = Resize(either, , scales)""",
        "copy = local.Copy(table)  big = Resize(copy, , scales)",
        "size = Shape(x)  grid = AffineGrid(theta, size)  big = GridSample(table, grid)",
    ],
)
def test_what_onnx_runtime_folds_stays_standard(body):
    model = parse(f"""g (float[1, 1, 4, 4, 4] x) => (float[1, 1, 4, 4, 4] y) <{CONSTANTS}> {{ {body}  y = Add(x, big) }}
        @function Copy (a) => (b) {{ b = Identity(a) }}""")
    optimized, report = optimize_with_report(model)
    assert ours(optimized) == []
    assert report.entries and all("computes it once" in entry.detail for entry in report.entries)


def test_a_constant_of_a_dynamic_size_is_not_folded():
    model = parse(f"""g (float[1, 1, d, 4, 4] x) => (float[1, 1, d, 4, 4] y) <{CONSTANTS}> {{
        size = Shape(x)  y = Resize(table, , , size) }}""")
    assert ours(ortops.optimize(model)) == ["Resize"]


def sampler(call, opset=17):
    return parse(
        f"g (float[1, 2, 5, 6, 7] x, float[1, 3, 4, 5, 3] grid) => (float[1, 2, 3, 4, 5] y) {{ y = {call} }}", opset
    )


@pytest.mark.parametrize(
    "attributes",
    [
        'mode = "nearest"',
        'padding_mode = "border", align_corners = 1',
        'mode = "bilinear", padding_mode = "reflection"',
    ],
)
def test_a_standard_sampler_that_was_only_renamed(attributes):
    feeds = {"x": noise(1, 2, 5, 6, 7), "grid": noise(1, 3, 4, 5, 3, scale=1.5)}
    expected = run_stock(sampler(f"GridSample<{attributes.replace('bi', '')}>(x, grid)", 20), feeds)
    assert_equal_outputs(run_ours(ortops.optimize(sampler(f"GridSample3D<{attributes}>(x, grid)")), feeds), expected)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ('GridSample3D<mode = "nearest", interpolation_mode = 0>(x, grid)', "interpolation_mode is not understood"),
        ("GridSample3D<mode = 1>(x, grid)", "mode is not understood"),
        ("GridSample3D<interpolation_mode = 1.0>(x, grid)", "must be 0, 1 or 2"),
        ("GridSample3D(x, grid, grid)", "it has 3 inputs"),
        ('mmcv.grid_sampler<mode = "nearest">(x, grid)', "mode is not understood"),
        ("mmdeploy.grid_sampler<fill = 1.0>(x, grid)", "fill is not understood"),
        ("com.microsoft.GridSample<interpolation_mode = 1>(x, grid)", "interpolation_mode is not understood"),
        ("org.pytorch.aten.grid_sampler<fill = 1.0>(x, grid)", "fill is not understood"),
    ],
)
def test_a_spelling_that_is_not_understood_is_left_and_is_not_portable(call, reason):
    optimized, report = optimize_with_report(sampler(call))
    assert ours(optimized) == [] and reason in report.having("left")[0].detail
    with pytest.raises(ValueError, match="has no standard form"):
        ortops.optimize(sampler(call), portable=True)


@pytest.mark.parametrize(
    ("call", "outcome"),
    [
        ("GridSample<fill = 1>(x, grid)", "left"),
        ("Resize<fill = 1>(x, , grid)", "left"),
        ("AffineGrid<fill = 1>(x, grid)", "left"),
        ("ai.onnx.contrib.GridSample<fill = 1>(x, grid)", "not fused"),
    ],
)
def test_an_attribute_that_is_not_understood_is_a_refusal(call, outcome):
    (entry,) = optimize_with_report(sampler(call, 20))[1].entries
    assert (entry.outcome, entry.detail) == (outcome, "its attribute fill is not understood")


def test_the_report_names_only_what_is_in_the_result():
    model = parse("""g (float[1, 1, 4, 4] x, float[1, 2, 3] theta) => (float[1, 1, 4, 4] y) {
        size = Shape(x)  grid = AffineGrid(theta, size)  first = GridSample(x, grid)
        again = Shape(first)  second = AffineGrid(theta, again)  y = GridSample(x, second) }""")
    assert str(optimize_with_report(model)[1]) == "fused GridSample 'y' -> MatrixWarp (affine)\ntotal: 1 fused"


def test_a_portable_sequence_map_loads():
    model = parse("""g (float[n, 3, h, w] x, float[n, 2, 3] theta) => (float[m, 3, h, w] y) {
        both = SequenceConstruct(x, x)
        moved = SequenceMap<body = each (float[n, 3, h, w] a) => (float[n, 3, h, w] o) {
            size = Shape(a)  grid = AffineGrid(theta, size)  o = GridSample(a, grid) }>(both)
        y = ConcatFromSequence<axis = 0>(moved) }""")
    feeds = random_feeds(model)
    (expected,) = run_stock(model, feeds)
    assert np.count_nonzero(expected)
    assert_equal_outputs(run_stock(ortops.optimize(model, portable=True), feeds), [expected])
