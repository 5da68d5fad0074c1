"""The default learner: it tries a ladder of mechanisms on a family, and the best rung gives the score."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tscm._util.errors import InputError
from tscm._util.parallel import side_by_side
from tscm.data.table import Family, Table, without_parent
from tscm.inference.ladder.climbing import best_rung
from tscm.inference.ladder.family import FamilyData, Predictors, Rung
from tscm.inference.ladder.rungs.categories import ClassRegions, SmoothSoftmax
from tscm.inference.ladder.rungs.numbers import Additive, WarpedAdditive
from tscm.inference.ladder.spikes import ATOMS, fit_with_atoms, last_part, spread_over
from tscm.inference.ladder.variables import Number, variables_of
from tscm.inference.protocols import Fit, Learner
from tscm.inference.settings import MISSINGNESS, SCREENS

LADDER: tuple[Rung, ...] = (Additive(), WarpedAdditive(), ClassRegions(), SmoothSoftmax())
# What their fits are called: a rung of a number names its mean.
BUILT_IN_FITS = {"smooth", "regions", "warped smooth", "warped regions", "class regions", "softmax"}


@dataclass(frozen=True)
class Draft(Fit):
    """A fit by one of the built-in rungs, with the rows that it was fitted to, for a final fit to refine."""

    family: FamilyData | None = None


class Ladder:
    """The default `Learner`: the rungs of `LADDER`, and any further `rungs`.

    If `screened`, as in a search, the built-in rungs skip fits that are unlikely to win.
    """

    def __init__(self, table: Table, rungs: Sequence[Rung] = (), screened: bool = False) -> None:
        self.table = table
        self.rungs = (*LADDER, *rungs)
        self.screened = screened
        self.variables = variables_of(table)
        self._has_holes = not table.observed.all()
        self._deficits: dict[Family, dict[str, float]] = {}
        self._larger: dict[Family, list[Family]] = defaultdict(list)  # those fitted with one more parent

    def fit(self, families: Sequence[Family]) -> list[Fit]:
        """Fit a batch of families, on every core."""
        numbers = [family for family in families if self.table.columns[family[0]].is_numeric]
        categories = [family for family in families if self.table.columns[family[0]].is_categorical]
        # Taking them in turn lets their kernels compile side by side.
        in_turn = [family for pair in itertools.zip_longest(numbers, categories) for family in pair if family]
        results = dict(zip(in_turn, side_by_side(self._fit, in_turn), strict=True))
        if self.screened:  # only now, so that no fit depends on which thread came first
            for family, (_, deficits) in results.items():
                self._deficits[family] = deficits
                for parent in family[1]:
                    self._larger[without_parent(family, parent)].append(family)
        return [results[family][0] for family in families]

    def _fit(self, family: Family) -> tuple[Fit, dict[str, float]]:
        """The best fit, on all the table's rows, and the nats by which each kind of fit trails it."""
        child = self.variables[family[0]]
        weights = np.zeros(len(child.values), np.float32)
        weights[: self.table.rows] = self.table.usable(family) * self.table.effective_weights
        predictors = Predictors([self.variables[parent] for parent in family[1]], weights > 0)
        expected = self._expected_deficits(family)
        data = FamilyData(child, predictors, weights, self.screened, expected)

        has_atoms = isinstance(child, Number) and len(child.atoms) > 0
        fit = fit_with_atoms(self.rungs, data) if has_atoms else best_rung(self.rungs, data)
        assert fit and fit.residuals is not None  # a built-in rung applies to every family

        used = weights[: self.table.rows] > 0
        fit = replace(fit, rows=spread_over(used, fit.rows), residuals=spread_over(used, fit.residuals))
        if last_part(fit.rung) in BUILT_IN_FITS and not self.screened:
            fit = Draft(fit.rows, fit.cost, fit.mechanism, fit.residuals, fit.rung, data)
        skipped = {name: SCREENS.trailing_memory * deficit for name, deficit in expected.items()}
        return fit, skipped | data.deficits

    def _expected_deficits(self, family: Family) -> dict[str, float]:
        """Each kind of fit's least deficit among the fitted families that have one parent more or fewer."""
        expected: dict[str, float] = {}
        # The shape of a column without parents says nothing of its shape given one.
        smaller = [without_parent(family, parent) for parent in family[1] if len(family[1]) > 1]
        neighbours = [*smaller, *self._larger.get(family, ())]
        if self._has_holes:  # on other rows, another fit may win
            rows = self.table.usable(family).sum()
            most = MISSINGNESS.negligible * rows
            neighbours = [other for other in neighbours if abs(self.table.usable(other).sum() - rows) <= most]
        for neighbour in neighbours:
            for name, deficit in self._deficits.get(neighbour, {}).items():
                expected[name] = min(deficit, expected.get(name, deficit))
        return expected


def learner_for(
    learner: Callable[[Table], Learner] | None, rungs: Sequence[Rung], screened: bool = False
) -> Callable[[Table], Learner]:
    """The user's own learner, or else the ladder with their further rungs."""
    if not isinstance(rungs, list | tuple) or any(
        isinstance(r, type) or not isinstance(r, Rung) for r in rungs
    ):
        raise InputError(
            f"`rungs` must be a list of objects with `name`, `applies` and `fit`, not {rungs!r:.60}."
        )
    taken = {rung.name for rung in LADDER} | BUILT_IN_FITS | {ATOMS}
    names = [*taken, *(rung.name for rung in rungs)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two rungs are named {repeated[0]!r}. Rename yours.")
    if learner and rungs:
        raise InputError(
            "`rungs` adds to the default ladder, which another learner replaces. Pass one of them."
        )
    return learner or partial(Ladder, rungs=rungs, screened=screened)
