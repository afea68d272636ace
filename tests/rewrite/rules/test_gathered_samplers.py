"""Linear samplers that are written with Floor, clamps and gathers."""

import collections
import copy
import functools

import numpy as np
import onnx
import pytest
from differential import gathers
from differential.comparison import FORMS, Finding, compare
from fusion_support import IMAGE_AXES, assert_fuses, export, node_of, noise, setting
from rewrite_support import all_nodes, assert_equal_outputs, opset_of, ours, parse, run_ours, run_stock

import ortops
from ortops._cli import main
from ortops.rewrite import optimize_with_report
from ortops.rewrite.rules.gathers import proof as gathered

torch = pytest.importorskip("torch")

GONE = ("Floor", "GatherElements", "GatherND", "Pad")


def taken(image, x, y):
    n, c, _, w = image.shape
    index = (y * w + x).long().reshape(n, 1, -1).expand(-1, c, -1)
    return image.flatten(2).gather(2, index).reshape(n, c, *x.shape[1:])


def indexed(image, x, y):
    return image[torch.arange(image.shape[0])[:, None, None], :, y.long(), x.long()].permute(0, 3, 1, 2)


def corners(x, y):
    for column, across in ((x.floor().long(), x.floor() + 1 - x), (x.floor().long() + 1, x - x.floor())):
        for row, down in ((y.floor().long(), y.floor() + 1 - y), (y.floor().long() + 1, y - y.floor())):
            yield column, row, across * down


def with_zero_frame(image, x, y):
    def limited(index, last):
        index = torch.where(index < 0, torch.zeros_like(index), index)
        return torch.where(index > last, torch.zeros_like(index) + last, index)

    h, w = image.shape[2:]
    framed = torch.nn.functional.pad(image, [1, 1, 1, 1])
    return sum(taken(framed, limited(i + 1, w + 1), limited(j + 1, h + 1)) * t[:, None] for i, j, t in corners(x, y))


def with_range_tests(image, x, y):
    h, w = image.shape[2:]
    result = 0
    for i, j, weight in corners(x, y):
        inside = (i >= 0) & (i < w) & (j >= 0) & (j < h)
        result = result + indexed(image, i.clamp(0, w - 1), j.clamp(0, h - 1)) * (weight * inside)[:, None]
    return result


def with_indices_zeroed_outside(image, x, y):
    h, w = image.shape[2:]
    result = 0
    for i, j, weight in corners(x, y):
        inside = (i >= 0) & (i < w) & (j >= 0) & (j < h)
        i, j = (torch.where(inside, each, torch.zeros_like(each)) for each in (i, j))
        result = result + taken(image, i, j) * torch.where(inside, weight, torch.zeros_like(weight))[:, None]
    return result


def with_clamped_point(image, x, y):
    h, w = image.shape[2:]
    x, y = x.clamp(0, w - 1), y.clamp(0, h - 1)
    left, top = x.long(), y.long()
    right, bottom = (left + 1).clamp(max=w - 1), (top + 1).clamp(max=h - 1)
    rows = [taken(image, left, row).lerp(taken(image, right, row), (x - left)[:, None]) for row in (top, bottom)]
    return rows[0].lerp(rows[1], (y - top)[:, None])


def with_weights_from_clamped_corners(image, x, y):
    """As in many spatial transformers. From the last pixel on it gives 0, which no padding does."""
    h, w = image.shape[2:]
    left, right, top, bottom = ((z.floor() + k).clamp(0, n - 1) for z, n in ((x, w), (y, h)) for k in (0, 1))
    columns, rows = ((left, right - x), (right, x - left)), ((top, bottom - y), (bottom, y - top))
    return sum(taken(image, i, j) * (across * down)[:, None] for i, across in columns for j, down in rows)


def warped(sampler, image, flow):
    h, w = flow.shape[2:]
    return sampler(image, flow[:, 0] + torch.arange(w), flow[:, 1] + torch.arange(h)[:, None])


def flow_inputs(n, h, w):
    return {"image": noise(n, 3, h, w), "flow": noise(n, 2, h, w, scale=3, seed=1)}


def exported(sampler, exporter="ts", dynamic=None, opset=13):
    return export(functools.partial(warped, sampler), flow_inputs(2, 6, 9), exporter, dynamic, opset)


