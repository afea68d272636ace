"""Under any options, `ortops.InferenceSession` computes and describes what ONNX Runtime's own session does."""

import concurrent.futures
import os

import numpy as np
import onnx
import onnxruntime
import pytest
from rewrite_support import assert_equal_outputs, parse, random_feeds

import ortops
from ortops._runtime import is_at_least

FOLDER = "session.model_external_initializers_file_folder_path"
BASED = """g (float[1, 2, 32, 32] x, float[1, 32, 32, 2] f) => (float[1, 2, 32, 32] y) {
    grid = Add(base, f)  y = GridSample<align_corners = 1>(x, grid) }"""
FEEDS = random_feeds(parse(BASED), f=np.full((1, 32, 32, 2), 0.01, np.float32))


def regular_grid(extent):
    line = np.linspace(-extent, extent, 32, dtype=np.float32)
    return np.stack(np.meshgrid(line, line), -1)[None]


def based(extent=1):
    model = parse(BASED)
    model.graph.initializer.append(onnx.numpy_helper.from_array(regular_grid(extent), "base"))
    return model


def saved(model, folder, external=True):
    folder.mkdir()
    onnx.save(model, folder / "model.onnx", save_as_external_data=external, location="weights.bin")
    return folder / "model.onnx"


def both(source, configure=lambda options: None, **arguments):
    """Our session and stock's. The options borrow what they are given, so each session keeps it."""
    sessions = []
    for kind in (ortops.InferenceSession, onnxruntime.InferenceSession):
        options = onnxruntime.SessionOptions()
        borrowed = configure(options)
        sessions.append(kind(source, options, **arguments))
        sessions[-1].borrowed = borrowed
    return sessions


def assert_agree(sessions, feeds):
    assert_equal_outputs(*(each.run(None, feeds) for each in sessions), 1e-4)


def replacing(name, array, method="add_initializer"):
    def configure(options):
        value = onnxruntime.OrtValue.ortvalue_from_numpy(array)
        getattr(options, method)(*((name, value) if method == "add_initializer" else ([name], [value])))
        return value

    return configure


@pytest.mark.parametrize(
    "body",
    [
        "<float[1] k = {0.5}> { grid = Mul(f, k)  y = GridSample(x, grid) }",
        "{ k = Constant<value = float[1] {0.5}>()  grid = Mul(f, k)  y = GridSample(x, grid) }",
        """{ y = If(flag) <else_branch = a () => (p) { p = Neg(x) },
            then_branch = b () => (q) <float[1] k = {0.5}> { grid = Mul(f, k)  q = GridSample(x, grid) }> }""",
    ],
    ids=["an initializer", "a Constant node", "in a body"],
)
def test_a_replaced_factor_is_fused_with_its_new_value(body):
    model = parse("g (float[1, 2, 8, 8] x, float[1, 8, 8, 2] f, bool flag) => (float[1, 2, 8, 8] y) " + body)
    sessions = both(model.SerializeToString(), replacing("k", np.float32([0.25])))
    assert sessions[0].report.having("fused")
    assert_agree(sessions, random_feeds(model, flag=np.array(True)))


@pytest.mark.parametrize("external", [False, True])
def test_a_replaced_table_is_fused_with_its_new_value(external, tmp_path):
    sessions = both(saved(based(), tmp_path / "model", external), replacing("base", regular_grid(0.5)))
    assert sessions[0].report.having("fused")
    assert_agree(sessions, FEEDS)


def test_replaced_scales_decide_the_size():
    model = parse("""g (float[1, 1, 8, 8] x, float[1, 2, 3] theta) => (float[?, ?, ?, ?] y)
        <int64[4] s = {1, 1, 4, 4}> { grid = AffineGrid(theta, s)  y = GridSample(x, grid) }""")

    def configure(options):
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return replacing("s", np.int64([1, 1, 3, 2]))(options)

    assert_agree(both(model.SerializeToString(), configure), random_feeds(model))


def test_a_replacement_of_another_shape_leaves_the_model():
    model = parse("""g (float[1, 2, 8, 8] x, float[1, 8, 8, 2] f) => (float[1, 2, 8, 8] y) <float[1] k = {0.5}> {
        grid = Mul(f, k)  y = GridSample(x, grid) }""")
    sessions = both(model.SerializeToString(), replacing("k", np.float32([0.25, 0.75])))
    assert "another shape" in sessions[0].report.note
    assert_agree(sessions, random_feeds(model))


@pytest.mark.parametrize("extent", [0.5, None], ids=["regular", "irregular"])
def test_external_initializers(extent, tmp_path):
    table = regular_grid(extent) if extent else np.sin(regular_grid(3))
    sessions = both(saved(based(), tmp_path / "model"), replacing("base", table, "add_external_initializers"))
    assert extent or sessions[0].report.has_changes
    assert_agree(sessions, FEEDS)


