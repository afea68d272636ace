"""The steps of the operator Resize, and how its attributes `steps` and `constants` spell them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

MOST_STEPS = 64
ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Min", "Max")
COMPARISONS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Equal")
CROPS = ("Slice", "CenterCropPad")
RESIZES = ("Resize", "AveragePool")

_WITH_LIST = (*ARITHMETIC, *COMPARISONS, "Gather")
_PLAIN = ("Sigmoid", "Round", "Floor", "Ceil", "Softmax", *RESIZES, *CROPS)
_SMALL_INTEGERS = ("uint8", "int8", "uint16", "int16")
_TYPES = {
    "Saturate": _SMALL_INTEGERS,
    "Cast": (*_SMALL_INTEGERS, "float32", "float16", "bfloat16", "bool", "int32", "int64"),
}


class Step(NamedTuple):
    op: str
    constants: tuple[float, ...] = ()
    to: str = ""  # NumPy's name for the type that Cast or Saturate makes


def spell_steps(steps: Iterable[Step]) -> dict[str, Any]:
    """Returns the attributes `steps` and `constants`."""
    words, constants = [], list[float]()
    for step in steps:
        argument = step.to or (len(step.constants) if len(step.constants) > 1 else "")
        words.append(f"{step.op}:{argument}" if argument else step.op)
        constants += map(float, step.constants)
    return {"steps": " ".join(words), "constants": tuple(constants)}


def read_steps(attributes: Mapping[str, Any]) -> list[Step]:
    """Undoes `spell_steps`, or raises ValueError."""
    unused, steps = iter(attributes.get("constants", ())), []
    for word in filter(None, attributes["steps"].split(" ")):
        op, _, argument = word.partition(":")
        if argument in _TYPES.get(op, ()) or (op in _PLAIN and not argument):
            steps.append(Step(op, to=argument))
        elif (op == "Pad" and not argument) or (
            op in _WITH_LIST and (not argument or argument.lstrip("0").isdecimal())
        ):
            count = int(argument or 1)
            steps.append(Step(op, tuple(itertools.islice(unused, min(count, 2**62)))))
            if len(steps[-1].constants) < count:
                raise ValueError("constants has too few numbers for the steps")
        else:
            raise ValueError(f"steps has {word!r}, which is no step")
    if next(unused, None) is not None:
        raise ValueError("constants has more numbers than the steps take")
    resizes, crops, pads = (sum(step.op in ops for step in steps) for ops in (RESIZES, CROPS, ("Pad",)))
    if resizes != 1 or crops > 1 or pads > 1 or len(steps) > MOST_STEPS:
        raise ValueError(
            f"steps must have one Resize or AveragePool, at most one crop and one Pad, and at most {MOST_STEPS} words"
        )
    return steps
