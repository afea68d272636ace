"""What folds into a Resize on the CPU, and the look-alikes that must stay outside."""

import collections
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
from differential import chains
from differential.comparison import FORMS, Finding, compare
from fusion_support import export, node_of, noise, setting
from op_runner import run_python
from rewrite_support import all_nodes, is_guarded, ours, parse, run_ours, run_plain, run_stock

import ortops
from ortops.rewrite import optimize_with_report, pipeline
from ortops.rewrite.rules.resize_chains import links

CONSTANTS = {
    "zero": np.float32(0),
    "half": np.float32(0.5),
    "white": np.float32(255),
    "huge": np.float32(3e36),
    "grey": np.uint8(114),
    "mean": np.float32([0.485, 0.456, 0.406]).reshape(3, 1, 1),
    "std": np.float32([0.229, 0.224, 0.225]).reshape(3, 1, 1),
    "ramp": noise(12, 18),
    "planar": np.float32([1, 1, 0.5, 0.5]),
    "packed": np.float32([1, 0.5, 0.5, 1]),
    "uneven": np.float32([1, 1, 1.7, 2.3]),
    "first": [0],
    "one": [1],
    "two": [2],
    "three": [3],
    "last": [-1],
    "before": [-9],
    "index": 1,
    "both": [0, 1],
    "spatial": [2, 3],
    "side": [10, 10],
    "rgb": [2, 1, 0],
    "pads": [0, 0, 1, 2, 0, 0, 3, 4],
}
PHOTO, FRAME, PLANES, SCORES = "uint8[h, w, 3] x", "uint8[1, h, w, 3] x", "uint8[1, 3, h, w] x", "float[n, 3, h, w] x"
LINEAR = 'Resize <mode = "linear">'
SHRINK, GROW = 'Resize <mode = "linear", antialias = 1>', 'r = Resize <mode = "linear"> (x, , uneven)'
FLOATS = "t = Transpose <perm = [0, 3, 1, 2]> (x)  f = Cast <to = 1> (t)"


def model_of(inputs, body, outputs="y", opset=18):
    model = parse(f"g ({inputs}) => ({outputs}) {{ {body} }}", opset)
    used = {name for node in model.graph.node for name in node.input}
    named = (onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in CONSTANTS.items() if name in used)
    model.graph.initializer.extend(named)
    return model


def feeds_of(model, size=(24, 36), **given):
    (image,) = (each.type.tensor_type for each in model.graph.input if each.name == "x")
    named = {"n": 2, "c": 3, "h": size[0], "w": size[1]}
    shape = [dim.dim_value or named[dim.dim_param] for dim in image.shape.dim]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(image.elem_type)
    values = noise(*shape, scale=2) if dtype.kind == "f" else np.random.default_rng(0).integers(0, 256, shape)
    return {"x": values.astype(dtype), **given}


def assert_agree(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=4 * np.finfo(wanted.dtype).eps, atol=1e-5)
        else:
            assert np.abs(got.astype(int) - wanted).max() <= 1 and np.mean(got != wanted) < 0.002


def assert_keeps_results(model, *all_feeds):
    """In each form that the model can take."""
    optimized = ortops.optimize(model)
    others = (ortops.restore(optimized), ortops.optimize(model, portable=True))
    for feeds in all_feeds or [feeds_of(model)]:
        expected = run_plain(model, feeds)
        for form in (optimized, others[1], ortops.optimize(optimized, device="cuda")):
            assert_agree(run_ours(form, feeds), expected)
        for form in others:
            assert_agree(run_plain(form, feeds), expected)
    return optimized


def steps_of(model):
    nodes = (node for node in all_nodes(model) if node.domain and not setting(node, "shape_only"))
    return [setting(node, "steps", b"Resize").decode() for node in nodes if node.op_type == "Resize"]


def nodes_on_pixels(model):
    """The standard nodes that get more of the input than its shape."""
    pixels, found = {"x"}, []
    for node in all_nodes(model):
        if not pixels.isdisjoint(node.input) and node.op_type != "Shape" and not setting(node, "shape_only"):
            pixels.update(node.output)
            found += [node.op_type] * (not node.domain)
    return found


CENTRE = """size = Shape <end = 2> (s)  spare = Sub (size, side)  starts = Div (spare, two)  ends = Add (starts, side)
    k = Slice (s, starts, ends, both)  t = Transpose <perm = [2, 0, 1]> (k)  f = Cast <to = 1> (t)"""
