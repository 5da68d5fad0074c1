"""A trial run of a model that holds users' functions, whose outputs cannot be checked by reading them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import numpy as np
from jax import Array

from tscm.model.choices import known_outputs, require_probabilities
from tscm.model.errors import about
from tscm.model.keys import stream
from tscm.model.leaves import MLP, Function
from tscm.model.mechanisms import Atoms, Categorical
from tscm.model.nodes import traced
from tscm.model.programs import draw_rows, parents_for

if TYPE_CHECKING:
    from tscm.model.tscm import TSCM

_ROWS = 256


def probe(model: TSCM) -> None:
    """Refuse a function or a network that should give probabilities and does not, on rows from the model."""
    names = [
        name
        for name, mechanism in model.mechanisms.items()
        if isinstance(mechanism, Categorical | Atoms)
        and any(isinstance(leaf, Function | MLP) for leaf, _, _ in known_outputs(mechanism.probabilities))
    ]
    if not names or traced(model):
        return
    for name, probabilities in zip(names, _probabilities(model, tuple(names)), strict=True):
        if not traced(probabilities):
            with about(name):
                require_probabilities(np.asarray(probabilities))


@jax.jit(static_argnums=1)
def _probabilities(model: TSCM, names: tuple[str, ...]) -> list[Array]:
    values = dict(zip(model.names, draw_rows(model, stream(0), _ROWS), strict=True))
    return [model[name].probabilities(parents_for(model, name, values, (_ROWS,))) for name in names]
