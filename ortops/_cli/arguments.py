"""The command line's grammar."""

from __future__ import annotations

import argparse
import math
import re
from pathlib import Path

from ortops._cli import commands
from ortops._cli.info import info


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    match = re.fullmatch(r"(.+)[=:](\d+(?:[,x]\d+)*)", text)
    if match is None:
        raise argparse.ArgumentTypeError(f"'{text}' is neither like image=1,3,64,64 nor like batch=2")
    return match[1], tuple(map(int, re.split("[,x]", match[2])))


def _tolerance(text: str) -> float:
    if not 0 <= (value := float(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"must be finite and not negative, but is {text}")
    return value


def _threads(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number, but is {text}")
    return int(text)


def _add_files(parser: argparse.ArgumentParser, output: str) -> None:
    parser.add_argument("model", type=Path, metavar="IN", help="an ONNX model")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help=output)


def _add_running(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--inputs", type=Path, metavar="FILE.npz", help="one array for each input, by name")
    parser.add_argument("--provider", choices=("cpu", "cuda"), default="cpu", help="where to run (default: cpu)")
    parser.add_argument("--threads", type=_threads, default=0, metavar="N", help="default: one for each core")


def _add_shape(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shape",
        type=_shape,
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME=SIZES",
        help="the shape of a generated input (image=1,3,64,64) or the length of a named axis (batch=2)",
    )


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="ortops", description="Fast samplers and resizing for ONNX Runtime.")
    parsers = parser.add_subparsers(required=True, metavar="COMMAND")

    optimize = parsers.add_parser("optimize", help="rewrite a model to use the fast operators")
    optimize.set_defaults(command=commands.optimize)
    _add_files(optimize, "the model to write; it may be IN")
    optimize.add_argument("--no-fuse", dest="fuse", action="store_false", help="only swap nodes one for one")
    optimize.add_argument("--portable", action="store_true", help="also make it run where ortops is not loaded")
    optimize.add_argument("--check", action="store_true", help="run both models, and write OUT only if they agree")
    _add_running(optimize)
    _add_shape(optimize)
    optimize.add_argument(
        "--tolerance",
        type=_tolerance,
        help="the difference allowed, as a share of a result's largest magnitude, outliers aside "
        "(default: what rounding explains)",
    )

    profile = parsers.add_parser("profile", help="show where a model's time goes, and what optimize gains")
    profile.set_defaults(command=commands.profile)
    profile.add_argument("model", type=Path, metavar="MODEL", help="an ONNX model")
    profile.add_argument("--no-fuse", dest="fuse", action="store_false", help="only swap nodes one for one")
    profile.add_argument("--json", action="store_true", help="print the same for scripts")
    _add_running(profile)
    _add_shape(profile)

    restore = parsers.add_parser("restore", help="rewrite a model to use standard operators only")
    restore.set_defaults(command=commands.restore)
    _add_files(restore, "the model to write; it may be IN")

    run = parsers.add_parser("run", help="run a model from .npz to .npz")
    run.set_defaults(command=commands.run)
    _add_files(run, "the .npz file to write the outputs to")
    _add_running(run)

    describe = parsers.add_parser("info", help="describe this build")
    describe.set_defaults(command=info)
    describe.add_argument("--check", action="store_true", help="also test every kernel, and describe the machine")
    return parser
