"""Seeded random chains of standard nodes keep their results through `optimize`, `portable` and `restore`."""

import itertools

import numpy as np
import onnx
import pytest
from rewrite_support import assert_equal_outputs, ours, parse, random_feeds, run_ours, run_stock

import ortops
from ortops.rewrite import optimize_with_report


class Chain:
    """Writes a model as text. Each step takes a tensor's name and returns the nodes that make `out` from it."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.r = self.pick([2, 3, 3])
        self.functions = []
        self.replaceable = 0
        self.count = 0

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def name(self):
        # The names that onnx-ir gives to new values, so that they clash if they can.
        self.count += 1
        return f"val_{self.count - 1}"

    def constant(self, kind, array):
        name = self.name()
        shape, values = ", ".join(map(str, array.shape)), ", ".join(map(str, array.ravel()))
        return name, f"{name} = Constant <value = {kind}[{shape}] {{{values}}}> ()\n"

    def sampling(self, modes):
        padding = self.pick(["zeros", "border", "reflection"])
        return f'<mode = "{self.pick(modes)}", padding_mode = "{padding}", align_corners = {self.pick([0, 1])}>'

    def sample(self, source, out):
        self.replaceable += 1
        grid, text = self.constant(
            "float", self.random.uniform(-1.3, 1.3, (1, *self.random.integers(2, 5, self.r), self.r))
        )
        modes = ["linear", "nearest", *["cubic"] * (self.r == 2)]
        return f"{text}{out} = GridSample {self.sampling(modes)} ({source}, {grid})\n"

    def warp(self, source, out):
        self.replaceable += 2
        noise = self.random.uniform(-0.3, 0.3, (1, self.r, self.r + 1))
        (theta, text), size, grid = self.constant("float", np.eye(self.r, self.r + 1) + noise), self.name(), self.name()
        return f"""{text}{size} = Shape ({source})
            {grid} = AffineGrid <align_corners = {self.pick([0, 1])}> ({theta}, {size})
            {out} = GridSample {self.sampling(["linear"])} ({source}, {grid})\n"""

    def resize(self, source, out):
        transformation = self.pick(["half_pixel", "align_corners", "pytorch_half_pixel", "asymmetric"])
        mode = self.pick(["linear", "nearest"])
        self.replaceable += 1
        attributes = f'mode = "{mode}", coordinate_transformation_mode = "{transformation}"'
        form = self.pick(["scales", "axes", "computed"])
        if form == "scales":
            scales, text = self.constant("float", np.array([1, 1, *self.random.choice([1, 1.25, 2], self.r)]))
            return f"{text}{out} = Resize <{attributes}> ({source}, , {scales})\n"
        if form == "axes":
            axes = self.random.permutation(np.arange(2, self.r + 2))[: self.pick([1, 2, 3])].tolist()
            sizes, text = self.constant("int64", self.random.integers(2, 7, len(axes)))
            return f"{text}{out} = Resize <{attributes}, axes = {axes}> ({source}, , , {sizes})\n"
        (spatial, text), kept, sizes = (
            self.constant("int64", self.random.integers(2, 7, self.r)),
            self.name(),
            self.name(),
        )
        return f"""{text}{kept} = Shape <end = 2> ({source}) {sizes} = Concat <axis = 0> ({kept}, {spatial})
            {out} = Resize <{attributes}> ({source}, , , {sizes})\n"""

    def activation(self, source, out):
        return f"{out} = {self.pick(['Tanh', 'Neg', 'Abs'])} ({source})\n"

    def branch(self, source, out):
        bodies = []
        for kind in ("then", "else"):
            result = self.name()
            bodies.append(f"{kind}_branch = {kind} () => ({result}) {{ {self.step(source, result)} }}")
        # Unlike a constant, this is not folded away.
        total, zero, condition = self.name(), self.name(), self.name()
        return f"""{total} = ReduceMax <keepdims = 0> ({source})
            {zero} = Constant <value_float = {self.pick([-9.0, 9.0])}> ()
            {condition} = Greater ({total}, {zero}) {out} = If ({condition}) <{", ".join(bodies)}>\n"""

    def call(self, source, out):
        name = f"F_{self.name()}"
        body = self.step("argument", "result")
        self.functions.append(f"@function {name} (argument) => (result) {{ {body} }}")
        return f"{out} = local.{name} ({source})\n"

    def step(self, source, out, nesting=()):
        return self.pick([self.sample, self.warp, self.resize, self.resize, self.activation, *nesting])(source, out)

    def model(self):
        names = ["x", *(self.name() for _ in range(self.pick([1, 2, 4]))), "y"]
        steps = "".join(self.step(a, b, (self.branch, self.call)) for a, b in itertools.pairwise(names))
        spatial = ", ".join(self.pick([axis, "4"]) for axis in "dhw"[: self.r])
        header = f"g (float[1, 2, {spatial}] x) => (float[1, 2{', ?' * self.r}] y)"
        return parse(f"{header} {{ {steps} }} {' '.join(self.functions)}", self.pick([20, 21]))


@pytest.mark.parametrize("seed", range(60))
def test_results_are_kept(seed):
    chain = Chain(seed)
    model = chain.model()
    feeds = random_feeds(model, seed)
    expected = run_stock(model, feeds)

    plain, report = optimize_with_report(model, fuse=False)
    constant = [
        entry for entry in report.having("left") if entry.op_type == "AffineGrid" and "constant" in entry.detail
    ]
    assert len(ours(plain)) + len(constant) == chain.replaceable
    portable, restored = ortops.optimize(model, portable=True), ortops.restore(plain)
    for result, run in [(plain, run_ours), (portable, run_ours), (portable, run_stock), (restored, run_stock)]:
        onnx.checker.check_model(result, full_check=True)
        assert_equal_outputs(run(result, feeds), expected)
