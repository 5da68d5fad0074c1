"""How a fit is compiled and run."""

import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar

import jax
import numpy as np

Array = Any
"""A NumPy array outside a kernel, and a JAX array inside it."""
Function = TypeVar("Function", bound=Callable[..., Any])

# Before 0.11, XLA's older code generator compiles these kernels a third faster, and they run as fast.
OPTIONS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}


def kernel(function: Function) -> Function:
    """Jit a fit, and return its results as NumPy arrays. Its second argument must fix all its shapes.

    It runs on the CPU and in float32 whatever the user's settings: one fit is too small for a GPU.
    """
    jitted = jax.jit(function, compiler_options=OPTIONS)
    compiled: dict[tuple[int, ...], threading.Event] = {}

    @wraps(function)
    def run(*arguments: Any) -> Any:
        mine = threading.Event()
        first = compiled.setdefault(arguments[1].shape, mine)
        if first is not mine:
            first.wait()  # or each thread would compile its own copy
        try:
            with jax.default_device(_cpu()), jax.enable_x64(False):
                return jax.tree.map(np.asarray, jitted(*arguments))
        finally:
            mine.set()

    return run  # type: ignore[return-value]


@cache
def _cpu() -> Any:
    return jax.devices("cpu")[0]
