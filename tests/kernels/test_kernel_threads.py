from concurrent.futures import ThreadPoolExecutor

import pytest
from kernel_inputs import MODES, each, each_rank, make_grid, random_image
from kernel_reference import assert_same_bits
from op_examples import attributes_of, each_operator, example_inputs, example_model, example_node
from op_runner import make_session, run_model, run_op, run_session

from ortops import builders


@each_operator
@each("shape", [{"batch": 1, "channels": 1, "scale": 40}, {"channels": 19, "scale": 9, "r": 3}])
@each("channels_last", (0, 1))
def test_same_bits_at_any_thread_count(provider, op_type, shape, channels_last):
    inputs = example_inputs(op_type, channels_last=channels_last, **shape)
    model, feeds = example_model(op_type, inputs, channels_last=channels_last, deterministic=1)
    expected = run_model(model, feeds, provider)
    for threads in (2, 5):
        for actual, wanted in zip(run_model(model, feeds, provider, threads), expected, strict=True):
            assert_same_bits(actual, wanted)


@each_rank
@each("mode", MODES)
@each("kind", ("smooth", "rotated"))
def test_same_bits_on_coherent_grids(provider, rng, r, mode, kind):
    size = {2: (190, 210), 3: (25, 34, 45)}[r]
    image, grid = random_image(rng, (1, 1, *size)), make_grid(rng, kind, 1, size)
    for op_type, inputs in [("GridSample", (image, grid)), ("GridSampleGrad", (image, image, grid))]:
        arguments = {"provider": provider, **attributes_of(op_type, mode=mode, deterministic=1)}
        one, many = (run_op(op_type, *inputs, threads=threads, **arguments) for threads in (1, 3))
        for actual, wanted in zip(many, one, strict=True):
            assert_same_bits(actual, wanted)


@each_operator
def test_concurrent_runs_of_one_session(provider, op_type):
    """The runs differ in shape, so that state kept in the kernel would show, and one of them fails."""
    requests = [
        example_inputs(op_type, batch=1 + index % 2, channels=1 + index, scale=12 - 2 * index) for index in range(4)
    ]
    declared = {name: (array.dtype, None) for name, array in requests[0].items()}
    model = builders.make_model(example_node(op_type, declared, deterministic=1), declared)
    session = make_session(model, provider, threads=2)
    expected = [run_session(session, each) for each in requests]

    def serve(number):
        index = number % (len(requests) + 1)
        if index == len(requests):
            with pytest.raises(Exception, match=f"{op_type}: "):
                run_session(session, {name: array.ravel() for name, array in requests[0].items()})
        else:
            for actual, wanted in zip(run_session(session, requests[index]), expected[index], strict=True):
                assert_same_bits(actual, wanted)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(serve, range(25)))


@each("op_type", ["Resize2D", "ResizeArgMax", "ResizeSoftmaxSum", "RoiAlign"])
def test_same_bits_with_other_attributes(provider, op_type):
    inputs = example_inputs(op_type, channels=2, scale=30, r=3)
    arguments = {"provider": provider, **attributes_of(op_type, mode="cubic", axis=2, output_height=7, output_width=7)}
    assert_same_bits(*(run_op(op_type, *inputs.values(), threads=threads, **arguments) for threads in (1, 3)))
