"""MONAI's and Kornia's warps, exported here at small sizes."""

import functools

import numpy as np
import pytest
from fusion_support import IMAGE_AXES, assert_fuses, export, noise

pytest.importorskip("torch")
monai = pytest.importorskip("monai.networks")
kornia = pytest.importorskip("kornia.geometry.transform")

VOLUME_AXES = {**IMAGE_AXES, 4: "d"}
SCATTERS = ("ScatterND", "ScatterElements")

both_exporters = pytest.mark.parametrize("exporter", ["ts", "dynamo"])


def matrices(batch, rows, columns, shift):
    spread = np.array([0.1] * (columns - 1) + [shift], np.float32)
    return np.eye(rows, columns, dtype=np.float32) + noise(batch, rows, columns) * spread


def flow_inputs(batch, *size):
    return {"image": noise(batch, 2, *size), "flow": noise(batch, len(size), *size, scale=2, seed=1)}


@pytest.mark.parametrize(("exporter", "shape"), [("ts", (1, 7, 9)), ("ts", (2, 5, 6, 7)), ("dynamo", (2, 5, 6, 7))])
def test_monai_warp_becomes_one_node(exporter, shape):
    inputs = flow_inputs(*shape)
    optimized, _ = assert_fuses(export(monai.blocks.Warp(), inputs, exporter), ["FieldWarp"], inputs)
    assert len(optimized.graph.node) == 1
    assert not optimized.graph.initializer


@both_exporters
def test_monai_warp_with_dynamic_axes(exporter):
    inputs = flow_inputs(1, 5, 6, 7)
    axes = VOLUME_AXES if exporter == "ts" else {2: "h", 3: "w", 4: "d"}
    model = export(monai.blocks.Warp(), inputs, exporter, dict.fromkeys(inputs, axes))
    other = flow_inputs(3 if exporter == "ts" else 1, 9, 4, 11)
    assert_fuses(model, ["FieldWarp"], inputs, other, gone=(*SCATTERS, "Range", "Expand", "Transpose"))


@both_exporters
def test_monai_dvf2ddf(exporter):
    inputs = {"velocity": noise(1, 3, 5, 6, 7)}
    model = export(monai.blocks.DVF2DDF(num_steps=3), inputs, exporter)
    optimized, _ = assert_fuses(model, ["FieldWarp"] * 3, inputs)
    assert {node.op_type for node in optimized.graph.node} <= {"Constant", "Div", "FieldWarp", "Add"}


@pytest.mark.parametrize(("exporter", "size"), [("ts", (7, 9)), ("ts", (5, 6, 7)), ("dynamo", (5, 6, 7))])
def test_monai_affine(exporter, size):
    inputs = {"image": noise(2, 1, *size), "theta": matrices(2, len(size), len(size) + 1, 0.1)}
    transform = monai.layers.AffineTransform(normalized=True, align_corners=len(size) == 3)
    assert_fuses(export(transform, inputs, exporter), ["MatrixWarp"], inputs, gone=["ReduceSum"])


@both_exporters
def test_monai_global_net_head_and_warp(exporter):
    size = [5, 6, 7]
    head = monai.nets.regunet.AffineHead(3, image_size=size, decode_size=[1, 1, 1], in_channels=4)
    head.fc.weight.data.normal_(0, 0.05)
    head.requires_grad_(False)
    warp = monai.blocks.Warp()
    inputs = {"image": noise(2, 1, *size), "features": noise(2, 4, 1, 1, 1)}
    model = export(lambda image, features: warp(image, head([features], size)), inputs, exporter)
    assert_fuses(model, ["MatrixWarp"], inputs, gone=(*SCATTERS, "Einsum"))


def kornia_case(name, batch, size):
    """The function, its inputs and the operator that it becomes."""
    image = noise(batch, 3, *size)
    if name == "remap":
        maps = {"x": noise(batch, 8, 10, scale=5) + 5, "y": noise(batch, 8, 10, scale=4, seed=1) + 4}
        return functools.partial(kornia.remap, align_corners=True), {"image": image, **maps}, "FieldWarp"
    matrix = matrices(batch, len(size), len(size) + 1, 1)
    if name == "warp_perspective":
        matrix = np.concatenate([matrix, noise(batch, 1, 3, scale=0.01) + np.float32([0, 0, 1])], axis=1)
    function = functools.partial(getattr(kornia, name), dsize=(6, 8, 10)[-len(size) :])
    return function, {"image": image, "matrix": matrix}, "MatrixWarp"


KORNIA_SIZES = {"warp_affine": (9, 11), "warp_perspective": (9, 11), "remap": (9, 11), "warp_affine3d": (7, 9, 11)}


@pytest.mark.parametrize("name", KORNIA_SIZES)
@pytest.mark.parametrize(("exporter", "batch"), [("ts", 1), ("ts", 2), ("dynamo", 2)])
def test_kornia(name, exporter, batch):
    function, inputs, operator = kornia_case(name, batch, KORNIA_SIZES[name])
    optimized, _ = assert_fuses(export(function, inputs, exporter), [operator], inputs)
    assert {node.op_type for node in optimized.graph.node if "image" in node.input} - {"Shape"} == {operator}


@pytest.mark.parametrize("name", KORNIA_SIZES)
def test_kornia_with_dynamic_axes(name):
    size = KORNIA_SIZES[name]
    function, inputs, operator = kornia_case(name, 2, size)
    dynamic = {**{key: {0: "n"} for key in inputs}, "image": VOLUME_AXES if len(size) == 3 else IMAGE_AXES}
    other = kornia_case(name, 3, [length + 3 for length in size])[1]
    assert_fuses(export(function, inputs, "ts", dynamic), [operator], inputs, other)
