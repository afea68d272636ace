"""The rewriter's imports point one way."""

import ast
import graphlib
import re
from pathlib import Path

import ortops.rewrite

ROOT = Path(ortops.rewrite.__file__).parent
LAYERS = [
    "report",
    "analysis",
    "writing",
    "rule",
    "precedents",
    "ort_bugs",
    "standard",
    "rules",
    "glance",
    "guards",
    "normalize",
    "driver",
    "pipeline",
    "__init__",
]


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


def test_the_rest_of_the_package_imports_only_its_front():
    outside = [path for path in ROOT.parent.rglob("*.py") if ROOT not in path.parents]
    assert {each.name for path in outside for each in imports_of(path) if each.parent == ROOT} == {
        "__init__.py",
        "report.py",
    }
    assert [each for path in outside for each in imports_of(path) if each.parent != ROOT] == []


def test_only_the_driver_edits_the_graph():
    edits = re.compile(
        r"\.(prepend|replace_input_with|resize_inputs|replace_all_uses_with)\(|graph\.(remove|append|insert)"
    )
    assert [path.name for path in IMPORTS if edits.search(path.read_text(encoding="utf-8"))] == ["driver.py"]


def test_there_is_no_cycle():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) == len(IMPORTS)