WHOLE = {
    "classifier": (
        PHOTO,
        f"""b = Unsqueeze (x, first)  r = {SHRINK} (b, , packed)  s = Squeeze (r, first)  {CENTRE}
        u = Div (f, white)  c = Sub (u, mean)  n = Div (c, std)  y = Unsqueeze (n, first)""",
        "Resize Slice Cast:float32 Div Sub:3 Div:3",
    ),
    "by policy": (
        PHOTO,
        """r = Resize <mode = "linear", antialias = 1, axes = [0, 1], keep_aspect_ratio_policy = "not_larger">
        (x, , , side)  y = CenterCropPad <axes = [0, 1]> (r, side)""",
        "Resize CenterCropPad",
    ),
    "letterbox": (
        PLANES,
        f"r = {SHRINK} (x, , planar)  p = Pad (r, pads, grey)  f = Cast <to = 1> (p)  y = Mul (half, f)",
        "Resize Pad Cast:float32 Mul",
    ),
    "normalized first, and measured on the way": (
        FRAME,
        """o = Gather <axis = -1> (x, rgb)  t = Transpose <perm = [0, 3, 1, 2]> (o)  f = Cast <to = 1> (t)
        u = Div (f, white)  c = Sub (mean, u)  front = Shape <end = 2> (c)  sizes = Concat <axis = 0> (front, side)
        y = Resize <mode = "cubic"> (c, , , sizes)""",
        "Gather:3 Cast:float32 Div Mul Add:3 Resize",
    ),
    "Reshape for Unsqueeze": (
        PHOTO,
        f"""size = Shape (x)  batched = Concat <axis = 0> (one, size)  b = Reshape (x, batched)
        y = {SHRINK} (b, , packed)""",
        "Resize",
    ),
    "Split and Concat": (
        FRAME,
        f"b, g, r = Split <axis = 3, num_outputs = 3> (x)  o = Concat <axis = 3> (r, g, b)  y = {SHRINK} (o, , packed)",
        "Gather:3 Resize",
    ),
    "a backward Slice": (SCORES, f"{GROW}  y = Slice (r, last, before, one, last)", "Resize Gather:3"),
    "grey to colour": (
        "uint8[1, 1, h, w] x",
        f"r = {SHRINK} (x, , planar)  c = Concat <axis = 1> (r, r, r)  f = Cast <to = 1> (c)  y = Sub (f, mean)",
        "Resize Gather:3 Cast:float32 Sub:3",
    ),
    "a Slice for each axis": (
        SCORES,
        f"{GROW}  a = Slice (r, one, last, two)  n = Neg (a)  y = Slice (n, two, last, three)",
        "Resize Slice Mul",
    ),
    "a crop first": (SCORES, "c = Slice (x, both, side, spatial)  y = Resize (c, , uneven)", "Slice Resize"),
    "area": (
        FRAME,
        f"{FLOATS}  u = Div (f, white)  y = AveragePool <kernel_shape = [4, 3], strides = [4, 3]> (u)",
        "Cast:float32 Div AveragePool",
    ),
    "masks": (
        SCORES,
        f"{GROW}  p = Sigmoid (r)  m = Less (half, p)  y = Cast <to = 2> (m)",
        "Resize Sigmoid Greater Cast:uint8",
    ),
    "a matte": (
        SCORES,
        'a = Sigmoid (x)  r = Resize <mode = "linear"> (a, , uneven)  m = Mul (r, white)  y = Cast <to = 2> (m)',
        "Sigmoid Resize Mul Cast:uint8",
    ),
    "one class": (
        SCORES,
        f"{GROW}  p = Softmax <axis = 1> (r)  y = Gather <axis = 1> (p, index)",
        "Resize Softmax Gather",
    ),
    "quantized": (
        PLANES,
        f"f = DequantizeLinear (x, half, grey)  r = {LINEAR} (f, , uneven)  y = QuantizeLinear (r, half)",
        "Cast:float32 Sub Mul Resize Div Round Saturate:uint8",
    ),
    "quantized nearest": (
        PLANES,
        "f = DequantizeLinear (x, half, grey)  r = Resize (f, , uneven)  y = QuantizeLinear (r, half, grey)",
        "Resize",
    ),
    "float16": (
        "float16[1, 3, h, w] x",
        'r = Resize <mode = "linear"> (x, , uneven)  y = Sigmoid (r)',
        "Cast:float32 Resize Sigmoid Cast:float16",
    ),
}


@pytest.mark.parametrize("name", WHOLE)
def test_it_all_becomes_one_node(name):
    inputs, body, steps = WHOLE[name]
    model = model_of(inputs, body)
    optimized = assert_keeps_results(model, feeds_of(model), feeds_of(model, (41, 23)))
    assert (steps_of(optimized), nodes_on_pixels(optimized), is_guarded(optimized)) == ([steps], [], False)
    assert "Resize" not in ours(ortops.optimize(model, device="cuda"))


