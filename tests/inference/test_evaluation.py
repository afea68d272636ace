"""Constants and element types come out as in ONNX Runtime."""

import numpy as np
import onnx_ir as ir
import onnxruntime
import pytest
from onnx import numpy_helper
from rewrite_support import parse

from ortops._inference import evaluation, propagate_types

CONSTANTS = {
    "x": np.float32([[[-2.5, 0.5, 1.5, 3], [4, -5.25, 6, 7], [0, 9, -1, 2]]]),
    "row": np.float32([1, -2, 4, 8]),
    "half": np.float32(0.5),
    "four": np.float32(4),
    "matrix": np.zeros((2, 3), np.float32),
    "whole": np.int64([-7, 7, -6, 0]),
    "divisor": np.int64([2, -2, 3, 5]),
    "flags": np.array([True, False, True, False]),
    "others": np.array([True, True, False, False]),
    "zero": np.int64([0]),
    "one": np.int64([1]),
    "last": np.int64([-1]),
    "far": np.int64([-100]),
    "end": np.int64([2**63 - 1]),
    "axis": np.int64(-1),
    "eight": np.int64(8),
    "three": np.int64(3),
    "parts": np.int64([1, 3]),
    "ends": np.int64([-1, 0]),
    "shape": np.int64([0, 2, -1]),
    "times": np.int64([2, 1, 1]),
    "pads": np.int64([0, 1, 2, 0, 0, 1]),
}
UNARY = "Abs Ceil Cos Floor Identity Neg Round Sign Sin Squeeze Transpose Flatten ReduceMax"
BINARY = "Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul Sub"
NODES = [
    *((20, f"{name}(x)") for name in UNARY.split()),
    *((20, f"{name}({operands})") for name in BINARY.split() for operands in ("x, row", "whole, divisor")),
    *(
        (20, node)
        for node in """And(flags, others); Or(flags, others); Not(flags); Where(flags, x, half); Max(x, row, half)
        Cast<to = 6>(x); Cast<to = 9>(x); Cast<to = 11>(whole); CastLike(x, whole); Reciprocal(row); Sqrt(four)
        Mod(whole, divisor); Mod<fmod = 1>(x, row); Pow(x, three); Clip(x, half); Clip(x, , four); Clip(x, four, half)
        Concat<axis = -1>(x, x); Gather<axis = 2>(x, ends); Gather(whole, axis); Reshape(x, shape); Tile(x, times)
        Slice(x, one, end, last); Slice(x, last, far, one, last); Slice(whole, one, last); Flatten<axis = -1>(x)
        Squeeze(x, zero); Unsqueeze(x, ends); Transpose<perm = [1, 0, 2]>(x); Expand(row, times)
        ConstantOfShape(parts); ConstantOfShape<value = int32[1] {7}>(parts); Range(axis, eight, three)
        CumSum(x, axis); CumSum<exclusive = 1, reverse = 1>(x, axis); EyeLike<k = 1, dtype = 7>(matrix)
        Pad(x, pads); Pad(x, parts, half, last); Pad<mode = "reflect">(x, pads); Pad<mode = "edge">(x, pads)
        ReduceMin<keepdims = 0>(x, last); ReduceProd(divisor); ReduceMax<noop_with_empty_axes = 1>(x, one)
        Split<axis = 2>(x, parts); Split<axis = 1, num_outputs = 2>(x)""".replace("\n", ";").split(";")
    ),
    *(
        (9, node)
        for node in """Slice<starts = [1], ends = [3], axes = [2]>(x); Squeeze<axes = [0]>(x); Unsqueeze<axes = [1]>(x)
        Clip<min = 0.0>(x); Pad<pads = [1, 2], value = 3.0>(row); ReduceMax<axes = [1]>(x); Split(row)
        Split<split = [1, 3]>(row)""".replace("\n", ";").split(";")
    ),
]


def model_of(node, opset):
    outputs = "y, z" if "Split" in node else "y"
    model = parse(f"g () => ({outputs}) {{ {outputs} = {node} }}", opset)
    used = model.graph.node[0].input
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(CONSTANTS[x]), x) for x in set(used) if x)
    return model


def evaluated(node):
    return evaluation.evaluate(node, [value and value.const_value.numpy() for value in node.inputs])


def test_each_operator_has_a_case():
    assert {node.strip().replace("<", "(").split("(")[0] for _, node in NODES} == set(evaluation.TABLE_ARITHMETIC)


@pytest.mark.parametrize(("opset", "node"), NODES)
def test_values_and_types_are_the_runtimes(opset, node):
    model = model_of(node, opset)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})
    graph = ir.from_proto(model).graph
    for actual, wanted in zip(evaluated(graph[0]), expected, strict=True):
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(actual, wanted, rtol=1e-6)
    assert propagate_types(graph, opset) == ("EyeLike" not in node)
    assert "EyeLike" in node or [x.dtype.numpy() for x in graph.outputs] == [x.dtype for x in expected]


@pytest.mark.parametrize(
    "node", ["Add(x, whole)", "Cast<to = 17>(x)", "Slice(x, last, end, last, last)", "Slice(x, far, far, last, last)"]
)
def test_what_numpy_would_compute_otherwise_is_refused(node):
    with pytest.raises((TypeError, ValueError)):
        evaluated(ir.from_proto(model_of(node, 20)).graph[0])
