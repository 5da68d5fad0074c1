"""Compiled programs that are kept on disk for the next process.

JAX's own cache on disk is a global option, and a hit in it still pays for tracing. So a compiled program is
stored here instead, under a digest of everything that it depends on.
"""

import gzip
import hashlib
import os
import pickle
import platform
import threading
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np
from jax.experimental import serialize_executable

from tscm._util.compilation_cache import cache_folder
from tscm._util.errors import InputError
from tscm._util.files import replacing

# Before 0.11, XLA's older code generator compiles our programs a third faster, and they run as fast.
OPTIONS: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
_MOST_KEPT = 2000  # files, of some tens of kilobytes each


class Executable:
    """A function for arguments of one form, which is read from disk or compiled when it is first called.

    Args:
        function: What to compile.
        options: For XLA.
        identity: A text that fixes the function's code and the form of its arguments. Without one, nothing
            is kept on disk. With one, the function must run on the CPU.
    """

    def __init__(
        self, function: Callable[..., Any], options: Mapping[str, Any], identity: str | None
    ) -> None:
        self._function, self._options, self._identity = function, dict(options), identity
        self._program: Any = None
        self._lock = threading.Lock()  # or each thread would compile its own copy

    def __call__(self, *arguments: Any) -> Any:
        with self._lock:
            self._program = self._program or self._obtained(arguments)
        return self._program(*arguments)

    def _obtained(self, arguments: tuple[Any, ...]) -> Any:
        name = self._function.__name__
        if self._identity is None or (folder := cache_folder()) is None:
            return self._compiled(name, arguments)
        digest = hashlib.sha256(repr((self._identity, self._options, _compiler())).encode()).hexdigest()
        path = folder / f"{name}-{digest[:32]}.program"
        with suppress(Exception):  # an entry that cannot be read is made again
            return _read(path)
        # A program that came from JAX's own cache does not serialise whole, and a new name cannot be in that.
        program = self._compiled(f"{name}_{uuid.uuid4().hex}", arguments)
        _prune(folder)
        with suppress(InputError, NotImplementedError), replacing(path) as temporary:
            temporary.write_bytes(gzip.compress(pickle.dumps(serialize_executable.serialize(program)), 1))
        return program

    def _compiled(self, name: str, arguments: tuple[Any, ...]) -> Any:
        def named(*arguments: Any) -> Any:
            return self._function(*arguments)

        named.__name__ = name
        return jax.jit(named, compiler_options=self._options).lower(*arguments).compile()


def source_digest(folder: Path) -> str:
    """A digest of the code in a folder and below it. Take it on import, before an upgrade can change that."""
    sources = sorted(folder.rglob("*.py")) or sorted(folder.rglob("*.pyc"))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sources)).hexdigest()


def _read(path: Path) -> Any:
    code, inputs, outputs = pickle.loads(gzip.decompress(path.read_bytes()))  # gzip finds any damage
    os.utime(path)
    return serialize_executable.deserialize_and_load(code, inputs, outputs, "cpu", jax.devices("cpu")[:1])


@cache
def _prune(folder: Path) -> None:
    """Once in a process, delete the programs that have gone unused for longest, JAX's own among them."""
    with suppress(OSError):
        entries = [*folder.glob("*.program"), *folder.glob("jit_*-cache")]
        for path in sorted(entries, key=os.path.getmtime)[:-_MOST_KEPT]:
            path.unlink()


@cache
def _compiler() -> tuple[Any, ...]:
    processor = platform.machine(), np.show_config("dicts").get("SIMD Extensions")
    versions = jax.__version__, jaxlib.__version__, platform.python_version()
    return processor, versions, os.environ.get("XLA_FLAGS")
