"""Whether a model fits a table: each variable's fit, calibration and noise, and noises that move together."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tscm._util.display import Displayed
from tscm._util.errors import InputError, whole_seed
from tscm._util.parallel import one_blas_thread, side_by_side
from tscm.data.canonical import canonical
from tscm.data.columns import Name
from tscm.data.experiments import Interventions
from tscm.data.table import Table
from tscm.inference.diagnostics import residuals
from tscm.inference.diagnostics.predictive import family_rows, outcomes, table_for
from tscm.inference.diagnostics.samples import SampleCheck, check_samples
from tscm.inference.ladder.learner import Ladder
from tscm.inference.missing.completion import complete
from tscm.inference.missing.patterns import drivers
from tscm.inference.refining.final import refined
from tscm.inference.scoring.moments import Moments
from tscm.model.mechanisms.protocol import ruler_of
from tscm.model.runtime.blocks import LocalModel
from tscm.model.runtime.keys import COMPLETE
from tscm.model.tscm import TSCM

MIN_ROWS, MAX_ROWS = 10, 8192
DRAWS = 127  # that each value is ranked among
FIGURES = ["rows", "log_likelihood", "held_out", "gain", "coverage", "calibration", "independence"]


class Problem(NamedTuple):
    """A test that failed: the variables that it concerns, and what it means."""

    names: tuple[Name, ...]
    text: str


@dataclass(frozen=True, eq=False, repr=False)
class Check(Displayed):
    """What `check_model` found.

    Attributes:
        variables: One row a variable. `log_likelihood` is the model's, in nats a row. `held_out` is that of
            the default mechanism on the same parents when each row is left out of its fit, and `gain` is how
            much of that the parents add. `coverage` is the share of values inside the model's 90% range.
            `calibration` and `independence` are p-values, for a misfit of over 0.004 nats a row.
        pairs: Each pair's `correlation` of noises and its `p` value, the most dependent first.
        problems: The tests that failed, allowing for how many were run.
        samples: How well a classifier tells samples from the rows, by which columns, and whether samples
            copy rows; or None with under 60 rows to compare. It has no part in `passed`.
    """

    variables: pd.DataFrame
    pairs: pd.DataFrame
    problems: tuple[Problem, ...]
    samples: SampleCheck | None = None

    @property
    def passed(self) -> bool:
        return not self.problems

    @property
    def verdict(self) -> list[str]:
        """A sentence for each problem, or one that says there is none."""
        return [problem.text for problem in self.problems] or ["No problem was found."]

    def __repr__(self) -> str:
        figures = self.variables.to_string(float_format="{:.3f}".format, na_rep="")
        return "\n".join([figures, *([str(self.samples)] if self.samples else []), *self.verdict])


def check_model(
    model: TSCM,
    table: Any,
    *,
    interventions: Interventions = None,
    alpha: float = 0.05,
    seed: int = 0,
    tests_only: bool = False,
) -> Check:
    """Test a model against a table. Rows that it was not fitted to make the sharper test.

    Args:
        model: A fitted model, or one that you wrote.
        table: Rows with the model's variables. A long table is sampled down to 8,192.
        interventions: The rows in which an experiment set each variable, as `discover` takes them.
        alpha: The chance of any false alarm, over all the tests.
        seed: Seeds the draws that each value is ranked among.
        tests_only: Skip `held_out`, `gain` and `samples`, which take most of the time and decide no test.

    Returns:
        Each variable's figures, the pairs whose noises are most dependent, the tests that failed, and how
        the model's samples compare with the rows.

    Examples:
        >>> model = tscm.random_model(columns=3, seed=0)
        >>> tscm.check_model(model, model.sample(500, seed=1)).passed
        True
    """
    if not isinstance(alpha, Real) or not 0 < float(alpha) < 1:
        raise InputError(f"`alpha` must be a chance between 0 and 1, not {alpha!r}.")
    typed = table_for(model, table, interventions)
    if typed.rows < MIN_ROWS:
        raise InputError(f"The table has {typed.rows} rows, which is too few. A check needs {MIN_ROWS}.")
    samples = None if tests_only else check_samples(model, _by_weight(typed, whole_seed(seed)), seed)
    typed = _by_weight(canonical(typed, whole_seed(seed), typed.rows), seed).head(MAX_ROWS)
    with one_blas_thread():
        filled = _completed(model, typed, seed)
        ladder = None if tests_only else Ladder(filled)
        each = side_by_side(partial(_variable, model, typed, filled, ladder, seed), model.names)
    figures, noises = zip(*each, strict=True)

    index = pd.Index(model.names, name="variable", tupleize_cols=False)
    variables = pd.DataFrame(list(figures), index, FIGURES)
    tests = [(model.names[a], model.names[b], *test) for a, b, *test in residuals.pair_tests(noises)]
    tests.sort(key=lambda test: (test[3], -test[2]))
    pairs = pd.DataFrame(tests, columns=["first", "second", "correlation", "p"], dtype=object)
    pairs = pairs.astype({"correlation": float, "p": float})
    return Check(variables, pairs, tuple(_problems(model, variables, pairs, alpha)), samples)


def _by_weight(table: Table, seed: int) -> Table:
    """Distinct rows, each kept with a chance in proportion to its weight, which then follow the model."""
    if table.weights is None:
        return table
    chances = table.weights / np.quantile(table.weights, 0.99)
    kept = np.random.default_rng(seed).random(table.rows) < chances
    return replace(table.take(np.flatnonzero(kept)), weights=None)


def _completed(model: TSCM, table: Table, seed: int) -> Table:
    """The table with its holes drawn from the model, if they depend on other columns.

    The rows without holes are then no fair sample: a right model would fail on them, and a wrong one pass.
    """
    if table.observed.all() or not any(drivers(Moments(table)).values()):
        return table
    try:
        return complete(table, dict(enumerate(model[name] for name in table.names)), (seed, COMPLETE))
    except InputError:  # some row is impossible, which the variables' own scores report
        return table


def _variable(
    model: TSCM, given: Table, table: Table, ladder: Ladder | None, seed: int, name: Name
) -> tuple[dict[str, float], np.ndarray]:
    """A variable's figures, and the terms of its noise in every row. `table` is `given`, completed."""
    usable, values = family_rows(model, name, table)
    known = family_rows(model, name, given)[0]
    if known.sum() < MIN_ROWS:
        return {"rows": known.sum()}, np.zeros((table.rows, 1))
    column, parents = model.column(name), {model.column(n): x for n, x in values.items() if n != name}
    local = LocalModel(model, name)
    scores = local.score(values)
    predicted = outcomes(local, values, len(scores), DRAWS, seed)
    child, *others = map(table.names.index, values)
    figures = {"rows": known.sum(), "log_likelihood": scores[known[usable]].mean()}
    if ladder:
        fits = ladder.fit([(child, tuple(sorted(others))), (child, ())])
        has_masses = ruler_of(model[name]) is not None  # the default mechanism is then scored on the grid too
        held_out, alone = ((refined(fit) if has_masses else fit).rows[known].mean() for fit in fits)
        figures["gain"] = held_out - alone
        figures["held_out"] = held_out - (0 if has_masses else np.log(column.unit))

    everywhere = np.zeros(len(scores))
    if column.is_categorical:
        terms, expected = residuals.surprises(values[name], predicted)
        figures["calibration"] = residuals.centred_test(terms, everywhere, expected)
        figures["independence"] = residuals.regional_test(terms, parents, expected)
    else:
        rng = np.random.default_rng([seed, child + 1])
        quantile = residuals.quantiles(column, values[name], predicted, rng)
        figures["coverage"] = np.mean(np.abs(quantile - 0.5) <= 0.45)
        figures["calibration"] = residuals.centred_test(residuals.shapes(quantile), everywhere)
        ranks = (quantile.argsort().argsort() + 0.5) / len(quantile)  # uniform even if calibration fails
        terms = residuals.shapes(ranks)[:, :2]
        figures["independence"] = residuals.regional_test(terms, parents)
    noise = np.zeros((table.rows, terms.shape[1]))
    noise[usable] = terms - terms.mean(axis=0)
    return figures, noise


