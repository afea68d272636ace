"""The analysis relies only on lengths that it derives as ONNX Runtime does, or that ONNX Runtime enforces."""

import itertools

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from fusion_support import assert_fuses, node_of, noise
from rewrite_support import all_nodes, assert_equal_outputs, ours, parse, run_ours, run_plain, run_stock

import ortops
from ortops.rewrite.analysis.shapes import Shapes

THETA = np.float32([[[0.9, 0.1, 0], [-0.1, 0.8, 0.1]]])
WARP = "size = Shape(small)  grid = AffineGrid(theta, size)  y = GridSample(small, grid)"
CONSTANTS = """float[4] scales = {1, 1, 0.7, 0.7}, int64 twice = {2}, bool yes = {1}, int64[1] two = {2},
    int64[1] last = {-1}, int64[1] open = {9223372036854775807}, float[2, 2, 2, 2] k = {1, 2, 3, 4, 5, 6, 7, 8, 8, 7, 6,
    5, 4, 3, 2, 1}"""
POOL = "<kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>"
HALVE = "MaxPool<kernel_shape = [2, 2], strides = [2, 2]>"


def warp_after(body, shape, declared="", outputs=""):
    return parse(f"""g (float[{shape}] x, float[n, 2, 3] theta) => (float[n, 2, a, b] y {outputs})
        <{CONSTANTS} {declared}> {{ {body} {WARP} }}""")


@pytest.mark.parametrize("batch", ["n", "1"])
@pytest.mark.parametrize(
    ("body", "length"),
    [
        ('small = Resize<mode = "linear">(x, , scales)', 10),
        ("small = Resize(x, , scales)", 90),
        *((f"small = {name}{POOL}(x)", 5) for name in ("MaxPool", "AveragePool", "LpPool")),
    ],
)
def test_lengths_on_which_onnx_and_onnx_runtime_disagree(body, length, batch):
    """With a static batch, stock answers Shape from ONNX's inference unless its optimizations are off."""
    model = warp_after(body, f"{batch}, 2, {length}, {length}")
    feeds = {"x": noise(1, 2, length, length), "theta": THETA}
    resizes = ["Resize"] * ("Resize" in body)
    optimized, _ = assert_fuses(model, ["MatrixWarp", *resizes], feeds)
    for standard in (ortops.restore(optimized), ortops.optimize(model, portable=True)):
        assert_equal_outputs(run_stock(standard, feeds), run_plain(model, feeds), 1e-4)


def test_a_shape_node_reads_the_true_shape_of_a_resize():
    model = parse("""g (float[1, 1, 2, 10, 10] x) => (int64[5] y, float[?, ?, ?, ?, ?] r)
        <float[5] s = {1, 1, 1, 0.7, 0.7}> { r = Resize<mode = "linear">(x, , s)  size = Shape(r)  y = Abs(size) }""")
    optimized, _ = assert_fuses(model, ["Resize"])
    assert run_ours(optimized, {"x": noise(1, 1, 2, 10, 10)})[0].tolist() == [1, 1, 2, 7, 7]


@pytest.mark.parametrize("shape", ["n, 2, h, w", "n, 2, 8, 8", "1, 2, 8, 8"])
@pytest.mark.parametrize("declared", ["n, 2, h, w", "n, 2, 6, 6", "n, 2, 6"])
@pytest.mark.parametrize("as_output", [False, True])
def test_careless_declarations(shape, declared, as_output):
    text = f", float[{declared}] pooled"
    model = warp_after(f"pooled = {HALVE}(x)  small = Elu(pooled)", shape, *(("", text) if as_output else (text, "")))
    feeds = {"x": noise(1, 2, 8, 8), "theta": THETA}
    optimized = ortops.optimize(model)
    assert ours(optimized) == ["MatrixWarp"]
    assert_equal_outputs(run_ours(optimized, feeds), run_plain(model, feeds))


def test_a_stale_shape_has_no_effect():
    model = warp_after("small = Elu(x)", "n, 2, h, w", ", float[1, 2, 6, 6] small")
    feeds = {"x": noise(1, 2, 8, 8), "theta": THETA}
    assert run_ours(assert_fuses(model, ["MatrixWarp"], feeds)[0], feeds)[0].shape == (1, 2, 8, 8)