def test_a_scale_that_is_an_input_needs_no_proof():
    model = model_of(
        f"{SCORES}, float[4] s", 'r = Resize <mode = "linear"> (x, , s)  y = Relu (r)  z = Shape (r)', "y, z"
    )
    optimized = assert_keeps_results(model, *(feeds_of(model, s=np.float32(s)) for s in ([1, 1, 0.7, 2], [1, 2, 2, 1])))
    assert (steps_of(optimized), nodes_on_pixels(optimized)) == (["Resize Max"], [])


def test_a_warp_is_fused_behind_a_resize_by_computed_scales():
    body = """ones = Constant <value_floats = [1.0, 1.0]> ()  all = Concat <axis = 0> (ones, s)
        r = Resize <mode = "linear"> (flow, , all)  t = Transpose <perm = [0, 2, 3, 1]> (r)
        gains = Constant <value_floats = [0.5, 0.25]> ()  grid = Mul (t, gains)  y = GridSample (x, grid)"""
    model = model_of(f"{SCORES}, float[n, 2, 3, 4] flow, float[2] s", body)
    optimized = assert_keeps_results(model, feeds_of(model, (4, 5), flow=noise(2, 2, 3, 4), s=np.float32([2, 1.5])))
    assert ours(optimized) == ["FieldWarp", "Resize"]


def test_two_resizes_share_what_lies_between_them():
    body = f"""{GROW}  k = Slice (r, both, side, spatial)  front = Shape <end = 2> (r)
        sizes = Concat <axis = 0> (front, size)  b = Resize <mode = "linear"> (k, , , sizes)  y = Greater (b, zero)"""
    model = model_of(f"{SCORES}, int64[2] size", body)
    optimized = assert_keeps_results(model, feeds_of(model, size=(9, 7)) | {"size": np.int64([50, 60])})
    assert (steps_of(optimized), nodes_on_pixels(optimized)) == (["Resize Slice", "Resize Greater"], [])


def test_a_reshape_that_may_meet_a_zero_is_guarded():
    body = """f = Cast <to = 1> (x)  size = Shape (f)  batched = Concat <axis = 0> (last, size)
        b = Reshape (f, batched)  y = Resize (b, , uneven)"""
    model = model_of("uint8[3, h, w] x", body)
    optimized = assert_keeps_results(model, feeds_of(model), feeds_of(model, (0, 4)))
    assert steps_of(optimized) == ["Cast:float32 Resize"] and is_guarded(optimized)


@pytest.mark.parametrize(
    ("inputs", "body", "outputs", "steps", "left"),
    [
        (SCORES, f"{GROW}  p = Sigmoid (r)  y = Greater (p, half)", "y, p", "Resize Sigmoid", ["Greater"]),
        (SCORES, f"{GROW}  p = Sigmoid (r)  y = Mul (p, r)", "y", "Resize", ["Sigmoid", "Mul"]),
        (
            FRAME,
            f"{FLOATS}  y = Resize (f, , planar)  z = Abs (t)",
            "y, z",
            "Cast:float32 Resize",
            ["Transpose", "Abs"],
        ),
        (SCORES, "r = Resize (x, , planar)  y = Mul (r, ramp)", "y", "Resize", ["Mul"]),
        (SCORES, f"{GROW}  y = Softmax (r)", "y", "Resize", ["Softmax"]),
        (SCORES, f"{GROW}  y = Div (half, r)", "y", "Resize", ["Div"]),
        (SCORES, f'{GROW}  y = Pad <mode = "edge"> (r, pads)', "y", "Resize", ["Pad"]),
        (SCORES, f"{GROW}  y = Slice (r, last, before, three, last)", "y", "Resize", ["Slice"]),
        (
            SCORES,
            f"{GROW}  a = Slice (r, one, last, two)  y = Slice (a, one, last, two)",
            "y",
            "Resize Slice",
            ["Slice"],
        ),
        (PLANES, f"a = Add (x, grey)  r = {SHRINK} (a, , planar)  y = Div (r, grey)", "y", "Resize", ["Add", "Div"]),
        (
            "float[1, h, w, 9] x",
            "t = Transpose <perm = [0, 3, 1, 2]> (x)  y = Resize (t, , uneven)",
            "y",
            "Resize",
            ["Transpose"],
        ),
        # A layer's last nodes are ONNX Runtime's to fuse.
        (SCORES, "e = Erf (x)  a = Mul (e, half)  y = Resize (a, , uneven)", "y", "Resize", ["Erf", "Mul"]),
    ],
)
def test_what_is_no_step_stays(inputs, body, outputs, steps, left):
    model = model_of(inputs, body, outputs)
    optimized = ortops.optimize(model)
    assert (steps_of(optimized), nodes_on_pixels(optimized)) == ([steps], left)
    feeds = feeds_of(model)
    for got, wanted in zip(run_ours(optimized, feeds), run_plain(model, feeds), strict=True):
        np.testing.assert_allclose(got.astype(float), wanted, rtol=1e-2 * ("Div" in left), atol=1e-5)


