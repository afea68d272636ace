"""docs/operators.md says what the operator table says."""

import re
from pathlib import Path

from onnx import helper
from op_examples import each_operator

from ortops._schema.operators import DOMAIN, DOMAIN_VERSION, OPERATORS

PAGE = (Path(__file__).parents[2] / "docs" / "operators.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"^#+ ([^\n]+)\n(.*?)(?=^#+ |\Z)", PAGE, re.DOTALL | re.MULTILINE))
WARPS = {"GridSample", "MatrixWarp", "FieldWarp", "WindowSample"}


def rows(section, heading):
    """Returns the cells of the section's table whose first column has that heading."""
    table = re.search(rf"^\| {heading} \|.*\n\|[-|]+\n((?:\|.*\n)+)", SECTIONS[section], re.MULTILINE)
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table[1].splitlines()] if table else []


def documented_values(cell):
    """A colon or ", for" starts an explanation. An attribute that takes a range lists only its default."""
    listed = re.split(":|, for |; (?:if|any|or)", cell)[0]
    return [quoted or number for quoted, number in re.findall(r"`(\w+)`|(\([\d, ]*\)|-?\d+(?:\.\d+)?)", listed)]


def types_of(operator, variable, nearest_only=False):
    types = {each.types[variable] for each in operator.overloads if each.nearest_only == nearest_only}
    return {helper.tensor_dtype_to_np_dtype(each).name for each in types}


def test_the_page_lists_these_operators_and_no_others():
    assert f"`{DOMAIN}`, version {DOMAIN_VERSION}" in PAGE
    assert set(re.findall(r"^`(\w+)\(.*\) → ", PAGE, re.MULTILINE)) == set(OPERATORS)


@each_operator
def test_signature(op_type):
    operator = OPERATORS[op_type]
    inputs = ", ".join(each.name + "?" * each.optional for each in operator.inputs)
    assert f"`{op_type}({inputs}) → {', '.join(each.name for each in operator.outputs)}`" in SECTIONS[op_type]


@each_operator
def test_attributes_values_and_defaults(op_type):
    samples = op_type in WARPS | {"DeformableAttention", "LocalCorrelation", "GridSampleGrad"}
    table = rows(op_type, "attribute") + (rows("Sampling rules", "attribute") if samples else [])
    documented = {name.strip("`"): documented_values(cell) for name, cell in table}
    assert documented == {
        each.name: [*map(str, each.values), *each.spellings] for each in OPERATORS[op_type].attributes
    }


@each_operator
def test_data_types(op_type):
    floats, bytes_row, labels, resized = (
        (tensors, set(re.findall(r"\b[bu]?(?:float|int)\d+", types))) for tensors, types in rows("Types", "tensor")[:4]
    )
    expected = floats[1] | (bytes_row[1] if re.search(rf"\b{op_type}\b", bytes_row[0]) else set())
    expected |= resized[1] if op_type == "Resize" else labels[1] if op_type in labels[0] else set()
    assert types_of(OPERATORS[op_type], "T") == expected
    assert types_of(OPERATORS[op_type], "T", nearest_only=True) == (labels[1] if op_type in WARPS else set())
