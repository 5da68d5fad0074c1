"""The laws that every mechanism obeys, as a check that users can run on classes of their own."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from tscm.data.columns import Name
from tscm.data.encoding import dtype_of
from tscm.model.distributions.recorded import Ruler
from tscm.model.distributions.tails import point_masses
from tscm.model.mechanisms.additive import Continuous, Discrete
from tscm.model.mechanisms.categorical import Categorical
from tscm.model.mechanisms.protocol import Mechanism, exact_values, is_deterministic, ruler_of
from tscm.model.parts.leaves import Softmax, as_leaf
from tscm.model.parts.parents import Parents
from tscm.model.runtime.compiling import small_program
from tscm.model.runtime.drawing import drawn
from tscm.model.runtime.programs import law, parents_for
from tscm.model.tscm import TSCM

_SUBJECT = "<subject>"
_ROWS, _DRAWS, _CONTEXTS = 512, 20_000, 4
_GAP = 2.5 / _DRAWS**0.5  # a Kolmogorov distance that honest draws pass but for one time in 100,000
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)


def check_laws(subject: Any, parents: Mapping[Name, Mechanism] | None = None, seed: int = 0) -> None:
    """Raise an AssertionError that names the law which a part, or any mechanism of a model, breaks.

    Args:
        subject: A leaf, a partition, a noise distribution, a mechanism or a TSCM.
        parents: The mechanisms of what it reads. By default each is a standard normal.
        seed: For the draws.

    Examples:
        >>> tscm.check_laws(tscm.Linear({"x": 2.0}))
    """
    model = subject if isinstance(subject, TSCM) else _model_around(subject, parents or {})
    rows = drawn(model, _ROWS, seed)
    for name in model.names if model is subject else [_SUBJECT]:
        trial = _Trial(model, name, rows, jax.random.key(seed))
        checks = [trial.scores, trial.rows_are_independent, trial.recovers_noise]
        if not is_deterministic(model[name]):
            checks.insert(2, trial.normalised)
        for check in checks:
            if broken := check():
                culprit = repr(name) if model is subject else type(subject).__name__
                raise AssertionError(f"{culprit} {broken}.")


def _model_around(subject: Any, parents: Mapping[Name, Mechanism]) -> TSCM:
    if isinstance(subject, dist.Distribution):
        subject = (Discrete if subject.is_discrete else Continuous)(noise=subject)
    subject = subject if isinstance(subject, Mechanism) else as_leaf(subject)
    causes: dict[Name, Mechanism] = {name: Continuous() for name in subject.parents} | dict(parents)
    if not isinstance(subject, Mechanism):

        def run(leaf: Any) -> Array:
            around = TSCM(causes or {_SUBJECT: Continuous()})
            columns = dict(zip(around.names, around.columns, strict=True))
            return leaf(Parents.of(around.draw(jax.random.key(0), 1), columns=columns))

        outputs = jax.eval_shape(run, subject).shape[1:]
        subject = Categorical(tuple(range(*outputs)), Softmax(subject)) if outputs else Continuous(subject)
    return TSCM(causes | {_SUBJECT: subject})


class _Trial:
    """One mechanism on rows from its model. Each check returns what is wrong, or nothing."""

    def __init__(self, model: TSCM, name: Name, rows: dict[Name, np.ndarray], key: Array) -> None:
        self.model, self.name, self.key = model, name, key
        self.arrays, self.values = list(rows.values()), rows[name]
        self._score = self._on_arrays(lambda model, parents, x: law(model, name, parents).log_prob(x))
        self.log_prob = small_program(self._score)

    def _compiled(self, function: Callable[[TSCM, Parents, Any], Any]) -> Any:
        return small_program(self._on_arrays(function))

    def _on_arrays(self, function: Callable[[TSCM, Parents, Any], Any]) -> Any:
        def run(model: TSCM, arrays: list[Array], argument: Any) -> Any:
            values = dict(zip(model.names, arrays, strict=True))
            return function(model, parents_for(model, self.name, values, arrays[0].shape), argument)

        return run

    def _density(self, context: list[np.ndarray], x: np.ndarray) -> np.ndarray:
        padded = np.resize(x, 2 ** max(13, x.size.bit_length())).astype(self.values.dtype)
        scores = np.asarray(self.log_prob(self.model, context, padded), float)
        return np.exp(scores[: x.size]).reshape(x.shape)

    def scores(self) -> str:
        scores = self.log_prob(self.model, self.arrays, self.values)
        if scores.shape != self.values.shape or not np.isfinite(scores).all():
            return "does not give each of its own draws one finite log-probability"
        slope = jax.grad(lambda *inputs: self._score(*inputs, self.values).sum(), (0, 1), allow_int=True)
        gradients = jax.tree.leaves(small_program(slope)(self.model, self.arrays))
        if not all(np.isfinite(g).all() for g in gradients if g.dtype != jax.dtypes.float0):
            return "has a gradient that is not finite. Give masked branches safe inputs"
        return ""

    def rows_are_independent(self) -> str:
        chosen = np.arange(_ROWS)[::-1] // 4
        together = np.asarray(self.log_prob(self.model, self.arrays, self.values))[chosen]
        apart = self.log_prob(self.model, [x[chosen] for x in self.arrays], self.values[chosen])
        same = np.allclose(together, apart, 1e-4, 1e-4)
        return "" if same else "scores a row differently beside other rows"

    def normalised(self) -> str:
        def draw(model: TSCM, parents: Parents, key: Array) -> Array:
            return law(model, self.name, parents).expand((_DRAWS,)).sample(key)

        def masses_at(model: TSCM, parents: Parents, _: None) -> Array:
            return jnp.ravel(point_masses(law(model, self.name, parents)))

        sample, find_atoms = self._compiled(draw), self._compiled(masses_at)
        column, mechanism = self.model.column(self.name), self.model[self.name]
        for row in range(_CONTEXTS if mechanism.parents else 1):
            context = [x[row : row + 1] for x in self.arrays]
            draws = sample(self.model, context, jax.random.fold_in(self.key, row))
            draws, density = np.sort(draws).astype(dtype_of(column)), partial(self._density, context)
            if (ruler := ruler_of(mechanism)) is not None:
                ends, masses = _add_up_on(ruler, density, draws, np.asarray(exact_values(mechanism)))
            elif column.is_continuous:
                atoms = np.append(exact_values(mechanism), find_atoms(self.model, context, None))
                atoms = atoms.astype(draws.dtype)
                ends, masses = _integrate(density, draws, atoms, column.unit)
            else:
                ends, masses = _add_up(density, draws)
            if not abs(masses.sum() - 1) < 0.01:
                return f"has probabilities that total {masses.sum():.4g}, not 1"
            if np.abs(np.cumsum(masses) - np.searchsorted(draws, ends, "right") / _DRAWS).max() > _GAP:
                return "draws values that do not follow its log_prob"
        return ""

    def recovers_noise(self) -> str:
        def round_trip(model: TSCM, parents: Parents, x: Array) -> Array:
            return model[self.name].predict(model[self.name].abduct(self.key, x, parents), parents)

        if not hasattr(self.model[self.name], "abduct"):
            return ""
        again = self._compiled(round_trip)(self.model, self.arrays, jnp.asarray(self.values))
        same = np.isclose(again, self.values, 1e-4, 1e-3 * self.values.std()).mean() > 0.99
        return "" if same else "does not predict a value from the noise that `abduct` gives for it"


def _add_up(mass: Callable[[np.ndarray], np.ndarray], draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The integers around the draws, and their masses."""
    low, high = np.quantile(draws, [0.001, 0.999]).astype(int)
    values = np.union1d(np.arange(low - 1000, min(high, low + 2**22) + 1000), draws)
    return values, mass(values)


