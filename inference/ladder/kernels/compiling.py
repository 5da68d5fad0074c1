"""How a kernel is compiled, kept on disk for the next process, and run."""

from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from tscm._util.executables import OPTIONS, Executable, source_digest
from tscm.inference.settings import COSTS, FITTING

Array = Any
"""A NumPy array outside a kernel, and a JAX array inside it."""
Function = TypeVar("Function", bound=Callable[..., Any])
_CODE = source_digest(Path(__file__).parent)


def kernel(function: Function) -> Function:
    """Compile a fit, and return its results as NumPy arrays. Its second argument must fix all its shapes.

    It runs on the CPU and in float32 whatever the user's settings: one fit is too small for a GPU.
    """
    programs: dict[tuple[int, ...], Executable] = {}

    @wraps(function)
    def run(*arguments: Any) -> Any:
        shape = arguments[1].shape
        with jax.default_device(_cpu()), jax.enable_x64(False):
            if shape not in programs:
                _link_lapack()
                identity = repr((shape, _CODE, COSTS, FITTING))
                programs.setdefault(shape, Executable(function, OPTIONS, identity))
            return jax.tree.map(np.asarray, programs[shape](*arguments))

    return run  # type: ignore[return-value]


@cache
def _link_lapack() -> None:
    """JAX finds LAPACK's routines only when it lowers a call to one, which a stored program skips."""
    jax.jit(jax.lax.linalg.cholesky).lower(np.eye(2, dtype=np.float32))


@cache
def _cpu() -> Any:
    return jax.devices("cpu")[0]
