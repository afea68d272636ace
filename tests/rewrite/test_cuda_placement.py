"""Where the CUDA provider puts the nodes of whole models after `optimize`, and what it copies."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
import test_frames as frames
import test_fusion_batches as batches
import test_fusion_libraries as libraries
import test_fusion_sums as sums
import test_fusion_variants as variants
import test_regions_and_deform_conv as regions
from fusion_support import IMAGE_AXES, assert_fuses, export, noise
from op_runner import make_session
from rewrite_support import ours, parse, random_feeds, run_ours

import ortops
from ortops._cuda import CUDA_PROVIDER, record_placement, require_cuda
from ortops._graph.protos import nodes_in
from ortops.builders import DOMAIN

torch = pytest.importorskip("torch")

LARGEST_MATRIX = 2 * 5 * 5  # every image, grid and field here has more elements


def sizes_of(names, placed, feeds):
    """Runs a copy of the placed model on the CPU, since its axes may be dynamic."""
    for node in placed.graph.node:
        node.op_type = "Identity" if node.op_type.startswith("Memcpy") else node.op_type
    del placed.graph.output[:]
    placed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return dict(zip(names, map(np.size, run_ours(placed, feeds)), strict=True)) if names else {}


def assert_stays_on_the_device(model, feeds, folder, **settings):
    """A graph input or output that the session wants in host memory counts as a copy. Returns our operators."""
    optimized = ortops.optimize(model, device="cuda", **settings)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(folder / "placed.onnx")
    record_placement(options)
    session = make_session(optimized, CUDA_PROVIDER, options=options)
    parts = session.get_provider_graph_assignment_info()
    on_device = [node for part in parts if part.ep_name == CUDA_PROVIDER for node in part.get_nodes()]
    with_fallbacks = sorted(node.op_type for node in nodes_in(optimized.graph) if node.domain == DOMAIN)
    assert sorted(node.op_type for node in on_device if node.domain == DOMAIN) == with_fallbacks != []

    placed = onnx.load(folder / "placed.onnx")
    ends = zip(
        (*session.get_inputs(), *session.get_outputs()),
        (*session.get_input_memory_infos(), *session.get_output_memory_infos()),
        strict=True,
    )
    copied = [end.name for end, memory in ends if memory.name != "Cuda"]
    copied += [node.output[0] for node in placed.graph.node if node.op_type.startswith("Memcpy")]
    assert {name: size for name, size in sizes_of(copied, placed, feeds).items() if size > LARGEST_MATRIX} == {}
    return ours(optimized.graph)


def dynamic_axes(feeds, **others):
    """Names the batch and spatial axes of each image and field."""
    return {name: libraries.VOLUME_AXES if feeds[name].ndim == 5 else IMAGE_AXES for name in feeds} | others


def monai_warp():
    feeds = libraries.flow_inputs(2, 5, 6, 7)
    return libraries.monai.blocks.Warp(), feeds, dynamic_axes(feeds)


def monai_dvf2ddf():
    feeds = {"velocity": noise(2, 3, 5, 6, 7)}
    return libraries.monai.blocks.DVF2DDF(num_steps=2), feeds, dynamic_axes(feeds)


def monai_affine():
    feeds = {"image": noise(2, 1, 5, 6, 7), "theta": libraries.matrices(2, 3, 4, 0.1)}
    return libraries.monai.layers.AffineTransform(normalized=True), feeds, dynamic_axes(feeds, theta={0: "n"})


def monai_voxelmorph():
    network = libraries.monai.nets.VoxelMorph(integration_steps=2, half_res=True).eval().requires_grad_(False)
    feeds = {"moving": noise(1, 1, 16, 16, 16), "fixed": noise(1, 1, 16, 16, 16, seed=1)}
    return network, feeds, dynamic_axes(feeds)


def kornia(name):
    function, feeds, _ = libraries.kornia_case(name, 2, libraries.KORNIA_SIZES[name])
    return function, feeds, dynamic_axes(feeds, **{key: {0: "n"} for key in feeds if key != "image"})


def raft_lookups():
    feeds = variants.lookup_inputs(6, 10, 12)
    return variants.all_of(variants.LOOKUPS), feeds, dynamic_axes(feeds, centres={0: "n"})


def attention():
    axes = {"value": {0: "n"}, "locations": {0: "n", 1: "q"}, "weights": {0: "n", 1: "q"}}
    functions = [variants.attention_stacked, variants.attention_accumulated, variants.attention_by_einsum]
    return variants.all_of(functions), variants.attention_inputs(2, 7), axes


def flow_warps():
    feeds = variants.flow_inputs(2, 9, 13)
    return variants.all_of(variants.FLOW_WARPS), feeds, dynamic_axes(feeds)


def matrix_warps():
    feeds = variants.matrix_inputs(2, 9, 13)
    return variants.all_of(variants.MATRIX_WARPS), feeds, dynamic_axes(feeds, theta={0: "n"})


MODELS = {
    each.__name__: each
    for each in (
        monai_warp,
        monai_dvf2ddf,
        monai_affine,
        monai_voxelmorph,
        raft_lookups,
        attention,
        flow_warps,
        matrix_warps,
    )
} | {f"kornia_{name}": lambda name=name: kornia(name) for name in libraries.KORNIA_SIZES}


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("name", "exporter", "dynamic"),
    [
        *itertools.product(MODELS, ["ts"], [False, True]),
        *itertools.product(MODELS, ["dynamo"], [False]),
        *itertools.product(["kornia_remap", "raft_lookups"], ["dynamo"], [True]),
    ],
)
def test_exported_models(name, exporter, dynamic, tmp_path):
    function, feeds, axes = MODELS[name]()
    assert_stays_on_the_device(export(function, feeds, exporter, axes if dynamic else None), feeds, tmp_path)


def correlations():
    feeds = sums.pair_inputs(2, 6, 7)
    return variants.all_of([sums.in_groups, sums.over_depth_planes]), feeds, dynamic_axes(feeds)


def unequal_attention():
    feeds = sums.attention_inputs(2, 7)
    return sums.attention_joined, feeds, {name: {0: "n"} for name in feeds}


def crops_of_one_image():
    def crops(image, theta):
        return batches.sample(image.expand(theta.shape[0], -1, -1, -1), batches.crop_grid(theta))

    return crops, batches.crop_inputs(5), {"image": {2: "h", 3: "w"}, "theta": {0: "n"}}


def resizes_and_heads():
    def resized(x, mode="bilinear"):
        return torch.nn.functional.interpolate(x, [4 * x.shape[2], 3 * x.shape[3]], mode=mode)

    def heads(scores, costs):
        depth = (resized(costs).softmax(1) * torch.arange(5.0).view(1, 5, 1, 1)).sum(1)
        return resized(scores, "bicubic"), resized(scores).argmax(1), depth

    feeds = {"scores": noise(2, 4, 6, 7), "costs": noise(2, 5, 6, 7)}
    return heads, feeds, dynamic_axes(feeds)


@pytest.mark.cuda
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("make", "operators"),
    [
        (correlations, {"LocalCorrelation"}),
        (unequal_attention, {"DeformableAttention"}),
        (crops_of_one_image, {"MatrixWarp"}),
        (resizes_and_heads, {"Resize2D", "ResizeArgMax", "ResizeSoftmaxSum"}),
    ],
)
def test_sums_crops_and_heads(make, operators, dynamic, tmp_path):
    function, feeds, axes = make()
    model = export(function, feeds, "ts", axes if dynamic else None)
    assert set(assert_stays_on_the_device(model, feeds, tmp_path)) == operators


@pytest.mark.cuda
def test_regions(tmp_path):
    feeds = {"x": noise(2, 3, 7, 9), **regions.REGION_FEEDS}
    assert_stays_on_the_device(regions.roi_align(regions.BINS, 16), feeds, tmp_path)


@pytest.mark.cuda
@pytest.mark.parametrize(("n", "h", "w"), [(2, 5, 6), ("n", "h", "w")])
def test_a_deform_conv_that_was_optimized_for_the_cpu(n, h, w, tmp_path):
    attributes = "pads = [1, 1, 1, 1], offset_group = 2"
    model = regions.deform_conv(attributes, ["b", "m"], [n, 4, h, w], [3, 4, 3, 3], [h, w], 2)
    feeds = random_feeds(model, x=noise(2, 4, 5, 6), o=noise(2, 36, 5, 6), m=noise(2, 18, 5, 6))
    assert_stays_on_the_device(ortops.optimize(model), feeds, tmp_path)


@pytest.mark.cuda
def test_uint8_frames(tmp_path):
    assert_stays_on_the_device(frames.warp(), frames.FEEDS, tmp_path)
    assert_stays_on_the_device(frames.colour_table("ts"), {"frame": frames.pixels(1, 20, 30, 3)}, tmp_path)


def crop_of_fixed_size(image, theta):
    height, width = image.shape[2:]
    theta = theta * torch.stack([8 / width, 8 / height]).view(1, 2, 1)
    return variants.sample(image, torch.nn.functional.affine_grid(theta, [1, 3, 8, 8], False), align_corners=False)


def window_in_pixels(image, centre):
    size = torch.stack(image.shape[:1:-1])
    return variants.sample(image, (centre / size)[:, None, None] + variants.window(2) / size, align_corners=False)


def shape_arithmetic(operator):
    """The sampler's other input comes from the image's size and a graph input, so it is computed on the CPU."""
    function, name, array = {
        "MatrixWarp": (crop_of_fixed_size, "theta", libraries.matrices(1, 2, 3, 0.1)),
        "WindowSample": (window_in_pixels, "centre", noise(1, 2)),
    }[operator]
    feeds = {"image": noise(1, 3, 9, 13), name: array}
    return export(function, feeds, "ts", {"image": {2: "h", 3: "w"}}), feeds


each_sampler = pytest.mark.parametrize("operator", ["MatrixWarp", "WindowSample"])


@pytest.mark.cuda
@each_sampler
@pytest.mark.parametrize("portable", [False, True])
def test_coordinates_from_shape_arithmetic(operator, portable, tmp_path):
    assert_stays_on_the_device(*shape_arithmetic(operator), tmp_path, portable=portable)


@each_sampler
def test_a_pinned_sampler_keeps_its_results_and_is_pinned_once(operator):
    model, feeds = shape_arithmetic(operator)
    optimized, _ = assert_fuses(model, [operator], feeds, {**feeds, "image": noise(1, 3, 12, 10)})
    assert len(ortops.optimize(optimized).graph.node) == len(optimized.graph.node)


@pytest.mark.cuda
def test_require_cuda_names_a_node_that_is_on_the_cpu():
    model = parse("""g (float[1, 1, h, w] x, float[1, 4, 4, 2] points) => (float[1, 1, 4, 4] y) {
        size = Shape <start = 2> (x)  scale = Cast <to = 1> (size)  grid = Div (points, scale)
        [warp] y = ai.onnx.contrib.GridSample (x, grid) }""")

    def check(model):
        options = onnxruntime.SessionOptions()
        record_placement(options)
        require_cuda(make_session(model, CUDA_PROVIDER, options=options))

    with pytest.raises(RuntimeError, match="runs GridSample 'warp' on the CPU"):
        check(model)
    check(ortops.optimize(model, fuse=False))
