"""The Python blocks of each page run as they stand, top to bottom, beside a copy of models/."""

import re
import shutil
import textwrap
from pathlib import Path

import pytest
from op_runner import run_python

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.DOTALL | re.MULTILINE)
PAGES = sorted(page for pattern in ("*.md", "docs/*.md", "*_ops/**/README.md") for page in ROOT.glob(pattern))


def text_of(page):
    return page.read_text(encoding="utf-8")


def script_of(page):
    """Keeps each line's number, so that a traceback points into the page."""
    text, script = text_of(page), ""
    for block in BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n")) + textwrap.dedent(block[2])
    return script


@pytest.mark.parametrize("page", [page for page in PAGES if "```python" in text_of(page)], ids=lambda page: page.name)
def test_samples_run(page, tmp_path):
    assert len(BLOCK.findall(text_of(page))) == text_of(page).count("```python")
    shutil.copytree(ROOT / "models", tmp_path / "models")
    script = tmp_path / f"{page.stem}_samples.py"  # a file, since onnxscript reads its functions' source
    script.write_text(script_of(page), encoding="utf-8")
    shutil.copy(ROOT / "tests" / "with_torchvision.py", tmp_path)
    modules = "runpy, with_torchvision" if "torchvision" in script_of(page) else "runpy"
    run_python(f"import {modules}; runpy.run_path({script.name!r}, run_name='__main__')", tmp_path)


def prose_of(page):
    return re.sub(r"```.*?```", "", text_of(page), flags=re.DOTALL)


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    assert [link for link in links if not leads_somewhere(link, page)] == []
