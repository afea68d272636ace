"""What the report prints."""

from rewrite_support import parse

from ortops.rewrite import optimize_with_report
from ortops.rewrite.report import Entry, Report


def test_equal_lines_are_grouped_and_totals_come_last():
    model = parse("""g (float[1, 2, 6, 6] x, float[1, 6, 6, 2] grid, float[1, 2, 3] theta) => (float[1, 2, 6, 6] y)
        <int64[4] size = {1, 2, 6, 6}> {
        a = GridSample (x, grid)  b = GridSample (a, grid)  c = GridSample (b, grid)
        affine = AffineGrid (theta, size)  y = GridSample (c, affine) }""")
    report = optimize_with_report(model)[1]
    lines = str(report).splitlines()
    assert lines[0] == "replaced GridSample 'a' and 2 more like it -> ai.onnx.contrib::GridSample"
    assert lines[-2:] == ["fused GridSample 'y' -> MatrixWarp (affine)", "total: 3 replaced, 1 fused, 3 not fused"]
    assert len(lines) == 4
    assert [entry.node for entry in report.having("replaced")] == ["a", "b", "c"]


def test_reasons_are_equal_if_only_names_differ():
    reasons = ["the grid's rank at 'p' isn't 4", "the grid's rank at 'q' isn't 4", "the grid's type at 'r' isn't 4"]
    report = Report([Entry("left", "GridSample", node, reason) for node, reason in zip("abc", reasons, strict=True)])
    assert str(report).splitlines() == [
        f"left GridSample 'a' and 1 more like it: {reasons[0]}",
        f"left GridSample 'c': {reasons[2]}",
        "total: 3 left",
    ]
