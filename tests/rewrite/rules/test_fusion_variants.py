"""The same warps, lookups and attention as different people write them in PyTorch."""

import itertools

import numpy as np
import pytest
from fusion_support import IMAGE_AXES, all_of, assert_fuses, export, node_of, noise, setting
from rewrite_support import all_nodes

torch = pytest.importorskip("torch")
sample = torch.nn.functional.grid_sample


def pixel_grid(height, width):
    """[2, H, W], x first."""
    return torch.stack(torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")[::-1]).float()


def flow_assigned_in_place(image, flow):
    n, _, h, w = image.shape
    xs = torch.arange(w).view(1, -1).repeat(h, 1).view(1, 1, h, w).repeat(n, 1, 1, 1)
    ys = torch.arange(h).view(-1, 1).repeat(1, w).view(1, 1, h, w).repeat(n, 1, 1, 1)
    grid = torch.cat([xs, ys], 1).float() + flow
    grid[:, 0, :, :] = 2.0 * grid[:, 0, :, :].clone() / (w - 1) - 1.0
    grid[:, 1, :, :] = 2.0 * grid[:, 1, :, :].clone() / (h - 1) - 1.0
    return sample(image, grid.permute(0, 2, 3, 1), align_corners=True)


def flow_on_linspace(image, flow):
    n, _, h, w = flow.shape
    xs = torch.linspace(-1, 1, w).view(1, 1, 1, w).expand(n, -1, h, -1)
    ys = torch.linspace(-1, 1, h).view(1, 1, h, 1).expand(n, -1, -1, w)
    scaled = torch.cat([flow[:, 0:1] / ((w - 1.0) / 2.0), flow[:, 1:2] / ((h - 1.0) / 2.0)], 1)
    return sample(image, (torch.cat([xs, ys], 1) + scaled).permute(0, 2, 3, 1), "bilinear", "border", True)


def flow_stacked_per_axis(image, flow):
    h, w = image.shape[2:]
    points = pixel_grid(h, w).permute(1, 2, 0) + flow.permute(0, 2, 3, 1)
    grid = torch.stack([(2 * points[..., 0] + 1) / w - 1, (2 * points[..., 1] + 1) / h - 1], dim=3)
    return sample(image, grid, "bicubic", "zeros", False)


def flow_with_mismatched_corners(image, flow):
    h, w = image.shape[2:]
    x, y = (pixel_grid(h, w) - 0.5 * flow).unbind(1)
    return sample(image, torch.stack([x / (w - 1), y / (h - 1)], -1) * 2 - 1, "bilinear", "reflection", False)


def flow_on_identity_affine_grid(image, flow):
    identity = torch.eye(2, 3).expand(image.shape[0], 2, 3)
    grid = torch.nn.functional.affine_grid(identity, image.shape, align_corners=False)
    return sample(image, grid + 0.1 * flow.flip(1).permute(0, 2, 3, 1), align_corners=False)


def flow_cut_from_a_convolution(image, flow):
    both = torch.nn.functional.conv2d(flow, torch.from_numpy(noise(4, 2, 3, 3, scale=0.3)), padding=1)
    return flow_stacked_per_axis(image, both[:, 2:])


def flow_along_rows_only(image, flow):
    h, w = image.shape[2:]
    x, y = pixel_grid(h, w)
    shifted = x - flow[:, 0]
    return sample(
        image, torch.stack([shifted / (w - 1), y.expand_as(shifted) / (h - 1)], -1) * 2 - 1, align_corners=True
    )


FLOW_WARPS = [
    flow_assigned_in_place,
    flow_on_linspace,
    flow_stacked_per_axis,
    flow_with_mismatched_corners,
    flow_on_identity_affine_grid,
    flow_cut_from_a_convolution,
    flow_along_rows_only,
]


def flow_inputs(n, h, w):
    return {"image": noise(n, 3, h, w), "flow": noise(n, 2, h, w, scale=2)}


@pytest.mark.parametrize("function", FLOW_WARPS)
@pytest.mark.parametrize("dynamic", [None, {"image": IMAGE_AXES, "flow": IMAGE_AXES}], ids=["static", "dynamic"])
def test_flow_warps(function, dynamic):
    feeds = [flow_inputs(2, 9, 13), *([flow_inputs(1, 6, 21), flow_inputs(3, 12, 5)] if dynamic else [])]
    optimized, _ = assert_fuses(export(function, feeds[0], "ts", dynamic), ["FieldWarp"], *feeds, gone=["Transpose"])
    assert setting(node_of(optimized, "FieldWarp"), "displacement") == 1


def test_flow_warps_from_dynamo():
    inputs = flow_inputs(2, 9, 13)
    _, report = assert_fuses(export(all_of(FLOW_WARPS), inputs, "dynamo"), ["FieldWarp"] * len(FLOW_WARPS), inputs)
    assert {entry.detail for entry in report.having("fused")} == {"FieldWarp (displacements)"}


def test_flow_warp_from_dynamo_with_dynamic_axes():
    inputs = flow_inputs(4, 9, 13)
    model = export(flow_stacked_per_axis, inputs, "dynamo", dict.fromkeys(inputs, IMAGE_AXES))
    assert_fuses(model, ["FieldWarp"], inputs, flow_inputs(2, 12, 5), gone=["Range", "Transpose"])


def test_a_flow_whose_axes_have_other_names_may_be_broadcast():
    inputs = flow_inputs(2, 9, 13)
    model = export(flow_stacked_per_axis, inputs, "ts", {"image": IMAGE_AXES, "flow": {0: "n", 2: "a", 3: "b"}})
    one_row = {**inputs, "flow": noise(2, 2, 1, 13)}
    one_column = {"image": noise(2, 3, 9, 1), "flow": noise(2, 2, 9, 4, scale=0.5)}
    optimized, _ = assert_fuses(model, ["FieldWarp"], inputs, one_row, one_column)
    assert setting(node_of(optimized, "FieldWarp"), "displacement") == 1


def transformer_by_bmm(image, theta):
    n, _, h, w = image.shape
    points = torch.cat([pixel_grid(h, w).reshape(2, -1) * 0.2 - 1, torch.ones(1, h * w)])
    grid = torch.bmm(theta[:, :2], points.expand(n, 3, h * w))
    return sample(image, grid.transpose(1, 2).reshape(n, h, w, 2), align_corners=False)


def homography_in_pixels(image, theta):
    h, w = image.shape[2:]
    x, y = pixel_grid(h, w)
    moved = torch.einsum("nij,hwj->nhwi", theta, torch.stack([x, y, torch.ones_like(x)], -1))
    points = moved[..., :2] / moved[..., 2:]
    return sample(image, torch.stack([points[..., 0] * 2 / (w - 1), points[..., 1] * 2 / (h - 1)], -1) - 1)


def affine_grid_with_mismatched_corners(image, theta):
    return sample(image, torch.nn.functional.affine_grid(theta[:, :2], image.shape, True), align_corners=False)


MATRIX_WARPS = [transformer_by_bmm, homography_in_pixels, affine_grid_with_mismatched_corners]


def matrix_inputs(n, h, w):
    return {"image": noise(n, 3, h, w), "theta": np.eye(3, dtype=np.float32) + noise(n, 3, 3, scale=0.02)}


@pytest.mark.parametrize(("exporter", "dynamic"), [("ts", False), ("ts", True), ("dynamo", False)])
def test_matrix_warps(exporter, dynamic):
    feeds = [matrix_inputs(2, 9, 13), *([matrix_inputs(3, 12, 5)] if dynamic else [])]
    model = export(
        all_of(MATRIX_WARPS), feeds[0], exporter, {"image": IMAGE_AXES, "theta": {0: "n"}} if dynamic else None
    )
    optimized, _ = assert_fuses(model, ["MatrixWarp"] * 3, *feeds, gone=["MatMul", "Einsum"])
    sums = {node.output[0] for node in model.graph.node if node.op_type == "ReduceSum"}
    assert sums.isdisjoint(node.output[0] for node in optimized.graph.node)


def window(radius):
    steps = torch.linspace(-radius, radius, 2 * radius + 1)
    return torch.stack(torch.meshgrid(steps, steps, indexing="ij"), dim=-1)


def sample_at_pixels(image, points):
    h, w = image.shape[2:]
    x, y = points.split([1, 1], dim=-1)
    return sample(image, torch.cat([2 * x / (w - 1) - 1, 2 * y / (h - 1) - 1], dim=-1), align_corners=True)


def pyramid_lookup(volume, centres):
    levels = [volume, torch.nn.functional.avg_pool2d(volume, 2)]
    found = [sample_at_pixels(level, centres.view(-1, 1, 1, 2) / 2**i + window(2)) for i, level in enumerate(levels)]
    return torch.cat(found, dim=1)


def lookup_in_normalized_units(volume, centres):
    return sample(volume, (centres / 6 - 1)[:, None, None] + window(1).flip(-1) * 0.1, align_corners=False)


def lookup_along_a_row(volume, centres):
    offsets = torch.stack([torch.arange(-3.0, 4.0), torch.zeros(7)], dim=-1)
    return sample_at_pixels(volume, centres[:, None, None] + offsets)


def ring_around_many_centres(volume, centres):
    angles = torch.arange(6.0)
    ring = torch.stack([angles.cos(), angles.sin()], dim=-1)
    return sample_at_pixels(volume[:1], centres[None, :, None] + ring)


LOOKUPS = [pyramid_lookup, lookup_in_normalized_units, lookup_along_a_row, ring_around_many_centres]


def lookup_inputs(n, h, w):
    return {"volume": noise(n, 2, h, w), "centres": noise(n, 2, scale=4) + 4}


@pytest.mark.parametrize(("exporter", "dynamic"), [("ts", False), ("ts", True), ("dynamo", False)])
def test_window_lookups(exporter, dynamic):
    feeds = [lookup_inputs(6, 10, 12), *([lookup_inputs(4, 14, 9)] if dynamic else [])]
    axes = {"volume": IMAGE_AXES, "centres": {0: "n"}} if dynamic else None
    operators = ["WindowSample"] * 5 + ["Resize"]  # for the pool
    assert_fuses(export(all_of(LOOKUPS), feeds[0], exporter, axes), operators, *feeds, gone=["Split"])


LEVELS = [(6, 8), (3, 4), (2, 2)]


def sampled_levels(value, grids, **settings):
    """Each level's samples, as [N × heads, C, Q, P]."""
    n, _, heads, c = value.shape
    for level, part in enumerate(value.split([h * w for h, w in LEVELS], dim=1)):
        image = part.permute(0, 2, 3, 1).reshape(n * heads, c, *LEVELS[level])
        yield sample(image, grids[:, :, :, level].transpose(1, 2).flatten(0, 1), **settings)


def attention_stacked(value, locations, weights):
    n, q, heads = locations.shape[:3]
    samples = torch.stack(list(sampled_levels(value, 2 * locations - 1, align_corners=False)), dim=-2).flatten(-2)
    summed = (samples * weights.transpose(1, 2).reshape(n * heads, 1, q, -1)).sum(-1)
    return summed.view(n, -1, q).transpose(1, 2)


def attention_accumulated(value, locations, weights):
    levels = sampled_levels(value, locations, padding_mode="border", align_corners=True)
    weights = weights.transpose(1, 2).flatten(0, 1)[:, None]
    return sum((samples * weights[:, :, :, level]).sum(-1) for level, samples in enumerate(levels))


def attention_by_einsum(value, locations, weights):
    n, q, heads = locations.shape[:3]
    samples = torch.cat(list(sampled_levels(value, (locations - 0.5) * 2, align_corners=False)), dim=-1)
    return torch.einsum("nhcqk,nqhk->nqhc", samples.view(n, heads, -1, q, 6), weights.flatten(-2))


def attention_inputs(n, queries):
    locations = noise(n, queries, 4, 3, 2, 2, scale=0.55) + 0.5
    return {"value": noise(n, 64, 4, 5), "locations": locations, "weights": noise(n, queries, 4, 3, 2)}


@pytest.mark.parametrize(
    ("function", "exporter", "dynamic"),
    [
        *itertools.product([attention_stacked, attention_accumulated, attention_by_einsum], ["ts"], [False, True]),
        (attention_stacked, "dynamo", False),
    ],
)
def test_deformable_attention(function, exporter, dynamic):
    feeds = [attention_inputs(2, 7), *([attention_inputs(3, 9)] if dynamic else [])]
    axes = {"value": {0: "n"}, "locations": {0: "n", 1: "q"}, "weights": {0: "n", 1: "q"}} if dynamic else None
    optimized, report = assert_fuses(export(function, feeds[0], exporter, axes), ["DeformableAttention"], *feeds)
    assert len(report.having("fused")) == len(LEVELS)
    value, _, locations, weights = node_of(optimized, "DeformableAttention").input
    assert (value, locations, weights) == ("value", "locations", "weights")
    transposes = [node for node in all_nodes(optimized) if node.op_type == "Transpose"]
    assert len(transposes) == (function is attention_accumulated)


def test_attention_over_separate_feature_maps():
    def attend(fine, coarse, grids, weights):
        samples = [sample(level, grids[:, i], align_corners=False) for i, level in enumerate([fine, coarse])]
        return (torch.stack(samples, dim=-1) * weights).sum([-2, -1])

    inputs = {"fine": noise(2, 3, 6, 8), "coarse": noise(2, 3, 3, 4), "grids": noise(2, 2, 9, 4, 2)}
    inputs["weights"] = noise(2, 1, 9, 4, 2)
    assert_fuses(export(attend, inputs), ["DeformableAttention"], inputs)


def test_a_blend_of_two_warps_is_not_attention():
    def blend(image, flow, mask):
        return flow_stacked_per_axis(image, flow) * mask + flow_stacked_per_axis(image.neg(), -flow) * (1 - mask)

    inputs = {**flow_inputs(2, 9, 13), "mask": noise(2, 1, 9, 13)}
    assert_fuses(export(blend, inputs), ["FieldWarp"] * 2, inputs)


@pytest.mark.parametrize(
    "finish",
    [
        lambda levels, weights, per_channel: (torch.cat(levels, -1) * per_channel).sum(-1),
        lambda levels, weights, per_channel: (torch.cat(levels, -1) * weights).sum(-2),
        lambda levels, weights, per_channel: (torch.cat(levels, -1).relu() * weights).sum(-1),
        lambda levels, weights, per_channel: ((torch.cat(levels, -1) * weights).sum(-1), levels[1]),
        lambda levels, weights, per_channel: (torch.cat(levels, -1) * weights).sum(1),
    ],
    ids=["weights per channel", "over queries", "activation", "a level is read twice", "over channels"],
)
def test_sums_that_are_nearly_attention_keep_their_results(finish):
    def attend(value, locations, weights, per_channel):
        return finish(list(sampled_levels(value, locations, align_corners=False)), weights, per_channel)

    inputs = {**attention_inputs(1, 7), "weights": noise(4, 1, 7, 6), "per_channel": noise(4, 5, 7, 6)}
    model = export(attend, inputs)
    feeds = {info.name: inputs[info.name] for info in model.graph.input}
    assert_fuses(model, None, feeds)
