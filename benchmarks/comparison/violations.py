"""Problems that break the search's assumptions, as real tables do. Each takes a mechanism and a seed."""

import networkx as nx
import numpy as np

from comparison.problems import Mechanism, Problem, problem


def clean(mechanism: Mechanism, seed: int) -> Problem:
    """Every assumption holds."""
    return problem(mechanism, seed, columns=10, edges=13, rows=1500)


def hidden(mechanism: Mechanism, seed: int) -> Problem:
    """The three variables with most children are left out."""
    frame, types, truth = problem(mechanism, seed, columns=13, edges=18, rows=1500)
    frame = frame.drop(columns=sorted(truth, key=truth.out_degree)[-3:])
    return Problem(frame, {name: types[name] for name in frame}, truth)


def noisy(mechanism: Mechanism, seed: int) -> Problem:
    """Numbers are measured with an error of half their spread, and a tenth of the labels are random."""
    frame, types, truth = clean(mechanism, seed)
    rng = np.random.default_rng(seed + 1)
    for name, kind in types.items():
        if kind == "categorical":
            intact = rng.random(len(frame)) > 0.1
            frame[name] = frame[name].where(intact, rng.permutation(frame[name].to_numpy()))
        else:
            values = frame[name] + rng.normal(0, frame[name].std() / 2, len(frame))
            frame[name] = values.round().astype(int) if kind == "discrete" else values
    return Problem(frame, types, truth)


def selected(mechanism: Mechanism, seed: int) -> Problem:
    """A row is kept the more often, the larger the number with most ancestors is in it."""
    frame, types, truth = problem(mechanism, seed, columns=10, edges=13, rows=3000)
    numbers = [name for name in frame if types[name] != "categorical"]
    late = max(numbers, key=lambda name: len(nx.ancestors(truth, name)))
    kept = np.random.default_rng(seed + 1).random(len(frame)) < frame[late].rank(pct=True)
    return Problem(frame[kept].reset_index(drop=True), types, truth)


SETTINGS = {"clean": clean, "hidden": hidden, "noisy": noisy, "selected": selected}
