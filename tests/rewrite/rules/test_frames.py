"""The casts, scalings, roundings and Transposes of uint8 frames around samplers."""

import collections

import numpy as np
import onnx
import pytest
from differential import frames
from differential.comparison import FORMS, Finding, compare
from fusion_support import assert_fuses, export, node_of, noise, setting
from rewrite_support import all_nodes, assert_equal_outputs, ours, parse, run_ours, run_stock

import ortops
from ortops._cli import main
from ortops.rewrite import optimize_with_report
from ortops.rewrite.rules.frames.framed import Framed

ROUNDED = "r = Round(t)\n c = Clip(r, zero, white)"


def pixels(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


FEEDS = {"frame": pixels(2, 20, 30, 3), "grid": noise(2, 25, 35, 2, scale=1.2)}


def warp(settings="", before="x = Div(planes, white)", after="t = Mul(y, white)", rounding=ROUNDED, more=""):
    return parse(f"""g (uint8[n, h, w, 3] frame, float[n, 25, 35, 2] grid) => (uint8[n, 25, 35, 3] result {more})
        <float zero = {{0}}, float half = {{0.5}}, float one = {{1}}, float mid = {{127.5}}, float white = {{255}}> {{
        floats = Cast <to = 1> (frame)
        planes = Transpose <perm = [0, 3, 1, 2]> (floats)
        {before}
        y = GridSample {f"<{settings}>" if settings else ""} (x, grid)
        {after}
        {rounding}
        bytes = Cast <to = 2> (c)
        result = Transpose <perm = [0, 2, 3, 1]> (bytes)
    }}""")


def op_types(model):
    return [node.op_type for node in all_nodes(model) if node.op_type != "Constant"]


def assert_same_frames(model, feeds, most_ties=1e-3):
    optimized, report = optimize_with_report(model)
    onnx.checker.check_model(optimized, full_check=True)
    (frame, *others), (expected, *rest) = run_ours(optimized, feeds), run_stock(model, feeds)
    assert_equal_outputs(others, rest)
    assert (frame.shape, frame.dtype) == (expected.shape, expected.dtype)
    assert np.abs(frame.astype(int) - expected).max() <= 1 and np.mean(frame != expected) <= most_ties
    return optimized, report


CENTRED = {"before": "d = Div(planes, mid)\n x = Sub(d, one)", "after": "a = Add(y, one)\n t = Mul(a, mid)"}


@pytest.mark.parametrize(
    "spelling",
    [
        {},
        {"settings": 'mode = "cubic"'},
        {"settings": 'padding_mode = "border"', **CENTRED},
        {"rounding": "c = Add(t, half)"},
        {"before": "x = Identity(planes)", "after": "t = Identity(y)", "rounding": "c = Round(t)"},
    ],
)
def test_a_warp_of_frames_is_one_node(spelling):
    optimized, _ = assert_same_frames(warp(**spelling), FEEDS)
    assert op_types(optimized) == ["GridSample"]
    assert setting(node_of(optimized, "GridSample"), "channels_last") == 1


@pytest.mark.parametrize(
    ("spelling", "reason"),
    [
        ({"rounding": "c = Identity(t)"}, "truncated"),
        (CENTRED, "padding"),
        ({"after": "t = Mul(y, mid)"}, "another scale"),
        ({"rounding": "r = Round(t)\n c = Clip(r, one, white)"}, "clamped to less"),
        ({"before": "x = Identity(planes)", "after": "t = Identity(y)", "rounding": "c = Add(t, half)"}, "ties"),
    ],
)
def test_a_look_alike_is_sampled_in_floats(spelling, reason):
    optimized, report = assert_same_frames(warp(**spelling), FEEDS)
    for_cuda = op_types(ortops.optimize(warp(**spelling), device="cuda"))
    assert "Cast" in for_cuda and "Transpose" not in for_cuda
    assert len(op_types(optimized)) == 3, "the conversions take one pass on each side"
    assert any(reason in entry.detail for entry in report.having("not fused"))


def test_nearest_keeps_every_bit_of_a_truncated_scaling():
    spelling = {**CENTRED, "settings": 'mode = "nearest", padding_mode = "border"', "rounding": "c = Identity(t)"}
    plain = warp(spelling["settings"])
    assert not np.array_equal(run_stock(warp(**spelling), FEEDS)[0], run_stock(plain, FEEDS)[0])
    assert_same_frames(warp(**spelling), FEEDS, most_ties=0)


@pytest.mark.parametrize("value", ["float[n, 3, h, w] x", "float[n, 3, 25, 35] y"])
def test_floats_that_are_read_elsewhere_stay(value):
    assert_same_frames(warp(more=f", {value}"), FEEDS)


def test_a_resize_of_frames_is_one_node():
    model = parse("""g (uint8[1, h, w, 3] frame) => (uint8[1, 37, 53, 3] result) <int64[4] size = {1, 3, 37, 53}> {
        planes = Transpose <perm = [0, 3, 1, 2]> (frame)
        x = Cast <to = 1> (planes)
        y = Resize <mode = "linear"> (x, "", "", size)
        pixels = Transpose <perm = [0, 2, 3, 1]> (y)
        r = Round(pixels)
        result = Cast <to = 2> (r)
    }""")
    optimized, _ = assert_same_frames(model, {"frame": pixels(1, 20, 30, 3)}, most_ties=0.01)
    assert op_types(optimized) == ["Resize"] and op_types(ortops.optimize(model, device="cuda")) == ["Resize2D"]


@pytest.mark.parametrize("size", ["1, 100, w", "1, h, w", "n, h, w"])
def test_a_frame_of_any_size_is_shrunk_before_it_is_scaled(size):
    model = parse(f"""g (uint8[{size}, 3] frame) => (float[?, 3, ?, ?] y)
        <float[4] scales = {{1, 1, 0.25, 0.3}}, float white = {{255}}> {{
        planes = Transpose <perm = [0, 3, 1, 2]> (frame)
        floats = Cast <to = 1> (planes)
        x = Div(floats, white)
        y = Resize <mode = "linear"> (x, "", scales)
    }}""")
    optimized, _ = assert_fuses(model, ["Resize2D"], {"frame": pixels(1, 100, 41, 3)}, device="cuda")
    assert op_types(optimized)[:3] == ["Cast", "Resize2D", "Div"]


def test_a_frame_without_a_batch():
    def warped(frame, grid):
        y = torch.nn.functional.grid_sample(frame.permute(2, 0, 1)[None].float() / 255, grid, align_corners=False)
        return (y.clamp(0, 1) * 255).round().byte()[0].permute(1, 2, 0)

    torch, feeds = pytest.importorskip("torch"), {name: x[0] if name == "frame" else x[:1] for name, x in FEEDS.items()}
    optimized, _ = assert_same_frames(export(warped, feeds), feeds)
    assert op_types(optimized) == ["Reshape", "GridSample", "Reshape"]


def colour_table(exporter, dynamic=None):
    torch = pytest.importorskip("torch")
    table = torch.from_numpy(noise(1, 3, 9, 9, 9, scale=0.6) + 0.5)

    def graded(frame):
        colours = frame.permute(0, 3, 1, 2).float() / 127.5 - 1
        grid = colours.permute(0, 2, 3, 1).unsqueeze(1)
        found = torch.nn.functional.grid_sample(table, grid, padding_mode="border", align_corners=True).squeeze(2)
        return (found.clamp(0, 1) * 255).round().to(torch.uint8).permute(0, 2, 3, 1)

    return export(graded, {"frame": pixels(1, 20, 30, 3)}, exporter, dynamic)


@pytest.mark.parametrize(("exporter", "dynamic"), [("ts", None), ("dynamo", {"frame": {1: "h", 2: "w"}})])
def test_a_colour_table_reads_the_frame_itself(exporter, dynamic):
    model, feeds = colour_table(exporter, dynamic), {"frame": pixels(1, *((40, 50) if dynamic else (20, 30)), 3)}
    optimized, _ = assert_same_frames(model, feeds)
    assert ours(optimized) == ["FieldWarp"] and not {"Cast", "Round", "Clip", "Div"} & set(op_types(optimized))
    assert setting(node_of(optimized, "FieldWarp"), "channels_last") == 1
    restored = run_stock(ortops.restore(optimized), feeds)[0]
    assert np.mean(restored != run_stock(model, feeds)[0]) <= 1e-3


@pytest.mark.parametrize("make", [warp, lambda: colour_table("ts")])
def test_the_check_accepts_it(make, tmp_path):
    onnx.save(make(), tmp_path / "in.onnx")
    assert main(["optimize", str(tmp_path / "in.onnx"), "-o", str(tmp_path / "out.onnx"), "--check"]) == 0


def test_random_conversions_keep_their_results():
    counts = collections.Counter()
    for seed in range(40):
        counts.update(compare(seed, FORMS[seed % 8 :][:1], frames.draw))
    assert counts["compared"] >= 36 and counts["fused"] >= 26, counts


def test_the_random_conversions_find_a_fold_that_is_not_proved(monkeypatch):
    monkeypatch.setattr(Framed, "_why_not_uint8", lambda self, before, after: None)
    with pytest.raises(Finding):
        for seed in range(1000):
            compare(seed, (), frames.draw)
