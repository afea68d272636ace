"""A short run of the differential test, and proof that it finds the faults that it is meant to find."""

import collections
import math
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from differential import gathers, halves, misjudged, models, resizes, samplers
from differential.comparison import FORMS, Finding, compare, compare_model
from rewrite_support import random_feeds

from ortops._session import loading
from ortops.rewrite import driver, guards, normalize, ort_bugs
from ortops.rewrite.analysis.operators import layers
from ortops.rewrite.rules import grid_sample, half_precision, resize_chains
from ortops.rewrite.rules.samplers import precision
from ortops.rewrite.standard import portable


def test_random_models_keep_their_results():
    counts = collections.Counter()
    for seed in range(200):
        counts.update(compare(seed, FORMS[seed % 4 :][:1]))
    assert counts["compared"] >= 180 and counts["fused"] >= 120, counts
    assert min(counts[name] for name in ("guarded", "empty", "broadcast", "nan", *FORMS)) >= 10, counts
    made = ("GridSample", "MatrixWarp", "FieldWarp", "WindowSample", "DeformableAttention", "Resize")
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
    made = ("Resize", "Resize2D", "ResizeArgMax", "ResizeSoftmaxSum", "RoiAlign", "DeformConv")
    assert counts["compared"] >= 90 and min(counts[name] for name in made) >= 3, counts


def test_models_with_misjudged_shapes_keep_their_results():
    counts = collections.Counter()
    for seed in range(360, 420):
        counts.update(compare(seed, FORMS[seed % 6 :][:1], misjudged.draw))
    assert counts["compared"] >= 40 and counts["fused"] >= 20, counts


def test_models_in_float16_keep_their_results():
    counts = collections.Counter()
    for seed in range(60):
        counts.update(compare(seed, FORMS[seed % 6 :][:1], halves.draw))
    assert counts["compared"] >= 50 and counts["fused"] >= 25, counts


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("graphs").iterdir()), ids=lambda path: path.stem)
@pytest.mark.parametrize("flag", [False, True])
def test_graphs_that_once_gave_a_finding(path, flag):
    model = onnx.parser.parse_model(path.read_text(encoding="utf-8"))
    flags = {x.name: np.array(flag) for x in model.graph.input if x.type.tensor_type.elem_type == onnx.TensorProto.BOOL}
    assert {"compared", "fused", *FORMS} <= compare_model(model, random_feeds(model, **flags))


def resize_lengths_from_onnx(patch):
    patch.setattr(layers, "scaled_length", lambda length, scale, in_float32: math.floor(length * scale))


def wrong_inferences_are_not_fenced(patch):
    patch.setattr(ort_bugs, "without_lengths", lambda tensor, rank: tensor)


def declarations_come_back_unproved(patch):
    patch.setattr(normalize, "_settled", lambda value, declared, *_: declared)


def float16_is_rounded(patch):
    patch.setattr(half_precision.Runtime, "lacks_kernel", lambda self, node: False)


def options_are_not_asked(patch):
    patch.setattr(loading, "Constants", lambda *_: None)


def constant_origins_are_multiplied_out(patch):
    patch.setattr(precision, "_FARTHEST_OFFSET", 1e300)


def origins_from_inputs_are_multiplied_out(patch):
    patch.setattr(precision.CoordinateTracer, "_holds_field", lambda self, formula: False)


def guards_always_pass(patch):
    for module in (driver, guards):
        patch.setattr(
            module, "lengths_hold", lambda emitter, assumptions: emitter.builder.lift([True], ir.DataType.BOOL)
        )


def constants_are_replaced(patch):
    for rule in (grid_sample, resize_chains):
        patch.setattr(rule, "check_not_folded", lambda node, shapes: None)


def functions_go_into_sequence_map(patch):
    patch.setattr(portable, "_CONTROL_FLOW", (*portable._CONTROL_FLOW, "SequenceMap"))


# Each with the generator and the forms that show it. The search starts near a seed that is known to, to be quick.
FAULTS = {
    resize_lengths_from_onnx: (models, [], 0),
    wrong_inferences_are_not_fenced: (misjudged, [], 403),
    declarations_come_back_unproved: (misjudged, [], 30),
    float16_is_rounded: (halves, [], 0),
    options_are_not_asked: (models, ["session"], 0),
    constant_origins_are_multiplied_out: (models, [], 38),
    origins_from_inputs_are_multiplied_out: (models, [], 132),
    guards_always_pass: (models, [], 63),
    constants_are_replaced: (models, [], 0),
    functions_go_into_sequence_map: (models, ["portable"], 0),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_it_finds_a_fault_that_is_put_back(fault):
    generator, forms, first = FAULTS[fault]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Finding):
        fault(patch)
        for seed in range(first, first + 2000):
            compare(seed, forms, generator.draw)
    assert "compared" in compare(seed, forms, generator.draw)


def test_a_portable_field_warp_of_new_tensors_gets_its_coefficients():
    assert {"portable", "FieldWarp"} <= compare(1233, ["portable"], gathers.draw)
