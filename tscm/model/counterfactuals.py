"""Counterfactuals: infer each row's noise from the facts, intervene, and run the model again."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tscm.model.columns import Name
from tscm.model.encoding import by_blocks, dtype_of
from tscm.model.errors import InputError
from tscm.model.folded import Folded
from tscm.model.interventions import Fixed, Shifted
from tscm.model.mechanisms import Atoms, Continuous, Discrete
from tscm.model.programs import draw_from, key_for, law, parents_for, stream
from tscm.model.warped import Warped

if TYPE_CHECKING:
    from tscm.model.tscm import TSCM


def rerun(model: TSCM, world: TSCM, targets: Collection[Name], facts: list[np.ndarray], seed: int) -> Any:
    """What complete encoded rows of `model` would have been in `world`, which differs at `targets`."""
    fresh = frozenset(name for name in targets if not _same_noise(model[name], world[name]))
    program = partial(_rerun, *jax.device_put((model, world)), frozenset(targets), fresh)
    return by_blocks(lambda index, block: program(stream(seed, 1, index), block), facts)


@partial(jax.jit, static_argnums=(2, 3))
def _rerun(
    model: TSCM,
    world: TSCM,
    targets: frozenset[Name],
    fresh: frozenset[Name],
    key: Array,
    arrays: Sequence[Array],
) -> list[Array]:
    facts, shape = dict(zip(model.names, arrays, strict=True)), arrays[0].shape
    values = dict(facts)
    for name in world.order:
        old: Any = model[name]
        new: Any = world[name]
        moved = [
            values[parent] != facts[parent] for parent in new.parents if values[parent] is not facts[parent]
        ]
        if not moved and name not in targets:
            continue
        parents, column = parents_for(world, name, values, shape), model.column(name)
        if name in fresh:
            values[name] = draw_from(law(world, name, parents), key, column, *shape)
            continue
        if not hasattr(old, "abduct"):
            raise InputError(f"Counterfactuals need `abduct` and `predict` on the mechanism of {name!r}.")
        noise = old.abduct(key_for(key, name), facts[name], parents_for(model, name, facts, shape))
        before, after = (
            old.predict(noise, parents_for(model, name, facts, shape)),
            new.predict(noise, parents),
        )
        values[name] = jnp.where(after == before, facts[name], after.astype(dtype_of(column)))
    return [values[name] for name in model.names]


def _same_noise(old: Any, new: Any) -> bool:
    """Whether the noise of one mechanism can drive another."""
    if isinstance(old, Shifted) or isinstance(new, Shifted):
        return _same_noise(*(m.base if isinstance(m, Shifted) else m for m in (old, new)))
    if type(old) is not type(new) or isinstance(new, Fixed):
        return False
    if isinstance(old, Warped | Folded):
        return _same_noise(old.inner, new.inner)
    if isinstance(old, Atoms):
        return len(old.values) == len(new.values) and _same_noise(old.otherwise, new.otherwise)
    if isinstance(old, Continuous | Discrete):
        a, b = (jax.tree.leaves(m.noise) for m in (old, new))
        return type(old.noise) is type(new.noise) and len(a) == len(b) and all(map(np.array_equal, a, b))
    return True
