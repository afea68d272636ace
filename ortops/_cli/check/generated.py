"""Makes up inputs for a model, knowing only their types and shapes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ortops._cli import inputs
from ortops._cli.check.graphs import measures
from ortops._cli.errors import CommandError

Shape = tuple[int, ...]

_DEFAULT_LENGTH = 32
_MATRIX_SHAPES = ((2, 3), (3, 3), (3, 4), (4, 4))
_LABEL_COUNT = 8


class _Recipe(NamedTuple):
    low: float
    high: float
    matrix_noise: float
    zoom: float
    flag: bool


# In turn they suit grids and displacements in pixels, values that the model scales down, positions in fractions, and
# normalized displacements. The first reaches past the image, and so does the second where the model inverts a matrix.
# A matrix that works in pixels must stay closer to the identity than a normalized one.
_RECIPES = (
    _Recipe(-1.25, 1.25, 0.05, 1.25, True),
    _Recipe(-512, 512, 0.05, 0.75, False),
    _Recipe(0, 1, 1e-3, 1, False),
    _Recipe(-0.05, 0.05, 1e-5, 1, True),
)


def shapes(graph: ir.Graph, given: Sequence[tuple[str, Shape]]) -> dict[str, Shape]:
    """Returns each input's shape. `given` names inputs or axes. Other dynamic axes get a default length."""
    required = inputs.required(graph)
    symbols = {str(dim) for value in required.values() for dim in value.shape or () if getattr(dim, "value", None)}
    whole, lengths = {}, {}
    for name, shape in given:
        if name in required:
            inputs.check_shape(required[name], shape, "--shape")
            whole[name] = shape
            lengths.update({str(dim): n for dim, n in zip(required[name].shape or (), shape, strict=False)})
        elif name in symbols and len(shape) == 1:
            lengths[name] = shape[0]
        else:
            raise CommandError(
                f"--shape {name} fits neither an input ({', '.join(required)}) "
                f"nor a named axis ({', '.join(sorted(symbols)) or 'there is none'})"
            )

    def length(axis: int, dim: int | ir.SymbolicDim) -> int:
        if isinstance(dim, int) and dim >= 0:
            return dim
        default = _DEFAULT_LENGTH if axis else 1
        return lengths.setdefault(str(dim), default) if str(dim) in symbols else default

    for name, value in required.items():
        if name not in whole:
            if value.shape is None:
                raise CommandError(f"the rank of the input '{name}' is unknown: give it with --shape {name}=...")
            whole[name] = tuple(length(axis, dim) for axis, dim in enumerate(value.shape))
    return {name: whole[name] for name in required}


def _array(value: ir.Value, shape: Shape, recipe: _Recipe, largest: Shape, random: np.random.Generator) -> np.ndarray:
    dtype = inputs.element_type(value)
    if inputs.is_float(dtype):
        if len(shape) <= 3 and shape[-2:] in _MATRIX_SHAPES:
            noise = random.uniform(-1, 1, shape) * recipe.matrix_noise
            # A perspective row must keep its horizon, where rounding decides everything, out of the image.
            noise[..., shape[-1] - 1 :, :] /= max(largest)
            matrix = np.eye(shape[-2], shape[-1])
            matrix[: shape[-1] - 1] *= recipe.zoom
            return (matrix + noise).astype(dtype)
        values = random.uniform(recipe.low, recipe.high, shape)
        # A scalar or a vector may be a scale, which decides how much memory the model takes.
        return np.asarray(values if len(shape) > 1 else values / max(recipe.high, 1), dtype)
    if dtype.kind == "b":
        return np.full(shape, recipe.flag)
    if dtype.kind not in "iu":
        raise CommandError(f"no values can be made up for the input '{value.name}': pass them with --inputs")
    if len(shape) == 1 and 1 < shape[0] <= len(largest):
        return np.array(largest[-shape[0] :], dtype)  # most likely a size
    return np.asarray(random.integers(1, 256 if dtype == np.uint8 else _LABEL_COUNT, shape), dtype)


def _region_inputs(graph: ir.Graph) -> set[ir.Value]:
    """The values that RoiAlign's boxes and batch indices are computed from."""
    pending = [value for node in graph.all_nodes() if node.op_type == "RoiAlign" for value in node.inputs[1:]]
    found: set[ir.Value] = set()
    while pending:
        if (value := pending.pop()) is not None and value not in found:
            found.add(value)
            if (producer := value.producer()) is not None and not measures(producer):
                pending += producer.inputs
    return found


def _regions(value: ir.Value, shape: Shape, largest: Shape, random: np.random.Generator) -> np.ndarray | None:
    """Boxes must end after they start, and name an image that exists. They may have that index in front."""
    dtype = inputs.element_type(value)
    if len(shape) == 1 and dtype.kind in "iu":
        return np.zeros(shape, dtype)
    if len(shape) not in (2, 3) or shape[-1] not in (4, 5) or len(largest) < 2:
        return None
    corners = np.sort(random.uniform(-0.2, 1.2, (*shape[:-1], 2, 2)), axis=-2) * (largest[-1], largest[-2])
    boxes = np.zeros(shape, dtype)
    boxes[..., -4:] = corners.reshape(*shape[:-1], 4)
    return boxes


def candidates(graph: ir.Graph, input_shapes: dict[str, Shape]) -> Iterator[dict[str, np.ndarray]]:
    """Yields seeded sets of inputs, to be tried until each sampler has read both its image and its padding."""
    required = inputs.required(graph)
    largest = max(input_shapes.values(), key=lambda shape: int(np.prod(shape)), default=())
    of_regions = _region_inputs(graph)
    for recipe in _RECIPES:
        random = np.random.default_rng(0)
        arrays = {}
        for name, shape in input_shapes.items():
            regions = _regions(required[name], shape, largest, random) if required[name] in of_regions else None
            arrays[name] = _array(required[name], shape, recipe, largest, random) if regions is None else regions
        yield arrays
