"""The rewriter's imports point one way."""

import ast
import graphlib
from pathlib import Path

import ortops.rewrite

ROOT = Path(ortops.rewrite.__file__).parent
LAYERS = ["report", "analysis", "writing", "standard", "rules", "_passes", "__init__"]


def imports_of(path):
    """The rewriter's files that a file imports, also those that it only needs for types."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("ortops.rewrite"):
            folder = ROOT.joinpath(*node.module.split(".")[2:])
            for name in (each.name for each in node.names):
                places = (folder / f"{name}.py", folder / name / "__init__.py", folder.with_suffix(".py"))
                yield next((place for place in places if place.exists()), folder / "__init__.py")


IMPORTS = {path: set(imports_of(path)) for path in ROOT.rglob("*.py")}


def layer_of(path):
    return LAYERS.index(path.relative_to(ROOT).parts[0].removesuffix(".py"))


def test_no_file_imports_from_a_later_layer():
    assert [(path, each) for path, found in IMPORTS.items() for each in found if layer_of(each) > layer_of(path)] == []


def test_there_is_no_cycle():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) == len(IMPORTS)
