"""A quick look at a model says what the whole analysis says, and reads only what lies around the resampling."""

import random

import numpy as np
import onnx
import pytest
from differential import chains, gathers
from rewrite_support import parse

from ortops._graph import protos
from ortops.rewrite import optimize_with_report, report_if_left

TWICE = 'Resize<mode = "linear">({}, , twice)'
STEPS = [
    *["Conv({}, w)", "Relu({})", TWICE] * 3,
    "Add({}, {other})",
    "Mul({}, {other})",
    "Cast<to = 1>({})",
    'Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">({}, , twice)',
    "Resize({}, , twice)",
    "Softplus({})",
    "MaxPool<kernel_shape = [1, 1]>({})",
    "Transpose<perm = [0, 2, 3, 1]>({})",
    "Transpose<perm = [0, 3, 1, 2]>({})",
    'Resize<mode = "linear">({}, , uneven)',
    'Resize<mode = "linear">({}, , , size)',
    "Add({}, table)",
]


def network(steps, channels=8, inputs="n, {0}, h, w", layers=30):
    """The steps, between two runs of other layers."""
    steps = [*["Softsign({})"] * layers, *steps, *["Softsign({})"] * layers]
    body = " ".join(f"a{i + 1} = " + step.format(f"a{i}", other=f"a{i - 1}") for i, step in enumerate(steps))
    table = f"table = {TWICE.format('dot')}" * any("table" in step for step in steps)
    model = parse(f"""g (float[{inputs.format(channels)}] a0) => (float[?, ?, ?, ?] y)
        <float[4] twice = {{1, 1, 2, 2}}, float[4] uneven = {{1, 1, 1.5, 1}}, float[1, 1, 1, 1] dot = {{1}}> {{
        size = Shape(a{layers})  {table}  {body}  y = Neg(a{len(steps)}) }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((channels, channels, 1, 1), "f"), "w"))
    return model


def test_it_agrees_with_the_whole_analysis():
    choices, answered = random.Random(0), 0
    for _ in range(400):
        steps = ["Conv({}, w)", *choices.choices(STEPS, k=choices.randint(1, 5)), "Conv({}, w)"]
        model = network(steps, choices.choice([4, 8, 8]), choices.choice(["n, {0}, h, w", "1, {0}, {0}, {0}"]), 8)
        if (report := report_if_left(model, "cpu")) is not None:
            assert report == optimize_with_report(model)[1], steps
            answered += bool(report.entries)
    assert answered > 40


@pytest.mark.parametrize("seed", [297, 464, 501, 749])
def test_it_looks_past_the_copies_between_a_frame_and_its_resize(seed):
    model = chains.draw(seed)[0]
    assert optimize_with_report(model)[1].has_changes and report_if_left(model, "cpu") is None


@pytest.mark.parametrize("steps", [["Conv({}, w)", "Cast<to = 1>({})", TWICE, "Conv({}, w)"], ["Add({}, table)"]])
def test_the_other_layers_are_not_read(steps, monkeypatch):
    convert, counts = protos.from_proto, []
    monkeypatch.setattr(protos, "from_proto", lambda model: counts.append(len(model.graph.node)) or convert(model))
    assert [each.outcome for each in report_if_left(network(steps), "cpu").entries] == ["left"]
    assert counts == [len(steps)]


def test_a_table_of_positions_is_left_between_its_transposes():
    tail = " ".join(f"t{i + 1} = Softsign(t{i})" for i in range(20))
    model = parse(f"""g (float[n, h, w, 1] x) => (float[?, ?, ?, ?] t20) <float[1, 1, 2, 1] table = {{1, 2}}> {{
        tokens = Softplus(x)  size = Shape<start = 1, end = 3>(tokens)  planes = Transpose<perm = [0, 3, 1, 2]>(table)
        large = Resize<mode = "cubic", axes = [2, 3]>(planes, , , size)  places = Transpose<perm = [0, 2, 3, 1]>(large)
        t0 = Add(tokens, places)  {tail} }}""")
    whole = optimize_with_report(model)[1]
    assert report_if_left(model, "cpu") == whole and whole.having("left")


@pytest.mark.parametrize("join", ["Concat<axis = 1>", "Add"])
@pytest.mark.parametrize(
    ("opset", "resize", "is_read"),
    [
        (20, 'Resize<mode = "linear">(low, , twice)', False),
        (20, 'Resize<mode = "linear">(low, , , size)', False),
        (10, "Resize(low, twice)", False),
        (7, "Upsample<scales = [1.0, 1.0, 2.0, 2.0]>(low)", False),
        (20, 'Resize<mode = "linear">(same, , twice)', True),
    ],
)
def test_a_resize_that_is_joined_with_an_earlier_layer_is_left_at_a_glance(join, opset, resize, is_read, monkeypatch):
    tail = " ".join(f"t{i + 1} = Softsign(t{i})" for i in range(20))
    same = "same = Cast<to = 1>(low)" * is_read
    text = f"""g (float[1, 8, 8, 8] x) => (float[?, ?, ?, ?] t20)
        <float[4] twice = {{1, 1, 2, 2}}, int64[4] size = {{1, 8, 8, 8}}> {{
        c = Conv(x, w)  skip = Relu(c)  low = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(skip)  {same}
        high = {resize}  joined = {join}(high, skip)  t0 = GlobalMaxPool(joined)  {tail} }}"""
    model = parse(text, opset)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((8, 8, 1, 1), "f"), "w"))
    whole = optimize_with_report(model)[1]
    if not is_read:
        monkeypatch.delattr(protos, "from_proto")
    assert report_if_left(model, "cpu") == whole and whole.having("left")


@pytest.mark.parametrize(
    ("source", "is_left"),
    [("Cast<to = 1>(size)", True), ("Neg(point)", False), ("RandomUniform<shape = [2]>()", False)],
)
def test_indices_that_follow_from_shapes_are_no_sampler(source, is_left):
    model = parse(f"""g (float[n] x, float[2] point) => (float[2] y) {{
        size = Shape(x)  at = {source}  corner = Floor(at)  index = Cast<to = 7>(corner)  tap = Gather(x, index)
        share = Sub(at, corner)  y = Mul(tap, share) }}""")
    assert (report_if_left(model, "cpu") is not None) == is_left


@pytest.mark.parametrize("indices", ["Floor(point)", "Clip(point, low, high)"])
def test_a_table_that_is_only_looked_up_is_no_sampler(indices):
    model = parse(f"""g (float[n] x, float[2] point) => (float[2] y) <float low = {{0}}, float high = {{3}}> {{
        at = {indices}  index = Cast<to = 7>(at)  entry = Gather(x, index)  y = Mul(entry, point) }}""")
    assert report_if_left(model, "cpu") == optimize_with_report(model)[1]


def test_no_sampler_of_gathers_is_overlooked():
    fused = [model for model, *_ in map(gathers.draw, range(60)) if optimize_with_report(model)[1].has_changes]
    assert len(fused) > 20 and all(report_if_left(model, "cpu") is None for model in fused)


BRANCHES = """If<then_branch = a () => (float[?, ?, ?, ?] u) {{ first = {}  u = Conv(first, w) }},
    else_branch = b () => (float[?, ?, ?, ?] v) {{ {} = Relu(c)  v = Neg({}) }}>(flag)"""


@pytest.mark.parametrize(
    ("middle", "is_left"),
    [
        (BRANCHES.format(TWICE.format("c"), "second", "second"), True),
        (BRANCHES.format(TWICE.format("c"), "first", "first"), False),
        (BRANCHES.format("Resize(c, , twice)", "second", "second"), False),
        ('local.grow<mode = "linear">(c, twice)', True),
        ('local.grow<mode = "cubic">(c, twice)', False),
        ("local.bend(c, twice)", False),
    ],
)
def test_it_looks_into_bodies_and_functions(middle, is_left):
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 20, "local": 1]>
        g (float[n, 8, h, w] x, bool flag) => (float[?, ?, ?, ?] y) <float[4] twice = {{1, 1, 2, 2}}> {{
            c = Conv(x, w)  m = {middle}  y = Conv(m, w) }}
        <domain: "local", opset_import: ["": 20]> grow <mode> (x, s) => (y) {{
            y = Resize<mode: string = @mode>(x, , s) }}
        <domain: "local", opset_import: ["": 20]> bend <place: string = "pytorch_half_pixel"> (x, s) => (y) {{
            y = Resize<mode = "linear", coordinate_transformation_mode: string = @place>(x, , s) }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((8, 8, 1, 1), "f"), "w"))
    for function in [each for each in model.functions if each.name not in middle]:
        model.functions.remove(function)
    report, whole = report_if_left(model, "cpu"), optimize_with_report(model)[1]
    assert (report is not None) == is_left
    assert not is_left or [x.detail for x in report.entries] == [x.detail for x in whole.having("left")] != []


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align_is_left_by_its_mode(mode):
    tail = " ".join(f"t{i + 1} = Softsign(t{i})" for i in range(9))
    model = parse(f"""g (float[1, 2, h, w] x, float[r, 4] boxes, int64[r] images) => (float[r, 2, 1, 1] t9) {{
        features = Relu(x)  t0 = RoiAlign<mode = "{mode}">(features, boxes, images)  {tail} }}""")
    assert report_if_left(model, "cpu") == (optimize_with_report(model)[1] if mode == "max" else None)


def test_what_it_cannot_know_is_left_to_the_whole_analysis():
    model = network(["Conv({}, w)", TWICE, "Conv({}, w)"])
    assert report_if_left(model, "cpu") is not None
    model.graph.input.append(onnx.helper.make_tensor_value_info("twice", onnx.TensorProto.FLOAT, [4]))
    assert optimize_with_report(model)[1].has_changes and report_if_left(model, "cpu") is None
