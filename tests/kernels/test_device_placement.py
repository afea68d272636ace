"""Tensors stay on the provider's device."""

import numpy as np
import onnx
import onnxruntime
from kernel_reference import assert_same_bits
from op_examples import SIZE_INPUTS, each_operator, example_inputs, example_model, example_node
from op_runner import CPU, make_session, run_session

from ortops import builders


@each_operator
def test_io_binding_to_the_callers_buffers(provider, op_type):
    device = "cpu" if provider == CPU else "cuda"
    model, feeds = example_model(op_type, example_inputs(op_type, scale=3), deterministic=1)
    session = make_session(model, provider)
    expected = run_session(session, feeds)
    inputs = {name: onnxruntime.OrtValue.ortvalue_from_numpy(array, device, 0) for name, array in feeds.items()}
    # Filled with NaN, since a kernel must not count on what its output held before.
    outputs = [onnxruntime.OrtValue.ortvalue_from_numpy(np.full_like(each, np.nan), device, 0) for each in expected]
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
