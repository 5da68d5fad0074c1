"""Every example and every Python block of the manual runs, in an empty folder. So do docstrings' examples."""

import doctest
import re
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest

import tscm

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


@pytest.mark.parametrize("name", tscm.__all__)
def test_docstring(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    public = getattr(tscm, name)
    parts = {name: public}
    if isinstance(public, type):  # with its methods, inherited or not
        own = [base for base in reversed(public.__mro__) if base.__module__.startswith("tscm")]
        parts |= {f"{name}.{key}": part for base in own for key, part in vars(base).items() if key[0] != "_"}
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for title, part in parts.items():
        runner.run(doctest.DocTestParser().get_doctest(part.__doc__ or "", {"tscm": tscm}, title, None, 0))
    assert not runner.failures
