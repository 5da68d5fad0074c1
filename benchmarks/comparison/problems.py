"""Mixed tables with a known causal graph, in three families. They use no code of `tscm`.

regions  Appendix C.1 of the TSCM paper: a linear function or a small network in each region
smooth   additive smooth functions and one product; softmax categories
linear   linear with Gaussian noise; softmax categories. Many directions cannot be told

Numbers are standardised or binned and the columns are shuffled, so that neither variance nor position
gives the causal order away.
"""

import json
import string
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from numpy.random import Generator

KINDS = ("continuous", "discrete", "categorical")

Types = dict[str, str]
Parents = list[tuple[str, np.ndarray]]
"""Each parent's kind, with its standardised values or its level codes."""
Mechanism = Callable[[Generator, str, Parents, int], np.ndarray]
"""Draws so many rows of a variable of the given kind."""


class Problem(NamedTuple):
    frame: pd.DataFrame
    types: Types
    truth: nx.DiGraph  # it also has any variable that the table hides


def categories(types: Types) -> list[str]:
    return [name for name, kind in types.items() if kind == "categorical"]


def coded(frame: pd.DataFrame, types: Types) -> pd.DataFrame:
    """The table as floats, with each level replaced by its rank."""
    codes = {name: pd.factorize(frame[name].astype(str), sort=True)[0] for name in categories(types)}
    return frame.assign(**codes).astype(float)


def standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def regions(rng: Generator, kind: str, parents: Parents, rows: int) -> np.ndarray:
    region = _region_of_each_row(rng, parents, rows)
    if kind == "categorical":
        levels = rng.integers(2, 6)
        favourite = rng.integers(levels, size=region.max() + 1)
        while parents and len(favourite) > 1 and len(set(favourite)) == 1:  # or the edges would be void
            favourite = rng.integers(levels, size=len(favourite))
        other = (favourite[region] + rng.integers(1, levels, rows)) % levels
        return np.where(rng.random(rows) < rng.uniform(0.6, 0.9), favourite[region], other)

    values = np.zeros(rows)
    if parents:
        inputs = np.hstack([np.eye(x.max() + 1)[x] if k == "categorical" else x[:, None] for k, x in parents])
        for number in range(region.max() + 1):
            layer = inputs[region == number]
            for _ in range(2 if rng.random() < 0.5 else 0):  # two hidden layers, or a line
                layer = 1 / (1 + np.exp(-layer @ _weights(rng, layer.shape[1], 10)))
            values[region == number] = layer @ _weights(rng, layer.shape[1])
    values += rng.normal(0, rng.uniform(0.1, 0.5), rows)
    return _binned(rng, values) if kind == "discrete" else values


def additive(rng: Generator, kind: str, parents: Parents, rows: int, curved: bool) -> np.ndarray:
    def signal() -> np.ndarray:
        terms = [_effect(rng, *parent, curved) for parent in parents]
        if curved and len(terms) > 1:
            terms.append(0.5 * standard(terms[0] * terms[1]))
        return sum((rng.uniform(0.5, 1.2) * rng.choice([-1, 1]) * term for term in terms), np.zeros(rows))

    if kind == "categorical":
        levels = rng.integers(2, 6)
        signals = [signal() for _ in range(levels - 1)]
        logits = 1.5 * np.column_stack([*signals, np.zeros(rows)]) + rng.normal(0, 0.5, levels)
        return np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)  # a draw from the softmax
    values = signal() + rng.normal(0, rng.uniform(0.5, 1), rows)
    return _binned(rng, values) if kind == "discrete" else values


FAMILIES: dict[str, Mechanism] = {
    "regions": regions,
    "smooth": partial(additive, curved=True),
    "linear": partial(additive, curved=False),
}


def problem(
    mechanism: Mechanism,
    seed: int,
    columns: int = 10,
    edges: float = 10,
    rows: int = 1000,
    mix: tuple[float, float, float] = (0.4, 0.3, 0.3),
) -> Problem:
    """An Erdos-Renyi DAG with `edges` edges on average, and a table from it. `mix` shares out the KINDS."""
    rng = np.random.default_rng(seed)
    counts_so_far = np.round(np.cumsum(mix) * columns)
    kinds = [KINDS[k] for k in rng.permutation(np.searchsorted(counts_so_far, np.arange(columns), "right"))]
    names = [f"x{index}" for index in rng.permutation(columns)]
    chance = edges / (columns * (columns - 1) / 2)
    truth, table, inputs = nx.DiGraph(), {}, []
    for child, (name, kind) in enumerate(zip(names, kinds, strict=True)):
        parents = np.flatnonzero(rng.random(child) < chance)
        truth.add_node(name)
        truth.add_edges_from((names[parent], name) for parent in parents)
        values = mechanism(rng, kind, [inputs[parent] for parent in parents], rows)
        if kind == "categorical":
            codes = np.unique(values, return_inverse=True)[1]
            table[name] = np.array(list(string.ascii_lowercase))[rng.permutation(26)[codes]]
            inputs.append((kind, codes))
        else:
            table[name] = standard(values) if kind == "continuous" else values
            inputs.append((kind, standard(values)))
    order = [f"x{index}" for index in range(columns)]
    types = dict(zip(names, kinds, strict=True))
    return Problem(pd.DataFrame(table)[order], {name: types[name] for name in order}, truth)


def stored(folder: Path) -> Problem:
    """The table in a folder's data.csv.gz, with the `types` and any `edges` in its truth.json."""
    facts = json.loads((folder / "truth.json").read_text("utf-8"))
    levels = dict.fromkeys(categories(facts["types"]), str)
    frame = pd.read_csv(folder / "data.csv.gz", dtype=levels, keep_default_na=False, na_values="")
    return Problem(frame, facts["types"], nx.DiGraph([tuple(edge) for edge in facts.get("edges", [])]))


def stored_tiers(folder: Path) -> dict[str, int]:
    """Each column's place among the `tiers` of a folder's truth.json. None causes one in an earlier tier."""
    tiers = json.loads((folder / "truth.json").read_text("utf-8"))["tiers"]
    return {name: place for place, tier in enumerate(tiers) for name in tier}


def _weights(rng: Generator, *shape: int) -> np.ndarray:
    return rng.uniform(0.5, 2, shape) * rng.choice([-1, 1], shape)


def _binned(rng: Generator, values: np.ndarray) -> np.ndarray:
    borders = np.linspace(values.min(), values.max(), rng.integers(50, 201) + 1)
    return np.digitize(values, borders[1:-1])


def _region_of_each_row(rng: Generator, parents: Parents, rows: int) -> np.ndarray:
    """A region for each combination of the categories' levels and the sides of one cut in each number."""
    region = np.zeros(rows, int)
    for kind, x in parents:
        side = x if kind == "categorical" else x > np.quantile(x, rng.uniform(0.2, 0.8))
        region = np.unique(region * (int(side.max()) + 1) + side, return_inverse=True)[1]
    return region


def _effect(rng: Generator, kind: str, x: np.ndarray, curved: bool) -> np.ndarray:
    """A number for each level, a line, or a Gaussian process by random Fourier features."""
    if kind == "categorical":
        return standard(rng.normal(size=x.max() + 1)[x])
    if not curved:
        return x
    waves = np.cos(np.outer(x, rng.normal(0, 1, 20)) + rng.uniform(0, 2 * np.pi, 20))
    return standard(waves @ rng.normal(size=20))
