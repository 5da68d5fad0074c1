"""Random keys. A variable's depends on its name alone, so an intervention leaves other draws as they were."""

import hashlib

import jax
import numpy as np
from jax import Array

from tscm._util.errors import whole_seed
from tscm.data.columns import Name

SAMPLE, RERUN, COMPLETE, EVIDENCE, PREDICT = range(5)
"""The first counter of a stream, which keeps apart the uses of one seed."""


def stream(seed: int, *counters: int) -> np.ndarray:
    """The data of a key for each seed and block of rows, made without compiling."""
    return np.random.SeedSequence(whole_seed(seed), spawn_key=counters).generate_state(2)


def name_bits(name: Name, words: int) -> np.ndarray:
    """A hash of a name, to mix into a key's bits. `fold_in` would compile a loop for each variable."""
    text = repr(name.item() if isinstance(name, np.generic) else name)
    return np.frombuffer(hashlib.shake_128(text.encode()).digest(4 * words), "<u4")


def key_for(key: Array, name: Name) -> Array:
    key = typed_key(key)
    bits = jax.random.key_data(key)
    return jax.random.wrap_key_data(bits ^ name_bits(name, bits.size), impl=jax.random.key_impl(key))


def typed_key(key: Array) -> Array:
    if jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key):
        return key
    return jax.random.wrap_key_data(key, impl="threefry2x32" if len(key) == 2 else None)
