"""A trial run of a model that holds users' functions, whose outputs cannot be checked by reading them."""

import jax
import numpy as np
from jax import Array

from tscm._util.errors import about
from tscm.model.mechanisms.atoms import Atoms
from tscm.model.mechanisms.categorical import Categorical
from tscm.model.mechanisms.checks import known_outputs, require_probabilities
from tscm.model.network import Network
from tscm.model.parts.leaves import MLP, Function
from tscm.model.parts.nodes import traced
from tscm.model.runtime.keys import stream
from tscm.model.runtime.programs import draw_rest, parents_for

_ROWS = 256


def probe(model: Network) -> None:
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
def _probabilities(model: Network, names: tuple[str, ...]) -> list[Array]:
    values = draw_rest(model, {}, (_ROWS,), stream(0))
    return [model[name].probabilities(parents_for(model, name, values, (_ROWS,))) for name in names]
