"""Which mechanisms account for a shift in a variable's mean (Budhathoki et al., 2021)."""

import itertools
from collections.abc import Hashable
from functools import cache, lru_cache
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from tscm._util.errors import InputError, whole_number, whole_seed
from tscm.data.columns import Column, Name
from tscm.model.graph import require_acyclic
from tscm.model.network import Network
from tscm.model.queries.effects import outcome_column
from tscm.model.queries.validity import require_defined
from tscm.model.runtime.blocks import LocalModel
from tscm.model.runtime.drawing import draw
from tscm.model.runtime.keys import SAMPLE
from tscm.model.twins import Reading, Twin

_MOST_EXACT = 6  # mechanisms, whose 720 orders need 64 simulations
_ORDERS = 32  # that are drawn for more mechanisms, each of which is also run backwards


def attribute_shift(
    before: Network,
    after: Network,
    outcome: Name,
    *,
    level: Hashable = None,
    draws: int = 32_768,
    seed: int = 0,
) -> pd.Series:
    """Share out the change in an outcome's mean among the mechanisms that differ between two models.

    Each mechanism gets its Shapley value: the change when it is swapped for its new form, averaged over the
    orders in which the mechanisms can be swapped. For two tables, fit a model to each on one graph.
    Nothing flows along a confounded edge: a shift in the hidden cause counts for each of its two effects.

    Args:
        before: The model of the earlier table.
        after: The model of the later table, with the same variables.
        outcome: The variable whose mean has shifted.
        level: For a categorical outcome, the level whose probability has shifted.
        draws: The rows in each simulation. All share their noise.
        seed: It fixes the simulation.

    Returns:
        Each variable's part, in the outcome's units and largest first. The parts add up to the shift.

    Examples:
        >>> def model(mean, slope):
        ...     y = tscm.Continuous(tscm.Linear({"x": slope}))
        ...     return tscm.TSCM({"x": tscm.Continuous(mean), "y": y})
        >>> tscm.attribute_shift(model(0.0, 2.0), model(1.0, 2.0), "y").round(2).to_dict()
        {'x': 2.0, 'y': 0.0}
    """
    models, draws, seed = (before, after), whole_number(draws, "draws", 1), whole_seed(seed)
    if not all(isinstance(model, Network) for model in models):
        raise InputError(
            "attribute_shift compares two models. Make one of each table with tscm.fit(table, graph)."
        )
    columns = [outcome_column(model, outcome, level) for model in models]
    if level is not None and not any(level in column.levels for column in columns):
        raise InputError(f"{outcome!r} has no level {level!r} in either model.")
    graph = nx.compose(before.graph, after.graph)
    require_acyclic(graph, "The union of the two models' graphs")
    causes = {name: {name, *nx.ancestors(graph, name)} for name in graph}
    twins = {name for model in models for name in model.latent if isinstance(model[name], Twin | Reading)}
    players = [name for name in graph if name in causes[outcome] and name not in twins]
    for name in players:
        if len({model.column(name, "The other model").is_categorical for model in models}) > 1:
            raise InputError(f"{name!r} is a category in one model and a number in the other.")

    def simulate(name: Name, swapped: frozenset[Name]) -> tuple[Column, np.ndarray]:
        return simulate_once(name, swapped & causes[name])

    def drawn(name: Name, swapped: frozenset[Name]) -> tuple[Column, np.ndarray]:
        model, own_world = (after, frozenset(graph)) if name in swapped else (before, frozenset[Name]())
        parents = {}
        for parent in model[name].parents:
            world = own_world if (parent, name) in model.confounded or parent in twins else swapped
            parents[parent] = _recoded(*simulate(parent, world), model.column(parent))
        values = draw(LocalModel(model, name), parents, draws, (seed, SAMPLE), paired=True)
        require_defined(model, {**parents, name: values}, [name])
        return model.column(name), values

    simulate_once = lru_cache(maxsize=8 * len(players))(drawn)

    @cache
    def mean(swapped: frozenset[Name]) -> float:
        column, values = simulate(outcome, swapped)
        if level is None:
            return column.in_units(values.mean(dtype=float))
        return (values == column.levels.index(level)).mean() if level in column.levels else 0.0

    orders = _orders(len(players), np.random.default_rng(seed))
    parts = np.zeros(len(players))
    for order in orders:
        means = [mean(frozenset(players[i] for i in order[:count])) for count in range(len(players) + 1)]
        parts[list(order)] += np.diff(means) / len(orders)
    shares = pd.Series(parts, pd.Index(players, tupleize_cols=False), name="contribution")
    return shares.sort_values(key=np.abs, ascending=False, kind="stable")


def _orders(players: int, rng: np.random.Generator) -> list[Any]:
    if players <= _MOST_EXACT:
        return list(itertools.permutations(range(players)))
    forwards = [rng.permutation(players) for _ in range(_ORDERS)]
    return forwards + [order[::-1] for order in forwards]


def _recoded(source: Column, values: np.ndarray, target: Column) -> np.ndarray:
    """One model's encoded values as the other model encodes them."""
    if source.is_numeric:
        numbers = target.from_units(source.in_units(values.astype(float)))
        return np.rint(numbers) if target.is_integer else numbers
    for level in (level for level in source.levels if level not in target.levels):
        raise InputError(
            f"Only one model knows the level {level!r} of {source.name!r}, so they cannot be mixed. "
            "Keep the rows whose levels both tables have."
        )
    return np.array([target.levels.index(level) for level in source.levels])[values]
