"""The model that users hold: a network of mechanisms, with every query as a method."""

from collections.abc import Hashable, Iterable, Mapping
from os import PathLike
from typing import Any

import jax
import networkx as nx
import numpy as np
import pandas as pd
from jax import Array

from tscm._util.display import Displayed
from tscm._util.errors import InputError, unknown_name, whole_number, whole_seed
from tscm.data import encoding
from tscm.data.columns import Column, Name
from tscm.data.encoding import Encoded
from tscm.model import saving
from tscm.model.graph import Edge
from tscm.model.mechanisms.protocol import Mechanism
from tscm.model.network import Network
from tscm.model.parts.nodes import traced
from tscm.model.queries import arrays, effects, prediction, tables
from tscm.model.queries.counterfactuals import Intervention
from tscm.model.queries.identifiability import identifiability
from tscm.model.runtime.keys import stream
from tscm.model.runtime.probing import probe


@jax.tree_util.register_pytree_with_keys_class
class TSCM(Network, Displayed):
    """A tree-structured causal model: an immutable pytree, and a NumPyro model with one site a variable.

    Args:
        mechanisms: Each variable's mechanism. Its parents are whatever the mechanism reads.
        columns: How values are encoded, where that differs from what the mechanisms imply.
        graph: The edges, which may include some that no mechanism reads. A `direction` of "uncertain" or
            "confounded" on one counts as listing it below.
        uncertain: The edges whose direction is in doubt.
        confounded: The edges that stand for a hidden common cause. No intervention flows along them.
        latent: The variables that tables need not hold. They are integrated out, and left out of samples.

    Examples:
        >>> model = tscm.TSCM({"x": tscm.Continuous(), "y": tscm.Continuous(tscm.Linear({"x": 2.0}))})
        >>> model.edges
        (('x', 'y'),)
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
            mechanisms,
            columns=columns,
            graph=graph,
            uncertain=uncertain,
            confounded=confounded,
            latent=latent,
        )
        probe(self)

    def _frame(self, data: Any, *unknown: Name) -> pd.DataFrame:
        return encoding.frame_of(data, self.columns, dict.fromkeys([*self.latent, *unknown]))

    def _shown(self, latent: bool) -> list[Name]:
        return [name for name in self.names if latent or name not in self.latent]

    def _observed(self, data: Any) -> Encoded:
        """The variables that `data` holds. If it lacks one, a column that the model lacks may be a slip."""
        data = data if encoding.is_encoded(data, self.columns) else encoding.frame_of(data, self.columns)
        absent = [name for name in self._shown(latent=False) if name not in data]
        if absent and (stray := [name for name in data if name not in self.names]):
            raise InputError(
                f"{unknown_name('The table', stray[0], self.names)} "
                f"Rename it, or drop it if {absent[0]!r} is meant to be unobserved."
            )
        observed = encoding.as_encoded(data, self.columns)
        holes = [name for name, x in observed.items() if not traced(x) and np.isnan(np.asarray(x)).any()]
        return Encoded(observed, holes)

    def encode(self, data: Any) -> Encoded:
        """The variables that a table holds, as JAX arrays.

        Args:
            data: A table in your own labels and units. It may lack some variables.

        Returns:
            A dict of arrays. A column with missing cells is floats with NaN.

        Examples:
            >>> model = tscm.TSCM({"coin": tscm.Categorical(["heads", "tails"], [0.5, 0.5])})
            >>> model.encode({"coin": ["tails", "heads"]})["coin"].tolist()
            [1, 0]
        """
        return jax.device_put(self._observed(data))

    def decode(self, arrays: Mapping[Name, Any]) -> pd.DataFrame:
        """Encoded arrays as a table, with labels for levels and numbers in their own units."""
        return encoding.table_of({n: tables.decoded(self, n, arrays[n]) for n in self.names if n in arrays})

    def sample(
        self, rows: int, seed: int = 0, *, latent: bool = False, missing: bool = False
    ) -> pd.DataFrame:
        """Exact, independent draws.

        Args:
            rows: How many.
            seed: It fixes the draws. A longer sample continues a shorter one.
            latent: Whether to include the latent variables.
            missing: Whether cells are to be missing as they were in the table that the model was fitted to.

        Returns:
            A table in your own labels and units. A fitted model gives it the dtypes of its own table, and
            the columns that were set aside as copies or constants.

        Examples:
            >>> tscm.TSCM({"x": tscm.Continuous()}).sample(5).shape
            (5, 1)
        """
        return tables.sample(self, self._shown(latent), whole_number(rows, "rows"), whole_seed(seed), missing)

    def draw(self, key: Array, rows: int, *, latent: bool = False) -> Encoded:
        """`sample` as encoded arrays, from a JAX key. It works under `jit`, `vmap` and `grad`.

        A gradient that would pass through the draw of a category, an integer or an atom raises an error.
        """
        values = arrays.draw(self, key, whole_number(rows, "rows"))
        return Encoded({name: values[name] for name in self._shown(latent)})

    def log_prob(self, data: Any, *, draws: int = 1024, seed: int = 0) -> Any:
        """Each row's log-likelihood, with missing cells and latent variables integrated out.

        Args:
            data: A table, or encoded arrays. On arrays it works under `jit`, `vmap` and `grad`.
            draws: The effort spent on each group of unknown cells that cannot be summed over exactly.
            seed: It fixes the estimates for those.

        Returns:
            One value a row, in a NumPy array for a table and a JAX array for arrays.

        Examples:
            >>> model = tscm.TSCM({"x": tscm.Continuous()})
            >>> model.log_prob({"x": [0.0, None]}).round(3).tolist()
            [-0.919, 0.0]
        """
        draws, seed = whole_number(draws, "draws", 1), whole_seed(seed)
        if encoding.is_encoded(data, self.columns):
            return arrays.log_prob(self, encoding.as_encoded(data, self.columns), draws, seed)
        return tables.log_prob(self, self._frame(data), draws, seed)

    def contributions(self, data: Any) -> pd.DataFrame:
        """Each variable's share of each row's log-likelihood; NaN where it or a parent is missing."""
        return tables.contributions(self, self._frame(data))

    def impute(self, data: Any, seed: int = 0, *, draws: int = 1024) -> pd.DataFrame:
        """Draw each missing cell, and each latent variable, given the rest of its row.

        Args:
            data: A table.
            seed: It fixes the draws. Use several for multiple imputation.
            draws: As in `log_prob`.

        Returns:
            A copy of the table with no missing cell in the model's variables.

        Raises:
            InputError: If the model calls an incomplete row impossible, or no sound draw is reached.

        Examples:
            >>> model = tscm.TSCM({"coin": tscm.Categorical(["heads", "tails"], [1.0, 0.0])})
            >>> model.impute({"coin": [None]})["coin"].tolist()
            ['heads']
        """
        return tables.impute(self, self._frame(data), whole_number(draws, "draws", 1), whole_seed(seed))

    def predict(self, data: Any, name: Name, *, draws: int = 4096, seed: int = 0) -> pd.Series:
        """Predict a variable from each row's other cells, be they its causes or its effects.

        Args:
            data: A table, which may have missing cells. Its column `name`, if any, is not read.
            name: The variable to predict.
            draws: As in `log_prob`.
            seed: As in `log_prob`.

        Returns:
            The conditional mean of a number, or the likeliest level of a category.

        Examples:
            >>> model = tscm.TSCM({"x": tscm.Continuous(), "y": tscm.Continuous(tscm.Linear({"x": 1.0}))})
            >>> model.predict({"y": [3.0]}, "x").round(1).tolist()
            [1.5]
        """
        frame = self._frame(data, self.column(name).name)
        return prediction.predict(self, frame, name, whole_number(draws, "draws", 1), whole_seed(seed))

    def predict_proba(self, data: Any, name: Name, *, draws: int = 4096, seed: int = 0) -> pd.DataFrame:
        """`predict` for a category, as a table of probabilities with one column for each level.

        Examples:
            >>> y = tscm.Continuous(tscm.Linear({"class": {"b": 2.0}}))
            >>> model = tscm.TSCM({"class": tscm.Categorical("ab", [0.5, 0.5]), "y": y})
            >>> model.predict_proba({"y": [2.0]}, "class").round(2).to_dict("list")
            {'a': [0.12], 'b': [0.88]}
        """
        frame = self._frame(data, self.column(name).name)
        return prediction.predict_proba(self, frame, name, whole_number(draws, "draws", 1), whole_seed(seed))

    def sample_given(
        self, given: Mapping[Name, Any], rows: int, seed: int = 0, *, draws: int = 100_000
    ) -> tables.ConditionalSample:
        """Draw rows that agree with some evidence.

        Args:
            given: For each variable a value, a set of levels, or a range `(low, high)`. None is no limit.
            rows: How many.
            seed: It fixes the draws.
            draws: The number of weighted draws that the rows are resampled from.

        Returns:
            The `table`, and the `effective_size` of the draws behind it.

        Examples:
            >>> table, _ = tscm.TSCM({"x": tscm.Continuous()}).sample_given({"x": (5, None)}, 10)
            >>> bool(table["x"].min() >= 5)
            True
        """
        rows, draws = whole_number(rows, "rows"), whole_number(draws, "draws", 1)
        return tables.sample_given(self, given, rows, draws, whole_seed(seed))

    def counterfactual(self, data: Any, do: Mapping[Name, Any], seed: int = 0, *, draws: int = 1024) -> Any:
        """What each row would have been under an intervention, with the noise that produced it.

        Where the facts leave the noise open, as for a category or a rounded number, this is one draw.
        A category's noise is taken to be one Gumbel variable for each level.

        Args:
            data: A table, or encoded arrays. On arrays it works under `jit`, `vmap` and `grad`.
            do: As in `do`.
            seed: It fixes the noise that the facts leave open.
            draws: As in `log_prob`.

        Returns:
            A table for a table, and encoded arrays for arrays.

        Examples:
            >>> model = tscm.TSCM({"x": tscm.Continuous(), "y": tscm.Continuous(tscm.Linear({"x": 2.0}))})
            >>> model.counterfactual({"x": [0.0, 0.0], "y": [0.5, 0.5]}, {"x": [1.0, 2.0]})["y"].tolist()
            [2.5, 4.5]
        """
        draws, seed = whole_number(draws, "draws", 1), whole_seed(seed)
        if encoding.is_encoded(data, self.columns) or traced(self, do):
            return arrays.counterfactual(
                self, self._observed(data), Intervention.of(self, do), draws, stream(seed)
            )
        frame = self._frame(data)
        table = tables.counterfactual(self, frame, do, draws, seed)
        return table.drop(columns=[name for name in self.latent if frame[name].isna().all()])

    def effect(
        self,
        outcome: Name,
        do: Mapping[Name, Any],
        versus: Mapping[Name, Any] | None = None,
        *,
        given: Mapping[Name, Any] | None = None,
        level: Hashable = None,
        draws: int | None = None,
        seed: int = 0,
    ) -> effects.Effect:
        """The effect of an intervention, taking this model as true. It works under `jit`, `vmap` and `grad`.

        For an estimate from the rows of a table, with a confidence interval, use `tscm.estimate`.

        Args:
            outcome: The variable whose mean is compared.
            do: The intervention, as in `do`.
            versus: The intervention to compare it with, by default none.
            given: Which units to average over, by their values before the intervention, as in `sample_given`.
            level: For a categorical outcome, the level whose probability is compared.
            draws: The units that are simulated: by default 100,000, or 10,000 inside a JAX transformation.
            seed: It fixes the simulation.

        Returns:
            The outcome's mean under `do` less its mean under `versus`.

        Examples:
            >>> model = tscm.TSCM({"x": tscm.Continuous(), "y": tscm.Continuous(tscm.Linear({"x": 2.0}))})
            >>> round(model.effect("y", {"x": 1.0}, {"x": 0.0}).estimate, 3)
            2.0
        """
        question = effects.Question.of(self, outcome, do, versus, given, level)
        return effects.answer(question, draws, seed)[0]

    def mediation(
        self,
        outcome: Name,
        do: Mapping[Name, Any],
        versus: Mapping[Name, Any] | None = None,
        *,
        through: Iterable[Name],
        given: Mapping[Name, Any] | None = None,
        level: Hashable = None,
        draws: int | None = None,
        seed: int = 0,
    ) -> effects.Mediation:
        """Split an `effect` into its natural direct and indirect effects. The other arguments are the same.

        Args:
            through: The mediators.

        Returns:
            The `total` effect; the `direct` one, with each unit's mediators held as they would be under
            `versus`; and the `indirect` one, which is the rest.

        Examples:
            >>> m, y = tscm.Linear({"x": 2.0}), tscm.Linear({"x": 1.0, "m": 3.0})
            >>> model = tscm.TSCM({"x": tscm.Continuous(), "m": tscm.Continuous(m), "y": tscm.Continuous(y)})
            >>> [round(part.estimate) for part in model.mediation("y", {"x": 1}, {"x": 0}, through=["m"])]
            [7, 1, 6]
        """
        if not (mediators := self.listed(through, "`through`")):
            raise InputError("`through` must name one or more mediators.")
        question = effects.Question.of(self, outcome, do, versus, given, level, mediators)
        return effects.Mediation(*effects.answer(question, draws, seed))

    def identifiability(self) -> pd.DataFrame:
        """For each edge, whether the known conditions for recovering its direction from data cover it."""
        return identifiability(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file, which `tscm.load` reads."""
        saving.write(self, path)

    def __call__(self, data: Any = None, rows: int | None = None) -> Encoded:
        """The NumPyro model. Variables in `data` are observed, and the others are drawn.

        Missing cells and latent causes are integrated out, in the factor `tscm_marginal`.

        Args:
            data: A table, or encoded arrays.
            rows: How many to draw where there is no `data`.

        Returns:
            Every variable's encoded values.
        """
        return arrays.sites(self, Encoded() if data is None else self._observed(data), rows)
