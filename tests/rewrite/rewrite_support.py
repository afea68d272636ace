"""Small models and ways to run them, for the tests of `optimize`, `restore` and the command line."""

import numpy as np
import onnx
import onnxruntime

import ortops
from ortops._graph.nodes import FALLBACK
from ortops.builders import DOMAIN

_OTHER_DOMAINS = (DOMAIN, "local", "unknown", "com.microsoft", "mmdeploy", "mmcv", "org.pytorch.aten")


def parse(text, opset=20):
    """Parses a model, with an import for each domain that it mentions. `@function` is a local function's header."""
    imports = ", ".join([f'"": {opset}', *(f'"{domain}": 1' for domain in _OTHER_DOMAINS if f"{domain}." in text)])
    text = text.replace("@function", f'<domain: "local", opset_import: [{imports}]>')
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]>{text}")


def all_nodes(holder):
    """The nodes of a model, graph or function, including those in control flow and local functions.

    Those of a guard's fallback are left out, since they do not run.
    """
    if isinstance(holder, onnx.ModelProto):
        return [node for part in (holder.graph, *holder.functions) for node in all_nodes(part)]
    bodies = [attribute.g for node in holder.node for attribute in node.attribute if attribute.HasField("g")]
    return [*holder.node, *(node for body in bodies if body.name != FALLBACK for node in all_nodes(body))]


def is_guarded(model):
    return any(attribute.g.name == FALLBACK for node in all_nodes(model) for attribute in node.attribute)


def ours(model):
    return sorted(node.op_type for node in all_nodes(model) if node.domain == DOMAIN)


def opset_of(model):
    return next(entry.version for entry in model.opset_import if entry.domain == "")


def random_feeds(model, seed=0, **given):
    """Values from -1 to 1 for each input that is not given. A dynamic axis gets length 3."""
    random = np.random.default_rng(seed)
    feeds = dict(given)
    for info in model.graph.input:
        if info.name not in feeds:
            shape = [dim.dim_value or 3 for dim in info.type.tensor_type.shape.dim]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
            feeds[info.name] = np.asarray(random.uniform(-1, 1, shape), dtype)
    return feeds


def _run(model, feeds, options):
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"]).run(None, feeds)


def run_stock(model, feeds):
    return _run(model, feeds, onnxruntime.SessionOptions())


def run_plain(model, feeds):
    """Stock with its optimizations off, which is right where it disagrees with itself."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return _run(model, feeds, options)


def run_ours(model, feeds):
    return _run(model, feeds, ortops.session_options())


def assert_equal_outputs(actual, expected, tolerance=2e-5):
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance, equal_nan=False)
        else:
            np.testing.assert_array_equal(got, wanted)


def assert_keeps_results(model, expected_operators, device="cpu", **given):
    """Optimizes without fusion, and compares with stock ONNX Runtime on the original."""
    optimized = ortops.optimize(model, fuse=False, device=device)
    assert ours(optimized) == sorted(expected_operators)
    onnx.checker.check_model(optimized, full_check=True)
    feeds = random_feeds(model, **given)
    assert_equal_outputs(run_ours(optimized, feeds), run_stock(model, feeds))
    return optimized


def assert_resizes(model, for_cuda):
    """Each device has its own operator for a Resize. Both run on the CPU."""
    return [assert_keeps_results(model, ["Resize"]), assert_keeps_results(model, [for_cuda], "cuda")]
