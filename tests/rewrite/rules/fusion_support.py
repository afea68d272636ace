"""Exports PyTorch functions, and checks that fusing keeps a model's results."""

import copy
import io
import warnings

import numpy as np
import onnx
from rewrite_support import all_nodes, assert_equal_outputs, ours, random_feeds, run_ours, run_plain

from ortops.rewrite import optimize_with_report

IMAGE_AXES = {0: "n", 2: "h", 3: "w"}


def export(function, inputs, exporter="ts", dynamic=None, opset=20):
    """`inputs` are arrays by name, and `dynamic` gives some of them named axes."""
    import torch

    class Module(torch.nn.Module):
        def forward(self, *tensors):
            return function(*tensors)

    tensors, names = tuple(map(torch.from_numpy, inputs.values())), list(inputs)
    settings = {"input_names": names, "opset_version": opset, "verbose": False}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        if exporter == "dynamo":
            shapes = (tuple(dynamic.get(name, {}) for name in names),) if dynamic else None
            return torch.onnx.export(Module().eval(), tensors, dynamic_shapes=shapes, **settings).model_proto
        file = io.BytesIO()
        torch.onnx.export(Module().eval(), tensors, file, dynamo=False, dynamic_axes=dynamic, **settings)
    return onnx.load_from_string(file.getvalue())


def all_of(functions):
    """One export for several functions, because the dynamo exporter is slow to start."""
    return lambda *inputs: tuple(function(*inputs) for function in functions)


def noise(*shape, scale=1.0, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).uniform(-scale, scale, shape), np.float32)


def assert_fuses(model, operators, *all_feeds, gone=(), tolerance=1e-4, device="cpu"):
    """Compares with stock ONNX Runtime on the original. No node of a type in `gone` may be left."""
    optimized, report = optimize_with_report(model, device=device)
    assert operators is None or ours(optimized) == sorted(operators), report
    assert not {node.op_type for node in all_nodes(optimized)} & set(gone)
    onnx.checker.check_model(optimized, full_check=True)
    for feeds in all_feeds or [random_feeds(model)]:
        expected = run_plain(model, feeds)
        assert np.count_nonzero(expected[0]) > expected[0].size / 4, "the samples are mostly outside the image"
        assert_equal_outputs(run_ours(optimized, feeds), expected, tolerance)
    return optimized, report


def node_of(model, op_type):
    (node,) = (node for node in all_nodes(model) if node.op_type == op_type)
    return node


def setting(node, name, default=0):
    return next((onnx.helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)


def batch_of(model, name, feeds):
    """The length of a tensor's first axis in one run."""
    probe = copy.deepcopy(model)
    for guard in (node for node in probe.graph.node if node.op_type == "If"):
        fused = next(each.g for each in guard.attribute if each.name == "then_branch")
        probe.graph.node.extend(fused.node)
        guard.CopyFrom(onnx.helper.make_node("Identity", [fused.output[0].name], guard.output))
    probe.graph.node.append(onnx.helper.make_node("Shape", [name], ["probed"]))
    probe.graph.output.append(onnx.helper.make_tensor_value_info("probed", onnx.TensorProto.INT64, None))
    return run_ours(probe, feeds)[-1][0]
