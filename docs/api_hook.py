"""Fill the API reference with the names that `tscm/__init__.pyi` makes public."""

import re
from pathlib import Path


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri != "api.md":
        return markdown
    stub = (Path(__file__).parent.parent / "tscm" / "__init__.pyi").read_text("utf-8")
    names = sorted(re.findall(r"from (\S+) import (\w+)", stub), key=lambda found: found[1].lower())
    return markdown + "".join(f"\n::: tscm{module}.{name}\n" for module, name in names)
