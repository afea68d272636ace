"""The calls that stand for an operator's kernels, and what counts as the same result."""

from __future__ import annotations

import itertools
import random
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper

from ortops._schema.operators import OPERATORS
from ortops._schema.signature import Attribute, AttributeValue, Overload, type_name
from ortops._selfcheck.examples import Inputs, example_inputs, with_optional_input

Results = list[np.ndarray]  # of one case
Outcome = list[Results] | str  # of one kernel's cases: their results, or the error

# Beside the default, for the attributes that take any number and leave the examples' shapes valid.
_OTHER_NUMBERS = {"output_height": 3, "output_width": 2, "sampling_ratio": 2, "divisor_guard": 0.3}
_FLOAT32_TOLERANCE = 1e-4
_TOLERANCES = {"float16": 2**-9, "bfloat16": 2**-6}  # two steps
_POINTS_PER_TIE = 1000


class Kernel(NamedTuple):
    """An operator, and the element type of its first input."""

    op_type: str
    elem_type: int

    def __str__(self) -> str:
        return f"{self.op_type} for {type_name(self.elem_type)}"


class Case(NamedTuple):
    kernel: Kernel
    attributes: dict[str, AttributeValue]
    inputs: Inputs

    def __str__(self) -> str:
        inputs = (f"{name} {array.dtype}{list(array.shape)}" for name, array in self.inputs.items())
        return ", ".join([*inputs, *(f"{name}={value}" for name, value in self.attributes.items())])


def kernels_of(op_type: str) -> list[Kernel]:
    return list(dict.fromkeys(Kernel(op_type, each.types["T"]) for each in OPERATORS[op_type].overloads))


def _values(attribute: Attribute) -> list[AttributeValue]:
    return [*attribute.values, *([_OTHER_NUMBERS[attribute.name]] if attribute.name in _OTHER_NUMBERS else [])]


def _typed(op_type: str, inputs: Inputs, overload: Overload) -> Inputs:
    """Integer pixels span their bytes, and integer coordinates stay near the image."""
    typed = dict(inputs)
    for parameter in OPERATORS[op_type].inputs:
        if parameter.name in inputs and parameter.type_variable in ("T", "G"):
            array, dtype = (
                inputs[parameter.name],
                helper.tensor_dtype_to_np_dtype(overload.types[parameter.type_variable]),
            )
            array = np.abs(array) * (200 if parameter.type_variable == "T" else 2) if dtype.kind in "iu" else array
            typed[parameter.name] = np.ascontiguousarray(array, dtype)
    return typed


def _resize_cases(kernel: Kernel, scale: int) -> list[Case]:
    """Each filter, growing and shrinking, in each layout. Where the type allows steps, they take turns."""
    dtype, rng, cases = helper.tensor_dtype_to_np_dtype(kernel.elem_type), np.random.default_rng(0), list[Case]()
    filters = [("nearest", 0), ("linear", 0), ("linear", 1), ("cubic", 0), ("cubic", 1), ("area", 0)]
    takes_steps = dtype.itemsize <= 2 or dtype == np.float32
    for (mode, antialias), factor, channels in itertools.product(
        filters[:1] if dtype == np.int64 else filters, (0.3, 1.7), (0, 3, 24)
    ):
        spatial = (7 + scale, 30 + 6 * scale)
        shape, axes = ((1, *spatial, channels), (1, 2)) if channels else ((1, 3, *spatial), (2, 3))
        inputs = {"X": rng.uniform(0, 100, shape).astype(dtype), "roi": np.zeros(0), "scales": np.full(2, factor)}
        attributes: dict[str, AttributeValue] = {"mode": mode, "antialias": antialias, "axes": axes}
        if takes_steps and len(cases) % 2:
            attributes |= {"steps": "Cast:float32 Div Resize Softmax Mul", "constants": (50.0, 100.0)}
            attributes |= {"channel_axis": 3, "output_axes": (0, 3, 1, 2)} if channels else {}
        cases.append(Case(kernel, attributes, inputs))
    return cases