def test_an_input_keeps_its_shape_where_it_is_also_a_careless_output():
    model = parse("""g (float[1, 2, 5, 7] x, float[1, h, w, 2] grid) => (float[1, 2, h, w] y, float[1, 9, 9, 2] grid) {
        y = GridSample(x, grid) }""")
    optimized = ortops.optimize(model)
    assert optimized.graph.input == model.graph.input
    assert run_ours(optimized, {"x": noise(1, 2, 5, 7), "grid": noise(1, 3, 4, 2)})[0].shape == (1, 2, 3, 4)


def test_a_loop_that_changes_the_shape_that_its_body_declares():
    model = parse(f"""g (float[n, 2, 16, 16] x, float[n, 2, 3] theta) => (float[n, 2, a, b] z) <{CONSTANTS}> {{
        z = Loop(twice, yes, x) <body = turn (int64 i, bool go, float[n, 2, 16, 16] small) => (bool on, next) {{
            on = Identity(go)  {WARP}  next = {HALVE}(y) }}> }}""")
    feeds = {"x": noise(1, 2, 16, 16), "theta": THETA}
    optimized = ortops.optimize(model)
    assert ours(optimized) == ["MatrixWarp"]
    assert_equal_outputs(run_ours(optimized, feeds), run_plain(model, feeds))


@pytest.mark.parametrize(
    ("body", "x", "z"),
    [
        ("small = MaxPool<kernel_shape = [3, 3], strides = [2, 2]>(x)", (1, 2, 2, 9), (1,)),
        ("s = Shape(z)  d = Sub(s, two)  to = Concat<axis = 0>(front, d)  small = Reshape(x, to)", (1, 2, 6, 4), (1,)),
        ("r = Div(one, odd)  m = Mul(r, far)  to = Cast<to = 7>(m)  small = Resize(x, , , to)", (1, 2, 6, 4), (1,)),
    ],
    ids=["an axis shorter than the window", "a computed -1", "arithmetic that ONNX Runtime reorders"],
)
def test_lengths_at_the_edge_of_their_rules(body, x, z):
    model = parse(
        f"""g (float[1, 2, h, w] x, float[1, 2, 3] theta, float[k] z) => (float[1, 2, a, b] y)
        <{CONSTANTS}, int64[3] front = {{1, 2, 3}}, float one = {{1}}, float odd = {{41}},
        float[4] far = {{45, 90, 82, 164}}> {{ {body} {WARP} }}""".replace("[2, 2, 2, 2] k", "[2, 2, 2, 2] unused")
    )
    optimized, feeds = ortops.optimize(model), {"x": noise(*x), "theta": THETA, "z": noise(*z)}
    assert ours(optimized) == ["MatrixWarp", *["Resize"] * ("Resize" in body)]
    assert_equal_outputs(run_ours(optimized, feeds), run_stock(model, feeds), 1e-4)


@pytest.mark.parametrize("layer", [f"{HALVE}(x)", "Conv(x, k)", "ConvTranspose(x, k)"])
def test_a_matrix_is_read_as_it_is_after_a_layer_of_dynamic_size(layer):
    optimized = ortops.optimize(warp_after(f"small = {layer}", "n, 2, h, w"))
    assert node_of(optimized, "MatrixWarp").input[1] == "theta"


def test_a_declared_rank_that_depends_on_the_run():
    model = parse("""g (float[1, 1, 8, 8] x, float[1, 2, 3] theta, float[p, q, r, s] z) => (float[1, 1, a, b] y)
        <float[c, d] thin, int64[1] last = {-1}, int64[2] ones = {1, 1}> {
        thin = Squeeze(z)  all = Shape(thin)  w = Gather(all, last)  size = Concat<axis = 0>(ones, w, w)
        grid = AffineGrid(theta, size)  y = GridSample(x, grid) }""")
    feeds = {"x": noise(1, 1, 8, 8), "theta": THETA, "z": noise(1, 3, 5, 7)}
    assert_equal_outputs(run_ours(ortops.optimize(model), feeds), run_plain(model, feeds))


