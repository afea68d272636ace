"""Published networks whose resampling is more than one GridSample, or their central blocks, with random weights."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.rewrite.model_zoo import Case, Composed, blobs, detector

Sampler = Callable[[Tensor, Tensor], Tensor]

# The others are exported at opset 20, by both exporters.
TORCHSCRIPT_ONLY = {
    "rife_gather": 11,
    "raft_stereo_gather": 12,
    "vsrpp_onnx": 19,
    "biref_onnx": 19,
    "roialign_head": 20,
}


def _plain(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2)


def _leaky(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(_plain(inputs, outputs, size, stride), nn.LeakyReLU(0.2))


def _bilinear(image: Tensor, scale: float, corners: bool = False) -> Tensor:
    return functional.interpolate(image, scale_factor=float(scale), mode="bilinear", align_corners=corners)


def _pixel_grid(height: int, width: int) -> Tensor:
    """`[height, width, 2]`, x first."""
    return torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), -1).float()


def _sample_pixels(image: Tensor, points: Tensor) -> Tensor:
    scale = torch.tensor([2 / (int(image.shape[axis]) - 1) for axis in (3, 2)])
    return functional.grid_sample(image, points * scale - 1, align_corners=True)


def _warp(image: Tensor, flow: Tensor) -> Tensor:
    return _sample_pixels(image, _pixel_grid(*map(int, flow.shape[2:])) + flow.permute(0, 2, 3, 1))


def _sample_with_gathers(image: Tensor, grid: Tensor) -> Tensor:
    """GridSample with `align_corners`, for opsets that lack it."""
    batch, channels, height, width = map(int, image.shape)
    planes = functional.pad(image, [1] * 4).flatten(2)

    def taps(component: int, length: int) -> list[tuple[Tensor, Tensor]]:
        point = (grid[..., component].flatten(1) + 1) / 2 * (length - 1)
        before = point.floor().long()
        indices = (torch.where(each < 0, torch.tensor(0), each) for each in (before + 1, before + 2))
        indices = (torch.where(each > length + 1, torch.tensor(length + 1), each) for each in indices)
        return list(zip(indices, (before + 1 - point, point - before), strict=True))

    columns, rows = taps(0, width), taps(1, height)
    terms = [
        planes.gather(2, (row * (width + 2) + column).unsqueeze(1).expand(-1, channels, -1))
        * (across * down).unsqueeze(1)
        for column, across in columns
        for row, down in rows
    ]
    return functools.reduce(torch.add, terms).reshape(batch, channels, *grid.shape[1:3])


def fastscnn(corners: bool) -> Case:
    def separable(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
        depthwise = nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs)
        return nn.Sequential(depthwise, nn.ReLU(), _plain(inputs, outputs, 1), nn.ReLU())

    stem, deep, width = (
        nn.Sequential(_leaky(3, 32, stride=2), separable(32, 48, 2), separable(48, 64, 2)),
        nn.Sequential(),
        64,
    )
    for outputs, first_stride in ((64, 2), (96, 2), (128, 1)):
        for stride in (first_stride, 1, 1):
            deep.extend([_plain(width, 6 * width, 1), nn.ReLU(), separable(6 * width, outputs, stride)])
            width = outputs
    detail, context = _plain(64, 128, 1), separable(128, 128)
    head = nn.Sequential(nn.ReLU(), separable(128, 128), separable(128, 128), _plain(128, 19, 1))

    def labels(image: Tensor) -> Tensor:
        features = stem(image)
        scores = head(detail(features) + context(_bilinear(deep(features), 4, corners)))
        return functional.interpolate(scores, image.shape[2:], mode="bilinear", align_corners=corners).argmax(1)

    return Composed(labels, stem, deep, detail, context, head), (torch.rand(1, 3, 512, 1024),)


def segformer150_argmax() -> Case:
    import transformers

    network = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(num_labels=150))

    def labels(image: Tensor) -> Tensor:
        return functional.interpolate(network(pixel_values=image).logits, image.shape[2:], mode="bilinear").argmax(1)

    return Composed(labels, network), (torch.rand(1, 3, 512, 512),)


def dfine_s() -> Case:
    import transformers

    widths = [64, 256, 512, 1024]
    backbone = transformers.HGNetV2Config(
        stem_channels=[3, 16, 16],
        stage_in_channels=[16, *widths[:3]],
        stage_mid_channels=[16, 32, 64, 128],
        stage_out_channels=widths,
        hidden_sizes=widths,
        stage_num_blocks=[1, 1, 2, 1],
        stage_numb_of_layers=[3, 3, 3, 3],
        use_learnable_affine_block=True,
        out_indices=[2, 3, 4],
    )
    small = {"decoder_layers": 3, "decoder_n_points": [3, 6, 3], "depth_mult": 0.34, "hidden_expansion": 0.5}
    config = transformers.DFineConfig(backbone_config=backbone, encoder_in_channels=widths[1:], num_labels=80, **small)
    network = transformers.DFineForObjectDetection(config)
    for parameter in (each for each in network.parameters() if not each.any()):
        nn.init.normal_(parameter, std=0.01)  # The layers that predict offsets and weights start at 0.
    return detector(network, torch.rand(1, 3, 640, 640))


def psmnet_head() -> Case:
    classifier = nn.Sequential(nn.Conv3d(32, 32, 3, padding=1), nn.ReLU(), nn.Conv3d(32, 1, 3, padding=1))

    def disparity(costs: Tensor) -> Tensor:
        volume = functional.interpolate(classifier(costs), (192, 256, 512), mode="trilinear").squeeze(1)
        return (volume.softmax(1) * torch.arange(192.0)[:, None, None]).sum(1)

    return Composed(disparity, classifier), (torch.randn(1, 32, 48, 64, 128),)


def crops(spelling: str) -> Case:
    count, side = 32, 112

    def cut(frame: Tensor, matrices: Tensor) -> Tensor:
        copies = frame.expand(matrices.shape[0], -1, -1, -1)
        if spelling == "kornia":
            from kornia.geometry.transform import warp_affine

            return warp_affine(copies, matrices, (side, side))
        grids = functional.affine_grid(matrices, [matrices.shape[0], 3, side, side], align_corners=False)
        if spelling == "expand":
            return functional.grid_sample(copies, grids, align_corners=False)
        strip = functional.grid_sample(frame, grids.reshape(1, -1, side, 2), align_corners=False)
        return strip.reshape(3, -1, side, side).transpose(0, 1)

    if spelling == "kornia":
        linear, shifts = 0.6 * torch.eye(2).repeat(count, 1, 1), -500 * torch.rand(count, 2, 1)
    else:
        linear = torch.diag(torch.tensor([0.1, 0.18])) + 0.02 * torch.randn(count, 2, 2)
        shifts = torch.empty(count, 2, 1).uniform_(-0.7, 0.7)
    return Composed(cut), (torch.rand(1, 3, 1080, 1920), torch.cat([linear, shifts], 2))


def _standard_node(op_type: str, shape: list[int], *inputs: Tensor, **attributes: Any) -> Tensor:
    """Exports as that node. In PyTorch it only gives zeros."""

    class Node(torch.autograd.Function):
        @staticmethod
        def forward(context: object, *tensors: Tensor) -> Tensor:
            return torch.zeros(shape)

        @staticmethod
        def symbolic(graph: Any, *values: Any) -> Any:
            return graph.op(op_type, *values, **attributes)

    return Node.apply(*inputs)


def roialign_head() -> Case:
    count, layers = 1000, nn.Sequential(nn.Flatten(), nn.Linear(256 * 49, 1024), nn.ReLU(), nn.Linear(1024, 1024))
    bins = {"output_height_i": 7, "output_width_i": 7, "sampling_ratio_i": 2}

    def describe(features: Tensor, boxes: Tensor) -> Tensor:
        images = torch.zeros(count, dtype=torch.int64)
        return layers(_standard_node("RoiAlign", [count, 256, 7, 7], features, boxes, images, **bins))

    starts = torch.rand(count, 2) * torch.tensor([120, 70])
    boxes = torch.cat([starts, starts + torch.empty(count, 2).uniform_(7, 27)], 1)
    return Composed(describe, layers), (torch.rand(1, 256, 100, 152), boxes)


class _Deformable(nn.Module):
    """A modulated deformable convolution of one image, as a DeformConv node or with GridSample."""

    def __init__(self, inputs: int, outputs: int, size: int, groups: int, is_node: bool) -> None:
        super().__init__()
        self.layer, self.size, self.groups, self.is_node = _plain(inputs, outputs, size), size, groups, is_node

    def forward(self, image: Tensor, offsets: Tensor, mask: Tensor) -> Tensor:
        (_, channels, height, width), taps = map(int, image.shape), self.size**2
        weight, bias, shape = self.layer.weight, self.layer.bias, [1, self.layer.out_channels, height, width]
        if self.is_node:
            settings = {
                "kernel_shape_i": [self.size] * 2,
                "pads_i": [self.size // 2] * 4,
                "offset_group_i": self.groups,
            }
            return _standard_node("DeformConv", shape, image, weight, offsets, bias, mask, **settings)
        regular = _pixel_grid(height, width) + _pixel_grid(self.size, self.size).reshape(taps, 1, 1, 2) - self.size // 2
        points = offsets.reshape(self.groups, taps, 2, height, width).permute(0, 1, 3, 4, 2).flip(-1) + regular
        samples = _sample_pixels(image.reshape(self.groups, -1, height, width), points.flatten(1, 2))
        columns = (samples * mask.reshape(self.groups, 1, -1, width)).reshape(1, channels * taps, -1)
        return (weight.flatten(1) @ columns + bias[:, None]).reshape(shape)


def vsrpp(is_node: bool) -> Case:
    """One step of BasicVSR++'s propagation."""
    guide = nn.Sequential(_leaky(196, 64), _leaky(64, 64), _leaky(64, 64), _plain(64, 432))
    align, merge = _Deformable(128, 64, 3, 16, is_node), _leaky(128, 64)
    blocks = [nn.Sequential(_leaky(64, 64), _plain(64, 64)) for _ in range(7)]

    def propagate(current: Tensor, last: Tensor, older: Tensor, flow: Tensor, older_flow: Tensor) -> Tensor:
        far_flow = flow + _warp(older_flow, flow)
        hints = guide(torch.cat([_warp(last, flow), current, _warp(older, far_flow), flow, far_flow], 1))
        flows = torch.cat([each.flip(1).repeat(1, 72, 1, 1) for each in (flow, far_flow)], 1)
        aligned = align(torch.cat([last, older], 1), 10 * hints[:, :288].tanh() + flows, hints[:, 288:].sigmoid())
        features = merge(torch.cat([current, aligned], 1))
        for block in blocks:
            features = features + block(features)
        return aligned + features

    inputs = (*torch.rand(3, 1, 64, 96, 160), blobs(2, (96, 160), 2), blobs(2, (96, 160), 2))
    return Composed(propagate, guide, align, merge, *blocks), inputs


