"""Warps in float16, of images so wide that a rounded grid would move the samples visibly."""

from onnx import helper

from differential import grids
from differential.detours import DETOURS
from differential.models import _sample, _settings
from differential.writer import F16, I64, Writer


def upsampled_flow(w, image, dtype):
    n, _, height, width = image.shape
    coarse = w.op(w.pick("Tanh", "Neg", "Identity"), w.input(w.noise((n, 2, 2, 8)), dtype, "n"))
    flow = w.op(
        "Resize", coarse, None, None, w.constant([n, 2, height, width], I64), shape=(n, 2, height, width), mode="linear"
    )
    if w.chance(0.3):
        u, v = (w.fresh((n, 1, height, width), dtype) for _ in range(2))
        w.nodes.append(helper.make_node("Split", [flow.name, w.constant([1, 1]).name], [u.name, v.name], axis=1))
        flow = w.concat([w.arithmetic("Mul", u, 0.9), w.arithmetic("Mul", v, 0.7)], 1)
    return w.transpose(flow, [0, 2, 3, 1])


def shifted(w, image, dtype):
    flow = w.arithmetic("Mul", w.input(w.noise((image.shape[0], *image.shape[2:], 2)), dtype, "nhw."), 0.01)
    return w.arithmetic("Add", w.given(w.noise((1, *image.shape[2:], 2)), dtype, ".hw."), flow)


def draw(seed):
    w = Writer(seed)
    w.careless = 0
    x = w.input(w.noise((w.pick(1, 2), w.pick(1, 2), 3, w.pick(300, 300, 2500))), F16, "n.hw")
    grid = w.pick(grids.affine, grids.matrix, grids.flow, upsampled_flow, shifted)(w, x, F16)
    for _ in range(w.pick(0, 0, 1, 2)):
        grid = w.pick(*DETOURS)(w, grid)
    y = _sample(
        w,
        w.op("Neg", x) if w.chance(0.3) else x,
        grid,
        **(_settings(w, 2) | {"padding_mode": w.pick("zeros", "border")}),
    )
    return w.model([w.op("Neg", y) if w.chance(0.3) else y]), w