def _problems(model: TSCM, variables: pd.DataFrame, pairs: pd.DataFrame, alpha: float) -> Iterator[Problem]:
    """Half of `alpha` is shared among the tests of variables, and half among the pairs."""
    level = alpha / 2 / max(variables[["calibration", "independence"]].count().sum(), 1)
    for column, row in zip(model.columns, variables.itertuples(), strict=True):
        name = column.name
        if row.log_likelihood == -np.inf:
            yield Problem((name,), f"{name!r} has values that the model says are impossible.")
        if row.calibration < level:
            what = "shares of the levels" if column.is_categorical else "values"
            fault = f"The {what} of {name!r} do not follow the model's distribution"
            yield Problem((name,), f"{fault} (p = {row.calibration:.1g}).")
        if row.independence < level:
            fault = f"The noise of {name!r} depends on its parents"
            if column.is_categorical:
                fault = f"The probabilities of {name!r} are off in some regions of its parents"
            causes = "The mechanism may be too simple, an arrow reversed or a cause hidden."
            yield Problem((name,), f"{fault} (p = {row.independence:.1g}). {causes}")
    for a, b, correlation, p in pairs[pairs["p"] * len(pairs) < alpha / 2].itertuples(index=False):
        yield Problem(
            (a, b),
            f"The noises of {a!r} and {b!r} are dependent (correlation {correlation:.2f}, p = {p:.1g}). "
            "They may share a hidden cause, or an edge may be missing.",
        )
