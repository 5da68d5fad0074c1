"""Counterfactuals: infer each row's noise from the facts, intervene, and run the model again.

The steps are the same for a table, which is worked through in blocks, and for arrays inside a JAX program.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tscm.data.columns import Name
from tscm.model.mechanisms.protocol import Values, shares_noise
from tscm.model.network import Network
from tscm.model.parts.nodes import static
from tscm.model.runtime import programs
from tscm.model.runtime.blocks import Block, LocalModel, in_order, require_rows, rows_of
from tscm.model.runtime.compiling import stored_program
from tscm.model.runtime.drawing import draw
from tscm.model.runtime.keys import EVIDENCE, RERUN, key_for, typed_key
from tscm.model.twins import require_noise


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Intervention:
    """A model with some mechanisms replaced."""

    world: Network
    targets: frozenset[Name] = static()
    with_new_noise: frozenset[Name] = static()  # the targets that the old noise cannot drive

    @classmethod
    def of(cls, model: Network, changes: Mapping[Name, Any]) -> "Intervention":
        world = model.replaced(changes)
        with_new_noise = [name for name in changes if not shares_noise(model[name], world[name])]
        return cls(world, frozenset(changes), frozenset(with_new_noise))


@dataclass(frozen=True)
class InBlocks:
    """Simulation of `rows` rows on NumPy arrays."""

    rows: int
    seed: int
    in_order = staticmethod(in_order)

    def draw(self, model: Network, name: Name, parents: Values, use: int) -> np.ndarray:
        return draw(LocalModel(model, name), parents, self.rows, (self.seed, use), paired=True)

    def replay(self, model: Network, world: Network, name: Name, facts: Values, parents: Values) -> Any:
        """The values that the noise behind the facts gives under the new mechanism and parents."""
        old, new = LocalModel(model, name), LocalModel(world, name)
        require_rows(name, rows_of(old.mechanism), self.rows)

        def run(at: int) -> np.ndarray:
            before, after, fact = old.block(facts, at), new.block(parents, at), old.own(facts, at)
            noise = _abduct(before, old.key(self.seed, RERUN, at), fact)
            imagined, repeated = np.asarray(_predict(after, noise)), np.asarray(_predict(before, noise))
            return np.where(imagined == repeated, fact, imagined)  # an unchanged value keeps its last digit

        return new.by_blocks(run, self.rows)


@dataclass(frozen=True)
class InJax:
    """Simulation of arrays of one shape, inside a JAX program."""

    shape: tuple[int, ...]
    key: Array

    def in_order(self, model: Network, task: Callable[[Name], None], names: Collection[Name]) -> None:
        for name in model.order:
            if name in names:
                task(name)

    def draw(self, model: Network, name: Name, parents: Values, use: int) -> Array:
        return programs.draw_one(model, name, parents, self.shape, key_for(self.key, (name, use)))

    def replay(self, model: Network, world: Network, name: Name, facts: Values, parents: Values) -> Array:
        before = programs.parents_for(model, name, facts, self.shape)
        after = programs.parents_for(world, name, parents, self.shape)
        noise = model[name].abduct(key_for(self.key, (name, RERUN)), facts[name], before)
        imagined, repeated = world[name].predict(noise, after), model[name].predict(noise, before)
        # An unchanged value is the fact to its last digit, and still has the gradient of the new value.
        typed = imagined.astype(facts[name].dtype)
        unchanged = jax.lax.stop_gradient(facts[name]) + (typed - jax.lax.stop_gradient(typed))
        return jnp.where(imagined == repeated, unchanged, typed)


def rerun(
    model: Network,
    intervention: Intervention,
    facts: Values,
    simulation: InBlocks | InJax,
    simulated: Collection[Name] = (),
    held: Values | None = None,
) -> dict[Name, Any]:
    """What rows of `model` would have been under an intervention.

    A variable that the change does not reach keeps its very array. The facts of the `simulated` variables
    came from this simulation, so drawing them again repeats their noise. `held` variables take those values.
    """
    world, held = intervention.world, held or {}
    values = {**facts, **held}

    def visit(name: Name) -> None:
        sources = {p: facts if (p, name) in world.confounded else values for p in world[name].parents}
        parents = {parent: source[parent] for parent, source in sources.items()}
        if name not in intervention.targets and all(parents[p] is facts[p] for p in parents):
            return
        if name in simulated:
            values[name] = simulation.draw(world, name, parents, EVIDENCE)
        elif name in intervention.with_new_noise:
            values[name] = simulation.draw(world, name, parents, RERUN)
        else:
            require_noise(model[name], name)
            values[name] = simulation.replay(model, world, name, facts, parents)

    simulation.in_order(world, visit, set(facts) - set(held))
    return values


@stored_program
def _abduct(block: Block, key: Array, fact: Array) -> Any:
    return block.mechanism.abduct(typed_key(key), fact, block.parents)


@stored_program
def _predict(block: Block, noise: Any) -> Array:
    return block.mechanism.predict(noise, block.parents)