def test_a_field_of_unproved_shape_still_fuses():
    model = parse("""g (float[1, 1, 8, 8] x, float[32] flat, int64[4] to) => (float[1, 1, ?, ?] y) <float k = {0.9}> {
        field = Reshape(flat, to)  grid = Mul(field, k)  y = GridSample(x, grid) }""")
    assert_fuses(model, ["FieldWarp"], {"x": noise(1, 1, 8, 8), "flat": noise(32), "to": np.array([1, 2, 8, 2])})


def test_the_axis_names_of_a_body_are_not_those_of_the_model():
    model = parse(f"""g (float[n, 2, h, w] x, float[n, h, w, 2] flow) => (float[n, 2, h, w] z)
        <{CONSTANTS}, float[1, 2, 3] theta = {{1, 0, 0, 0, 1, 0}}> {{
        z = Loop(twice, yes, x) <body = turn (int64 i, bool go, float[n, 2, h, w] a) => (bool on, y) {{
            on = Identity(go)  size = Shape(a)  base = AffineGrid(theta, size)  grid = Add(base, flow)
            y = GridSample(a, grid) }}> }}""")
    assert_fuses(model, ["FieldWarp"], {"x": noise(1, 2, 5, 7), "flow": noise(1, 5, 7, 2, scale=0.2)})


def test_more_knowledge_does_not_lead_onnx_runtime_to_a_wrong_length():
    """In the original, it does not know the length that is resized."""
    model = parse(f"""g (float[n, 2, 8, 8] x, float[1, 10, w, 2] field, float[1, 2, 3] theta) => (float[n, 2, a, b] y)
        <{CONSTANTS}, int64[3] rows = {{0, -1, 2}}, float[10, 1] gains = {{1, 1, 1, 1, 1, 1, 1, 1, 1, 0.5}}> {{
        whole = Shape(field)  flat = Reshape(field, rows)  back = Reshape(flat, whole)  points = Mul(back, gains)
        moved = GridSample(x, points)  small = Resize(moved, , scales) {WARP} }}""")
    feeds = {"x": noise(1, 2, 8, 8), "field": noise(1, 10, 10, 2), "theta": THETA}
    optimized, _ = assert_fuses(model, ["GridSample", "MatrixWarp"], feeds, device="cuda")  # which leaves the Resize
    assert run_ours(optimized, feeds)[0].shape == (1, 2, 7, 7)


def test_a_static_model_in_which_only_our_declaration_would_lead_to_a_wrong_length():
    model = parse(f"""g (float[1, 1, 2, 2] x, int64[2] to, float[1, 5, 5, 2] grid, bool pools) => (float[?, ?, ?, ?] y)
        <int64[1] zero = {{0}}, int64[1] two = {{2}}> {{
        whole = Shape(x)  front = Slice(whole, zero, two)  size = Concat<axis = 0>(front, to)
        large = Resize(x, , , size)  moved = GridSample(large, grid)
        y = If(pools) <then_branch = a () => (pooled) {{ pooled = AveragePool{POOL}(moved) }},
            else_branch = b () => (negated) {{ negated = Neg(moved) }}> }}""")
    feeds = {"x": noise(1, 1, 2, 2), "to": np.array([4, 6]), "grid": noise(1, 5, 5, 2), "pools": np.array(True)}
    assert_equal_outputs(run_ours(ortops.optimize(model), feeds), run_plain(model, feeds))


def test_a_corrected_length_does_not_uncover_a_wrong_inference_that_it_made_up_for():
    """Stock takes 5 × 1.4 for 6, and pools that to the 4 that 7 really gives."""
    model = parse(f"""g (float[1, 1, 5, 5] x, bool pools) => (float[?, ?, ?, ?] y) <float[4] s = {{1, 1, 1.4, 1.4}}> {{
        large = Resize<mode = "cubic">(x, , s)
        y = If(pools) <then_branch = a () => (pooled) {{ pooled = AveragePool{POOL}(large) }},
            else_branch = b () => (negated) {{ negated = Neg(large) }}> }}""")
    assert_fuses(model, ["Resize"], {"x": noise(1, 1, 5, 5), "pools": np.array(True)})


