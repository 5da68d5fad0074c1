"""Interventions on a model with confounded edges, as a twin network (Balke and Pearl, 1994).

No intervention flows along a confounded edge: its head reads the value that its tail would have had without
the intervention. The intervened model holds that value as a latent twin, which shares the tail's noise.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from tscm._util.errors import InputError
from tscm.data.columns import Column, Kind, Name
from tscm.model.mechanisms.protocol import finite_support, is_deterministic, layers, noise_law
from tscm.model.parts.description import Description, description_of
from tscm.model.parts.nodes import Numbers, node, static
from tscm.model.parts.parents import Parents


@node
class Reading:
    """A mechanism that reads the variables `parents` in place of its own, in the same order."""

    base: Any
    parents: tuple[Name, ...] = static()
    kind: Kind = static()

    @classmethod
    def of(cls, base: Any, column: Column, instead: Mapping[Name, Name]) -> "Reading":
        return cls(base, tuple(instead.get(parent, parent) for parent in base.parents), column.kind)

    @property
    def levels(self) -> tuple[Hashable, ...]:
        return getattr(self.base, "levels", ())

    @property
    def deterministic(self) -> bool:
        return is_deterministic(self.base)

    def _renamed(self, parents: Parents) -> Parents:
        pairs = list(zip(self.base.parents, self.parents, strict=True))
        arrays = {own: parents[read] for own, read in pairs}
        columns = {own: replace(parents.columns[read], name=own) for own, read in pairs}
        softness = {own: parents.softness[read] for own, read in pairs if read in parents.softness}
        return replace(parents, arrays=arrays, columns=columns, softness=softness)

    def distribution(self, parents: Parents) -> dist.Distribution:
        return self.base.distribution(self._renamed(parents))

    def abduct(self, key: Array, value: Array, parents: Parents) -> Any:
        return self.base.abduct(key, value, self._renamed(parents))

    def predict(self, noise: Any, parents: Parents) -> Array:
        return self.base.predict(noise, self._renamed(parents))

    def noise_law(self) -> Any:
        return noise_law(self.base)

    def finite_support(self) -> Numbers | None:
        return finite_support(self.base)

    def describe(self) -> Description:
        pairs = zip(self.base.parents, self.parents, strict=True)
        return description_of(self.base) | {
            f"{own} stands for": str(read) for own, read in pairs if own != read
        }


@node
class Twin:
    """What the variable `of`, which follows `actual`, would be under `natural` with the same noise."""

    natural: Reading
    actual: Reading
    of: Name = static()

    @property
    def kind(self) -> Kind:
        return self.natural.kind

    @property
    def levels(self) -> tuple[Hashable, ...]:
        return self.natural.levels

    @property
    def parents(self) -> tuple[Name, ...]:
        return tuple(dict.fromkeys([self.of, *self.natural.parents, *self.actual.parents]))

    def distribution(self, parents: Parents) -> dist.Distribution:
        return _SharedNoise(self, parents)

    def describe(self) -> Description:
        return description_of(self.natural) | {"shares the noise of": str(self.of)}


class _SharedNoise(dist.Distribution):
    support = constraints.dependent(event_dim=0)

    def __init__(self, twin: Twin, parents: Parents) -> None:
        self.twin, self.parents = twin, parents
        super().__init__(parents.shape, validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        twin, parents, shape = self.twin, self.parents, (*sample_shape, *self.batch_shape)
        arrays = {name: array.reshape(parents.shape) for name, array in parents.items()}
        parents = Parents.of(arrays, shape, columns=parents.columns)
        value = parents[twin.of].reshape(shape).astype(float if twin.kind == "continuous" else int)
        noise = twin.actual.abduct(jax.random.fold_in(key, 0), value, parents)
        return jnp.asarray(twin.natural.predict(noise, parents))

    def log_prob(self, value: Numbers) -> Array:
        raise InputError("A twin can be drawn but not observed. Leave its column out.")


def is_simulated(mechanism: Any) -> bool:
    """Whether an unknown value must be drawn from the mechanism, as it has no density to weigh others by."""
    return isinstance(mechanism, Twin) or is_deterministic(mechanism)


def require_noise(mechanism: Any, name: Name) -> None:
    if not all(hasattr(layer, "abduct") for layer in layers(mechanism)):
        raise InputError(f"Counterfactuals need `abduct` and `predict` on the mechanism of {name!r}.")