def _add_up_on(
    ruler: Ruler, mass: Callable[[np.ndarray], np.ndarray], draws: np.ndarray, atoms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The values of a grid around the draws, with any atoms, and their masses."""
    low, high = np.asarray(ruler.position(np.quantile(draws, [0.001, 0.999]))).astype(int)
    positions = np.arange(low - 1000, min(high, low + 2**22) + 1000)
    values = np.union1d(np.append(ruler.value(positions), atoms).astype(draws.dtype), draws)
    return values, mass(values)


def _integrate(
    density: Callable[[np.ndarray], np.ndarray], draws: np.ndarray, atoms: np.ndarray, unit: float
) -> tuple[np.ndarray, np.ndarray]:
    """The upper ends of intervals that cover the line, atoms among them, and the mass of each."""
    reach = (float(np.ptp(draws)) or 1.0) * np.geomspace(1e-4, 1e3, 60)
    within = np.concatenate([draws[::25], draws[:25], draws[-25:], atoms])
    ends = np.unique(np.concatenate([draws[0] - reach, within, draws[-1] + reach]))
    middles, halves = (ends[1:] + ends[:-1]) / 2, np.diff(ends) / 2
    points = middles[:, None] + halves[:, None] * _NODES
    heights = np.where(np.isin(points.astype(atoms.dtype), atoms), 0, density(points))
    at_atoms = np.where(np.isin(ends[1:], atoms), density(ends[1:]), 0)
    return ends[1:], unit * halves * (heights @ _WEIGHTS) + at_atoms
