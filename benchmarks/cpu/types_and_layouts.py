"""Times the other image types and layouts, as multiples of the time for channels-first float32."""

from __future__ import annotations

import argparse
import ctypes
import statistics
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper
from onnxruntime import OrtValue

from benchmarks.support import harness
from benchmarks.support.report import Report, Row, describe_machine, make_parser, select
from benchmarks.support.workloads import DOMAIN, WORKLOADS, Job, Resize, Sample, make_model


@dataclass(frozen=True)
class Variant:
    element_type: int = TensorProto.FLOAT  # of the image; the grid stays float32
    rounding: float = 0  # of an output below 512
    channels_last: bool = False
    planar_grid: bool = False


VARIANTS = {
    "float32": Variant(),
    "float16": Variant(TensorProto.FLOAT16, rounding=0.125),
    "bfloat16": Variant(TensorProto.BFLOAT16, rounding=1),
    "uint8": Variant(TensorProto.UINT8, rounding=0.5),
    "channels_last": Variant(channels_last=True),
    "planar_grid": Variant(planar_grid=True),
}
_WHITE = 255  # whole numbers up to here are exact in every type, so all variants sample the same image


def _to_value(array: np.ndarray) -> OrtValue:
    """Unlike a NumPy array, an OrtValue can hand bfloat16 to a session."""
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(f"u{array.itemsize}"), element_type)


def _to_float32(value: OrtValue, dtype: np.dtype) -> np.ndarray:
    memory = (ctypes.c_char * (dtype.itemsize * int(np.prod(value.shape())))).from_address(value.data_ptr())
    return np.frombuffer(memory, dtype).reshape(value.shape()).astype(np.float32)


def _prepare(workload: Sample | Resize, job: Job, variant: Variant, threads: int) -> tuple[harness.Timer, np.ndarray]:
    """Returns the variant's timer, and its result as channels-first float32."""
    dtype = helper.tensor_dtype_to_np_dtype(variant.element_type)
    inputs = job.inputs | {"X": np.rint(job.inputs["X"] * _WHITE).astype(dtype)}
    attributes, shape = workload.attributes, job.output_shape
    if variant.channels_last:
        attributes["channels_last"], shape = 1, (shape[0], *shape[2:], shape[1])
        inputs["X"] = np.moveaxis(inputs["X"], 1, -1).copy()
    if variant.planar_grid:
        attributes["planar_grid"] = 1
        inputs["grid"] = np.moveaxis(inputs["grid"], -1, 1).copy()
    constants = {"target": np.array(workload.size, np.int64)} if isinstance(workload, Resize) else {}
    operator = "ResizeTrilinear" if constants else "GridSample"
    node = helper.make_node(operator, [*inputs, *constants], ["Y"], domain=DOMAIN, **attributes)
    session = harness.make_session(make_model([node], inputs, {"Y": shape}, constants), threads)

    def run() -> OrtValue:
        return session.run_with_ort_values(["Y"], {name: _to_value(array) for name, array in inputs.items()})[0]

    result = _to_float32(run(), dtype)
    return harness.timer(run), np.moveaxis(result, -1, 1) if variant.channels_last else result


def _measure(name: str, workload: Sample | Resize, arguments: argparse.Namespace) -> Row:
    job = workload.build()
    tolerance = _WHITE * harness.float32_tolerance(workload.x, job.output_shape)
    timers = {}
    timers["float32"], expected = _prepare(workload, job, VARIANTS["float32"], arguments.threads)
    for label, variant in VARIANTS.items():
        if label not in timers and ("grid" in job.inputs or not variant.planar_grid):
            timers[label], result = _prepare(workload, job, variant, arguments.threads)
            reference = expected.clip(0, _WHITE) if label == "uint8" else expected
            problem = harness.disagreement(result, reference, tolerance + variant.rounding)
            harness.require_agreement(f"{name}, {label}", problem)
    seconds = harness.race(timers, arguments.seconds)
    ratios = {label: seconds[label] / seconds["float32"] if label in seconds else None for label in list(VARIANTS)[1:]}
    return {"workload": name, "float32 ms": 1e3 * seconds["float32"], **ratios}


def main() -> None:
    arguments = make_parser(__doc__, seconds=1.5, peers=False).parse_args()
    cases = {name: workload for name, workload in WORKLOADS.items() if isinstance(workload, Sample | Resize)}
    selected = select(cases, arguments.names)
    harness.keep_freed_memory()
    report = Report(describe_machine(arguments.threads), arguments.json)
    for name, workload in selected.items():
        report.add_row(_measure(name, workload, arguments))
    for label in list(VARIANTS)[1:]:
        if ratios := [row[label] for row in report.rows if row[label] is not None]:
            mean = statistics.geometric_mean(ratios)
            report.add_note(f"{label} takes {mean:.2f}× float32's time (geometric mean), at most {max(ratios):.2f}×.")
    report.finish()


if __name__ == "__main__":
    main()