@pytest.mark.parametrize(
    "body",
    [
        f'{FLOATS}  a = Mul (f, huge)  r = Resize <mode = "linear"> (a, , planar)  y = Div (r, huge)',
        f"{FLOATS}  a = Div (f, zero)  y = Resize (a, , planar)",
        f"{FLOATS}  a = Mul (f, half)  b = Cast <to = 2> (a)  r = {LINEAR} (b, , uneven)  y = Cast <to = 1> (r)",
        f'{FLOATS}  a = Sub (f, mean)  p = Pad (a, pads)  y = Resize <mode = "linear"> (p, , planar)',
        f"""{FLOATS}  a = Sub (f, mean)  roi = Constant <value = float[8] {{0, 0, -0.3, 0.2, 1, 1, 0.8, 1.4}}> ()
        y = Resize <mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize"> (a, roi, planar)""",
    ],
    ids=["overflow", "infinity", "truncation", "padding", "extrapolation"],
)
def test_a_step_that_does_not_commute_with_the_resize_keeps_its_place(body):
    model = model_of(FRAME, body)
    optimized, feeds = ortops.optimize(model), feeds_of(model)
    assert nodes_on_pixels(optimized) == []
    np.testing.assert_allclose(run_ours(optimized, feeds)[0], run_plain(model, feeds)[0], atol=1e-3)


@pytest.mark.parametrize(
    "step", ["Relu (r)", "Clip (r, zero)", "Max (r, zero)", "Min (half, r)", "LessOrEqual (r, half)"]
)
def test_values_that_are_not_finite(step):
    model = model_of(SCORES, f"r = Resize (x, , uneven)  y = {step}")
    feeds = feeds_of(model)
    feeds["x"][0, 0, 0, :3] = np.nan, np.inf, -np.inf
    np.testing.assert_array_equal(run_ours(ortops.optimize(model), feeds)[0], run_plain(model, feeds)[0])


@pytest.mark.parametrize(
    ("before", "settings", "may_change"),
    [
        ("a = Identity (x)", "strides = [1, 1]", True),
        ("a = Identity (x)", "strides = [2, 2], pads = [1, 1, 1, 1]", True),
        ("a = Identity (x)", "strides = [2, 2], ceil_mode = 1", True),
        ("a = Erf (x)", "strides = [2, 2]", False),
    ],
)
def test_other_pools_are_not_mentioned(before, settings, may_change):
    model = model_of(SCORES, f"{before}  y = AveragePool <kernel_shape = [2, 2], {settings}> (a)")
    assert (
        optimize_with_report(model)[1].entries == [] and (pipeline.report_if_left(model, "cpu") is None) == may_change
    )


def test_without_fusion_only_the_resize_is_replaced():
    optimized, report = optimize_with_report(model_of(*WHOLE["masks"][:2]), fuse=False)
    assert steps_of(optimized) == ["Resize"]
    assert str(report) == "replaced Resize 'r' -> ai.onnx.contrib::Resize\ntotal: 1 replaced"


def test_the_report_names_the_resize_and_what_went_into_it():
    optimized, report = optimize_with_report(model_of(*WHOLE["masks"][:2]))
    assert str(report) == "fused Resize 'r' -> Resize (with Sigmoid, Less, Cast)\ntotal: 1 fused"
    assert node_of(optimized, "Resize").name == "r"


def test_a_transform_from_the_torchscript_exporter():
    def prepare(x):
        small = torch.nn.functional.interpolate(x[None].float(), (10, 14), mode="bicubic").clamp(0, 255).squeeze(0)
        return torch.nn.functional.pad(small.round().byte()[None], (1, 2), value=114).squeeze(0)[:, 1:9, 2:].float()

    torch, feeds = pytest.importorskip("torch"), feeds_of(model_of("uint8[3, h, w] x", "y = Identity (x)"))
    model = export(prepare, feeds, dynamic={"x": {1: "h", 2: "w"}}, opset=17)
    assert "If" in {node.op_type for node in model.graph.node}
    assert nodes_on_pixels(assert_keeps_results(model, feeds)) == []