@pytest.mark.parametrize("by_path", [False, True])
@pytest.mark.parametrize("where", ["folder", "memory"])
def test_weights_from_elsewhere(where, by_path, tmp_path):
    path, other = saved(based(), tmp_path / "model"), saved(based(0.5), tmp_path / "other").parent
    if where == "memory" and not hasattr(onnxruntime.SessionOptions, "add_external_initializers_from_files_in_memory"):
        pytest.skip("older runtimes take no files in memory")
    if not by_path and not is_at_least((1, 21)):
        pytest.skip("older runtimes take no folder of weights")

    def configure(options):
        if where == "folder":
            return options.add_session_config_entry(FOLDER, str(other))
        data = np.fromfile(other / "weights.bin", np.uint8)
        options.add_external_initializers_from_files_in_memory(["weights.bin"], [data], [data.size])
        return data

    sessions = both(path if by_path else path.read_bytes(), configure)
    assert bool(sessions[0].report.having("fused")) == (where == "memory" or not by_path or is_at_least((1, 28)))
    assert_agree(sessions, FEEDS)


def test_weights_of_the_same_name_in_the_working_directory_are_not_read(tmp_path, monkeypatch):
    path = saved(based(), tmp_path / "model")
    monkeypatch.chdir(saved(based(0.5), tmp_path / "other").parent)
    sessions = both(path)
    assert sessions[0].report.having("fused")
    assert_agree(sessions, FEEDS)


@pytest.mark.skipif(not is_at_least((1, 21)), reason="older runtimes take no folder of weights")
@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize(
    "entry", [("ep.context_enable", "1"), ("session.collect_node_memory_stats_to_file", "memory.csv")], ids=str
)
def test_options_that_write_beside_the_model(entry, external, tmp_path):
    listings = []
    for kind in (ortops.InferenceSession, onnxruntime.InferenceSession):
        path, options = saved(based(), tmp_path / str(len(listings)), external), onnxruntime.SessionOptions()
        options.add_session_config_entry(*entry)
        session = kind(path, options)
        session.run(None, FEEDS)
        assert kind is onnxruntime.InferenceSession or session.report.having("fused")
        listings.append(sorted(os.listdir(path.parent)))
    assert listings[0] == listings[1]


def test_options_that_threads_share_keep_their_profiles(tmp_path):
    options, content = onnxruntime.SessionOptions(), based().SerializeToString()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")

    def profile(_):
        return ortops.InferenceSession(content, options).end_profiling()

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        names = set(pool.map(profile, range(24)))
    assert names == set(map(str, tmp_path.iterdir()))


def described(session):
    return [(each.name, each.type, each.shape) for each in (*session.get_inputs(), *session.get_outputs())]


@pytest.mark.parametrize("disabled", [[], ["FreeDimensionOverrideTransformer"]])
def test_disabled_optimizers_apply_to_free_dimensions(disabled):
    model = parse(
        "g (float[n, 1, 4, 4] x, float[n, 2, 2, 2] grid) => (float[n, 1, 2, 2] y) { y = GridSample(x, grid) }"
    )
    sessions = both(
        model.SerializeToString(),
        lambda options: options.add_free_dimension_override_by_name("n", 2),
        disabled_optimizers=disabled,
    )
    assert described(sessions[0]) == described(sessions[1])
    assert sessions[0].get_inputs()[0].shape[0] == ("n" if disabled else 2)


@pytest.mark.parametrize("inputs", ["1, 3, 8, 8", "n, 3, 8, w", "?, 3, ?, ?"])
@pytest.mark.parametrize("outputs", ["a, b, c, d", "?, ?, ?, ?"])
@pytest.mark.parametrize(
    "body",
    [
        'y = Resize<mode = "linear">(x, , s)',
        'r = Resize<mode = "cubic">(x, , s)  p = MaxPool<kernel_shape = [2, 2]>(r)  y = Neg(p)',
        "size = Shape(x)  grid = AffineGrid(theta, size)  y = GridSample(x, grid)",
    ],
)
def test_the_outputs_are_described_as_in_stock(body, outputs, inputs):
    model = parse(f"""g (float[{inputs}] x, float[1, 2, 3] theta) => (float[{outputs}] y)
        <float[4] s = {{1, 1, 2, 2}}> {{ {body} }}""")
    sessions = both(model.SerializeToString())
    assert sessions[0].report.has_changes
    assert described(sessions[0]) == described(sessions[1])


@pytest.mark.parametrize("names", [("", "ai.onnx"), ("ai.onnx", ""), ("", "")])
@pytest.mark.parametrize("versions", [(11, 13), (13, 11)])
def test_the_standard_domain_imported_twice(names, versions):
    model = parse("""g (float[1, 3, 8, 8] x) => (float[1, 3, 16, 16] y) <float[4] s = {1, 1, 2, 2}, float[0] roi = {}> {
        big = Resize<mode = "linear">(x, roi, s)  y = Softmax<axis = 1>(big) }""")
    del model.opset_import[:]
    model.opset_import.extend(map(onnx.helper.make_opsetid, names, versions))
    sessions = both(model.SerializeToString())
    assert sessions[0].report.has_changes
    assert_agree(sessions, random_feeds(model))
