"""A short run of the differential test, and proof that it finds the faults that it is meant to find."""

import collections
import math

import pytest
from differential import misjudged, resizes, samplers
from differential.comparison import FORMS, Finding, compare

from ortops.rewrite._passes import fuse, portable
from ortops.rewrite.analysis import shapes
from ortops.rewrite.analysis.algebra import Length, lift
from ortops.rewrite.analysis.operators import layers
from ortops.rewrite.analysis.site import SHAPE_RULES
from ortops.rewrite.rules import grid_sample, resize
from ortops.rewrite.rules.samplers import precision


def test_random_models_keep_their_results():
    counts = collections.Counter()
    for seed in range(200):
        counts.update(compare(seed, FORMS[seed % 4 :][:1]))
    assert counts["compared"] >= 180 and counts["fused"] >= 120, counts
    made = ("GridSample", "MatrixWarp", "FieldWarp", "WindowSample", "DeformableAttention", "ResizeTrilinear")
    assert min(counts[name] for name in made) >= 3, counts


def test_repeats_reshaped_grids_and_sums_keep_their_results():
    counts = collections.Counter()
    for seed in range(48):
        counts.update(compare(seed, FORMS[seed % 5 :][:1], samplers.draw))
    assert counts["compared"] >= 40 and counts["fused"] >= 32, counts
    made = ("MatrixWarp", "FieldWarp", "WindowSample", "DeformableAttention", "LocalCorrelation")
    assert min(counts[name] for name in made) >= 3, counts


def test_resizes_heads_and_regions_keep_their_results():
    counts = collections.Counter()
    for seed in range(100):
        counts.update(compare(seed, FORMS[seed % 6 :][:1], resizes.draw))
    made = ("Resize2D", "ResizeArgMax", "ResizeSoftmaxSum", "RoiAlign", "FieldWarp")
    assert counts["compared"] >= 90 and min(counts[name] for name in made) >= 3, counts


def test_models_with_misjudged_shapes_keep_their_results():
    counts = collections.Counter()
    for seed in range(360, 420):
        counts.update(compare(seed, FORMS[seed % 6 :][:1], misjudged.draw))
    assert counts["compared"] >= 40 and counts["fused"] >= 20, counts


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(17223, id="a right declaration against a wrong inference"),
        pytest.param(14660, id="a cast length before Range in a body"),
        pytest.param(25641, id="a function with variants in a body"),
    ],
)
def test_models_on_which_onnx_runtime_slips(seed):
    assert {"compared", *FORMS} <= compare(seed, FORMS, misjudged.draw)


def resize_lengths_from_onnx(patch):
    patch.setattr(layers, "scaled_length", lambda length, scale, in_float32: math.floor(length * scale))


def pool_lengths_from_onnx(patch):
    def inferred(site):
        return [lift(dim) if isinstance(dim, int) else None for dim in site.output.shape or site.shape(0)]

    patch.setitem(SHAPE_RULES, "MaxPool", inferred)
    patch.setitem(SHAPE_RULES, "AveragePool", inferred)


def declarations_are_trusted(patch):
    record = shapes.Shapes._record

    def record_declared(self, value, lengths):
        inputs = self._model.graph.inputs
        named = {self.name_of(Length(x, axis)): Length(x, axis).expr for x in inputs for axis in range(len(x.shape))}
        if lengths is not None and value.shape is not None and len(value.shape) == len(lengths):
            pairs = zip(value.shape, lengths, strict=True)
            lengths = [
                lift(dim) if isinstance(dim, int) else (dim.value and named.get(dim.value)) or x for dim, x in pairs
            ]
        record(self, value, lengths)

    patch.setattr(shapes.Shapes, "_record", record_declared)


def constant_origins_are_multiplied_out(patch):
    patch.setattr(precision, "_FARTHEST_OFFSET", 1e300)


def origins_from_inputs_are_multiplied_out(patch):
    patch.setattr(precision.CoordinateTracer, "_holds_field", lambda self, formula: False)


def axis_names_are_not_checked(patch):
    patch.setattr(fuse, "_check_axis_names", lambda rewrite, fusions: None)


def constants_are_replaced(patch):
    for rule in (grid_sample, resize):
        patch.setattr(rule, "check_not_folded", lambda node, shapes: None)


def functions_go_into_sequence_map(patch):
    patch.setattr(portable, "_CONTROL_FLOW", (*portable._CONTROL_FLOW, "SequenceMap"))


# The search starts near a seed that is known to show the fault, to be quick. It goes on if the models change.
FAULTS = {
    resize_lengths_from_onnx: 3,
    pool_lengths_from_onnx: 1495,
    declarations_are_trusted: 18,
    constant_origins_are_multiplied_out: 38,
    origins_from_inputs_are_multiplied_out: 132,
    axis_names_are_not_checked: 63,
    constants_are_replaced: 0,
    functions_go_into_sequence_map: 0,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_it_finds_a_fault_that_is_put_back(fault):
    forms = ["portable"] * (fault is functions_go_into_sequence_map)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Finding):
        fault(patch)
        for seed in range(FAULTS[fault], FAULTS[fault] + 5000):
            compare(seed, forms)
    assert "compared" in compare(seed, forms)
