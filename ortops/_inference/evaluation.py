"""Standard operators in NumPy. Importing those of `onnx.reference` takes longer than most rewrites.

Each takes a node's inputs, and then its attributes by name. Where an attribute became an input, it kept its name.
Whatever a function does not cover raises an error, and the value then counts as unknown.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy import ndarray


def _numbers(given: Any) -> tuple[int, ...]:
    return () if given is None else tuple(np.ravel(given).tolist())


def _of_one_type(function: Callable[[ndarray, ndarray], ndarray]) -> Callable[..., ndarray]:
    def apply(*operands: ndarray) -> ndarray:
        if len({each.dtype for each in operands}) > 1:
            raise TypeError("the operands differ in type")
        return functools.reduce(function, operands)

    return apply


def _cast(x: ndarray, dtype: np.dtype, saturate: int = 1, round_mode: str = "up") -> ndarray:
    if dtype.kind == "O" or (dtype.itemsize == 1 and dtype.type not in (np.bool_, np.int8, np.uint8)):
        raise TypeError("NumPy converts to it otherwise")
    return x.astype(dtype)


def _divide(a: ndarray, b: ndarray) -> ndarray:
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


def _reshape(x: ndarray, shape: ndarray, allowzero: int = 0) -> ndarray:
    return x.reshape([length if length or allowzero else x.shape[axis] for axis, length in enumerate(_numbers(shape))])


def _slice(x: ndarray, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> ndarray:
    index, count = [slice(None)] * x.ndim, np.size(starts)
    bounds = _numbers(starts), _numbers(ends), _numbers(steps) or [1] * count
    for axis, start, end, step in zip(_numbers(axes) or range(count), *bounds, strict=True):
        if step < 0 and (start < -x.shape[axis] or end >= 2**31 - 1):
            raise ValueError("ONNX Runtime reads these bounds otherwise")
        index[axis] = slice(start, end, step)
    return x[tuple(index)]


def _split(x: ndarray, split: Any = None, axis: int = 0, *, num_outputs: int) -> list[ndarray]:
    lengths = _numbers(split) or [-(-x.shape[axis] // num_outputs)] * num_outputs
    return np.split(x, np.cumsum(lengths)[:-1], axis)


def _cumulative_sum(x: ndarray, axis: ndarray, exclusive: int = 0, reverse: int = 0) -> ndarray:
    rows = np.moveaxis(x, axis.item(), 0)[:: -1 if reverse else 1]
    sums = np.cumsum(np.concatenate([np.zeros_like(rows[:1]), rows[:-1]]) if exclusive else rows, 0, x.dtype)
    return np.moveaxis(sums[:: -1 if reverse else 1], 0, axis.item())


def _pad(x: ndarray, pads: Any, value: Any = None, axes: Any = None, mode: Any = "constant") -> ndarray:
    widths = np.zeros((x.ndim, 2), np.int64)
    widths[list(_numbers(axes) or range(x.ndim))] = np.reshape(pads, (2, -1)).T
    filling = {"constant_values": 0 if value is None else np.asarray(value).item()} if mode == "constant" else {}
    return np.pad(x, widths, mode, **filling)  # type: ignore[call-overload, no-any-return]


def _reduction(function: np.ufunc) -> Callable[..., ndarray]:
    def apply(x: ndarray, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
        over = _numbers(axes) or (() if noop_with_empty_axes else None)
        return function.reduce(x, over, x.dtype, keepdims=bool(keepdims))

    return apply


def _eye_like(x: ndarray, dtype: int = 0, k: int = 0) -> ndarray:
    rows, columns = x.shape
    return np.eye(rows, columns, k, ir.DataType(dtype).numpy() if dtype else x.dtype)


def _filled(shape: ndarray, value: ir.TensorProtocol | None = None) -> ndarray:
    return np.broadcast_to(np.float32(0) if value is None else value.numpy().reshape(()), _numbers(shape))


# These cannot make a large tensor from small ones.
SIZE_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": _of_one_type(np.add),
    "Cast": lambda x, to, **others: _cast(x, ir.DataType(to).numpy(), **others),
    "CastLike": lambda x, like, **others: _cast(x, like.dtype, **others),
    "Ceil": np.ceil,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Div": _of_one_type(_divide),
    "Floor": np.floor,
    "Gather": lambda x, indices, axis=0: np.take(x, indices, axis),
    "Identity": lambda x: x,
    "Max": _of_one_type(np.maximum),
    "Min": _of_one_type(np.minimum),
    "Mod": lambda a, b, fmod=0: np.fmod(a, b) if fmod else np.mod(a, b),
    "Mul": _of_one_type(np.multiply),
    "Neg": np.negative,
    "Reciprocal": np.reciprocal,
    "Reshape": _reshape,
    "Round": np.round,
    "Slice": _slice,
    "Split": _split,
    "Squeeze": lambda x, axes=None: np.squeeze(x, _numbers(axes) or None),
    "Sub": _of_one_type(np.subtract),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, _numbers(axes)),
}
TABLE_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **SIZE_ARITHMETIC,
    "And": np.logical_and,
    "Clip": lambda x, min=None, max=None: x if min is max is None else np.clip(x, min, max).astype(x.dtype),
    "ConstantOfShape": _filled,
    "Cos": np.cos,
    "CumSum": _cumulative_sum,
    "Equal": _of_one_type(np.equal),
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, _numbers(shape))),
    "EyeLike": _eye_like,
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])),
    "Greater": _of_one_type(np.greater),
    "GreaterOrEqual": _of_one_type(np.greater_equal),
    "Less": _of_one_type(np.less),
    "LessOrEqual": _of_one_type(np.less_equal),
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Pad": _pad,
    "Pow": lambda x, power: np.power(x, power).astype(x.dtype),
    "Range": lambda start, end, step: np.arange(start.item(), end.item(), step.item()).astype(start.dtype),
    "ReduceMax": _reduction(np.maximum),
    "ReduceMin": _reduction(np.minimum),
    "ReduceProd": _reduction(np.multiply),
    "Sign": np.sign,
    "Sin": np.sin,
    "Sqrt": np.sqrt,
    "Tile": lambda x, repeats: np.tile(x, _numbers(repeats)),
    "Transpose": lambda x, perm=None: np.transpose(x, perm),
    "Where": lambda condition, a, b: np.where(condition, a, b),
}


def evaluate(node: ir.Node, operands: list[ndarray | None]) -> list[ndarray]:
    settings = {name: each.value for name, each in node.attributes.data.items()}
    if node.op_type == "Split":
        return _split(*operands, **settings | {"num_outputs": len(node.outputs)})  # type: ignore[arg-type]
    return [np.asarray(TABLE_ARITHMETIC[node.op_type](*operands, **settings))]
