"""Tensors stay on the provider's device."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from kernel_reference import assert_same_bits
from op_examples import SIZE_INPUTS, each_operator, example_inputs, example_model, example_node
from op_runner import CPU, make_session, run_session
from packaging.version import Version

import ortops
from ortops import builders
from ortops._cuda import CUDA_PROVIDER


@each_operator
def test_io_binding_to_the_callers_buffers(provider, op_type):
    device = "cpu" if provider == CPU else "cuda"
    model, feeds = example_model(op_type, example_inputs(op_type, scale=3), deterministic=1)
    session = make_session(model, provider)
    expected = run_session(session, feeds)
    inputs = {name: onnxruntime.OrtValue.ortvalue_from_numpy(array, device, 0) for name, array in feeds.items()}
    # A kernel must not count on what its output held before.
    stale = [np.full_like(each, np.nan if each.dtype.kind == "f" else -1) for each in expected]
    outputs = [onnxruntime.OrtValue.ortvalue_from_numpy(each, device, 0) for each in stale]
    binding = session.io_binding()
    for name, value in inputs.items():
        binding.bind_ortvalue_input(name, value)
    for declared, value in zip(model.graph.output, outputs, strict=True):
        binding.bind_ortvalue_output(declared.name, value)
    for _ in range(2):
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        for value, wanted in zip(outputs, expected, strict=True):
            assert value.device_name() == device
            assert_same_bits(value.numpy(), wanted)
    for name, value in inputs.items():
        assert_same_bits(value.numpy(), feeds[name])


@each_operator
def test_no_copy_node_surrounds_ours(provider, op_type, tmp_path):
    inputs = example_inputs(op_type)
    ours = example_node(op_type, inputs)
    constants = {name: array for name, array in inputs.items() if name in SIZE_INPUTS}
    data = [name for name in inputs if name not in constants]
    before = [onnx.helper.make_node("Neg", [f"{name}_in"], [name]) for name in data]
    after = onnx.helper.make_node("Neg", ours.output[:1], ["result"])
    model = builders.make_model([*before, ours, after], {f"{name}_in": inputs[name] for name in data}, constants)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "placed.onnx")
    make_session(model, provider, options=options)
    assert {node.op_type for node in onnx.load(tmp_path / "placed.onnx").graph.node} == {"Neg", op_type}


def run_gradients_in_a_row(count, arena_mebibytes):
    """Each node takes 3 MiB of scratch memory. The arena holds that and the image, 1 MiB, but not the outputs."""
    feeds = {"dY": np.ones((1, 1, 2, 2)), "X": np.ones((1, 1, 512, 512)), "grid": np.zeros((1, 2, 2, 2))}
    feeds = {name: array.astype(np.float32) for name, array in feeds.items()}
    images = ["X", *(f"dX{i}" for i in range(count))]
    nodes = [
        builders.make_node("GridSampleGrad", ["dY", image, "grid"], [gradient, ""], deterministic=1)
        for image, gradient in itertools.pairwise(images)
    ]
    model = builders.make_model(nodes, feeds, outputs=images[1:]).SerializeToString()
    arena = {"gpu_mem_limit": arena_mebibytes << 20, "arena_extend_strategy": "kSameAsRequested"}
    session = onnxruntime.InferenceSession(model, ortops.session_options(), providers=[(CUDA_PROVIDER, arena)])
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    for name in images[1:]:
        binding.bind_ortvalue_output(name, onnxruntime.OrtValue.ortvalue_from_numpy(feeds["X"], "cuda", 0))
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


@pytest.mark.cuda
def test_nodes_share_their_scratch_memory():
    if Version(onnxruntime.__version__) < Version("1.28"):
        pytest.skip("older runtimes need a trial allocation")
    assert [gradient.sum() for gradient in run_gradients_in_a_row(3, arena_mebibytes=5)] == [4, 4, 4]


@pytest.mark.cuda
def test_an_arena_without_room_for_scratch_memory_is_an_error():
    with pytest.raises(Exception, match=r"GridSampleGrad: .*memory"):
        run_gradients_in_a_row(1, arena_mebibytes=3)