@pytest.mark.parametrize(
    ("sampler", "exporter", "opset", "padding"),
    [
        (with_zero_frame, "ts", 11, b"zeros"),
        (with_clamped_point, "dynamo", 18, b"border"),
        (with_indices_zeroed_outside, "ts", 11, b"zeros"),
        (with_range_tests, "ts", 12, b"zeros"),
    ],
)
def test_it_becomes_one_operator(sampler, exporter, opset, padding):
    model, inputs = exported(sampler, exporter, opset=opset), flow_inputs(2, 6, 9)
    on_pixels = {**inputs, "flow": inputs["flow"].round()}
    optimized, report = assert_fuses(model, ["FieldWarp"], inputs, on_pixels, gone=GONE, tolerance=1e-5)
    assert setting(node_of(optimized, "FieldWarp"), "padding_mode") == padding
    assert "4 gathered corners" in report.entries[0].detail
    assert opset_of(optimized) == opset
    assert_equal_outputs(run_stock(ortops.restore(optimized), inputs), run_stock(model, inputs))


@pytest.mark.parametrize("sampler", [with_range_tests, with_clamped_point])
def test_dynamic_axes(sampler):
    model = exported(sampler, dynamic={"image": IMAGE_AXES, "flow": IMAGE_AXES})
    assert_fuses(model, ["FieldWarp"], flow_inputs(2, 6, 9), flow_inputs(1, 11, 4), gone=GONE)


def test_axes_of_one_name_are_assumed_equal_only_where_the_proof_needs_them():
    def sample(image, points):
        return with_zero_frame(image, points[:, 0], points[:, 1])

    inputs = {"image": noise(2, 3, 6, 9), "points": 3 + noise(2, 2, 4, 5, scale=4)}
    model = export(sample, inputs, dynamic=dict.fromkeys(inputs, IMAGE_AXES), opset=11)
    assert_fuses(model, ["FieldWarp"], inputs, gone=GONE)


def test_a_normalized_grid_is_read_as_it_is():
    def sample(image, grid):
        x, y = (((grid[..., i] + 1) * image.shape[3 - i] - 1) / 2 for i in range(2))
        return with_zero_frame(image, x, y)

    inputs = {"image": noise(2, 3, 6, 9), "grid": noise(2, 4, 5, 2, scale=1.2)}
    optimized, _ = assert_fuses(export(sample, inputs, opset=11), ["GridSample"], inputs)
    assert node_of(optimized, "GridSample").input == ["image", "grid"]


def test_samplers_in_a_row():
    def twice(image, flow):
        return warped(with_zero_frame, warped(with_zero_frame, image, flow), warped(with_clamped_point, flow, flow))

    inputs = flow_inputs(1, 8, 9)
    assert_fuses(export(twice, inputs, opset=11), ["FieldWarp"] * 3, inputs, gone=GONE)


def test_a_look_alike_stays_and_the_report_says_why():
    model = exported(with_weights_from_clamped_corners)
    optimized, report = assert_fuses(model, [], flow_inputs(2, 6, 9), tolerance=0)
    assert optimized.graph.node == model.graph.node
    (entry,) = report.entries
    assert entry.outcome == "left" and "not those of linear interpolation" in entry.detail


def test_a_sampler_of_a_crop_that_may_be_empty_stays():
    def without_last_column(image, x, y):
        h, w = image.shape[2:]
        tests = (((i >= 0) & (i < w - 1) & (j >= 0) & (j < h), i, j, weight) for i, j, weight in corners(x, y))
        return sum(taken(image, i * ok, j * ok) * (weight * ok)[:, None] for ok, i, j, weight in tests)

    model = exported(without_last_column, dynamic={"image": {3: "w"}})
    inputs = {**flow_inputs(2, 6, 9), "image": noise(2, 3, 6, 1)}
    optimized, report = optimize_with_report(model)
    assert "may be empty" in str(report)
    assert_equal_outputs(run_ours(optimized, inputs), run_stock(model, inputs))


def test_without_fusion_it_stays():
    assert ours(ortops.optimize(exported(with_zero_frame), fuse=False)) == []


@pytest.mark.parametrize("odd", [np.nan, np.inf])
def test_a_point_that_is_not_finite_gives_what_the_gathers_give(odd):
    inputs, model = flow_inputs(2, 6, 9), exported(with_range_tests)
    inputs["flow"][0, 0, 2, 3] = odd
    (expected,) = run_stock(model, inputs)
    assert np.isnan(expected[0, :, 2, 3]).all()
    np.testing.assert_allclose(run_ours(ortops.optimize(model), inputs)[0], expected, atol=1e-5, equal_nan=True)


