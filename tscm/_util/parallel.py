"""Work that is shared among the cores. JAX compiles and runs without Python's lock."""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cache, lru_cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_WORKER = threading.local()


def side_by_side(task: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`task` of each item, on one thread a core. A task's own sub-tasks run on its thread.

    JAX keeps its precision and its device for each thread, so the caller's are passed on.
    """
    if getattr(_WORKER, "busy", False):
        return [task(item) for item in items]
    jax = sys.modules.get("jax")  # reading a table does without it
    settings = [(option, option.value) for option in (jax.enable_x64, jax.default_device)] if jax else []

    def run(item: T) -> R:
        _WORKER.busy = True
        with ExitStack() as stack:
            for option, value in settings:
                stack.enter_context(option(value))
            return task(item)

    return list(_pool().map(run, items))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CORES, "tscm")


if hasattr(os, "register_at_fork"):  # a forked process has none of the pool's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def one_blas_thread() -> AbstractContextManager[Any]:
    """Hold BLAS to one thread, since its idle ones would spin against those that share out small tasks."""
    if getattr(_WORKER, "busy", False):  # the limit is the process's, so workers would undo one another's
        return nullcontext()
    return _libraries(len(sys.modules)).limit(limits=1, user_api="blas")


@lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """The search for them is slow, and only an import can load another."""
    return ThreadpoolController()