EXPORT = """
import pickle, torch, with_torchvision
from fusion_support import export
from torchvision import transforms
from torchvision.transforms import v2

normalize, floats = v2.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.4]), v2.ToDtype(torch.float32, scale=True)
cases = [
    ("dynamo", v2.Compose([v2.Resize(16), v2.CenterCrop(12), floats, normalize]), None),
    ("dynamo", v2.Compose([floats, v2.Resize((16, 9), v2.InterpolationMode.BICUBIC), normalize]), {1: "h", 2: "w"}),
    ("ts", transforms.Compose([transforms.Resize((16, 9), antialias=False), transforms.Pad(2, 114)]), {1: "h", 2: "w"}),
    ("ts", v2.Compose([floats, v2.Resize((16, 9), antialias=False), normalize]), {1: "h", 2: "w"}),
]
photo = {"x": torch.zeros(3, 24, 36, dtype=torch.uint8).numpy()}
models = [export(transform, photo, exporter, axes and {"x": axes}) for exporter, transform, axes in cases]
pickle.dump(models, open("models.pickle", "wb"))
"""


def test_transforms_of_torchvision(tmp_path):
    folders = [str(folder) for folder in Path(__file__).parents[:3]]
    run_python(f"import sys; sys.path += {folders}\n{EXPORT}", tmp_path)
    feeds = feeds_of(model_of("uint8[3, h, w] x", "y = Identity (x)"))
    for model in pickle.loads((tmp_path / "models.pickle").read_bytes()):
        optimized = assert_keeps_results(model, feeds)
        assert len(steps_of(optimized)) == 1 and set(nodes_on_pixels(optimized)) <= {"Reshape"}


@pytest.mark.parametrize("opset", [16, 18])
@pytest.mark.parametrize("is_letterbox", [False, True])
def test_pre_post_processor(opset, is_letterbox):
    steps = pytest.importorskip("onnxruntime_extensions.tools.pre_post_processing")
    fit = [steps.Resize((12, 12), policy="not_larger"), steps.LetterBox((12, 12), 114)]
    fit = fit if is_letterbox else [steps.ReverseAxis(axis=2, dim_value=3), steps.Resize(16), steps.CenterCrop(12, 12)]
    floats = [steps.ImageBytesToFloat(), steps.Normalize([(0.4, 0.2), (0.5, 0.3), (0.6, 0.4)]), steps.Unsqueeze([0])]
    processor = steps.PrePostProcessor([steps.create_named_value("x", onnx.TensorProto.UINT8, ["h", "w", 3])], opset)
    processor.add_pre_processing([*fit, steps.ChannelsLastToChannelsFirst(), *floats])
    model = processor.run(parse("g (float[1, 3, 12, 12] a) => (float[1, 3, 12, 12] y) { y = Erf (a) }", opset))
    optimized = assert_keeps_results(model, feeds_of(model), feeds_of(model, (50, 17)))
    assert nodes_on_pixels(optimized) == ["Erf"]
    assert [node.op_type for node in ortops.restore(optimized).graph.node].count("Resize") == 1


def test_equal_parts_of_channels_that_are_only_declared():
    body = f"""e = Compress <axis = 3> (x, kept)  b, g, r = Split <axis = 3, num_outputs = 3> (e)
        o = Concat <axis = 3> (r, g, b)  y = {SHRINK} (o, , packed)"""
    model = model_of("uint8[1, h, w, 6] x, bool[6] kept", body)
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("e", onnx.TensorProto.UINT8, [1, None, None, 3]))
    optimized = ortops.optimize(model)
    assert steps_of(optimized) == ["Gather:3 Resize"] and is_guarded(optimized)
    for feeds in (feeds_of(model, kept=np.arange(6) < count) for count in (3, 6)):
        assert_agree(run_ours(optimized, feeds), run_stock(model, feeds))


def test_random_chains_keep_their_results():
    counts = collections.Counter()
    for seed in range(150):
        counts.update(compare(seed, FORMS[seed % 6 :][:1], chains.draw))
    assert counts["compared"] >= 120 and counts["fused"] >= 100, counts


@pytest.mark.parametrize("seed", [465, 588])
def test_random_chains_that_once_gave_a_finding(seed):
    assert {"compared", *FORMS} <= compare(seed, FORMS, chains.draw)


def test_the_random_chains_find_operands_that_change_sides(monkeypatch):
    monkeypatch.setattr(links, "_MIRRORED", {})
    with pytest.raises(Finding):
        for seed in range(1000):
            compare(seed, (), chains.draw)