def cases_of(kernel: Kernel, scale: int = 1, ranks: Sequence[int] = (2, 3)) -> list[Case]:
    """Each mode in each rank and layout, since those are compiled apart. The other settings take turns."""
    if kernel.op_type == "Resize":
        return _resize_cases(kernel, scale)
    operator, shuffler = OPERATORS[kernel.op_type], random.Random(0)
    overloads = [each for each in operator.overloads if each.types["T"] == kernel.elem_type]
    choices = {each.name: _values(each) for each in operator.attributes}
    modes = ["nearest"] if overloads[0].nearest_only else choices.get("mode", ["", ""])
    variants = list(itertools.product(modes, ranks, (0, 1)))

    def turns(values: Sequence[Any]) -> list[Any]:
        return sorted(itertools.islice(itertools.cycle(values), len(variants)), key=lambda _: shuffler.random())

    settings = {name: turns(values) for name, values in choices.items()}
    cases = []
    for index, ((mode, r, is_wide), overload, is_full) in enumerate(
        zip(variants, turns(overloads), turns((0, 1)), strict=True)
    ):
        axis = r - 1 if is_wide and "axis" in settings else 1
        is_last = is_wide if axis == 1 else 0
        fixed = {"mode": mode, "channels_last": is_last, "planar_image": 1 - is_last, "axis": axis}
        attributes = {name: fixed.get(name, values[index]) for name, values in settings.items()}
        planar_grid = attributes.get("planar_grid") == 1
        channels = 8 if is_wide and kernel.elem_type != TensorProto.UINT8 else 3
        inputs = example_inputs(kernel.op_type, 2, channels, scale, r, np.float64, is_last, planar_grid)
        for name, flag in (("X", "planar_image"), ("features", "planar_features")):
            inputs |= {name: np.moveaxis(inputs[name], -1, 1)} if attributes.get(flag) else {}
        if attributes.get("axis") == 2 and "weights" in inputs:
            inputs["weights"] = inputs["weights"][: inputs["target"][0]]
        inputs = with_optional_input(kernel.op_type, inputs) if is_full else inputs
        if "matrix" in inputs:  # Some points must land in the image.
            inputs["matrix"] = np.eye(r, r + 1) + inputs["matrix"] / 3
        if attributes.get("units") != "pixels":  # which these examples are in
            inputs |= {name: inputs[name] / 5 for name in ("centers", "offsets", "points") if name in inputs}
        cases.append(Case(kernel, attributes, _typed(kernel.op_type, inputs, overload)))
    return cases


def _difference(case: Case, actual: np.ndarray, expected: np.ndarray) -> str:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"gives {actual.dtype}{list(actual.shape)} instead of {expected.dtype}{list(expected.shape)}"
    got, wanted = actual.astype(np.float64), expected.astype(np.float64)
    tolerance = _TOLERANCES.get(expected.dtype.name, _FLOAT32_TOLERANCE) * max(1, np.abs(wanted).max())
    is_rounded = expected.dtype == np.uint8 or case.kernel.op_type == "Resize"
    wrong = ~(np.abs(got - wanted) <= (is_rounded if expected.dtype.kind in "iu" else tolerance))
    # These jump where a point lies within rounding of a border between pixels, or two scores of each other.
    jumps = case.attributes.get("mode") == "nearest" or case.kernel.op_type in ("ResizeArgMax", "GridSampleGrad")
    if wrong.sum() <= jumps * wrong.size // _POINTS_PER_TIE:
        return ""
    return f"differs in {wrong.sum()} of {wrong.size} values, such as {got[wrong][0]:.6g} for {wanted[wrong][0]:.6g}"


def problem_of(cases: Sequence[Case], actual: Outcome, expected: Outcome) -> str:
    """Ends the sentence that names the kernel, or is empty if the results agree."""
    if isinstance(actual, str):
        return f"fails: {actual}"
    if isinstance(expected, str):
        return f"cannot be checked, because the one that it is compared with fails: {expected}"
    for case, *results in zip(cases, actual, expected, strict=True):
        for pair in zip(*results, strict=True):
            if difference := _difference(case, *pair):
                return f"{difference} ({case})"
    return ""
