"""Reproduces each bug of ONNX Runtime that the rewriter works around. A failure here means that one has been mended."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi import _pybind_state
from rewrite_support import parse, random_feeds, run_plain, run_stock

import ortops
from ortops.rewrite import ort_bugs
from ortops.rewrite.rules.half_precision import HALF_KERNELS

VERSION = ".".join(onnxruntime.__version__.split(".")[:2])
BUGS = {name: each for name, each in vars(ort_bugs).items() if isinstance(each, ort_bugs.Bug)}


def changes_with_optimizations(text, opset=20, **given):
    """Tells whether a model that runs with them off fails or gives something else with them on."""
    model = parse(text, opset)
    (plain, *_), feeds = run_plain(model, random_feeds(model, **given)), random_feeds(model, **given)
    try:
        return not np.array_equal(run_stock(model, feeds)[0], plain)
    except Exception:
        return True


def is_refused(model):
    onnx.checker.check_model(model, full_check=True)
    try:
        run_stock(model, random_feeds(model))
    except Exception:
        return True
    return False


def kinds_that_run(model, tmp_path, options=None):
    options = options or onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "loaded.onnx"), 3
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return [node.op_type for node in onnx.load(tmp_path / "loaded.onnx").graph.node]


def measured(layer, constants):
    return changes_with_optimizations(
        f"g (float[1, 1, 5, 10] x) => (int64[4] y) <{constants}> {{ z = {layer}  size = Shape(z)  y = Abs(size) }}"
    )


def resize_length(_):
    return measured("Resize(x, , s)", "float[4] s = {1, 1, 1, 0.7}")


def pool_length(_):
    layer = "MaxPool<kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>(x)"
    return measured(layer, "float unused = {0}")


def backward_slice(_):
    return measured("Slice(x, last, open, last, last)", "int64[1] last = {-1}, int64[1] open = {9223372036854775807}")


def shape_beside_if(_):
    return changes_with_optimizations("""g (float[1, 1, h, w] x) => (float[?, ?, ?, ?] y, int64[4] size)
        <bool yes = {1}, float[1, 1, 3, 3] z> { z = Neg(x)  size = Shape(z)
        y = If(yes) <then_branch = a () => (p) { p = Elu(z) }, else_branch = b () => (q) { q = Neg(z) }> }""")


def shape_of_inlined_if(_):
    return changes_with_optimizations(
        """g (float[1, 1, h, w] x, bool flag) => (float[?, ?, ?, ?] y) <bool yes = {1}> {
        y = If(flag) <else_branch = a () => (p) { p = Neg(x) }, then_branch = b () => (q) <float[1, 1, 3, 3] z> {
            z = If(yes) <then_branch = c () => (r) { r = Elu(x) }, else_branch = d () => (s) { s = Neg(x) }>
            size = Shape(z)  q = Expand(z, size) }> }""",
        flag=np.array(True),
    )


def quantized(reader):
    return parse(f"""g (uint8[1, 2, h, w] x, float[1, 2, 3] theta) => (float[1, 2, ?, ?] y)
        <float step = {{0.1}}, uint8 zero = {{128}}, int8 none = {{0}}, int8[2, 2, 1, 1] weights = {{9, 8, 7, 6}}> {{
        a = DequantizeLinear(x, step, zero)  k = DequantizeLinear(weights, step, none)  sums = Conv(a, k)
        q = QuantizeLinear(sums, step, zero)  b = DequantizeLinear(q, step, zero)
        size = Shape({reader})  grid = AffineGrid(theta, size)  y = GridSample(b, grid) }}""")


def saturating_convolution(tmp_path):
    """Whether the integer kernel saturates depends on the processor. That a Shape node decides on it does not."""
    return ["QLinearConv" in kinds_that_run(quantized(each), tmp_path) for each in ("sums", "x")] == [False, True]


def half_affine_grid(tmp_path):
    text = "g (float16[1, 2, 3] theta, int64[4] size) => (float16[1, ?, ?, 2] y) { y = AffineGrid(theta, size) }"
    return ["AffineGrid" in kinds_that_run(parse(text, opset), tmp_path) for opset in (20, 21)] == [False, True]


def cast_length_in_range(_):
    return is_refused(
        parse("""g (float[3, 4] x) => (float[?] y) <int64 first = {0}, float zero = {0}, float one = {1}> {
        size = Shape(x)  lengths = Cast<to = 1>(size)  end = Gather(lengths, first)  y = Range(zero, end, one) }""")
    )


def div_mul_fusion(_):
    return changes_with_optimizations("""g (float[1] a, float[1] b) => (float[1] y)
        <float one = {1}, float unit = {1}> { p = Div(one, a)  q = Div(unit, b)  r = Mul(p, q)  y = Neg(r) }""")


def function_in_function(_):
    return is_refused(
        parse("""g (float[2] x) => (float[2] y) <int64 first = {0}> { all = SequenceConstruct(x)
        mapped = SequenceMap(all) <body = each (float[2] a) => (float[2] b) { b = local.Twice(a) }>
        y = SequenceAt(mapped, first) }  @function Twice (a) => (b) { c = Neg(a)  b = Sub(a, c) }""")
    )


def ignored_overloads(_):
    model = parse("""g (float[2] x) => (float[2] y) { y = local.F(x) }
        @function F (a) => (b) { b = Neg(a) }  @function F (a) => (b) { b = Abs(a) }""")
    model.graph.node[0].overload, model.functions[0].overload, model.functions[1].overload = "neg", "neg", "abs"
    return run_stock(model, {"x": np.float32([1, 2])})[0][0] != -1


def reordered_folding(_):
    return changes_with_optimizations("""g (int64[1] x) => (int64[1] y)
        <float one = {1}, float[1] a = {41}, float[1] b = {82}> {
        r = Div(one, a)  m = Mul(r, b)  n = Cast<to = 7>(m)  y = Add(x, n) }""")


def transposed_axes(_):
    return changes_with_optimizations("""g (float[2, 3, 4] x) => (float[2, 3, 6] y)
        <int64[2] pads = {1, 1}, int64[1] axes = {0}> { a = Transpose<perm = [2, 0, 1]>(x)
        b = Pad(a, pads, , axes)  y = Transpose<perm = [1, 2, 0]>(b) }""")


def transposed_cubic(_):
    return changes_with_optimizations("""g (float[1, 8, 8, 3] x) => (float[1, 4, 4, 3] y)
        <float[4] s = {1, 1, 0.5, 0.5}> { a = Transpose<perm = [0, 3, 1, 2]>(x)
        b = Resize<mode = "cubic">(a, , s)  y = Transpose<perm = [0, 2, 3, 1]>(b) }""")


def no_deform_conv(_):
    return is_refused(
        parse("""g (float[1, 1, 2, 2] x, float[1, 1, 1, 1] w, float[1, 2, 2, 2] at) => (float[1, 1, 2, 2] y)
            { y = DeformConv(x, w, at) }""")
    )


@pytest.mark.parametrize("name", BUGS)
def test_the_bug_is_where_its_entry_says(name, tmp_path):
    is_there = globals()[name.lower()](tmp_path)
    if VERSION in ort_bugs.TESTED_VERSIONS:
        assert is_there == (VERSION in BUGS[name].seen_in)


def test_a_shape_node_that_keeps_a_convolution_in_floats_stays(tmp_path):
    kinds = kinds_that_run(ortops.optimize(quantized("sums")), tmp_path, ortops.session_options())
    assert "MatrixWarp" in kinds and "QLinearConv" not in kinds


def test_the_float16_kernels_that_the_rewriter_counts_on_are_there():
    kernels = (
        x for x in _pybind_state.get_all_opkernel_def() if (x.provider, x.domain) == ("CPUExecutionProvider", "")
    )
    found = {x.op_name for x in kernels if any("tensor(float16)" in types for types in x.type_constraints.values())}
    assert HALF_KERNELS - {"CastLike"} <= found
