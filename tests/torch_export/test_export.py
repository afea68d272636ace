"""Models exported by ortops.torch hold our operators and give PyTorch's results."""

import itertools
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F

import ortops
import ortops.torch
from ortops.builders import DOMAIN

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
both_exporters = pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])


class Call(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.eval()

    def forward(self, x, other):
        return self.function(x, other)


def random(*shapes, dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    return tuple(2.4 * torch.rand(shape, generator=generator, dtype=dtype) - 1.2 for shape in shapes)


def warp(x, theta):
    return F.grid_sample(x, F.affine_grid(theta, x.shape, align_corners=False), align_corners=False)


def our_nodes(model):
    return [node.op_type for node in model.graph.node if node.domain == DOMAIN]


@pytest.fixture
def export(tmp_path):
    def run(module, inputs, exporter=ortops.torch.export, **options):
        path = str(tmp_path / "model.onnx")
        exporter(module, inputs, path, input_names=["x", "other"], verbose=False, **options)
        onnx.checker.check_model(path, full_check=True)
        return onnx.load(path)

    return run


def assert_matches(model, module, inputs, tolerance=5e-5):
    session = onnxruntime.InferenceSession(model.SerializeToString(), ortops.session_options())
    arrays = dict(zip(["x", "other"], (tensor.numpy() for tensor in inputs), strict=True))
    results = session.run(None, {each.name: arrays[each.name] for each in session.get_inputs()})
    with torch.no_grad():
        expected = module(*inputs)
    for result, tensor in zip(results, expected if isinstance(expected, list) else [expected], strict=True):
        np.testing.assert_allclose(result, tensor.numpy(), rtol=0, atol=tolerance, strict=True)


@both_exporters
@pytest.mark.parametrize("rank", [2, 3])
def test_every_sampling_setting(export, dynamo, rank):
    modes = ["bilinear", "nearest", "bicubic"] if rank == 2 else ["bilinear", "nearest"]
    settings = list(itertools.product(modes, ["zeros", "border", "reflection"], [False, True]))
    module = Call(lambda x, grid: [F.grid_sample(x, grid, *setting) for setting in settings])
    inputs = random((2, 3, *(4, 5, 7)[-rank:]), (2, *(3, 6, 5)[-rank:], rank))
    model = export(module, inputs, dynamo=dynamo)
    assert our_nodes(model) == ["GridSample"] * len(settings)
    assert_matches(model, module, inputs)


@both_exporters
def test_every_way_to_interpolate(export, dynamo):
    def resizes(x, _):
        return [
            F.interpolate(x, size=(5, 3, 7), mode="trilinear"),
            F.interpolate(x, size=(5, 3, 7), mode="trilinear", align_corners=True),
            F.interpolate(x, scale_factor=2, mode="trilinear"),
            # In float32, 90 × 0.7 and 90 × 1.3 give other lengths. The depth stays, so it is copied.
            F.interpolate(x, scale_factor=(1.1, 0.7, 1.3), mode="trilinear"),
            F.interpolate(x, scale_factor=(1.7, 0.7, 0.31), mode="trilinear", align_corners=True),
            F.interpolate(x, scale_factor=(1.7, 0.55, 0.31), mode="trilinear", recompute_scale_factor=True),
            torch.ops.aten.upsample_trilinear3d(x, [5, 31, 40], False, 1.9, None, 0.45),
            torch.ops.aten.upsample_trilinear3d(x, [4, 31, 40], False),
        ]

    module, inputs = Call(resizes), random((1, 2, 3, 90, 90), (1,), dtype=torch.float64)
    model = export(module, inputs, dynamo=dynamo)
    assert our_nodes(model) == ["ResizeTrilinear"] * 8
    assert_matches(model, module, inputs, tolerance=1e-12)


@both_exporters
@pytest.mark.parametrize("opset_version", [17, 20])
def test_dynamic_axes_reach_the_nodes_downstream(export, dynamo, opset_version):
    norm = torch.nn.InstanceNorm3d(2)  # TorchScript exports it only if it knows the channels

    def network(x, theta):
        larger = F.interpolate(norm(warp(x, theta)), scale_factor=2.0, mode="trilinear")
        back = F.interpolate(larger, size=x.shape[2:], mode="trilinear", align_corners=True)
        return [back, larger.reshape(larger.shape[0], -1, larger.shape[4])]

    axes = {"x": {0: "n", 2: "d", 3: "h", 4: "w"}, "other": {0: "n"}}
    shapes = {name: dict.fromkeys(dims, torch.export.Dim.DYNAMIC) for name, dims in axes.items()}
    options = {"dynamic_shapes": shapes} if dynamo else {"dynamic_axes": axes}
    module = Call(network)
    model = export(module, random((2, 2, 4, 5, 6), (2, 3, 4)), dynamo=dynamo, opset_version=opset_version, **options)
    assert our_nodes(model) == ["AffineGrid", "GridSample", "ResizeTrilinear", "ResizeTrilinear"]
    assert {entry.domain: entry.version for entry in model.opset_import} == {"": opset_version, DOMAIN: 1}
    assert_matches(model, module, random((3, 2, 7, 3, 9), (3, 3, 4)))


@both_exporters
def test_constant_theta_and_other_interpolations(export, dynamo):
    (theta,) = random((1, 2, 3))

    def network(x, _):
        grid = F.affine_grid(theta, [1, 2, 4, 9], align_corners=True)
        return F.interpolate(F.grid_sample(x, grid, align_corners=True), scale_factor=2.0, mode="bilinear")

    module, inputs = Call(network), random((1, 2, 5, 6), (1,))
    model = export(module, inputs, dynamo=dynamo)
    assert our_nodes(model)[-1] == "GridSample"  # TorchScript folds the grid
    assert_matches(model, module, inputs)


@both_exporters
def test_optimize_fuses_the_export(export, dynamo):
    module, inputs = Call(warp), random((2, 3, 8, 9), (2, 2, 3))
    model = ortops.optimize(export(module, inputs, dynamo=dynamo))
    assert our_nodes(model) == ["MatrixWarp"]
    assert_matches(model, module, inputs)


def test_scripted_module(export):
    class Scripted(torch.nn.Module):
        def forward(self, x, theta):
            grid = F.affine_grid(theta, x.size(), align_corners=False)
            return F.interpolate(F.grid_sample(x, grid, align_corners=False), size=[3, 7, 8], mode="trilinear")

    module, inputs = Scripted().eval(), random((1, 2, 4, 5, 6), (1, 3, 4))
    model = export(torch.jit.script(module), inputs, dynamo=False)
    assert our_nodes(model) == ["AffineGrid", "GridSample"]
    assert_matches(model, module, inputs)


def test_translation_table_by_itself(export):
    module, inputs = Call(warp), random((2, 3, 8, 9), (2, 2, 3))
    model = export(module, inputs, torch.onnx.export, custom_translation_table=ortops.torch.translation_table())
    assert our_nodes(model) == ["AffineGrid", "GridSample"]
    assert_matches(model, module, inputs)


def test_callers_translations_win(export):
    def nearest(input, grid, interpolation_mode: int, padding_mode: int, align_corners: bool):
        return ortops.torch.opset.GridSample(input, grid, mode="nearest")

    inputs = random((1, 1, 5, 6), (1, 3, 4, 2))
    module = Call(lambda x, grid: F.grid_sample(x, grid, align_corners=False))
    model = export(module, inputs, custom_translation_table={torch.ops.aten.grid_sampler.default: nearest})
    assert_matches(model, Call(lambda x, grid: F.grid_sample(x, grid, "nearest", align_corners=False)), inputs)


def test_symbolics_by_themselves(export, request):
    for name, symbolic in ortops.torch.symbolics().items():
        torch.onnx.register_custom_op_symbolic(name, symbolic, 17)
        request.addfinalizer(lambda name=name: torch.onnx.unregister_custom_op_symbolic(name, 17))
    module, inputs = Call(warp), random((2, 3, 8, 9), (2, 2, 3))
    model = export(module, inputs, torch.onnx.export, dynamo=False, opset_version=17)
    assert our_nodes(model) == ["AffineGrid", "GridSample"]
    assert_matches(model, module, inputs)


@pytest.mark.parametrize("opset_version", [17, None])
def test_the_callers_symbolics_outlive_an_export(export, request, opset_version):
    torch.onnx.register_custom_op_symbolic("aten::grid_sampler", lambda g, x, *_: g.op("Neg", x), 17)
    request.addfinalizer(lambda: torch.onnx.unregister_custom_op_symbolic("aten::grid_sampler", 17))
    module, inputs = Call(lambda x, grid: F.grid_sample(x, grid, align_corners=False)), random(*[(1, 2, 2, 2)] * 2)
    assert our_nodes(export(module, inputs, dynamo=False, opset_version=opset_version)) == ["GridSample"]
    later = export(module, inputs, torch.onnx.export, dynamo=False, opset_version=17)
    assert [node.op_type for node in later.graph.node] == ["Neg"]


def test_the_program_is_verified_and_can_be_called(capsys):
    module, inputs = Call(warp), random((2, 3, 8, 9), (2, 2, 3))
    program = ortops.torch.export(module, inputs, verify=True, verbose=True)
    assert "Verify output accuracy... ✅" in capsys.readouterr().out
    program.release()
    torch.testing.assert_close(program(*inputs)[0], module(*inputs), atol=5e-5, rtol=0)


def test_a_failed_export_leaves_pytorch_as_it_was(export):
    with pytest.raises(ValueError, match="batch of 2D affine matrices"):
        export(Call(warp), random((2, 3, 8, 9), (2, 5, 5)), dynamo=False)
    model = export(Call(warp), random((2, 3, 8, 9), (2, 2, 3)), torch.onnx.export, dynamo=False)
    assert our_nodes(model) == []


def test_the_default_exporter_leaves_pytorch_as_it_was(export):
    original = torch.affine_grid_generator
    with pytest.raises(torch.onnx.OnnxExporterError):
        export(Call(warp), random((2, 3, 8, 9), (2, 5, 5)))
    assert torch.affine_grid_generator is original


def test_old_opsets_are_refused(export):
    with pytest.raises(ValueError, match="at least 17, but is 16"):
        export(Call(warp), random((2, 3, 8, 9), (2, 2, 3)), opset_version=16)


def test_pytorch_is_optional():
    code = "import sys; sys.modules['torch'] = None; import ortops; print('imported'); import ortops.torch"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert result.stdout == "imported\n"
    assert 'ImportError: ortops.torch needs torch: run `pip install ".[torch]"`' in result.stderr
