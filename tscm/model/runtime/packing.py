"""A pytree's arrays in an order that is the same in every process.

NumPyro orders a distribution's fields by the hash seed, which would defeat JAX's cache on disk.
"""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist

from tscm.model.parts.nodes import Numbers, static


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Packed:
    arrays: list[Numbers]
    order: tuple[int, ...] = static()  # where each array stands among the leaves of `structure`
    structure: Any = static()

    @classmethod
    def of(cls, tree: Any) -> "Packed":
        structure: Any
        leaves, structure = jax.tree.flatten(tree)
        order = jax.tree.leaves(_by_name(structure.unflatten(range(len(leaves)))))
        return cls([leaves[place] for place in order], tuple(order), structure)

    def unpack(self) -> Any:
        return self.structure.unflatten(self.arrays[index] for index in np.argsort(self.order))


def _by_name(tree: Any) -> Any:
    """Each distribution as a dict of its fields, which JAX sorts."""

    def fields(part: Any) -> Any:
        if getattr(type(part), "tree_flatten", None) is not dist.Distribution.tree_flatten:
            return part  # a class that flattens itself has an order of its own
        return _by_name(dict(zip(part.gather_pytree_data_fields(), part.tree_flatten()[0], strict=True)))

    return jax.tree.map(fields, tree, is_leaf=lambda part: isinstance(part, dist.Distribution))
