"""What an entry of the operator table consists of, and the checks that follow from it."""

from __future__ import annotations

import functools
import itertools
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from onnx import TensorProto

from ortops._cached import cached
from ortops._schema.shapes import Known, Shapes

AttributeValue = str | int | float | tuple[int, ...] | tuple[float, ...]
Device = Literal["cpu", "cuda"]

_LOWER_LIMITS = {-math.inf: "", 0: " that is not negative"}


def type_name(elem_type: int) -> str:
    """Returns ONNX's name for an element type, such as `float` or `int64`."""
    return str(TensorProto.DataType.Name(elem_type)).lower()


@dataclass(frozen=True)
class Attribute:
    """An attribute takes one of `values`, the default first. With `bounds`, it takes any number within them.

    Where the default is a tuple, it takes as many whole numbers.
    """

    name: str
    values: tuple[AttributeValue, ...]
    spellings: Mapping[str, str] = field(default_factory=dict)
    bounds: tuple[float, float] | None = None

    @property
    def default(self) -> AttributeValue:
        return self.values[0]

    def canonical(self, value: Any) -> AttributeValue:
        """Returns `value` as the table spells it, or raises ValueError."""
        if self.bounds is not None and isinstance(self.default, tuple):
            if not isinstance(value, Sequence | np.ndarray) or len(value) != len(self.default):
                raise ValueError(f"{self.name} must be {len(self.default)} whole numbers, but is {value!r}")
            return tuple(int(self._number(each, *self.bounds)) for each in value)
        if self.bounds is not None:
            return self._number(value, *self.bounds)
        if isinstance(value, bytes):
            value = value.decode(errors="replace")
        if isinstance(value, str):
            value = self.spellings.get(value, value)
        if isinstance(value, (str, numbers.Integral, np.bool_)) and value in self.values:
            return self.values[self.values.index(value)]  # type: ignore[arg-type]
        allowed = ", ".join(map(str, (*self.values, *self.spellings)))
        raise ValueError(f"{self.name} must be one of {allowed}, but is {value!r}")

    def _number(self, value: Any, low: float, high: float) -> int | float:
        whole = not isinstance(self.default, float)
        largest = np.iinfo(np.int64).max if whole else float(np.finfo(np.float32).max)
        if isinstance(value, numbers.Integral if whole else numbers.Real):
            number = int(value) if whole else float(value)  # type: ignore[call-overload]
            if low <= number <= high and abs(number) <= largest:
                return number
        limits = f" from {low} to {high}" if high < math.inf else _LOWER_LIMITS[low]
        raise ValueError(f"{self.name} must be a {'whole' if whole else 'finite'} number{limits}, but is {value!r}")


@dataclass(frozen=True)
class OpenAttribute(Attribute):
    """Takes any text or any float, as its default is one, or else any list of `items`."""

    items: type[int | float] = int

    def canonical(self, value: Any) -> AttributeValue:
        if isinstance(self.default, str):
            if isinstance(value, (str, bytes)):
                return value if isinstance(value, str) else value.decode(errors="replace")
            raise ValueError(f"{self.name} must be text, but is {value!r}")
        is_list, is_whole = self.default == (), self.default == () and self.items is int
        array = np.asarray(value)
        if array.ndim != is_list or (array.size and array.dtype.kind not in ("iu" if is_whole else "iuf")):
            wanted = f"a list of {'whole ' * is_whole}numbers" if is_list else "a number"
            raise ValueError(f"{self.name} must be {wanted}, but is {value!r}")
        return tuple(map(self.items, array.tolist())) if is_list else float(array)


@dataclass(frozen=True)
class Parameter:
    """An input or output. Parameters with the same `type_variable` have the same element type."""

    name: str
    type_variable: str
    optional: bool = False
    otherwise: str | None = None  # the type variable that its own equals where it is omitted


