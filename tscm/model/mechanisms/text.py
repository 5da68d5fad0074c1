"""A mechanism's parts as text."""

import textwrap
from typing import Any

import numpyro.distributions as dist

from tscm.model.distributions.kde import KDE
from tscm.model.parts.nodes import arguments_of, show


def labelled(label: str, part: Any) -> str:
    text = str(part)
    return f"{label}:\n{textwrap.indent(text, '  ')}" if "\n" in text else f"{label}: {text}"


def noise_text(noise: dist.Distribution) -> str:
    if isinstance(noise, KDE):
        return "a kernel density estimate"
    names = [name for name in arguments_of(type(noise)) if name in noise.arg_constraints]
    return f"{type(noise).__name__}({', '.join(f'{name}={show(getattr(noise, name))}' for name in names)})"
