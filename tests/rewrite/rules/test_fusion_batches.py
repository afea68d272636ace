"""One image for many grids and one grid for many images, and grids whose axes a Reshape joins or cuts."""

import numpy as np
import pytest
from fusion_support import IMAGE_AXES, all_of, assert_fuses, batch_of, export, node_of, noise, setting
from rewrite_support import all_nodes, ours, parse, run_ours

import ortops

torch = pytest.importorskip("torch")
pad, affine_grid = torch.nn.functional.pad, torch.nn.functional.affine_grid


def sample(image, grid):
    return torch.nn.functional.grid_sample(image, grid, align_corners=True)


def pixels(height, width):
    """[H, W, 2], x first."""
    return torch.stack(torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")[::-1], -1).float()


def normalized(points, image):
    x, y = points.unbind(-1)
    return torch.stack([x / (image.shape[3] - 1), y / (image.shape[2] - 1)], -1) * 2 - 1


def crop_grid(theta):
    return affine_grid(theta, [theta.shape[0], 3, 4, 6], align_corners=True)


def read_directly(model, name):
    """The operators that read more of an input than its shape."""
    return {node.op_type for node in all_nodes(model) if name in node.input} - {"Shape"}


REPEATS = {
    "expand": lambda x, n: x.expand(n, -1, -1, -1),
    "repeat": lambda x, n: x.repeat(n, 1, 1, 1),
    "new axis": lambda x, n: x[:, None].expand(-1, n, -1, -1, -1).flatten(0, 1),
    "index": lambda x, n: x[torch.zeros(n, dtype=torch.int64)],
    "pad after": lambda x, n: pad(x.expand(n, -1, -1, -1), [0, 0, 0, 0], "replicate"),
    "pad before": lambda x, n: pad(x, [0, 0, 0, 0]).expand(n, -1, -1, -1),
}


def crop_inputs(n, h=9, w=11):
    return {"image": noise(1, 3, h, w), "theta": np.eye(2, 3, dtype=np.float32) * 0.6 + noise(n, 2, 3, scale=0.2)}


@pytest.mark.parametrize(("exporter", "dynamic"), [("ts", False), ("ts", True), ("dynamo", False)])
def test_crops_read_one_image(exporter, dynamic):
    crops = [lambda x, theta, f=f: sample(f(x, theta.shape[0]), crop_grid(theta)) for f in REPEATS.values()]
    feeds = [crop_inputs(5), *([crop_inputs(1), crop_inputs(2, 6, 14)] if dynamic else [])]
    axes = {"image": {2: "h", 3: "w"}, "theta": {0: "n"}} if dynamic else None
    optimized, report = assert_fuses(export(all_of(crops), feeds[0], exporter, axes), None, *feeds)
    assert set(ours(optimized)) == read_directly(optimized, "image") - {"Unsqueeze"} == {"MatrixWarp"}
    assert {entry.detail for entry in report.having("fused")} == {
        "MatrixWarp (affine)",
        "MatrixWarp (one image for the batch)",
    }


def test_an_image_whose_batch_may_be_one_or_the_grids():
    inputs = crop_inputs(4)
    axes = {"image": {0: "m"}, "theta": {0: "n"}}
    model = export(lambda x, theta: sample(REPEATS["expand"](x, theta.shape[0]), crop_grid(theta)), inputs, "ts", axes)
    optimized, _ = assert_fuses(model, ["MatrixWarp"], inputs, {**inputs, "image": noise(4, 3, 9, 11)}, gone=["Expand"])
    assert run_ours(optimized, crop_inputs(0))[0].shape == (0, 3, 4, 6)


def test_an_image_is_prepared_once():
    def crops(x, theta):
        frames = (x.repeat(theta.shape[0], 1, 1, 1) - torch.tensor([0.1, 0.2, 0.3])[:, None, None]) / 0.7
        return sample(pad(frames, [1, 2, 0, 1], value=0.5), crop_grid(theta))

    optimized, _ = assert_fuses(export(crops, crop_inputs(5)), ["MatrixWarp"], crop_inputs(5), gone=["Tile"])
    assert read_directly(optimized, "image") == {"Sub"}


def test_a_pad_by_nothing_goes_whatever_comes_before():
    model = export(lambda x, theta: sample(pad(x.transpose(2, 3), [0] * 4), crop_grid(theta)), crop_inputs(1))
    assert_fuses(model, ["MatrixWarp"], crop_inputs(1), gone=["Pad"])


def test_a_pad_that_shifts_stays():
    model = export(lambda x, theta: sample(pad(x, [1, -1, 0, 0]), crop_grid(theta)), crop_inputs(1))
    assert read_directly(assert_fuses(model, ["MatrixWarp"], crop_inputs(1))[0], "image") == {"Pad"}


GRIDS = {
    "GridSample": lambda image, field: field.tanh(),
    "FieldWarp": lambda image, field: normalized(pixels(9, 11) + field, image),
    "WindowSample": lambda image, field: normalized(field[:, :, :1] + 4 + pixels(1, 3), image),
}


@pytest.mark.parametrize("operator", GRIDS)
@pytest.mark.parametrize("shared", ["image", "field"])
def test_every_sampler_takes_a_batch_of_one(operator, shared):
    def warp(image, field):
        grid = GRIDS[operator](image, field)
        if shared == "image":
            return sample(image.repeat(grid.shape[0], 1, 1, 1), grid)
        return sample(image, grid.expand(image.shape[0], -1, -1, -1))

    def inputs(n):
        return {"image": noise(n ** (shared != "image"), 3, 9, 11), "field": noise(n ** (shared != "field"), 9, 11, 2)}

    model = export(warp, inputs(3), "ts", {"field" if shared == "image" else "image": {0: "n"}})
    optimized, _ = assert_fuses(model, [operator], inputs(3), inputs(1), inputs(4), gone=["Tile"])
    assert node_of(optimized, operator).input[0] == "image"
    assert batch_of(optimized, node_of(optimized, operator).input[shared == "field"], inputs(4)) == 1


@pytest.mark.parametrize(
    "images",
    [
        lambda x: x.repeat(2, 1, 1, 1),
        lambda x: x.repeat_interleave(2, 0),
        lambda x: x[:1].expand(4, -1, -1, -1) * torch.arange(1.0, 5).view(4, 1, 1, 1),
        lambda x: pad(x[:1].expand(3, -1, -1, -1), [0, 0, 0, 0, 0, 0, 1, 0]),
        lambda x: torch.cat([x[:1], x[:1], x[:1], x[1:]]),
        lambda x: x[:, :1].expand(-1, 4, -1, -1).transpose(0, 1)[:, :, :, :7].flip(1),
        lambda x: x[:1].expand(4, -1, -1, -1).reshape(3, 4, 9, 11).transpose(0, 1),
    ],
    ids=["tiled", "interleaved", "scaled apart", "padded batch", "stacked", "other axis", "reshaped"],
)
def test_batches_that_only_look_repeated_keep_their_results(images):
    inputs = {**crop_inputs(4), "image": noise(2, 3, 9, 11)}
    assert_fuses(export(lambda x, theta: sample(images(x), crop_grid(theta)), inputs), ["MatrixWarp"], inputs)


def test_the_batch_survives_when_both_sides_are_repeated():
    model = parse("""g (float[1,2,5,7] x, float[1,3,4,2] points, int64[4] times) => (float[?,2,3,4] y) {
        images = Tile(x, times)  grids = Tile(points, times)  y = GridSample(images, grids) }""")
    feeds = {"x": noise(1, 2, 5, 7), "points": noise(1, 3, 4, 2), "times": np.array([3, 1, 1, 1])}
    assert_fuses(model, ["GridSample"], feeds)


def test_a_repeat_stays_if_it_alone_gives_the_batch():
    model = parse("""g (float[1,2,5,7] x, float[n,3,4,2] grid) => (float[?,2,3,4] y) <int64[4] times = {3, 1, 1, 1}> {
        images = Tile(x, times)  y = ai.onnx.contrib.GridSample(images, grid) }""")
    feeds = {"x": noise(1, 2, 5, 7), "grid": noise(1, 3, 4, 2)}
    np.testing.assert_array_equal(run_ours(ortops.optimize(model), feeds), run_ours(model, feeds))


def flow_as_a_list(image, flow):
    points = (pixels(*image.shape[2:]) + flow).flatten(1, 2)
    return sample(image, normalized(points, image)[:, None])


def flow_added_to_a_flat_grid(image, flow):
    return sample(image, normalized(pixels(*image.shape[2:]).view(-1, 1, 2) + flow.flatten(1, 2)[:, :, None], image))


def flow_with_its_rows_cut(image, flow):
    return sample(image, normalized((pixels(8, 12) + flow).view(-1, 16, 6, 2), image))


def flow_in_another_shape(image, flow):
    return sample(image, normalized(pixels(8, 12) + flow, image).view(-1, 12, 8, 2))


def flow_of_clips(image, flow):
    clips = flow.view(-1, 2, *flow.shape[1:]) * 0.5 + pixels(*image.shape[2:])
    return sample(image, normalized(clips, image).flatten(0, 1))


def flow_inputs(n, h, w):
    return {"image": noise(n, 3, h, w), "flow": noise(n, h, w, 2, scale=2)}


@pytest.mark.parametrize(("exporter", "dynamic"), [("ts", False), ("ts", True), ("dynamo", False)])
def test_flows_whose_axes_are_joined_or_cut(exporter, dynamic):
    warps = [flow_as_a_list, flow_added_to_a_flat_grid]
    warps += [] if dynamic else [flow_with_its_rows_cut, flow_in_another_shape, flow_of_clips]
    feeds = [flow_inputs(4, 8, 12), *([flow_inputs(3, 5, 7)] if dynamic else [])]
    axes = {"image": IMAGE_AXES, "flow": {0: "n", 1: "h", 2: "w"}} if dynamic else None
    _, report = assert_fuses(export(all_of(warps), feeds[0], exporter, axes), ["FieldWarp"] * len(warps), *feeds)
    assert {entry.detail for entry in report.having("fused")} == {"FieldWarp (displacements)"}


@pytest.mark.parametrize("dynamic", [None, {"theta": {0: "n"}}], ids=["static", "dynamic"])
def test_crops_that_are_stacked_in_one_grid(dynamic):
    def crops(x, theta):
        return sample(x, crop_grid(theta).reshape(1, -1, 6, 2)).view(3, -1, 4, 6).transpose(0, 1)

    feeds = [crop_inputs(5), *([crop_inputs(2), crop_inputs(1)] if dynamic else [])]
    assert_fuses(export(crops, feeds[0], "ts", dynamic), ["MatrixWarp"], *feeds, gone=["Transpose"])


def test_affine_grids_in_other_shapes():
    shapes = [(1, 24), (24, 1), (8, 3), (2, 12), (6, 4)]
    warps = [lambda x, theta, size=size: sample(x, crop_grid(theta).view(1, *size, 2)) for size in shapes]
    assert_fuses(export(all_of(warps), crop_inputs(1)), ["MatrixWarp"] * len(shapes), crop_inputs(1))


@pytest.mark.parametrize("order", [lambda x: x, lambda x: x.flip(1)], ids=["forwards", "backwards"])
def test_a_window_around_every_pixel(order):
    def unfold(image, flow):
        centres = order((pixels(8, 12) + flow).view(2, -1, 1, 2))
        return sample(image, normalized(centres + pixels(3, 3).view(9, 2) - 1, image))

    assert_fuses(export(unfold, flow_inputs(2, 8, 12)), ["WindowSample"], flow_inputs(2, 8, 12))


def test_the_taps_of_a_deformable_convolution_along_the_rows():
    def columns(image, offsets):
        points = offsets.view(2, 9, 8, 12, 2) + (pixels(8, 12) + pixels(3, 3).view(9, 1, 1, 2) - 1)
        return sample(image, (points * torch.tensor([2 / 11, 2 / 7]) - 1).reshape(2, 72, 12, 2))

    inputs = {"image": noise(2, 3, 8, 12), "offsets": noise(2, 9, 8, 24)}
    optimized, _ = assert_fuses(export(columns, inputs), ["FieldWarp"], inputs, gone=["Mul", "Sub"])
    assert setting(node_of(optimized, "FieldWarp"), "displacement") == 0