@pytest.mark.parametrize("declared", ["large", "same"])
def test_a_right_declaration_that_no_longer_conflicts_does_not_uncover_a_wrong_inference(declared):
    model = parse(f"""g (float[1, 1, 10, 10] x, float[1, 2, 3] theta) => (int64[4] y)
        <{CONSTANTS}, float[1, 1, 7, 7] {declared}> {{ large = Resize(x, , scales)  same = Elu(large)
        small = Neg(same)  size = Shape(small)  grid = AffineGrid(theta, size)  moved = GridSample(small, grid)
        pooled = AveragePool{POOL}(moved)  y = Shape(pooled) }}""")
    feeds = {"x": noise(1, 1, 10, 10), "theta": THETA}
    assert_equal_outputs(run_ours(ortops.optimize(model), feeds), run_plain(model, feeds))


@pytest.mark.parametrize("portable", [False, True])
def test_a_result_that_only_a_shape_node_and_a_constant_branch_read(portable):
    model = parse(f"""g (float[1, 1, h, w] x) => (float[?, ?, ?, ?] y, int64[4] size)
        <{CONSTANTS}, int64[2] to = {{5, 5}}> {{
        front = Shape<end = 2>(x)  sizes = Concat<axis = 0>(front, to)  large = Resize<mode = "cubic">(x, , , sizes)
        size = Shape(large)
        y = If(yes) <then_branch = a () => (p) {{ p = Elu(large) }},
            else_branch = b () => (q) {{ q = Neg(large) }}> }}""")
    feeds = {"x": noise(1, 1, 3, 4)}
    optimized = ortops.optimize(model, portable=portable)
    assert_equal_outputs(run_ours(optimized, feeds), run_plain(model, feeds), 1e-4)


@pytest.mark.parametrize(
    "text",
    [
        f"""g (float[1, 2, 5, 5] x, float[1, 2, 3] theta) => (float[1, 2, a, b] y) <float[n, 2, 3, 4] pooled> {{
            pooled = AveragePool{POOL}(x)  small = Neg(pooled)  {WARP} }}""",
        f"""g (float[1, 2, 5, 5] x, float[1, 2, 3] theta) => (float[1, 2, a, b] y) <float[n, 2, 3, 3] small> {{
            pooled = AveragePool{POOL}(x)  small = Neg(pooled)  {WARP} }}""",
        """g (float[n, 2, 5, 5] x, float[1, 2, 2, 3] field) => (float[?, ?, ?, ?] y, int64[?] size)
            <float[n, 2, 4, 2] points, int64[1] zero = {0}, int64[1] last = {-1}, int64[1] open = {2147483647}> {
            points = Transpose<perm = [0, 2, 3, 1]>(field)  grid = Slice(points, last, open, zero, last)
            y = GridSample(x, grid)  size = Shape(grid) }""",
    ],
    ids=["on a pool", "after a pool", "an open backward Slice"],
)
def test_a_dropped_declaration_does_not_uncover_a_wrong_inference(text):
    model = parse(text)
    arrays = {"x": noise(1, 2, 5, 5), "theta": THETA, "field": noise(1, 2, 2, 3)}
    feeds = {each.name: arrays[each.name] for each in model.graph.input}
    once = ortops.optimize(model)
    twice = ortops.optimize(once)
    assert len(twice.graph.node) == len(once.graph.node)
    for optimized in (once, twice):
        assert_equal_outputs(run_ours(optimized, feeds), run_plain(model, feeds), 1e-4)


def flow_warp():
    return parse("""g (float[n, 2, h, w] x, float[n, h, w, 2] flow) => (float[n, 2, ?, ?] y)
        <float[1, 2, 3] identity = {1, 0, 0, 0, 1, 0}, float tenth = {0.1}> {
        size = Shape(x)  base = AffineGrid(identity, size)
        small = Mul(flow, tenth)  grid = Add(base, small)  y = GridSample(x, grid) }""")


@pytest.mark.parametrize("restored", [False, True])
@pytest.mark.parametrize("lengths", [(1, 7), (5, 1), (1, 1)])
def test_axes_of_one_name_may_broadcast(restored, lengths):
    feeds = {"x": noise(1, 2, 5, 7), "flow": noise(1, 5, 7, 2)}
    optimized, _ = assert_fuses(flow_warp(), ["FieldWarp"], feeds, gone=["Expand"])
    feeds["flow"] = noise(1, *lengths, 2)
    again = ortops.restore(optimized) if restored else ortops.optimize(optimized)
    assert len(all_nodes(again)) == len(all_nodes(optimized)) or restored
    assert_equal_outputs(run_ours(again, feeds), run_plain(flow_warp(), feeds))