@dataclass(frozen=True)
class Overload:
    """The element type of each type variable in one kernel."""

    types: Mapping[str, int]
    nearest_only: bool = False


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    summary: str
    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    attributes: tuple[Attribute, ...]
    overloads: tuple[Overload, ...]
    shape_rule: Callable[..., Shapes]
    devices: tuple[Device, ...] = ("cpu", "cuda")  # those that have a kernel

    @cached
    def _by_name(self) -> dict[str, Attribute]:
        return {each.name: each for each in self.attributes}

    @cached
    def _defaults(self) -> dict[str, AttributeValue]:
        return {each.name: each.default for each in self.attributes if each.default != ()}

    def resolve_attributes(self, given: Mapping[str, Any]) -> dict[str, AttributeValue]:
        """Returns every attribute, checked and in canonical spelling, with defaults for those not given.

        An empty list is left out, because ONNX cannot tell its type.
        """
        try:
            if unknown := [name for name in given if name not in self._by_name]:
                raise ValueError(f"there is no attribute {unknown[0]!r}, only {', '.join(self._by_name)}")
            found = self._defaults | {name: self._by_name[name].canonical(value) for name, value in given.items()}
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None
        return {name: value for name, value in found.items() if value != ()} if () in found.values() else found

    def check_arity(self, inputs: Sequence[object], outputs: Sequence[object]) -> None:
        """Raises ValueError unless the node has the right inputs and outputs. None or "" omits one."""
        for kind, parameters, given in (("inputs", self.inputs, inputs), ("outputs", self.outputs, outputs)):
            present = [item is not None and item != "" for item in given]
            present += [False] * (len(parameters) - len(present))
            missing = any(not there and not each.optional for there, each in zip(present, parameters, strict=False))
            if missing or not any(present) or len(present) > len(parameters):
                wanted = ", ".join(each.name + "?" * each.optional for each in parameters)
                raise ValueError(f"{self.name}: the {kind} must be ({wanted}), but are {list(given)}")

    def accepts(self, input_types: Sequence[int | None], attributes: Mapping[str, Any]) -> bool:
        """Tells whether a kernel takes these element types. None or 0 stands for an omitted or unknown one."""
        return _output_types(self, tuple(input_types), _is_nearest(attributes)) is not None

    def output_types(self, input_types: Sequence[int | None], attributes: Mapping[str, Any]) -> list[int]:
        """Returns the outputs' element types, 0 where they are still open. Raises TypeError if no kernel fits."""
        if (types := _output_types(self, tuple(input_types), _is_nearest(attributes))) is None:
            pairs = zip(self.inputs, input_types, strict=False)
            listed = ", ".join(f"{each.name} of type {type_name(given)}" for each, given in pairs if given)
            hint = ", except with mode nearest" if self.accepts(input_types, {"mode": "nearest"}) else ""
            raise TypeError(f"{self.name}: there is no kernel for {listed}{hint}")
        return list(types)

    def infer(self, inputs: Sequence[Known | None], attributes: Mapping[str, Any]) -> list[Known]:
        """Returns the outputs' types and shapes. None stands for an omitted input."""
        resolved = self.resolve_attributes(attributes)
        types = self.output_types([None if tensor is None else tensor.elem_type for tensor in inputs], resolved)
        try:
            shapes = self.shape_rule(resolved, *inputs)
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None
        return [Known(elem_type, shape) for elem_type, shape in zip(types, shapes, strict=True)]


def _is_nearest(attributes: Mapping[str, Any]) -> bool:
    return attributes.get("mode") in ("nearest", b"nearest")


@functools.lru_cache(maxsize=1024)
def _output_types(operator: Operator, input_types: tuple[int | None, ...], is_nearest: bool) -> tuple[int, ...] | None:
    inputs = operator.inputs
    known = [(each.type_variable, given) for each, given in zip(inputs, input_types, strict=False) if given]
    pairs = itertools.zip_longest(inputs, input_types[: len(inputs)])
    equal = [(each.type_variable, each.otherwise) for each, given in pairs if given is None and each.otherwise]
    matches = [
        overload.types
        for overload in operator.overloads
        if (is_nearest or not overload.nearest_only)
        and all(overload.types[name] == given for name, given in known)
        and all(overload.types[name] == overload.types[other] for name, other in equal)
    ]
    candidates = [{types[output.type_variable] for types in matches} for output in operator.outputs]
    return tuple(x.pop() if len(x) == 1 else TensorProto.UNDEFINED for x in candidates) if matches else None
