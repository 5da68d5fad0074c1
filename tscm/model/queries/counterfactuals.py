"""Counterfactuals: infer each row's noise from the facts, intervene, and run the model again."""

from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Name
from tscm.model.mechanisms.additive import Continuous, Discrete
from tscm.model.mechanisms.atoms import Atoms
from tscm.model.mechanisms.folded import Folded
from tscm.model.mechanisms.interventions import Fixed, Shifted
from tscm.model.mechanisms.protocol import Mechanism
from tscm.model.mechanisms.warped import Warped
from tscm.model.network import Network
from tscm.model.parts.nodes import walk
from tscm.model.runtime.blocks import Block, LocalModel, Rows, in_order, small_program
from tscm.model.runtime.keys import RERUN, typed_key


def rerun(model: Network, world: Network, targets: Collection[Name], facts: Rows, seed: int) -> Rows:
    """What rows of `model` would have been in `world`, which differs at `targets`.

    A variable that the change does not reach keeps its very array.
    """
    values = dict(facts)

    def visit(name: Name) -> None:
        if name not in targets and all(values[parent] is facts[parent] for parent in world[name].parents):
            return
        old, new, rows = LocalModel(model, name), LocalModel(world, name), len(facts[name])
        if name in targets and not _same_noise(old.mechanism, new.mechanism):
            values[name] = new.draw(values, rows, (seed, RERUN))
            return
        if not all(hasattr(part, "abduct") for part in walk(old.mechanism) if isinstance(part, Mechanism)):
            raise InputError(f"Counterfactuals need `abduct` and `predict` on the mechanism of {name!r}.")

        def run(at: int) -> Array:
            blocks = old.block(facts, at), new.block(values, at)
            return _rerun(*blocks, old.key(seed, RERUN, at), old.own(facts, at))

        values[name] = old.by_blocks(run, rows)

    in_order(world, visit, facts)
    return values


@small_program
def _rerun(old: Block, new: Block, key: Array, fact: Array) -> Array:
    noise = old.mechanism.abduct(typed_key(key), fact, old.parents)
    before, after = (block.mechanism.predict(noise, block.parents) for block in (old, new))
    return jnp.where(after == before, fact, after.astype(fact.dtype))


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
