"""Grids made by random rearrangements and arithmetic. Whatever is fused must keep its result."""

import collections

import numpy as np
import onnx
from fusion_support import noise
from rewrite_support import assert_equal_outputs, ours, parse, run_ours, run_stock

import ortops

SEEDS = range(200)


class RandomGrid:
    """Each step makes a new tensor of the grid's shape from the one before."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        rank = self.pick(2, 2, 3)
        self.shape = (self.pick(1, 2, 3), *(self.pick(1, 2, 3, 4, 4, 6) for _ in range(rank)), rank)
        self.is_dynamic = self.pick(False, False, True)
        self.nodes, self.constants, self.inputs = [], [], {}

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def constant(self, data, dtype=np.int64):
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(data, dtype), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def input(self, shape):
        self.inputs[name := f"x{len(self.inputs)}"] = shape
        return name

    def op(self, op_type, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(onnx.helper.make_node(op_type, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def axis(self):
        return int(self.random.integers(len(self.shape)))

    def source(self):
        n, *size, rank = self.shape
        lines = [np.linspace(-1, 1, length) for length in size]
        base = np.stack(np.meshgrid(*lines, indexing="ij")[::-1], axis=-1)[None]
        kind = self.pick("base", "base", "field", "planar", "centres", "matrix", "table")
        if kind == "field":
            return self.input(self.shape)
        if kind == "planar":
            return self.op("Transpose", self.input((n, rank, *size)), perm=[0, *range(2, rank + 2), 1])
        table = self.constant(noise(*base.shape) if kind == "table" else base, np.float32)
        if kind == "centres":
            table = self.op("Add", table, self.input((n, *[1] * rank, rank)))
        if kind == "matrix":
            table = self.op("MatMul", table, self.input((self.pick(1, n), *[1] * (rank - 1), rank, rank)))
        return self.op("Expand", table, self.shape)

    def scale(self, x):
        shape = self.pick((), self.shape[-1:], (self.shape[-2], 1))
        factor = self.pick(self.constant(self.random.uniform(0.5, 1.5, shape), np.float32), None) or self.input(shape)
        return self.op(self.pick("Mul", "Add", "Sub"), *self.pick((x, factor), (factor, x)))

    def add(self, x):
        return self.op("Div", self.op(self.pick("Add", "Sub"), x, self.source()), self.constant(2, np.float32))

    def flip(self, x):
        return self.op("Slice", x, [-1], [self.pick(-99, -(2**63))], [self.axis()], [-1])

    def shuffle(self, x):
        axis = self.axis()
        length = self.shape[axis]
        return self.op("Gather", x, self.random.permutation(length) - self.pick(0, length), axis=axis)

    def transpose(self, x):
        order = self.random.permutation(len(self.shape)).tolist()
        moved = self.op("Transpose", x, perm=order)
        if self.pick(True, True, False):
            return self.op("Transpose", moved, perm=np.argsort(order).tolist())
        return self.op("Reshape", moved, self.shape)

    def flatten(self, x):
        axis = self.axis()
        flat = self.pick(self.op("Flatten", x, axis=axis), self.op("Reshape", x, [0, -1, self.shape[-1]]))
        return self.op("Reshape", self.op("Neg", flat), self.op("Shape", x))

    def part(self, x, axis, start, end, step=1):
        return self.op("Slice", x, [start], [end], [axis], [step])

    def roll(self, x):
        axis, cut = self.axis(), self.pick(1, -1, 2)
        parts = [self.part(x, axis, 0, cut), self.part(x, axis, cut, 2**63 - 1)]
        return self.op("Concat", *parts[:: self.pick(1, -1)], axis=axis)

    def repeat(self, x):
        axis = self.axis()
        length = self.shape[axis]
        doubled = self.op("Tile", x, [1 + (each == axis) for each in range(len(self.shape))])
        return self.part(doubled, axis, *self.pick((0, length), (length, 99), (1, length + 1), (0, 99, 2)))

    def pad(self, x):
        axis, start, rank = self.axis(), self.pick(0, 1, 1, 2), len(self.shape)
        padded = self.op(
            "Pad", x, [int(each % rank == axis) for each in range(2 * rank)], mode=self.pick("constant", "edge")
        )
        return self.part(padded, axis, start, start + self.shape[axis])

    def scatter(self, x):
        axis = self.pick(-1, -1, self.axis())
        index = int(self.random.integers(self.shape[axis]))
        update = self.op("Neg", self.part(self.pick(x, self.source()), axis, index, index + 1))
        shape = list(self.shape)
        shape[axis] = 1
        if self.pick(True, False):
            return self.op(
                "ScatterElements", x, np.full(shape, index - self.pick(0, self.shape[axis])), update, axis=axis
            )
        places = np.stack(np.indices(shape), axis=-1)
        places[..., axis] = index
        return self.op("ScatterND", x, places, update)

    def declared(self, name):
        """Some axes are dynamic, under a name that they share with others of their length or have to themselves."""
        dims = [
            self.pick(length, f"any{length}", f"{name}_{axis}") if self.is_dynamic else length
            for axis, length in enumerate(self.inputs[name])
        ]
        return f"[{','.join(map(str, dims))}]" if dims else ""

    def model(self):
        steps = (self.scale, self.add, self.flip, self.shuffle, self.transpose, self.flatten)
        steps += (self.scale, self.roll, self.repeat, self.pad, self.scatter)
        grid = self.source()
        for _ in range(self.pick(1, 2, 3, 5)):
            grid = self.pick(*steps)(grid)
        n, *size, _ = self.shape
        image = self.input((n, 2, *(self.pick(1, 4, 5, length) for length in size)))
        settings = {"align_corners": self.pick(0, 1), "padding_mode": self.pick("zeros", "border")}
        result = self.op("GridSample", image, grid, **settings)
        inputs = ", ".join(f"float{self.declared(name)} {name}" for name in self.inputs)
        model = parse(f"g ({inputs}) => (float{[n, 2, *size]} {result}) {{}}")
        model.graph.node.extend(self.nodes)
        model.graph.initializer.extend(self.constants)
        return model


def test_random_grids_keep_their_results():
    found = collections.Counter()
    for seed in SEEDS:
        grid = RandomGrid(seed)
        model = grid.model()
        optimized, feeds = (
            ortops.optimize(model),
            {name: noise(*shape, seed=100 * seed + int(name[1:])) for name, shape in grid.inputs.items()},
        )
        found.update(ours(optimized))
        try:
            assert_equal_outputs(run_ours(optimized, feeds), run_stock(model, feeds), 1e-4)
        except Exception as error:
            raise AssertionError(f"seed {seed}:\n{onnx.printer.to_text(model)}") from error
    assert min(found[name] for name in ("GridSample", "MatrixWarp", "FieldWarp", "WindowSample")) >= 5, found
