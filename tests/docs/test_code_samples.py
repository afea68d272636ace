"""The Python blocks of each page run as they stand, top to bottom, beside a copy of models/."""

import re
import shutil
import textwrap
from pathlib import Path

import pytest
from op_runner import run_python

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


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
    run_python(f"import runpy; runpy.run_path({script.name!r}, run_name='__main__')", tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text_of(page), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
