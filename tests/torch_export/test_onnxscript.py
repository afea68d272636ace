"""The operators work inside onnxscript functions, both in the graph and eagerly."""

import numpy as np
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from onnxscript import FLOAT, script
from onnxscript import opset18 as op

import ortops
from ortops.torch import opset


@script()
def warp_and_grow(x: FLOAT["N", 2, 4, 5, 6], theta: FLOAT["N", 3, 4]) -> FLOAT["N", 2, 5, 7, 9]:  # noqa: F821
    grid = opset.AffineGrid(theta, op.Shape(x))
    return opset.ResizeTrilinear(opset.GridSample(x, grid, padding_mode="border"), [5, 7, 9])


@script(default_opset=op)
def gradients(x: FLOAT[1, 2, 4, 5], grid: FLOAT[1, 4, 5, 2]) -> tuple[FLOAT[1, 2, 4, 5], FLOAT[1, 4, 5, 2]]:
    dx, dgrid = opset.GridSampleGrad(x + 1.0, x, grid, align_corners=1)
    return dx, dgrid


def run_graph(function, **inputs):
    model = function.to_model_proto(ir_version=10)
    results = onnxruntime.InferenceSession(model.SerializeToString(), ortops.session_options()).run(None, inputs)
    return results[0] if len(results) == 1 else results


def run_eagerly(function, **inputs):
    return function(*inputs.values())


both_ways = pytest.mark.parametrize("run", [run_graph, run_eagerly])


@both_ways
def test_forward_operators(run):
    torch.manual_seed(0)
    x, theta = torch.rand(3, 2, 4, 5, 6), torch.rand(3, 3, 4) - 0.5
    warped = F.grid_sample(x, F.affine_grid(theta, x.shape, False), padding_mode="border", align_corners=False)
    expected = F.interpolate(warped, (5, 7, 9), mode="trilinear")
    np.testing.assert_allclose(run(warp_and_grow, x=x.numpy(), theta=theta.numpy()), expected, atol=1e-5)


@both_ways
def test_an_operator_with_two_outputs(run):
    torch.manual_seed(0)
    x, grid = torch.rand(1, 2, 4, 5, requires_grad=True), torch.rand(1, 4, 5, 2, requires_grad=True)
    expected = torch.autograd.grad(F.grid_sample(x, grid, align_corners=True), (x, grid), x + 1)
    for result, tensor in zip(run(gradients, x=x.detach().numpy(), grid=grid.detach().numpy()), expected, strict=True):
        np.testing.assert_allclose(result, tensor, atol=1e-5)


def test_an_unknown_operator_is_named():
    with pytest.raises(AttributeError, match="no operator 'GridSampler', only GridSample"):
        _ = opset.GridSampler
