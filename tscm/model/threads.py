"""Work that is shared among the cores. JAX compiles and runs without Python's lock."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import jax

T = TypeVar("T")
R = TypeVar("R")
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def side_by_side(task: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`task` of each item, under the caller's precision and device, which JAX keeps for each thread."""
    x64, device = jax.enable_x64.value, jax.default_device.value

    def run(item: T) -> R:
        with jax.enable_x64(x64), jax.default_device(device):
            return task(item)

    with ThreadPoolExecutor(CORES, "tscm") as pool:
        return list(pool.map(run, items))
