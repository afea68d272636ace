"""`ortops profile`, and the progress that commands show. The times that are asserted on are made up."""

import json
import sys
import tempfile
import threading

import numpy as np
import onnx
import pytest
from command_support import cli_fixture  # noqa: F401
from rewrite_support import parse

from ortops._cli import commands, profile, progress
from ortops._cli.profile import accounts, timings
from ortops._cli.profile.timings import Timed

CROPPING = 'mode = "linear", antialias = 1, coordinate_transformation_mode = "tf_crop_and_resize"'  # This one is left.
MIXED = f"""g (float[n, 2, 8, 8] x, float[n, 8, 8, 2] flow) => (float[n, 4, 16, 8] y)
    <float[2] gain = {{0.5, 0.25}}, float[4] scales = {{1, 2, 2, 1}}, float[8] box = {{0, 0, 0, 0, 1, 1, 1, 1}}> {{
    [scale] grid = Mul (flow, gain)  [sampler] warped = GridSample (x, grid)
    squashed = Erf (warped)
    [smooth] y = Resize <{CROPPING}> (squashed, box, scales) }}"""
LEFT = f"""g (float[1, 4, 4, 1] x) => (float[1, 2, 2, 1] y) <float[4] scales = {{1, 0.5, 0.5, 1}},
    float[8] box = {{0, 0, 0, 0, 1, 1, 1, 1}}> {{ y = Resize <{CROPPING}> (x, box, scales) }}"""
REASON = "it may crop channels-last, where ONNX Runtime extrapolates in the wrong places"


def profiled(cli, text, *arguments):
    onnx.save(parse(text), "in.onnx")
    return cli("profile", "in.onnx", "--threads", 1, *arguments)


@pytest.fixture
def made_up_times(monkeypatch):
    """The real profile names the nodes. Each kind then gets a fixed time."""
    seconds = {"Mul": 1e-3, "GridSample": 5e-3, "Erf": 2e-3, "Resize": 2e-3, "FieldWarp": 1e-3}
    monkeypatch.setattr(profile, "median_seconds", lambda *_: [10e-3, 5e-3])
    monkeypatch.setattr(
        profile, "node_seconds", lambda *given: {node: seconds[node.op_type] for node in timings.node_seconds(*given)}
    )


def test_the_figures(cli, made_up_times):
    facts = json.loads(profiled(cli, MIXED, "--json", "--shape", "n=2"))
    assert facts["inputs"] == {"x": [2, 2, 8, 8], "flow": [2, 8, 8, 2]}
    figures = [facts[key] for key in ("before_ms", "after_ms", "speedup", "resampling_share", "max_speedup")]
    assert figures == pytest.approx([10, 5, 2, 0.8, 5])
    kinds = {row["kind"]: [round(row["before_ms"], 6), round(row["after_ms"], 6)] for row in facts["kinds"]}
    assert kinds == {"GridSample": [5, 0], "Mul": [1, 0], "Erf": [2, 2], "Resize": [2, 2], "ortops::FieldWarp": [0, 1]}
    left = {cost["kind"]: (cost["nodes"], cost["resampling"]) for cost in facts["left"]}
    assert left == {"Resize": (["smooth"], True), "Erf": (["squashed"], False)}


def test_the_text_says_the_same(cli, made_up_times):
    lines = [" ".join(line.split()) for line in profiled(cli, MIXED).splitlines()]
    assert {"GridSample 5.000 -", "ortops::FieldWarp - 1.000", "total 10.000 5.000"} <= set(lines)
    assert "resampling is 80% of the time before, so the most that could be gained is 5.00x" in lines
    assert "2.000 ms Erf 'squashed': it is not resampling" in lines


def test_a_node_that_was_left_has_the_reports_reason(cli):
    facts = json.loads(profiled(cli, LEFT, "--json"))
    assert [(cost["nodes"], cost["reason"]) for cost in facts["left"]] == [(["y"], REASON)]
    assert (facts["notes"], facts["rewritten"], facts["speedup"]) == (["nothing to rewrite"], False, 1)


def test_no_gain_is_held_out_for_a_model_that_stays(cli):
    text = profiled(cli, LEFT)
    assert "speed-up: none" in text and "resampling is 100% of the time\n" in text


