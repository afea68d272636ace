"""What is known of a tensor, and the checks that the rules share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onnx import TensorProto

Dim = int | str | None
Shape = tuple[Dim, ...]
Attributes = Mapping[str, Any]
Shapes = list[Shape | None]


@dataclass(frozen=True)
class Known:
    """What is known of a tensor before it exists. `values` holds a small tensor's elements, flattened."""

    elem_type: int = TensorProto.UNDEFINED
    shape: Shape | None = None
    values: tuple[Any, ...] | None = None


def same(what: str, *dims: Dim) -> Dim:
    """Returns the most informative of several descriptions of one dimension."""
    numbers = list(dict.fromkeys(dim for dim in dims if isinstance(dim, int)))
    if len(numbers) > 1:
        raise ValueError(f"{what} must agree, but are {' and '.join(map(str, numbers))}")
    return numbers[0] if numbers else next((dim for dim in dims if dim), None)


def dims_of(name: str, tensor: Known, *expected: int | None) -> Shape:
    """Returns the tensor's dimensions, checked against `expected`, where None allows any length."""
    if tensor.shape is None:
        return expected
    if len(tensor.shape) != len(expected):
        raise ValueError(f"{name} must have rank {len(expected)}, but has shape {list(tensor.shape)}")
    for axis, (dim, length) in enumerate(zip(tensor.shape, expected, strict=True)):
        if length is not None and isinstance(dim, int) and dim != length:
            raise ValueError(f"axis {axis} of {name} must have length {length}, but the shape is {list(tensor.shape)}")
    return tuple(dim if length is None else length for dim, length in zip(tensor.shape, expected, strict=True))


def rank_of(tensor: Known) -> int | None:
    return None if tensor.shape is None else len(tensor.shape)


def last_length(tensor: Known) -> Dim:
    return tensor.shape[-1] if tensor.shape else None


def spatial_rank(*clues: tuple[str, Dim, int]) -> int | None:
    """Returns r from the first clue that is known. Each is a description, a number, and how far it exceeds r."""
    for what, number, excess in clues:
        if isinstance(number, int):
            if number - excess not in (2, 3):
                raise ValueError(f"{what} must be {2 + excess} or {3 + excess}, but is {number}")
            return number - excess
    return None


def split_image(name: str, image: Known, r: int, attributes: Attributes) -> tuple[Dim, Dim, Shape]:
    batch, *rest = dims_of(name, image, *[None] * (r + 2))
    channels = rest.pop(-1 if attributes.get("channels_last") else 0)
    return batch, channels, tuple(rest)


def join_image(batch: Dim, channels: Dim, spatial: Sequence[Dim], attributes: Attributes) -> Shape:
    return (batch, *spatial, channels) if attributes.get("channels_last") else (batch, channels, *spatial)


def sizes_in(name: str, tensor: Known, count: int, unused: int | None = None) -> Shape:
    """Returns the lengths that a size tensor holds. The one at index `unused` may be anything."""
    dims_of(name, tensor, count)
    sizes = tensor.values if tensor.values is not None and len(tensor.values) == count else (None,) * count
    if any(isinstance(size, int) and size < 0 and index != unused for index, size in enumerate(sizes)):
        raise ValueError(f"{name} must not be negative, but is {list(sizes)}")
    return sizes


def check_gradient(gradient: Known, output: Shape) -> None:
    dims_of("dY", gradient, *(dim if isinstance(dim, int) else None for dim in output))
