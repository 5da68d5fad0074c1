"""Random models, made as in the synthetic experiments of the TSCM paper."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
import numpyro.distributions as dist
from scipy.special import expit

from tscm._util.errors import InputError, whole_number, whole_seed
from tscm.data.columns import Name
from tscm.model.graph import require_acyclic
from tscm.model.mechanisms.additive import Continuous, Discrete
from tscm.model.mechanisms.categorical import Categorical
from tscm.model.mechanisms.protocol import Mechanism
from tscm.model.parts.leaves import MLP, Constant, Leaf, Linear
from tscm.model.parts.partitions import Grid
from tscm.model.tscm import TSCM

GRAPHS = ("erdos-renyi", "scale-free")
LEAVES = ("mixed", "linear", "mlp", "constant")
NOISES: dict[str, Any] = {  # each has standard deviation s: as a distribution, and as NumPy draws for s = 1
    "normal": (lambda s: dist.Normal(0.0, s), lambda rng, n: rng.normal(size=n)),
    "laplace": (lambda s: dist.Laplace(0.0, s / 2**0.5), lambda rng, n: rng.laplace(0, 0.5**0.5, n)),
    "uniform": (
        lambda s: dist.Uniform(-s * 3**0.5, s * 3**0.5),
        lambda rng, n: rng.uniform(-1, 1, n) * 3**0.5,
    ),
    "student": (lambda s: dist.StudentT(4.0, 0.0, s / 2**0.5), lambda rng, n: rng.standard_t(4, n) / 2**0.5),
}
_PILOT = 2000  # rows simulated along the way, which place the cuts and set the scales
_HIDDEN = 8
_MAX_REGIONS = 4096


def random_model(
    columns: int = 10,
    edges: float | None = None,
    mix: Sequence[float] = (0.4, 0.3, 0.3),
    seed: int = 0,
    *,
    graph: str | nx.DiGraph = "erdos-renyi",
    cuts: int = 1,
    leaves: str = "mixed",
    noise: str = "normal",
    levels: tuple[int, int] = (2, 5),
) -> TSCM:
    """A random model, as in Appendix C.1 of the TSCM paper.

    Args:
        columns: The number of variables.
        edges: The expected number of edges, by default one for each column.
        mix: The shares of continuous, discrete and categorical variables.
        seed: For the graph and the mechanisms.
        graph: "erdos-renyi", "scale-free", or a DAG whose nodes and edges replace `columns` and `edges`.
        cuts: On each numeric parent. Regions combine them with each level of the categorical parents.
        leaves: "mixed", "linear", "mlp" or "constant".
        noise: "normal", "laplace", "uniform" or "student".
        levels: The range of a category's number of levels.

    Returns:
        A model, whose `graph` is the truth to compare a search with.

    Examples:
        >>> tscm.random_model(columns=4, seed=0).sample(10).shape
        (10, 4)
    """
    for what, value, known in [("leaves", leaves, LEAVES), ("noise", noise, tuple(NOISES))]:
        if value not in known:
            raise InputError(f"`{what}` must be one of {', '.join(known)}, not {value!r}.")
    if np.shape(levels) != (2,):
        raise InputError(f"`levels` must be a range (fewest, most), not {levels!r}.")
    whole_number(levels[1], "levels", whole_number(levels[0], "levels", 2))
    rng = np.random.default_rng(whole_seed(seed))
    dag = graph if isinstance(graph, nx.DiGraph) else _random_graph(rng, graph, columns, edges)
    require_acyclic(dag)
    kinds = dict(zip(dag, rng.permutation(_kinds(mix, len(dag))), strict=True))
    maker = _Maker(rng, whole_number(cuts, "cuts"), leaves, noise, {}, {})
    mechanisms = {}
    for name in nx.topological_sort(dag):
        parents = list(dag.predecessors(name))
        if kinds[name] == "categorical":
            mechanisms[name] = maker.category(name, parents, int(rng.integers(levels[0], levels[1] + 1)))
        else:
            mechanisms[name] = maker.number(name, parents, kinds[name] == "discrete")
    return TSCM({name: mechanisms[name] for name in dag})


def _random_graph(rng: np.random.Generator, family: str, columns: int, edges: float | None) -> nx.DiGraph:
    pairs = math.comb(whole_number(columns, "columns", 1), 2)
    edges = min(columns, pairs) if edges is None else edges
    if family not in GRAPHS:
        raise InputError(f"`graph` must be a networkx.DiGraph or one of {', '.join(GRAPHS)}, not {family!r}.")
    if not (isinstance(edges, Real) and 0 <= edges <= pairs):
        raise InputError(f"{columns} columns can have 0 to {pairs} edges, not {edges!r}.")
    graph = nx.empty_graph([f"x{index}" for index in range(columns)], nx.DiGraph)
    order = rng.permutation(list(graph)).tolist()
    for position, child in enumerate(order[1:], 1):
        if family == "erdos-renyi":
            count, chances = rng.binomial(position, edges / pairs), None
        else:  # a variable that has many edges attracts more
            count = min(position, round((edges - graph.number_of_edges()) / (columns - position)))
            degrees = np.array([graph.degree[name] + 1 for name in order[:position]])
            chances = degrees / degrees.sum()
        graph.add_edges_from((order[i], child) for i in rng.choice(position, count, replace=False, p=chances))
    return graph


def _kinds(mix: Sequence[float], count: int) -> np.ndarray:
    shares = np.asarray(mix)
    is_three_numbers = shares.shape == (3,) and shares.dtype.kind in "biuf"
    if not is_three_numbers or (shares < 0).any() or not 0 < shares.sum() < np.inf:
        raise InputError(f"`mix` must be three shares (continuous, discrete, categorical), not {mix!r}.")
    ends = np.rint(np.cumsum(shares) / shares.sum() * count).astype(int)
    return np.repeat(["continuous", "discrete", "categorical"], np.diff(ends, prepend=0))


@dataclass
class _Maker:
    """Makes mechanisms in causal order, and runs each on the pilot rows in NumPy, so nothing compiles."""

    rng: np.random.Generator
    cuts: int
    leaves: str
    noise: str
    pilot: dict[Name, np.ndarray]
    levels: dict[Name, list[str]]

    def category(self, name: Name, parents: list[Name], count: int) -> Mechanism:
        axes, region, size = self._regions(name, parents, max(self.cuts, 1))
        favoured, favourites = self.rng.uniform(0.6, 0.9, (size, 1)), self.rng.integers(count, size=(size, 1))
        while size > 1 and len(np.unique(favourites)) == 1:  # or the parents would hardly matter
            favourites = self.rng.integers(count, size=(size, 1))
        table = np.where(favourites == np.arange(count), favoured, (1 - favoured) / (count - 1))
        self.pilot[name] = self.rng.multinomial(1, table[region]).argmax(1)
        self.levels[name] = [f"c{code}" for code in range(count)]
        return Categorical(tuple(self.levels[name]), Grid(axes, list(table)) if axes else table[0])

    def number(self, name: Name, parents: list[Name], discrete: bool) -> Mechanism:
        axes, region, size = self._regions(name, parents, max(self.cuts, self.leaves == "constant"))
        numeric = [parent for parent in parents if parent not in self.levels and self.leaves != "constant"]
        inputs = np.array([self.pilot[parent] for parent in numeric]).reshape(-1, _PILOT).T
        networks = [
            self._network(inputs) if parents else [(np.zeros((0, 1)), np.zeros(1))] for _ in range(size)
        ]
        (as_distribution, simulate), spread = NOISES[self.noise], self.rng.uniform(0.1, 0.5)
        values = spread * simulate(self.rng, _PILOT)
        for index, layers in enumerate(networks):
            signal = inputs[region == index]
            for depth, (weights, biases) in enumerate(layers):
                signal = (expit(signal) if depth else signal) @ weights + biases
            values[region == index] += signal[:, 0]

        top = int(self.rng.integers(50, 201)) - 1
        low, step = (values.min(), np.ptp(values) / top) if discrete else (0.0, 1.0)
        self.pilot[name] = np.rint((values - low) / step) if discrete else values
        leaves = [_leaf(numeric, [*rest, (w / step, (b - low) / step)]) for *rest, (w, b) in networks]
        mean, noise = Grid(axes, leaves) if axes else leaves[0], as_distribution(float(spread / step))
        return Discrete(mean, noise, bounds=(0, top)) if discrete else Continuous(mean, noise)

    def _regions(self, name: Name, parents: list[Name], cuts: int) -> tuple[dict[Name, Any], np.ndarray, int]:
        """A grid's axes, each pilot row's region, and the number of regions."""
        axes: dict[Name, Any] = {}
        region, size = np.zeros(_PILOT, int), 1
        for parent in parents:
            if parent in self.levels:
                axes[parent] = [[level] for level in self.levels[parent]]
                cell, count = self.pilot[parent], len(axes[parent])
            elif cuts:
                axes[parent] = np.quantile(self.pilot[parent], np.sort(self.rng.uniform(0.2, 0.8, cuts)))
                cell, count = np.searchsorted(axes[parent], self.pilot[parent]), cuts + 1
            else:
                continue
            region, size = region * count + cell, size * count
            if size > _MAX_REGIONS:
                raise InputError(
                    f"The {len(parents)} parents of {name!r} make over {_MAX_REGIONS:,} regions. "
                    "Ask for fewer edges, cuts or levels."
                )
        return axes, region, size

    def _network(self, inputs: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """One layer for a linear leaf, or three. The first standardises the parents, to keep scales alike."""
        deep = inputs.size and (self.leaves == "mlp" or (self.leaves == "mixed" and self.rng.random() < 0.5))
        widths = [inputs.shape[1], *[_HIDDEN] * (2 if deep else 0), 1]
        (weights, biases), *rest = [(self._weights(m, n), self._weights(n)) for m, n in pairwise(widths)]
        weights = weights / inputs.std(0)[:, None]
        return [(weights, biases - inputs.mean(0) @ weights), *rest]

    def _weights(self, *shape: int) -> np.ndarray:
        return self.rng.uniform(0.5, 2.0, shape) * self.rng.choice([-1, 1], shape)


def _leaf(parents: list[Name], layers: list[tuple[np.ndarray, np.ndarray]]) -> Leaf:
    if len(layers) > 1:
        return MLP(tuple(parents), layers)
    ((weights, biases),) = layers
    slopes = dict(zip(parents, weights[:, 0], strict=True))
    return Linear(slopes, biases[0]) if parents else Constant(biases[0])
