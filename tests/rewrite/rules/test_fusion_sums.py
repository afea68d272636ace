"""Sums over a sampler's result: local correlation, and attention with unequal numbers of points."""

import itertools

import numpy as np
import onnx
import pytest
from fusion_support import IMAGE_AXES, all_of, assert_fuses, batch_of, export, node_of, noise
from rewrite_support import all_nodes, ours, parse, run_ours

torch = pytest.importorskip("torch")

SUMS = ["MatMul", "Einsum", "ReduceSum", "ReduceMean"]
CHANNELS = 12


def sample(image, grid):
    return torch.nn.functional.grid_sample(image, grid, align_corners=True)


def pixels(height, width):
    """[H, W, 2], x first."""
    return torch.stack(torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")[::-1], -1).float()


def at_pixels(image, points):
    x, y = points.unbind(-1)
    return sample(image, torch.stack([x / (image.shape[3] - 1), y / (image.shape[2] - 1)], -1) * 2 - 1)


def windows(image, flow):
    """[N, C, H × W, 9]"""
    centres = (pixels(*image.shape[2:]) + flow.permute(0, 2, 3, 1)).flatten(1, 2)
    return at_pixels(image, centres[:, :, None] + (pixels(3, 3) - 1).view(9, 2))


def rows(features):
    return features.flatten(2).transpose(1, 2)


def by_matmul(a, b, flow):
    return (rows(a)[:, :, None] @ windows(b, flow).permute(0, 2, 1, 3))[:, :, 0] / CHANNELS**0.5


def by_matmul_from_the_left(a, b, flow):
    return windows(b, flow).permute(0, 2, 3, 1) @ rows(a)[..., None]


def by_einsum(a, b, flow):
    return torch.einsum("ncpk,ncp->nkp", windows(b, flow), a.flatten(2))


def by_mean(a, b, flow):
    return (windows(b, flow).view(*a.shape, 9) * a[..., None]).mean(1)


def scaled_and_masked(a, b, flow):
    return (a.flatten(2)[..., None] * (windows(b, flow) / 3) * flow[:, :1].flatten(2)[..., None]).sum(1, keepdim=True)


def in_groups(a, b, flow):
    products = windows(b, flow) * a.flatten(2)[..., None]
    return products.view(a.shape[0], 2, CHANNELS // 2, -1, 9).sum(2)


def with_the_flow_added_last(a, b, flow):
    points = pixels(*b.shape[2:]).view(-1, 1, 2) + (pixels(3, 3) - 1).view(9, 2) + rows(flow)[:, :, None]
    return (at_pixels(b, points) * a.flatten(2)[..., None]).sum(1)


def over_depth_planes(a, b, flow):
    """A cost volume, as in multi-view stereo."""
    n, _, h, w = b.shape
    points = pixels(h, w) + (flow.permute(0, 2, 3, 1)[:, None] * torch.arange(1.0, 5).view(4, 1, 1, 1)).sin()
    return (at_pixels(b, points.flatten(1, 2)).view(n, CHANNELS, 4, h, w) * a[:, :, None]).mean(1)


CORRELATIONS = [
    by_matmul,
    by_matmul_from_the_left,
    by_einsum,
    by_mean,
    scaled_and_masked,
    in_groups,
    with_the_flow_added_last,
    over_depth_planes,
]


def pair_inputs(n, h, w):
    return {"a": noise(n, CHANNELS, h, w), "b": noise(n, CHANNELS, h, w, seed=1), "flow": noise(n, 2, h, w, scale=2)}


@pytest.mark.parametrize("function", CORRELATIONS)
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_local_correlation(function, dynamic):
    feeds = [pair_inputs(2, 6, 7), *([pair_inputs(1, 9, 4)] if dynamic else [])]
    model = export(function, feeds[0], "ts", dict.fromkeys(feeds[0], IMAGE_AXES) if dynamic else None)
    _, report = assert_fuses(model, ["LocalCorrelation"], *feeds, gone=SUMS)
    form = "points" if function is over_depth_planes else "window"
    assert report.having("fused")[-1].detail == f"LocalCorrelation ({form})"


def test_local_correlation_from_dynamo():
    inputs = pair_inputs(2, 6, 7)
    # The exporter would merge samplers that have the same inputs.
    functions = [lambda a, b, flow, i=i: CORRELATIONS[i](a, b + i, flow) for i in (0, 2, 3, 5)]
    assert_fuses(export(all_of(functions), inputs, "dynamo"), ["LocalCorrelation"] * 4, inputs, gone=SUMS)


def test_a_correlation_in_a_warped_image_around_fixed_centres():
    def correlate(a, b, flow):
        warped = at_pixels(b, pixels(6, 7) + flow.permute(0, 2, 3, 1))
        points = pixels(6, 7).view(1, -1, 1, 2) + (pixels(3, 3) - 1).view(9, 2)
        return rows(a)[:, :, None] @ at_pixels(warped, points).permute(0, 2, 1, 3)

    inputs = pair_inputs(1, 6, 7)
    optimized, _ = assert_fuses(export(correlate, inputs), ["FieldWarp", "LocalCorrelation"], inputs, gone=SUMS)
    assert len(node_of(optimized, "LocalCorrelation").input) == 4


@pytest.mark.parametrize(
    ("kind", "mode", "tolerance"), [("float", "nearest", 1e-6), ("double", "linear", 1e-12), ("float", "cubic", 1e-5)]
)
def test_a_mean_over_any_number_of_channels(kind, mode, tolerance):
    model = parse(f"""g ({kind}[1,c,5,7] image, {kind}[1,c,9,1] features, {kind}[1,9,4,2] grid) => ({kind}[1,1,9,4] y)
        <int64[1] channels = {{1}}> {{
        samples = GridSample<mode = "{mode}">(image, grid)  products = Mul(features, samples)
        y = ReduceMean(products, channels) }}""")
    feeds = [{"image": noise(1, c, 5, 7), "features": noise(1, c, 9, 1), "grid": noise(1, 9, 4, 2)} for c in (1, 19)]
    feeds = [{name: x.astype(kind[0]) for name, x in each.items()} for each in feeds]
    optimized, _ = assert_fuses(model, ["LocalCorrelation"], *feeds, tolerance=tolerance)
    no_channels = feeds[0] | {name: feeds[0][name][:, :0] for name in ("image", "features")}
    np.testing.assert_array_equal(run_ours(optimized, no_channels)[0], np.zeros((1, 1, 9, 4)))


def test_a_correlation_of_many_frames_with_one():
    inputs = {**pair_inputs(3, 6, 7), "b": noise(1, CHANNELS, 6, 7)}
    model = export(lambda a, b, flow: by_matmul(a, b.expand(3, -1, -1, -1), flow), inputs)
    optimized, _ = assert_fuses(model, ["LocalCorrelation"], inputs)
    assert batch_of(optimized, node_of(optimized, "LocalCorrelation").input[0], inputs) == 1


@pytest.mark.parametrize(
    "correlate",
    [
        lambda a, b, flow: (windows(b[:, :3], flow) * a[:, :3].flatten(2)[..., None]).sum(1),
        lambda a, b, flow: (sample(b, flow.permute(0, 2, 3, 1).tanh()) * a).sum(1),
        lambda a, b, flow: (sample(b, flow[:, :, :2, :2].tanh()) * a[:, :, :2, :1]).sum(1),
    ],
    ids=["few channels", "one point for each vector", "few samples"],
)
def test_a_correlation_is_fused_at_any_size(correlate):
    inputs = pair_inputs(2, 6, 7)
    assert_fuses(export(correlate, inputs), ["LocalCorrelation"], inputs)


def test_a_warp_that_is_multiplied_with_another_image_keeps_its_fused_grid():
    inputs = pair_inputs(2, 6, 7)
    model = export(lambda a, b, flow: (at_pixels(b, pixels(6, 7) + flow.permute(0, 2, 3, 1)) * a).sum(1), inputs)
    assert_fuses(model, ["FieldWarp"], inputs)


@pytest.mark.parametrize(
    "finish",
    [
        lambda samples, a: (samples * a).sum(2),
        lambda samples, a: (samples * a).sum([1, 3]),
        lambda samples, a: (samples * a).amax(1),
        lambda samples, a: (samples.relu() * a).sum(1),
        lambda samples, a: (samples * a).abs().sum(1),
        lambda samples, a: (samples - a).sum(1),
        lambda samples, a: (samples * samples * a).sum(1),
        lambda samples, a: (a / (samples + 9)).sum(1),
        lambda samples, a: ((samples * a).sum(1), samples),
        lambda samples, a: (samples * a).reshape(2, 42, CHANNELS, 9).sum(2),
        lambda samples, a: torch.einsum("ncpk,ncq->npkq", samples, a[..., 0]),
        lambda samples, a: (samples * a[:, :, :1]).sum(1),
    ],
    ids=[
        *("over centres", "over the window too", "maximum", "activation", "magnitude", "difference", "square"),
        *("divisor", "samples are an output", "reshaped for transposed", "all pairs", "one vector"),
    ],
)
def test_sums_that_are_nearly_a_correlation_keep_their_results(finish):
    inputs = pair_inputs(2, 6, 7)
    model = export(lambda a, b, flow: finish(windows(b, flow), a.flatten(2)[..., None]), inputs)
    assert "LocalCorrelation" not in ours(assert_fuses(model, None, inputs)[0])


LEVELS, POINTS = [(6, 8), (3, 4), (2, 2)], [3, 6, 1]


def sampled_levels(value, locations, points=POINTS):
    """Each level's samples, as [N × heads, C, Q, P]."""
    n, _, heads, c = value.shape
    images = value.permute(0, 2, 3, 1).flatten(0, 1).split([h * w for h, w in LEVELS], dim=-1)
    grids = (2 * locations - 1).permute(0, 2, 1, 3, 4).flatten(0, 1).split(points, dim=-2)
    return [sample(x.reshape(n * heads, c, *size), grid) for x, size, grid in zip(images, LEVELS, grids, strict=True)]


def attention_joined(value, locations, weights):
    n, q, heads = locations.shape[:3]
    weights = weights.permute(0, 2, 1, 3).reshape(n * heads, 1, q, sum(POINTS))
    summed = (torch.cat(sampled_levels(value, locations), -1) * weights).sum(-1)
    return summed.view(n, heads * value.shape[3], q).transpose(1, 2)


def attention_accumulated(value, locations, weights):
    parts = weights.transpose(1, 2).flatten(0, 1)[:, None].split(POINTS, -1)
    return sum((x * part).sum(-1) for x, part in zip(sampled_levels(value, locations), parts, strict=True))


def attention_in_another_order(value, locations, weights):
    weights = weights.transpose(1, 2).flatten(0, 1)[:, None]
    return (torch.cat(sampled_levels(value, locations)[::-1], -1) * weights).sum(-1)


def attention_inputs(n, queries):
    locations = noise(n, queries, 4, sum(POINTS), 2, scale=0.55) + 0.5
    return {"value": noise(n, 64, 4, 5), "locations": locations, "weights": noise(n, queries, 4, sum(POINTS))}


@pytest.mark.parametrize(
    ("function", "exporter", "dynamic"),
    [
        *itertools.product([attention_joined, attention_accumulated], ["ts"], [False, True]),
        (attention_joined, "dynamo", True),
    ],
)
def test_attention_with_unequal_numbers_of_points(function, exporter, dynamic):
    feeds = [attention_inputs(2, 7), *([attention_inputs(3, 7), attention_inputs(1, 7)] if dynamic else [])]
    axes = {name: {0: "n"} for name in feeds[0]} if dynamic else None
    optimized, _ = assert_fuses(export(function, feeds[0], exporter, axes), ["DeformableAttention"], *feeds)
    value, _, locations, weights, counts = node_of(optimized, "DeformableAttention").input
    assert (value, locations, weights) == ("value", "locations", "weights")
    (constant,) = (node for node in all_nodes(optimized) if counts in node.output)
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(constant.attribute[0].t), POINTS)


def test_attention_whose_weights_are_in_another_order_than_its_points():
    inputs = attention_inputs(2, 7)
    assert_fuses(export(attention_in_another_order, inputs), ["DeformableAttention"], inputs)


def test_attention_over_one_value_for_the_batch():
    inputs = {**attention_inputs(3, 7), "value": noise(1, 64, 4, 5)}
    model = export(lambda value, *others: attention_joined(value.expand(3, -1, -1, -1), *others), inputs)
    optimized, _ = assert_fuses(model, ["DeformableAttention"], inputs, gone=["Expand"])
    assert node_of(optimized, "DeformableAttention").input[0] == "value"


def test_attention_reads_the_sequence_that_the_model_has_made_of_planar_levels():
    def attend(fine, middle, coarse, locations, weights):
        sequence = torch.cat([rows(level) for level in (fine, middle, coarse)], 1)
        return attention_joined(sequence.view(-1, 64, 4, 5), locations, weights)

    inputs = {name: noise(2, 20, *size) for name, size in zip(("fine", "middle", "coarse"), LEVELS, strict=True)}
    inputs |= {name: attention_inputs(2, 3)[name] for name in ("locations", "weights")}
    optimized, _ = assert_fuses(export(attend, inputs), ["DeformableAttention"], inputs)
    assert [node.op_type for node in optimized.graph.node if node.op_type == "Transpose"] == ["Transpose"] * 3
