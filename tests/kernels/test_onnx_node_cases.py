"""ONNX's own test cases for GridSample and AffineGrid, run on our operators."""

import importlib

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node as node_cases
from op_runner import run_op


def standard_cases():
    # Importing a module collects its cases. The public collector would compute those of every operator.
    for module in ("affinegrid", "gridsample"):
        importlib.import_module(f"{node_cases.__name__}.{module}")
    return [
        case
        for case in node_cases._NodeTestCases
        if case.name.startswith(("test_affine_grid", "test_gridsample")) and "expanded" not in case.name
    ]


CASES = standard_cases()


def test_all_cases_were_found():
    assert len(CASES) >= 22


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(provider, case):
    (node,) = case.model.graph.node
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    ((inputs, (expected,)),) = case.data_sets
    actual = run_op(node.op_type, *inputs, provider=provider, **attributes)
    assert actual.dtype == expected.dtype
    np.testing.assert_allclose(actual, expected, rtol=case.rtol, atol=case.atol)