def test_the_check_accepts_it_on_a_wide_image(tmp_path):
    onnx.save(
        export(functools.partial(warped, with_zero_frame), flow_inputs(1, 8, 4000), opset=11), tmp_path / "in.onnx"
    )
    assert main(["optimize", str(tmp_path / "in.onnx"), "-o", str(tmp_path / "out.onnx"), "--check"]) == 0
    assert ours(onnx.load(tmp_path / "out.onnx")) == ["FieldWarp"]


def test_random_samplers_and_look_alikes_keep_their_results():
    counts = collections.Counter()
    for seed in range(16):
        outcome = compare(seed, FORMS, gathers.draw)
        counts.update(outcome if "guarded" in outcome else [])
    assert min(counts[each] for each in ("fused", "nan", *FORMS)) >= 6, counts


def test_the_random_look_alikes_find_weights_that_are_not_checked(monkeypatch):
    monkeypatch.setattr(gathered, "_padding", lambda axes, taps: "border")
    with pytest.raises(Finding):
        for seed in range(1000):
            compare(seed, (), gathers.draw)


def clamped_to_eight(side, count, batch=1):
    """It reads the first 8 × 8 pixels."""
    axis = """low{0} = Floor({0})  up{0} = Add(low{0}, one)  t1{0} = Sub({0}, low{0})  t0{0} = Sub(one, t1{0})
        c0{0} = Clip(low{0}, zero, last)  c1{0} = Clip(up{0}, zero, last)
        i0{0} = Cast<to = 7>(c0{0})  i1{0} = Cast<to = 7>(c1{0})  """
    tap = """at{0}{1} = Concat<axis = 2>(i{0}u, i{1}v)  tap{0}{1} = GatherND<batch_dims = 1>(x, at{0}{1})
        w{0}{1} = Mul(t{0}u, t{1}v)  s{0}{1} = Mul(tap{0}{1}, w{0}{1})  """
    body = "".join([*map(axis.format, "uv"), *map(tap.format, "0011", "0101")])
    return parse(f"""g (float[{batch}, {side}, {side}, 2] x, float[{batch}, {count}, 1] u,
        float[{batch}, {count}, 1] v) => (float[{batch}, {count}, 2] y)
        <float zero = {{0}}, float one = {{1}}, float last = {{7}}> {{
        {body}  y = Sum(s00, s01, s10, s11) }}""")


def few_inputs(side, count):
    return {"x": noise(1, side, side, 2), "u": noise(1, count, 1) * 4 + 3, "v": noise(1, count, 1, seed=1) * 4 + 3}


def is_fused_in_run(optimized, feeds):
    probe = copy.deepcopy(optimized)
    probe.graph.output.add(name=next(node for node in probe.graph.node if node.op_type == "If").input[0])
    return run_ours(probe, feeds)[-1].item()


def test_a_dynamic_batch_is_not_copied_to_cut_it_to_that_of_the_points():
    optimized, _ = assert_fuses(clamped_to_eight(8, 3, "n"), ["FieldWarp"], few_inputs(8, 3))
    assert "Slice" not in [node.op_type for node in all_nodes(optimized) if "x" in node.input]
    assert is_fused_in_run(optimized, few_inputs(8, 3))


@pytest.mark.parametrize("count", [3, 40])
def test_a_part_of_an_image_is_only_copied_for_enough_points(count):
    feeds, pays = few_inputs(12, count), count == 40
    _, report = assert_fuses(clamped_to_eight(12, count), ["FieldWarp"] * pays, feeds)
    assert ("would not pay" in str(report)) != pays
    assert is_fused_in_run(assert_fuses(clamped_to_eight(12, "q"), ["FieldWarp"], feeds)[0], feeds) == pays


def test_an_image_that_the_model_cuts_itself_may_be_copied():
    model, feeds = clamped_to_eight(8, 3, "n"), few_inputs(8, 3) | {"x": noise(2, 8, 8, 2)}
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "frames"
    for node in model.graph.node:
        node.input[:] = ["early" if name == "x" else name for name in node.input]
    model.graph.node.insert(0, onnx.helper.make_node("Slice", ["x", "start", "end"], ["early"]))
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.array([x]), n) for n, x in [("start", 0), ("end", -1)]
    )
    assert is_fused_in_run(assert_fuses(model, ["FieldWarp"], feeds)[0], feeds)