def biref(is_node: bool) -> Case:
    """One block of BiRefNet's decoder."""
    entry, leave = _leaky(384, 64), nn.Sequential(_leaky(1024, 64, 1), _leaky(64, 192))
    branches = [
        nn.ModuleList([_Deformable(64, 256, k, 1, is_node), _plain(64, 2 * k * k, k), _plain(64, k * k, k)])
        for k in (1, 1, 3, 7)
    ]

    def decode(features: Tensor) -> Tensor:
        x = entry(features)
        return leave(
            torch.cat([deform(x, move(x), 2 * gate(x).sigmoid()).relu() for deform, move, gate in branches], 1)
        )

    return Composed(decode, entry, leave, *branches), (torch.rand(1, 384, 96, 96),)


def local_correlation(follows_flow: bool) -> Case:
    """UniMatch's windows follow the flow. GMFlow warps first, and then turns the scores into a flow."""
    height, width, channels = 64, 112, 128

    def correlate(first: Tensor, second: Tensor, flow: Tensor) -> Tensor:
        centres = _pixel_grid(height, width).reshape(1, -1, 1, 2)
        points = centres + _pixel_grid(9, 9).reshape(81, 2) - 4
        if follows_flow:
            points = points + flow.permute(0, 2, 3, 1).reshape(1, -1, 1, 2)
        samples = _sample_pixels(second if follows_flow else _warp(second, flow), points)
        queries = first.permute(0, 2, 3, 1).reshape(1, -1, 1, channels)
        scores = queries @ samples.transpose(1, 2) / channels**0.5
        return (scores if follows_flow else scores.softmax(-1) @ points - centres).squeeze(2)

    return Composed(correlate), (*torch.randn(2, 1, channels, height, width), blobs(2, (height, width), 2))


