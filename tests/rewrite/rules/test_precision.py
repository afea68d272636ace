"""A fusion keeps the precision that the model has by taking a large origin off first, or in a wider type."""

import numpy as np
import pytest
from fusion_support import assert_fuses, noise
from rewrite_support import parse

TYPES = {"float": np.float32, "double": np.float64, "int64": np.int64, "int32": np.int32}
CONSTANTS = "float k = {0.13}, float one = {1}"
SCALE = "single = Cast<to = 1>(near)  scaled = Mul(single, k)  grid = Sub(scaled, one)"


def check(kind, origin, body, operator, shape=(1, 5, 6, 2), as_input=False, constants=CONSTANTS, **more):
    """`field` lies up to 15 beyond `origin`."""
    inputs = "".join(f", {name_of(array)}{list(array.shape) or ''} {name}" for name, array in more.items())
    declared = (f", {kind} origin", "") if as_input else ("", f", {kind} origin = {{{origin}}}")
    model = parse(f"""g (float[1, 1, 16, 16] x, {kind}{list(shape)} field {declared[0]} {inputs})
        => (float[1, 1, ?, ?] y) <{constants} {declared[1]}> {{ {body}  y = GridSample(x, grid) }}""")
    field = np.asarray(origin, TYPES[kind]) + (8 + noise(*shape, scale=7)).astype(TYPES[kind])
    feeds = {"x": noise(1, 1, 16, 16), "field": field, **more}
    assert_fuses(
        model, [operator], feeds | ({"origin": np.asarray(origin, TYPES[kind])} if as_input else {}), tolerance=2e-5
    )


def name_of(array):
    return next(name for name, dtype in TYPES.items() if dtype == array.dtype)


@pytest.mark.parametrize("as_input", [False, True])
@pytest.mark.parametrize(
    ("kind", "origin"),
    [("float", 1e6), ("float", -1000000.0625), ("float", 3000), ("double", 1e14), ("int64", 2**60), ("int32", 10**8)],
)
def test_an_origin_is_taken_off_first_and_the_rest_fuses(kind, origin, as_input):
    check(kind, origin, f"near = Sub(field, origin)  {SCALE}", "FieldWarp", as_input=as_input)


def test_an_origin_before_a_scale_that_is_an_input():
    check(
        "float",
        1e6,
        f"near = Sub(field, origin)  {SCALE}",
        "FieldWarp",
        constants="float one = {1}",
        k=np.array(0.13, "f"),
    )


def test_a_small_origin_before_a_large_scale():
    body = "tiny = Div(field, big)  far = Add(tiny, one)  close = Sub(far, one)  near = Mul(close, big) " + SCALE
    check("float", 0, body, "FieldWarp", constants=CONSTANTS + ", float big = {100000}")


def test_adding_and_subtracting_a_large_number_rounds():
    body = f"far = Add(field, big)  near = Sub(far, big)  {SCALE}"
    check("float", 0, body, "FieldWarp", constants=CONSTANTS + ", float big = {8388608}")


@pytest.mark.parametrize("as_input", [False, True])
@pytest.mark.parametrize("centres", [1, 5])
def test_a_window_around_far_centres(centres, as_input):
    body = f"points = Add(field, window)  near = Sub(points, origin)  {SCALE}"
    constants = CONSTANTS + ", float[3, 2] window = {-1, 0, 0, 0, 1, 0}"
    operator = "WindowSample" if as_input and centres == 1 else "FieldWarp"
    check("float", 1e6, body, operator, (1, centres, 1, 2), as_input, constants)


def test_a_window_around_a_far_centre_in_double():
    body = f"points = Add(field, window)  near = Sub(points, origin)  {SCALE}"
    check("double", 1e14, body, "FieldWarp", (1, 1, 1, 2), True, CONSTANTS + ", double[2, 2] window = {-1, 0, 0, 1}")


def test_an_origin_that_a_matrix_product_takes_off():
    body = """size = Shape(field)  origins = Expand(origin, size)  both = Concat<axis = 3>(field, origins)
        near = MatMul(both, signs) """
    constants = CONSTANTS + ", float[4, 2] signs = {1, 0, 0, 1, -1, 0, 0, -1}"
    check("float", 1e6, body + SCALE, "FieldWarp", as_input=True, constants=constants)


def test_an_origin_that_is_a_length():
    model = parse("""g (float[1, 1, 16, 16] x, float[1, 5, 6, 2] field, bool[t] past) => (float[1, 1, 5, 6] y)
        <float k = {0.013}> { count = Shape(past)  origin = Cast<to = 1>(count)  near = Sub(field, origin)
        grid = Mul(near, k)  y = GridSample(x, grid) }""")
    feeds = {"x": noise(1, 1, 16, 16), "field": 1e6 + noise(1, 5, 6, 2, scale=50), "past": np.zeros(10**6, bool)}
    assert_fuses(model, ["FieldWarp"], feeds, tolerance=2e-5)


def test_integers_that_wrap_around():
    body = "hashed = Mul(field, prime)  single = Cast<to = 1>(hashed)  grid = Mul(single, k)"
    check("int32", 10**6, body, "FieldWarp", constants="int32 prime = {1664525}, float k = {0.0000000004}")


def test_a_table_of_far_positions():
    table = ", ".join(map(str, 10**6 + np.random.default_rng(0).integers(1, 15, 24)))
    body = "moved = Sub(table, origin)  near = Add(moved, one) " + SCALE
    check(
        "float", 1e6, body, "FieldWarp", as_input=True, constants=f"{CONSTANTS}, float[1, 3, 4, 2] table = {{{table}}}"
    )


def test_a_long_chain_of_affine_steps_is_no_field():
    steps = " ".join(f"a{i} = Mul(p{i}, k)  p{i + 1} = Add(a{i}, k)" for i in range(5))
    model = parse(f"""g (float[1, 2, 5, 7] x, float[1, 1, 1, 2] scale, float[1, 1, 1, 2] other) => (float[1, 2, 2, 2] y)
        <float[1, 2, 2, 2] base = {{0, 0, 1, 0, 0, 1, 1, 1}}, float k = {{0.25}}> {{
        p0 = Mul(base, scale)  {steps}  turned = Mul(p5, other)  grid = Sub(p5, turned)  y = GridSample(x, grid) }}""")
    assert_fuses(model, ["MatrixWarp"])
