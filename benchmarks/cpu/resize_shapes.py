"""Looks for shapes on which the operator Resize is slower than ONNX Runtime's: seeded, and log-uniform up to 4K."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import onnx

from benchmarks.support import harness
from benchmarks.support.report import Report, Row, describe_machine, make_parser
from ortops import builders

_MOST_ELEMENTS = 3 * 2160 * 3840
_ALLOWED_SHARE, _ALLOWED_SECONDS = 1.1, 5e-6
_SHOWN = 12
# The rank, and the axes that are resized.
_FORMS = [(4, (2, 3))] * 4 + [(4, (1, 2))] * 3 + [(5, (2, 3, 4)), (3, (2,)), (3, (0, 1)), (3, (1, 2)), (2, (0, 1))]


class Case(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    sizes: tuple[int, ...]
    attributes: dict[str, Any]

    def __str__(self) -> str:
        kind = self.attributes["mode"] + " antialias" * ("antialias" in self.attributes)
        return f"{self.dtype} {kind} {'×'.join(map(str, self.shape))} to {'×'.join(map(str, self.sizes))}"


def _case(mode: str, shape: tuple[int, ...], sizes: tuple[int, ...], dtype: str = "float32", **others: Any) -> Case:
    return Case(dtype, shape, sizes, {"mode": mode, **others})


_DOUBLING = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
KNOWN_HARD = [
    _case("linear", (1, 3, 1080, 1920), (1, 3, 64, 64)),
    _case("linear", (1, 37, 37, 768), (1, 16, 16, 768)),
    _case("linear", (1, 256, 512, 19), (1, 128, 256, 19)),
    _case("linear", (1, 21, 100, 1), (1, 21, 400, 1)),
    _case("linear", (64, 256, 2, 2), (64, 256, 3, 3)),
    _case("linear", (64, 256, 16, 16), (64, 256, 1, 1)),
    _case("nearest", (1, 32, 16, 16, 16), (1, 32, 16, 16, 16)),
    *(_case("nearest", (1, c, n, n), (1, c, 2 * n, 2 * n), **_DOUBLING) for c, n in ((256, 4), (256, 20), (128, 80))),
]


def _log_uniform(rng: np.random.Generator, most: float) -> int:
    return int(math.exp(rng.uniform(0, math.log(most + 1))))


def draw(seed: int) -> Case:
    """Draws only what ONNX Runtime runs. Its cubic is so slow that those cases are smaller."""
    rng = np.random.default_rng(seed)
    rank, axes = _FORMS[rng.integers(len(_FORMS))]
    dtype = str(rng.choice(["float32"] * 5 + ["uint8"] * 3 + ["float16", "int8"]))
    mode = str(rng.choice(["nearest"] * 3 + ["linear"] * 6 + ["cubic"] * (rank % 2 == 0)))
    is_wide = mode == "cubic" and (axes == (1, 2) or not dtype.startswith("float"))
    attributes: dict[str, Any] = {"antialias": 1} if is_wide or (mode != "nearest" and rng.random() < 0.25) else {}
    while True:
        shape = [_log_uniform(rng, 4096 if axis in axes else 1024) for axis in range(rank)]
        shape[0] = shape[0] if rank < 4 or rng.random() < 0.2 else 1
        factor = rng.choice([0, 0, 0, 2, 0.5])
        new = {axis: math.ceil(shape[axis] * factor) or _log_uniform(rng, 4096) for axis in axes}
        sizes = [new.get(axis, length) for axis, length in enumerate(shape)]
        # With antialiasing, ONNX Runtime holds the tensor between its passes.
        largest = math.prod(map(max, shape, sizes)) if attributes else max(math.prod(shape), math.prod(sizes))
        if largest <= _MOST_ELEMENTS / (30 if mode == "cubic" else 1):
            attributes |= _DOUBLING if mode == "nearest" and factor == 2 else {}
            return _case(mode, tuple(shape), tuple(sizes), dtype, **attributes)


def _measure(case: Case, threads: int, seconds: float) -> Row:
    image = np.resize(np.random.default_rng(0).integers(0, 128, 10007).astype(case.dtype), case.shape)
    nodes = {
        "stock": onnx.helper.make_node("Resize", ["X", "", "", "sizes"], ["Y"], **case.attributes),
        "ortops": builders.resize(sizes="sizes", **case.attributes),
    }
    spec, sizes = {"X": (image.dtype, [None] * image.ndim)}, {"sizes": np.int64(case.sizes)}
    sessions = {
        who: harness.make_session(builders.make_model(node, spec, sizes), threads) for who, node in nodes.items()
    }
    best = harness.race({who: harness.timer(x.run, None, {"X": image}) for who, x in sessions.items()}, seconds)
    return {
        "case": str(case),
        **{f"{who} µs": 1e6 * time for who, time in best.items()},
        "speed-up": best["stock"] / best["ortops"],
        "of the allowed": best["ortops"] / (_ALLOWED_SHARE * best["stock"] + _ALLOWED_SECONDS),
    }


def main() -> None:
    parser = make_parser(__doc__, seconds=0.01, peers=False)
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 2000), metavar=("FIRST", "END"))
    arguments = parser.parse_args()
    cases = [*KNOWN_HARD, *map(draw, range(*arguments.seeds))]
    cases = [case for case in cases if all(name in str(case) for name in arguments.names)]
    harness.keep_freed_memory()
    report, rows = Report(describe_machine(arguments.threads), arguments.json), []
    for case in cases:
        row = _measure(case, arguments.threads, arguments.seconds)
        # A short race can lose to the machine's noise.
        rows.append(_measure(case, arguments.threads, 20 * arguments.seconds) if row["of the allowed"] > 0.9 else row)
    for row in sorted(rows, key=lambda row: -row["of the allowed"])[
        : max(_SHOWN, sum(x["of the allowed"] > 1 for x in rows))
    ]:
        report.add_row(row)
    slower = sum(row["of the allowed"] > 1 for row in rows)
    report.add_note(f"Slower than 1.1 × stock's time + 5 µs: {slower} of {len(rows)}. The table has the worst.")
    report.add_note(f"Geometric mean of the speed-up: {np.exp(np.mean(np.log([x['speed-up'] for x in rows]))):.2f}.")
    report.finish()


if __name__ == "__main__":
    main()
