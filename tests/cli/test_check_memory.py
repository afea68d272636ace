"""`--check` reads the inside of a model without holding all of it."""

import numpy as np
import onnx
import pytest
from fresh_process import call_in_child, memory_bytes

from ortops._cli.check import taps
from ortops._cli.check.bench import Bench
from ortops._cli.check.graphs import Side
from ortops._cli.session import Runner
from ortops._graph import protos

pytestmark = pytest.mark.linux  # reads /proc

COUNT, LENGTH = 64, 1 << 21


def peak_in_tensors(folder):
    chain = " ".join(f"v{index + 1} = Neg (v{index})" for index in range(COUNT))
    text = f'<ir_version: 10, opset_import: ["": 20]> g (float[n] v0) => (float[n] v{COUNT}) {{ {chain} }}'
    side = Side(protos.from_proto(onnx.parser.parse_model(text)), "the chain")
    wanted = [taps.Tap(side.model.graph, node.outputs) for node in side.model.graph]
    taps._BATCH_ELEMENTS = 4 * LENGTH
    reader = taps.Taps(side, Bench(Runner("cpu", 1), folder), {"v0": np.ones(LENGTH, np.float32)})
    before = memory_bytes("VmRSS")
    firsts = [array[0] for values in reader.read(wanted) for array in values.values()]
    assert firsts == [-1, 1] * (COUNT // 2)
    return (memory_bytes("VmHWM") - before) / (4 * LENGTH)


def test_only_a_batch_of_values_is_held_at_a_time(tmp_path):
    assert call_in_child(peak_in_tensors, tmp_path) < COUNT / 2
