"""Every example and every Python block of the manual runs, in an empty folder."""

import re
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^( *)```python\b[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if "```python" in page.read_text("utf-8")
]


def run(script, folder, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(script, tmp_path, monkeypatch):
    if script.name.startswith("dowhy") and not find_spec("dowhy"):
        pytest.skip("DoWhy holds SciPy back, so CI runs this example in another environment")
    run(script, tmp_path, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page, tmp_path, monkeypatch):
    text, code = page.read_text("utf-8"), ""
    for block in BLOCK.finditer(text):  # blank lines keep the page's line numbers in a traceback
        code += "\n" * (text.count("\n", 0, block.start(2)) - code.count("\n")) + textwrap.dedent(block[2])
    (tmp_path / "page.py").write_text(code, "utf-8")
    (tmp_path / "empty").mkdir()
    run(tmp_path / "page.py", tmp_path / "empty", monkeypatch)
