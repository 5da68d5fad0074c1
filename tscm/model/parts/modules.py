"""A neural network from Equinox or Flax as a leaf. Neither library is imported."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Name
from tscm.model.parts.nodes import Numbers, assign, node, static
from tscm.model.parts.parents import Parents
from tscm.model.parts.steps import Scales

_STEP = 0.1  # networks are initialised for learning rates a tenth of the one that suits other leaves


@node
class Module:
    """A network that maps a vector of the parents to a number, or to a vector such as logits.

    A number is one entry of the input, and a category has one indicator for each of its levels.

    Args:
        module: An Equinox module, a Flax NNX module, or any other callable pytree. It is called on one row.
        parents: What it reads, in the order of its inputs.
        variables: For a Flax Linen module, what its `init` returned.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> network = jax.tree_util.Partial(jnp.dot, jnp.array([1.0, -1.0]))
        >>> print(tscm.Module(network, ["a", "b"]))
        Partial(a, b)
    """

    weights: tuple[Numbers | None, ...]
    others: tuple[Any, ...] = static()  # such as activation functions, with None for each weight
    structure: Any = static()
    parents: tuple[Name, ...] = static()

    def __init__(self, module: Any, parents: Sequence[Name], variables: Any = None) -> None:
        if not callable(module):
            raise InputError(f"Module takes a network that can be called, not {module!r:.60}.")
        if isinstance(parents, str) or not parents:
            raise InputError(f"Module takes a list of one or more parents, not {parents!r:.60}.")
        leaves, structure = jax.tree.flatten((module, variables))
        is_array = [isinstance(leaf, np.ndarray | jax.Array) for leaf in leaves]
        weights = tuple(leaf if array else None for leaf, array in zip(leaves, is_array, strict=True))
        others = tuple(None if array else leaf for leaf, array in zip(leaves, is_array, strict=True))
        assign(self, weights=weights, others=others, structure=structure, parents=tuple(parents))

    def _rebuilt(self) -> tuple[Any, Any]:
        pairs = zip(self.weights, self.others, strict=True)
        return self.structure.unflatten(other if weight is None else weight for weight, other in pairs)

    @property
    def module(self) -> Any:
        """The network with its present weights."""
        return self._rebuilt()[0]

    @property
    def variables(self) -> Any:
        return self._rebuilt()[1]

    def __call__(self, parents: Parents) -> Array:
        def entries(name: Name) -> Array:
            column = parents.columns.get(name)
            if column is not None and column.is_categorical:
                return jax.nn.one_hot(parents[name], len(column.levels))
            return parents[name][:, None]

        def run(row: Array) -> Array:
            module, variables = self._rebuilt()
            return module(row) if variables is None else module.apply(variables, row)

        output = jax.vmap(run)(jnp.concatenate([entries(name) for name in self.parents], axis=1))
        return output[:, 0] if output.shape[1:] == (1,) else output

    def stepped(self, step: "Module", scales: Scales) -> dict[str, Any]:
        def add(weight: Numbers, change: Numbers) -> Numbers:
            return weight + _STEP * change if jnp.issubdtype(weight.dtype, jnp.floating) else weight

        return {"weights": jax.tree.map(add, self.weights, step.weights)}

    def arguments(self) -> dict[str, Any]:
        raise InputError(
            f"{self} holds a network's code, which a model file cannot. Save its `module` with its own "
            "library, or use an MLP leaf."
        )

    def __str__(self) -> str:
        return f"{type(self.module).__name__}({', '.join(map(str, self.parents))})"