@pytest.mark.parametrize(
    ("target", "other"),
    [
        ("Concat<axis = 0>(one, count, last, two)", (0,)),
        ("Concat<axis = 0>(one, count, last, two)", (2,)),
        ("Concat<axis = 0>(one, count, count, two)", (0,)),
        ("Concat<axis = 0>(one, nothing, last, two)", (3,)),
    ],
)
def test_a_computed_zero_in_a_reshape_keeps_the_axis(target, other):
    model = parse(f"""g (float[1, 2, 5, 7] x, float[1, p, q, 2] flow, float[k] z) => (float[1, 2, ?, ?] y)
        <int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] last = {{-1}}, float half = {{0.5}}> {{
        count = Shape(z)  nothing = Sub(count, count)  to = {target}
        points = Reshape(flow, to)  grid = Mul(points, half)  y = GridSample(x, grid) }}""")
    assert_fuses(model, ["FieldWarp"], {"x": noise(1, 2, 5, 7), "flow": noise(1, 4, 6, 2), "z": noise(*other)})


@pytest.mark.parametrize("dropped", ["Mul(other, zero)", "Sub(other, other)"])
def test_a_term_that_cancels_passes_on_its_nan(dropped):
    model = parse(f"""g (float[1, 2, 5, 7] x, float[1, 2, 3] theta, float[1, 5, 7, 2] other) => (float[1, 2, 5, 7] y)
        <float zero = {{0}}> {{ size = Shape(x)  plain = AffineGrid(theta, size)  nothing = {dropped}
        grid = Add(plain, nothing)  y = GridSample(x, grid) }}""")
    feeds = {"x": noise(1, 2, 5, 7), "theta": THETA, "other": noise(1, 5, 7, 2)}
    feeds["other"][0, 2, 3] = np.nan
    (result,) = run_ours(ortops.optimize(model), feeds)
    assert not result[0, :, 2, 3].any() and result[0, :, 2, 2].all()


def test_axes_of_one_name_that_never_meet_may_differ():
    model = parse("""g (float[n, 2, h, w] x, float[n, h, w, 2] points) => (float[n, 2, ?, ?] y) <float half = {0.5}> {
        grid = Mul(points, half)  y = GridSample(x, grid) }""")
    assert_fuses(model, ["FieldWarp"], {"x": noise(1, 2, 5, 7), "points": noise(1, 3, 4, 2)})


def test_a_resize_to_a_batch_of_the_same_name_tests_it():
    model = parse("""g (float[n, 1, 2, 2, 2] x, float[n, 1, 3, 4, 5] like) => (float[n, 1, 3, 4, 5] y) {
        size = Shape(like)  y = Resize<mode = "linear">(x, , , size) }""")
    feeds = {"x": noise(2, 1, 2, 2, 2), "like": noise(2, 1, 3, 4, 5)}
    optimized, _ = assert_fuses(model, ["ResizeTrilinear"], feeds, device="cuda")
    with pytest.raises(Exception, match="running Resize node"):  # as stock refuses to interpolate along the batch
        run_ours(optimized, {**feeds, "like": noise(3, 1, 3, 4, 5)})


def test_only_proved_shapes_are_written():
    model = parse(f"""g (float[n, 2, 5, 5] x, float[n, 2, 3] theta) => (float[n, 2, a, b] z) {{
        small = MaxPool{POOL}(x)  {WARP}  z = Neg(y) }}""")
    (info,) = (each for each in ortops.optimize(model).graph.value_info if each.name == "y")
    assert [dim.dim_param or dim.dim_value or None for dim in info.type.tensor_type.shape.dim] == ["n", 2, None, None]