def test_given_inputs_and_external_weights_leave_no_file_and_clean_json(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    model = parse(MIXED.replace("Erf (warped)", "Add (warped, bias)").replace("[n, 2,", "[n, 8,"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((8, 8, 8), np.float32), "bias"))
    onnx.save(model, "in.onnx", save_as_external_data=True)
    np.savez("in.npz", x=np.zeros((3, 8, 8, 8)), flow=np.zeros((3, 8, 8, 2)))
    listing = set(tmp_path.iterdir())
    assert json.loads(cli("profile", "in.onnx", "--inputs", "in.npz", "--json"))["inputs"]["x"] == [3, 8, 8, 8]
    assert set(tmp_path.iterdir()) == listing


def test_a_model_that_only_ortops_runs_is_timed_in_its_standard_form(cli):
    text = "g (float[1, 2, 4, 4] x, float[1, 4, 4, 2] grid) => (float[1, 2, 4, 4] y) { y = mmcv.grid_sampler"
    assert "its standard form is timed" in profiled(
        cli, text + " <interpolation_mode = 0, padding_mode = 0, align_corners = 0> (x, grid) }"
    )


def test_failures_take_one_line(cli):
    assert "absent.onnx" in cli("profile", "absent.onnx", status=2)
    assert "does not go with" in cli("profile", "in.onnx", "--inputs", "in.npz", "--shape", "n=1", status=2)
    assert "try --shape" in cli("profile", "in.onnx", "--shape", "x=2,2,5,6", "grid=3,4,4,2", status=2)


def test_the_first_run_and_the_bodies_of_a_loop_are_not_counted_twice():
    def run(factor):
        nodes = [("first", "Abs", 0, 4), ("inner", "Neg", 11, 2), ("inner", "Neg", 14, 3), ("loop", "Loop", 10, 9)]
        for name, op_type, start, duration in nodes:
            timing = {"ts": start * factor, "dur": duration * factor}
            yield {"cat": "Node", "name": f"{name}_kernel_time", "args": {"op_name": op_type}, **timing}
        yield {"cat": "Session", "name": "model_run"}

    medians = timings.medians([*run(100), *run(1), *run(2), *run(9)])
    assert medians == pytest.approx(
        {Timed("first", "Abs"): 8e-6, Timed("inner", "Neg"): 1e-5, Timed("loop", "Loop"): 8e-6}
    )


def test_changes_of_layout_that_go_away_count_as_resampling():
    conv, resize, reorder = Timed("c", "Conv"), Timed("r", "Upsample"), Timed("ReorderOutput", "ReorderOutput")
    nodes = accounts.Nodes({}, set(), {})
    assert accounts.other_seconds({conv: 5, resize: 3, reorder: 4}, nodes, {conv: 6, reorder: 1}, nodes) == 6


def test_the_command_says_how_to_load_what_it_wrote(cli):
    assert "load it with ortops.InferenceSession('out.onnx')" in cli("optimize", "in.onnx", "-o", "out.onnx")
    assert "use `ortops restore`" in cli("optimize", "in.onnx", "-o", "out.onnx", "--portable")
    assert "it is standard ONNX" in cli("restore", "out.onnx", "-o", "back.onnx")


class Terminal:
    def __init__(self, is_one):
        self.text, self.shows_the_step, self.isatty = "", threading.Event(), lambda: is_one

    def write(self, text):
        self.text += text
        if "optimizing" in text:
            self.shows_the_step.set()

    def flush(self):
        pass


@pytest.mark.parametrize(("is_terminal", "quiet_seconds"), [(True, 0), (False, 0), (True, 1e9)])
def test_long_work_shows_progress_on_a_terminal_only(is_terminal, quiet_seconds, cli, monkeypatch):
    terminal, optimize, expected = Terminal(is_terminal), commands.optimize_in_place, is_terminal and not quiet_seconds

    def slowly(*arguments, **keywords):
        terminal.shows_the_step.wait(60 if expected else 0.05)
        return optimize(*arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        patch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
        patch.setattr(progress, "_REFRESH_SECONDS", 0.001)
        patch.setattr(commands, "optimize_in_place", slowly)
        cli("optimize", "in.onnx", "-o", "out.onnx", "--check")
    if expected:
        assert "\roptimizing (" in terminal.text and terminal.text.endswith(" \r")
    else:
        assert terminal.text == ""
