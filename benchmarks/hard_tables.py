"""Tables with a known graph and the faults of real data.

Noise is skewed, heavy-tailed or varies in scale. Counts have many zeros, measurements are rounded,
some levels are rare, and a fifth of the edges are weak.
"""

import networkx as nx
import numpy as np
import pandas as pd
from comparison.problems import Problem, standard

SHAPES = [
    lambda x: x,
    lambda x: np.tanh(2 * x),
    lambda x: np.abs(x - 0.3),
    lambda x: np.exp(0.6 * x.clip(max=3)),
    lambda x: np.sin(1.7 * x),
    lambda x: (x > 0.4) + 0.3 * x,
]
NOISES = [
    lambda rng, rows: rng.normal(size=rows),
    lambda rng, rows: rng.standard_t(2.5, rows) / 1.5,
    lambda rng, rows: rng.exponential(size=rows) - 1,
    lambda rng, rows: (rng.lognormal(0, 0.8, rows) - 1.4) / 1.3,
    lambda rng, rows: rng.uniform(-1.7, 1.7, rows),
]


def signal(rng, parents, rows):
    """A sum of one effect of each `(values, is categorical, strength)`."""
    total = np.zeros(rows)
    for values, categorical, strength in parents:
        if categorical:
            effect = rng.normal(size=values.max() + 1)[values]
        else:
            effect = SHAPES[rng.integers(len(SHAPES))](standard(values).clip(-4, 4))
        total += strength * rng.choice([-1, 1]) * standard(effect)
    return total


def measurement(rng, parents, rows):
    scale = np.exp(0.45 * standard(signal(rng, parents[:1], rows)).clip(-2, 2)) if rng.random() < 0.4 else 1
    values = signal(rng, parents, rows) + 0.7 * scale * NOISES[rng.integers(len(NOISES))](rng, rows)
    return np.round(standard(values), 1) if rng.random() < 0.35 else values


def count(rng, parents, rows):
    rate = np.exp(rng.uniform(0.5, 3) + 0.7 * signal(rng, parents, rows).clip(-4, 3))
    counts = rng.poisson(rate * rng.gamma(6, 1 / 6, rows))
    return counts * (rng.random(rows) > rng.choice([0, 0.3, 0.5]))


def category(rng, parents, rows):
    levels = rng.integers(2, 9)
    rarity = -0.6 * np.arange(levels)
    logits = np.column_stack([1.2 * signal(rng, parents, rows) for _ in range(levels)]) + rarity
    logits[:, 0] = 0
    return np.unique((logits + rng.gumbel(size=logits.shape)).argmax(axis=1), return_inverse=True)[1]


def hard_table(seed, columns=10, edges=10, rows=1000):
    """A table, its columns' types and its true graph, which has `edges` edges on average."""
    rng = np.random.default_rng([seed, 1])
    draw = {"continuous": measurement, "discrete": count, "categorical": category}
    names = [f"v{index}" for index in rng.permutation(columns)]
    types = {name: str(rng.choice(list(draw), p=[0.4, 0.3, 0.3])) for name in names}
    graph, table = nx.empty_graph(names, nx.DiGraph), {}
    for index, name in enumerate(names):
        parents = [other for other in names[:index] if rng.random() < 2 * edges / columns / (columns - 1)]
        graph.add_edges_from((parent, name) for parent in parents)
        strengths = np.where(rng.random(len(parents)) < 0.2, 0.25, rng.uniform(0.5, 1.1, len(parents)))
        inputs = [(table[p], types[p] == "categorical", s) for p, s in zip(parents, strengths, strict=True)]
        table[name] = draw[types[name]](rng, inputs, rows)
    frame = pd.DataFrame({name: table[name] for name in sorted(names)})
    return Problem(frame, types, graph)
