"""The public Python API may grow, but what is in public_api.txt must stay.

After adding a name or a keyword, run this file as a script to record it.
"""

import importlib
import inspect
import pkgutil
from pathlib import Path

import ortops

RECORD = Path(__file__).with_name("public_api.txt")
MODULES = ("ortops", "ortops.builders", "ortops.rewrite", "ortops.torch")


def signature_of(function):
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([each.replace(annotation=each.empty) for each in parameters])


def public_api():
    lines = [
        f"module {each.name}" for each in pkgutil.iter_modules(ortops.__path__, "ortops.") if "._" not in each.name
    ]
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            item = getattr(module, name)
            item = inspect.unwrap(item) if callable(item) else item
            detail = signature_of(item) if inspect.isfunction(item) else f" = {item!r}" if isinstance(item, str) else ""
            lines.append(f"{module.__name__}.{name}{detail}")
    return sorted(lines)


def test_the_public_api_is_the_recorded_one():
    assert public_api() == RECORD.read_text().splitlines()


if __name__ == "__main__":
    RECORD.write_text("\n".join(public_api()) + "\n")