WINDOWS = [
    f"<kernel_shape = [{kernel}, {kernel}], strides = [{stride}, 1], {padding}, dilations = [{dilation}, 1]"
    for kernel, stride, dilation in itertools.product([2, 3], [1, 2, 3], [1, 2])
    for padding in ("pads = [1, 0, 0, 1]", "pads = [0, 1, 1, 1]", 'auto_pad = "VALID"', 'auto_pad = "SAME_LOWER"')
    if stride <= kernel or "SAME" not in padding  # stock refuses the negative padding
]
LAYERS = [
    *(
        f"{name}{window}, ceil_mode = {ceil}>(x)"
        for name in ("MaxPool", "AveragePool")
        for window in WINDOWS
        for ceil in (0, 1)
    ),
    *(
        f"{name}{window}>(x, k)"
        for name in ("Conv", "ConvTranspose")
        for window in WINDOWS
        if "shape = [2, 2]" in window and not ("SAME" in window and "dilations = [2" in window)
    ),
    "ConvTranspose<strides = [2, 3], output_padding = [1, 2], group = 2>(x, k)",
    "Resize(x, , scales)",
    "Resize<axes = [3]>(x, , , two)",
    "GlobalMaxPool(x)",
    "ReduceMean(x, last)",
    "ReduceL2<keepdims = 0>(x, two)",
    "ArgMax<axis = -2, keepdims = 0>(x)",
    "NonZero(x)",
    "Slice(x, two, open, two, last)",
]


@pytest.mark.parametrize("shape", [(1, 2, 5, 10), (2, 2, 6, 7), (1, 2, 10, 9)])
def test_derived_lengths_are_those_that_onnx_runtime_makes(shape):
    body = " ".join(f"y{number} = {layer}" for number, layer in enumerate(LAYERS))
    outputs = ", ".join(f"y{number}" for number in range(len(LAYERS)))
    model = parse(f"g (float{list(shape)} x) => ({outputs}) <{CONSTANTS}> {{ {body} }}")
    analysed = ir.from_proto(onnx.shape_inference.infer_shapes(model))
    shapes, derived = Shapes(analysed), 0
    for layer, value, array in zip(LAYERS, analysed.graph.outputs, run_stock(model, {"x": noise(*shape)}), strict=True):
        numbers = [length.number for length in shapes.of(value)]
        assert [real if number is None else number for number, real in zip(numbers, array.shape, strict=True)] == list(
            array.shape
        ), layer
        derived += None not in numbers
    assert derived > len(LAYERS) / 2


def test_new_values_do_not_share_a_buffer_by_names_that_are_not_true():
    base = ", ".join(f"{x}, {y}" for y in range(3) for x in (0, 1, 3, 2, 4))
    model = parse(f"""g (double[n, 1, h, w] x, double[n, 2, h, w] flow) => (float[?, ?, ?, ?] y)
        <float[1, 3, 5, 2] base = {{{base}}}, float[2] steps = {{0.5, 1}}, float one = {{1}}> {{
        last = Transpose<perm = [0, 2, 3, 1]>(flow)  moves = Cast<to = 1>(last)  at = Add(base, moves)
        scaled = Mul(at, steps)  grid = Sub(scaled, one)  image = Cast<to = 1>(x)
        y = GridSample<align_corners = 1>(image, grid) }}""")
    x, flow = noise(1, 1, 3, 5).astype(float), noise(1, 2, 3, 5, scale=0.5).astype(float)
    assert_fuses(model, ["FieldWarp"], {"x": x, "flow": flow}, {"x": x, "flow": flow[..., :1].copy()})


def test_inputs_of_one_name_share_no_buffer_where_one_is_broadcast():
    model = parse("""g (float[n, 3, 4, 5] image, float[n, 70, 1, 1] a, float[n, 70, 1, 1] b) => (float[?, ?, ?, ?] y)
        <int64 first = {0}, int64 second = {1}, int64[1] last = {3},
         float[1, 2, 2] columns = {0, 0.5, 0, 0.5}, float[1, 2, 2] rows = {0, 0, 0.5, 0.5}> {
        scales = Tanh(a)  shifts = Tanh(b)  a0 = Gather<axis = 1>(scales, first)  a1 = Gather<axis = 1>(scales, second)
        b0 = Gather<axis = 1>(shifts, first)  b1 = Gather<axis = 1>(shifts, second)
        u = Mul(columns, a0)  v = Mul(rows, a1)  across = Add(u, b0)  down = Add(v, b1)
        p = Unsqueeze(across, last)  q = Unsqueeze(down, last)  grid = Concat<axis = 3>(p, q)
        y = GridSample(image, grid) }""")
    feeds = {"image": noise(2, 3, 4, 5), "a": noise(2, 70, 1, 1), "b": noise(1, 70, 1, 1, scale=0.3)}
    assert_fuses(model, ["MatrixWarp"], feeds)
