"""The model that users hold: a network of mechanisms, with every query as a method."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable, Mapping
from contextlib import nullcontext
from os import PathLike
from typing import Any, NamedTuple

import jax
import networkx as nx
import numpy as np
import numpyro
import pandas as pd
from jax import Array

from tscm._util.display import Displayed
from tscm._util.errors import InputError, whole_number, whole_seed
from tscm.data import encoding
from tscm.data.columns import Column, Name
from tscm.model import saving
from tscm.model.graph import Edge
from tscm.model.mechanisms.interventions import Fixed
from tscm.model.mechanisms.protocol import Mechanism
from tscm.model.network import Network
from tscm.model.parts.nodes import traced
from tscm.model.queries import conditioning, effects, tables
from tscm.model.queries.identifiability import identifiability
from tscm.model.runtime import programs
from tscm.model.runtime.probing import probe


class Conditional(NamedTuple):
    """Rows drawn given evidence, and the number of independent rows that the draws behind them are worth."""

    table: pd.DataFrame
    effective_size: float


@jax.tree_util.register_pytree_with_keys_class
class TSCM(Network, Displayed):
    """A tree-structured causal model: an immutable pytree, and a NumPyro model with one site a variable.

    A variable's parents are whatever its mechanism reads. `graph` may add edges that no mechanism reads,
    `uncertain` lists edges whose direction is in doubt, and `columns` says how values are encoded.
    """

    def __init__(
        self,
        mechanisms: Mapping[Name, Mechanism],
        *,
        columns: Iterable[Column] | None = None,
        graph: nx.DiGraph | Iterable[Edge] | None = None,
        uncertain: Iterable[Edge] = (),
        confounded: Iterable[Edge] = (),
        latent: Iterable[Name] = (),
    ) -> None:
        super().__init__(
            mechanisms, columns=columns, graph=graph, uncertain=uncertain, confounded=confounded, latent=latent
        )
        probe(self)

    def _arrays_by_name(self, arrays: Mapping[Name, Array]) -> dict[Name, Array]:
        """In the model's order. JAX sorts a plain dict's keys, which names of mixed types do not allow."""
        mapping = dict if len({type(name) for name in self.names}) == 1 else OrderedDict
        return mapping((name, arrays[name]) for name in self.names if name in arrays)

    def encode(self, data: Any) -> dict[Name, Array]:
        """The variables that a table holds, as JAX arrays. A column with missing cells is floats with NaN."""
        if encoding.is_encoded(data, self.columns):
            return self._arrays_by_name(data)
        frame = encoding.frame_of(data, self.columns)
        arrays = {}
        for column in [column for column in self.columns if column.name in frame] or self.columns:
            encoding.require_columns([column], frame)
            values = encoding.encode_column(column, frame[column.name])
            dtype = float if np.isnan(values).any() else encoding.dtype_of(column)
            arrays[column.name] = jax.device_put(values.astype(dtype))
        return self._arrays_by_name(arrays)

    def decode(self, arrays: Mapping[Name, Any]) -> pd.DataFrame:
        """Encoded arrays as a table, with labels for levels and numbers in their own units."""
        return encoding.table_of({n: tables.decoded(self, n, arrays[n]) for n in self.names if n in arrays})

    def sample(self, rows: int, seed: int = 0) -> pd.DataFrame:
        """A table of exact, independent draws."""
        return tables.sample(self, whole_number(rows, "rows"), whole_seed(seed))

    def draw(self, key: Array, rows: int) -> dict[Name, Array]:
        """Exact, independent draws as encoded arrays. It works under `jit`, `vmap` and `grad`."""
        arrays = programs.draw(self, key, whole_number(rows, "rows"))
        return self._arrays_by_name(dict(zip(self.names, arrays, strict=True)))

    def log_prob(self, data: Any, *, draws: int = 1024, seed: int = 0) -> Any:
        """Each row's log-likelihood, for a table or, under `jit`, `vmap` and `grad`, for encoded arrays.

        An incomplete row of a table gets the marginal of its known cells. That is exact unless a missing
        cell has a known descendant, and then it is estimated from `draws` completions.
        """
        if not encoding.is_encoded(data, self.columns):
            return tables.log_prob(self, encoding.frame_of(data, self.columns), draws, whole_seed(seed))
        encoding.require_columns(self.columns, data)
        return programs.total(self, [data[name] for name in self.names])

    def contributions(self, data: Any) -> pd.DataFrame:
        """Each variable's share of each row's log-likelihood; NaN where it or a parent is missing."""
        return tables.contributions(self, encoding.frame_of(data, self.columns))

    def impute(self, data: Any, seed: int = 0, *, draws: int = 1024) -> pd.DataFrame:
        """A copy of a table in which each missing cell is drawn given the rest of its row."""
        return tables.impute(self, encoding.frame_of(data, self.columns), draws, whole_seed(seed))

    def sample_given(
        self, given: Mapping[Name, Any], rows: int, seed: int = 0, *, draws: int = 100_000
    ) -> Conditional:
        """Rows in which some variables were seen to have given values, resampled from weighted `draws`."""
        draws = max(whole_number(draws, "draws", 1), whole_number(rows, "rows"))
        values, weights = conditioning.weighted_rows(self, given, self.names, draws, seed)
        chosen = np.random.default_rng(seed).choice(draws, rows, p=weights)
        table = self.do(given).decode({name: array[chosen] for name, array in values.items()})
        return Conditional(table, conditioning.effective_size(weights))

    def counterfactual(
        self, data: Any, do: Mapping[Name, Any], seed: int = 0, *, draws: int = 1024
    ) -> pd.DataFrame:
        """What each row would have been under an intervention, with the noise that produced it.

        Where the facts leave the noise open, as for a category or a rounded number, this is one draw.
        A category's noise is taken to be one Gumbel variable for each level.
        """
        return tables.counterfactual(self, encoding.frame_of(data, self.columns), do, draws, whole_seed(seed))

    def effect(
        self,
        outcome: Name,
        do: Mapping[Name, Any],
        versus: Mapping[Name, Any] | None = None,
        *,
        given: Mapping[Name, Any] | None = None,
        level: Hashable = None,
        draws: int = 100_000,
        seed: int = 0,
    ) -> effects.Effect:
        """The outcome's mean under `do` less its mean under `versus`, by default no intervention.

        `given` limits it to units with those values before the intervention. For a categorical outcome
        it is the change in the probability of `level`.
        """
        return effects.effect(self, outcome, (do, versus or {}), given or {}, level, draws, seed)

    def identifiability(self) -> pd.DataFrame:
        """For each edge, whether the known conditions for recovering its direction from data cover it."""
        return identifiability(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file, which `tscm.load` reads."""
        saving.write(self, path)

    def __call__(self, data: Any = None, rows: int | None = None) -> dict[Name, Array]:
        """The NumPyro model. Variables in `data` are observed, and the others are drawn."""
        observed = {} if data is None else self.encode(data)
        for name, array in observed.items():
            if not traced(array) and np.isnan(np.asarray(array)).any():
                raise InputError(
                    f"{name!r} has missing cells. Fill them with `impute`, or leave the column out."
                )
            rows = np.shape(array)[-1] if rows is None and np.ndim(array) else rows
        values: dict[Name, Array] = {}
        with nullcontext() if rows is None else numpyro.plate("tscm_rows", rows):
            for name in self.order:
                law = programs.law(self, name, programs.parents_for(self, name, values))
                if isinstance(self[name], Fixed) and name not in observed:
                    law = law if rows is None else law.expand((rows,))
                    observed[name] = law.sample(jax.random.key(0))
                values[name] = numpyro.sample(str(name), law, obs=observed.get(name))
        return self._arrays_by_name(values)


def load(path: str | PathLike[str]) -> TSCM:
    """Read a model that `TSCM.save` wrote."""
    return saving.read(path, TSCM)
