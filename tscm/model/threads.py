"""Work that is shared among the cores. JAX compiles and runs without Python's lock."""

import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def side_by_side(task: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`task` of each item, under the caller's precision and device, which JAX keeps for each thread."""
    import jax  # the fast preset does without it

    x64, device = jax.enable_x64.value, jax.default_device.value

    def run(item: T) -> R:
        with jax.enable_x64(x64), jax.default_device(device):
            return task(item)

    with ThreadPoolExecutor(CORES, "tscm") as pool:
        return list(pool.map(run, items))


def one_blas_thread() -> AbstractContextManager[Any]:
    """Hold BLAS to one thread, since its idle ones would spin against those that share out small tasks."""
    return _libraries(len(sys.modules)).limit(limits=1, user_api="blas")


@lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """The search for them is slow, and only an import can load another."""
    return ThreadpoolController()
