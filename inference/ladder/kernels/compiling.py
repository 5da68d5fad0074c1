"""How a kernel is compiled, kept on disk for the next process, and run.

JAX's own cache on disk is a global option, and a hit in it still pays for tracing. So each compiled kernel is
stored here instead, under a name that holds everything that it depends on.
"""

import contextlib
import gzip
import hashlib
import os
import pickle
import platform
import threading
import uuid
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar

import jax
import jaxlib
import numpy as np
from jax.experimental import serialize_executable

from tscm._util.compilation_cache import cache_folder
from tscm._util.errors import InputError
from tscm._util.files import replacing
from tscm.inference.settings import COSTS, FITTING

Array = Any
"""A NumPy array outside a kernel, and a JAX array inside it."""
Function = TypeVar("Function", bound=Callable[..., Any])

# Before 0.11, XLA's older code generator compiles these kernels a third faster, and they run as fast.
OPTIONS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}


def kernel(function: Function) -> Function:
    """Compile a fit, and return its results as NumPy arrays. Its second argument must fix all its shapes.

    It runs on the CPU and in float32 whatever the user's settings: one fit is too small for a GPU.
    """
    programs: dict[tuple[int, ...], Any] = {}
    compiling = threading.Lock()  # or each thread would compile its own copy

    @wraps(function)
    def run(*arguments: Any) -> Any:
        shape = arguments[1].shape
        with jax.default_device(_cpu()), jax.enable_x64(False):
            if shape not in programs:
                with compiling:
                    programs[shape] = programs.get(shape) or _program(function, arguments)
            return jax.tree.map(np.asarray, programs[shape](*arguments))

    return run  # type: ignore[return-value]


def _program(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """The stored program, or else a new one. An entry that cannot be read is made again."""
    folder = cache_folder()
    if folder is None:
        return _compiled(function, arguments)
    size = "x".join(map(str, arguments[1].shape))
    path = folder / f"{function.__name__}-{size}-{_build()}.kernel"
    with contextlib.suppress(Exception):
        code, inputs, outputs = pickle.loads(gzip.decompress(path.read_bytes()))  # gzip finds any damage
        _link_lapack()
        return serialize_executable.deserialize_and_load(code, inputs, outputs, "cpu", [_cpu()])

    def fresh(*arguments: Any) -> Any:
        return function(*arguments)

    # A program that came from JAX's own cache does not serialise whole, and a new name cannot be in that.
    fresh.__name__ = f"{function.__name__}_{uuid.uuid4().hex}"
    program = _compiled(fresh, arguments)
    with contextlib.suppress(InputError), replacing(path) as temporary:
        temporary.write_bytes(gzip.compress(pickle.dumps(serialize_executable.serialize(program)), 1))
    return program


def _compiled(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return jax.jit(function, compiler_options=OPTIONS).lower(*arguments).compile()


@cache
def _link_lapack() -> None:
    """JAX finds LAPACK's routines only when it lowers a call to one, which a stored program skips."""
    jax.jit(jax.lax.linalg.cholesky).lower(np.eye(2, dtype=np.float32))


@cache
def _build() -> str:
    """A digest of the kernels' source and constants, and of the compiler and the processor."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    processor = platform.machine(), np.show_config("dicts").get("SIMD Extensions")
    compiler = jax.__version__, jaxlib.__version__, platform.python_version(), os.environ.get("XLA_FLAGS")
    return hashlib.sha256(repr((sources, COSTS, FITTING, processor, compiler)).encode()).hexdigest()[:16]


@cache
def _cpu() -> Any:
    return jax.devices("cpu")[0]
