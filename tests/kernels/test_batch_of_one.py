"""An image, or its coordinates, with a batch of 1 gives what its copies give."""

import kernel_reference as reference
import numpy as np
from kernel_inputs import MODES, each
from op_examples import attributes_of, example_inputs
from op_runner import run_op

COORDINATES = {
    "GridSample": ["grid"],
    "MatrixWarp": ["matrix"],
    "FieldWarp": ["field"],
    "WindowSample": ["centers"],
    "DeformableAttention": ["locations", "weights"],
    "LocalCorrelation": ["features", "points"],
}
# They reach small images that share a tile, and each kind of pack.
SHAPES = [
    {"batch": 37, "channels": 1},
    {"batch": 3, "channels": 3, "scale": 9},
    {"batch": 5, "channels": 20, "scale": 3},
    {"batch": 3, "channels": 3, "scale": 2, "r": 3},
]


@each("op_type", COORDINATES)
@each("mode", MODES)
@each("layout", (0, 1))
def test_one_serves_many(provider, op_type, mode, layout):
    layouts = attributes_of(op_type, channels_last=layout, planar_grid=layout)
    arguments = {"mode": mode, "provider": provider, "threads": 1 + 2 * layout, **layouts}
    for shape in SHAPES:
        inputs = example_inputs(op_type, **shape, **layouts)
        for names in (list(inputs)[:1], COORDINATES[op_type]):
            single = inputs | {name: inputs[name][:1] for name in names}
            copied = inputs | {name: single[name].repeat(shape["batch"], 0) for name in names}
            actual, expected = (run_op(op_type, *each.values(), **arguments) for each in (single, copied))
            # A shared image can make another strategy worthwhile, which adds in another order.
            reference.assert_equal_within(actual, expected, reference.tolerance(np.float32, 1, np.abs(expected).max()))


@each("op_type", COORDINATES)
def test_one_serves_none(provider, op_type):
    one, none = example_inputs(op_type, batch=1), example_inputs(op_type, batch=0)
    expected = (0, *run_op(op_type, *one.values(), provider=provider).shape[1:])
    for names in (list(one)[:1], COORDINATES[op_type]):
        inputs = one | {name: none[name] for name in names}
        assert run_op(op_type, *inputs.values(), provider=provider).shape == expected
