"""Models that users saved must keep loading, and keep their results."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from op_runner import run_model

from ortops._schema.operators import OPERATORS

FIXTURES = Path(__file__).parents[1] / "fixtures" / "version1"


@pytest.mark.parametrize("name", sorted({*OPERATORS, *(path.stem for path in FIXTURES.iterdir())}))
def test_stored_model_gives_its_stored_results(provider, name):
    model = onnx.load(FIXTURES / f"{name}.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert {node.op_type for node in model.graph.node} == {name.partition("-")[0]}
    with np.load(FIXTURES / f"{name}.npz") as stored:
        results = run_model(model, {each.name: stored[each.name] for each in model.graph.input}, provider)
        for output, result in zip(model.graph.output, results, strict=True):
            expected = stored[output.name]
            # Instruction sets round differently. No axis is longer than 8.
            bound = 8 * np.finfo(np.float32).eps * 8 * max(1, np.abs(expected).max())
            assert expected.any()
            np.testing.assert_allclose(result, expected, rtol=0, atol=bound, strict=True)