def lut3d_u8() -> Case:
    table = torch.rand(1, 3, 33, 33, 33)

    def grade(frame: Tensor) -> Tensor:
        colours = frame.permute(0, 3, 1, 2).float() / 255
        grid = (2 * colours - 1).permute(0, 2, 3, 1).unsqueeze(1)
        graded = functional.grid_sample(table, grid, padding_mode="border", align_corners=True).squeeze(2)
        return (255 * graded).round().clamp(0, 255).permute(0, 2, 3, 1).byte()

    photo = (128 + blobs(3, (1080, 1920), 50, width=60) + 12 * torch.rand(1, 3, 1080, 1920)).clamp(0, 255)
    return Composed(grade), (photo.byte().permute(0, 2, 3, 1).contiguous(),)


def rife(sample: Sampler) -> Case:
    height, width = 384, 640
    half = torch.tensor([width - 1, height - 1]) / 2

    def warp(frame: Tensor, flow: Tensor) -> Tensor:
        return sample(frame, _pixel_grid(height, width) / half - 1 + flow.permute(0, 2, 3, 1) / half)

    def stage(inputs: int, channels: int) -> nn.Module:
        down = nn.Sequential(_leaky(inputs, channels // 2, stride=2), _leaky(channels // 2, channels, stride=2))
        layers = [_plain(channels, channels) for _ in range(8)]
        up = nn.Sequential(nn.ConvTranspose2d(channels, 24, 4, 2, 1), nn.PixelShuffle(2))

        def refine(x: Tensor) -> Tensor:
            return up(functools.reduce(lambda x, layer: functional.leaky_relu(x + layer(x), 0.2), layers, down(x)))

        return Composed(refine, down, up, *layers)

    stages = {8: stage(7, 192), 4: stage(12, 128), 2: stage(12, 96), 1: stage(12, 64)}

    def interpolate(first: Tensor, second: Tensor) -> Tensor:
        time = torch.full_like(first[:, :1], 0.5)
        seen, flow, mask = [first, second, time], None, None
        for step, network in stages.items():
            small = _bilinear(torch.cat(seen, 1), 1 / step)
            small = small if flow is None else torch.cat([small, _bilinear(flow, 1 / step) / step], 1)
            update = _bilinear(network(small), step)
            flow = update[:, :4] * step if flow is None else flow + update[:, :4] * step
            mask = update[:, 4:5] if mask is None else mask + update[:, 4:5]
            seen = [warp(first, flow[:, :2]), warp(second, flow[:, 2:]), time, mask]
        share = seen[3].sigmoid()
        return share * seen[0] + (1 - share) * seen[1]

    return Composed(interpolate, *stages.values()), tuple(torch.rand(2, 1, 3, height, width))


def raft_stereo_gather() -> Case:
    """Four updates of RAFT-Stereo's finest level."""
    height, width = 48, 80
    of_costs, of_flow = (
        nn.Sequential(_leaky(36, 64, 1), _leaky(64, 64)),
        nn.Sequential(_leaky(2, 64, 7), _leaky(64, 64)),
    )
    motion, gates, proposal = _leaky(128, 128), _plain(256, 256), _plain(256, 128)
    head = nn.Sequential(_leaky(128, 256), _plain(256, 2))

    def look_up(level: Tensor, columns: Tensor) -> Tensor:
        x = (columns.reshape(-1, 1, 1) + torch.arange(-4.0, 5)) * (2 / (int(level.shape[3]) - 1)) - 1
        return _sample_with_gathers(level, torch.stack([x, torch.zeros_like(x)], -1)).reshape(1, height, width, 9)

    def match(left: Tensor, right: Tensor, state: Tensor) -> Tensor:
        levels = [torch.einsum("ncyx,ncyz->nyxz", left, right).reshape(-1, 1, 1, width) / 16]
        while len(levels) < 4:
            levels.append(functional.avg_pool2d(levels[-1], (1, 2)))
        start = _pixel_grid(height, width).permute(2, 0, 1)
        points = start - state[:, :2]
        for _ in range(4):
            costs = torch.cat([look_up(level, points[:, 0] / 2**i) for i, level in enumerate(levels)], -1)
            x = motion(torch.cat([of_costs(costs.permute(0, 3, 1, 2)), of_flow(points - start)], 1))
            update, reset = gates(torch.cat([state, x], 1)).sigmoid().chunk(2, 1)
            state = (1 - update) * state + update * proposal(torch.cat([reset * state, x], 1)).tanh()
            points = points + head(state)
        return points

    inputs = (*torch.randn(2, 1, 256, height, width), torch.rand(1, 128, height, width))
    return Composed(match, of_costs, of_flow, motion, gates, proposal, head), inputs


NETWORKS: dict[str, Callable[[], Case]] = {
    "fastscnn_argmax": lambda: fastscnn(corners=True),
    "fastscnn_argmax_halfpixel": lambda: fastscnn(corners=False),
    "segformer150_argmax": segformer150_argmax,
    "psmnet_head": psmnet_head,
    "crops_expand": lambda: crops("expand"),
    "crops_folded": lambda: crops("folded"),
    "crops_kornia": lambda: crops("kornia"),
    "roialign_head": roialign_head,
    "vsrpp_onnx": lambda: vsrpp(is_node=True),
    "vsrpp_grid": lambda: vsrpp(is_node=False),
    "biref_onnx": lambda: biref(is_node=True),
    "biref_grid": lambda: biref(is_node=False),
    "unimatch_local_flow": lambda: local_correlation(follows_flow=True),
    "gmflow_local": lambda: local_correlation(follows_flow=False),
    "lut3d_u8": lut3d_u8,
    "rife": lambda: rife(functools.partial(functional.grid_sample, padding_mode="border", align_corners=True)),
    "rife_gather": lambda: rife(_sample_with_gathers),
    "raft_stereo_gather": raft_stereo_gather,
    "dfine_s": dfine_s,
}
