"""Fourteen models from MONAI, Kornia, torchvision and Transformers, with random weights and plausible inputs."""

from __future__ import annotations

import importlib
import importlib.util
import math
import sys
import types
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

VOLUME = (96, 112, 96)
FRAME = (720, 1280)

Case = tuple[nn.Module, tuple[Tensor, ...]]


def _hide(*packages: str) -> None:
    sys.modules.update(dict.fromkeys(packages))  # None makes a package look absent.


# Other libraries import these if they find them. torchvision fails unless its build matches PyTorch's.
_TORCHVISION = importlib.util.find_spec("torchvision")
_hide("torchvision")


class Composed(nn.Module):
    """A function as a module. `parts` are the modules that it calls."""

    def __init__(self, function: Callable[..., object], *parts: nn.Module) -> None:
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, *inputs: Tensor) -> object:
        return self.function(*inputs)


def blobs(channels: int, size: Sequence[int], amplitude: float = 1.0, width: int = 16) -> Tensor:
    """Smooth noise whose features are about `width` pixels across."""
    coarse = torch.randn(1, channels, *(max(length // width, 2) for length in size))
    mode = {2: "bicubic", 3: "trilinear"}[len(size)]
    return nn.functional.interpolate(coarse, tuple(size), mode=mode, align_corners=True) * amplitude


def pose(rank: int, shift: float) -> Tensor:
    """A turn by about ten degrees, a slight tilt in 3-D, and a shift."""
    cos, sin = math.cos(0.17), math.sin(0.17)
    rows = [[cos, -sin], [sin, cos]] if rank == 2 else [[cos, -sin, -0.05], [sin, cos, 0], [0.05, 0, 1]]
    return torch.tensor([[[*row, shift] for row in rows]])


def monai_warp() -> Case:
    from monai.networks.blocks import Warp

    return Warp(), (blobs(1, VOLUME, width=4), blobs(3, VOLUME, 3))


def monai_dvf2ddf() -> Case:
    from monai.networks.blocks import DVF2DDF

    return DVF2DDF(), (blobs(3, VOLUME, 3),)


def monai_voxelmorph(half_resolution: bool = False) -> Case:
    from monai.networks.nets import VoxelMorph

    network = VoxelMorph(half_res=half_resolution)
    *_, flow_head = (layer for layer in network.backbone.modules() if isinstance(layer, nn.Conv3d))
    flow_head.weight.data.mul_(20)  # An untrained head hardly moves anything.
    return network, (blobs(1, VOLUME), blobs(1, VOLUME))


def monai_segresnet() -> Case:
    from monai.networks.nets import SegResNet

    network = SegResNet(in_channels=4, out_channels=3, init_filters=16, upsample_mode="nontrainable")
    return network, (blobs(4, (96, 96, 96), width=4),)


def monai_affine() -> Case:
    from monai.networks.layers import AffineTransform

    return AffineTransform(normalized=True), (blobs(1, VOLUME, width=4), pose(3, 0.05))


def monai_globalnet() -> Case:
    from monai.networks.blocks import Warp
    from monai.networks.nets import GlobalNet

    network, warp = GlobalNet(list(VOLUME), spatial_dims=3, in_channels=2, num_channel_initial=8, depth=4), Warp()
    nn.init.normal_(network.output_block.fc.weight, std=1e-5)
    network.output_block.fc.bias.data = pose(3, 2.0).flatten()
    register = Composed(lambda moving, fixed: warp(moving, network(torch.cat([moving, fixed], 1))), network, warp)
    return register, (blobs(1, VOLUME), blobs(1, VOLUME))


def _kornia(function: str, *inputs: Tensor, **settings: object) -> Case:
    transform = getattr(importlib.import_module("kornia.geometry.transform"), function)
    return Composed(lambda *tensors: transform(*tensors, **settings)), inputs


def kornia_warp_perspective() -> Case:
    homography = torch.cat([pose(2, 20.0), torch.tensor([[[1e-4, -5e-5, 1]]])], dim=1)
    return _kornia("warp_perspective", blobs(3, FRAME, width=4), homography, dsize=FRAME)


def kornia_remap() -> Case:
    shift_x, shift_y = blobs(2, FRAME, 8, width=64).unbind(1)
    maps = shift_x + torch.arange(FRAME[1]), shift_y + torch.arange(FRAME[0])[:, None]
    return _kornia("remap", blobs(3, FRAME, width=4), *maps, align_corners=True)


def _import_raft() -> types.ModuleType:
    """RAFT is pure Python, and can be imported without the rest of torchvision."""
    if _TORCHVISION is None or _TORCHVISION.origin is None:
        raise SystemExit("raft_small needs torchvision: pip install --no-deps torchvision==0.28.0")
    for package, folder in (("torchvision", "."), ("torchvision.models", "models")):
        sys.modules[package] = types.ModuleType(package)
        sys.modules[package].__path__ = [str(Path(_TORCHVISION.origin).parent / folder)]
    try:
        return importlib.import_module("torchvision.models.optical_flow.raft")
    finally:
        for name in [name for name in sys.modules if name.startswith("torchvision.")]:
            del sys.modules[name]
        _hide("torchvision")


def raft_small() -> Case:
    network = _import_raft().raft_small()
    network.update_block.flow_head.conv2.weight.data.mul_(0.2)
    frame = blobs(3, (360, 640), 0.4)
    last_flow = Composed(lambda first, second: network(first, second, num_flow_updates=12)[-1], network)
    return last_flow, (frame, torch.roll(frame, shifts=(3, 5), dims=(2, 3)))


def detector(network: nn.Module, image: Tensor) -> Case:
    def detect(pixels: Tensor) -> tuple[Tensor, Tensor]:
        result = network(pixel_values=pixels)
        return result.logits, result.pred_boxes

    return Composed(detect, network), (image,)


def _normalize_convolutions(network: nn.Module, image: Tensor) -> None:
    """Scales each convolution to unit variance. With vanishing features, all queries would tie for the top."""

    def rescale(layer: nn.Module, _: object, output: Tensor) -> Tensor:
        deviation = output.std()
        layer.weight.div_(deviation)
        return output / deviation

    layers = list(network.modules())
    for layer in layers:
        if isinstance(layer, nn.BatchNorm2d):
            layer.reset_parameters()
    hooks = [x.register_forward_hook(rescale) for x in layers if isinstance(x, nn.Conv2d) and x.bias is None]
    with torch.no_grad():
        network.eval()(pixel_values=image)
    for hook in hooks:
        hook.remove()


def rtdetr_r18() -> Case:
    import transformers

    widths = [64, 128, 256, 512]
    backbone = transformers.RTDetrResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=widths, out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrConfig(
        backbone_config=backbone, encoder_in_channels=widths[1:], hidden_expansion=0.5, decoder_layers=3, num_labels=80
    )
    network, image = transformers.RTDetrForObjectDetection(config), blobs(3, (640, 640), width=8)
    _normalize_convolutions(network, image)
    return detector(network, image)


def deformable_detr() -> Case:
    import transformers

    backbone = transformers.ResNetConfig(out_indices=[2, 3, 4])
    config = transformers.DeformableDetrConfig(backbone_config=backbone, num_labels=91, disable_custom_kernels=True)
    return detector(transformers.DeformableDetrForObjectDetection(config), blobs(3, (640, 640), width=8))


MODELS: dict[str, Callable[[], Case]] = {
    "monai_warp": monai_warp,
    "monai_dvf2ddf": monai_dvf2ddf,
    "monai_affine": monai_affine,
    "kornia_warp_affine": lambda: _kornia("warp_affine", blobs(3, FRAME, width=4), pose(2, 20.0), dsize=FRAME),
    "kornia_warp_perspective": kornia_warp_perspective,
    "kornia_remap": kornia_remap,
    "kornia_warp_affine3d": lambda: _kornia("warp_affine3d", blobs(1, VOLUME, width=4), pose(3, 2.0), dsize=VOLUME),
    "monai_voxelmorph": monai_voxelmorph,
    "monai_voxelmorph_half": lambda: monai_voxelmorph(half_resolution=True),
    "monai_globalnet": monai_globalnet,
    "monai_segresnet": monai_segresnet,
    "raft_small": raft_small,
    "rtdetr_r18": rtdetr_r18,
    "deformable_detr": deformable_detr,
}
