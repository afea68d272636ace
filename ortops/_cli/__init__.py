"""The `ortops` command."""

from __future__ import annotations

import io
import logging
import sys
from collections.abc import Sequence

from ortops._cli import progress
from ortops._cli.arguments import make_parser
from ortops._cli.errors import CommandError, one_line

_FAILED = 2
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 on success, 1 if `--check` finds that the results differ, and 2 on any other failure."""
    # The output's encoding may lack letters that a name has.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = make_parser().parse_args(argv)
    logging.getLogger("onnx_ir").setLevel(logging.ERROR)
    progress.start()
    try:
        status: int = arguments.command(arguments)
    except (CommandError, ImportError, MemoryError, OSError, RuntimeError, ValueError) as error:
        print(f"ortops: error: {one_line(error)}", file=sys.stderr)
        return _FAILED
    except (AssertionError, TypeError) as error:
        # How onnx and onnx-ir answer a tensor or an attribute that does not hold what its type says.
        print(f"ortops: error: the model may be damaged: {one_line(error)} ({type(error).__name__})", file=sys.stderr)
        return _FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status
