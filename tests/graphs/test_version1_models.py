"""Models that users saved must keep loading, and keep their results."""

from pathlib import Path

import numpy as np
import onnx
from op_examples import each_operator
from op_runner import run_model

FIXTURES = Path(__file__).parents[1] / "fixtures" / "version1"


@each_operator
def test_stored_model_gives_its_stored_results(provider, op_type):
    model = onnx.load(FIXTURES / f"{op_type}.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert {node.op_type for node in model.graph.node} == {op_type}
    with np.load(FIXTURES / f"{op_type}.npz") as stored:
        results = run_model(model, {each.name: stored[each.name] for each in model.graph.input}, provider)
        for output, result in zip(model.graph.output, results, strict=True):
            expected = stored[output.name]
            # Instruction sets round differently. No axis is longer than 8.
            bound = 8 * np.finfo(np.float32).eps * 8 * max(1, np.abs(expected).max())
            assert expected.any()
            np.testing.assert_allclose(result, expected, rtol=0, atol=bound, strict=True)
